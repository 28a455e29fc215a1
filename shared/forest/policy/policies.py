"""The one answer to "which settings hold in this namespace?", for every section of a policy."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, Self, TypeVar

from shared.api import keys
from shared.api.feature_list import CLUSTER_SETTINGS, SECTIONS
from shared.api.isolation import Isolation, IsolationMode
from shared.api.names import quote, quote_all
from shared.api.policies import ClusterSetting, Fault, Section, parse
from shared.api.resource import CLUSTER_POLICIES, NAMESPACE_POLICIES, Json, Resource
from shared.forest.conditions import ACTIVITIES_HALTED, Problem
from shared.forest.copies.holds import lock_stands
from shared.forest.policy.tree_rules import CLUSTER as CLUSTER
from shared.forest.policy.tree_rules import TreeRules, read_rules
from shared.forest.tree import Forest, Lineage

S = TypeVar("S", bound=Section)
C = TypeVar("C", bound=ClusterSetting)

READY = "Ready"
INVALID = "Invalid"
OVERRIDDEN = "Overridden"
OUT_OF_SYNC = "OutOfSync"

_MESSAGE_LIMIT = 32000


@dataclass(frozen=True, slots=True)
class Level(Generic[S]):
    """A section as one policy object states it."""

    origin: str
    # None if it is invalid. It still takes its place in the chain, so that a typo never lets other settings through.
    settings: S | None
    locked: bool = False
    faults: tuple[Fault, ...] = ()


@dataclass(frozen=True, slots=True)
class Policy:
    """A NamespacePolicy or the ClusterPolicy."""

    origin: str
    levels: Mapping[type[Section], Level[Any]]
    uid: str
    version: str
    generation: int
    status: Json
    rules: TreeRules | None = None
    # Only the ClusterPolicy has these. Each is the valid setting, or else its faults.
    cluster_settings: Mapping[type[ClusterSetting], tuple[ClusterSetting | None, tuple[Fault, ...]]] = field(
        default_factory=dict
    )
    annotations: Mapping[str, str] = field(default_factory=dict)  # Only those of the policies' own group.

    @classmethod
    def read(cls, item: Json) -> Self:
        metadata, spec = item["metadata"], item.get("spec") or {}
        origin = metadata.get("namespace", CLUSTER)
        sections, path = (spec, "spec") if origin else (spec.get("defaults") or {}, "spec.defaults")
        levels = {}
        for section in SECTIONS:
            if (stated := sections.get(section.key)) is not None:
                settings, faults = parse(section, stated, f"{path}.{section.key}")
                levels[section] = Level(origin, settings, stated.get("locked") is True, faults)
        present = (each for each in CLUSTER_SETTINGS if origin == CLUSTER and spec.get(each.key) is not None)
        cluster_settings = {each: parse(each, spec[each.key], f"spec.{each.key}") for each in present}
        identity = metadata.get("uid", ""), metadata.get("resourceVersion", ""), metadata.get("generation", 0)
        notes = {k: v for k, v in (metadata.get("annotations") or {}).items() if k.startswith(f"{keys.POLICY_GROUP}/")}
        return cls(origin, levels, *identity, item.get("status") or {}, read_rules(item), cluster_settings, notes)

    def setting(self, kind: type[C]) -> C | None:
        """Give a cluster setting, if it is stated and valid."""
        found = self.cluster_settings.get(kind, (None, ()))[0]
        return found if isinstance(found, kind) else None

    def faults_in(self, kind: type[ClusterSetting]) -> tuple[Fault, ...]:
        return self.cluster_settings.get(kind, (None, ()))[1]


Policies = Mapping[str, Policy]  # By origin.


def isolation_of(cluster: Policy | None) -> Isolation:
    """Give the cluster's settings. Invalid ones count as Strict, so that a typo opens nothing."""
    if cluster and (isolation := cluster.setting(Isolation)):
        return isolation
    return Isolation.model_validate({"mode": IsolationMode.STRICT} if cluster and cluster.faults_in(Isolation) else {})


class Inherited(NamedTuple, Generic[S]):
    winner: Level[S] | None
    above: Sequence[Level[S]] = ()  # Those that the winner replaces, from the top down.
    overridden: Sequence[Level[S]] = ()  # Those below it, which its lock voids.

    @property
    def settings(self) -> S | None:
        return self.winner.settings if self.winner else None

    @property
    def lock(self) -> Level[S] | None:
        return self.winner if self.winner and self.winner.locked else None


def inherit(section: type[S], policies: Policies, lineage: Sequence[str]) -> Inherited[S]:
    """Find the section for a namespace, given with its ancestors: the topmost locked one, or else the nearest."""
    chain = (policies[origin] for origin in (CLUSTER, *reversed(lineage)) if origin in policies)
    levels = [policy.levels[section] for policy in chain if section in policy.levels]
    if not levels:
        return Inherited(None)
    place = next((place for place, level in enumerate(levels) if level.locked), len(levels) - 1)
    return Inherited(levels[place], levels[:place], levels[place + 1 :])


def in_force(section: type[S], policies: Policies, forest: Forest, name: str) -> S | None:
    """Give the settings to act on in a namespace, or None if everything there must stay as it is."""
    if name not in forest.namespaces or not forest.scope.governs(name):
        return None
    lineage = forest.lineage(name)
    inherited = inherit(section, policies, lineage.names)
    if not forest.frozen(lineage):
        return inherited.settings
    # Getting halted is no way out of a lock. The cluster's own holds whatever the ancestry is.
    if not (lock := inherited.lock) or forest.namespaces[name].terminating:
        return None
    return inherited.settings if lock.origin == CLUSTER or lock_stands(forest, lineage, lock.origin) else None


def lock_above(section: type[S], policies: Policies, lineage: Lineage) -> Level[S] | None:
    return inherit(section, policies, lineage.names[1:]).lock


def policy_address(origin: str) -> tuple[Resource, str]:
    """Give the kind and name of an origin's policy object."""
    return (NAMESPACE_POLICIES, keys.POLICY_NAME) if origin else (CLUSTER_POLICIES, keys.CLUSTER_POLICY_NAME)


def describe_origin(origin: str) -> str:
    if origin == CLUSTER:
        return f"the {CLUSTER_POLICIES.kind} {quote(keys.CLUSTER_POLICY_NAME)}"
    return f"the {NAMESPACE_POLICIES.kind} in {quote(origin)}"


def invalidity(faults: Iterable[Fault]) -> Problem:
    listed = "; ".join(f"{fault.field}: {fault.problem}" for fault in faults)
    return Problem(INVALID, INVALID, f"Nothing is changed until this is corrected: {listed}")


class Findings(NamedTuple):
    """What a reconciler has met while acting on a policy. Only an obstacle keeps it from being Ready."""

    obstacles: tuple[Problem, ...] = ()
    remarks: tuple[Problem, ...] = ()
    failure: str = ""  # Why the reconciler cannot act at all.


NO_FINDINGS = Findings()


def sum_findings(parts: Sequence[Findings]) -> Findings:
    return Findings(
        tuple(problem for part in parts for problem in part.obstacles),
        tuple(problem for part in parts for problem in part.remarks),
        next((part.failure for part in parts if part.failure), ""),
    )


def policy_status(policy: Policy, policies: Policies, forest: Forest, found: Findings, now: str) -> Json:
    problems = []
    faults = [fault for level in policy.levels.values() for fault in level.faults]
    if faults := [*faults, *(policy.rules.faults if policy.rules else ())]:
        problems.append(invalidity(faults))
    elif others := [fault for kind in policy.cluster_settings for fault in policy.faults_in(kind)]:
        problems.append(invalidity(others))
    if policy.origin != CLUSTER:
        problems += _problems_of_place(policy, policies, forest)
    if found.failure:
        problems.append(Problem(OUT_OF_SYNC, OUT_OF_SYNC, found.failure))
    problems += found.obstacles
    ready = Problem(READY, "InForce", "The policy is in force")
    return {"conditions": policy_conditions(ready, problems, found.remarks, policy.generation, policy.status, now)}


def missing_subtrees(names: set[str], forest: Forest) -> list[Problem]:
    missing = sorted(names - forest.namespaces.keys())
    return (
        [Problem("SubtreeMissing", "SubtreeMissing", f"There is no namespace {quote_all(missing)}")] if missing else []
    )


def _problems_of_place(policy: Policy, policies: Policies, forest: Forest) -> list[Problem]:
    name = policy.origin
    if not forest.scope.governs(name):
        message = f"No policy applies in {quote(name)}, since {forest.scope.why_ungoverned(name)}"
        return [Problem("Unmanaged", "Unmanaged", message)]
    lineage, problems = forest.lineage(name), []
    if voided := [
        f"spec.{section.key} has no effect, since {describe_origin(lock.origin)} locks it"
        for section in policy.levels
        if (lock := lock_above(section, policies, lineage))
    ]:
        problems.append(Problem(OVERRIDDEN, OVERRIDDEN, ". ".join(voided)))
    if lineage.halt:
        message = f"Nothing is changed here while {quote(lineage.top)} is halted ({lineage.halt})"
        problems.append(Problem(ACTIVITIES_HALTED, ACTIVITIES_HALTED, message))
    return problems


def policy_conditions(
    ready: Problem, obstacles: Sequence[Problem], remarks: Sequence[Problem], generation: int, stored: Json, now: str
) -> list[Json]:
    """Make Ready, which the first obstacle turns false, and one condition for each problem of another type."""
    stated = {problem.type: ("True", problem) for problem in (*obstacles, *remarks)}
    stated[READY] = ("False", obstacles[0]) if obstacles else ("True", ready)
    return stated_conditions(stated, generation, stored, now)


def stated_conditions(stated: Mapping[str, tuple[str, Problem]], generation: int, stored: Json, now: str) -> list[Json]:
    """Make a condition of each type. Its time moves only with its status."""
    since = {
        (old.get("type"), old.get("status")): old.get("lastTransitionTime") for old in stored.get("conditions", ())
    }
    return [
        {
            "type": kind,
            "status": status,
            "reason": problem.reason,
            "message": problem.message[:_MESSAGE_LIMIT],
            "observedGeneration": generation,
            "lastTransitionTime": since.get((kind, status)) or now,
        }
        for kind, (status, problem) in sorted(stated.items())
    ]
