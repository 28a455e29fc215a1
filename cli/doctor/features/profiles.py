"""What the doctor checks of profiles, besides whether each is Ready."""

from collections import defaultdict
from collections.abc import Iterator

from cli.doctor.estate import Estate
from cli.doctor.facts import Finding, warning
from shared.api import keys
from shared.api.features.profiles import PROFILES
from shared.api.names import quote, quote_all
from shared.forest.features.profiles.matching import Profile
from shared.forest.features.profiles.state import chosen_in, state_of


def missing_profiles(estate: Estate) -> Iterator[Finding]:
    estate.need(PROFILES)
    held, chosen = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for name in estate.living:
        annotations = estate.forest.namespaces[name].annotations
        recorded = state_of(annotations).profiles
        for profile in {*recorded, *chosen_in(annotations.get(keys.PROFILES, ""))} - estate.snapshot.claims.of(
            Profile
        ).keys():
            (held if profile in recorded else chosen)[profile].append(name)
    for profile, names in sorted(held.items()):
        problem = f"{PROFILES.kind} {quote(profile)} is gone, and what it made is held in {quote_all(names)}"
        yield warning(
            "ProfileLost", problem, "apply the profile again; delete it afterwards if it is not wanted", subject=profile
        )
    for profile, names in sorted(chosen.items()):
        problem = f"{PROFILES.kind} {quote(profile)} does not exist, but is chosen by {quote_all(names)}"
        advice = f"apply the profile, or take it out of {keys.PROFILES} on each anchor and Namespace"
        yield warning("ProfileMissing", problem, advice, subject=profile)
