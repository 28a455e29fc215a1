"""What a profile's status should say."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from shared.api.names import quote
from shared.api.resource import Json
from shared.forest.conditions import Problem
from shared.forest.features.profiles.matching import Profile
from shared.forest.features.profiles.metadata import Reason, Trouble
from shared.forest.policy.policies import READY, invalidity, missing_subtrees, policy_conditions
from shared.forest.tree import Forest

_LISTED = 20
_LONGEST_MESSAGE = 512


class Result(NamedTuple):
    """How a namespace's last turn ended."""

    profiles: Sequence[str] = ()
    troubles: Sequence[Trouble] = ()
    working: bool = False  # More will be written without anybody's help.
    has_limits: bool = True


def profile_status(profile: Profile, forest: Forest, results: Mapping[str, Result], now: str) -> Json:
    def conditions(obstacles: list[Problem], remarks: list[Problem]) -> list[Json]:
        ready = Problem(READY, READY, "Every namespace that the profile applies to has all of it")
        return policy_conditions(ready, obstacles, remarks, profile.generation, profile.status, now)

    if not (recipe := profile.recipe):
        return {"conditions": conditions([invalidity(profile.faults)], [])}
    matched = {name for name, result in results.items() if profile.name in result.profiles}
    found = [
        (name, each) for name, result in results.items() for each in result.troubles if each.profile == profile.name
    ]
    found.sort(key=lambda pair: (list(Reason).index(pair[1].reason), pair))
    troubled, working = {name for name, _ in found}, {name for name in matched if results[name].working}
    obstacles = []
    if found:
        name, first = found[0]
        more = f" (and in {len(troubled) - 1} more)" if len(troubled) > 1 else ""
        obstacles.append(Problem(READY, first.reason.value, f"In {quote(name)}{more}: {first.message}"))
    if working:
        obstacles.append(Problem(READY, "Progressing", f"{len(working)} namespace(s) have yet to be brought in line"))
    problems = [
        {"namespace": name, "reason": each.reason.value, "message": each.message[:_LONGEST_MESSAGE]}
        for name, each in found[:_LISTED]
    ]
    remarks = missing_subtrees(set(recipe.match.subtrees or ()) if recipe.match else set(), forest)
    status: Json = {"matched": len(matched), "ready": len(matched - troubled - working)}
    return status | ({"problems": problems} if problems else {}) | {"conditions": conditions(obstacles, remarks)}
