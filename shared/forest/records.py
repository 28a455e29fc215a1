"""What the forest remembers of a Namespace, a HierarchyConfiguration and an anchor."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

from shared.api import keys, marks
from shared.api.lifetimes import Lifetime, SetAside, asked_ttl
from shared.api.models import AnchorSpec, HierarchySpec, ResourceSpec
from shared.api.resource import Json
from shared.forest.ancestry import Ancestry, read_ancestry
from shared.forest.sharing import pooled, pooled_conditions

Pairs = tuple[tuple[str, str], ...]


class Declared(NamedTuple):
    """The managed metadata that one level asks for."""

    labels: Pairs = ()
    annotations: Pairs = ()

    @classmethod
    def of(cls, spec: HierarchySpec | AnchorSpec) -> "Declared":
        if not (spec.labels or spec.annotations):
            return _NOTHING
        return cls(
            tuple((pair.key, pair.value) for pair in spec.labels),
            tuple((pair.key, pair.value) for pair in spec.annotations),
        )


_NOTHING = Declared()


@dataclass(frozen=True, slots=True)
class Namespace:
    name: str
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    uid: str = ""
    version: str = ""  # Empty while the namespace is only proposed.
    terminating: bool = False
    blockers: tuple[str, ...] = ()  # What keeps it terminating, in Kubernetes' words.
    created: str = ""

    @classmethod
    def read(cls, item: Json) -> Self:
        metadata = item["metadata"]
        annotations = {key: pooled(value) for key, value in (metadata.get("annotations") or {}).items()}
        annotations.pop(keys.LAST_APPLIED, None)
        blockers = []
        if terminating := "deletionTimestamp" in metadata:
            conditions = (item.get("status") or {}).get("conditions") or []
            blockers = [each.get("message", "") for each in conditions if each.get("status") == "True"]
            if finalizers := metadata.get("finalizers"):
                blockers.append(f"The namespace has finalizers of its own: {', '.join(finalizers)}")
        return cls(
            sys.intern(metadata.get("name", "")),
            {sys.intern(key): sys.intern(value) for key, value in (metadata.get("labels") or {}).items()},
            annotations,
            metadata.get("uid", ""),
            metadata.get("resourceVersion", ""),
            terminating,
            tuple(blockers),
            pooled(metadata.get("creationTimestamp") or ""),
        )

    @property
    def manager(self) -> str:
        """The external hierarchy manager, if there is one."""
        manager = self.annotations.get(keys.EXTERNAL_MANAGER, "")
        return "" if manager == keys.GROUP else manager

    @property
    def owner(self) -> str:
        """The namespace whose anchor this one answers to, even while it terminates."""
        return "" if self.manager else self.annotations.get(keys.SUBNAMESPACE_OF, "")

    @property
    def pending_parent(self) -> str:
        """The parent with which a full namespace was created, until its HierarchyConfiguration has been."""
        return "" if self.manager or self.owner else self.annotations.get(keys.PENDING_PARENT, "")

    @property
    def initial_parent(self) -> str:
        """The parent of a namespace that is about to be created."""
        return self.owner or self.pending_parent

    @property
    def ancestry(self) -> Ancestry | None:
        """What its membership record says, or None if that is damaged."""
        return read_ancestry(self.name, self.annotations.get(keys.ANCESTRY, ""))

    @property
    def protected(self) -> bool:
        return not self.terminating and marks.PROTECT.holds(self.annotations)

    @property
    def lifetime(self) -> Lifetime | None:
        return Lifetime.read(self.annotations, self.created)

    @property
    def set_aside(self) -> SetAside | None:
        """The deletion that it is waiting out. Only the top of a subtree has one."""
        return SetAside.read(self.annotations, self.uid)

    @property
    def profile_keys(self) -> list[str]:
        """The labels and annotations that profiles set here."""
        return self.annotations.get(keys.PROFILE_KEYS, "").partition(";")[0].split(",")

    @property
    def labelled_ancestors(self) -> dict[str, str]:
        """The depths, by name, that its tree labels give for other namespaces."""
        own = keys.tree_label(self.name)
        return {
            key.removesuffix(keys.TREE_SUFFIX): depth
            for key, depth in self.labels.items()
            if keys.is_tree_label(key) and key != own
        }

    @property
    def labelled_parent(self) -> str:
        return next((key.removesuffix(keys.TREE_SUFFIX) for key in self.labels if self._is_parent_label(key)), "")

    def _is_parent_label(self, key: str) -> bool:
        return self.labels[key] == "1" and keys.is_tree_label(key) and key != keys.tree_label(self.name)


@dataclass(frozen=True, slots=True)
class Hierarchy:
    parent: str = ""
    allows_cascade: bool = False
    declared: Declared = _NOTHING
    uid: str = ""
    version: str = ""
    created: str = ""
    terminating: bool = False
    finalizers: tuple[str, ...] = ()
    children: tuple[str, ...] = ()
    conditions: tuple[Json, ...] = ()
    has_owners: bool = False  # The garbage collector would delete it along with them.
    makes_way: bool = False  # Its deletion does not mean that the namespace is to leave its tree.

    @classmethod
    def read(cls, item: Json) -> Self:
        metadata, status = item["metadata"], item.get("status") or {}
        spec = HierarchySpec.model_validate(item.get("spec") or {})
        return cls(
            sys.intern(spec.parent),
            spec.allow_cascading_deletion,
            Declared.of(spec),
            metadata.get("uid", ""),
            metadata.get("resourceVersion", ""),
            pooled(metadata.get("creationTimestamp") or ""),
            "deletionTimestamp" in metadata,
            tuple(map(pooled, metadata.get("finalizers") or ())),
            tuple(map(sys.intern, status.get("children") or ())),
            pooled_conditions(status),
            bool(metadata.get("ownerReferences")),
            keys.MAKING_WAY in (metadata.get("annotations") or ()),
        )


@dataclass(frozen=True, slots=True)
class Anchor:
    parent: str
    name: str
    declared: Declared = _NOTHING
    uid: str = ""
    version: str = ""
    terminating: bool = False
    finalizers: tuple[str, ...] = ()
    # Anyone who can write the anchor can write these two, so no decision to delete rests on them.
    state: str = ""
    conditions: tuple[Json, ...] = ()
    retains: bool = False
    adopts: str = ""
    releases: str = ""
    detached: bool = False
    created: str = ""
    deleted: str = ""
    ttl: str | None = None  # This and the next are as written, and may be unreadable.
    extend_until: str | None = None
    deletes_now: bool = False
    expired: bool = False
    expires_at: str = ""  # What its status says.
    profiles: str = ""  # The names that its annotation chooses.

    @classmethod
    def read(cls, item: Json) -> Self:
        metadata, status = item["metadata"], item.get("status") or {}
        annotations = metadata.get("annotations") or {}
        return cls(
            sys.intern(metadata["namespace"]),
            sys.intern(metadata["name"]),
            Declared.of(AnchorSpec.model_validate(item.get("spec") or {})),
            metadata.get("uid", ""),
            metadata.get("resourceVersion", ""),
            "deletionTimestamp" in metadata,
            tuple(map(sys.intern, metadata.get("finalizers") or ())),
            sys.intern(status.get("status") or ""),
            pooled_conditions(status),
            marks.RETAIN.holds(annotations),
            annotations.get(keys.ADOPT, "").strip().lower(),
            annotations.get(keys.RELEASE, "").strip().lower(),
            keys.DETACHED in annotations,
            pooled(metadata.get("creationTimestamp") or ""),
            metadata.get("deletionTimestamp") or "",
            asked_ttl(annotations),
            annotations.get(keys.EXTEND_UNTIL),
            annotations.get(keys.DELETE_NOW, "").strip().lower() == "true",
            keys.EXPIRED in annotations,
            status.get("expiresAt") or "",
            profiles=annotations.get(keys.PROFILES, ""),
        )

    @property
    def keeps(self) -> bool:
        """Say whether its namespace outlives it. One that is changing hands always does."""
        return self.retains or bool(self.adopts or self.releases)

    def says(self, reason: str) -> bool:
        return any(each.get("reason") == reason for each in self.conditions)


@dataclass(frozen=True, slots=True)
class Config:
    entries: tuple[ResourceSpec, ...]
    uid: str
    version: str
    status: Json

    @classmethod
    def read(cls, item: Json) -> Self:
        metadata = item["metadata"]
        return cls(
            tuple(ResourceSpec.model_validate(entry) for entry in (item.get("spec") or {}).get("resources") or ()),
            metadata.get("uid", ""),
            metadata.get("resourceVersion", ""),
            item.get("status") or {},
        )
