"""`explain KIND/NAME`: where an object came from or why it did not arrive, and where a source goes."""

import asyncio

import click

from cli.plugin.dry_run.visibility import NO_FLAGS, ask_settings, informed, unseen
from cli.plugin.hierarchy.anchors import readiness
from cli.plugin.hierarchy.copy_failures import FAILURE_EVENTS, failing_copies
from cli.plugin.objects.subtree import resolve
from cli.plugin.render.grouping import folded, grouped, section
from cli.plugin.runtime.output import report
from cli.plugin.runtime.session import Session, attempting, for_each, if_allowed, require_namespace
from shared.api import keys
from shared.api.models import Mode
from shared.api.names import quote, quote_all
from shared.api.resource import (
    ANCHORS,
    CLUSTER_POLICIES,
    CONFIGS,
    EVENTS,
    NAMESPACE_POLICIES,
    NAMESPACES,
    Json,
    Resource,
)
from shared.forest.feature_list import KEEPERS, kept_by
from shared.forest.policy.tree_rules import is_enforced
from shared.forest.tree import Forest
from shared.kube.client import Client, Query
from shared.kube.discovery import Discovery
from shared.preview.inferred_ancestors import with_ancestors
from shared.preview.provenance import ARRIVED, CONFLICT, PENDING, Provenance, Verdict
from shared.preview.reading import read_trees
from shared.preview.snapshot import Snapshot

_STATES = {
    "Absent": "does not exist",
    "Copy": "is a copy of the one in {origin}",
    "Source": "is the namespace's own",
    **{each.reason: f"is kept by the {each.kind.kind} {{origin}}, and is not copied" for each in KEEPERS},
    "Generated": "is generated from the hierarchical quotas that bind the namespace; see `kubectl hns hrq --inherited`",
}


async def explain(session: Session, typed: str, output: str) -> None:
    client, namespace = session
    kind, _, name = (part.strip() for part in typed.partition("/"))
    if not kind or not name or "/" in name:
        raise click.UsageError(f"{quote(typed)} is not KIND/NAME, such as secret/db.")
    with attempting("read which resources there are"):
        resource = resolve(await Discovery(client).read(), kind)
    await require_namespace(client, namespace)
    subject = f"{resource.kind} {quote(name)} in {quote(namespace)}"
    with attempting(f"read {subject}"):
        item = await client.find(resource, name, namespace, metadata_only=True)
        state, origin = _state(resource, item)
        below = [namespace] if state == "Source" else []
        told, read = await asyncio.gather(
            ask_settings(client, [namespace]), read_trees(client, below, above=[namespace], only=[resource], named=name)
        )
    read, scope = informed(read, told)
    snapshot = with_ancestors(read, scope)
    listed = snapshot.resolution.kinds.get(resource.name)
    mode = listed.mode if listed else Mode.IGNORE if snapshot.knows(CONFIGS) else None
    provenance = Provenance(snapshot, scope, resource, name, mode or Mode.PROPAGATE)
    forest = provenance.forest

    managed = forest.exists(namespace)
    ancestors = forest.lineage(namespace).names[:0:-1] if managed else []
    incoming = [provenance.verdict(each, namespace) for each in ancestors if provenance.sources.get(each, name)]
    descendants = sorted(forest.subtree(namespace)) if provenance.sources.get(namespace, name) else []
    outgoing = [provenance.verdict(namespace, each) for each in descendants if each != namespace]
    waiting = {each.namespace for each in (*incoming, *outgoing) if each.reason in (PENDING, CONFLICT)}
    notes = _notes(provenance, snapshot, resource, namespace, mode) if managed else []
    enforcers = list(filter(provenance.is_enforced_in, [*ancestors, namespace]))
    notes += [
        f"The one in {quote(each)} is enforced: it replaces objects of its name, and no tree rule withholds it"
        for each in enforcers
    ]
    if not managed:
        notes.append(f"Nothing is copied into or out of the namespace, since {scope.why_unmanaged(namespace)}")
    elif provenance.is_leaving(namespace):
        waiting.add(namespace)
        notes.append("No source selects this namespace any more, so this copy will be deleted")
    elif provenance.is_held(namespace):
        notes.append(f"This copy is held as it is, since {quote(origin)} is gone, being deleted or cut off")
    elif not incoming and state == "Absent":
        seen = snapshot.knows(resource, ancestors)
        waiting |= set() if seen else {namespace}
        notes.append(f"No ancestor {'' if seen else 'that you may read '}has a source of this name")
    with attempting(f"read the events of {subject}"):
        errors, unheard = await _errors(client, snapshot, forest, resource, name, waiting)
    # A tenant may not be able to read the source, and so to tell that the copy is behind.
    may_fail = state == "Copy" or (state == "Source" and bool(ancestors) and not snapshot.knows(resource, ancestors))
    if may_fail and namespace not in waiting and not any(each.reason == ARRIVED for each in incoming):
        for each in (await failing_copies(client, [namespace])).get(namespace, ()):
            if (each["kind"], each["name"]) == (resource.kind, name):
                errors.insert(0, {"namespace": namespace, "message": each["message"]})

    matter = {resource.name, NAMESPACES.name} | (
        set() if is_enforced(resource) else {NAMESPACE_POLICIES.name, CLUSTER_POLICIES.name}
    )
    gaps = [*([] if told else [NO_FLAGS]), *unseen([*(key for key in read.unread if key[0] in matter), *unheard])]
    gaps += [] if mode else [f"the mode of {resource.name}. Assumed: {Mode.PROPAGATE}"]
    document = {
        "kind": resource.kind,
        "group": resource.group,
        "namespace": namespace,
        "name": name,
        "mode": mode,
        "state": state,
        "origin": origin,
        "enforcedIn": enforcers,
        "sources": [each._asdict() for each in incoming],
        "destinations": [each._asdict() for each in outgoing],
        "notes": notes,
        "errors": errors,
        "unseen": gaps,
    }
    lines = [
        f"{subject} {_STATES[state].format(origin=quote(origin))}",
        *notes,
        *section("Sources above", [_line(each.origin, each) for each in incoming]),
        *section("Descendants", descendant_lines(outgoing)),
        *(["The namespace has no descendants to copy it to"] if descendants and not outgoing else []),
        *section("Errors", [f"{each['namespace']}: {each['message']}" for each in errors]),
        *section("Not seen", gaps),
    ]
    report(output, document, lines)


def _state(resource: Resource, item: Json | None) -> tuple[str, str]:
    if not item:
        return "Absent", ""
    labels = item["metadata"].get("labels") or {}
    if keys.INHERITED_FROM in labels:
        return "Copy", labels[keys.INHERITED_FROM]
    if keeper := kept_by(resource, item["metadata"]):
        return keeper.reason, keeper.keeper_of(item["metadata"])
    return "Generated" if keys.GENERATED_QUOTA in labels else "Source", ""


def _notes(
    provenance: Provenance, snapshot: Snapshot, resource: Resource, namespace: str, mode: Mode | None
) -> list[str]:
    state = "is halted" if provenance.forest.lineage(namespace).halt else "has copies that may be held"
    notes = [f"The namespace {state}: {halt}"] if (halt := provenance.halt(namespace)) else []
    if homes := provenance.unheeded_rules(namespace):
        why = "their authors are not known to have had permission to patch that kind"
        notes.append(f"The propagation rules in {quote_all(homes)} do not apply to {resource.name}, since {why}")
    if mode and not mode.propagates:
        notes.append(f"The mode of {resource.name} is {mode}, so none is copied")
    # The controller says here when it cannot follow a kind at all.
    conditions = (snapshot.config.status.get("conditions") if snapshot.config else None) or ()
    return notes + [each["message"] for each in conditions if quote(resource.name) in each["message"]]


def _line(place: str, verdict: Verdict) -> str:
    return f"{place} ({verdict.reason}): {verdict.message}"


def descendant_lines(verdicts: list[Verdict]) -> list[str]:
    alike = grouped((each._replace(namespace=""), each.namespace) for each in verdicts)
    return [_line(place, verdict) for verdict, names in alike.items() for place in folded(names, "namespaces")]


async def _errors(
    client: Client, snapshot: Snapshot, forest: Forest, resource: Resource, name: str, namespaces: set[str]
) -> tuple[list[Json], list[tuple[str, str]]]:
    """Give the latest error for each pending copy, and the namespaces whose Events could not be read."""
    errors, unheard = [], []
    fields = f"{FAILURE_EVENTS},involvedObject.kind={resource.kind}"

    async def read(namespace: str) -> None:
        events, allowed = await if_allowed(client.list(EVENTS, Query(namespace, fields=fields)))
        if not allowed:
            unheard.append((EVENTS.name, namespace))
        about = [event for event in events or () if event["involvedObject"].get("name") == name]
        message = max(about, key=lambda event: event.get("lastTimestamp") or "")["message"] if about else ""
        # Events expire, while an anchor's condition lasts as long as the failure.
        state = readiness(snapshot.get(ANCHORS, namespace, forest.owner(namespace)))
        if f"{resource.kind} {quote(name)}" in state.message or state.reason == "QuotaFailed":
            message = state.message
        if message:
            errors.append({"namespace": namespace, "message": message})

    await for_each(read, namespaces)
    return sorted(errors, key=lambda each: each["namespace"]), unheard
