"""One pass over a namespace: access is taken away first, then come labels, limits and content, and access last."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from controller.copies.clashes import find_endangered
from controller.copies.reports import cause_of
from controller.features.profiles.merges import Key, Merges
from controller.hierarchy.namespaces import HierarchyReconciler
from controller.kept.objects import KeptObjects
from controller.kept.writer import NameTaken
from controller.runtime.failures import is_transient
from controller.runtime.gates import Gate
from controller.runtime.reconciler import Context
from shared.api import keys
from shared.api.features.profiles import Mode
from shared.api.names import quote, quote_all
from shared.api.resource import ANCHORS, QUOTAS, ROLE_BINDINGS, ROLES, Resource
from shared.api.rights import how_to_grant, is_missing_right
from shared.forest.copies.sources import Destination, Source
from shared.forest.features.profiles.metadata import Reason, Trouble
from shared.forest.features.profiles.objects import Furnishing, Item, Kinds, Stage
from shared.forest.features.profiles.state import State, state_of
from shared.forest.hierarchy.anchors import is_provisioning
from shared.forest.hierarchy.placing import began_in_tree
from shared.forest.hierarchy.waivers import breach
from shared.forest.kept import Action, plan_kept
from shared.forest.ownership import asks_to_propagate
from shared.forest.policy.left_behind import RESTRICTING
from shared.forest.records import Anchor, Namespace
from shared.kube.errors import ApiError, KubeError
from shared.kube.runtime.informer import Informer
from shared.kube.runtime.queue import Stale
from shared.live.features.profiles import confirm_profiles

_LIMITS = (QUOTAS.name, *(each.name for each in RESTRICTING))

Job = Callable[[], Awaitable[None]]


class Tools(NamedTuple):
    context: Context
    hierarchy: HierarchyReconciler
    kept: KeptObjects
    merges: Merges

    def lacks_limits(self, plan: Furnishing) -> bool:
        """Say whether a namespace has yet to get a label or a limit, or one has yet to come into force."""
        if _lacks_metadata(plan, self.context.feed.forest.namespaces[plan.site.name]):
            return True
        return any(not self._stands(plan.site.name, item) for item in plan.items if item.template.is_limit)

    def _stands(self, namespace: str, item: Item) -> bool:
        kept = self.kept.get(item.resource, namespace, item.name) if item.template.mode is Mode.SYNC else None
        if not kept or plan_kept(item.wanted(), kept) is Action.UPDATE:
            return False
        return kept.in_force or (item.resource.name == QUOTAS.name and not self.context.settings.enable_hrq)


def _lacks_metadata(plan: Furnishing, stored: Namespace) -> bool:
    state = state_of(plan.metadata.annotations)
    due = [("labels", key) for key in state.labels]
    due += [("annotations", key) for key in (*state.annotations, keys.PROFILE_STATE, keys.PROFILE_KEYS, keys.PROFILES)]
    return any(getattr(stored, field).get(key) != getattr(plan.metadata, field).get(key) for field, key in due)


class Turn:
    def __init__(self, tools: Tools, plan: Furnishing, kinds: Kinds, *, is_cautious: bool, is_alone: bool) -> None:
        """A cautious turn reads before it creates. One that is alone makes the writes of a stage side by side."""
        self.troubles = list(plan.troubles)
        self.errors: list[Exception] = []
        self.working = False
        self.is_waiting = False  # For something whose arrival may not wake this namespace.
        self.has_limits = False
        self._tools = tools
        self._context = tools.context
        self._forest = tools.context.feed.forest
        self._plan = plan
        self._kinds = kinds
        self._name = plan.site.name
        self._namespace = self._forest.namespaces[self._name]
        self._is_cautious = is_cautious
        self._is_alone = is_alone
        self._confirmed: set[str] = set()
        self._created: set[tuple[str, str, str]] = set()

    async def run(self, on_limits: Callable[[], None]) -> None:
        plan, gates, name = self._plan, self._context.gates, self._name
        stages = {stage: [item for item in plan.items if item.stage is stage] for stage in Stage}
        await self._all(self._removals(lambda kind: kind == ROLE_BINDINGS.name))
        if _lacks_metadata(plan, self._namespace) and not self._namespace.terminating:
            await self._label()
        await self._all(self._jobs(stages[Stage.LIMITS]))
        await self._record()
        if not self._forest.exists(name):
            return
        failed = any(each.is_limit for each in self.troubles)
        self.has_limits = not failed and not self._tools.lacks_limits(self._as_recorded())
        on_limits()
        # What a new subnamespace gets counts against its quotas.
        if is_provisioning(self._forest, name) and (lack := gates.lacks(name, Gate.LIMITS)) and not lack.failures:
            self.working = self.is_waiting = True
            return
        await self._all(chain(self._jobs(stages[Stage.CONTENT] + stages[Stage.ROLES]), self._merge_removals()))
        # An outdated limit stays until what replaces it stands.
        await self._all(
            self._removals(lambda kind: kind != ROLE_BINDINGS.name and (self.has_limits or kind not in _LIMITS))
        )
        await self._all(self._jobs(self._admitted(stages[Stage.ACCESS])))
        await self._record()
        self.working |= not (self.has_limits or failed or self._namespace.terminating)

    def _as_recorded(self) -> Furnishing:
        """Give the plan as it would be made now that its CreateOnce objects are recorded."""
        plan, state = self._plan, state_of(self._plan.metadata.annotations)
        stored = state_of(self._forest.namespaces[self._name].annotations)
        state = state._replace(kinds=stored.kinds, merged=stored.merged, created=stored.created)
        annotations = plan.metadata.annotations | ({keys.PROFILE_STATE: str(state)} if str(state) else {})
        items = [item for item in plan.items if item.mark not in stored.created or item.template.mode is Mode.SYNC]
        return plan._replace(items=items, metadata=plan.metadata._replace(annotations=annotations))

    async def _all(self, jobs: Iterable[Job]) -> None:
        if self._is_alone:
            await asyncio.gather(*(job() for job in jobs))
            return
        for job in jobs:
            await job()

    async def _try(self, resource: Resource, report: Callable[[Reason, str], Iterable[Trouble]], work: Job) -> None:
        try:
            await work()
        except NameTaken as error:
            self.troubles += report(Reason.CONFLICT, f"{error}; delete or rename that, or set onConflict: Replace")
        except (KubeError, Stale) as error:
            self.errors.append(error)
            if is_transient(error):
                self.working = True
            else:
                self.troubles += report(Reason.WRITE_FAILED, _explain(resource, error))

    async def _label(self) -> None:
        try:
            await self._tools.hierarchy.reconcile(self._name)
        except (KubeError, Stale) as error:
            self.errors.append(error)
            self.working |= is_transient(error)
            for profile in () if is_transient(error) else self._plan.profiles:
                message = f"the Namespace could not be updated: {error}"
                self.troubles.append(Trouble(profile.name, Reason.WRITE_FAILED, message, is_limit=True))

    def _admitted(self, bindings: list[Item]) -> list[Item]:
        """A binding that is there follows its profile whatever the namespace lacks, as that may take access away."""
        new = [item for item in bindings if self._is_new(item)]
        if not new or not self._forest.exists(self._name):
            return [item for item in bindings if item not in new]
        forest, gates = self._forest, self._context.gates
        is_gated = began_in_tree(forest, self._name)
        kept_out = is_gated and gates.keeps_out(Destination.of(forest, forest.lineage(self._name)))
        waiting = new if kept_out or not self.has_limits else [item for item in new if self._lacks_role(item)]
        self.is_waiting |= bool(waiting)
        self.working |= bool(waiting) and not any(each.is_failure for each in self.troubles)
        return [item for item in bindings if item not in waiting]

    def _is_new(self, item: Item) -> bool:
        return item.template.mode is not Mode.MERGE and not self._tools.kept.get(item.resource, self._name, item.name)

    def _lacks_role(self, binding: Item) -> bool:
        """Until a profile's own Role stands, a binding would grant whichever Role a tenant has put under its name."""
        role = binding.body.get("roleRef")
        if not isinstance(role, dict) or role.get("kind") != ROLES.kind:
            return False
        name, kept = str(role.get("name")), self._tools.kept
        due = any(item.resource.name == ROLES.name and item.name == name for item in self._plan.of_mode(Mode.SYNC))
        return (due or self._plan.leaves(binding.profile, ROLES, name)) and not kept.get(ROLES, self._name, name)

    def _jobs(self, items: list[Item]) -> Iterator[Job]:
        merged: dict[Key, list[Item]] = {}
        for item in items:
            if item.template.mode is Mode.MERGE:
                merged.setdefault((item.resource, item.name), []).append(item)
            else:
                work = partial(self._sync if item.template.mode is Mode.SYNC else self._create_once, item)
                yield partial(self._try, item.resource, partial(_troubles, [item]), work)
        yield from (self._merge_job(key, parts) for key, parts in merged.items())

    def _merge_job(self, key: Key, items: list[Item]) -> Job:
        async def work() -> None:
            if items and not self._is_ready(self._tools.merges.cache(*key), items):
                return
            if items and (origin := self._tools.kept.copy_origin(key[0], self._name, key[1])):
                self.troubles += _troubles(items, Reason.CONFLICT, f"a copy from {quote(origin)} has that name")
                return
            self.troubles += await self._tools.merges.write(self._plan, key, items, self._confirm)

        return partial(self._try, key[0], partial(_troubles, items), work)

    def _merge_removals(self) -> list[Job]:
        due = {(item.resource, item.name) for item in self._plan.of_mode(Mode.MERGE)}
        return [self._merge_job(key, []) for key in self._tools.merges.merged_in(self._name) - due]

    def _is_ready(self, cache: Informer[Any] | None, items: list[Item]) -> bool:
        """Say whether an object may be written: its kind is listed, and the Namespace records that it has such."""
        template, resource = items[0].template, items[0].resource
        if cache and cache.failure and not cache.synced.is_set():
            self.troubles += _troubles(items, Reason.WRITE_FAILED, _explain(resource, KubeError(cache.failure)))
            return False
        if cache and not cache.served:
            self.troubles += _troubles(items, Reason.KIND_MISSING, f"the cluster does not serve {resource.api_version}")
            return False
        stored = self._forest.namespaces.get(self._name, self._namespace)
        state = state_of(stored.annotations)
        if template.mode is Mode.SYNC:
            is_recorded = template.kind_key in state.kinds
        else:
            is_recorded = (template.kind_key, template.fixed_name) in state.merged and not stored.terminating
        is_ready = bool(cache and cache.synced.is_set() and is_recorded)
        self.working |= not (is_ready or stored.terminating)
        return is_ready

    async def _sync(self, item: Item) -> None:
        kept, wanted = self._tools.kept, item.wanted()
        found = kept.get(item.resource, self._name, item.name)
        action = plan_kept(wanted, found)
        if not action or (self._namespace.terminating and not found):
            return
        if self._is_ready(kept.caches.get(item.resource.name), [item]) and not await self._endangers(item):
            confirm = partial(self._confirm, [item.profile])
            await kept.write(
                item.resource, self._name, item.name, wanted, confirm=confirm, look_first=self._is_cautious
            )

    async def _create_once(self, item: Item) -> None:
        resource, client = item.resource, self._context.client
        if self._namespace.terminating:
            return
        if origin := self._tools.kept.copy_origin(resource, self._name, item.name):
            trouble = item.trouble(Reason.CONFLICT, f"a copy from {quote(origin)} has that name")
            self.troubles.append(trouble._replace(is_limit=False))
        elif not (self._is_cautious and await client.find(resource, item.name, self._name, metadata_only=True)):
            if await self._endangers(item):
                return
            if resource.name == ANCHORS.name and (why := breach(self._forest, Anchor(self._name, item.name))):
                self.troubles.append(item.trouble(Reason.CONFLICT, why))
                return
            try:
                await self._context.writes.put(resource, body := item.manifest(self._name), body)
            except ApiError as error:
                if error.reason != "AlreadyExists":
                    raise
        self._created.add(item.mark)

    async def _endangers(self, item: Item) -> bool:
        """Admission would refuse a source that overwrites a descendant's own object, but does not see our writes."""
        kind = self._context.feed.kinds.tracked.get(item.resource.name)
        if not kind or item.template.replaces or not asks_to_propagate(item.body["metadata"]):
            return False
        old, new = (
            kind.sources.get(self._name, item.name),
            Source.read(item.resource, item.manifest(self._name), self._forest.scope),
        )
        clashes = await find_endangered(self._forest, kind.sources, self._name, item.name, old, new)
        if lost := [each.namespace for each in clashes if not (each.enforced or each.bypasses)]:
            why = f"its copies would overwrite the objects of that name in {quote_all(lost, 3)}"
            self.troubles.append(item.trouble(Reason.CONFLICT, f"{why}; rename those, or set onConflict: Replace"))
        return bool(lost)

    def _removals(self, is_due: Callable[[str], bool]) -> list[Job]:
        kept, plan = self._tools.kept, self._plan
        wanted = {(item.resource.name, item.name) for item in plan.of_mode(Mode.SYNC)}
        jobs: list[Job] = []
        for kind, cache in kept.caches.items():
            for name, found in cache.within(self._name).items() if is_due(kind) and cache.synced.is_set() else ():
                if (
                    (kind, name) in wanted
                    or plan.leaves(found.keeper, cache.resource, name)
                    or not plan_kept(None, found)
                ):
                    continue
                jobs.append(partial(self._remove, cache.resource, name, found.keeper))
        return jobs

    async def _remove(self, resource: Resource, name: str, profile: str) -> None:
        def report(reason: Reason, why: str) -> list[Trouble]:
            return [Trouble(profile, reason, f"{resource.kind} {quote(name)} could not be removed: {why}")]

        async def work() -> None:
            await self._tools.kept.write(resource, self._name, name, None, confirm=partial(self._confirm, [profile]))

        await self._try(resource, report, work)

    async def _confirm(self, profiles: Collection[str]) -> None:
        if unconfirmed := set(profiles) - self._confirmed:
            await confirm_profiles(
                self._context.feed, self._context.live_forest(), self._context.client, self._plan.site, unconfirmed
            )
            self._confirmed |= unconfirmed

    async def _record(self) -> None:
        """Note what has been created once, and forget the kinds of which nothing is left."""
        stored = self._forest.namespaces.get(self._name)
        if not stored or stored.terminating or stored.uid != self._namespace.uid:
            return
        old = state_of(stored.annotations)
        if (new := self._pruned(old)._replace(created=old.created | self._created)) != old:
            metadata = {"resourceVersion": stored.version, "annotations": {keys.PROFILE_STATE: str(new) or None}}
            namespaces = self._context.feed.structure.namespaces
            await self._context.writes.patch(namespaces, "", self._name, {"metadata": metadata}, part="profiles")

    def _pruned(self, state: State) -> State:
        recipes = [each.recipe for each in self._plan.profiles if each.recipe]
        catalogue = self._context.feed.kinds.catalogue

        def is_clear(
            kind: str, cache: Callable[[Resource], Informer[Any] | None], holds: Callable[[Any], bool]
        ) -> bool:
            if not (resource := self._kinds.get(kind)):
                return catalogue is not None and kind.partition(".")[2] not in catalogue.stale_groups
            found = cache(resource)
            return bool(found and found.current) and not (found and any(map(holds, found.within(self._name).values())))

        kinds = state.kinds.difference(*(each.kept_kinds for each in recipes))
        merged = state.merged.difference(*(each.merge_targets for each in recipes))
        caches, merges = self._tools.kept.caches, self._tools.merges
        return state._replace(
            kinds=state.kinds - {kind for kind in kinds if is_clear(kind, lambda each: caches.get(each.name), bool)},
            merged=state.merged
            - {key for key in merged if is_clear(key[0], partial(merges.cache, name=key[1]), lambda each: each.merged)},
        )


def _troubles(items: Iterable[Item], reason: Reason, why: str) -> list[Trouble]:
    return [item.trouble(reason, why) for item in items]


def _explain(resource: Resource, error: Exception) -> str:
    cause = cause_of(resource, error)
    return f"{cause}; {how_to_grant(resource)}" if is_missing_right(cause, resource) else cause
