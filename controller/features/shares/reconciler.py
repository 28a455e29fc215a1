"""Keeps what is shared in exactly the namespaces where both sides agree to it."""

from typing import cast

from controller.config.installation import InstallationReconciler
from controller.copies.propagation import PropagationReconciler
from controller.copies.sources import SourceReconciler
from controller.features.shares.caches import KindCaches
from controller.features.shares.confirmation import confirm_loss
from controller.features.shares.offers import Offers
from controller.features.shares.reports import Reports
from controller.features.shares.writer import DeliveryWriter, withholding
from controller.policy.reconciler import PolicyReconciler
from controller.runtime.gates import Gate
from controller.runtime.reconciler import Context
from shared.admission.features.shares import reflection_rules
from shared.api.features.shares import SHAREABLE, Sharing
from shared.api.rights import is_missing_right
from shared.feed import Feed
from shared.feed.features.shares import ShareFeed
from shared.feed.structure import Placement
from shared.feed.tracked import Tracked
from shared.forest.copies.planner import ObjectKey
from shared.forest.features.shares.held import Held
from shared.forest.features.shares.offers import Offer, Ref, StoredShare, Verdict
from shared.forest.features.shares.plans import Action, Plan
from shared.forest.features.shares.trust import Receiver, named_in, reflector_of
from shared.forest.hierarchy.anchors import Pending, is_provisioning
from shared.forest.ownership import Claimant
from shared.forest.policy.policies import CLUSTER, Findings
from shared.kube.errors import ApiError
from shared.kube.runtime.events import timestamp
from shared.kube.runtime.pacing import for_each, paced
from shared.kube.runtime.queue import Stale
from shared.kube.runtime.watches import all_current
from shared.live.features.shares import DELIVERIES

_IDLE_SECONDS = 2.0
_MOST_FETCHES = 8  # In one turn. A name is seldom offered to one namespace twice.


class ShareReconciler(PolicyReconciler[Ref]):
    """A key is a kind and a name in a receiving namespace."""

    name = "shared object"
    policy = "share"
    workers = 32
    urgent_workers = 4

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._offers = Offers(self._client, self._forest.scope, context.get(SourceReconciler))
        self._kinds: dict[str, KindCaches] = {}
        self._places: dict[Ref, set[Ref]] = {}  # By offer: what came from it, or asks for it.
        self._consents: dict[str, object] = {}
        self._unlisted: set[Ref] = set()  # The offers that wait for a watch to start.
        self._awaited: dict[str, set[Ref]] = {}  # By new subnamespace.
        self._creating: set[Ref] = set()
        self._changes = 0  # Counts the events that could change a plan, so that most are made only once.
        self._started = ""
        feed = cast("ShareFeed", self._feed.feature(ShareFeed))
        self._shares = feed.shares
        self._needs.append(feed)
        self._subscribe(feed.share_changed, self._on_share)
        self._scans = self._side_queue("offer", self._scan, 4, self._group_of)
        self._chores = self._side_queue("watches of shared", self._review_kind, 1)
        self._reports = Reports(context, self._shares, self._offers, self._kinds, self.failures, self._needs)
        self._side_queues.append((self._reports.queue, 1))
        self._managed.set_function(self._reports.count_delivered)
        self._installation = context.get(InstallationReconciler)
        self._installation.more_rules.append(lambda: reflection_rules(enabled=self._reflects))
        self._gates.add(Gate.CONTENT, self._lacks)
        self._subscribe(self._policies.policy_changed, self._on_policy)
        self._subscribe(self._feed.structure.placement_changed, self._on_placement)
        self._subscribe(self._feed.structure.namespace_changed, self._on_namespace)
        self._subscribe(self._policies.claimant_changed, self._on_claimant)
        self._subscribe(self._feed.kinds.events.kind_changed, self._on_mode)
        self._subscribe(context.get(SourceReconciler).copy_outdated, self._on_copy_due)

    @classmethod
    def is_enabled(cls, feed: Feed) -> bool:
        return feed.feature(ShareFeed) is not None

    def check_all(self) -> None:
        self._started = self._started or timestamp()
        for origin in self._policies.by_origin:
            self._on_policy(origin, True)
        for share in self._shares.values():
            self._on_share(None, share)
        for kind in SHAREABLE:
            self._chores.add(kind)

    @property
    def _reflects(self) -> bool:
        return reflector_of(self._policies.by_origin) is not None

    def findings(self, origin: str) -> Findings:
        return self._reports.findings(origin)

    def _group_of(self, key: Ref) -> str:
        return self._forest.root(key.namespace)

    def _on_share(self, old: StoredShare | None, new: StoredShare | None) -> None:
        if not self._started or not (share := new or old):
            return
        if not (old and new and (old.in_force, old.is_unreadable) == (new.in_force, new.is_unreadable)):
            self._put_offer(share.ref, new.in_force if new else None)
        self._reports.check(share.ref)

    def _put_offer(self, ref: Ref, offer: Offer | None) -> None:
        kinds = {each.source.kind for each in (self._offers.get(ref), offer) if each}
        self._changes += 1
        self._offers.put(ref, offer)
        self._scans.add(ref)
        for kind in kinds:
            self._follow(kind)

    def _follow(self, kind: str, *, has_leftovers: bool = False) -> None:
        names, reflects = self._offers.names[kind], self._reflects
        if kind not in self._kinds and (names or reflects or has_leftovers):
            resource, client = SHAREABLE[kind], self._feed.client
            self._kinds[kind] = KindCaches(client, self._watches, resource, self._on_object, self._on_cache_state)
        if (caches := self._kinds.get(kind)) and caches.follow(names, reflects=reflects):
            # The new watch finds Reflector's sources again, if it is to.
            for offer in [each for each in self._offers if each.source.kind == kind]:
                self._offers.put(offer.ref, offer if offer.is_share else None)
            self._places = {ref: held for ref, held in self._places.items() if reflects or self._has_delivered(held)}
            self._scan_all()
        if caches and not names:
            self._chores.add_after(kind, _IDLE_SECONDS)

    def _has_delivered(self, places: set[Ref]) -> bool:
        return any(self._kinds[each.kind].delivered.get(*each[1:]) for each in places if each.kind in self._kinds)

    async def _review_kind(self, kind: str) -> None:
        """Watch a kind for as long as anything is offered or delivered. A Share may have gone while nothing ran."""
        await all_current(self._needs)
        if not (caches := self._kinds.get(kind)):
            try:
                self._follow(kind, has_leftovers=await self._client.glance(SHAREABLE[kind], DELIVERIES.labels))
            except ApiError as error:
                if not is_missing_right(error.message, SHAREABLE[kind]):
                    raise
        elif not (self._offers.names[kind] or self._reflects):
            is_listed = caches.delivered.synced.is_set() or caches.failure
            if caches.delivered.items or self.queue or not is_listed:
                self._chores.add_after(kind, _IDLE_SECONDS)
            else:
                self._kinds.pop(kind).stop()

    def _on_cache_state(self) -> None:
        waiting, self._unlisted = self._unlisted, set()
        for_each(waiting, self._scans.add)
        self._reports.check_watches()

    def _on_object(self, place: Ref, old: Held | None, new: Held | None) -> None:
        found = self._kinds[place.kind].get(place.namespace, place.name) if place.kind in self._kinds else None
        if old and old.origin in self._places and not (found and found.origin == old.origin):
            self._places[old.origin].discard(place)
            if not self._places[old.origin]:
                del self._places[old.origin]
        if found and found.origin:
            self._places.setdefault(found.origin, set()).add(place)
        for ref in [each for each in self._offers.of_source(place) if each != place]:
            self._put_offer(ref, self._offers.get(ref))
        if (own := found.offer if found and self._reflects else None) or self._offers.get(place):
            self._put_offer(place, own)
        self._reports.note_change(old, new)
        if not (new and new.way and place in self._creating):  # Our own new object needs no second turn.
            self.queue.add(place)
        tracked = self._feed.kinds.tracked.get(SHAREABLE[place.kind].name)
        if old and old.way and not new and tracked and tracked.sources.holders(place.name):
            self._context.get(PropagationReconciler).check(place.namespace, (tracked.resource.name, place.name))

    def _on_policy(self, origin: str, _: bool) -> None:
        self._changes += 1
        policy = self._policies.by_origin.get(origin)
        matters = policy and (Sharing in policy.levels or origin == CLUSTER)
        consent = (policy.levels.get(Sharing), policy.cluster_settings, policy.annotations) if policy else None
        if self._consents.get(origin) == (consent if matters else None) or not self._started:
            return
        self._consents.pop(origin, None)
        self._consents |= {origin: consent} if matters else {}
        if origin == CLUSTER:
            self._installation.check()
            for kind in SHAREABLE:
                self._follow(kind)
        if self._kinds:
            for_each(self._forest.governed_by(origin), self._check_namespace)

    def _on_placement(self, placement: Placement) -> None:
        self._changes += 1
        for origin in self._consents:
            if placement.name in named_in(self._policies.by_origin.get(origin)):
                self._statuses.check(origin)
        if self._kinds:
            for_each(placement.members, self._check_namespace)
            for_each([each.ref for each in self._offers.made_in([placement.name])], self._scans.add)

    def _on_namespace(self, name: str, relabelled: bool) -> None:
        self._changes += 1
        if relabelled and self._kinds:
            self._check_namespace(name)

    def _on_mode(self, kind: Tracked) -> None:
        if kind.resource.kind in self._kinds:
            self._scan_all()

    def _on_claimant(self, old: Claimant | None, new: Claimant | None) -> None:
        """Its spec may let tenants choose a label that a selector relies on. A new status changes nothing."""
        if not (old and new) or old.status == new.status:
            self._scan_all()

    def _scan_all(self) -> None:
        self._changes += 1
        for_each({*self._places, *(each.ref for each in self._offers)}, self._scans.add)

    def _on_copy_due(self, namespace: str, key: ObjectKey, root: str) -> None:
        for kind, caches in self._kinds.items():
            if caches.resource.name == key[0] and (key[1] in self._offers.names[kind] or caches.get(namespace, key[1])):
                self.queue.add(Ref(kind, namespace, key[1]), group=root)

    def _check_namespace(self, name: str) -> None:
        self._reports.check_all()
        if name not in self._forest.namespaces:
            return
        receiver, urgent = self._receiver(name), is_provisioning(self._forest, name)
        offers = self._offers.made_in(receiver.senders)
        places = {each.place_in(name) for each in offers if each.judge(receiver) is Verdict.GRANTED}
        places.update(Ref(kind, name, each) for kind, caches in self._kinds.items() for each in caches.mirrors_in(name))
        for place in places:
            self.queue.add(place, urgent=urgent)
        if urgent and places:
            self._awaited.setdefault(name, set()).update(places)

    def _lacks(self, namespace: str) -> Pending | None:
        """A new subnamespace waits for one attempt at each delivery. No neighbour's Share can hold it up for longer."""
        return Pending() if namespace in self._awaited and all(each.current for each in self._needs) else None

    def _receiver(self, name: str) -> Receiver:
        return Receiver(self._forest, self._policies.by_origin, name)

    async def _scan(self, ref: Ref) -> None:
        """Queue each place that an offer has reached, or is to reach."""
        await all_current(self._needs)
        offer = self._offers.get(ref)
        self._reports.check(ref)
        if offer and not all(map(self._kinds[offer.source.kind].is_listed, (offer.name, offer.source.name))):
            self._unlisted.add(ref)
            return
        async for place in paced(list(self._places.get(ref, ()))):
            self.queue.add(place)
        if not offer:
            return
        untrusted = 0
        async for name in paced(list(offer.audience.candidates(self._forest))):
            verdict = offer.judge(self._receiver(name)) if name in self._forest.namespaces else None
            untrusted += verdict is Verdict.NOT_TRUSTED
            if verdict is Verdict.GRANTED:
                self.queue.add(offer.place_in(name))
        self._reports.warn_of_source(offer, untrusted)

    async def reconcile(self, place: Ref) -> None:
        try:
            await self._reconcile(place)
        finally:
            if place in (awaited := self._awaited.get(place.namespace, set())):
                awaited.remove(place)
                if not awaited:
                    del self._awaited[place.namespace]
                    self._gates.progressed.emit(place.namespace)

    async def _reconcile(self, place: Ref) -> None:
        for _ in range(_MOST_FETCHES):
            caches = self._kinds.get(place.kind)
            if caches and not await caches.is_current(place.name):
                raise Stale("its kind is not being watched")
            if not caches or place.namespace not in self._forest.namespaces:
                self.failures.pop(place, None)
                return
            found, plan = self._reports.plan_at(place)
            if not (plan.action is Action.FETCH and plan.offer):
                break
            await self._offers.fetch(plan.offer, caches)
        else:
            raise Stale("its source keeps changing")
        self._reports.note_plan(place, found, plan)
        if plan.action:
            changes = self._changes
            self._creating.update([] if found else [place])
            try:
                await self._write(caches, place, found, plan, plan.action)
            finally:
                self._creating.discard(place)
            if self._changes != changes:
                self.queue.add(place)
        self.failures.pop(place, None)

    async def _write(self, caches: KindCaches, place: Ref, found: Held | None, plan: Plan, action: Action) -> None:
        writer, offer = DeliveryWriter(self._client, self._writes, caches, place, found), plan.offer
        changes = self._changes

        async def report(cause: str) -> None:
            self._events.warn(writer.subject, "CannotDeliver", f"Could not bring this shared object in line: {cause}")

        # The watch that sees all may have dropped a clash that is known from before, and a restart must write nothing.
        is_unsure = offer and not found and caches.sees_all and (not offer.is_share or offer.created < self._started)
        if is_unsure and await caches.read(place.namespace, place.name, metadata_only=True):
            raise Stale("the name is taken")
        if found and plan.revokes:
            await confirm_loss(self._context, self._offers, place, found)
        async with self._attempt(place, report=report), withholding(caches.resource):
            if offer:
                async with self._offers.holding(offer, caches) as supply:
                    # It may have waited for memory, and consent counts as it is when it is used.
                    if self._changes != changes and not self._still_stands(place, found, plan):
                        raise Stale("the offer or the consent has changed")
                    await writer.deliver(action, offer, supply)
            elif found:
                await writer.remove(action, found)

    def _still_stands(self, place: Ref, found: Held | None, plan: Plan) -> bool:
        return place.namespace in self._forest.namespaces and self._reports.plan_at(place) == (found, plan)
