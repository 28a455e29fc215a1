"""Sources, and the one answer to "does this source reach that namespace?"."""

import copy
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import lru_cache
from types import MappingProxyType
from typing import NamedTuple, Self

from shared.api import keys, unpropagated
from shared.api.feature_list import UNPROPAGATED_LABELS
from shared.api.models import Mode
from shared.api.resource import ROLE_BINDINGS, ROLES, SECRETS, SERVICE_ACCOUNTS, Json, Resource
from shared.forest.copies import accounts, selectors
from shared.forest.copies.content import Content
from shared.forest.copies.holds import Hold
from shared.forest.copies.packed import MOST_UNPACKED, PackedLabels, packed
from shared.forest.copies.selectors import Selection
from shared.forest.index import Index
from shared.forest.metadata.wanted import wanted_metadata
from shared.forest.policy.tree_rules import Ruling, TreeRules, is_enforced, ruling
from shared.forest.scope import Scope
from shared.forest.tree import Forest, Lineage

LIMITING_KINDS = frozenset({"resourcequotas", "limitranges", "networkpolicies.networking.k8s.io"})


class Stop(StrEnum):
    """What keeps a source from a namespace."""

    NOWHERE = "NeverPropagates"
    WITHDRAWN = "BeingDeleted"
    FINALIZER = "Finalizer"
    BAD_SELECTOR = "InvalidSelector"
    TREE_RULE = "TreeRule"
    RULE_UNKNOWN = "TreeRuleUnknown"
    MODE = "Mode"
    NOT_OPTED_IN = "NotOptedIn"
    TYPE = "Type"
    SELECTOR = "Selector"


class Reach(NamedTuple):
    """All that a source's metadata says about where it goes."""

    selection: Selection = Selection()
    finalizers: tuple[str, ...] = ()  # Those that keep it from new namespaces.
    error: str = ""
    labels: Mapping[str, str] = MappingProxyType({})  # What the rules of its tree select by.
    enforced: bool = False
    withdrawn: bool = False  # It has been deleted, and its copies do not wait for it to go.

    def possible(self, mode: Mode, ruled: Ruling = Ruling.AS_CONFIGURED) -> bool:
        return self.stop(mode, ruled) is None

    def stop(self, mode: Mode, ruled: Ruling) -> Stop | None:
        if mode is not Mode.PROPAGATE and mode is not Mode.ALLOW_PROPAGATE:
            return Stop.MODE
        if self.withdrawn:
            return Stop.WITHDRAWN
        if self.selection.nowhere:
            return Stop.NOWHERE
        if self.finalizers or self.error:
            return Stop.FINALIZER if self.finalizers else Stop.BAD_SELECTOR
        if self.enforced:
            return None
        if ruled is Ruling.WITHHELD:
            return Stop.TREE_RULE
        opted_in = self.selection.opts_in or ruled is not Ruling.AS_CONFIGURED
        return None if mode is Mode.PROPAGATE or opted_in else Stop.NOT_OPTED_IN


_EVERYWHERE = Reach()
_WITHDRAWN = Reach(withdrawn=True)


@lru_cache(maxsize=512)
def _labelled(labels: tuple[tuple[str, str], ...]) -> Reach:
    """Most sources have the same labels as many others, and can share one record."""
    return Reach(labels={sys.intern(key): value for key, value in labels})


def mark_against(resource: Resource, metadata: Json, scope: Scope) -> str:
    """Name the part of an object's metadata, other than a selector, that keeps it from ever propagating."""
    name, labels, annotations = metadata.get("name"), metadata.get("labels") or {}, metadata.get("annotations") or {}
    if keys.OPENSHIFT_DESCRIPTION in annotations:
        return f"annotation {keys.OPENSHIFT_DESCRIPTION}"
    if name in unpropagated.NAMES.get(resource.name, ()):
        return f"name {name}"
    if (named := scope.nopropagation_names) and any(
        named.match(f"{k}/{name}") for k in (resource.plural, resource.name)
    ):
        return f"name {name}, which --nopropagation-name matches,"
    for mark in unpropagated.MARKS.get(resource.name, ()):
        is_marked = (labels if mark.field == "labels" else annotations).get(mark.key, "false") != "false"
        if is_marked and (mark.is_credential or not _asks_to_propagate(annotations)):
            unless = "" if mark.is_credential else ", unless it has a selector,"
            return f"{mark.field.removesuffix('s')} {mark.key}{unless}"
    if marks := [key for key in UNPROPAGATED_LABELS if key in labels]:
        return f"label {marks[0]}"
    barring = scope.nopropagation_labels.intersection(labels.items())
    return f"label {'='.join(min(barring))}" if barring else ""


def _asks_to_propagate(annotations: Mapping[str, str]) -> bool:
    with suppress(selectors.SelectorError):
        return annotations.get(keys.ENFORCE) == "true" or selectors.parse(annotations).opts_in
    return False


def _is_withdrawn(resource: Resource, metadata: Json) -> bool:
    """Copies wait only for Kubernetes' own finalizers, and access waits for none, since a tenant can stall those."""
    if "deletionTimestamp" not in metadata:
        return False
    if resource.name in (ROLE_BINDINGS.name, ROLES.name, SECRETS.name):
        return True
    is_claim = resource.name == "persistentvolumeclaims"
    awaited = unpropagated.HARMLESS_FINALIZERS if is_claim else unpropagated.COLLECTOR_FINALIZERS
    return any(each not in awaited for each in metadata.get("finalizers") or ())


def reach_of(resource: Resource, metadata: Json, scope: Scope) -> Reach:
    if _is_withdrawn(resource, metadata):
        return _WITHDRAWN
    labels, annotations = metadata.get("labels") or {}, metadata.get("annotations") or {}
    finalizers = tuple(f for f in metadata.get("finalizers") or () if f not in unpropagated.HARMLESS_FINALIZERS)
    if annotations.get(keys.KEEP_PROPAGATING) == "true":
        finalizers = ()
    finalizers = finalizers[:MOST_UNPACKED]  # They are only ever shown.
    try:
        selection = selectors.parse(annotations)
    except selectors.SelectorError as error:
        return Reach(finalizers=finalizers, error=str(error))
    if mark_against(resource, metadata, scope):
        selection = Selection(nowhere=True)
    selectable = labels and not selection.nowhere and not is_enforced(resource)
    if selectable and len(labels) > MOST_UNPACKED:
        plain = Reach(labels=PackedLabels(labels))
    else:
        plain = _labelled(tuple(labels.items())) if selectable else _EVERYWHERE
    if selection.requirements:
        selection = selection._replace(requirements=packed(selection.requirements))
    reach = plain._replace(selection=selection, finalizers=finalizers, enforced=annotations.get(keys.ENFORCE) == "true")
    return plain if reach == plain else reach


@dataclass(slots=True)
class Source:
    uid: str
    version: str
    reach: Reach
    terminating: bool = False
    content: Content | None = None  # Fetched only when it matters. Until then it is unknown, not absent.
    interrupted: bool = False  # It was seen without the finalizers that now stop it.

    @classmethod
    def read(cls, resource: Resource, item: Json, scope: Scope) -> Self:
        metadata = item["metadata"]
        reach = reach_of(resource, metadata, scope)
        return cls(metadata.get("uid", ""), metadata.get("resourceVersion", ""), reach, "deletionTimestamp" in metadata)

    def despite_finalizers(self) -> Self:
        return replace(self, reach=self.reach._replace(finalizers=())) if self.reach.finalizers else self

    def reaches(self, mode: Mode, labels: Mapping[str, str], ruled: Ruling = Ruling.AS_CONFIGURED) -> bool:
        """Say whether this source goes to a descendant that has these labels, or could if the ruling is unknown."""
        return self.stop(mode, labels, ruled) is None

    def stop(self, mode: Mode, labels: Mapping[str, str], ruled: Ruling) -> Stop | None:
        if self.content and self.content.barred:
            return Stop.TYPE
        if stop := self.reach.stop(mode, ruled):
            return stop
        return None if all(each.met_by(labels) for each in self.reach.selection.requirements) else Stop.SELECTOR


def is_limit(resource: Resource, source: Source) -> bool:
    """Say whether a source restricts the namespaces that it reaches. Where those are, `Sources.winner` says."""
    return source.reach.enforced or resource.name in LIMITING_KINDS


class Destination(NamedTuple):
    name: str
    ancestors: list[str]  # From the root down.
    labels: Mapping[str, str]
    rules: Sequence[tuple[int, TreeRules]] = ()  # Each with the place of the first ancestor that it governs.
    hold: Hold | None = None

    @classmethod
    def of(cls, forest: Forest, lineage: Lineage, *, only_for: Iterable[Source] | None = None) -> Self:
        """Judge a namespace by the labels that it should have, so that no copy waits or wavers while they are set.

        Those are most of the cost, so they are left out if it is `only_for` sources that have no selector.
        """
        name, ancestors = lineage.names[0], lineage.names[:0:-1]
        levels = forest.rules_over(lineage.names[1:])
        rules = [(ancestors.index(level.origin) if level.origin else 0, level) for level in levels]
        if only_for is not None and not any(each.reach.selection.requirements for each in only_for):
            return cls(name, ancestors, {}, rules, Hold.of(forest, lineage))
        labels, hold = wanted_metadata(forest, forest.namespaces[name], lineage).labels, Hold.of(forest, lineage)
        if hold and lineage.halt:  # Its tree labels end at the halt, but selectors must go on meaning what they did.
            labels |= {keys.tree_label(each): str(depth) for depth, each in enumerate(hold.ancestors[::-1], 1)}
        return cls(name, ancestors, labels, rules, hold)

    def ruling(self, resource: Resource, origin: str, source: Source) -> Ruling:
        """Give what the tree's rules make of a source in one of the ancestors."""
        if not self.rules or source.reach.enforced:
            return Ruling.AS_CONFIGURED
        place = self.ancestors.index(origin)
        return ruling((level for first, level in self.rules if first <= place), resource, source.reach.labels)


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
        old = held.get(name)
        earlier = old if old and source and old.uid == source.uid else None
        if source is None:
            held.pop(name, None)
            self._holders.discard(name, namespace)
        # Unless it is withdrawn, a terminating source keeps the effect that it had.
        elif source.reach.withdrawn or not (source.terminating and earlier):
            if earlier and source.reach.finalizers:
                source.interrupted = earlier.interrupted or not earlier.reach.finalizers
            held[name] = source
            self._holders.add(name, namespace)
        if not held:
            del self.by_namespace[namespace]

    def holders(self, name: str) -> Collection[str]:
        """Give the namespaces that have a source of this name."""
        return self._holders[name]

    def contested(self, *, opted_in: bool = False) -> set[str]:
        """Give the namespaces that share a source's name with another, where either could propagate."""
        found: set[str] = set()
        ruled = Ruling.OPTED_IN if opted_in else Ruling.AS_CONFIGURED
        for name in self._holders:
            holders = self._holders[name]
            reaches = (self.by_namespace[each][name].reach for each in holders)
            if len(holders) > 1 and any(reach.possible(self.mode, ruled) for reach in reaches):
                found.update(holders)
        return found

    def in_mode(self, mode: Mode) -> "Sources":
        """Give a view of the same sources under another mode."""
        view = copy.copy(self)
        view.mode = mode
        return view

    def winner(self, destination: Destination, name: str, held: str = "") -> tuple[str, Source] | None:
        """Give the source, with its namespace, that a destination should hold a copy of: the highest to reach it.

        `held` is the origin of the copy that it has.
        """
        for ancestor in destination.ancestors:
            source = self.get(ancestor, name)
            # Admission does not check where a terminating source goes, so it displaces no other source's copy.
            if not source or (source.terminating and held not in ("", ancestor)):
                continue
            if not self.stop(destination, ancestor, source, held):
                return ancestor, source
        return None

    def stop(self, destination: Destination, origin: str, source: Source, held: str = "") -> Stop | None:
        """Say what keeps the source in one ancestor from a destination, leaving higher sources aside."""
        ruled = destination.ruling(self.resource, origin, source)
        unknown = Stop.RULE_UNKNOWN if ruled is Ruling.UNKNOWN and origin != held else None
        # A finalizer takes no copy away. The source had none when the copy was made.
        judged = source.despite_finalizers() if origin == held else source
        return judged.stop(self.mode, destination.labels, ruled) or unknown

    def may_pass(self, destination: Destination, origin: str, source: Source) -> bool:
        """Say whether the source in an ancestor could reach anything below a destination, now or later."""
        ruled = destination.ruling(self.resource, origin, source)
        if source.stop(self.mode, destination.labels, ruled) not in (None, Stop.SELECTOR):
            return False
        # Only an exception for a whole subtree is sure to hold further down.
        return not any(
            each.negated and each.values is None and keys.is_tree_label(each.key) and each.key in destination.labels
            for each in source.reach.selection.requirements
        )


class Clash(NamedTuple):
    """A user's own object, which a source from above would overwrite."""

    kind: str
    name: str
    namespace: str
    origin: str
    enforced: bool = False  # The source is, so it may win.
    # The object stays, but it is an enforced source itself, and the higher one could take its copies' place.
    bypasses: bool = False


def clashes(forest: Forest, kinds: Collection[Sources], namespaces: Iterable[str]) -> Iterator[Clash]:
    """Find the endangered objects in these namespaces. A halt only postpones the harm, so it makes no difference."""
    for namespace in namespaces:
        if not forest.exists(namespace):
            continue
        lineage = forest.lineage(namespace)
        destination, ancestors = None, lineage.names[1:]
        for sources in kinds:
            kind = sources.resource.name
            for name, own in sources.by_namespace.get(namespace, {}).items():
                if not any(each in sources.holders(name) for each in ancestors):
                    continue
                destination = destination or Destination.of(forest, lineage)
                if winner := sources.winner(destination, name):
                    if not _is_blank(own):
                        yield Clash(kind, name, namespace, winner[0], winner[1].reach.enforced)
                elif _enforces(sources, own):
                    yield from (
                        Clash(kind, name, namespace, each, bypasses=True) for each in rivals(sources, destination, name)
                    )


def rivals(sources: Sources, destination: Destination, name: str) -> list[str]:
    """Name the ancestors whose source could win below a destination over the destination's own."""
    above = ((ancestor, sources.get(ancestor, name)) for ancestor in destination.ancestors)
    return [ancestor for ancestor, source in above if source and sources.may_pass(destination, ancestor, source)]


def _enforces(sources: Sources, source: Source) -> bool:
    return source.reach.enforced and source.despite_finalizers().reach.possible(sources.mode)


def endangered(
    forest: Forest, sources: Sources, origin: str, name: str, old: Source | None, new: Source, only: str = ""
) -> list[Clash]:
    """Give the clashes with descendants' own objects that would arise if the source in `origin` became `new`.

    `only` is one of the namespaces that hold the name, for a caller that takes them in turn.
    """
    found = []
    for holder in [only] if only else sorted(sources.holders(name)):
        lineage, own = forest.lineage(holder), sources.get(holder, name)
        if not own or origin not in lineage.names[1:]:
            continue
        to = Destination.of(forest, lineage, only_for=filter(None, (old, new)))
        clash = Clash(sources.resource.name, name, holder, origin)
        did, would = (
            each and each.reaches(sources.mode, to.labels, to.ruling(sources.resource, origin, each))
            for each in (old, new)
        )
        if would:
            if not did and not _is_blank(own):
                found.append(clash._replace(enforced=new.reach.enforced))
        elif _enforces(sources, own) and sources.may_pass(to, origin, new):
            as_before = old and old.reach.selection == new.reach.selection and sources.may_pass(to, origin, old)
            found += [] if as_before else [clash._replace(bypasses=True)]
    return found


def rerouted(before: Forest, after: Forest, sources: Sources, namespaces: Iterable[str]) -> set[str]:
    """Name the homes of the sources that would gain or lose a copy in these namespaces, if only the rules changed."""
    homes: set[str] = set()
    for namespace in namespaces:
        lineage = before.lineage(namespace)
        above = [each for home in lineage.names[1:] for each in sources.by_namespace.get(home, {}).values()]
        old, new = (Destination.of(forest, lineage, only_for=above) for forest in (before, after))
        for home in set(old.ancestors) - homes:
            for source in sources.by_namespace.get(home, {}).values():
                did, would = (
                    source.reaches(sources.mode, to.labels, to.ruling(sources.resource, home, source))
                    for to in (old, new)
                )
                if did != would:
                    homes.add(home)
    return homes


def is_default_account(resource: Resource, name: str) -> bool:
    return resource.name == SERVICE_ACCOUNTS.name and name == accounts.DEFAULT


def _is_blank(source: Source) -> bool:
    return source.content is not None and source.content.blank
