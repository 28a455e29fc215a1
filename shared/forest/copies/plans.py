"""Which writes bring one namespace's copies in line with its ancestors' sources, and in which order."""

import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from typing import NamedTuple, Self

from shared.api import keys
from shared.api.resource import RESOURCE_QUOTAS, ROLE_BINDINGS, ROLES, SERVICE_ACCOUNTS, Json, Resource
from shared.forest.copies import generated_fields
from shared.forest.copies.accounts import inherited_links
from shared.forest.copies.bindings import bound_role, seal
from shared.forest.copies.content import Content, digest, project
from shared.forest.copies.revocation import revocation
from shared.forest.copies.sources import LIMITING_KINDS, Destination, Source, Sources
from shared.forest.sharing import pooled


@dataclass(slots=True)
class Copy:
    uid: str
    version: str
    origin: str
    digest: bytes
    terminating: bool = False
    plain: bool = True  # It holds nothing that an update has to preserve.
    grants: bool = False  # It is terminating, and still gives something that can be taken from it.
    role: str = ""  # The Role of its own namespace that a binding names.
    seal: str = ""  # Stands for the subjects that get that Role, if any do.
    in_force: bool = True  # Kubernetes enforces a ResourceQuota only once it has counted for it.
    links: tuple[str, ...] = ()  # The Secrets that a ServiceAccount lists because its source does.
    # The source digest for which this copy is right although it differs, because another webhook mutates it.
    accepted: bytes | None = None
    altered: bool = False  # That webhook has changed its data or labels, and not only added to them.

    @classmethod
    def read(cls, resource: Resource, item: Json) -> Self | None:
        metadata = item["metadata"]
        origin = (metadata.get("labels") or {}).get(keys.INHERITED_FROM)
        if origin is None:
            return None
        foreign = metadata.get("finalizers") or metadata.get("ownerReferences") or item.get("status")
        terminating, is_binding = "deletionTimestamp" in metadata, resource.name == ROLE_BINDINGS.name
        return cls(
            metadata["uid"],
            metadata["resourceVersion"],
            sys.intern(origin),
            pooled(digest(project(resource, item))),
            terminating=terminating,
            plain=not foreign and resource.name not in generated_fields.KINDS,
            grants=terminating and bool(revocation(resource, item)),
            role=sys.intern(bound_role(item)) if is_binding else "",
            seal=sys.intern(seal(item)) if is_binding else "",
            in_force=resource.name != RESOURCE_QUOTAS.name or is_counted(item),
            links=inherited_links(item) if resource.name == SERVICE_ACCOUNTS.name else (),
        )


def is_counted(quota: Json) -> bool:
    wanted, counted = ((quota.get(part) or {}).get("hard") or {} for part in ("spec", "status"))
    return bool(wanted == counted)


class Objects(NamedTuple):
    """The sources of one kind, and its copies by namespace and name."""

    sources: Sources
    copies: Mapping[str, Mapping[str, Copy]]

    def copy(self, namespace: str, name: str) -> Copy | None:
        held = self.copies.get(namespace)
        return held.get(name) if held else None


class Form(NamedTuple):
    """What a copy is to hold in one namespace."""

    content: Content
    needs_role: bool = False  # It may be written only once its Role is up to date.
    withholds: bool = False  # It is a binding without the subjects of its source.


class Action(Enum):
    FETCH = auto()  # The winner's body is needed before anything can be said.
    CREATE = auto()
    UPDATE = auto()
    OVERWRITE = auto()
    DELETE = auto()
    REVOKE = auto()  # Empty a copy that cannot go, or cannot go yet.


class Phase(IntEnum):
    """Nobody gains access before the limits stand, and no binding meets a Role from another tree."""

    REVOCATIONS = auto()
    LIMITS = auto()
    OTHERS = auto()
    ROLES = auto()
    BINDINGS = auto()


class Step(NamedTuple):
    action: Action
    resource: Resource
    name: str
    origin: str  # The winner's namespace or, where there is none, the one that the copy names.
    source: Source | None = None
    existing: Copy | Source | None = None
    form: Form | None = None

    @property
    def content(self) -> Content | None:
        return self.form.content if self.form else self.source.content if self.source else None

    @property
    def withholds(self) -> bool:
        return self.form is not None and self.form.withholds

    @property
    def role(self) -> str:
        """The Role that a binding is to name."""
        return self.content.role if self.content else ""

    @property
    def key(self) -> tuple[str, str]:
        return self.resource.name, self.name

    @property
    def phase(self) -> Phase:
        kind = self.resource.name
        if kind == ROLE_BINDINGS.name:
            may_be_outgoing = self.existing and (self.action is Action.FETCH or self.withholds)
            revokes = may_be_outgoing or self.action in (Action.DELETE, Action.REVOKE)
            return Phase.REVOCATIONS if revokes else Phase.BINDINGS
        if kind == ROLES.name:
            return Phase.ROLES
        return Phase.LIMITS if kind in LIMITING_KINDS or (self.source and self.source.reach.enforced) else Phase.OTHERS


def names_to_check(sources: Sources, copies: Mapping[str, Copy], destination: Destination) -> set[str]:
    above = (sources.by_namespace.get(ancestor, ()) for ancestor in destination.ancestors)
    return set(copies).union(*above)


def plan_copy(
    sources: Sources,
    destination: Destination,
    name: str,
    copy: Copy | None,
    shape: Callable[[str, Content], Form] | None = None,
) -> Step | None:
    """Give the next step for one name in one namespace, or None if all is as it should be.

    `shape` is given the winner's namespace and content. `BindingPlanner` and `AccountPlanner` each have one.
    """
    resource = sources.resource
    winner = sources.winner(destination, name, copy.origin if copy else "")
    if (hold := destination.hold) and (
        hold.keeps(copy.origin, winner[0] if winner else "") if copy else hold.withholds(resource)
    ):
        return None
    if not winner:
        if copy and (copy.grants or not copy.terminating):
            return Step(Action.REVOKE if copy.terminating else Action.DELETE, resource, name, copy.origin, None, copy)
        return None
    origin, source = winner
    own = sources.get(destination.name, name)
    if own and not copy and source.terminating:  # Admission does not check where a terminating source goes.
        return None
    if not (source.content and source.content.can_be_planned):
        return Step(Action.FETCH, resource, name, origin, source, copy or own)
    form = shape(origin, source.content) if shape else None
    if not copy:
        return Step(Action.OVERWRITE if own else Action.CREATE, resource, name, origin, source, own, form)
    if copy.origin == origin and (form.content if form else source.content).digest in (copy.digest, copy.accepted):
        return None
    return Step(Action.UPDATE, resource, name, origin, source, copy, form)


def in_order(steps: Iterable[Step]) -> list[Step]:
    """Sort steps by phase. A binding that passes to another source is first emptied, if its Role is to change."""
    ordered = list(steps)
    if roles := {step.name for step in ordered if _writes_role(step)}:
        ordered = [
            step._replace(action=Action.REVOKE) if _granted_role(step) in roles and _changes_hands(step) else step
            for step in ordered
        ]
    return sorted(ordered, key=lambda step: (step.phase, step.name))


def waits_for(step: Step, unfinished: Iterable[Step]) -> bool:
    """Say whether a step would grant the wrong access while these earlier ones are not done."""
    if step.phase is Phase.ROLES:
        bindings = [each for each in unfinished if each.phase is Phase.REVOCATIONS and _granted_role(each) == step.name]
        # A binding that stays must not be left with its subjects and a name that anyone's Role could take.
        return any(_writes_role(step) or binding.source for binding in bindings)
    if step.phase is Phase.BINDINGS and not step.withholds:
        needed = step.form and step.form.needs_role
        return step.role in (
            each.name for each in unfinished if each.phase is Phase.ROLES and (each.existing or needed)
        )
    return False


def _writes_role(step: Step) -> bool:
    return step.phase is Phase.ROLES and step.source is not None


def _granted_role(step: Step) -> str:
    return step.existing.role if isinstance(step.existing, Copy) and step.existing.seal else ""


def _changes_hands(step: Step) -> bool:
    copy = step.existing
    if not isinstance(copy, Copy) or not step.content or step.withholds:
        return False
    return copy.origin != step.origin and copy.digest != step.content.digest
