"""Lets concurrent reviews share their reads of the cluster-wide settings, which nearly every one of them needs."""

import math
import time
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from functools import cached_property, partial
from http import HTTPStatus

from shared.api import keys
from shared.api.resource import CLUSTER_POLICIES, CONFIGS, NAMESPACE_POLICIES
from shared.forest.feature_list import CLAIMANTS
from shared.kube.client import Client, Reply, path_of
from shared.kube.errors import ApiError
from webhook.runtime.batcher import Batcher

arrived_at: ContextVar[float] = ContextVar("arrived_at")  # Of the review at hand, by the monotonic clock.

# They are few, so it does no harm that they are read outside any tree's share of the connections.
_PATHS = {
    path_of(CONFIGS, name=keys.CONFIG_NAME),
    path_of(CLUSTER_POLICIES, name=keys.CLUSTER_POLICY_NAME),
    path_of(NAMESPACE_POLICIES),
    *(path_of(each.kind) for each in CLAIMANTS),
}


class _SharedRead:
    """One GET, whose answer serves every review that had arrived before it was sent."""

    def __init__(self, send: Callable[[], Awaitable[Reply]]) -> None:
        self._send = send
        self._readers = Batcher(self._read)
        self._sent_at = -math.inf
        self._answer: Reply | None = None  # None stands for a 404.

    async def since(self, moment: float) -> Reply:
        if self._sent_at < moment:
            await self._readers.submit(moment)
        if not self._answer:
            raise ApiError({"code": HTTPStatus.NOT_FOUND, "reason": "NotFound"})
        return self._answer

    async def _read(self, moments: list[float]) -> list[None]:
        if self._sent_at < max(moments):
            sent_at, answer = time.monotonic(), None
            try:
                answer = await self._send()
            except ApiError as error:
                if error.code != HTTPStatus.NOT_FOUND:
                    raise
            self._sent_at, self._answer = sent_at, answer
        return [None] * len(moments)


class SharingClient(Client):
    @cached_property
    def _shared(self) -> dict[object, _SharedRead]:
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
        if method != "GET" or path not in _PATHS or "continue" in (params or ()):
            return await send()
        key = (path, *(params or {}).items(), *headers.items(), most)
        if key not in self._shared:
            self._shared[key] = _SharedRead(send)
        return await self._shared[key].since(arrived_at.get(time.monotonic()))
