"""Says how shares are doing: in their status, in the policies' status, in Events and in metrics."""

import time
from collections import Counter
from collections.abc import Mapping

from prometheus_client import Gauge

from controller.features.shares.caches import KindCaches
from controller.features.shares.offers import Offers
from controller.kept.objects import copy_origin
from controller.policy.status import PolicyStatusReconciler, write_status
from controller.runtime.failures import Failure
from controller.runtime.reconciler import Context
from shared.api.features.shares import SHAREABLE, SHARES
from shared.api.names import quote
from shared.api.resource import Json
from shared.api.rights import how_to_grant, is_missing_right
from shared.forest.conditions import Problem
from shared.forest.features.shares.held import Held
from shared.forest.features.shares.offers import Offer, Ref, StoredShare
from shared.forest.features.shares.plans import Action, Outcome, Plan, plan_delivery
from shared.forest.features.shares.reflector import Reflection
from shared.forest.features.shares.status import (
    HOW_TO_VOUCH,
    LEFT_ALONE,
    Observed,
    lapsed_consents,
    mirrors_left_alone,
    share_status,
    unknown_status,
    why_left_alone,
)
from shared.forest.features.shares.trust import Receiver, reflector_of
from shared.forest.policy.policies import CLUSTER, NO_FINDINGS, Findings
from shared.kube.runtime.events import Subject, timestamp
from shared.kube.runtime.informer import Informer
from shared.kube.runtime.pacing import ITEMS_PER_TURN, paced
from shared.kube.runtime.queue import Stale, WorkQueue
from shared.kube.runtime.watches import Watches, all_current

_STATUS_SECONDS = 1.0  # One write reports all the changes of this long.
_SECONDS_EACH = 0.0002  # About ten times what counting one target takes.
_STATES = ("delivered", "refused", "clashing")
_EVERY_SHARE, _MIRRORS = Ref("", "", "shares"), Ref("", "", "mirrors")

_TARGETS = Gauge("hedgerow_share_targets", "The targets of all Shares, as their status counts them", ["state"])
_LEFT_ALONE = Gauge("hedgerow_mirrors_left_alone", "Reflector's mirrors that Hedgerow does not keep up to date")


class Reports:
    def __init__(
        self,
        context: Context,
        shares: Informer[StoredShare],
        offers: Offers,
        kinds: Mapping[str, KindCaches],
        failures: Mapping[Ref, Failure],
        needs: list[Watches],
    ) -> None:
        self.queue = WorkQueue("status of share", self._report, lambda ref: context.feed.forest.root(ref.namespace))
        self._context = context
        self._forest = context.feed.forest
        self._policies = context.feed.policies.by_origin
        self._shares = shares
        self._offers = offers
        self._kinds = kinds
        self._failures = failures
        self._needs = needs
        self._left_alone: list[Problem] | None = None  # None until it has been worked out.
        self._watch_state: object = None
        self._rests: dict[str, float] = {}  # By tree: until when its next count must wait.
        for state in _STATES:
            _TARGETS.labels(state).set_function(lambda state=state: self._total(state))  # type: ignore[misc]

    def _total(self, state: str) -> int:
        return sum(share.status.get(state, 0) for share in self._shares.values())

    def count_delivered(self) -> int:
        return sum(len(held) for caches in self._kinds.values() for held in caches.delivered.items.values())

    def plan_at(self, place: Ref, asking: Ref | None = None) -> tuple[Held | None, Plan]:
        """`asking` is an offer whose outcome is wanted even if the namespace does not accept it."""
        found = self._kinds[place.kind].get(place.namespace, place.name)
        origin = found.origin if found and found.origin and found.origin.kind == SHARES.kind else None
        if origin and (share := self._shares.get(origin.namespace, origin.name)) and share.is_unreadable:
            return found, Plan(None, {})
        receiver = Receiver(self._forest, self._policies, place.namespace)
        offers = self._offers.at(place, receiver.senders, found.origin if found else None, asking)
        inherited = copy_origin(self._context.feed, SHAREABLE[place.kind], place.namespace, place.name)
        return found, plan_delivery(receiver, place, found, offers, self._offers.supply, is_outranked=bool(inherited))

    def check(self, ref: Ref) -> None:
        self.queue.add_after(ref if ref.kind == SHARES.kind else _MIRRORS, _STATUS_SECONDS)

    def check_all(self) -> None:
        self.queue.add_after(_EVERY_SHARE, _STATUS_SECONDS)

    def check_watches(self) -> None:
        """A watch also changes its state each time that it is renewed, which is no news."""
        state = [(caches.failure, caches.sees_all, caches.is_listed("")) for caches in self._kinds.values()]
        if state != self._watch_state:
            self._watch_state = state
            self.check_all()
            self._context.get(PolicyStatusReconciler).check(CLUSTER)

    def note_change(self, old: Held | None, new: Held | None) -> None:
        for held in (old, new):
            if held and held.origin:
                self.check(held.origin)

    def note_plan(self, place: Ref, found: Held | None, plan: Plan) -> None:
        """Tell the receiver why an object is not as it might expect. A namespace that accepts nothing hears nothing."""
        for ref in plan.outcomes:
            self.check(ref)
        if not found or found.way or plan.action or not self._forest.scope.governs(place.namespace):
            return
        subject, warn = self._subject(place, found), self._context.events.warn
        if found.origin and reflector_of(self._policies):
            why = why_left_alone(found.origin, plan.outcomes.get(found.origin))
            warn(subject, "MirrorLeftAlone", f"This mirror is not kept up to date, since {why}", standing=True)
        elif clashing := sorted(ref for ref, outcome in plan.outcomes.items() if outcome is Outcome.CLASHING):
            message = f"This keeps out the one that {quote(clashing[0].namespace)} shares, which arrives once this goes"
            warn(subject, "ShareClash", message, standing=True)

    def warn_of_source(self, offer: Offer, untrusted: int) -> None:
        """A source with Reflector's annotations has no status."""
        found = self._kinds[offer.source.kind].get(*offer.source[1:]) if offer.source.kind in self._kinds else None
        if not found or not isinstance(offer.audience, Reflection):
            return
        problems = [f"The annotation {fault}" for fault in offer.audience.faults]
        if untrusted:
            problems.append(
                "Some namespaces match by a name or label that a tenant could have chosen, and get no mirror. "
                + HOW_TO_VOUCH
            )
        if problems:
            subject = self._subject(offer.source, found)
            self._context.events.warn(subject, "CannotReflect", ". ".join(problems), standing=True)

    def _subject(self, place: Ref, found: Held) -> Subject:
        return Subject(SHAREABLE[place.kind], place.namespace, place.name, found.uid)

    def findings(self, origin: str) -> Findings:
        if not (policy := self._policies.get(origin)):
            return NO_FINDINGS
        remarks = lapsed_consents(policy, self._forest)
        if origin != CLUSTER or not reflector_of(self._policies):
            return Findings(remarks=tuple(remarks))
        stored = (each for each in policy.status.get("conditions", ()) if each["type"] == LEFT_ALONE)
        earlier = [Problem(LEFT_ALONE, LEFT_ALONE, each["message"]) for each in stored]
        remarks += earlier if self._left_alone is None else self._left_alone
        return Findings(remarks=tuple(remarks), failure=next(filter(None, map(_failure, self._kinds.values())), ""))

    async def _report(self, ref: Ref) -> None:
        await all_current(self._needs)
        if ref == _EVERY_SHARE:
            for each in self._shares.values():
                self.queue.add(each.ref)
        if ref in (_EVERY_SHARE, _MIRRORS):
            await self._report_mirrors()
        elif (share := self._shares.get(ref.namespace, ref.name)) and not share.terminating:
            if self._must_rest(ref):
                return
            status, home = await self._status(share), self._forest.namespaces.get(ref.namespace)
            if home and not home.terminating:
                await write_status(self._context.writes, self._shares, ref.namespace, ref.name, share, status)

    def _must_rest(self, ref: Ref) -> bool:
        """Counting looks at every target, so a tree with many wide Shares gets only a part of the time."""
        now = time.monotonic()
        self._rests = {root: until for root, until in self._rests.items() if until > now}
        if until := self._rests.get(self._forest.root(ref.namespace)):
            self.queue.add_after(ref, until - now)
        return until is not None

    async def _status(self, share: StoredShare) -> Json:
        offer = share.offer
        if not offer or (failure := _failure(caches := self._kinds[offer.source.kind])):
            return unknown_status(share, failure if offer else "", timestamp())
        if not caches.is_listed(offer.name):
            raise Stale("its targets are not being watched yet")
        await self._offers.fetch(offer, caches)
        supply, outcomes, failed = self._offers.supply(offer), Counter[Outcome](), 0
        candidates = list(offer.audience.candidates(self._forest))
        if len(candidates) > ITEMS_PER_TURN:
            self._rests[self._forest.root(share.namespace)] = time.monotonic() + len(candidates) * _SECONDS_EACH
        async for name in paced(candidates):
            namespace, place = self._forest.namespaces.get(name), offer.place_in(name)
            if self._offers.get(offer.ref) != offer:
                raise Stale("the Share has changed")
            if namespace and not namespace.terminating and (outcome := (await self._outcome(place, offer))):
                outcomes[outcome] += 1
                failed += outcome is Outcome.DUE and place in self._failures
        if not supply or supply is not self._offers.supply(offer):
            raise Stale("the source has changed")
        return share_status(
            share, self._forest, self._policies.get(CLUSTER), Observed(supply, outcomes, failed), timestamp()
        )

    async def _outcome(self, place: Ref, offer: Offer) -> Outcome | None:
        """Give an offer's outcome at a place, once the source of each that reaches it has been read."""
        plan, fetched = self.plan_at(place, offer.ref)[1], set[Ref]()
        while plan.action is Action.FETCH and plan.offer:
            await self._offers.fetch(plan.offer, self._kinds[place.kind])
            if plan.offer.ref in fetched or place.namespace not in self._forest.namespaces:
                raise Stale("a source or the namespace has changed")
            fetched.add(plan.offer.ref)
            plan = self.plan_at(place, offer.ref)[1]
        return plan.outcomes.get(offer.ref)

    async def _report_mirrors(self) -> None:
        kinds, paths = list(self._kinds.values()) if reflector_of(self._policies) else [], []
        if not all(caches.is_listed("") for caches in kinds):
            return
        async for place, _ in paced([each for caches in kinds for each in caches.undelivered_mirrors()]):
            namespace = self._forest.namespaces.get(place.namespace)
            if namespace and not namespace.terminating and place.kind in self._kinds:
                found, plan = self.plan_at(place)
                paths += [place.path] if found and not found.way and not plan.action else []
        _LEFT_ALONE.set(len(paths))
        if (problems := mirrors_left_alone(paths)) != self._left_alone:
            self._left_alone = problems
            self._context.get(PolicyStatusReconciler).check(CLUSTER)


def _failure(caches: KindCaches) -> str:
    lacks_right = is_missing_right(caches.failure, caches.resource)
    return f"{caches.failure}; {how_to_grant(caches.resource)}" if lacks_right else caches.failure
