"""`set` and `describe`."""

import sys
from datetime import UTC, datetime
from functools import partial

from cli.plugin.render.layout import describe_events, describe_hierarchy, hierarchy_document
from cli.plugin.render.lifetimes import describe_fate, fate_of
from cli.plugin.render.terminal import say
from cli.plugin.runtime.output import report
from cli.plugin.runtime.session import Session, attempting, edit, require_namespace
from shared.api.keys import EVENT_COMPONENT, HIERARCHY_NAME
from shared.api.markers import is_anchor_marker
from shared.api.names import quote
from shared.api.resource import ANCHORS, EVENTS, HIERARCHIES, Json
from shared.kube.client import Client, Query


def apply_settings(spec: Json, name: str, *, parent: str | None, cascade: bool | None) -> list[str]:
    """Change `spec`, and say what changed. None leaves a property alone, and an empty `parent` makes a root."""
    lines, changed = [], 0
    if parent is not None:
        old = spec.get("parent", "")
        lines.append(_parent_line(name, old, parent))
        if parent != old:
            changed += 1
            _store(spec, "parent", parent)
    if cascade is not None:
        if cascade == spec.get("allowCascadingDeletion", False):
            lines.append(f"Cascading deletion is already {'allowed' if cascade else 'forbidden'} on {name}")
        else:
            changed += 1
            _store(spec, "allowCascadingDeletion", cascade)
            lines.append(f"{'Allowed' if cascade else 'Forbade'} cascading deletion on {name}")
    if not changed:
        return [*lines, "No changes made"]
    return [*lines, f"Updated {changed} {'property' if changed == 1 else 'properties'} of {name}"]


def _parent_line(name: str, old: str, new: str) -> str:
    if new == old:
        return f"The parent of {name} is already {new}" if new else f"{name} is already a root"
    if not new:
        return f"Made {name} a root; its parent was {old}"
    return f"Changed the parent of {name} from {old} to {new}" if old else f"Set the parent of {name} to {new}"


def _store(spec: Json, key: str, value: str | bool) -> None:
    if value:
        spec[key] = value
    else:
        del spec[key]


async def update(
    client: Client, name: str, *, parent: str | None, cascade: bool | None, dry_run: bool = False
) -> list[str]:
    await require_namespace(client, name)
    change = partial(apply_settings, name=name, parent=parent, cascade=cascade)
    with attempting(f"update the hierarchy of {quote(name)}"):
        return await edit(client, HIERARCHIES, HIERARCHY_NAME, name, change, dry_run=dry_run)


async def set_(session: Session, name: str, *, parent: str | None, cascade: bool | None) -> None:
    say(*await update(session.client, name, parent=parent, cascade=cascade))


async def describe(session: Session, name: str, output: str) -> None:
    client = session.client
    fate = fate_of(await require_namespace(client, name))
    with attempting(f"read the hierarchy of {quote(name)}"):
        hierarchy = await client.find(HIERARCHIES, HIERARCHY_NAME, name)
        anchors = await client.find_all(ANCHORS, Query(name))  # Subnamespaces outlive the anchors' CRD.
    anchors = [each for each in anchors if not is_anchor_marker(each)]
    fold = sys.stdout.isatty()  # Scripts parse HNC's layout.
    if not output:
        say(*describe_hierarchy(name, hierarchy or {}, anchors, fold=fold), *describe_fate(fate))
    with attempting(f"read the events in {quote(name)}"):
        events = await client.list(EVENTS, Query(name, fields=f"source={EVENT_COMPONENT}"))
    document = hierarchy_document(name, hierarchy or {}, anchors) | fate | {"events": events}
    report(output, document, ["", *describe_events(name, events, datetime.now(UTC), fold=fold)])
