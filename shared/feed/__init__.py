"""The one piece that feeds a forest from watches."""

import asyncio
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from shared.api.resource import Resource
from shared.feed.kinds import KindFeed
from shared.feed.names import NameFeed
from shared.feed.policies import PolicyFeed
from shared.feed.structure import StructureFeed
from shared.forest.feature_list import CLAIMANTS, overlays
from shared.forest.scope import Scope
from shared.forest.tree import Forest
from shared.kube.client import Client
from shared.kube.runtime.informer import Informer
from shared.kube.runtime.tasks import run_all
from shared.kube.runtime.watches import Watches, all_current

W = TypeVar("W", bound=Watches)


class Feed:
    """A forest that follows the cluster. A webhook replica needs no copies, since it judges them from the request.

    Each part has signals, which are emitted once the forest holds the change.
    """

    def __init__(
        self, client: Client, scope: Scope, *, with_copies: bool, features: Iterable[Callable[["Feed"], Watches]] = ()
    ) -> None:
        self.client = client  # For the watches that a reconciler starts when it needs them.
        self.forest = Forest(scope)
        self.kinds = KindFeed(client, scope, with_copies=with_copies)
        self.structure = StructureFeed(client, self.forest, on_crd_change=self.kinds.expect_new_catalogue)
        self.policies = PolicyFeed(client, self.forest, CLAIMANTS)
        self.policies.claims.epoch = self._epoch
        self.forest.overlays = overlays(self.policies.claims)
        self.forest.offers_label = self.policies.claims.offers_label
        self.names = NameFeed(client, scope.home)
        self.loaded = asyncio.Event()  # Until it is set, an absent object may only be one that is not listed yet.
        self._features = [make(self) for make in features]

    def feature(self, kind: type[W]) -> W | None:
        """Give a feature's own feed, unless the feature is turned off."""
        return next((each for each in self._features if isinstance(each, kind)), None)

    @property
    def informers(self) -> list[Informer[Any]]:
        """Those of Hedgerow's own kinds and of the structure, without those of the kinds that propagate."""
        parts = self.structure, self.policies, *self._features
        return [self.kinds.configs, *(informer for part in parts for informer in part.informers)]

    def _epoch(self, kind: Resource) -> str:
        definition = self.structure.definition(kind)
        return definition.uid[:8] if definition and not definition.terminating else ""

    async def run(self) -> None:
        parts = self.structure, self.policies, self.names, *self._features
        await run_all(self.kinds.run(), *(part.run() for part in parts), self._load())

    async def _load(self) -> None:
        await self.kinds.loaded.wait()
        await all_current([*self._features, self.policies, self.structure])
        self.loaded.set()
