"""Carries out the moves that admission has recorded on anchors, in one write of the Namespace."""

from controller.runtime.reconciler import Context, Reconciler
from shared.api import keys
from shared.api.names import quote
from shared.api.resource import ANCHORS, NAMESPACES
from shared.forest.features.organisation import MoveRequest, former_parent, objection
from shared.forest.hierarchy.moves import Intent, base_of, unsettled
from shared.forest.hierarchy.transfers import Transfer, annotation_patch
from shared.forest.records import Anchor
from shared.kube.clock import clock
from shared.kube.runtime.events import Subject
from shared.kube.runtime.pacing import for_each
from shared.kube.runtime.queue import Stale

_RETRY_SECONDS = 2

Key = tuple[str, str]


class AnchorMoveReconciler(Reconciler[Key]):
    name = "move by anchor"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._subscribe(self._feed.structure.anchor_changed, lambda parent, name, _: self._check((parent, name)))

    def check_all(self) -> None:
        for_each(((parent, name) for parent, held in self._forest.anchors.items() for name in held), self._check)

    def _check(self, key: Key) -> None:
        if (anchor := self._forest.anchor(*key)) and anchor.adopts:
            self.queue.add(key)

    async def reconcile(self, key: Key) -> None:
        parent, name = key
        item = await self._client.find(ANCHORS, name, parent)
        if not item or not (request := MoveRequest.read(item["metadata"].get("annotations"))):
            return
        anchor, live = Anchor.read(item), self._context.live_forest()
        # The ledger is read first: a move that is not in it is then either stored already, or has yet to reserve.
        if not (page := await live.ledger.read()):
            raise Stale("the ledger of moves is missing")
        await live.read(name, parent, *(end for each in page.intents for end in (each.namespace, each.parent)))
        forest = live.forest
        if not anchor.adopts or not (former := former_parent(forest, name, parent)):
            return
        if stored := await self._client.find(ANCHORS, name, former):  # Its deletion may be taking the namespace along.
            forest.put_anchor(former, name, Anchor.read(stored))
        if why := objection(forest, anchor, request, clock.now(), unsettled(forest, page.intents)):
            self._put_off(anchor, request, why)
            return
        intent = Intent(name, parent, NAMESPACES.plural, base_of(forest, name, NAMESPACES.plural))
        others = [each for each in page.intents if each._replace(at=0) != intent]
        await live.ledger.write(page._replace(intents=[*others, intent._replace(at=clock.now())]))
        annotations = annotation_patch(parent, Transfer.ADOPT)
        patch = {"metadata": {"resourceVersion": forest.namespaces[name].version, "annotations": annotations}}
        await self._writes.patch(self._feed.structure.namespaces, "", name, patch, part=anchor.uid)
        spent = {"metadata": {"uid": anchor.uid, "annotations": {keys.MOVE_REQUEST: None}}}
        await self._writes.patch(self._feed.structure.anchors, parent, name, spent, part="move")

    def _put_off(self, anchor: Anchor, request: MoveRequest, why: str) -> None:
        """Another move of the same sync may yet clear the way."""
        if not request.has_lapsed(clock.now()):
            self.queue.add_after((anchor.parent, anchor.name), _RETRY_SECONDS)
        message = f"Could not move {quote(anchor.name)} here: {why}; apply this anchor again, or delete it"
        self._events.warn(Subject(ANCHORS, anchor.parent, anchor.name, anchor.uid), "MoveFailed", message)
