"""What is wrong with a namespace, and how problems become conditions."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from shared.api import keys
from shared.api.names import quote, quote_all
from shared.api.resource import Json
from shared.forest.copies.holds import describe_hold, held_from
from shared.forest.hierarchy.membership import is_damaged
from shared.forest.metadata.wanted import flaws
from shared.forest.tree import Forest, Halt, Lineage

ACTIVITIES_HALTED = "ActivitiesHalted"
BAD_CONFIGURATION = "BadConfiguration"
NAMESPACE_CONDITION = "NamespaceCondition"

DELETING_CRD = "DeletingCRD"
ANCESTOR_HALTED = "AncestorHaltActivities"
ANCESTOR_TERMINATING = "AncestorTerminating"
ILLEGAL_ANNOTATION = "IllegalManagedAnnotation"
ILLEGAL_LABEL = "IllegalManagedLabel"
ANCHOR_MISSING = "SubnamespaceAnchorMissing"
ANCESTRY_DAMAGED = "AncestryDamaged"
WRITE_OVERRIDDEN = "WriteOverridden"

NAMESPACE_REASONS = (
    *((ACTIVITIES_HALTED, reason) for reason in (*map(str, Halt), DELETING_CRD, ANCESTOR_HALTED, ANCESTOR_TERMINATING)),
    *((BAD_CONFIGURATION, reason) for reason in (ILLEGAL_ANNOTATION, ILLEGAL_LABEL, ANCHOR_MISSING, ANCESTRY_DAMAGED)),
    (BAD_CONFIGURATION, WRITE_OVERRIDDEN),
)

_MESSAGE_LIMIT = 32000


class Problem(NamedTuple):
    type: str
    reason: str
    message: str


def namespace_problems(forest: Forest, lineage: Lineage) -> list[Problem]:
    """List a namespace's problems, with the one that names each type's condition first."""
    return [*_halts(forest, lineage), *_misconfigurations(forest, lineage)]


def _halts(forest: Forest, lineage: Lineage) -> Iterator[Problem]:
    name = lineage.names[0]
    hierarchy = forest.hierarchies.get(name)
    if lineage.halt and lineage.top == name:
        message = _describe_halt(forest, name, lineage.halt)
        if lineage.halt is Halt.PARENT_MISSING and held_from(forest, lineage):
            message += f". {describe_hold(forest, lineage)}"
        yield Problem(ACTIVITIES_HALTED, lineage.halt, message)
    if hierarchy and hierarchy.terminating and not forest.hierarchies_served:
        message = "The HierarchyConfiguration CRD is being deleted, so all inherited objects stay as they are"
        yield Problem(ACTIVITIES_HALTED, DELETING_CRD, message)
    if lineage.halt and lineage.top != name:
        message = f"Its ancestor {quote(lineage.top)} needs repair. {describe_hold(forest, lineage)}"
        yield Problem(ACTIVITIES_HALTED, ANCESTOR_HALTED, message)
    if not lineage.halt and not forest.namespaces[name].terminating and held_from(forest, lineage):
        yield Problem(ACTIVITIES_HALTED, ANCESTOR_TERMINATING, describe_hold(forest, lineage))


def _misconfigurations(forest: Forest, lineage: Lineage) -> Iterator[Problem]:
    name = lineage.names[0]
    for field, key, problem in sorted(set(flaws(forest.scope, forest.declared(forest.namespaces[name])))):
        reason = ILLEGAL_LABEL if field == "labels" else ILLEGAL_ANNOTATION
        yield Problem(BAD_CONFIGURATION, reason, f"{quote(key)} in spec.{field} is skipped, as it {problem}")
    if (owner := forest.owner(name)) and not (forest.anchor(owner, name) or forest.namespaces[name].set_aside):
        message = f"Its parent {quote(owner)} has no anchor named {quote(name)}: create one, or delete this namespace"
        yield Problem(BAD_CONFIGURATION, ANCHOR_MISSING, message)
    if lineage.halt and lineage.top == name and is_damaged(forest, name):
        message = (
            f"Annotation {keys.ANCESTRY} cannot be read, so all that {quote(name)} has inherited is held: "
            "an operator can repair it by choosing a parent"
        )
        yield Problem(BAD_CONFIGURATION, ANCESTRY_DAMAGED, message)


def _describe_halt(forest: Forest, name: str, halt: Halt) -> str:
    parent = forest.parent(name)
    match halt:
        case Halt.PARENT_MISSING:
            return f"Parent {quote(parent)} does not exist: create it, or choose another parent"
        case Halt.ILLEGAL_PARENT:
            return f"{quote(parent)} cannot be a parent, since {forest.scope.why_unmanaged(parent)}"
        case Halt.HIERARCHY_LOST:
            return (
                f"{quote(name)} has a tree's labels but no HierarchyConfiguration, so it stays as it is: "
                "restore that object, or write a new one"
            )
        case Halt.IN_CYCLE:
            downwards = forest.last_known_lineage(name)[::-1]
            first = downwards.index(min(downwards))
            members = [*downwards[first:], *downwards[: first + 1]]
            return f"These namespaces form a cycle, so give one of them another parent: {' <- '.join(members)}"


def summarise(problems: Mapping[str, Sequence[Problem]]) -> list[Problem]:
    """Turn the problems of all namespaces into the configuration's, one for each reason."""
    affected: dict[tuple[str, str], set[str]] = defaultdict(set)
    for name, own in problems.items():
        for problem in own:
            affected[problem.type, problem.reason].add(name)
    summary = []
    for kind, reason in NAMESPACE_REASONS:
        if names := sorted(affected[kind, reason]):
            count = f"{len(names)} namespaces" if len(names) > 1 else "namespace"
            summary.append(Problem(NAMESPACE_CONDITION, kind, f"{quote(reason)} affects {count} {quote_all(names, 3)}"))
    return summary


def as_conditions(problems: Iterable[Problem], stored: Iterable[Json], now: str) -> list[Json]:
    """Make one condition per type. It has the first problem's reason, and mentions all the others."""
    by_type: dict[str, list[Problem]] = defaultdict(list)
    for problem in problems:
        by_type[problem.type].append(problem)
    conditions = []
    for kind, (first, *others) in sorted(by_type.items()):
        message = ". ".join([first.message, *(f"Also {other.reason}: {other.message}" for other in others)])
        conditions.append(condition(kind, "True", first.reason, message, stored, now))
    return conditions


def condition(kind: str, status: str, reason: str, message: str, stored: Iterable[Json], now: str) -> Json:
    """Make a condition, whose time moves only with its status or reason."""
    same = (old for old in stored if (old.get("type"), old.get("status"), old.get("reason")) == (kind, status, reason))
    since = next(same, {}).get("lastTransitionTime") or now
    return {
        "type": kind,
        "status": status,
        "reason": str(reason),
        "message": message[:_MESSAGE_LIMIT],
        "lastTransitionTime": now if since.startswith("1970") else since,  # HNC left some at the epoch.
    }
