"""Writes the markers that admission asks for, so that its account needs no right to write these kinds."""

import logging
import time
from collections import defaultdict
from http import HTTPStatus

from controller.runtime.reconciler import Context, Reconciler
from shared.api import markers
from shared.api.markers import MarkRequest
from shared.api.resource import CONFIG_MAPS, NAMESPACES, Json, Resource
from shared.feed import Feed
from shared.kube.client import Query, named
from shared.kube.errors import ApiError, KubeError

log = logging.getLogger(__name__)

_IDLE_SECONDS = 1.0


class MarkerReconciler(Reconciler[Resource]):
    """Each marker is removed once it is idle. The request goes last, so it tells a successor that some may be left."""

    name = "marker"
    workers = len(markers.KINDS)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._needs = []
        self._home = context.settings.namespace
        self._due: defaultdict[Resource, set[str]] = defaultdict(set)
        self._asked_at: dict[Resource, float] = {}  # For each marker that may exist.
        self._uids: dict[Resource, str] = {}
        query = Query(self._home, fields=named(markers.NAME), metadata_only=True)
        self._requests = self._watches.watch(CONFIG_MAPS, query, MarkRequest.read, self._on_request)

    @classmethod
    def is_enabled(cls, feed: Feed) -> bool:
        return feed.forest.scope.has_markers

    def _group_of(self, key: Resource) -> str:
        return ""

    def _on_request(self, _: str, __: str, ___: MarkRequest | None, request: MarkRequest | None) -> None:
        if not request:
            return
        # Nobody is known to be waiting for one that a list has found.
        is_new = self._requests.current
        for kind in (CONFIG_MAPS, *request.kinds) if is_new else markers.KINDS.values():
            self._asked_at[kind] = time.monotonic()
            if is_new and kind != CONFIG_MAPS:
                self._due[kind].add(request.mark)
            self.queue.add(kind)

    async def reconcile(self, kind: Resource) -> None:
        if marks := self._due.pop(kind, None):
            try:
                await self._write(kind, ",".join(sorted(marks)))
            except KubeError as error:
                self._uids.pop(kind, None)
                log.warning("cannot write the marker of %s, so admission will read them live: %s", kind.name, error)
        if (asked_at := self._asked_at.get(kind)) is None:
            return
        if time.monotonic() - asked_at < _IDLE_SECONDS:
            self.queue.add_after(kind, asked_at + _IDLE_SECONDS - time.monotonic())
        elif kind != CONFIG_MAPS or len(self._asked_at) == 1:
            await self._remove(kind)
            if self._asked_at[kind] == asked_at:
                del self._asked_at[kind]
                self.queue.add(CONFIG_MAPS)

    async def _write(self, kind: Resource, marks: str) -> None:
        if kind == NAMESPACES or kind in self._uids:
            await self._annotate(kind, marks)
            return
        try:
            created = await self._client.create(kind, markers.marker(kind, self._home, marks))
            self._uids[kind] = created["metadata"]["uid"]
        except ApiError as error:
            if not (error.stale and (left := await self._find(kind))):
                raise
            self._uids[kind] = left["metadata"]["uid"]
            await self._annotate(kind, marks)

    async def _annotate(self, kind: Resource, marks: str | None) -> None:
        same_object = {"uid": self._uids[kind]} if kind in self._uids else {}
        patch = {"metadata": same_object | {"annotations": {markers.MARKS: marks}}}
        await self._client.patch(kind, markers.name_of(kind, self._home), self._home, patch)

    async def _remove(self, kind: Resource) -> None:
        self._uids.pop(kind, None)
        if kind == CONFIG_MAPS:
            if request := self._requests.get(self._home, markers.NAME):
                await self._client.delete(kind, markers.NAME, self._home, uid=request.uid, version=request.version)
        elif item := await self._find(kind):
            if kind == NAMESPACES:
                await self._annotate(kind, None)
            else:
                await self._client.delete(kind, item["metadata"]["name"], self._home, uid=item["metadata"]["uid"])

    async def _find(self, kind: Resource) -> Json | None:
        """Give the marker of a kind, but not somebody else's object of the same name."""
        try:
            item = await self._client.find(kind, markers.name_of(kind, self._home), self._home, metadata_only=True)
        except ApiError as error:
            if error.code != HTTPStatus.FORBIDDEN:  # As it may be for a kind that does not propagate.
                raise
            return None
        return item if item and markers.marks_on(item) else None
