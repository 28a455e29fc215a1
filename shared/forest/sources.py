"""Sources, and the one answer to "does this source reach that namespace?"."""

import copy
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

from shared.api import keys, unpropagated
from shared.api.models import Mode
from shared.api.resource import SERVICE_ACCOUNTS, Json, Resource
from shared.forest import selectors
from shared.forest.content import Content
from shared.forest.index import Index
from shared.forest.metadata import wanted_metadata
from shared.forest.rules import Rules
from shared.forest.selectors import Selection
from shared.forest.tree import Forest, Lineage


class Reach(NamedTuple):
    """All that a source's metadata says about where it goes."""

    selection: Selection = Selection()
    finalizers: tuple[str, ...] = ()
    error: str = ""

    def possible(self, mode: Mode) -> bool:
        if self.selection.nowhere or self.finalizers or self.error:
            return False
        return mode is Mode.PROPAGATE or (mode is Mode.ALLOW_PROPAGATE and self.selection.opts_in)


_EVERYWHERE = Reach()


def reach_of(resource: Resource, metadata: Json, rules: Rules) -> Reach:
    labels, annotations = metadata.get("labels") or {}, metadata.get("annotations") or {}
    finalizers = tuple(f for f in metadata.get("finalizers") or () if f not in unpropagated.HARMLESS_FINALIZERS)
    try:
        selection = selectors.parse(annotations)
    except selectors.SelectorError as error:
        return Reach(finalizers=finalizers, error=str(error))
    if (
        keys.OPENSHIFT_DESCRIPTION in annotations
        or (resource.name == "configmaps" and metadata.get("name") in unpropagated.CONFIG_MAP_NAMES)
        or keys.SIDECAR in labels
        or not rules.nopropagation_labels.isdisjoint(labels.items())
    ):
        selection = Selection(nowhere=True)
    reach = Reach(selection, finalizers)
    return _EVERYWHERE if reach == _EVERYWHERE else reach


@dataclass(slots=True)
class Source:
    uid: str
    version: str
    reach: Reach
    terminating: bool = False
    content: Content | None = None  # Fetched only when it matters. Until then it is unknown, not absent.

    @classmethod
    def read(cls, resource: Resource, item: Json, rules: Rules) -> Self:
        metadata = item["metadata"]
        reach = reach_of(resource, metadata, rules)
        return cls(metadata.get("uid", ""), metadata.get("resourceVersion", ""), reach, "deletionTimestamp" in metadata)

    def reaches(self, mode: Mode, labels: Mapping[str, str]) -> bool:
        """Say whether this source goes to a descendant that has these labels."""
        if not self.reach.possible(mode) or (self.content and self.content.barred):
            return False
        return all(requirement.met_by(labels) for requirement in self.reach.selection.requirements)


class Destination(NamedTuple):
    name: str
    ancestors: list[str]  # From the root down.
    labels: Mapping[str, str]

    @classmethod
    def of(cls, forest: Forest, lineage: Lineage) -> Self:
        """Judge a namespace by the labels that it should have, so that no copy waits or wavers while they are set."""
        name = lineage.names[0]
        return cls(name, lineage.names[:0:-1], wanted_metadata(forest, forest.namespaces[name], lineage).labels)


class Sources:
    """The sources of one kind."""

    def __init__(self, resource: Resource, mode: Mode) -> None:
        self.resource = resource
        self.mode = mode
        self.by_namespace: dict[str, dict[str, Source]] = {}
        self._holders = Index()

    def get(self, namespace: str, name: str) -> Source | None:
        held = self.by_namespace.get(namespace)
        return held.get(name) if held else None

    def put(self, namespace: str, name: str, source: Source | None) -> None:
        held = self.by_namespace.setdefault(namespace, {})
        if source is None:
            held.pop(name, None)
            self._holders.discard(name, namespace)
        # A terminating source keeps the effect that it had.
        elif not (source.terminating and name in held and held[name].uid == source.uid):
            held[name] = source
            self._holders.add(name, namespace)
        if not held:
            del self.by_namespace[namespace]

    def holders(self, name: str) -> Collection[str]:
        """Give the namespaces that have a source of this name."""
        return self._holders[name]

    def contested(self) -> set[str]:
        """Give the namespaces that share a source's name with another, where either could propagate."""
        found: set[str] = set()
        for name in self._holders:
            holders = self._holders[name]
            if len(holders) > 1 and any(self.by_namespace[each][name].reach.possible(self.mode) for each in holders):
                found.update(holders)
        return found

    def in_mode(self, mode: Mode) -> "Sources":
        """Give a view of the same sources under another mode."""
        view = copy.copy(self)
        view.mode = mode
        return view

    def winner(self, destination: Destination, name: str) -> tuple[str, Source] | None:
        """Give the source, with its namespace, that a destination should hold a copy of: the highest to reach it."""
        for ancestor in destination.ancestors:
            source = self.get(ancestor, name)
            if source and source.reaches(self.mode, destination.labels):
                return ancestor, source
        return None


class Clash(NamedTuple):
    """A user's own object, which a source from above would overwrite."""

    kind: str
    name: str
    namespace: str
    origin: str


def clashes(forest: Forest, kinds: Collection[Sources], namespaces: Iterable[str]) -> Iterator[Clash]:
    """Find the endangered objects in these namespaces. A halt only postpones the harm, so it makes no difference."""
    for namespace in namespaces:
        destination = None
        for sources in kinds:
            for name, own in sources.by_namespace.get(namespace, {}).items():
                if len(sources.holders(name)) < 2 or not forest.exists(namespace):
                    continue
                destination = destination or Destination.of(forest, forest.lineage(namespace))
                winner = sources.winner(destination, name)
                if winner and not _is_untouched_default(sources.resource, name, own):
                    yield Clash(sources.resource.name, name, namespace, winner[0])


def endangered(forest: Forest, sources: Sources, origin: str, name: str, old: Source | None, new: Source) -> list[str]:
    """Give the descendants whose own object would be overwritten if the source in `origin` became `new`."""
    victims = []
    for holder in sorted(sources.holders(name)):
        lineage, own = forest.lineage(holder), sources.by_namespace[holder][name]
        if origin in lineage.names[1:] and not _is_untouched_default(sources.resource, name, own):
            labels = Destination.of(forest, lineage).labels
            if new.reaches(sources.mode, labels) and not (old and old.reaches(sources.mode, labels)):
                victims.append(holder)
    return victims


def is_default_account(resource: Resource, name: str) -> bool:
    return resource.name == SERVICE_ACCOUNTS.name and name == "default"


def _is_untouched_default(resource: Resource, name: str, source: Source) -> bool:
    """Kubernetes puts this account in every namespace, and nothing is lost with it until somebody edits it."""
    if not is_default_account(resource, name) or not source.content:
        return False
    metadata = source.content.projection["metadata"]
    bare = source.content.projection.keys() == {"metadata"} and not metadata["annotations"]
    return bare and metadata["labels"].keys() <= {keys.APP_MANAGED_BY}
