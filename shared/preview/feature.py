"""How a feature joins the preview. List it in feature_list.py."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from shared.api.resource import Json, Resource
from shared.forest.tree import Forest
from shared.preview.changes import Change
from shared.preview.snapshot import Place, Snapshot


class Planned(NamedTuple):
    """The hierarchy once the core's plan has been applied to it."""

    snapshot: Snapshot
    forest: Forest
    names: list[str]  # The namespaces to plan for.
    has_quotas: bool


# Given the ancestors whose objects may not be read, and every lineage, infers those objects from their descendants.
Infer = Callable[[Snapshot, set[str], Mapping[str, list[str]]], dict[Place, Json]]


class Feature(NamedTuple):
    plan: Callable[[Planned], Iterator[Change]]
    reads: tuple[Resource, ...] = ()  # Namespaced kinds that the snapshot must hold.
    infers: tuple[tuple[Resource, Infer], ...] = ()
    reads_for: Callable[[Snapshot], Iterable[Resource]] = lambda _: ()  # More kinds, given the claimants.
