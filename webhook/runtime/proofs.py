"""Proves caches current by markers. All the requests that are waiting share one round of them."""

import asyncio
import logging
import math
import secrets
import time
from collections.abc import Collection
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from prometheus_client import Counter

from shared.api import markers
from shared.api.resource import CONFIG_MAPS
from shared.kube.client import Client, path_of
from shared.kube.errors import KubeError
from shared.kube.runtime.informer import Informer
from webhook.runtime.batcher import Batcher
from webhook.runtime.patience import is_done_in_time

log = logging.getLogger(__name__)

_PROOFS = Counter("hedgerow_admission_cache_proofs", "Attempts to prove a cache current", ["result"])
_PROVEN, _FAILED = map(_PROOFS.labels, ("proven", "failed"))

_PATIENCE_SECONDS = 2.0
# After a failure, so that requests do not each wait in vain before they read live.
_FIRST_REST_SECONDS, _LONGEST_REST_SECONDS = 5.0, 120.0
# Every watcher of Namespaces in the cluster hears of each round.
_PAUSE_SECONDS = 0.02
# Clients that work side by side come back together. For a while after they met, a round waits for the rest of them.
_GATHER_SECONDS, _CROWD_SECONDS = 0.025, 0.5
# Dry runs cost their sender nothing. The burst lets a lone one have all its proofs at once.
_DRY_RUN_PAUSE_SECONDS, _DRY_RUN_BURST = 0.2, 5

is_dry_run: ContextVar[bool] = ContextVar("is_dry_run", default=False)  # Of the review at hand.


@dataclass
class _Record:
    current_at: float = -math.inf  # The cache has every write that was acknowledged before this.
    rest: float = 0
    rests_until: float = -math.inf


class _Claim(NamedTuple):
    caches: Collection[Informer[Any]]
    since: float


class Proofs:
    def __init__(self, client: Client, home: str) -> None:
        self._client = client
        self._home = home
        self._records: WeakKeyDictionary[Informer[Any], _Record] = WeakKeyDictionary()
        self._rounds = Batcher(self._run_round, pause=_PAUSE_SECONDS)
        self._dry_runs_turn = self._crowded_at = -math.inf

    def covers(self, cache: Informer[Any], since: float) -> bool:
        return cache in self._records and self._records[cache].current_at >= since

    async def obtain(self, caches: Collection[Informer[Any]], since: float) -> None:
        claim = _Claim(caches, since)
        if is_dry_run.get() and self._wanted(claim):
            # This uses none of its patience, or a flood of dry runs would end in lists, which cost more than markers.
            await asyncio.sleep(self._until_dry_runs_turn(time.monotonic()))
        if self._wanted(claim):
            await is_done_in_time(self._rounds.submit(claim))

    def _until_dry_runs_turn(self, now: float) -> float:
        """All the dry runs that wait share the next turn, so none waits longer for there being many."""
        if self._dry_runs_turn <= now:
            earliest = now - _DRY_RUN_BURST * _DRY_RUN_PAUSE_SECONDS
            self._dry_runs_turn = max(earliest, self._dry_runs_turn) + _DRY_RUN_PAUSE_SECONDS
        return max(0, self._dry_runs_turn - now)

    def _wanted(self, claim: _Claim) -> list[Informer[Any]]:
        usable = (each for each in claim.caches if each.resource.name in markers.KINDS and each.is_following)
        records = ((each, self._records.setdefault(each, _Record())) for each in usable)
        now = time.monotonic()
        return [each for each, record in records if record.current_at < claim.since and record.rests_until < now]

    async def _run_round(self, claims: list[_Claim]) -> list[None]:
        if len({claim.since for claim in claims}) > 1:
            self._crowded_at = time.monotonic()
        if caches := {cache for claim in claims for cache in self._wanted(claim)}:
            if time.monotonic() - self._crowded_at < _CROWD_SECONDS:
                await asyncio.sleep(_GATHER_SECONDS)
            await self._prove(caches)
        return [None] * len(claims)

    async def _prove(self, caches: Collection[Informer[Any]]) -> None:
        # The mark is made up after this moment, so whatever bears it was stored later.
        began, mark, why = time.monotonic(), secrets.token_hex(8), "its marker was not seen in time"
        with ExitStack() as stack:
            sightings = {cache: stack.enter_context(cache.expecting(mark)) for cache in caches}
            try:
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    await self._ask(mark, caches)
                    for seen in sightings.values():
                        await seen.wait()
            except (KubeError, TimeoutError) as error:
                why = str(error) or why
        for cache, seen in sightings.items():
            if seen.is_set():
                _PROVEN.inc()
                self._records[cache] = _Record(began)
            else:
                self._rest(cache, why)

    async def _ask(self, mark: str, caches: Collection[Informer[Any]]) -> None:
        """Server-side apply can create the request under a right that is limited to its name, and a POST cannot."""
        await self._client.request(
            "PATCH",
            path_of(CONFIG_MAPS, self._home, markers.NAME),
            params={"fieldManager": "hedgerow", "force": "true"},
            body=markers.request_for(self._home, mark, (cache.resource for cache in caches)),
            content_type="application/apply-patch+yaml",
        )

    def _rest(self, cache: Informer[Any], why: str) -> None:
        _FAILED.inc()
        record = self._records[cache]
        record.rest = min(_LONGEST_REST_SECONDS, 2 * record.rest or _FIRST_REST_SECONDS)
        record.rests_until = time.monotonic() + record.rest
        log.warning("admission will read %s live for %.0f s: %s", cache.resource.name, record.rest, why)
