"""A snapshot of the cluster's trees and their objects, in the controller's own model. No I/O."""

from functools import cached_property

from cli.doctor.ledgers import Ledger
from shared.api import keys
from shared.api.isolation import Isolation, IsolationMode
from shared.api.resource import (
    ANCHORS,
    CLUSTER_POLICIES,
    CONFIGS,
    CRDS,
    HIERARCHIES,
    NAMESPACE_POLICIES,
    NAMESPACES,
    Json,
    Resource,
)
from shared.forest.copies.kinds import Kind
from shared.forest.copies.plans import Objects
from shared.forest.copies.sources import Destination
from shared.forest.policy.losses import ISOLATION, Trace, is_lost, marked_namespace
from shared.forest.policy.policies import Policy, isolation_of
from shared.forest.policy.tree_rules import CLUSTER
from shared.forest.scope import Scope
from shared.forest.tree import Forest
from shared.preview.planning import objects_of
from shared.preview.snapshot import Snapshot


class Unknown(Exception):  # noqa: N818
    """Replaces a fact that could not be read. Raising it ends the check that needs the fact."""


class Estate:
    """Anything that depends on a kind that could not be listed raises `Unknown`, and never looks empty."""

    def __init__(self, snapshot: Snapshot, scope: Scope, *, has_quotas: bool) -> None:
        self.snapshot = snapshot
        self._scope = scope
        self.has_quotas = has_quotas
        self.ledgers: list[Ledger] | Unknown | None = None  # None where Hedgerow is not installed.
        self.config_maps: list[Json] | None = None  # In Hedgerow's namespace, if they could be read.
        self.overrides: list[Json] | Unknown = []  # The Events about writes that something else has changed.
        self._objects: dict[str, Objects] = {}

    def items(self, resource: Resource) -> list[Json]:
        self.need(resource)
        return list(self.snapshot.items(resource))

    def need(self, *resources: Resource) -> None:
        for resource in resources:
            if why := self.snapshot.unread.get((resource.name, "")):
                raise Unknown(why)

    @cached_property
    def forest(self) -> Forest:
        self.need(NAMESPACES, HIERARCHIES, ANCHORS, CRDS, NAMESPACE_POLICIES, CLUSTER_POLICIES)
        forest = self.snapshot.forest(self._scope)
        definition = self._definition(HIERARCHIES)
        forest.hierarchies_served = bool(definition)
        forest.hierarchies_since = definition.get("creationTimestamp", "")
        return forest

    def _definition(self, resource: Resource) -> Json:
        metadata: Json = (self.snapshot.get(CRDS, resource.name) or {}).get("metadata", {})
        return {} if "deletionTimestamp" in metadata else metadata

    @cached_property
    def living(self) -> list[str]:
        """Name the managed namespaces that are not being deleted."""
        forest = self.forest
        return sorted(name for name, each in forest.namespaces.items() if forest.exists(name) and not each.terminating)

    @cached_property
    def destinations(self) -> list[Destination]:
        """Give those of them that inherit, or have inherited, from another."""
        lineages = map(self.forest.lineage, self.living)
        return [Destination.of(self.forest, each) for each in lineages if each.names[1:] or each.halt]

    @cached_property
    def policies(self) -> dict[str, Policy]:
        names = {NAMESPACE_POLICIES: keys.POLICY_NAME, CLUSTER_POLICIES: keys.CLUSTER_POLICY_NAME}
        items = (item for kind, name in names.items() for item in self.items(kind) if item["metadata"]["name"] == name)
        return {policy.origin: policy for policy in map(Policy.read, items)}

    @cached_property
    def lost_policies(self) -> dict[str, frozenset[str]]:
        """Give the sections that each lost policy had, by its origin."""
        lost = {}
        for origin in (CLUSTER, *filter(self._scope.governs, self.living)):
            namespace = marked_namespace(self.forest, origin)
            crd = self._definition(NAMESPACE_POLICIES if origin else CLUSTER_POLICIES).get("uid", "")
            if namespace and origin not in self.policies and is_lost(namespace, None, crd):
                lost[origin] = Trace.of(namespace).sections
        return lost

    @cached_property
    def isolation(self) -> Isolation:
        if CLUSTER not in self.policies and ISOLATION in self.lost_policies.get(CLUSTER, ()):
            return Isolation.model_validate({"mode": IsolationMode.STRICT})
        return isolation_of(self.policies.get(CLUSTER))

    @cached_property
    def propagating(self) -> dict[str, Kind]:
        self.need(CONFIGS)
        return {name: kind for name, kind in self.snapshot.resolution.kinds.items() if kind.mode.propagates}

    def objects(self, resource: Resource) -> Objects:
        """Give the sources and copies of a kind that propagates."""
        if resource.name not in self._objects:
            self.need(resource)
            self._objects[resource.name] = objects_of(self.snapshot, self.propagating[resource.name], self._scope)
        return self._objects[resource.name]

    def readable_objects(self) -> list[Objects]:
        """A check that uses these must end with `need_every_kind`."""
        resources = (kind.resource for kind in self.propagating.values())
        return [self.objects(each) for each in resources if (each.name, "") not in self.snapshot.unread]

    def need_every_kind(self) -> None:
        self.need(*(kind.resource for kind in self.propagating.values()))
