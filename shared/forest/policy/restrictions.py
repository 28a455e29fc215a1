"""Every limit on a namespace, with the right that it takes to lift it. A change drops what it leaves out or loosens."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from shared.api import keys
from shared.api.feature_list import SECTIONS
from shared.api.lifetimes import span_in
from shared.api.names import quote
from shared.api.resource import CLUSTER_POLICIES, NAMESPACE_POLICIES, NAMESPACES, QUOTAS, Resource
from shared.forest.copies.holds import held_from
from shared.forest.copies.sources import Destination, Sources, is_limit
from shared.forest.metadata.pod_security import MODES, Standard, level_rank, version_rank
from shared.forest.metadata.wanted import wanted_pod_security
from shared.forest.ownership import Claimant
from shared.forest.policy.losses import Trace, marked_namespace
from shared.forest.policy.policies import Policies, describe_origin, inherit
from shared.forest.policy.tree_rules import CLUSTER, LIFECYCLE, LIMITS, TreeRules, path_of
from shared.forest.tree import Forest, Lineage

_ENFORCE = MODES[0]
_NOT_FOR_ADMINS = (QUOTAS.plural, NAMESPACES.plural, "resourcequotas", "limitranges")


class Right(NamedTuple):
    """To update a kind in one namespace, or else in all."""

    resource: Resource
    namespace: str = ""
    name: str = ""

    def __str__(self) -> str:
        if not self.resource.namespaced:
            return (
                f"update the {self.resource.kind} {quote(self.name)}" if self.name else f"update {self.resource.plural}"
            )
        return f"update {self.resource.plural} in {quote(self.namespace) if self.namespace else 'every namespace'}"


class Limit(NamedTuple):
    what: str  # In words, which also tell it from any other.
    rights: tuple[Right, ...]  # Any one of them lifts it.
    room: float = 0  # The same limit with more of this is looser.
    terms: object = None  # The same limit on other terms may be looser.


class HeldCopy(NamedTuple):
    resource: Resource
    name: str
    origin: str


@dataclass(frozen=True)
class Bounds:
    """A forest, with all that can limit its namespaces."""

    forest: Forest
    policies: Policies = field(default_factory=dict)
    # Each gives a feature's own limits on one namespace of a forest.
    features: Collection[Callable[[Forest, str], Iterable[Limit]]] = ()
    claimants: Collection[Claimant] = ()
    kinds: Collection[Sources] = ()
    lost_policies: Collection[str] = ()  # By origin.
    held_copies: Mapping[str, Collection[HeldCopy]] = field(default_factory=dict)  # Of the limiting kinds.
    with_pod_security: bool = True  # It is the slowest to work out, and some changes cannot touch it.


def limits_over(bounds: Bounds, name: str) -> list[Limit]:
    forest = bounds.forest
    lineage = forest.lineage(name)
    return [
        *(limit for limits in bounds.features for limit in limits(forest, name)),
        *_policies(bounds, lineage),
        *_claimants(bounds, lineage),
        *_sources(bounds, lineage),
        *(_pod_security(forest, lineage) if bounds.with_pod_security else ()),
    ]


def dropped(before: Bounds, after: Bounds, name: str) -> list[Limit]:
    """Give the limits that a change takes off a namespace which outlives it, or loosens."""
    if not (old := limits_over(before, name)):
        return []
    was, now = before.forest, after.forest
    if was.last_known_lineage(name) == now.last_known_lineage(name) and was.tree_rules == now.tree_rules:
        # Then a level can only have been edited where it is set, which is judged as that edit.
        old = [limit for limit in old if limit.rights[0].resource != NAMESPACES]
    found = lifted(old, limits_over(after, name))
    if was.above(name) and not now.last_known_parent(name) and (cluster := was.tree_rules.get(CLUSTER)):
        found += [limit for limit in tree_limits(was, cluster) if cluster.caps_size]  # Each tree is counted by itself.
    if not was.last_known_parent(name) and now.parent(name):
        # A parent's admins may lift what a root's own may not, and a root's admin can choose itself a parent.
        found += [
            limit._replace(what=f"{limit.what} against the admins of its new parent")
            for limit in _own_policy(before, name)
        ]
    return found


def lifted(old: Iterable[Limit], new: Iterable[Limit]) -> list[Limit]:
    kept = {limit.what: limit for limit in new}
    pairs = ((limit, kept.get(limit.what)) for limit in old)
    return [was for was, now in pairs if not (now and now.room <= was.room and now.terms == was.terms)]


def exposed(bounds: Bounds) -> Iterator[tuple[str, Limit]]:
    """Give each root with the limits that its `admin` could drop but not edit, which only Strict isolation prevents."""
    forest = bounds.forest
    for root in sorted(
        name for name in forest.namespaces if forest.exists(name) and not forest.last_known_parent(name)
    ):
        found = {limit.what: limit for limit in _own_policy(replace(bounds, lost_policies=()), root)}
        for child in forest.children(root):
            # Alone in a forest, it has what it would keep as a root.
            alone = Forest(forest.scope)
            kept = {k: v for k, v in forest.namespaces[child].annotations.items() if k != keys.SUBNAMESPACE_OF}
            alone.put_namespace(child, replace(forest.namespaces[child], annotations=kept))
            alone.put_hierarchy(child, replace(own, parent="") if (own := forest.hierarchies.get(child)) else None)
            alone.released.add(child)
            alone.tree_rules = forest.tree_rules
            if not forest.namespaces[child].terminating:
                found |= {limit.what: limit for limit in dropped(bounds, replace(bounds, forest=alone), child)}
        yield from ((root, limit) for limit in found.values() if not any(map(_admins_have, limit.rights)))


def _own_policy(bounds: Bounds, root: str) -> list[Limit]:
    return [limit for limit in _policies(bounds, Lineage([root])) if Right(QUOTAS, root) in limit.rights]


def _admins_have(right: Right) -> bool:
    return bool(right.namespace) and right.resource.plural not in _NOT_FOR_ADMINS


def _policies(bounds: Bounds, lineage: Lineage) -> Iterator[Limit]:
    forest = bounds.forest
    for origin in (CLUSTER, *reversed(forest.last_known_lineage(lineage.names[0]))):
        if (policy := bounds.policies.get(origin)) and policy.rules:
            yield from tree_limits(forest, policy.rules)
            yield from _lifecycle_limits(forest, policy.rules)
        elif not policy and origin in bounds.lost_policies and Trace.of(marked_namespace(forest, origin)).sections:
            yield Limit(f"the lost limits of {describe_origin(origin)}", policy_rights(forest, origin))
    for section in SECTIONS:
        if lock := inherit(section, bounds.policies, lineage.names).lock:
            what = f"the lock on {section.key} of {describe_origin(lock.origin)}"
            yield Limit(what, policy_rights(forest, lock.origin), terms=lock.settings)


def tree_limits(forest: Forest, rules: TreeRules) -> Iterator[Limit]:
    path, holder = path_of(rules.origin, LIMITS), describe_origin(rules.origin)
    rights = policy_rights(forest, rules.origin)
    if LIMITS in rules.unknown:
        yield Limit(f"{path} of {holder}", rights)
    if limits := rules.limits:
        for key, most in (("maxNamespaces", limits.max_namespaces), ("maxDepth", limits.max_depth)):
            if most is not None:
                yield Limit(f"{path}.{key} of {holder}", rights, most)
        if limits.name_pattern:
            yield Limit(f"{path}.namePattern of {holder}", rights, terms=limits.name_pattern.strip())


def _lifecycle_limits(forest: Forest, rules: TreeRules) -> Iterator[Limit]:
    if not (rule := rules.lifecycle):
        return
    path, holder = path_of(rules.origin, LIFECYCLE), describe_origin(rules.origin)
    rights = policy_rights(forest, rules.origin)
    if rule.max_ttl:
        yield Limit(f"{path}.maxTTL of {holder}", rights, span_in(rule.max_ttl))
    if rule.undo_for:
        yield Limit(f"{path}.undoFor of {holder}", rights, -span_in(rule.undo_for))
    if rule.protect:
        yield Limit(f"{path}.protect of {holder}", rights, terms=rule.protect.strip())


def policy_rights(forest: Forest, origin: str) -> tuple[Right, ...]:
    """A policy's limits bind the admins of its own namespace, who may write it, so lifting them takes more.

    That is a say over the policy one level up, or over the quotas at the same level, which `admin` does not have.
    """
    cluster = Right(CLUSTER_POLICIES)
    if origin == CLUSTER:
        return (cluster,)
    above = forest.above(origin)
    return Right(NAMESPACE_POLICIES, above) if above else cluster, Right(QUOTAS, origin)


def _claimants(bounds: Bounds, lineage: Lineage) -> Iterator[Limit]:
    for each in bounds.claimants:
        if each.restricts(bounds.forest, lineage):
            yield Limit(f"the {each.kind.kind} {quote(each.name)}", (Right(each.kind, each.namespace, each.name),))


def _sources(bounds: Bounds, lineage: Lineage) -> Iterator[Limit]:
    forest, name = bounds.forest, lineage.names[0]
    if limits := [
        (sources, origin, key, source)
        for sources in bounds.kinds
        for origin in lineage.names[1:]
        for key, source in sources.by_namespace.get(origin, {}).items()
        if is_limit(sources.resource, source)
    ]:
        destination = Destination.of(forest, lineage, only_for=(source for *_, source in limits))
        for sources, origin, key, source in limits:
            if not sources.stop(destination, origin, source, held=origin):
                yield _source(sources.resource, key, origin)
    if copies := bounds.held_copies.get(name):
        held = held_from(forest, lineage)
        yield from (_source(*copy) for copy in copies if copy.origin in held)


def _source(resource: Resource, name: str, origin: str) -> Limit:
    return Limit(f"the {resource.kind} {quote(name)} of {quote(origin)}", (Right(resource, origin, name),))


def _pod_security(forest: Forest, lineage: Lineage) -> Iterator[Limit]:
    name = lineage.names[0]
    if not any(_ENFORCE.level in forest.namespaces[each].labels for each in lineage.names):
        return
    level, version = Standard.of(_ENFORCE, wanted_pod_security(forest, forest.namespaces[name], lineage))
    if level_rank(level) > 0:
        rights = (Right(NAMESPACES, name, name),)
        yield Limit(f"the Pod Security level of {quote(name)}", rights, -level_rank(level))
        yield Limit(f"the Pod Security version of {quote(name)}", rights, -version_rank(version))
