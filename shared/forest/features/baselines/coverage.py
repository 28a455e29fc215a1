"""Which namespaces a BaselineBinding covers, and which write gives each the RoleBinding that is due."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple, Self

from shared.api import keys
from shared.api.features.baselines import BASELINE_LABEL, BASELINES, BaselineSpec, OnConflict
from shared.api.names import quote
from shared.api.policies import Fault, parse
from shared.api.resource import CLUSTER_ROLES, RBAC_GROUP, ROLE_BINDINGS, Json, Resource
from shared.forest.copies.bindings import Grant, Holder, account_home
from shared.forest.copies.holds import Hold, is_certain
from shared.forest.ownership import Claimant, Rank, kind_key
from shared.forest.tree import Forest, Lineage

LABELS = {BASELINE_LABEL: "true", keys.APP_MANAGED_BY: keys.GENERATOR}
ANNOTATIONS = {keys.NONE: "true"}

_OUTRANKED = (keys.INHERITED_FROM, keys.KEPT_BY)
_CROWDS = ("system:anonymous", "system:authenticated", "system:serviceaccounts", "system:unauthenticated")


@lru_cache(maxsize=256)
def _shared(grant: Grant) -> Grant:
    """Let the thousands of bindings that are alike hold one grant between them."""
    return grant


@dataclass(frozen=True)
class Baseline(Claimant):
    kind = BASELINES
    rank = Rank.BASELINE
    generates = (ROLE_BINDINGS,)
    label = BASELINE_LABEL
    reason = "Baseline"

    name: str
    spec: BaselineSpec | None  # None if it is invalid.
    faults: tuple[Fault, ...]
    grant: Grant | None
    uid: str
    version: str
    generation: int
    terminating: bool
    status: Json

    @classmethod
    def read(cls, item: Json) -> Self:
        metadata = item["metadata"]
        spec, faults = parse(BaselineSpec, item.get("spec") or {}, "spec")
        return cls(
            metadata.get("name", ""),
            spec,
            faults,
            grant_of(spec) if spec else None,
            metadata.get("uid", ""),
            metadata.get("resourceVersion", ""),
            metadata.get("generation", 0),
            "deletionTimestamp" in metadata,
            item.get("status") or {},
        )

    @classmethod
    def keeps(cls, resource: Resource, metadata: Json) -> bool:
        """It takes the label, which only Hedgerow may set, and the owner, without which a binding is anybody's."""
        labelled = resource.name == ROLE_BINDINGS.name and BASELINE_LABEL in (metadata.get("labels") or ())
        return labelled and bool(own_reference(metadata))

    @classmethod
    def keeper_of(cls, metadata: Json) -> str:
        return str(metadata["name"])

    def names(self) -> list[tuple[str, str]]:
        return [(kind_key(ROLE_BINDINGS), self.name)]

    def claims(self, forest: Forest, resource: Resource, namespace: str, name: str) -> bool:
        if name != self.name or resource.name != ROLE_BINDINGS.name or not self.spec or self.terminating:
            return False
        return coverage(self.spec, forest, namespace).covered is True

    def restricts(self, forest: Forest, lineage: Lineage) -> bool:
        if not self.spec or self.terminating:
            return False
        covered = coverage(self.spec, forest, lineage.names[0]).covered
        return is_certain(forest, lineage) if covered is None else covered

    def reserves(self, namespace: str) -> str:
        if not (spec := self.spec):
            return ""
        if namespace in (*spec.exclude_subtrees, *spec.exclude_roots):
            return "excludes that name"
        if namespace in spec.subtrees:
            return "covers a subtree of that name"
        named = any(account_home(each.kind, each.name, each.namespace) == namespace for each in spec.subjects)
        return "grants a role to ServiceAccounts in a namespace of that name" if named else ""

    @property
    def intent(self) -> object:
        """Gather everything that its bindings depend on."""
        return self.uid, self.spec, self.terminating

    @property
    def reference(self) -> Json:
        owner = {"apiVersion": BASELINES.api_version, "kind": BASELINES.kind, "name": self.name, "uid": self.uid}
        return owner | {"controller": True, "blockOwnerDeletion": True}


@dataclass(frozen=True, slots=True)
class Binding:
    """A RoleBinding that has the name of a BaselineBinding, whoever made it."""

    uid: str
    version: str
    grant: Grant
    owner: str = ""  # The UID of the BaselineBinding that it answers to.
    other_owners: tuple[Json, ...] = ()
    labelled: bool = False
    intact: bool = False  # It has every marker.
    is_copy: bool = False  # Or it is kept for a claimant, which a baseline outranks too.
    terminating: bool = False

    @classmethod
    def read(cls, item: Json) -> Self:
        metadata = item["metadata"]
        labels, annotations = metadata.get("labels") or {}, metadata.get("annotations") or {}
        ours, is_copy = own_reference(metadata), keys.INHERITED_FROM in labels or keys.KEPT_BY in labels
        marked = LABELS.items() <= labels.items() and ANNOTATIONS.items() <= annotations.items()
        return cls(
            metadata.get("uid", ""),
            metadata.get("resourceVersion", ""),
            _shared(Grant.read(item)),
            ours.get("uid", ""),
            tuple(other for other in metadata.get("ownerReferences") or () if other is not ours),
            labelled=BASELINE_LABEL in labels,
            intact=marked and ours.get("controller") is True and not is_copy,
            is_copy=is_copy,
            terminating="deletionTimestamp" in metadata,
        )

    @property
    def foreign(self) -> bool:
        """Say whether somebody made it for their own ends. A copy is not, since a baseline outranks propagation."""
        return not (self.owner or self.labelled or self.is_copy)


def own_reference(metadata: Json) -> Json:
    """Give a RoleBinding's reference to the BaselineBinding of its own name, or nothing."""
    wanted = keys.POLICY_GROUP, BASELINES.kind, metadata.get("name")
    for owner in metadata.get("ownerReferences") or ():
        if (str(owner.get("apiVersion")).partition("/")[0], owner.get("kind"), owner.get("name")) == wanted:
            reference: Json = owner
            return reference
    return {}


def grant_of(spec: BaselineSpec) -> Grant:
    holders = frozenset(Holder(subject.kind.value, subject.name, subject.namespace) for subject in spec.subjects)
    return Grant((CLUSTER_ROLES.kind, spec.cluster_role), holders)


def crowds(spec: BaselineSpec) -> list[str]:
    """Name the subjects that stand for nearly anybody."""
    return sorted({subject.name for subject in spec.subjects if subject.name in _CROWDS})


class Coverage(NamedTuple):
    covered: bool | None  # None while it cannot be told.
    reason: str


def coverage(spec: BaselineSpec, forest: Forest, name: str) -> Coverage:
    if not forest.scope.governs(name):
        return Coverage(False, "the namespace is not managed")
    if name not in forest.namespaces or forest.namespaces[name].terminating:
        return Coverage(None, "the namespace is being deleted")
    lineage = forest.lineage(name)
    hold = Hold.of(forest, lineage) if spec.subtrees or spec.exclude_roots or spec.exclude_subtrees else None
    if hold and not (hold.certain and hold.changes):
        return Coverage(None, "its ancestry is halted")
    members = [name, *reversed(hold.ancestors)] if hold else lineage.names
    if excluded := next((member for member in members if member in spec.exclude_subtrees), None):
        return Coverage(False, f"spec.excludeSubtrees lists {quote(excluded)}")
    for pattern in spec.exclude_roots:
        if members[-1].startswith(pattern[:-1]) if pattern.endswith("*") else members[-1] == pattern:
            return Coverage(False, f"spec.excludeRoots lists {quote(pattern)}")
    if spec.all_namespaces:
        return Coverage(True, "spec.allNamespaces is set")
    if included := next((member for member in lineage.names if member in spec.subtrees), None):
        return Coverage(True, f"spec.subtrees lists {quote(included)}")
    if lost := next((member for member in members if member in spec.subtrees), None):
        return Coverage(None, f"its ancestor {quote(lost)} is gone")
    return Coverage(False, "it is in none of the subtrees")


class Action(Enum):
    CREATE = auto()
    UPDATE = auto()
    RECREATE = auto()  # A binding's role cannot change.
    DELETE = auto()
    REVOKE = auto()  # Empty the subjects of one that a finalizer keeps alive.
    BLOCKED = auto()  # Such a one holds the name.
    CONFLICT = auto()


def plan_binding(baseline: Baseline | None, forest: Forest, namespace: str, found: Binding | None) -> Action | None:
    """Give the next step for one policy in one namespace, or None if there is nothing to do."""
    if namespace not in forest.namespaces or forest.namespaces[namespace].terminating:
        return None
    if not baseline:
        return _removal(found)
    # While the policy is deleted, the garbage collector deletes or orphans its bindings, as was asked.
    if not baseline.spec or not (wanted := baseline.grant) or baseline.terminating:
        return None
    covered = coverage(baseline.spec, forest, namespace).covered
    if covered is False:
        return _removal(found)
    if covered is None and not (found and found.owner):
        return None
    if not found:
        return Action.CREATE
    if found.grant == wanted:
        return None if found.intact and found.owner == baseline.uid else Action.UPDATE
    if found.foreign and baseline.spec.on_conflict is OnConflict.REPORT:
        return Action.CONFLICT
    if found.grant.role == wanted.role:
        return Action.UPDATE
    if found.terminating:
        return Action.REVOKE if found.grant.holders else Action.BLOCKED
    return Action.RECREATE


def _removal(found: Binding | None) -> Action | None:
    if not found or not found.owner:
        return None
    if found.terminating:
        return Action.REVOKE if found.grant.holders else None
    return Action.DELETE


def new_binding(baseline: Baseline, spec: BaselineSpec, namespace: str, replaced: Json) -> Json:
    """Make the RoleBinding, with the labels and annotations that others had put in the `replaced` metadata."""
    labels = {key: value for key, value in (replaced.get("labels") or {}).items() if key not in _OUTRANKED}
    return {
        **ROLE_BINDINGS.type_meta,
        "metadata": {
            "name": baseline.name,
            "namespace": namespace,
            "labels": labels | LABELS,
            "annotations": (replaced.get("annotations") or {}) | ANNOTATIONS,
            "ownerReferences": [baseline.reference],
        },
        "roleRef": {"apiGroup": RBAC_GROUP, "kind": CLUSTER_ROLES.kind, "name": spec.cluster_role},
        "subjects": _subjects(spec),
    }


def binding_patch(baseline: Baseline, spec: BaselineSpec, found: Binding) -> Json:
    """Make the conditional merge patch that adopts or restores a binding in place."""
    # An object can have only one controller.
    others = [{key: value for key, value in other.items() if key != "controller"} for other in found.other_owners]
    metadata = {
        "resourceVersion": found.version,
        "labels": LABELS | dict.fromkeys(_OUTRANKED),
        "annotations": ANNOTATIONS,
        "ownerReferences": [*others, baseline.reference],
    }
    return {"metadata": metadata, "subjects": _subjects(spec)}


def _subjects(spec: BaselineSpec) -> list[Json]:
    return [
        {"kind": kind, "name": name} | ({"namespace": namespace} if namespace else {"apiGroup": RBAC_GROUP})
        for kind, name, namespace in sorted(grant_of(spec).holders)
    ]
