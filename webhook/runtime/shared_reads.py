"""Lets concurrent reviews share a read. It serves only those that had arrived before it was sent."""

import math
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable, Mapping
from contextvars import ContextVar
from functools import cached_property, partial
from http import HTTPStatus
from typing import Generic, TypeVar

from shared.api import keys
from shared.api.resource import CLUSTER_POLICIES, CONFIGS, NAMESPACE_POLICIES, QUOTAS
from shared.forest.feature_list import CLAIMANTS
from shared.kube.client import Client, Reply, path_of, pool_share
from shared.kube.errors import ApiError
from webhook.runtime.batcher import Batcher
from webhook.runtime.patience import is_done_in_time

T = TypeVar("T")

arrived_at: ContextVar[float] = ContextVar("arrived_at")  # Of the review at hand, by the monotonic clock.

# Nearly every review needs these. They are few, so they are read outside any tree's share of the connections.
_SETTINGS = {
    path_of(CONFIGS, name=keys.CONFIG_NAME),
    path_of(CLUSTER_POLICIES, name=keys.CLUSTER_POLICY_NAME),
    path_of(NAMESPACE_POLICIES),
    path_of(QUOTAS),
    *(path_of(each.kind) for each in CLAIMANTS),
}


class _SharedRead(Generic[T]):
    _answer: T

    def __init__(self, fetch: Callable[[], Awaitable[T]]) -> None:
        self._fetch = fetch
        self._readers: Batcher[float, None] | None = None
        self._sent_at = -math.inf

    async def read(self) -> T:
        if self._sent_at < (arrived := arrived_at.get(time.monotonic())):
            self._readers = self._readers or Batcher(self._refresh)
            # One read on a dead connection must not hold up every review.
            if not await is_done_in_time(self._readers.submit(arrived)):
                return await self._fetch()
        return self._answer

    def close(self) -> None:
        """Break the cycle with its batcher, so that it is freed without a garbage collection."""
        self._readers = None

    async def _refresh(self, arrivals: list[float]) -> list[None]:
        if self._sent_at < max(arrivals):
            sent_at = time.monotonic()
            self._answer, self._sent_at = await self._fetch(), sent_at
        return [None] * len(arrivals)


class SharedReads(Generic[T]):
    """For reads in tenants' namespaces. Only reviews with the same share of the connections wait for each other."""

    def __init__(self) -> None:
        self._reads: dict[object, _SharedRead[T]] = {}
        self._waiting: Counter[object] = Counter()

    async def read(self, subject: Hashable, fetch: Callable[[], Awaitable[T]]) -> T:
        """The answer is shared, so leave it as it is."""
        share = pool_share.get()

        async def fetch_within_share() -> T:
            pool_share.set(share)
            return await fetch()

        if (key := (subject, share)) not in self._reads:
            self._reads[key] = _SharedRead(fetch_within_share)
        self._waiting[key] += 1
        try:
            return await self._reads[key].read()
        finally:
            self._waiting[key] -= 1
            if not self._waiting[key]:
                del self._waiting[key]
                self._reads.pop(key).close()


class SharingClient(Client):
    """Shares the reads of the cluster-wide settings."""

    @cached_property
    def _shared(self) -> dict[Hashable, _SharedRead[Reply | None]]:
        return {}

    async def send(
        self,
        method: str,
        path: str,
        params: Mapping[str, str] | None,
        headers: Mapping[str, str],
        body: bytes | None = None,
        *,
        most: int = 0,
    ) -> Reply:
        send = partial(super().send, method, path, params, headers, body, most=most)
        if method != "GET" or path not in _SETTINGS or "continue" in (params or ()):
            return await send()
        if (key := (path, *(params or {}).items(), *headers.items(), most)) not in self._shared:
            self._shared[key] = _SharedRead(partial(_unless_absent, send))
        if reply := await self._shared[key].read():
            return reply
        raise ApiError({"code": HTTPStatus.NOT_FOUND, "reason": "NotFound"})


async def _unless_absent(send: Callable[[], Awaitable[Reply]]) -> Reply | None:
    """Absence is an answer too, and is kept like one."""
    try:
        return await send()
    except ApiError as error:
        if error.code != HTTPStatus.NOT_FOUND:
            raise
        return None
