"""Which of a parent's ResourceQuotas, LimitRanges and NetworkPolicies do not follow into a subnamespace."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, Self

from shared.api import keys
from shared.api.names import quote
from shared.api.resource import RESOURCE_QUOTAS, Json, Resource
from shared.forest.copies.sources import Destination, Sources, Stop
from shared.forest.hierarchy.anchors import new_namespace
from shared.forest.ownership import Claims
from shared.forest.records import Anchor
from shared.forest.tree import Forest

LIMIT_RANGES = Resource("", "v1", "limitranges", "LimitRange")
NETWORK_POLICIES = Resource("networking.k8s.io", "v1", "networkpolicies", "NetworkPolicy")
RESTRICTING = (RESOURCE_QUOTAS, LIMIT_RANGES, NETWORK_POLICIES)


class Restriction(NamedTuple):
    resource: Resource
    namespace: str
    name: str
    origin: str  # Where its source is, which is its own namespace unless it is a copy.
    is_kept: bool = False

    @classmethod
    def among(cls, resource: Resource, items: Iterable[Json]) -> Iterator[Self]:
        """Pass over generated quotas, which every subnamespace gets from the hierarchical quota itself."""
        for metadata in (item["metadata"] for item in items):
            labels, home = metadata.get("labels") or {}, metadata["namespace"]
            if not (resource == RESOURCE_QUOTAS and labels.get(keys.GENERATED_QUOTA) == "true"):
                yield cls(
                    resource, home, metadata["name"], labels.get(keys.INHERITED_FROM, home), keys.KEPT_BY in labels
                )


class LeftBehind(NamedTuple):
    restriction: Restriction
    stop: Stop | None  # None for a copy whose source is gone.

    @property
    def subject(self) -> str:
        return f"{self.restriction.resource.kind} {quote(self.restriction.name)}"

    @property
    def remedy(self) -> str:
        resource, origin = self.restriction.resource, quote(self.restriction.origin)
        if self.restriction.is_kept:
            return "an operator can have the profile that keeps it match the subnamespace too"
        match self.stop:
            case Stop.MODE:
                group = f" --group {resource.group}" if resource.group else ""
                command = f"kubectl hns config set-resource {resource.plural}{group} --mode Propagate"
                return f"an operator can run `{command}`"
            case Stop.NOT_OPTED_IN:
                return f"annotate it in {origin} with {keys.ALL}=true"
            case Stop.TREE_RULE | Stop.RULE_UNKNOWN:
                return f"have spec.propagation of the policies at and above {origin} let it through"
            case Stop.FINALIZER:
                return f"remove its finalizers in {origin}"
            case None:
                return f"its source in {origin} is gone, so an operator must create it again in an ancestor"
            case _:
                return f"remove the propagate.{keys.GROUP} annotation or the mark that stops it in {origin}"


def left_behind(
    forest: Forest,
    child: str,
    restrictions: Iterable[Restriction],
    kinds: Mapping[str, Sources],
    claims: Claims | None = None,
) -> Iterator[LeftBehind]:
    """Find those of its parent's restrictions that do not reach a namespace. `kinds` are those that propagate."""
    destination = Destination.of(forest, forest.lineage(child))
    for each in restrictions:
        if claims and claims.first(forest, each.resource, child, each.name):
            continue
        if not (sources := kinds.get(each.resource.name)):
            yield LeftBehind(each, Stop.MODE)
        elif not sources.winner(destination, each.name):
            source = sources.get(each.origin, each.name) if each.origin in destination.ancestors else None
            yield LeftBehind(each, sources.stop(destination, each.origin, source) if source else None)


def with_subnamespace(forest: Forest, anchor: Anchor) -> Forest:
    """Give the forest as it will be once a new anchor has its namespace."""
    after = forest.copy()
    after.put_anchor(anchor.parent, anchor.name, anchor)
    after.put_namespace(anchor.name, new_namespace(after, anchor))
    return after


def escapes(
    forest: Forest, restrictions: Iterable[Restriction], kinds: Mapping[str, Sources], claims: Claims | None = None
) -> Iterator[tuple[str, LeftBehind]]:
    """Find, among a whole cluster's restrictions, each that a subnamespace is free of although its parent is not."""
    by_parent: dict[str, list[Restriction]] = {}
    for each in restrictions:
        by_parent.setdefault(each.namespace, []).append(each)
    for parent, held in sorted(by_parent.items()):
        for child in sorted(filter(forest.owner, forest.children(parent))):
            yield from ((child, found) for found in left_behind(forest, child, held, kinds, claims))
