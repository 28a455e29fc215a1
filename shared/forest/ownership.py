"""Who claims an object's kind, namespace and name, and who gets it when several want it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import IntEnum, auto
from typing import Any, ClassVar, Self, TypeVar

from shared.api import keys
from shared.api.names import quote
from shared.api.resource import Json, Resource
from shared.forest.tree import Forest, Lineage

ANY_NAME = ""


class Rank(IntEnum):
    """The order in which a name is given. A namespace's own object is replaced only where somebody asks for that.

    A tenant can make copies and accept shares, so neither may displace what an operator has put there.
    """

    OWN = auto()
    BASELINE = auto()
    PROFILE = auto()
    COPY = auto()
    SHARE = auto()

    @property
    def word(self) -> str:
        """The value of the label `KEPT_BY`."""
        return self.name.lower()


def kind_key(resource: Resource) -> str:
    """Name a kind as a manifest does, in a way that holds across versions."""
    return f"{resource.kind}.{resource.group}" if resource.group else resource.kind


def asks_to_propagate(metadata: Json) -> bool:
    annotations = metadata.get("annotations") or {}
    return any(annotations.get(key) for key in (keys.ALL, keys.SELECT, keys.TREE_SELECT, keys.ENFORCE))


class Claimant(ABC):
    """A policy object, such as a BaselineBinding, that keeps objects of its own in other namespaces.

    The core watches and reads each kind in `CLAIMANTS`, and never treats what one keeps as a source.
    """

    kind: ClassVar[Resource]
    rank: ClassVar[Rank]
    reason: ClassVar[str]  # The word by which `explain` says that it has displaced a copy.
    label: ClassVar[str] = keys.KEPT_BY  # On everything that it keeps.
    generates: ClassVar[tuple[Resource, ...]] = ()  # The kinds that it keeps, unless those can be any.

    name: str
    uid: str
    version: str
    status: Json
    namespace: str = ""

    @classmethod
    @abstractmethod
    def read(cls, item: Json) -> Self: ...

    @abstractmethod
    def names(self) -> Iterable[tuple[str, str]]:
        """Give each `kind_key` and name that it may claim somewhere. A name that varies is `ANY_NAME`."""

    @abstractmethod
    def claims(self, forest: Forest, resource: Resource, namespace: str, name: str) -> bool:
        """Say whether this object is its own, or is due to be."""

    @classmethod
    def keeps(cls, resource: Resource, metadata: Json) -> bool:
        """Say, from an object's metadata alone, whether a claimant of this kind keeps it from being a source."""
        return (metadata.get("labels") or {}).get(keys.KEPT_BY) == cls.rank.word and not asks_to_propagate(metadata)

    @classmethod
    def keeper_of(cls, metadata: Json) -> str:
        """Give the `key` of the claimant that keeps an object."""
        return str((metadata.get("annotations") or {}).get(keys.KEEPER, ""))

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    def restricts(self, forest: Forest, lineage: Lineage) -> bool:
        """Say whether, under Strict isolation, a namespace may leave its scope only with the right to update it."""
        return False

    def reserves(self, namespace: str) -> str:
        """Say how it refers to a namespace by name, which a tenant then may not take, or give nothing."""
        return ""

    def offers_label(self, key: str) -> bool:
        """Say whether a namespace's name or labels, which a tenant may choose, can get it this label or its value."""
        return False

    def __str__(self) -> str:
        return f"{self.kind.kind} {quote(self.key)}"


C = TypeVar("C", bound=Claimant)


class Claims:
    """All claimants, indexed by the names that they may claim."""

    def __init__(
        self, claimants: Iterable[Claimant] = (), epoch: Callable[[Resource], str | None] = lambda _: None
    ) -> None:
        # Stands for a kind's present CRD, and tells a claimant that was deleted from one that was lost with its CRD.
        # It is empty if there is none, and None where that is not known.
        self.epoch = epoch
        self._by_kind: dict[type[Claimant], dict[str, Any]] = {}
        self._by_name: dict[tuple[str, str], dict[tuple[Rank, str], Claimant]] = {}
        for each in claimants:
            self.put(None, each)

    def __iter__(self) -> Iterator[Claimant]:
        return (each for held in self._by_kind.values() for each in held.values())

    def of(self, kind: type[C]) -> Mapping[str, C]:
        return self._by_kind.get(kind, {})

    def offers_label(self, key: str) -> bool:
        kinds = (held for kind, held in self._by_kind.items() if kind.offers_label is not Claimant.offers_label)
        return any(each.offers_label(key) for held in kinds for each in held.values())

    def put(self, old: Claimant | None, new: Claimant | None) -> None:
        if old:
            del self._by_kind[type(old)][old.key]
            for name in set(old.names()):
                del self._by_name[name][old.rank, old.key]
                if not self._by_name[name]:
                    del self._by_name[name]
        if new:
            self._by_kind.setdefault(type(new), {})[new.key] = new
            for name in new.names():
                self._by_name.setdefault(name, {})[new.rank, new.key] = new

    def first(
        self, forest: Forest, resource: Resource, namespace: str, name: str, before: Rank = Rank.COPY
    ) -> Claimant | None:
        """Give the claimant that gets a name ahead of this rank. Within one rank, their keys decide."""
        if not self._by_name:
            return None
        kind = kind_key(resource)
        found = [each for key in (name, ANY_NAME) for each in self._by_name.get((kind, key), {}).values()]
        ahead = sorted((each for each in found if each.rank < before), key=lambda each: (each.rank, each.key))
        return next((each for each in ahead if each.claims(forest, resource, namespace, name)), None)
