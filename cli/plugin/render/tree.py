"""Draws trees. Nothing here does I/O or recurses, and status is not trusted to be free of loops."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from cli.plugin.render import drawing
from cli.plugin.render.layout import condition_line
from cli.plugin.render.lifetimes import fate_of, in_words
from shared.api.keys import ANCESTRY, SUBNAMESPACE_OF
from shared.api.names import quote_all
from shared.api.resource import Json
from shared.forest.ancestry import read_ancestry

_FAILING = "CopiesFailing"
_INDENT = len("├── ")


class Node(NamedTuple):
    parent: str = ""
    children: tuple[str, ...] = ()
    subnamespace: bool = False
    in_cycle: bool = False
    conditions: tuple[str, ...] = ()
    reported: tuple[Json, ...] = ()  # The same conditions, as they are stored.
    wards: tuple[str, ...] = ()  # Orphans whose nearest living ancestor this is.
    undrawn: int = 0  # How many of its children are below the depth that was asked for.
    failures: tuple[Json, ...] = ()  # The copies that cannot be written or removed there.
    fate: Json | None = None  # When it expires, or until when it is set aside.
    metadata: Mapping[str, Any] = MappingProxyType({})  # The Namespace's.


class Overlay(NamedTuple):
    """What a feature adds to the drawing."""

    beside: Mapping[str, Sequence[str]]  # Lines of text, by namespace.
    fields: Mapping[str, Json]  # For -o json, by namespace.
    notes: Sequence[str]


def node_of(namespace: Json, hierarchy: Json | None) -> Node:
    spec, status = ((hierarchy or {}).get(part) or {} for part in ("spec", "status"))
    conditions = status.get("conditions") or []
    return Node(
        parent=spec.get("parent", ""),
        children=tuple(status.get("children") or ()),
        subnamespace=SUBNAMESPACE_OF in (namespace["metadata"].get("annotations") or {}),
        in_cycle=any(condition["reason"] == "InCycle" for condition in conditions),
        conditions=tuple(map(condition_line, conditions)),
        reported=tuple(conditions),
        fate=fate_of(namespace) or None,
        metadata=namespace["metadata"],
    )


def with_wards(nodes: Mapping[str, Node], namespaces: Mapping[str, Json]) -> dict[str, Node]:
    """Place each orphan below its nearest remaining ancestor, whose limits still apply to it."""
    placed = dict(nodes)
    uids = {name: item["metadata"].get("uid") for name, item in namespaces.items()}
    for name in sorted(name for name, node in nodes.items() if node.parent and node.parent not in namespaces):
        record = (namespaces[name]["metadata"].get("annotations") or {}).get(ANCESTRY, "")
        living = [each.name for each in read_ancestry(name, record) or () if uids.get(each.name) == each.uid]
        if living and any(each["reason"] == "ParentMissing" for each in nodes[name].reported):
            placed[living[-1]] = placed[living[-1]]._replace(wards=(*placed[living[-1]].wards, name))
    return placed


def to_depth(nodes: Mapping[str, Node], tops: Iterable[str], depth: int) -> dict[str, Node]:
    """Keep the namespaces that are at most `depth` levels below one of `tops`."""
    kept = {name for top in tops for branch, name in _walk(nodes, top) if len(branch) <= depth * _INDENT}
    return {
        name: nodes[name]._replace(undrawn=len({*nodes[name].children, *nodes[name].wards} - kept)) for name in kept
    }


def with_failures(node: Node, failures: Sequence[Json]) -> Node:
    """Give a footnote that leaves out the namespace and the error, so that one serves every namespace with these."""
    names = quote_all(sorted(f"{each['kind']}/{each['name']}" for each in failures), 3)
    footnote = f"{_FAILING} (CannotUpdateObject): {names}; see the Events in `kubectl hns describe NAMESPACE`"
    return node._replace(conditions=(*node.conditions, footnote), failures=tuple(failures))


def roots(nodes: Mapping[str, Node]) -> list[str]:
    """Choose the tops from which every namespace is drawn: true roots, cycle members and orphans."""
    listed = {child for node in nodes.values() for child in node.children}
    tops = {name for name, node in nodes.items() if not node.parent or node.in_cycle or name not in listed}
    drawn = set(members(nodes, tops))
    for name in sorted(nodes):
        if name not in drawn:  # In or below a cycle that the controller has yet to report.
            tops.add(name)
            drawn.update(below for _, below in _walk(nodes, name))
    return sorted(tops)


def members(nodes: Mapping[str, Node], tops: Iterable[str]) -> list[str]:
    """Name each namespace that is drawn from `tops`, once."""
    return list(dict.fromkeys(name for top in tops for _, name in _walk(nodes, top)))


def draw(
    nodes: Mapping[str, Node], tops: Iterable[str], beside: Mapping[str, Sequence[str]] | None = None
) -> list[str]:
    """Draw the subtree of each of `tops`, with any lines `beside` a namespace, then the legend and the footnotes."""
    rows, marked = [], False
    footnotes: dict[str, int] = {}
    for top in tops:
        for branch, name in _walk(nodes, top):
            mark = "[s] " if branch and nodes[name].subnamespace else ""
            marked = marked or bool(mark)
            numbers = sorted({footnotes.setdefault(text, len(footnotes) + 1) for text in nodes[name].conditions})
            label = mark + name + (f" ({','.join(map(str, numbers))})" if numbers else "")
            label += f" [+{nodes[name].undrawn}]" if nodes[name].undrawn else ""
            rows.append((branch, label, _texts(nodes[name], (beside or {}).get(name, ()))))
    lines = _lay_out(rows)
    if marked:
        lines += ["", "[s] indicates subnamespaces"]
    if any(node.undrawn for node in nodes.values()):
        lines += ["", "[+N] indicates N children below --depth, whose conditions are not shown"]
    if footnotes:
        lines += ["", "Conditions:", *(f"{number}) {text}" for text, number in footnotes.items())]
    return lines


def graph(
    form: str, nodes: Mapping[str, Node], tops: Iterable[str], beside: Mapping[str, Sequence[str]] | None = None
) -> list[str]:
    """Draw the same as dot or Mermaid source. A dashed line leads to a subnamespace, and a cycle is drawn as one."""
    labels = {}
    for name in members(nodes, tops):
        notes = [each["reason"] for each in nodes[name].reported] + ([_FAILING] if nodes[name].failures else [])
        notes += [" ".join(text.split()) for text in _texts(nodes[name], (beside or {}).get(name, ()))]
        labels[name] = f"{name} ({'; '.join(notes)})" if notes else name
    edges = [
        drawing.Edge(nodes[name].parent, name, dashed=nodes[name].subnamespace)
        for name in labels
        if nodes[name].parent in labels
    ]
    return drawing.draw(form, labels, edges)


def document(nodes: Mapping[str, Node], tops: Sequence[str]) -> Json:
    """The list is flat and in the order drawn, so that neither depth nor a cycle troubles whoever reads it."""
    entries = [
        {
            "name": name,
            "parent": nodes[name].parent,
            "children": nodes[name].children,
            "subnamespace": nodes[name].subnamespace,
            "conditions": nodes[name].reported,
            "failingCopies": nodes[name].failures,
            **(nodes[name].fate or {}),
        }
        for name in members(nodes, tops)
    ]
    return {"roots": list(dict.fromkeys(tops)), "namespaces": entries}


def _texts(node: Node, beside: Sequence[str]) -> Sequence[str]:
    return [in_words(node.fate), *beside] if node.fate else beside


def _lay_out(rows: Sequence[tuple[str, str, Sequence[str]]]) -> list[str]:
    """Put the texts in one column. Where a namespace has several, the branches run on unbroken past them."""
    width = max((len(branch + label) for branch, label, _ in rows), default=0) + 2
    lines = []
    for position, (branch, label, texts) in enumerate(rows):
        lines.append((branch + label).ljust(width) + texts[0] if texts else branch + label)
        if len(texts) > 1:
            following = rows[position + 1][0] if position + 1 < len(rows) else ""
            stems = following.replace("├── ", "│").replace("└── ", "│")
            lines += [stems.ljust(width) + text for text in texts[1:]]
    return lines


def _walk(nodes: Mapping[str, Node], top: str) -> Iterator[tuple[str, str]]:
    """Give each namespace in the subtree once, depth first, with the branch that leads to it."""
    seen = {top}
    pending = [(top, "", "")]
    while pending:
        name, branch, indent = pending.pop()
        yield branch, name
        node = nodes[name]
        children = [
            child
            for child in dict.fromkeys(node.children + node.wards)
            if child in nodes and child not in seen and not (node.in_cycle and nodes[child].in_cycle)
        ]
        seen.update(children)
        for child in reversed(children):
            fork, stem = ("└── ", "    ") if child == children[-1] else ("├── ", "│   ")
            pending.append((child, indent + fork, indent + stem))
