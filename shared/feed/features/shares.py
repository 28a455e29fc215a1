"""Follows the Shares. What they deliver is watched by their reconciler, and only once it is needed."""

from shared.api.features.shares import SHARES
from shared.feed import Feed
from shared.forest.features.shares.offers import StoredShare
from shared.kube.client import EVERYTHING
from shared.kube.runtime.signals import Signal
from shared.kube.runtime.watches import Watches


class ShareFeed(Watches):
    def __init__(self, feed: Feed) -> None:
        super().__init__(feed.client)
        self.share_changed = Signal[StoredShare | None, StoredShare | None]()  # As it was, and as it is.
        self.shares = self.watch(SHARES, EVERYTHING, StoredShare.read, self._on_share, optional=True)

    def _on_share(self, _: str, __: str, old: StoredShare | None, new: StoredShare | None) -> None:
        self.share_changed.emit(old, new)
