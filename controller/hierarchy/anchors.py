"""Creates and deletes subnamespaces for their anchors, and says truthfully how far each has come."""

import asyncio
import math
import time
from functools import partial

from controller.hierarchy.name_checks import NameChecks
from controller.hierarchy.namespaces import HierarchyReconciler
from controller.hierarchy.placeholders import PlaceholderReconciler
from controller.hierarchy.recent_creations import RecentCreations
from controller.runtime.failures import Failure
from controller.runtime.gates import Gate
from controller.runtime.reconciler import Context, Reconciler
from controller.runtime.schemas import StatusSchema
from shared.api import keys
from shared.api.models import AnchorState
from shared.api.names import quote
from shared.api.resource import ANCHORS, NAMESPACES
from shared.feed.structure import Placement, live_definition
from shared.forest.hierarchy.anchors import (
    READY,
    Fate,
    Pending,
    Progress,
    Report,
    fate,
    is_vacant,
    metadata_patch,
    new_namespace,
    owns,
    report,
    status_patch,
)
from shared.forest.hierarchy.cascades import is_called_off, is_doomed, leaves_first, protected_within
from shared.forest.hierarchy.moves import Intent, base_of, contradicts, unsettled
from shared.forest.hierarchy.plans import is_guarded
from shared.forest.hierarchy.transfers import Transfer, annotation_patch, due
from shared.forest.hierarchy.undo import kept_until, setting_aside
from shared.forest.records import Anchor
from shared.forest.tree import Forest
from shared.kube.clock import clock
from shared.kube.runtime.events import timestamp
from shared.kube.runtime.pacing import for_each
from shared.kube.runtime.queue import Postponed, Stale
from shared.kube.runtime.writes import Overridden
from shared.live.forest import LiveForest

# How long a failing copy may keep an anchor from saying Ok.
_PATIENCE_SECONDS = 3.0
_DELETIONS_AT_ONCE = 16

Key = tuple[str, str]


class AnchorReconciler(Reconciler[Key]):
    name = "anchor"
    workers = urgent_workers = 8

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        structure = self._feed.structure
        self._hierarchy = context.get(HierarchyReconciler)
        self._placeholders = context.get(PlaceholderReconciler)
        self._schema = StatusSchema(self._client, structure, ANCHORS)
        self._recent_creations = RecentCreations()
        self._name_checks = NameChecks(context)
        self._failing_since: dict[Key, float] = {}
        self._subscribe(self._gates.limits_changed, self._check_anchors_of)
        self._subscribe(self._gates.progressed, self._check_anchors_of)
        self._subscribe(structure.namespace_changed, lambda name, _: self._check_anchors_of(name))
        self._subscribe(structure.placement_changed, self._on_placement)
        self._subscribe(structure.anchor_changed, self._on_anchor)
        self._subscribe(structure.anchor_vanished, self._recent_creations.note_vanished)
        self._subscribe(structure.own_crds_changed, self.check_all)

    def check_all(self) -> None:
        for_each(((parent, name) for parent, held in self._forest.anchors.items() for name in held), self._check)

    def _check(self, key: Key) -> None:
        anchor = self._forest.anchor(*key)
        self.queue.add(key, urgent=anchor is not None and anchor.state != AnchorState.OK)

    def _check_anchors_of(self, namespace: str) -> None:
        for parent in self._forest.anchor_holders(namespace):
            self._check((parent, namespace))

    def _on_placement(self, placement: Placement) -> None:
        if (namespace := self._forest.namespaces.get(placement.name)) and namespace.terminating:
            for name in self._forest.anchors.get(placement.name, ()):
                self._check_anchors_of(name)

    def _on_anchor(self, parent: str, name: str, came_or_went: bool) -> None:
        self._check((parent, name))
        if came_or_went:
            self._name_checks.came_or_went(parent, name)

    async def reconcile(self, key: Key) -> None:
        anchor = self._forest.anchor(*key)
        called_off = anchor is not None and is_called_off(self._forest, anchor)
        if not anchor or not (called_off or is_vacant(self._forest, anchor) or due(self._forest, anchor)):
            self.failures.pop(key, None)
        if not anchor:
            self._failing_since.pop(key, None)
            if vanished := self._recent_creations.vanished(key):
                await self._undo_creation(vanished)
        elif not self._forest.scope.manages(anchor.parent):
            await self._write(anchor, None)
        elif anchor.terminating:
            await self._finish(anchor)
        elif called_off and fate(self._forest, anchor) is Fate.DELETE_NAMESPACE:
            await self._follow_parent(anchor)
        else:
            self._name_checks.note_seen(anchor)
            await self._provide(anchor)

    async def _provide(self, anchor: Anchor) -> None:
        """The finalizer comes first, so that a later deletion waits for the namespace. Only a refusal stops that."""
        key, postponed = (anchor.parent, anchor.name), None
        try:
            await self._publish(anchor)
        except Postponed as error:
            if keys.ANCHOR_FINALIZER not in anchor.finalizers and not isinstance(error, Overridden):
                raise
            postponed = error
        await self._create_namespace(key)
        await self._transfer(key)
        if postponed:
            raise postponed

    async def _transfer(self, key: Key) -> None:
        anchor = self._forest.anchor(*key)
        if not anchor or not (transfer := due(self._forest, anchor)) or self._backs_off(key):
            return
        self._require_hierarchy(anchor.name)
        prefix = f"Could not {transfer.name.lower()} {quote(anchor.name)}: "
        async with self._attempt(key, prefix, lambda _: self._publish(anchor)):
            await self._carry_out(anchor, transfer)

    async def _carry_out(self, anchor: Anchor, transfer: Transfer) -> None:
        """Set or remove `subnamespace-of` for a tenant, who may write anchors but not Namespaces."""
        name, live = anchor.name, self._context.live_forest()
        base = base_of(self._forest, name, NAMESPACES.plural)
        if transfer is Transfer.ADOPT:
            # The annotation would undo a move that slips in after the reading below, so other moves must allow for it.
            if not (page := await live.ledger.read()):
                raise Stale("the ledger of moves is missing")
            intent = Intent(name, anchor.parent, NAMESPACES.plural, base)
            others = [other for other in page.intents if other._replace(at=0) != intent]
            if any(contradicts(intent, other) for other in unsettled(self._forest, others)):
                raise Stale("a move of its namespace has been admitted")
            await live.ledger.write(page._replace(intents=[*others, intent._replace(at=clock.now())]))
        await live.read(name)
        if due(live.forest, anchor) is not transfer or base_of(live.forest, name, NAMESPACES.plural) != base:
            raise Stale("its namespace has changed")
        stored = await self._client.get(ANCHORS, name, anchor.parent, metadata_only=True)
        if stored["metadata"]["resourceVersion"] != anchor.version:
            raise Stale("the request may have been withdrawn")
        annotations = annotation_patch(anchor.parent, transfer)
        patch = {"metadata": {"resourceVersion": live.forest.namespaces[name].version, "annotations": annotations}}
        await self._writes.patch(self._feed.structure.namespaces, "", name, patch, part=anchor.uid)

    async def _create_namespace(self, key: Key) -> None:
        parent, name = key
        if not self._is_due(key) or key in self.failures:
            self._name_checks.note_waiting(key)
        if not self._is_due(key) or self._backs_off(key):
            return
        await self._hierarchy.prepare_parent(parent)
        if not self._is_due(key):
            return
        objection = await self._name_checks.objection(checked := self._forest.anchors[parent][name])
        if self._forest.anchor(*key) != checked or not self._is_due(key):
            return
        if objection:
            self._fail(key, objection)
            self._backs_off(key)  # Nothing else would wake it when the objection lapses.
            await self._publish(checked)
            return
        self._recent_creations.note(checked)
        wanted = new_namespace(self._forest, checked, math.ceil(clock.now()))
        metadata = {"name": name, "labels": wanted.labels, "annotations": wanted.annotations}
        async with self._attempt(key, report=lambda _: self._publish(self._forest.anchor(*key))):
            await self._writes.create(self._feed.structure.namespaces, {"metadata": metadata}, part=checked.uid)
        await self._name_checks.spend(checked)

    def _require_hierarchy(self, name: str) -> None:
        """A namespace that is released or deleted has only its HierarchyConfiguration to say whose child it is."""
        if self._placeholders.is_away(name):
            raise Stale("its hierarchy is being restored")

    def _is_due(self, key: Key) -> bool:
        anchor = self._forest.anchor(*key)
        if not anchor or not is_vacant(self._forest, anchor):
            return False
        if not (parent := self._forest.namespaces.get(anchor.parent)):
            raise Stale("its own namespace is not known yet")
        if not parent.terminating and is_doomed(self._forest, anchor.parent):
            self.queue.add_after(key, _PATIENCE_SECONDS)  # The cascade may yet be called off.
        return not is_doomed(self._forest, anchor.parent)

    async def _finish(self, anchor: Anchor) -> None:
        if keys.ANCHOR_FINALIZER not in anchor.finalizers:
            return
        if fate(self._forest, anchor) is Fate.WAIT and self._feed.structure.defines(ANCHORS):
            await self._publish(anchor)
            return
        live = await self._live(anchor)
        decision = fate(live.forest, anchor)
        if owns(self._forest, anchor) and not live.forest.exists(anchor.name):
            raise Stale("its namespace is still cached, and the next anchor of this name would say Ok on that")
        # Deleting the CRD deletes every anchor, and nobody means the namespaces to go with them.
        if decision is Fate.RELEASE or not await live_definition(self._client, ANCHORS):
            await self._write(anchor, None, release=True)
        elif decision is Fate.DELETE_NAMESPACE:
            if until := kept_until(live.forest, anchor, now := math.ceil(clock.now())):
                await self._set_aside(anchor, live.forest, now, until)
            else:
                await self._delete_subtree(anchor, live)

    async def _set_aside(self, anchor: Anchor, forest: Forest, now: int, until: int) -> None:
        """The Namespace records the deletion before its anchor goes, so a crash in between loses nothing."""
        name = anchor.name
        self._require_hierarchy(name)
        if not forest.namespaces[name].set_aside:
            if self._backs_off(key := (anchor.parent, name)):
                return
            item = await self._client.get(ANCHORS, name, anchor.parent)
            if item["metadata"]["resourceVersion"] != anchor.version:
                raise Stale("it may have been released")
            patch, prefix = setting_aside(forest, item, now, until), f"Namespace {quote(name)} could not be set aside: "
            async with self._attempt(key, prefix, partial(self._report_deletion, anchor)):
                await self._writes.patch(
                    self._feed.structure.namespaces, "", name, {"metadata": patch}, part=anchor.uid
                )
        await self._write(anchor, None, release=True)

    async def _report_deletion(self, anchor: Anchor, failure: str) -> None:
        await self._write(anchor, Report(AnchorState.OK, "DeletionFailed", failure))

    async def _follow_parent(self, anchor: Anchor) -> None:
        """Do now what would be done once Kubernetes deleted this anchor, which a stuck Pod can put off for ever."""
        if keys.ANCHOR_FINALIZER not in anchor.finalizers:
            await self._publish(anchor)
            return
        live = await self._live(anchor)
        is_due = is_called_off(live.forest, anchor) and fate(live.forest, anchor) is Fate.DELETE_NAMESPACE
        if is_due and await live_definition(self._client, ANCHORS):
            await self._delete_subtree(anchor, live)

    async def _undo_creation(self, anchor: Anchor) -> None:
        forest = (await self._live(anchor)).forest
        gone = not await self._client.find(ANCHORS, anchor.name, anchor.parent)
        on_purpose = gone and self._feed.structure.anchors.served and await live_definition(self._client, ANCHORS)
        if on_purpose and fate(forest, anchor) is Fate.DELETE_NAMESPACE:
            namespace = forest.namespaces[anchor.name]
            await self._client.delete(NAMESPACES, namespace.name, uid=namespace.uid, version=namespace.version)
        self._recent_creations.forget((anchor.parent, anchor.name))

    async def _live(self, anchor: Anchor) -> LiveForest:
        live = self._context.live_forest()
        await live.read(anchor.name)
        if fate(live.forest, anchor) is Fate.DELETE_NAMESPACE and not live.forest.allows_cascade(anchor.name):
            await live.read_children(anchor.name)
        # The cache may miss a new mark further down, but each namespace's own is read live before it is deleted.
        if protected_within(self._forest, anchor.name):
            await live.read_cascade(anchor.name)
        if owns(live.forest, anchor) and not (anchor.keeps or live.forest.namespaces[anchor.name].terminating):
            await live.read_lifecycle(anchor.name)
        return live

    async def _delete_subtree(self, anchor: Anchor, live: LiveForest) -> None:
        key, forest = (anchor.parent, anchor.name), live.forest
        if self._backs_off(key):
            return
        if forest.allows_cascade(anchor.name) and self._forest.children(anchor.name):
            await live.read_subtree(anchor.name)
            await live.read_anchors_in(list(filter(forest.children, forest.subtree(anchor.name))))
            if fate(forest, anchor) is not Fate.DELETE_NAMESPACE:
                raise Stale("a namespace below it has been protected")

        report_failure = partial(self._report_deletion, anchor)
        async with self._attempt(key, f"Namespace {quote(anchor.name)} could not be deleted: ", report_failure):
            if levels := leaves_first(forest, anchor.name):
                # Nothing below is given up for a deletion that the cluster would refuse.
                await self._delete_namespace(anchor, forest, dry_run=True)
            for level in (*levels, [anchor]):
                for start in range(0, len(level), _DELETIONS_AT_ONCE):
                    batch = level[start : start + _DELETIONS_AT_ONCE]
                    await asyncio.gather(*(self._delete_namespace(each, forest) for each in batch))

    async def _delete_namespace(self, anchor: Anchor, forest: Forest, *, dry_run: bool = False) -> None:
        self._require_hierarchy(anchor.name)
        live = await self._client.get(ANCHORS, anchor.name, anchor.parent, metadata_only=True)
        if live["metadata"]["resourceVersion"] != anchor.version:
            raise Stale("it may have been released")
        namespace = forest.namespaces[anchor.name]
        await self._client.delete(
            NAMESPACES, anchor.name, uid=namespace.uid, version=namespace.version, dry_run=dry_run
        )

    async def _publish(self, anchor: Anchor | None) -> None:
        if not anchor:
            return
        key = anchor.parent, anchor.name
        progress = self._progress(anchor)
        unready = progress.pending and not anchor.says(READY)
        if (unready or (progress.failure and anchor.state != AnchorState.OK)) and owns(self._forest, anchor):
            self.queue.add_after(key, 1)  # Neither the clock nor a watch that recovers would wake this anchor.
        await self._write(anchor, report(self._forest, anchor, progress, self._gates.lacks(anchor.name, Gate.LIMITS)))

    def _progress(self, anchor: Anchor) -> Progress:
        key, name = (anchor.parent, anchor.name), anchor.name
        if key in self.failures:
            return Progress(failure=self.failures[key].message)
        kinds = self._feed.kinds
        behind = [kind for kind in kinds.tracked.values() if kind.sources.mode.propagates and not kind.current]
        working, lacking, _ = self._gates.lacks(name, Gate.CONTENT, Gate.ACCESS) or Pending(working=False)
        failures = [self._hierarchy.failures.get(name, Failure()).message, *lacking]
        if anchor.state != AnchorState.OK:
            failures += [f"Could not list {kind.resource.name}: {kind.failure}" for kind in behind if kind.failure]
        if failures := list(filter(None, failures)):
            since = self._failing_since.setdefault(key, time.monotonic())
            more = f" (and {len(failures) - 1} more failures)" if failures[1:] else ""
            overdue = time.monotonic() - since > _PATIENCE_SECONDS and not working
            return Progress(failure=failures[0] + more, overdue=overdue)
        self._failing_since.pop(key, None)
        unsettled = working or name in self._hierarchy.queue or self._is_unlisted(anchor)
        return Progress(pending=unsettled or bool(behind) or not kinds.current)

    def _is_unlisted(self, anchor: Anchor) -> bool:
        """Say whether the parent is about to add this subnamespace to its children, or to be guarded for it."""
        if anchor.parent not in self._hierarchy.queue or anchor.parent in self._hierarchy.failures:
            return False
        hierarchy = self._forest.hierarchies.get(anchor.parent)
        return not (hierarchy and anchor.name in hierarchy.children and is_guarded(self._forest, anchor.parent))

    async def _write(self, anchor: Anchor, status: Report | None, *, release: bool = False) -> None:
        patch = status_patch(anchor, status, timestamp()) if status else {}
        if patch:
            patch["status"] = await self._schema.storable(patch["status"])
            patch = {} if patch["status"] == {"status": anchor.state} else patch
        metadata = metadata_patch(self._forest, anchor, release=release)
        if patch or metadata:
            patch["metadata"] = metadata | {"resourceVersion": anchor.version}
            await self._writes.patch(self._feed.structure.anchors, anchor.parent, anchor.name, patch)
