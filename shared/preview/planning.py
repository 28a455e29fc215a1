"""Runs the controller's planners on a snapshot. A write that depends on something unread is left out."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from itertools import chain

from shared.api import keys
from shared.api.models import Mode
from shared.api.names import quote, quote_all
from shared.api.resource import (
    ANCHORS,
    CLUSTER_POLICIES,
    CONFIGS,
    HIERARCHIES,
    NAMESPACES,
    ROLES,
    SECRETS,
    Json,
    Resource,
)
from shared.forest.conditions import namespace_problems, summarise
from shared.forest.copies.content import content_of, project
from shared.forest.copies.kinds import Counts, Kind, config_status
from shared.forest.copies.planner import CopyPlanner
from shared.forest.copies.plans import Action, Copy, Objects, Step, names_to_check
from shared.forest.copies.sources import Destination, Source, Sources
from shared.forest.feature_list import kept_by
from shared.forest.hierarchy import anchors
from shared.forest.hierarchy.cascades import doomed, is_called_off, leaves_first
from shared.forest.hierarchy.plans import plan_namespace
from shared.forest.hierarchy.undo import kept_until
from shared.forest.metadata.wanted import changes
from shared.forest.policy.losses import is_strict
from shared.forest.policy.policies import Policy
from shared.forest.records import Anchor
from shared.forest.scope import Scope
from shared.forest.tree import Forest
from shared.preview.changes import Change, Verb, namespace_update
from shared.preview.feature import Planned
from shared.preview.feature_list import FEATURES
from shared.preview.snapshot import PROPOSED, Snapshot

_NOW = "2000-01-01T00:00:00Z"  # Times are never shown, so a plan need not depend on the clock.


def objects_of(snapshot: Snapshot, kind: Kind, scope: Scope) -> Objects:
    resource = kind.resource
    sources = Sources(resource, kind.mode)
    copies: dict[str, dict[str, Copy]] = defaultdict(dict)
    for (namespace, name), item in snapshot.objects.get(resource.name, {}).items():
        if not scope.manages(namespace):
            continue
        # An object that is only proposed has neither yet.
        item = item | {"metadata": {"uid": "", "resourceVersion": ""} | item["metadata"]}
        if copy := Copy.read(resource, item):
            copies[namespace][name] = copy
        elif not kept_by(resource, item["metadata"]):
            source = Source.read(resource, item, scope)
            source.content = content_of(resource, item, scope)
            sources.put(namespace, name, source)
    return Objects(sources, copies)


def copy_planner(snapshot: Snapshot, forest: Forest, kinds: Mapping[str, Kind]) -> CopyPlanner:
    stored = snapshot.get(CLUSTER_POLICIES, keys.CLUSTER_POLICY_NAME)
    strict = is_strict(forest, Policy.read(stored) if stored else None)

    @cache
    def objects(name: str) -> Objects | None:
        # ServiceAccounts ask about Secrets, which need not propagate, or have been read.
        is_unknown = name not in kinds or (name == SECRETS.name and name not in snapshot.objects)
        return None if is_unknown else objects_of(snapshot, kinds[name], forest.scope)

    return CopyPlanner(forest, objects, lambda: strict, snapshot.claims)


def rests_on_unread(snapshot: Snapshot, step: Step, lineage: list[str]) -> bool:
    """Say whether what a copy should hold depends on Roles, Secrets or a mode that the caller may not read."""
    if not step.existing or not step.source or not (content := step.source.content):
        return False
    needs_roles = content.emptied and not snapshot.knows(ROLES, lineage)
    needs_secrets = content.lists and SECRETS.name in snapshot.objects and not snapshot.knows(SECRETS, lineage)
    return bool(needs_roles or needs_secrets or (content.pinned and not snapshot.knows(CLUSTER_POLICIES)))


def plan(snapshot: Snapshot, scope: Scope, *, quotas: bool = True) -> list[Change]:
    """List the writes that would reconcile the snapshot, one for each object.

    Events, ledgers, the contents of a deleted namespace, and features without a preview are left out.
    """
    return list(_Planner(snapshot, scope).changes(quotas=quotas, with_hierarchy=True))


def outcome(snapshot: Snapshot, scope: Scope, *, quotas: bool = True) -> tuple[list[Change], Forest]:
    """Give the forest as the plan would leave it, and the plan without the updates that the forest shows."""
    planner = _Planner(snapshot, scope)
    return list(planner.changes(quotas=quotas, with_hierarchy=False)), planner.forest


def contents(snapshot: Snapshot, settled: Forest) -> list[Change]:
    """Plan what is in the namespaces, but for quotas, in a forest that `outcome` has given for the same trees."""
    planner = _Planner(snapshot, settled.scope, settled)
    return list(planner.contents(planner.known_names(), quotas=False))


class _Planner:
    def __init__(self, snapshot: Snapshot, scope: Scope, forest: Forest | None = None) -> None:
        self._snapshot = snapshot
        self._scope = scope
        self.forest = forest or snapshot.forest(scope)
        self._stored = dict(self.forest.namespaces)
        self._counts: dict[str, Counts] = {}
        self._destinations: dict[str, Destination] = {}  # Every kind shares them.

    def changes(self, *, quotas: bool, with_hierarchy: bool) -> Iterator[Change]:
        stored = (held[name] for _, held in sorted(self.forest.anchors.items()) for name in sorted(held))
        known = [anchor for anchor in stored if self._is_known(anchor.parent, anchor.name)]
        yield from self._creations(known)
        yield from self._deletions(known)
        names = self.known_names()
        for _ in range(2):  # A former parent loses its has-children label only after its last child is patched.
            if not [name for name in names if self._patch_namespace(name)]:
                break
        for name in names if with_hierarchy else ():
            yield from self._namespace(name)
        for anchor in known if with_hierarchy else ():
            yield from self._anchor(anchor)
        yield from self.contents(names, quotas=quotas)

    def known_names(self) -> list[str]:
        return [name for name in sorted(self.forest.namespaces) if self._is_known(name)]

    def contents(self, names: list[str], *, quotas: bool) -> Iterator[Change]:
        for feature in FEATURES:
            yield from feature.plan(Planned(self._snapshot, self.forest, names, quotas))
        planner = copy_planner(self._snapshot, self.forest, kinds := self._snapshot.resolution.kinds)
        for kind in kinds.values():
            yield from self._copies(planner, kind, names)
        yield from self._config()

    def _is_known(self, *names: str) -> bool:
        snapshot = self._snapshot
        # A namespace that could not be read looks like a missing parent.
        lineages = [self.forest.lineage(name).names for name in names]
        levels = {level for each in lineages for level in (*each, self.forest.parent(each[-1]))}
        in_scope = snapshot.scope is None or names[-1] in snapshot.scope
        return in_scope and all(snapshot.knows(kind, levels) for kind in (NAMESPACES, HIERARCHIES, ANCHORS))

    def _is_live(self, name: str) -> bool:
        return self.forest.exists(name) and not self.forest.namespaces[name].terminating

    def _creations(self, known: list[Anchor]) -> Iterator[Change]:
        # Level by level, since a proposed anchor may lie in a namespace that is only proposed itself.
        while level := [each for each in known if self._is_live(each.parent) and anchors.is_vacant(self.forest, each)]:
            for anchor in (each for each in level if anchors.is_vacant(self.forest, each)):
                self.forest.put_namespace(
                    anchor.name, replace(anchors.new_namespace(self.forest, anchor), uid=PROPOSED)
                )
                yield Change(Verb.CREATE, NAMESPACES, "", anchor.name, f"a subnamespace of {quote(anchor.parent)}")

    def _deletions(self, known: list[Anchor]) -> Iterator[Change]:
        forest = self.forest
        for anchor in known:
            is_due = keys.ANCHOR_FINALIZER in anchor.finalizers and is_called_off(forest, anchor)
            if (
                is_due
                and self._scope.manages(anchor.parent)
                and anchors.fate(forest, anchor) is anchors.Fate.DELETE_NAMESPACE
            ):
                if kept_until(forest, anchor, now=0):
                    self._set_aside(anchor.name)
                    continue
                for each in chain([anchor], *reversed(leaves_first(forest, anchor.name))):
                    if self._is_live(each.name) and self._is_known(each.name):
                        forest.put_namespace(each.name, replace(forest.namespaces[each.name], terminating=True))
                        yield Change(Verb.DELETE, NAMESPACES, "", each.name, "its anchor is deleted")

    def _set_aside(self, top: str) -> None:
        for name in filter(self._is_live, doomed(self.forest, top)):
            namespace = self.forest.namespaces[name]
            self.forest.put_namespace(name, replace(namespace, labels={keys.SET_ASIDE: top, **namespace.labels}))

    def _patch_namespace(self, name: str) -> bool:
        due = plan_namespace(self.forest, name, _NOW)
        if due.labels or due.annotations:
            labels = patched(due.namespace.labels, due.labels)
            annotations = patched(due.namespace.annotations, due.annotations)
            self.forest.put_namespace(name, replace(due.namespace, labels=labels, annotations=annotations))
        return bool(due.labels or due.annotations)

    def _namespace(self, name: str) -> Iterator[Change]:
        """Describe the patches of a Namespace as one, and then that of its HierarchyConfiguration."""
        due = plan_namespace(self.forest, name, _NOW)
        stored = self._stored.get(name, due.namespace)
        labels = changes(stored.labels, due.namespace.labels)
        annotations = changes(stored.annotations, due.namespace.annotations)
        if not self._snapshot.knows_children(name):
            labels.pop(keys.HAS_CHILDREN, None)
            due.hierarchy.get("status", {}).pop("children", None)
        if labels or annotations:
            yield namespace_update(name, labels, annotations)
        if fields := [f"{part}.{field}" for part, values in due.hierarchy.items() for field in values]:
            reasons = f" ({', '.join(sorted({problem.reason for problem in due.problems}))})" if due.problems else ""
            verb, detail = Verb.UPDATE if due.stored else Verb.CREATE, ", ".join(fields) + reasons
            yield Change(verb, HIERARCHIES, name, keys.HIERARCHY_NAME, detail, "spec" not in due.hierarchy)

    def _anchor(self, anchor: Anchor) -> Iterator[Change]:
        is_live = self._scope.manages(anchor.parent) and not anchor.terminating
        status = is_live and anchors.report(self.forest, anchor, anchors.Progress())
        parts = []
        if status and anchors.status_patch(anchor, status, _NOW):
            parts.append(f"status {status.state} ({status.reason})")
        if "finalizers" in anchors.metadata_patch(self.forest, anchor, release=anchor.terminating):
            parts.append(f"{'release' if keys.ANCHOR_FINALIZER in anchor.finalizers else 'add'} the finalizer")
        if parts:
            yield Change(Verb.UPDATE, ANCHORS, anchor.parent, anchor.name, ", ".join(parts), bookkeeping=True)

    def _copies(self, planner: CopyPlanner, kind: Kind, names: list[str]) -> Iterator[Change]:
        snapshot, forest, resource = self._snapshot, self.forest, kind.resource
        if kind.mode is Mode.IGNORE or not (objects := planner.objects(resource.name)):
            return
        sources, copies = objects
        held, own = sum(map(len, copies.values())), sum(map(len, sources.by_namespace.values()))
        for namespace in filter(forest.exists, names if held or own else ()):
            lineage = forest.lineage(namespace)
            if not self._snapshot.knows(resource, lineage.names):
                continue
            destination = self._destinations.get(namespace) or Destination.of(forest, lineage)
            self._destinations[namespace] = destination
            for name in sorted(names_to_check(sources, copies[namespace], destination)):
                step = planner.plan_one(destination, (resource.name, name))
                if step and not rests_on_unread(snapshot, step, lineage.names):
                    held += (step.action in (Action.CREATE, Action.OVERWRITE)) - (step.action is Action.DELETE)
                    own -= step.action is Action.OVERWRITE
                    yield self._copy_change(namespace, step)
        if self._snapshot.knows(resource):
            self._counts[resource.name] = Counts(held, own)

    def _copy_change(self, namespace: str, step: Step) -> Change:
        origin = quote(step.origin)
        match step.action:
            case Action.CREATE:
                verb, detail = Verb.CREATE, f"inherited from {origin}"
            case Action.DELETE:
                verb, detail = Verb.DELETE, f"no longer inherited from {origin}"
            case Action.REVOKE:
                verb, detail = Verb.UPDATE, "empty it, since a finalizer keeps the outdated copy"
            case Action.OVERWRITE if step.source and step.source.reach.enforced:
                verb, detail = Verb.UPDATE, f"replace the namespace's own object with the enforced one of {origin}"
            case Action.OVERWRITE:
                verb, detail = Verb.UPDATE, f"overwrite the namespace's own object with that of {origin}"
            case Action.UPDATE if step.withholds:
                verb, detail = Verb.UPDATE, f"no subjects, since Role {quote(step.role)} is not the one in {origin}"
            case _:
                stored = self._snapshot.get(step.resource, step.name, namespace) or {}
                wanted = step.content.projection if step.content else {}
                fields = _differing(step.resource, stored, wanted)
                verb = Verb.UPDATE
                detail = f"differs from the source in {origin} in {fields}" if fields else f"now comes from {origin}"
        return Change(verb, step.resource, namespace, step.name, detail, origin=step.origin)

    def _config(self) -> Iterator[Change]:
        snapshot, forest = self._snapshot, self.forest
        if snapshot.scope is not None or snapshot.unread or not snapshot.catalogue.find(CONFIGS.group, CONFIGS.plural):
            return
        if not (config := snapshot.config):
            yield Change(Verb.CREATE, CONFIGS, "", keys.CONFIG_NAME, "with an empty spec", bookkeeping=True)
            return
        found = {n: namespace_problems(forest, forest.lineage(n)) for n in forest.namespaces if forest.exists(n)}
        counts = defaultdict(lambda: Counts(0, 0), self._counts)
        if config_status(snapshot.resolution, counts, summarise(found), config.status, _NOW) != config.status:
            yield Change(Verb.UPDATE, CONFIGS, "", keys.CONFIG_NAME, "status", bookkeeping=True)


def patched(pairs: Mapping[str, str], patch: Mapping[str, str | None]) -> dict[str, str]:
    return {key: value for key, value in {**pairs, **patch}.items() if value is not None}


def _differing(resource: Resource, stored: Json, wanted: Json) -> str:
    one, other = (
        {field: value for field, value in (side | side.get("metadata", {})).items() if field != "metadata"}
        for side in (project(resource, stored), wanted)
    )
    return quote_all(sorted(field for field in one.keys() | other.keys() if one.get(field) != other.get(field)))
