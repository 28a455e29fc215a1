"""Checks for what Strict isolation would refuse or change. No I/O."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from cli.doctor.estate import Estate, Unknown
from cli.doctor.facts import Facts, Finding, known, warning
from cli.doctor.feature_list import LIMITS
from cli.plugin.render.grouping import grouped
from shared.api import keys
from shared.api.names import quote, quote_all
from shared.api.resource import ANCHORS, CLUSTER_ROLES, ROLE_BINDINGS, ROLES, Json
from shared.forest.copies.binding_plans import with_bare_accounts
from shared.forest.copies.sources import Sources
from shared.forest.feature_list import CLAIMANTS
from shared.forest.hierarchy.reserved import reserved_pattern, self_named
from shared.forest.metadata.declarations import is_left_to_tenants, reserved_declarations
from shared.forest.policy.left_behind import RESTRICTING, LeftBehind, Restriction, escapes, left_behind
from shared.forest.policy.restrictions import Bounds, exposed
from shared.forest.records import Namespace
from shared.forest.scope import Patterns

_TURN_ON = "set spec.isolation.mode to Strict in the ClusterPolicy"
_UNBORN = "?"  # No namespace has this name.


class Opening(NamedTuple):
    reason: str
    problem: str
    advice: str
    cases: Callable[[Estate], Iterator[str]]


def mode(facts: Facts) -> str:
    try:
        return str(known(facts.estate).isolation.mode)
    except Unknown:
        return "unknown"


def isolation(facts: Facts) -> Iterator[Finding]:
    estate, unread = known(facts.estate), None
    if estate.isolation.strict:
        return
    for opening in _OPENINGS:
        try:
            if cases := list(opening.cases(estate)):
                yield warning(opening.reason, opening.problem, opening.advice, cases)
        except Unknown as why:
            unread = why
    known(unread)
    estate.need_every_kind()


def _droppable_limits(estate: Estate) -> Iterator[str]:
    estate.need(*(each.kind for each in CLAIMANTS))
    features, kinds = [each(estate) for each in LIMITS], [kind.sources for kind in estate.readable_objects()]
    bounds = Bounds(estate.forest, estate.policies, features, estate.snapshot.claimants, kinds, estate.lost_policies)
    return (f"an admin of {root} can drop {limit.what}" for root, limit in exposed(bounds))


def _open_keys(estate: Estate) -> Iterator[str]:
    scope = estate.forest.scope
    for field, patterns in (("labels", scope.managed_labels), ("annotations", scope.managed_annotations)):
        # tenantKeys are globs, so only a pattern that is a plain key or a prefix can be seen to be among them.
        globs = {text: text.replace(".*", "*").replace("\\", "") for text in patterns.texts}
        if texts := [text for text, glob in globs.items() if not is_left_to_tenants(estate.isolation, glob)]:
            yield f"{field} that match {quote_all(texts)} are managed"
    for name, declared in reserved_declarations(estate.forest, estate.isolation):
        yield f"{name} sets {quote_all(declared)}"


def _restrictions_left_behind(estate: Estate) -> Iterator[str]:
    living = set(estate.living)
    found = (each for kind in RESTRICTING for each in Restriction.among(kind, estate.items(kind)))
    restrictions = [each for each in found if each.namespace in living]
    kinds = {kind.name: estate.objects(kind).sources for kind in RESTRICTING if kind.name in estate.propagating}
    children = grouped(
        (left, child) for child, left in escapes(estate.forest, restrictions, kinds, estate.snapshot.claims)
    )
    for left, names in children.items():
        yield f"{left.subject} of {left.restriction.namespace} does not reach {quote_all(names)}: {left.remedy}"
    for left in _left_by_a_newcomer(estate, restrictions, kinds):
        if left not in children:
            yield f"{left.subject} of {left.restriction.namespace} would not reach a new subnamespace: {left.remedy}"


def _left_by_a_newcomer(
    estate: Estate, restrictions: list[Restriction], kinds: dict[str, Sources]
) -> Iterator[LeftBehind]:
    by_parent = grouped((each.namespace, each) for each in restrictions)
    trial = estate.forest.copy()
    trial.scope = replace(trial.scope, included_namespaces=Patterns())
    for parent in sorted(by_parent.keys() & _where_tenants_create_anchors(estate)) if by_parent else ():
        trial.put_namespace(_UNBORN, Namespace(_UNBORN, {}, {keys.SUBNAMESPACE_OF: parent}))
        yield from left_behind(trial, _UNBORN, by_parent[parent], kinds, estate.snapshot.claims)


def _where_tenants_create_anchors(estate: Estate) -> set[str]:
    """Look only at RoleBindings. A user with a ClusterRoleBinding is not a tenant."""
    roles = (role for kind in (ROLES, CLUSTER_ROLES) for role in estate.items(kind))
    able = {(each["metadata"].get("namespace", ""), each["metadata"]["name"]) for each in roles if _may_anchor(each)}
    found = set()
    for binding in estate.items(ROLE_BINDINGS):
        home, role = binding["metadata"]["namespace"], binding["roleRef"]
        if binding.get("subjects") and (home if role["kind"] == ROLES.kind else "", role["name"]) in able:
            found.add(home)
    return found


def _may_anchor(role: Json) -> bool:
    needed = {"apiGroups": ANCHORS.group, "resources": ANCHORS.plural, "verbs": "create"}
    return any(
        all({"*", value}.intersection(rule.get(field) or ()) for field, value in needed.items())
        for rule in role.get("rules") or ()
        if not rule.get("resourceNames")
    )


def _reserved_names(estate: Estate) -> Iterator[str]:
    for name in estate.living:
        if (pattern := reserved_pattern(estate.policies, name)) and name in self_named(estate.forest, name):
            yield f"{name} matches {quote(pattern)}"


def _bare_accounts(estate: Estate) -> Iterator[str]:
    for namespace, name, accounts in with_bare_accounts(estate.forest, estate.objects(ROLE_BINDINGS)):
        yield f"RoleBinding {quote(name)} in {namespace} names {quote_all(accounts)}"


_OPENINGS = (
    Opening(
        "LimitsDroppable",
        "a root's admin can drop limits that it may not edit, which Strict isolation would refuse",
        f"{_TURN_ON}, or give tenants `admin` only below the namespace that has the limit",
        _droppable_limits,
    ),
    Opening(
        "ManagedKeysOpen",
        "whoever writes an anchor or a hierarchy can set managed keys, which Strict isolation would refuse to tenants",
        f"list the keys that tenants may set in spec.isolation.tenantKeys, and {_TURN_ON}",
        _open_keys,
    ),
    Opening(
        "RestrictionsLeftBehind",
        "subnamespaces escape their parents' restrictions, and Strict isolation would refuse such an anchor",
        f"make each restriction follow as its line says, and {_TURN_ON}",
        _restrictions_left_behind,
    ),
    Opening(
        "ReservedNamesTaken",
        "subnamespaces have reserved names, which Strict isolation would refuse to tenants from then on",
        f"see who made them, delete them or change spec.isolation.reservedNames, and {_TURN_ON}",
        _reserved_names,
    ),
    Opening(
        "BareServiceAccounts",
        "bindings name ServiceAccounts without a namespace, so each copy grants to its own namespace's account. "
        "Under Strict isolation, the copies would name the source's",
        f"give each subject a namespace, bind the descendants' own accounts where they need it, and {_TURN_ON}",
        _bare_accounts,
    ),
)
