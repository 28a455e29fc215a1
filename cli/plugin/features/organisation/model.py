"""An organisation, whether a file describes it or a cluster has it."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from cli.plugin.parts.part import Part
from cli.plugin.render.grouping import grouped
from shared.api.lifetimes import FOREVER, ttl_in
from shared.api.names import quote
from shared.api.resource import Json


class Node(NamedTuple):
    """A namespace."""

    name: str
    parent: str = ""
    is_full: bool = True
    has_anchor: bool = False  # False for a subnamespace too, if its anchor is missing or is not the file's business.
    labels: Mapping[str, str] = {}
    annotations: Mapping[str, str] = {}
    own_labels: Mapping[str, str] = {}
    cascade: bool = False
    retain: bool = False
    settings: Mapping[str, str] = {}  # The text of each Setting's annotation, by its key in the file.

    @property
    def expires(self) -> bool:
        with suppress(ValueError):  # What the cluster has may be unreadable, and is then no lifetime.
            return "ttl" in self.settings and ttl_in(self.settings["ttl"]) != FOREVER
        return False


class Address(NamedTuple):
    part: Part
    namespace: str  # Empty for a cluster-wide object.
    name: str

    def __str__(self) -> str:
        return f"{self.part.resource.kind} {quote('/'.join(filter(None, (self.namespace, self.name))))}"


@dataclass
class Organisation:
    nodes: dict[str, Node] = field(default_factory=dict)
    objects: dict[Address, Json] = field(default_factory=dict)  # The entry of each.
    is_whole: bool = False  # It is all that the cluster has.

    @cached_property
    def children(self) -> dict[str, list[str]]:
        return grouped((node.parent, name) for name, node in self.nodes.items())

    @property
    def tops(self) -> list[str]:
        return [name for name, node in self.nodes.items() if node.parent not in self.nodes]

    def subtrees(self, tops: Iterable[str]) -> Iterator[str]:
        """Give these namespaces and their descendants, each once."""
        seen = set(found := list(dict.fromkeys(tops)))
        for name in found:
            yield name
            found += [child for child in self.children.get(name, ()) if child not in seen]
            seen.update(self.children.get(name, ()))

    def lineage(self, name: str) -> list[str]:
        """Give a namespace and then its ancestors, ending with the first that is not described here."""
        names = {name: None}
        while name in self.nodes and (name := self.nodes[name].parent) and name not in names:
            names[name] = None
        return list(names)
