"""Keeps the allowances under each topmost quota in line with what its namespaces use."""

import asyncio
from collections import defaultdict
from collections.abc import Collection

from prometheus_client import Gauge

from controller.features.quotas.demand import Demand
from controller.features.quotas.granting import Grant, Granter
from controller.features.quotas.limits import LimitReconciler
from controller.features.quotas.reconciler import QuotaReconciler
from controller.features.quotas.switch import AllowanceSwitch
from controller.runtime.reconciler import Context
from shared.api.quantity import Amounts
from shared.api.resource import PODS, QUOTAS, Json
from shared.feed.structure import Placement
from shared.forest.features.quotas.allowances import MOST_RESOURCES, as_stored
from shared.forest.features.quotas.estimates import counted_kind
from shared.forest.features.quotas.grants import Member, Pool, plan_allowances
from shared.forest.features.quotas.model import Generated, Quota, larger
from shared.forest.features.quotas.tightenings import of_quota
from shared.forest.features.quotas.usage import Place
from shared.forest.hierarchy.anchors import is_provisioning
from shared.kube.runtime.pacing import paced
from shared.live.features.quotas.allowances import Allowances

_UNCOVERED = Gauge("hedgerow_quota_uncovered", "Generated ResourceQuotas whose allowance is less than their usage")
# A tree is planned once for all the changes of this long, and a large one less often.
_GATHER_SECONDS, _GATHER_SECONDS_EACH, _LONGEST_GATHER_SECONDS = 0.25, 0.002, 5


class AllowanceReconciler(QuotaReconciler[str]):
    name = "allowances below"
    workers = 4

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._switch = context.get(AllowanceSwitch)
        self._limits = context.get(LimitReconciler)
        self._demand = Demand()
        self._allowances = Allowances(self._client, context.settings.namespace, self._quotas)
        self._granter = Granter(self._allowances, self._model, self._demand)
        self._tops: dict[str, str] = {}  # By namespace, as of the last plan for its tree.
        self._members: dict[str, list[str]] = {}
        self._uncovered: dict[str, int] = {}
        self._gathering: set[str] = set()
        self._reshaped: set[str] = set()  # The trees whose ledgers may have notes of changes that have been stored.
        self._subscribe(self._switch.turned_on, self.check_all)
        self._subscribe(self._quotas.usage_changed, self._on_usage)
        self._subscribe(self._quotas.quota_changed, self._on_quota)
        self._subscribe(self._quotas.holds_changed, lambda namespace, _: self._reshape(namespace))
        self._subscribe(self._feed.structure.placement_changed, self._on_placement)
        self._subscribe(self._feed.structure.anchor_changed, lambda _, name, __: self._check_above(name))
        self._subscribe(self._feed.structure.namespace_changed, lambda name, _: self._check_above(name))
        self._subscribe(self._gates.limits_changed, self._check_above)
        context.preparations[QUOTAS.name] = self._prepare

    def check_all(self) -> None:
        for top in set(map(self._model.top, self._model.generated)):
            self._check(top)

    def _check(self, top: str) -> None:
        if top and top not in self._gathering:
            self._gathering.add(top)
            seconds = len(self._members.get(top, ())) * _GATHER_SECONDS_EACH
            self.queue.add_after(top, min(max(_GATHER_SECONDS, seconds), _LONGEST_GATHER_SECONDS))

    def _check_above(self, namespace: str) -> None:
        self._check(self._tops.get(namespace, ""))

    def _on_usage(self, place: Place, old: Generated | None, new: Generated | None) -> None:
        top = self._tops.get(place[0]) or self._model.top(place[0])
        if old:
            self._demand.observe(top, place, old, new, is_own_write=place in self._granter.lowering)
        self._check(top)

    def _on_quota(self, namespace: str, _: str, limits_changed: bool) -> None:
        if limits_changed:
            self._reshape(namespace)

    def _on_placement(self, placement: Placement) -> None:
        if placement.name in self._tops or placement.old_parent or placement.name in self._model.generated:
            self._reshape(placement.name)

    def _reshape(self, namespace: str) -> None:
        """Plan both the tree that a namespace was in and the one that it is in now."""
        if self._model.generated:
            formerly = {self._tops.get(member, "") for member in self._model.members(namespace)}
            for top in {self._model.top(namespace), *formerly} - {""}:
                self._reshaped.add(top)
                self._check(top)

    async def _prepare(self, stored: Json | None, item: Json) -> None:
        """The controller's own writes of a quota do not pass through admission."""
        if change := of_quota(self._model, Quota.read(stored) if stored else None, Quota.read(item)):
            await self._allowances.prepare_for(change)

    async def reconcile(self, top: str) -> None:
        self._gathering.discard(top)
        self._demand.forget_old()
        is_served = self._switch.is_on and self._forest.scope.manages(top)
        members = self._model.covered_by(top) if is_served else []
        self._note_members(top, members)
        due, uncovered = [], 0
        for name, quotas in (await self._quotas_by_name(members)).items():
            planned = await self._plan(top, name, quotas)
            due += [each for each in planned if each.allowance != each.found.allowance]
            uncovered += sum(not each.found.is_covered for each in planned)
        _UNCOVERED.inc(uncovered - self._uncovered.pop(top, 0))
        if uncovered:
            self._uncovered[top] = uncovered
        if members and (due or top in self._reshaped):
            self._reshaped.discard(top)
            if wait := await self._granter.apply(top, due):
                self.queue.add_after(top, wait)
        elif not members:
            self._reshaped.discard(top)

    def _note_members(self, top: str, members: list[str]) -> None:
        for name in self._members.pop(top, ()):
            if self._tops.get(name) == top:
                del self._tops[name]
        if members:
            self._members[top] = members
            self._tops |= dict.fromkeys(members, top)

    async def _quotas_by_name(self, members: list[str]) -> dict[str, list[Quota]]:
        """Give the quotas over these namespaces, by the name of the ResourceQuota that counts for them."""
        found: dict[tuple[object, ...], Quota] = {}
        heads = (name for name in members if name in self._model.quotas or self._model.holds_limits(name))
        async for name in paced(list(heads)):
            for quota in self._model.binding(name):
                found[quota.namespace, quota.name, quota.held_in, *quota.hard.items()] = quota
        by_name = defaultdict(list)
        for quota in found.values():
            by_name[quota.generated_name].append(quota)
        return by_name

    async def _plan(self, top: str, name: str, quotas: Collection[Quota]) -> list[Grant]:
        pools = [Pool(quota.hard, self._model.limited_by(quota)) async for quota in paced(quotas)]
        scope, members, found = next(iter(quotas)).scope, {}, {}
        async for namespace in paced({member for pool in pools for member in pool.members}):
            if stored := self._quotas.generated.get(namespace, name):
                found[namespace] = stored
            members[namespace] = self._member(top, (namespace, name), stored, scope)
        wanted: dict[str, Amounts] = {namespace: {} for namespace in found}
        for resource in sorted({resource for pool in pools for resource in pool.hard}):
            for namespace, amount in plan_allowances(pools, members, resource).items():
                if amount:
                    wanted[namespace][resource] = amount
            await asyncio.sleep(0)
        changed = {key: as_stored(new) for key, new in wanted.items() if new != found[key].allowance}
        return [Grant((key, name), own, changed.get(key, own.allowance)) for key, own in found.items()]

    def _member(self, top: str, place: Place, stored: Generated | None, scope: Json | None) -> Member:
        namespace, used = place[0], self._model.used_in(*place)
        if stored and self._demand.is_pinned(place):
            used = larger(used, stored.allowance)
        (peak, peak_lasts), paused_for = self._demand.peak(place, used), self._demand.paused_for(place)
        for seconds in filter(None, (peak_lasts, paused_for)):
            self.queue.add_after(top, max(seconds, _GATHER_SECONDS))
        is_counted = stored is not None and stored.in_force and stored.scope == scope and not stored.narrowed
        allowance = stored.allowance if stored else {}
        if not self._forest.exists(namespace) or self._forest.namespaces[namespace].terminating:
            is_known = is_counted or not self._model.most_in(*place)
            return Member(used, allowance, used, may_gain=False, is_counted=False, is_empty=is_known)
        # A write would get in the way of a new subnamespace's copies. And one that cannot be limited holds up nobody.
        is_new = is_provisioning(self._forest, namespace) and not _has_pods(used)
        is_stuck = namespace in self._limits.failures
        may_gain = is_counted and len(used) <= MOST_RESOURCES and not (is_new or paused_for)
        return Member(used, allowance, peak, may_gain, is_counted, is_empty=is_new or is_stuck)


def _has_pods(used: Amounts) -> bool:
    return any(amount and counted_kind(resource) == (PODS.group, PODS.plural) for resource, amount in used.items())
