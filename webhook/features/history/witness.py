"""Notes who asks for a change. The controller makes a record of it only once it sees the change stored.

Whoever learns the secret address can call this too. So what a note says was stored is read from the API server, and no
note is taken once its change is there to be copied.
"""

import logging
import time
from collections.abc import Sequence
from functools import partial

from shared.admission.features.history import histories, witness
from shared.api import keys
from shared.api.feature_list import RECORDED_KINDS
from shared.api.features.history import HISTORIES
from shared.api.resource import ANCHORS, HIERARCHIES, NAMESPACES, Json, Resource
from shared.forest.features.history.notes import Note, is_unstored, note_of
from shared.kube.clock import clock
from shared.kube.errors import KubeError
from webhook.features.history.ledger import RESULTS, Ledger
from webhook.features.history.refusals import Refusals
from webhook.features.history.secret import Secret
from webhook.features.history.verdicts import Validators, sharing_verdicts, validators_of
from webhook.runtime import Context, Denial, Request
from webhook.runtime.context import Route

log = logging.getLogger(__name__)

_FAILED, _UNTRUSTED = map(RESULTS.labels, ("failed", "untrusted"))

_KINDS = {kind.name: kind for kind in (NAMESPACES, ANCHORS, HIERARCHIES, *RECORDED_KINDS)}
_QUIET_SECONDS = 60
_BRANCH_DEPTH = 8


class _Witness:
    def __init__(self, context: Context, validators: Validators) -> None:
        self._context = context
        self._secret = Secret(context.client)
        self._ledger = Ledger(context.client, context.ledger.namespace)
        self._refusals = Refusals(context, validators)
        self._quiet_until = 0.0

    async def hear(self, kind: Resource, request: Request) -> None:
        try:
            if not await self._secret.is_known_to(request):
                _UNTRUSTED.inc()
            elif note := await self._note(kind, request):
                page = await self._ledger.add(note)
                # A refused creation has a UID of its own, and only a release is matched without that.
                if note.old or note.sets(keys.RELEASE):
                    unstored = partial(self._is_unstored, kind, request)
                    await self._refusals.follow(request, unstored, partial(page.withdraw, note))
        except KubeError as error:
            _FAILED.inc()
            if time.monotonic() > self._quiet_until:
                self._quiet_until = time.monotonic() + _QUIET_SECONDS
                log.warning("the history will not say who asked for some changes: %s", error)

    async def _note(self, kind: Resource, request: Request) -> Note | None:
        place = request.name if kind == NAMESPACES else request.metadata.get("namespace", "")
        if bool(place) != (kind.namespaced or kind == NAMESPACES) or (place and not self._context.scope.manages(place)):
            return None
        lineage = self._context.feed.forest.last_known_lineage(place)[::-1][:_BRANCH_DEPTH]
        user, at = request.username, clock.now()
        write = partial(note_of, user, at, kind.kind, new=request.new, branch=(*lineage, user[:64]))
        if not (note := write(old=request.old)):
            return None
        stored = await self._find(kind, request, metadata_only=not request.old)
        if not is_unstored(kind.kind, request.old, request.new, stored):
            return None
        return write(old=stored) if request.old else note

    async def _is_unstored(self, kind: Resource, request: Request) -> bool:
        return is_unstored(kind.kind, request.old, request.new, await self._find(kind, request, metadata_only=True))

    async def _find(self, kind: Resource, request: Request, *, metadata_only: bool) -> Json | None:
        namespace = request.metadata.get("namespace", "")
        return await self._context.client.find(kind, request.name, namespace, metadata_only=metadata_only)


async def take_note(validators: Validators, context: Context, request: Request) -> None:
    """The note is written before the answer, so it is there by the time that the change is."""
    if (kind := _KINDS.get(request.resource.name)) and not request.dry_run:
        await context.singleton(_Witness, context, validators).hear(kind, request)


async def refuse_write(_context: Context, _request: Request) -> None:
    raise Denial.forbidden(f"cannot write a {HISTORIES.kind}: only Hedgerow does; read it with `kubectl hns history`")


def with_history(routes: Sequence[Route]) -> tuple[Route, ...]:
    """Add the history's routes, and let it hear the verdicts of the others."""
    validators = validators_of(_KINDS.values(), routes)
    noting = Route(witness, partial(take_note, validators), only_warns=True)
    return *sharing_verdicts(routes, validators), noting, Route(histories, refuse_write)
