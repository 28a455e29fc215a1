"""Follows the policy objects. What a policy acts on is watched by its reconciler, and only once it is needed."""

from collections.abc import Iterable
from typing import Any, TypeVar

from shared.api import keys
from shared.api.resource import CLUSTER_POLICIES, NAMESPACE_POLICIES
from shared.feed.structure import unless_marker
from shared.forest.ownership import Claimant, Claims
from shared.forest.policy.policies import Policy
from shared.forest.tree import Forest
from shared.kube.client import EVERYTHING, Client, Query, named
from shared.kube.runtime.informer import Informer
from shared.kube.runtime.signals import Signal
from shared.kube.runtime.watches import Watches

C = TypeVar("C", bound=Claimant)


class PolicyFeed(Watches):
    def __init__(self, client: Client, forest: Forest, claimants: Iterable[type[Claimant]] = ()) -> None:
        super().__init__(client)
        self.policy_changed = Signal[str, bool]()  # Its origin, and whether a section or a cluster setting changed.
        self.claimant_changed = Signal[Claimant | None, Claimant | None]()  # As it was, and as it is.
        self.by_origin: dict[str, Policy] = {}
        self.claims = Claims()
        self._forest = forest
        read = unless_marker(forest, Policy.read)
        self.of_namespaces, self.of_cluster = (
            self.watch(kind, Query(fields=named(name)), read, self._on_policy, optional=True)
            for kind, name in ((NAMESPACE_POLICIES, keys.POLICY_NAME), (CLUSTER_POLICIES, keys.CLUSTER_POLICY_NAME))
        )
        self._claimants: dict[type[Claimant], Informer[Any]] = {
            each: self.watch(each.kind, EVERYTHING, each.read, self._on_claimant, optional=True) for each in claimants
        }

    def cache_of(self, kind: type[C]) -> Informer[C]:
        return self._claimants[kind]

    def claimants(self) -> list[Claimant]:
        return list(self.claims)

    def _on_policy(self, origin: str, _: str, old: Policy | None, new: Policy | None) -> None:
        if new:
            self.by_origin[origin] = new
        else:
            del self.by_origin[origin]
        self._forest.put_rules(origin, new.rules if new else None)
        same = old and new and (old.levels, old.cluster_settings) == (new.levels, new.cluster_settings)
        self.policy_changed.emit(origin, not same)

    def _on_claimant(self, _: str, __: str, old: Claimant | None, new: Claimant | None) -> None:
        self.claims.put(old, new)
        self.claimant_changed.emit(old, new)
