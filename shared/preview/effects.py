"""The effects of one change: the plan after it, minus what the controller would write anyway."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

from shared.api import keys
from shared.api.resource import ANCHORS, CONFIGS, HIERARCHIES, NAMESPACES, ROLE_BINDINGS, Json
from shared.forest.copies.bindings import Grant, Holder
from shared.forest.metadata.wanted import changes as patch_between
from shared.forest.scope import Scope
from shared.forest.tree import Forest
from shared.preview.changes import NOTES, Change, Verb, describe_patch
from shared.preview.planning import contents, outcome
from shared.preview.snapshot import Place, Snapshot


class Access(NamedTuple):
    gained: bool
    holder: Holder
    role: tuple[str, str]
    namespaces: list[str]


class Effects(NamedTuple):
    changes: list[Change]
    metadata: dict[str, Json]  # By namespace, the merge patches of its labels and annotations.
    access: list[Access]
    halted: dict[str, str]  # The namespaces that nothing would reach any more, each with the reason.
    before: Forest
    after: Forest
    stored: Snapshot | None = None  # As it is before the change.


def effects(now: Snapshot, then: Snapshot, scope: Scope, *, quotas: bool) -> Effects:
    # Access that changes at a root reaches every namespace, but changes no tree and no quota.
    is_access = _differ_only_in_bindings(now, then)
    due, before = outcome(now, scope, quotas=quotas and not is_access)
    planned, after = (contents(then, before), before) if is_access else outcome(then, scope, quotas=quotas)
    deaths = [each for each in planned if each.resource == NAMESPACES and each.verb is Verb.DELETE]
    doomed = {each.name for each in deaths}
    asked = [each for each in _asked(now, then) if each.namespace not in doomed]
    if doomed:  # Their full children are orphaned only once they have gone.
        then = without_namespaces(then, doomed)
        planned, after = outcome(then, scope, quotas=quotas)
    names = sorted(name for name in after.namespaces if then.scope is None or name in then.scope)
    metadata = {name: patch for name in names if (patch := _metadata_patch(before, after, name))}
    anyway = set(due)
    following = [
        *(each._replace(detail="with everything in it") for each in deaths if each not in anyway),
        *(_namespace_change(before, name, patch) for name, patch in metadata.items()),
        *(each for each in planned if _is_news(each) and each not in anyway),
    ]
    halted = {
        name: str(halt)
        for name in names
        if (halt := after.lineage(name).halt) and name in before.namespaces and not before.lineage(name).halt
        if then.knows(NAMESPACES, [after.parent(after.root(name))])
    }
    access = _access(now, then, following)
    return Effects([*asked, *following], metadata, access, halted, before, after, now)


def _differ_only_in_bindings(now: Snapshot, then: Snapshot) -> bool:
    one, other = (replace(each, objects={**each.objects, ROLE_BINDINGS.name: {}}) for each in (now, then))
    return now.objects.get(ROLE_BINDINGS.name) != then.objects.get(ROLE_BINDINGS.name) and one == other


def _is_news(change: Change) -> bool:
    return not change.bookkeeping and change.resource not in (NAMESPACES, HIERARCHIES)


def without_namespaces(snapshot: Snapshot, gone: Collection[str]) -> Snapshot:
    def stays(kind: str, place: Place) -> bool:
        return place[0] not in gone and not (kind in (NAMESPACES.name, ANCHORS.name) and place[1] in gone)

    objects = {
        kind: {place: item for place, item in held.items() if stays(kind, place)}
        for kind, held in snapshot.objects.items()
    }
    return replace(snapshot, objects=objects)


def _asked(now: Snapshot, then: Snapshot) -> Iterator[Change]:
    """Give the command's own writes."""
    for resource in (CONFIGS, HIERARCHIES, ANCHORS):
        old, new = (snapshot.objects.get(resource.name, {}) for snapshot in (now, then))
        for place in sorted(old.keys() | new.keys()):
            was, will = (side.get(place, {}).get("spec") or {} for side in (old, new))
            fields = [f"spec.{key}" for key in sorted(was.keys() | will.keys()) if was.get(key) != will.get(key)]
            if place not in new or (new[place] is not old.get(place) and "deletionTimestamp" in new[place]["metadata"]):
                yield Change(Verb.DELETE, resource, *place, "")
            elif fields or place not in old:
                yield Change(Verb.UPDATE if place in old else Verb.CREATE, resource, *place, ", ".join(fields))


def _metadata_patch(before: Forest, after: Forest, name: str) -> Json:
    old, new = before.namespaces.get(name), after.namespaces[name]
    labels = patch_between(old.labels if old else {}, new.labels)
    annotations = patch_between(old.annotations if old else {}, new.annotations)
    labels.pop(keys.HAS_CHILDREN, None)
    annotations = {key: value for key, value in annotations.items() if key not in NOTES}
    return {"labels": labels, "annotations": annotations} if labels or annotations else {}


def _namespace_change(before: Forest, name: str, patch: Json) -> Change:
    parts = [*describe_patch("label", patch["labels"]), *describe_patch("annotation", patch["annotations"])]
    return Change(Verb.UPDATE if name in before.namespaces else Verb.CREATE, NAMESPACES, "", name, ", ".join(parts))


def _access(now: Snapshot, then: Snapshot, changes: list[Change]) -> list[Access]:
    """Compare whole namespaces, since a role that passes from one binding to another is neither gained nor lost."""
    old, new = (
        {place: Grant.read(item) for place, item in side.objects.get(ROLE_BINDINGS.name, {}).items()}
        for side in (now, then)
    )
    for change in changes:
        if change.resource.name == ROLE_BINDINGS.name:
            source = then.get(ROLE_BINDINGS, change.name, change.origin)
            # A ServiceAccount that is named without a namespace is that of the copy.
            copy = source and source | {"metadata": {"namespace": change.namespace}}
            grant = change.grant or (Grant.read(copy) if copy else None)
            new.pop((change.namespace, change.name), None)
            if grant and change.verb is not Verb.DELETE:
                new[change.namespace, change.name] = grant
    had, has = (
        {(holder, grant.role, place[0]) for place, grant in side.items() for holder in grant.holders}
        for side in (old, new)
    )
    grouped = defaultdict(list)
    for holder, role, namespace in sorted(had ^ has):
        grouped[(holder, role, namespace) in has, holder, role].append(namespace)
    return [Access(*key, namespaces) for key, namespaces in sorted(grouped.items())]
