"""The part of `explain` about profiles. The Namespace's own record serves those who may not read profiles."""

from cli.plugin.explain.subject import Part, Subject
from cli.plugin.runtime.session import if_allowed
from shared.api.resource import Json
from shared.forest.features.profiles.matching import Profile, Site
from shared.forest.features.profiles.variables import RenderError, fill
from shared.live.policies import read_claimants_of


async def explain_profiles(subject: Subject) -> Part:
    site = Site.named(subject.forest, subject.name)
    if not (names := sorted({*site.state.profiles, *site.chosen})):
        return Part([], {"profiles": {}})
    listed, _ = await if_allowed(read_claimants_of(subject.client, Profile))
    profiles = None if listed is None else {each.name: each for each in listed}
    entries = {name: _entry(site, name, profiles) for name in names}
    lines = ["Profiles:"]
    for name, entry in entries.items():
        pairs = (
            f"{field[:-1]} {key}={value}" for field in ("labels", "annotations") for key, value in entry[field].items()
        )
        objects = (f"{each['kind']} {each['name']} ({each['mode']})" for each in entry["objects"] or ())
        problems = (f"{each['reason']}: {each['message']}" for each in entry["problems"])
        lines += [f"- {name}: {entry['why']}", *(f"  {line}" for line in (*pairs, *objects, *problems))]
    return Part(lines, {"profiles": entries})


def _entry(site: Site, name: str, profiles: dict[str, Profile] | None) -> Json:
    entry: Json = {"why": "it was chosen" if name in site.chosen else "it matches", "objects": None, "problems": []}
    for field, settings in (("labels", site.state.labels), ("annotations", site.state.annotations)):
        entry[field] = {
            key: each.value for key, each in settings.items() if each.profile == name and each.value is not None
        }
    if profiles is None:
        return entry
    if not (profile := profiles.get(name)):
        lost = (
            "it is gone, and what it made is held" if name in site.state.profiles else "chosen, but it does not exist"
        )
        return entry | {"why": lost}
    if not profile.recipe:
        return entry | {"why": "it is invalid, so nothing changes"}
    objects = [
        {"kind": each.kind, "name": _name(each.name, site), "mode": each.mode} for each in profile.recipe.templates
    ]
    problems = [each for each in profile.status.get("problems", ()) if each["namespace"] == site.name]
    return entry | {"objects": objects, "problems": problems}


def _name(text: str, site: Site) -> str:
    try:
        return fill(text, site.values)
    except RenderError:
        return text
