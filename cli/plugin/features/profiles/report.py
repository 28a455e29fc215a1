"""The part of `report` about profiles: which are in force, and where one is not in place."""

from cli.plugin.audit.survey import Survey
from shared.api.features.profiles import PROFILES
from shared.api.names import quote
from shared.forest.features.profiles.state import state_of


async def report_profiles(survey: Survey) -> None:
    for name, entry in survey.entries.items():
        entry.profiles = sorted(state_of(survey.nodes[name].metadata.get("annotations") or {}).profiles)
    profiles = await survey.list_in("", PROFILES)
    if profiles is None and any(entry.profiles for entry in survey.entries.values()):
        survey.unseen.append(f"You may not list {PROFILES.name}, so their problems are left out")
    for profile in profiles or ():
        for problem in (profile.get("status") or {}).get("problems") or ():
            if troubled := survey.entries.get(problem["namespace"]):
                message = f"Profile {quote(profile['metadata']['name'])}: {problem['message']}"
                troubled.add_problem("Profile", problem["reason"], message)
