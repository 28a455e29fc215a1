"""`--dry-run`: each command's requests as server-side dry runs, and the cluster as the real ones would leave it."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from cli.plugin.dry_run.report import Proposal, report_changes, reporting_refusal
from cli.plugin.hierarchy import deletion, reorganise
from cli.plugin.hierarchy.anchors import deleting, existing, new_anchor
from cli.plugin.hierarchy.config import read_catalogue, set_mode
from cli.plugin.hierarchy.move_plan import Action, Situation, Step, requesting
from cli.plugin.hierarchy.removal import mark_for_haste, read_set_aside
from cli.plugin.hierarchy.settings import apply_settings, update
from cli.plugin.runtime.session import Session, attempting, edit
from shared.api import keys
from shared.api.names import quote
from shared.api.resource import ANCHORS, CONFIGS, HIERARCHIES, NAMESPACES, Json, Resource
from shared.forest.hierarchy.transfers import Transfer, annotation_patch
from shared.preview.planning import patched
from shared.preview.snapshot import Snapshot


async def create(session: Session, child: str, content: Json, output: str, *, if_absent: bool) -> None:
    client, parent = session
    anchor = new_anchor(child, parent, content)
    with attempting(f"read the anchor {quote(child)}"):
        is_there = if_absent and await existing(client, child, parent)
    if is_there:
        await report_changes(client, Proposal(lambda snapshot: snapshot, child, parent), output)
        return
    with reporting_refusal(output), attempting(f"create subnamespace {quote(child)} in {quote(parent)}"):
        await client.create(ANCHORS, anchor, dry_run=True)
    proposal = Proposal(lambda snapshot: snapshot.with_object(ANCHORS, anchor), child, parent, vacant=True)
    await report_changes(client, proposal, output)


async def delete(session: Session, child: str, output: str, *, cascade: bool, now: bool, if_present: bool) -> None:
    client, parent = session
    with attempting(deleting(child, parent)):
        is_absent = if_present and not await client.find(ANCHORS, child, parent)
        is_absent = is_absent and not (now and await read_set_aside(client, child))
    if is_absent:
        await report_changes(client, Proposal(lambda snapshot: snapshot, parent, parent), output)
        return
    with reporting_refusal(output):
        if revived := now and await mark_for_haste(session, child, dry_run=True):
            way = deletion.Way()
        elif cascade:
            way = await deletion.choose_way(client, child, parent)
        else:
            way = deletion.Way()
            with attempting(deleting(child, parent)):
                await client.delete(ANCHORS, child, parent, dry_run=True)

    def apply(snapshot: Snapshot) -> Snapshot:
        # Leaves-first deletion is chosen only where its result is that of a cascade.
        if way.cascades or way.levels:
            snapshot = _with_settings(snapshot, child, parent=None, cascade=True)
        if now and (anchor := revived or snapshot.get(ANCHORS, child, parent)):
            annotations = anchor["metadata"].get("annotations", {}) | {keys.DELETE_NOW: "true"}
            marks = {"annotations": annotations, "finalizers": [keys.ANCHOR_FINALIZER]}
            snapshot = snapshot.with_object(ANCHORS, anchor | {"metadata": anchor["metadata"] | marks})
        return snapshot.without_object(ANCHORS, child, parent)

    unasked = ["whether admission lets you orphan the halted namespaces, which it judges once cascading is allowed"]
    await report_changes(client, Proposal(apply, child, parent, if_halting=unasked if way.blocked else ()), output)


async def set_(session: Session, name: str, output: str, *, parent: str | None, cascade: bool | None) -> None:
    with reporting_refusal(output):
        await update(session.client, name, parent=parent, cascade=cascade, dry_run=True)
    proposal = Proposal(lambda now: _with_settings(now, name, parent=parent, cascade=cascade), name, parent or "")
    await report_changes(session.client, proposal, output)


async def set_resource(session: Session, group: str, resource: str, mode: str, output: str, *, force: bool) -> None:
    client = session.client
    catalogue = await read_catalogue(session)
    change = partial(set_mode, group=group, resource=resource, mode=mode, force=force, catalogue=catalogue)
    with reporting_refusal(output), attempting(f"set the mode of {quote(resource)}"):
        await edit(client, CONFIGS, keys.CONFIG_NAME, "", change, dry_run=True)
    served = catalogue.find_configured(group, resource)
    kinds = [served.resource] if served else []
    proposal = Proposal(lambda now: _edited(now, CONFIGS, keys.CONFIG_NAME, "", change), "", session.namespace, kinds)
    await report_changes(client, proposal, output)


def _with_settings(snapshot: Snapshot, name: str, *, parent: str | None, cascade: bool | None) -> Snapshot:
    change = partial(apply_settings, name=name, parent=parent, cascade=cascade)
    return _edited(snapshot, HIERARCHIES, keys.HIERARCHY_NAME, name, change)


def _edited(
    snapshot: Snapshot, resource: Resource, name: str, namespace: str, change: Callable[[Json], list[str]]
) -> Snapshot:
    stored = snapshot.get(resource, name, namespace) or {"metadata": {"name": name, "namespace": namespace}}
    before = stored.get("spec") or {}
    change(spec := copy.deepcopy(before))
    return snapshot if spec == before else snapshot.with_object(resource, stored | {"spec": spec})


async def travel(session: Session, verb: str, name: str, parent: str, output: str) -> None:
    client = session.client
    situation, steps = await reorganise.plan(client, verb, name, parent)
    with reporting_refusal(output):
        await reorganise.check(client, situation, steps)
        # A subnamespace's own parent cannot be tried, but its whole move is judged with the new anchor.
        for step in steps:
            if step.action is Action.SET_PARENT and not situation.namespace.owner:
                await update(client, name, parent=step.parent, cascade=None, dry_run=True)

    def apply(snapshot: Snapshot) -> Snapshot:
        for step in steps:
            snapshot = _after(snapshot, situation, step)
        return snapshot

    await report_changes(client, Proposal(apply, name, steps[-1].parent if steps else ""), output)


def _after(snapshot: Snapshot, situation: Situation, step: Step) -> Snapshot:
    name = situation.namespace.name
    match step.action:
        case Action.CLAIM:
            return snapshot.with_object(ANCHORS, requesting(situation, step, situation.anchors.get(step.parent)))
        case Action.SET_PARENT:
            return _with_settings(snapshot, name, parent=step.parent, cascade=None)
        case Action.DROP_ANCHOR:
            held = {
                place: item for place, item in snapshot.objects[ANCHORS.name].items() if place != (step.parent, name)
            }
            return replace(snapshot, objects={**snapshot.objects, ANCHORS.name: held})
    if not (item := snapshot.get(NAMESPACES, name)):
        return snapshot
    patch = annotation_patch(step.parent, Transfer.ADOPT if step.action is Action.AWAIT_ADOPTION else Transfer.RELEASE)
    annotations = patched(item["metadata"].get("annotations") or {}, patch)
    return snapshot.with_object(NAMESPACES, item | {"metadata": item["metadata"] | {"annotations": annotations}})
