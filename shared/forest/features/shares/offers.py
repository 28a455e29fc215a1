"""An offer is what a Share, or a source with Reflector's annotations, asks for: one source, for some namespaces."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple, Protocol, Self

from shared.api import keys
from shared.api.features.shares import SHAREABLE, SHARES, TRUSTED, ShareSpec
from shared.api.names import quote
from shared.api.policies import Fault, parse
from shared.api.resource import Json, Resource
from shared.forest.copies import selectors
from shared.forest.copies.selectors import Requirement
from shared.forest.features.shares.trust import Pins, Receiver, is_meant, is_tenants_label, read_pins
from shared.forest.ownership import Claimant, Rank
from shared.forest.policy.policies import CLUSTER
from shared.forest.tree import Forest


class Ref(NamedTuple):
    """Addresses a Share, a Secret or a ConfigMap."""

    kind: str
    namespace: str
    name: str

    @property
    def path(self) -> str:
        return f"{self.namespace}/{self.name}"


class Verdict(IntEnum):
    """Of several ways in which an offer could reach a namespace, the highest counts."""

    NOT_TARGETED = 0
    NOT_TRUSTED = 1  # It matches by a name or a label that it could have claimed.
    NOT_ACCEPTED = 2
    UNKNOWN = 3  # Something invalid hides the answer, so nothing changes.
    ONLY_KEPT = 4  # It matches by a label that tenants can set by now, so it keeps what it has and gains nothing.
    GRANTED = 5


class Audience(Protocol):
    def judge(self, receiver: Receiver, *, pulls: bool) -> Verdict: ...

    def candidates(self, forest: Forest) -> Iterable[str]:
        """Name at least the namespaces that get the source without asking for it."""


@dataclass(frozen=True)
class Offer:
    ref: Ref  # The Share or, for Reflector, the source itself.
    source: Ref
    name: str  # Of what it delivers.
    audience: Audience
    keys: tuple[str, ...] | None = None
    created: str = ""

    @property
    def is_share(self) -> bool:
        return self.ref.kind == SHARES.kind

    @property
    def resource(self) -> Resource:
        return SHAREABLE[self.source.kind]

    def place_in(self, namespace: str) -> Ref:
        return Ref(self.source.kind, namespace, self.name)

    def judge(self, receiver: Receiver, *, pulls: bool = False) -> Verdict:
        """Say whether both sides agree."""
        scope, home = receiver.forest.scope, self.source.namespace
        if not (scope.governs(home) and scope.governs(receiver.name)):
            return Verdict.NOT_TARGETED
        if not pulls and self.place_in(receiver.name) == self.source:
            return Verdict.NOT_TARGETED
        if (verdict := self.audience.judge(receiver, pulls=pulls)) < Verdict.UNKNOWN:
            return verdict
        accepts = receiver.accepts(home)
        return verdict if accepts else Verdict.UNKNOWN if accepts is None else Verdict.NOT_ACCEPTED


@dataclass(frozen=True)
class Targeted:
    """The audience of a Share."""

    namespaces: frozenset[str]
    subtrees: frozenset[str]
    selector: tuple[Requirement, ...] | None
    pins: Pins
    home: str

    @property
    def names(self) -> frozenset[str]:
        return self.namespaces | self.subtrees

    def means(self, forest: Forest, name: str) -> bool:
        """Nobody can claim the name of the Share's own namespace or of an ancestor, so those need no pin."""
        if is_meant(self.pins, forest.namespaces[name]):
            return True
        return name not in self.pins and name in forest.last_known_lineage(self.home)

    def judge(self, receiver: Receiver, *, pulls: bool) -> Verdict:
        forest = receiver.forest
        named = [name for name in receiver.lineage if name in self.subtrees] if self.subtrees else []
        named += [receiver.name] if receiver.name in self.namespaces else []
        if any(self.means(forest, name) for name in named):
            return Verdict.GRANTED
        if self.selector is not None and all(each.met_by(receiver.namespace.labels) for each in self.selector):
            cluster = receiver.policies.get(CLUSTER)
            claimable = any(is_tenants_label(forest, cluster, each.key) for each in self.selector)
            return Verdict.ONLY_KEPT if claimable else Verdict.GRANTED
        return Verdict.NOT_TRUSTED if named else Verdict.NOT_TARGETED

    def candidates(self, forest: Forest) -> Iterable[str]:
        if self.selector is not None:
            return forest.namespaces
        found, seen = list(self.subtrees), set(self.subtrees)
        for name in found:
            below = set(forest.last_known_children(name)) - seen
            found += below
            seen |= below
        return seen | self.namespaces


def _read_selector(given: str | None) -> tuple[Requirement, ...] | None:
    """A blank one selects nothing, since a template that lacks a value must not share with everyone."""
    if (text := (given or "").strip()) in ("", "*"):
        return () if text else None
    try:
        terms = tuple(selectors.parse({keys.SELECT: text}).requirements)
    except selectors.SelectorError as error:
        raise ValueError(error.problem) from None
    for each in terms:
        if each.key == keys.NAMESPACE_NAME or keys.is_tree_label(each.key):
            raise ValueError(f"uses {quote(each.key)}, which anyone gets by taking a name: use namespaces or subtrees")
    return terms


@dataclass(frozen=True)
class StoredShare(Claimant):
    """It comes last in the order of clashes, so the core never has to ask it for a name."""

    kind = SHARES
    rank = Rank.SHARE
    reason = "Shared"

    name: str
    namespace: str = field()
    uid: str
    offer: Offer | None  # None if it is invalid.
    targets: Targeted | None
    faults: tuple[Fault, ...]
    terminating: bool
    generation: int
    version: str
    status: Json = field(repr=False)

    @classmethod
    def read(cls, item: Json) -> Self:
        metadata = item["metadata"]
        ref = Ref(SHARES.kind, metadata.get("namespace", ""), metadata.get("name", ""))
        spec, faults = parse(ShareSpec, item.get("spec") or {}, "spec")
        offer = targets = selector = None
        try:
            selector = _read_selector(spec.to.selector if spec else None)
        except ValueError as error:
            spec, faults = None, (Fault("spec.to.selector", str(error)),)
        if spec:
            pins = read_pins((metadata.get("annotations") or {}).get(TRUSTED, ""))
            targets = Targeted(
                frozenset(spec.to.namespaces), frozenset(spec.to.subtrees), selector, pins, ref.namespace
            )
            source, chosen = Ref(spec.source.kind, ref.namespace, spec.source.name), spec.keys and tuple(spec.keys)
            created = metadata.get("creationTimestamp") or ""
            offer = Offer(ref, source, spec.as_ or source.name, targets, chosen or None, created)
        identity = metadata.get("generation", 0), metadata.get("resourceVersion", ""), item.get("status") or {}
        terminating = "deletionTimestamp" in metadata
        return cls(ref.name, ref.namespace, metadata.get("uid", ""), offer, targets, faults, terminating, *identity)

    def names(self) -> Iterable[tuple[str, str]]:
        return ()

    def claims(self, forest: Forest, resource: Resource, namespace: str, name: str) -> bool:
        return False

    @classmethod
    def keeps(cls, resource: Resource, metadata: Json) -> bool:
        """Only a mirror that was taken over lacks the annotation, and that stays a source for the namespaces below."""
        return super().keeps(resource, metadata) and keys.NONE in (metadata.get("annotations") or ())

    @property
    def ref(self) -> Ref:
        return Ref(SHARES.kind, self.namespace, self.name)

    @property
    def in_force(self) -> Offer | None:
        """A finalizer on a Share does not delay its end."""
        return None if self.terminating else self.offer

    @property
    def is_unreadable(self) -> bool:
        return not (self.offer or self.terminating)
