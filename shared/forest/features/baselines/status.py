"""What a BaselineBinding's status should say."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from shared.api.features.baselines import BaselineSpec
from shared.api.names import quote, quote_all
from shared.api.resource import Json
from shared.forest.conditions import ACTIVITIES_HALTED, Problem
from shared.forest.features.baselines.coverage import Action, Baseline, Binding, coverage, plan_binding
from shared.forest.policy.policies import OUT_OF_SYNC, READY, invalidity, missing_subtrees, policy_conditions
from shared.forest.tree import Forest

_LISTED_CONFLICTS = 20
_CONFLICT_LIMIT = 512


@dataclass
class Tally:
    """Counts one namespace at a time, and the forest may change between two of them."""

    desired: int = 0
    ready: int = 0
    outdated: int = 0
    conflicts: dict[str, Binding] = field(default_factory=dict)  # By namespace.
    halted: list[str] = field(default_factory=list)

    def count(self, baseline: Baseline, forest: Forest, name: str, found: Binding | None) -> None:
        if not baseline.spec or name not in forest.namespaces or forest.namespaces[name].terminating:
            return
        covered, action = coverage(baseline.spec, forest, name).covered, plan_binding(baseline, forest, name, found)
        if covered or (covered is None and found and found.owner):
            self.desired += 1
            self.ready += action is None
        if covered is None:
            self.halted.append(name)
        if found and action is Action.CONFLICT:
            self.conflicts[name] = found
        elif action:
            self.outdated += 1


class Observed(NamedTuple):
    tally: Tally
    role_exists: bool
    failures: Mapping[str, str]  # By namespace.
    watch_failure: str = ""


def baseline_status(baseline: Baseline, forest: Forest, observed: Observed, now: str) -> Json:
    def conditions(obstacles: list[Problem], remarks: list[Problem]) -> list[Json]:
        ready = Problem(READY, READY, "Every namespace in scope holds the binding")
        return policy_conditions(ready, obstacles, remarks, baseline.generation, baseline.status, now)

    if not (spec := baseline.spec):
        return {"conditions": conditions([invalidity(baseline.faults)], [])}
    if observed.watch_failure:
        return {"conditions": conditions([Problem(OUT_OF_SYNC, OUT_OF_SYNC, observed.watch_failure)], [])}

    tally = observed.tally
    conflicts = [
        {"namespace": name, "message": f"It binds {tally.conflicts[name].grant}"[:_CONFLICT_LIMIT]}
        for name in sorted(tally.conflicts)[:_LISTED_CONFLICTS]
    ]
    obstacles = _obstacles(spec, observed, len(tally.conflicts), tally.outdated)
    status: Json = {"desired": tally.desired, "ready": tally.ready} | ({"conflicts": conflicts} if conflicts else {})
    return status | {"conditions": conditions(obstacles, _remarks(spec, forest, sorted(tally.halted)))}


def _obstacles(spec: BaselineSpec, observed: Observed, conflicts: int, outdated: int) -> list[Problem]:
    problems = []
    if observed.failures:
        first = min(observed.failures)
        more = f" (and in {len(observed.failures) - 1} more)" if len(observed.failures) > 1 else ""
        problems.append(Problem(READY, "WriteFailed", f"In {quote(first)}{more}: {observed.failures[first]}"))
    if conflicts:
        advice = "delete those, or set onConflict: Replace"
        message = f"A different RoleBinding has this name in {conflicts} namespace(s): {advice}"
        problems.append(Problem(READY, "Conflict", message))
    if not observed.role_exists:
        message = f"ClusterRole {quote(spec.cluster_role)} does not exist, so the bindings grant nothing until it does"
        problems.append(Problem("RoleMissing", "RoleMissing", message))
    if outdated:
        problems.append(Problem(READY, "Progressing", f"{outdated} namespace(s) have yet to be brought in line"))
    return problems


def _remarks(spec: BaselineSpec, forest: Forest, halted: list[str]) -> list[Problem]:
    problems = missing_subtrees({*spec.subtrees, *spec.exclude_subtrees}, forest)
    if halted:
        message = f"No binding is added or removed in {quote_all(halted)} until the hierarchy there is repaired"
        problems.append(Problem(ACTIVITIES_HALTED, ACTIVITIES_HALTED, message))
    return problems
