"""Publishes each tree's records in its namespaces, where RBAC decides who reads them. The originals stay apart."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple, Self

from controller.features.history.store import Trees
from controller.runtime.reconciler import Context, Reconciler
from shared.api.features.history import HISTORIES, Action
from shared.api.resource import NAMESPACES, Json
from shared.feed.structure import Placement
from shared.forest.features.history.lines import digest
from shared.forest.features.history.records import RECORDS, Record, concerning, is_founded_in, mark, placed
from shared.kube.client import EVERYTHING, large_answers
from shared.kube.errors import ApiError, KubeError
from shared.kube.runtime.pacing import paced

_EVERY_TREE = ""
_GATHER_SECONDS = 0.5
# A restored copy would be refused, and is made again from the original.
_LABELS = {"velero.io/exclude-from-backup": "true"}


class _Published(NamedTuple):
    uid: str
    version: str
    digest: str
    has_finalizers: bool

    @classmethod
    def read(cls, item: Json) -> Self:
        metadata, content = item["metadata"], digest(item.get("records") or [])
        return cls(metadata["uid"], metadata["resourceVersion"], content, bool(metadata.get("finalizers")))


class HistoryPublisher(Reconciler[str]):
    """A key is a tree, which is also the name of each object that is published for it."""

    name = "history of"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._trees = Trees(self._client, self._writes, context.settings.namespace)
        self._places: dict[str, set[str]] = defaultdict(set)
        self._writing: set[tuple[str, str]] = set()
        self._was_served = False
        self._news: dict[str, list[Record]] = {}  # Only where these belong can anything be due, in these trees.
        self._in_doubt: set[str] = set()  # And anywhere in these.
        self._cache = self._watches.watch(HISTORIES, EVERYTHING, _Published.read, self._on_published, optional=True)
        self._needs.append(self._watches)
        self._subscribe(self._feed.structure.placement_changed, self._on_placement)

    def check(self, tree: str, after: float = 0) -> None:
        self._in_doubt.add(tree)
        self._news.pop(tree, None)
        self.queue.add_after(tree, after)

    def update(self, tree: str, added: Sequence[Record], displaced: Sequence[Record]) -> None:
        """What happens to a namespace that exists can change where older records belong."""
        entries = (each.entry for each in added)
        if tree in self._in_doubt or any(
            each.kind == NAMESPACES.kind and each.action != Action.CREATED for each in entries
        ):
            self.check(tree)
        else:
            self._news.setdefault(tree, []).extend((*added, *displaced))
            self.queue.add(tree)

    def _group_of(self, key: str) -> str:
        return key

    def _on_watch_state(self) -> None:
        if self._cache.current and self._was_served != self._cache.served:
            self._was_served = self._cache.served
            self.queue.add(_EVERY_TREE)

    def _on_published(self, namespace: str, tree: str, _: _Published | None, new: _Published | None) -> None:
        (self._places[tree].add if new else self._places[tree].discard)(namespace)
        if not self._places[tree]:
            del self._places[tree]
        if self._was_served and (namespace, tree) not in self._writing:
            self.check(tree, _GATHER_SECONDS)

    def _on_placement(self, placement: Placement) -> None:
        held = ((name, tree) for name in placement.members for tree in self._cache.within(name))
        for tree in {tree for name, tree in held if not is_founded_in(tree, name, self._forest)}:
            self.check(tree, _GATHER_SECONDS)

    async def reconcile(self, tree: str) -> None:
        news = self._news.pop(tree, ())
        self._in_doubt.discard(tree)
        if not self._cache.served:
            return
        if tree == _EVERY_TREE:
            await self._check_every_tree()
            return
        try:
            await self._publish(tree, news)
        except Exception:
            self._in_doubt.add(tree)
            self._news.pop(tree, None)
            raise

    async def _publish(self, tree: str, news: Sequence[Record]) -> None:
        with large_answers():
            lines = await self._trees.read(tree)
        places = {namespace async for namespace, _ in paced(placed(news, self._forest))}
        due = await self._due(tree, lines, () if self._forest.scope.home in places else places)
        del lines
        failure = None
        async for namespace, entries in paced(due.items()):
            try:
                await self._write(namespace, tree, entries)
            except KubeError as error:  # One namespace's quota or webhook must not hold up the others.
                if not (isinstance(error, ApiError) and error.namespace_terminating):
                    failure = error
        if failure:
            raise failure

    async def _check_every_tree(self) -> None:
        strays = set(self._places)
        async for tree, lines in self._trees.read_all():
            strays.discard(tree)
            if await self._due(tree, lines):
                self.check(tree)
        for tree in strays:
            self.check(tree)

    async def _due(self, tree: str, lines: Sequence[str], only: Collection[str] = ()) -> dict[str, list[Json]]:
        """Give, by namespace, the content that differs from what is there. A record is published only on its path."""
        if only:
            living = filter(None, map(self._forest.namespaces.get, only))
            records = concerning(lines, [mark(each.uid) for each in living])
        else:
            records = [record async for line in paced(lines) if (record := RECORDS.read(line))]
        due: dict[str, list[Json]] = {name: [] for name in self._places.get(tree, ()) if not only or name in only}
        async for namespace, entry in paced(placed(records, self._forest)):
            if not only or namespace in only:
                due.setdefault(namespace, []).append({key: value for key, value in entry.document().items() if value})
        async for namespace, entries in paced(list(due.items())):
            if entries and (found := self._cache.get(namespace, tree)) and found.digest == digest(entries):
                del due[namespace]
        return due

    async def _write(self, namespace: str, tree: str, entries: list[Json]) -> None:
        found = self._cache.get(namespace, tree)
        if not entries and not (found and found.has_finalizers):
            if found:
                await self._client.delete(HISTORIES, tree, namespace, uid=found.uid)
            return
        metadata = {"name": tree, "namespace": namespace, "labels": _LABELS}
        metadata |= {"resourceVersion": found.version} if found else {}
        content = {"records": entries}
        call = self._writes.put(HISTORIES, HISTORIES.type_meta | {"metadata": metadata} | content, content)
        self._writing.add((namespace, tree))
        try:
            written = await self._cache.write(namespace, tree, call)
        finally:
            self._writing.discard((namespace, tree))
        stored = self._cache.get(namespace, tree)
        if not (entries and stored and stored.version == written["metadata"]["resourceVersion"]):
            self.check(tree, _GATHER_SECONDS)  # Someone else may have written it meanwhile.
