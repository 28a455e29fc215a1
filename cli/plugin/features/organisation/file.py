"""Reads an organisation from its file, with every check that needs no cluster, and writes one as a file."""

import sys
from dataclasses import dataclass, field
from pathlib import Path

import click

from cli.plugin.features.organisation.model import Address, Node, Organisation
from cli.plugin.features.organisation.schema import TYPE_META, convert
from cli.plugin.features.organisation.syntax import MOST_BYTES, FileError, Mistake, Value, dump, line_of, load
from cli.plugin.parts.feature_list import PARTS, SETTINGS
from cli.plugin.parts.part import Part
from cli.plugin.render.grouping import grouped
from shared.api import keys
from shared.api.names import is_dns_label, is_label_value, is_qualified_name, quote
from shared.api.resource import Json

MOST_LEVELS = 100
_NAME_RULE = "use up to 63 lower-case letters, digits and inner '-'"


@dataclass
class File(Organisation):
    source: str = ""
    stated: set[Part] = field(default_factory=set)  # The cluster-wide kinds that have a key in it.
    places: dict[str | Address, tuple[int, Value]] = field(default_factory=dict)  # The key's line, and the value.

    @property
    def levels(self) -> dict[str, int]:
        """Give how deep in the file each namespace lies. The cluster, with the empty name, is above the tops."""
        levels = {"": -1}
        for name, node in self.nodes.items():
            levels[name] = levels.get(node.parent, -1) + 1
        return levels

    def mistake(self, subject: str | Address, problem: str, within: str = "") -> Mistake:
        line, value = self.places[subject]
        return Mistake(line_of(value, within) if within else line, problem)


def read_path(path: str) -> File:
    source = "<stdin>" if path == "-" else path
    try:
        with sys.stdin.buffer if path == "-" else Path(path).open("rb") as stream:
            data = stream.read(MOST_BYTES + 1)
    except OSError as error:
        raise click.ClickException(f"cannot read {quote(source)}: {error.strerror}") from None
    return read(data, source)


def read(data: bytes, source: str) -> File:
    value, mistakes = load(data, source), list[Mistake]()
    document = convert(value, mistakes)
    if not mistakes:
        reader = _Reader(File(is_whole=document.get("wholeCluster", False), source=source), mistakes)
        reader.objects("", document, value)
        reader.namespaces("", document["namespaces"], value.content["namespaces"][1], 1)
        reader.check_tops()
    if mistakes:
        raise FileError(source, mistakes)
    return reader.file


class _Reader:
    def __init__(self, file: File, mistakes: list[Mistake]) -> None:
        self.file = file
        self._mistakes = mistakes
        self._tops: list[Node] = []

    def namespaces(self, above: str, entries: dict[str, Json], value: Value, level: int) -> None:
        file = self.file
        for name, entry in entries.items():
            key, inner = value.content[name]
            if name in file.nodes:
                why = f"first on line {file.places[name][0]}, and names are unique across the cluster"
                self._mistakes.append(Mistake(key.line, f"the namespace {quote(name)} is given twice, {why}"))
                continue
            file.places[name] = key.line, inner
            if level > MOST_LEVELS:
                self._fail(name, f"namespaces are nested more than {MOST_LEVELS} levels deep")
                return
            file.nodes[name] = node = _node(name, above or entry.get("parent", ""), entry)
            self._check_node(node, entry, above)
            self.objects(name, entry, inner)
            if "children" in entry:
                self.namespaces(name, entry["children"], inner.content["children"][1], level + 1)

    def objects(self, namespace: str, holder: Json, value: Value) -> None:
        for part in PARTS:
            if part.key not in holder or part.resource.namespaced != bool(namespace):
                continue
            self.file.stated.update([] if namespace else [part])
            key, inner = value.content[part.key]
            for name, entry in ({part.only_name: holder[part.key]} if part.only_name else holder[part.key]).items():
                own_key, own = (key, inner) if part.only_name else inner.content[name]
                address = Address(part, namespace, name)
                self.file.objects[address], self.file.places[address] = entry, (own_key.line, own)
                if not part.is_name(name):
                    self._fail(address, f"{quote(name)} cannot be the name of a {part.resource.kind}")
                for within, problem in part.faults(namespace, entry):
                    self._fail(address, f"{address}: {within[1:]}{': ' if within else ''}{problem}", within)

    def check_tops(self) -> None:
        for node in self._tops:
            if node.parent in self.file.nodes:
                self._fail(node.name, f"{quote(node.parent)} is in this file, so put this in its children", ".parent")

    def _check_node(self, node: Node, entry: Json, above: str) -> None:
        name = node.name
        if not is_dns_label(name):
            self._fail(name, f"{quote(name)} cannot be the name of a namespace: {_NAME_RULE}")
        if "parent" in entry:
            self._tops += [] if above else [node]
            if above or not is_dns_label(node.parent):
                self._fail(name, "only a namespace at the top has this key" if above else _NAME_RULE, ".parent")
        if not node.parent and entry.get("full") is False:
            self._fail(name, "a root cannot be a subnamespace; give it a parent", ".full")
        if node.is_full:
            barred = ["anchor", "retain", *(each.key for each in SETTINGS if not each.on_full)]
        else:
            on_anchor = ["labels", "annotations", "retain", *(each.key for each in SETTINGS)]
            barred = ["ownLabels", *([] if node.has_anchor else on_anchor)]
        for key in filter(entry.__contains__, barred):
            what = "full namespace" if node.is_full else "subnamespace" + ("" if node.has_anchor else " with no anchor")
            self._fail(name, f"{quote(name)} is a {what}, so it cannot have {quote(key)}", f".{key}")
        for held in ("labels", "annotations", "ownLabels"):
            for key, text in entry.get(held, {}).items():
                if not is_qualified_name(key) or not keys.is_inheritable(key):
                    self._fail(name, f"{quote(key)} is not a key that you can set", f".{held}.{key}")
                elif held != "annotations" and not is_label_value(text):
                    advice = "use up to 63 letters, digits, '-', '_' and '.'"
                    self._fail(name, f"{quote(text)} cannot be a label's value: {advice}", f".{held}.{key}")
        for setting in (each for each in SETTINGS if each.key in node.settings):
            try:
                setting.meaning(node.settings[setting.key])
            except ValueError as error:
                self._fail(name, f"{setting.key}: {error}", f".{setting.key}")

    def _fail(self, subject: str | Address, problem: str, within: str = "") -> None:
        self._mistakes.append(self.file.mistake(subject, problem, within))


def _node(name: str, parent: str, entry: Json) -> Node:
    is_full = entry.get("full", False) or not parent
    stated = (each for each in SETTINGS if entry.get(each.key, []) != [])
    return Node(
        name,
        parent,
        is_full,
        not is_full and entry.get("anchor", True),
        entry.get("labels", {}),
        entry.get("annotations", {}),
        entry.get("ownLabels", {}),
        entry.get("cascade", False),
        entry.get("retain", False),
        {each.key: ",".join(entry[each.key]) if each.names else entry[each.key] for each in stated},
    )


def write(organisation: Organisation, tops: list[str]) -> str:
    """Give the file for these subtrees, in an order that does not depend on the cluster's."""
    held, at_top = grouped((address.namespace, address) for address in organisation.objects), set(tops)

    def objects(namespace: str) -> Json:
        found: Json = {}
        for address in sorted(held.get(namespace, ()), key=lambda each: (PARTS.index(each.part), each.name)):
            part, entry = address.part, organisation.objects[address]
            if not part.holds_secrets(entry):
                found[part.key] = entry if part.only_name else found.get(part.key, {}) | {address.name: entry}
        return found

    def namespaces(names: list[str], level: int) -> Json:
        if names and level > MOST_LEVELS:
            raise click.ClickException(f"a file holds at most {MOST_LEVELS} levels; export {quote(names[0])} by itself")
        entries = {}
        for name in sorted(names):
            children = namespaces(
                [each for each in organisation.children.get(name, ()) if each not in at_top], level + 1
            )
            entry = _entry(organisation.nodes[name], is_top=level == 1) | objects(name)
            entries[name] = entry | {"children": children} if children else entry
        return entries

    whole = {"wholeCluster": True} | objects("") if organisation.is_whole else {}
    listed = {"namespaces", "children", *(each.key for each in PARTS if not each.resource.namespaced)}
    return dump(TYPE_META | whole | {"namespaces": namespaces(tops, 1)}, listed)


def _entry(node: Node, *, is_top: bool) -> Json:
    entry: Json = {
        "parent": is_top and node.parent,
        "full": node.is_full and bool(node.parent),
        "labels": dict(sorted(node.labels.items())),
        "annotations": dict(sorted(node.annotations.items())),
        "ownLabels": dict(sorted(node.own_labels.items())),
        "cascade": node.cascade,
        "retain": node.retain,
    }
    for setting in SETTINGS:
        text = node.settings.get(setting.key, "")
        entry[setting.key] = names_in(text) if setting.names else text
    stated = {key: value for key, value in entry.items() if value}
    return stated if node.is_full or node.has_anchor else stated | {"anchor": False}


def names_in(text: str) -> list[str]:
    return [name for each in text.split(",") if (name := each.strip())]
