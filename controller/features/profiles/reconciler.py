"""Gives each namespace a turn when its profiles may have changed, and keeps the profiles' status true."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache, partial

from prometheus_client import Gauge

from controller.features.profiles.merges import Key, Merges
from controller.features.profiles.turn import Tools, Turn
from controller.hierarchy.namespaces import HierarchyReconciler
from controller.kept.objects import KeptObjects
from controller.policy.reconciler import PolicyReconciler
from controller.policy.status import write_status
from controller.runtime.failures import gravest
from controller.runtime.gates import Gate
from controller.runtime.reconciler import Context
from shared.api import keys
from shared.api.catalogue import Catalogue
from shared.api.resource import NAMESPACES, Resource
from shared.feed.structure import Placement
from shared.forest.features.profiles.matching import Profile, Site
from shared.forest.features.profiles.metadata import Reason
from shared.forest.features.profiles.objects import Furnishing, Kinds, furnishing, kinds_in
from shared.forest.features.profiles.state import state_of
from shared.forest.features.profiles.status import Result, profile_status
from shared.forest.hierarchy.anchors import Pending, is_provisioning
from shared.forest.hierarchy.plans import Plan
from shared.forest.ownership import Claimant, Rank
from shared.forest.records import Namespace
from shared.kube.runtime.events import Subject, timestamp
from shared.kube.runtime.pacing import for_each, paced
from shared.kube.runtime.watches import all_current
from shared.live.features.profiles import confirm_profiles

_NAMESPACES = Gauge("hedgerow_profile_namespaces", "Namespaces with profiles, by how those fare", ["state"])
_STATUS_SECONDS = 1.0  # One write reports all the changes of this long.
_GATE_SECONDS = 2.0  # Most of what opens a gate also wakes its namespace, but not all.
_CLASH_SECONDS = 10.0  # A tenant's own objects are not watched, so only a read shows that one has gone.
_FAILED = "ProfileFailed"
_NOTHING = Result()

_Record = tuple[frozenset[str], frozenset[tuple[str, str]]]  # The kinds that are kept, and what is merged into.


def _record_of(namespace: Namespace) -> _Record:
    state = state_of(namespace.annotations)
    return _shared((state.kinds, state.merged))


@lru_cache(maxsize=256)
def _shared(record: _Record) -> _Record:
    """Let the thousands of namespaces that are alike hold one record between them."""
    return record


class ProfileReconciler(PolicyReconciler[str]):
    name = "profiles in"
    policy = "profile"
    workers = 32
    urgent_workers = 8

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        feed, structure = self._feed, self._feed.structure
        self._claims = self._policies.claims
        self._hierarchy = context.get(HierarchyReconciler)
        self._kept = KeptObjects(context, self._watches, Rank.PROFILE, self.check, self._on_cache, self._kept_kinds)
        self._merges = Merges(context, self._watches, self.check, self._on_cache)
        self._tools = Tools(context, self._hierarchy, self._kept, self._merges)
        self._reports = self._side_queue("status of profiles", self._report, 1)
        self._kinds: Kinds = {}
        self._results: dict[str, Result] = {}
        self._unvisited: set[str] = set()  # They have had no turn since a profile changed, so their results are old.
        self._cautious: set[str] = set()  # Those that were there at the start, until their first turn.
        self._records: dict[str, _Record] = {}
        self._has_started = False
        self._cache_states: object = None
        self._hierarchy.confirmations.append(self._confirm_metadata)
        self._gates.add(Gate.LIMITS, self._lacks_limits)
        self._gates.add(Gate.CONTENT, self._lacks_content)
        self._subscribe(self._gates.limits_changed, self._wake)
        self._subscribe(self._gates.opened, self._wake)
        self._subscribe(self._policies.claimant_changed, self._on_claimant)
        self._subscribe(self._policies.policy_changed, self._on_policy)
        self._subscribe(structure.placement_changed, self._on_placement)
        self._subscribe(structure.namespace_changed, self._on_namespace)
        self._subscribe(structure.anchor_changed, lambda _, name, __: self.check(name))
        self._subscribe(feed.kinds.events.catalogue_changed, self._on_catalogue)
        for state in ("Ready", *Reason):
            _NAMESPACES.labels(state)

    async def start(self) -> None:
        async for name in paced(list(self._forest.namespaces)):
            self._read_record(name)
        self._has_started = True
        self.check_all()
        self._cautious = set(self._unvisited)

    def _concerns(self, name: str) -> bool:
        if self._claims.of(Profile) or name in self._results or name in self._records:
            return True
        namespace = self._forest.namespaces.get(name)
        is_marked = namespace is not None and not namespace.annotations.keys().isdisjoint(keys.PROFILE_RECORDS)
        return is_marked or any(name in cache.items for cache in self._kept.caches.values())

    def check(self, name: str, group: str | None = None) -> None:
        if self._concerns(name):
            self.queue.add(name, urgent=is_provisioning(self._forest, name), group=group)

    def check_all(self) -> None:
        self._follow()
        names = list(filter(self._concerns, self._forest.namespaces))
        self._unvisited.update(names)
        for_each(names, lambda name: self.queue.add(name, urgent=is_provisioning(self._forest, name)))
        self._check_statuses()

    def _check_statuses(self) -> None:
        self._reports.add_after("", _STATUS_SECONDS)

    def _wake(self, name: str) -> None:
        if self._results.get(name, _NOTHING).working:
            self.check(name)

    def _on_claimant(self, old: Claimant | None, new: Claimant | None) -> None:
        if isinstance(old, Profile) and isinstance(new, Profile) and old.intent == new.intent:
            self._check_statuses()
        elif isinstance(old or new, Profile) or (self._results and not (old and new and old.status != new.status)):
            self.check_all()

    def _on_namespace(self, name: str, _: bool) -> None:
        self.check(name)
        self._read_record(name)

    def _on_policy(self, origin: str, spec_changed: bool) -> None:
        if spec_changed and self._claims.of(Profile):
            for_each(self._forest.governed_by(origin), self.check)

    def _on_placement(self, placement: Placement) -> None:
        if self._claims.of(Profile) or self._results:
            for_each(placement.members, partial(self.check, group=placement.root))

    def _on_catalogue(self) -> None:
        before = self._followed()
        self._follow()
        if before != self._followed() or any(
            t.reason is Reason.KIND_MISSING for r in self._results.values() for t in r.troubles
        ):
            self.check_all()

    def _on_cache(self) -> None:
        """Watches are renewed every minute or two, which is no news."""
        states = {
            id(each): (each.synced.is_set(), each.served, each.synced.is_set() or each.failure)
            for each in self._watches.informers
        }
        if states != self._cache_states:
            self._cache_states = states
            self.check_all()

    def _followed(self) -> list[Resource]:
        return [*self._kept_kinds(self._kinds), *(each for each, _ in self._merge_targets())]

    def _read_record(self, name: str) -> None:
        namespace = self._forest.namespaces.get(name)
        if namespace and any(record := _record_of(namespace)):
            self._records[name] = record
        else:
            self._records.pop(name, None)

    def _recorded(self) -> set[_Record]:
        """The namespaces' records also tell of the profiles that went while nobody looked."""
        return set(self._records.values() if self._has_started else map(_record_of, self._forest.namespaces.values()))

    def _usable_kinds(self) -> Kinds:
        return kinds_in(self._feed.kinds.catalogue or Catalogue(()), self._claims.of(Profile).values())

    def _kept_kinds(self, kinds: Kinds | None = None) -> list[Resource]:
        named = {kind for recorded, _ in self._recorded() for kind in recorded}
        named.update(*(each.recipe.kept_kinds for each in self._claims.of(Profile).values() if each.recipe))
        kinds = kinds or (self._usable_kinds() if named else {})
        return [kinds[each] for each in sorted(named) if each in kinds]

    def _merge_targets(self) -> list[Key]:
        named = {key for _, recorded in self._recorded() for key in recorded}
        named.update(*(each.recipe.merge_targets for each in self._claims.of(Profile).values() if each.recipe))
        return [(self._kinds[kind], name) for kind, name in sorted(named) if kind in self._kinds]

    def _follow(self) -> None:
        self._kinds = self._usable_kinds()
        self._kept.follow(self._kept_kinds(self._kinds))
        self._merges.follow(self._merge_targets())

    def _lacks_limits(self, name: str) -> Pending | None:
        if not (self._claims.of(Profile) and self._forest.exists(name)) or self._forest.namespaces[name].terminating:
            return None
        plan = furnishing(self._claims, self._forest, name, self._kinds, only_limits=True)
        lacks = self._tools.lacks_limits(plan)
        troubles = [*plan.troubles, *(self._results.get(name, _NOTHING).troubles if lacks else ())]
        failures = [f"Nobody gets access until this stands. {each}" for each in troubles if each.is_limit]
        return Pending(not failures, failures, _FAILED) if lacks or failures else None

    def _lacks_content(self, name: str) -> Pending | None:
        """A failure counts as work under way, so that a new anchor never says Ok without its profiles' objects."""
        result = self._results.get(name, _NOTHING)
        if failures := [str(each) for each in result.troubles if each.is_failure]:
            return Pending(True, failures)
        is_due = is_provisioning(self._forest, name) and (result.working or name in self.queue)
        return Pending() if is_due or name in self._unvisited else None

    async def reconcile(self, name: str) -> None:
        if not self._forest.exists(name):
            self._unvisited.discard(name)
            self._note(name, _NOTHING)
            return
        plan = furnishing(self._claims, self._forest, name, self._kinds)
        if self._is_listing(plan):
            return
        last, is_first = self._results.get(name, _NOTHING), name in self._cautious
        clashes = any(each.reason is Reason.CONFLICT for each in last.troubles)
        is_alone = is_provisioning(self._forest, name) or len(self.queue) < 4
        turn = Turn(self._tools, plan, self._kinds, is_cautious=is_first or clashes, is_alone=is_alone)
        intents = self._intents()

        def on_limits() -> None:
            is_awaited = is_provisioning(self._forest, name) or name in self._gates.kept_out
            if is_awaited and turn.has_limits and (last is _NOTHING or not last.has_limits):
                self._gates.limits_changed.emit(name)

        is_done = False
        try:
            await turn.run(on_limits)
            is_done = True
        finally:
            self._cautious.discard(name)
            if intents == self._intents():
                self._unvisited.discard(name)
            names = tuple(each.name for each in plan.profiles)
            result = Result(names, tuple(turn.troubles), turn.working or not is_done, turn.has_limits)
            self._note(name, result if names or turn.troubles or turn.errors else _NOTHING)
        if turn.is_waiting:
            self.queue.add_after(name, _GATE_SECONDS)
        if any(each.reason is Reason.CONFLICT and each not in plan.troubles for each in turn.troubles):
            self.queue.add_after(name, _CLASH_SECONDS)
        if turn.errors:
            raise gravest(turn.errors)

    def _intents(self) -> list[object]:
        return [each.intent for each in self._claims.of(Profile).values()]

    def _is_listing(self, plan: Furnishing) -> bool:
        """Say whether a kind that the namespace needs is about to be known. `_on_cache` then gives it another turn."""
        state = state_of(plan.metadata.annotations)
        caches = [self._kept.caches.get(self._kinds[kind].name) for kind in state.kinds if kind in self._kinds]
        merged = [self._merges.cache(self._kinds[kind], name) for kind, name in state.merged if kind in self._kinds]
        if None in (*caches, *merged):  # A restored namespace can bring kinds that no profile names.
            self._follow()
            return True
        return any(each and not (each.synced.is_set() or each.failure) for each in (*caches, *merged))

    def _note(self, name: str, result: Result) -> None:
        if result != self._results.get(name, _NOTHING) or not self._unvisited:
            self._check_statuses()
        if result is _NOTHING:
            self._results.pop(name, None)
        else:
            self._results[name] = result
        if namespace := self._forest.namespaces.get(name):
            subject = Subject(NAMESPACES, name, name, namespace.uid)
            for trouble in {(each.profile, each.reason): each for each in reversed(result.troubles)}.values():
                reason = f"Profile{trouble.reason.removeprefix('Profile')}"
                self._events.warn(subject, reason, str(trouble), topic=trouble.profile, standing=True)
        self._gates.progressed.emit(name)

    async def _confirm_metadata(self, plan: Plan) -> None:
        """A label goes with its profile only once the API server agrees that the profile has gone or moved on."""
        if keys.PROFILE_STATE in plan.annotations:
            after = state_of({keys.PROFILE_STATE: plan.annotations[keys.PROFILE_STATE] or ""})
            if gone := state_of(plan.namespace.annotations).profiles.keys() - after.profiles.keys():
                site = Site.named(self._forest, plan.namespace.name)
                await confirm_profiles(self._feed, self._context.live_forest(), self._client, site, gone)

    async def _report(self, _: str) -> None:
        await all_current(self._needs)
        self._follow()
        self._count(self._results.values())
        if self._unvisited:
            return
        cache, results = self._policies.cache_of(Profile), dict(self._results)
        async for profile in paced(cache.values()):
            status = profile_status(profile, self._forest, results, timestamp())
            if not self._unvisited:
                await write_status(self._writes, cache, "", profile.name, profile, status)

    def _count(self, results: Iterable[Result]) -> None:
        self._managed.set(sum(len(held) for cache in self._kept.caches.values() for held in cache.items.values()))
        states = Counter(state for each in results for state in {t.reason.value for t in each.troubles} or ["Ready"])
        for state in ("Ready", *Reason):
            _NAMESPACES.labels(state).set(states[state])
