"""The labels and annotations that profiles give a namespace, on top of what its tree does."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import StrEnum
from typing import NamedTuple

from shared.api import keys
from shared.api.features.profiles import PROFILES
from shared.api.names import quote
from shared.forest.features.profiles.matching import Profile, Site, applying, held
from shared.forest.features.profiles.recipes import Recipe, key_problem
from shared.forest.features.profiles.state import Setting, State
from shared.forest.features.profiles.variables import RenderError, fill
from shared.forest.metadata import pod_security
from shared.forest.metadata.pod_security import LATEST, level_rank, version_rank
from shared.forest.metadata.wanted import Metadata
from shared.forest.ownership import Claims
from shared.forest.records import Namespace
from shared.forest.tree import Forest, Lineage


class Reason(StrEnum):
    """Why a part of a profile is not in place, from the gravest down."""

    WRITE_FAILED = "WriteFailed"
    RENDER_FAILED = "RenderFailed"
    KIND_MISSING = "KindMissing"
    CONFLICT = "Conflict"
    TARGET_MISSING = "TargetMissing"
    LOST = "ProfileLost"


class Trouble(NamedTuple):
    profile: str
    reason: Reason
    message: str
    is_limit: bool = False  # Nobody gets new access to the namespace meanwhile.

    @property
    def is_failure(self) -> bool:
        """Say whether the namespace is incomplete. Where the order of names has spoken, it is as it should be."""
        return self.is_limit or self.reason in (Reason.WRITE_FAILED, Reason.RENDER_FAILED, Reason.KIND_MISSING)

    def __str__(self) -> str:
        return f"{PROFILES.kind} {quote(self.profile)}: {self.message}"


def with_profiles(claims: Claims, forest: Forest, namespace: Namespace, lineage: Lineage) -> Metadata | None:
    """Give all of a namespace's metadata, or None if profiles have no part in it."""
    notes = namespace.annotations
    if not (claims.of(Profile) or keys.PROFILE_STATE in notes or keys.PROFILE_KEYS in notes):
        return None
    return decorated(claims, Site.of(forest, namespace, lineage))[0]


def decorated(claims: Claims, site: Site) -> tuple[Metadata, list[Trouble]]:
    profiles, frozen, old = list(applying(claims, site)), held(claims, site), site.state
    troubles: list[Trouble] = []
    labels, annotations = (_settings(field, site, profiles, frozen, troubles) for field in Metadata._fields)
    epoch = claims.epoch(PROFILES)
    names = {name: old.profiles[name] for name in frozen}
    names |= {each.name: epoch or old.profiles.get(each.name, "") for each, _ in profiles}
    state = State(
        names,
        labels,
        annotations,
        old.kinds.union(*(recipe.kept_kinds for _, recipe in profiles)),
        old.merged.union(*(recipe.merge_targets for _, recipe in profiles)),
        frozenset(each for each in old.created if each[0] in names),
    )
    watched = _watched_keys(claims, site, profiles)
    guarded = f"{','.join(sorted({*labels, *annotations}))};{','.join(sorted(watched))}"
    notes = {keys.PROFILE_STATE: str(state), keys.PROFILE_KEYS: "" if guarded == ";" else guarded}
    notes |= {keys.PROFILES: ",".join(site.chosen)} if site.chosen else {}
    given = _over(site.base.annotations, annotations)
    given = {key: value for key, value in (given | notes).items() if value or key not in notes}
    return Metadata(_over(site.base.labels, labels), given), troubles


def _over(base: Mapping[str, str], settings: Mapping[str, Setting]) -> dict[str, str]:
    merged = {**base, **{key: each.value for key, each in settings.items()}}
    return {key: value for key, value in merged.items() if value is not None}


def _watched_keys(claims: Claims, site: Site, profiles: list[tuple[Profile, Recipe]]) -> set[str]:
    """Name the keys on which its or its heirs' profiles depend. No outage lets a change of one through."""
    candidates = (each for each in claims.of(Profile).values() if each.recipe and each.recipe.requirements)
    recipes = [each.recipe for each in candidates if each.recipe and each.fits_place(site)]
    found = {requirement.key for recipe in recipes for requirement in recipe.requirements}
    found.update(each.key for _, recipe in profiles for each in recipe.variables if each.is_metadata)
    for recipe in (each.recipe for each in claims.of(Profile).values() if each.recipe) if site.hands_down else ():
        inputs = {*recipe.variables, *(("labels", each.key) for each in recipe.requirements)}
        found.update(key for field, key in site.hands_down if (field, key) in inputs)
    return {key for key in found if not keys.is_hnc_key(key)}


def _settings(
    field: str, site: Site, profiles: list[tuple[Profile, Recipe]], frozen: Mapping[str, str], troubles: list[Trouble]
) -> dict[str, Setting]:
    base: Mapping[str, str] = getattr(site.base, field)
    before: Mapping[str, Setting] = getattr(site.state, field)
    found = {key: each._replace(beneath=base.get(key)) for key, each in before.items() if each.profile in frozen}
    for profile, recipe in profiles:
        pairs = dict(_rendered(field, site, profile.name, getattr(recipe, field), troubles))
        if field == "labels":
            for key, level in _pod_security(pairs, _over(base, found)):
                found[key] = Setting(profile.name, level, base.get(key))
            pairs = {key: value for key, value in pairs.items() if key not in pod_security.KEYS}
        for key, value in pairs.items():
            first = found.setdefault(key, Setting(profile.name, value, base.get(key)))
            if first.value != value:
                message = f"{field[:-1]} {quote(key)} is set by {PROFILES.kind} {quote(first.profile)}"
                troubles.append(Trouble(profile.name, Reason.CONFLICT, message))
    return found


def _rendered(
    field: str, site: Site, profile: str, pairs: Mapping[str, str], troubles: list[Trouble]
) -> Iterator[tuple[str, str]]:
    """A key that cannot be rendered keeps the value that the profile last gave it."""
    for given, text in pairs.items():
        try:
            key, value = fill(given, site.values), fill(text, site.values)
            if (key, value) != (given, text) and (problem := key_problem(field, key, value)):
                raise RenderError(problem)
            if key != given and key in pod_security.KEYS:
                raise RenderError("a Pod Security key must be written out")
            yield key, value
        except RenderError as error:
            troubles.append(Trouble(profile, Reason.RENDER_FAILED, f"{field[:-1]} {quote(given)}: {error}"))
            with suppress(RenderError):
                last = getattr(site.state, field).get(key := fill(given, site.values))
                if last and last.profile == profile:
                    yield key, last.value


def _pod_security(asked: Mapping[str, str], labels: Mapping[str, str]) -> Iterator[tuple[str, str | None]]:
    """A profile's level is a floor. An old version would undo it, so the version is governed along with it."""
    for mode in pod_security.MODES:
        if mode.level not in asked:
            continue
        level, version = pod_security.Standard.of(mode, labels)
        raises = level is None or level_rank(asked[mode.level]) > level_rank(level)
        pinned = asked.get(mode.version)
        if version is None:
            version = pinned if raises else None
        elif level_rank(level) <= level_rank(asked[mode.level]) and version_rank(version) < version_rank(pinned):
            version = pinned or LATEST
        yield from ((mode.level, asked[mode.level] if raises else level), (mode.version, version))
