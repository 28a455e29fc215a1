"""Notes who asks for a change. The controller makes a record of it only once it sees the change stored.

The API server calls this at an address that only the webhook configuration holds, so a Pod cannot forge a note.
"""

import asyncio
import hmac
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from http import HTTPStatus

from prometheus_client import Counter

from shared.admission.features.history import WITNESS, histories, witness
from shared.admission.registration import secrets_in
from shared.api import keys
from shared.api.feature_list import RECORDED_KINDS
from shared.api.features.history import HISTORIES, REQUESTS
from shared.api.resource import (
    ANCHORS,
    CLUSTER_POLICIES,
    CONFIG_MAPS,
    HIERARCHIES,
    NAMESPACE_POLICIES,
    NAMESPACES,
    VALIDATING_WEBHOOKS,
)
from shared.forest.features.history.notes import NOTES, Note, is_full, note_of, surplus
from shared.kube.client import Client, large_answers
from shared.kube.clock import clock
from shared.kube.errors import KubeError
from webhook.hierarchy import anchors, hierarchies, namespaces
from webhook.policy import policies
from webhook.runtime import Context, Denial, Request
from webhook.runtime.batcher import Batcher
from webhook.runtime.context import Route

log = logging.getLogger(__name__)

_REQUESTS = Counter("hedgerow_history_requests", "Requests whose user the history was to note", ["result"])
_NOTED, _FAILED, _DROPPED, _UNTRUSTED = map(_REQUESTS.labels, ("noted", "failed", "dropped", "untrusted"))

_KINDS = {kind.name: kind.kind for kind in (NAMESPACES, ANCHORS, HIERARCHIES, *RECORDED_KINDS)}
_CHECKS: Mapping[str, Callable[[Context, Request], Awaitable[object]]] = {
    NAMESPACES.name: namespaces.validate,
    ANCHORS.name: anchors.validate,
    HIERARCHIES.name: hierarchies.validate,
    NAMESPACE_POLICIES.name: policies.validate,
    CLUSTER_POLICIES.name: policies.validate,
}
_CHECK_SECONDS = 1.2  # The API server waits two, and the note must be written by then.
_REREAD_SECONDS = 0.25
_TRUST_SECONDS = 60
_QUIET_SECONDS = 60
_BRANCH_DEPTH = 4


class _Secret:
    """The secret in the address. It is read again when a caller brings another, though never in quick succession.

    It is also read when it is old, or a replica that the API server does not call would trust a replaced one for ever.
    """

    def __init__(self, client: Client) -> None:
        self._client = client
        self._secret = b""
        self._read_at = self._trusted_until = 0.0
        self._readers = Batcher(self._read)

    async def is_known_to(self, request: Request) -> bool:
        if not (is_known := self._is(request.secret) or await self._readers.submit(request.secret)):
            _UNTRUSTED.inc()
        return is_known

    def _is(self, given: str) -> bool:
        is_recent = time.monotonic() < self._trusted_until
        return is_recent and bool(self._secret) and hmac.compare_digest(given.encode(errors="replace"), self._secret)

    async def _read(self, given: list[str]) -> list[bool]:
        if not all(map(self._is, given)):
            await asyncio.sleep(self._read_at + _REREAD_SECONDS - time.monotonic())
            self._read_at = time.monotonic()
            stored = await self._client.find(VALIDATING_WEBHOOKS, keys.VALIDATING_CONFIGURATION)
            self._secret = secrets_in(stored or {}).get(WITNESS, "").encode()
            self._trusted_until = time.monotonic() + _TRUST_SECONDS
        return list(map(self._is, given))


class _Ledger:
    """Each note is a key of its own, so replicas need not take turns."""

    def __init__(self, client: Client, home: str) -> None:
        self.writers = Batcher(self._write, lambda note: note.branch[0])
        self._client = client
        self._home = home
        self._data: dict[str, str] | None = None
        self._quiet_until = 0.0

    async def _write(self, notes: list[Note]) -> list[None]:
        try:
            with large_answers():
                await self._add({note.key: NOTES.spell(note) for note in notes})
        except KubeError as error:
            _FAILED.inc(len(notes))
            self._data = None
            if time.monotonic() > self._quiet_until:
                self._quiet_until = time.monotonic() + _QUIET_SECONDS
                log.warning("the history will not say who asked for some changes: %s", error)
        return [None] * len(notes)

    async def _add(self, fresh: dict[str, str]) -> None:
        if self._data is None or is_full(self._data | fresh):
            self._data = (await self._client.get(CONFIG_MAPS, REQUESTS, self._home)).get("data") or {}
        dropped = surplus(self._data | fresh) if is_full(self._data | fresh) else ()
        patch = {"data": fresh | dict.fromkeys(dropped)}
        self._data = (await self._client.patch(CONFIG_MAPS, REQUESTS, self._home, patch)).get("data") or {}
        _NOTED.inc(len(fresh))
        _DROPPED.inc(len(dropped))


async def take_note(context: Context, request: Request) -> None:
    """The note is written before the answer, so it is there by the time that the change is."""
    kind, at = _KINDS.get(request.resource.name), clock.now()
    if not kind or request.dry_run or not await context.singleton(_Secret, context.client).is_known_to(request):
        return
    place = request.name if kind == NAMESPACES.kind else request.namespace
    if place and not context.scope.manages(place):
        return
    lineage = context.feed.forest.last_known_lineage(place)[::-1][:_BRANCH_DEPTH]
    note = note_of(request.username, at, kind, request.old, request.new, (*lineage, request.username[:64]))
    if note and not (request.old and await _is_refused(context, request)):
        await context.singleton(_Ledger, context.client, context.ledger.namespace).writers.submit(note)


async def _is_refused(context: Context, request: Request) -> bool:
    """Nothing tells one webhook of another's denial, and a refused request could be taken for a later one like it."""
    try:
        with suppress(TimeoutError, KubeError):
            async with asyncio.timeout(_CHECK_SECONDS):
                if check := _CHECKS.get(request.resource.name):
                    await check(context, request.model_copy(update={"dry_run": True}))
    except Denial as denial:
        return bool(denial.status["code"] < HTTPStatus.TOO_MANY_REQUESTS)
    return False


async def refuse_write(_context: Context, _request: Request) -> None:
    raise Denial.forbidden(f"cannot write a {HISTORIES.kind}: only Hedgerow does; read it with `kubectl hns history`")


HISTORY_ROUTES = Route(witness, take_note, only_warns=True), Route(histories, refuse_write)
