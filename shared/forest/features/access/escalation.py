"""Who lacks a right, but could give it to themselves by writing a binding, a role or a policy, or by a move.

RBAC lets someone hand out rules that they hold, or any rules given the verb `bind` or `escalate`. It judges that in
the namespace where they write, and Hedgerow then copies the result to the descendants.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from shared.api.names import quote
from shared.api.resource import CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, HIERARCHIES, ROLE_BINDINGS, ROLES, Resource
from shared.forest.copies.bindings import Holder
from shared.forest.feature_list import CLAIMANTS
from shared.forest.features.access.bindings import CLUSTER, FROM_CLUSTER, HERE, Origin, Rbac, RoleRef, identity
from shared.forest.features.access.rules import EVERYTHING, Right, Rules, allows, covers, names_allowed


class Escalation(NamedTuple):
    holder: Holder
    place: Origin  # Where they would write.
    how: str


def escalations(rbac: Rbac, right: Right, lineage: Sequence[str], *, movable: bool = True) -> list[Escalation]:
    """Give each subject's highest way, and each policy that it could use. `lineage` runs from the root down."""
    target, found = lineage[-1] if lineage else CLUSTER, []
    for holder in sorted({holder for binding in rbac.bindings for holder in binding.holders}):
        if allows(rbac.rules_of(identity(holder), target), right):
            continue
        writers = [_Writer(rbac, holder, place, right, target) for place in (CLUSTER, *lineage)]
        for writer in writers:
            if how := writer.way():
                found.append(Escalation(holder, writer.origin, how))
                break
        else:
            found += _moves(holder, writers) if movable else ()
        if lineage:
            found += [Escalation(holder, place, how) for place, how in writers[0].policies()]
    return found


def _moves(holder: Holder, writers: Sequence["_Writer"]) -> Iterator[Escalation]:
    """A move takes an admin of the namespace and of one above it, or of a root alone. The destination is not read."""
    admins = [each for each in writers[1:] if each.administers()]
    if admins and (len(admins) > 1 or admins[0] is writers[1]):
        highest = writers[0] if writers[0].administers() else admins[0]
        how = f"may move {quote(admins[-1].place)}, and so bring in the right if it has that elsewhere"
        yield Escalation(holder, highest.origin, how)


def _role_kind(reference: RoleRef) -> Resource:
    return ROLES if reference[0] == ROLES.kind else CLUSTER_ROLES


def _named(reference: RoleRef) -> str:
    return f"{reference[0]} {quote(reference[1])}"


class _Writer:
    """What one subject can bring about in the target by writing in one place."""

    def __init__(self, rbac: Rbac, holder: Holder, place: str, right: Right, target: str) -> None:
        self._rbac, self._who, self.place, self._right, self._target = rbac, identity(holder), place, right, target
        self._bindings, self._roles = (ROLE_BINDINGS, ROLES) if place else (CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES)
        self._rules = rbac.rules_of(self._who, place)

    @property
    def origin(self) -> Origin:
        return (
            FROM_CLUSTER if not self.place else HERE if self.place == self._target else Origin("ancestor", self.place)
        )

    def administers(self) -> bool:
        return self._may("update", HIERARCHIES)

    def way(self) -> str:
        if not (self._may_write_some(self._bindings) or self._may_write_some(self._roles)):
            return ""
        if how := self._direct_way():
            return how
        first = ""
        while gain := next((each for each in self._gains() if not set(each[1]) <= set(self._rules)), None):
            first, self._rules = first or gain[0], (*self._rules, *gain[1])
            if self._direct_way():
                return f"takes several steps, starting with {first}"
        return ""

    def policies(self) -> Iterator[tuple[Origin, str]]:
        """Hedgerow writes a policy's bindings itself, so admission asks its author for `bind` across the cluster."""
        writes_bindings = self._may("create", ROLE_BINDINGS) or self._may("update", ROLE_BINDINGS)
        for claimant in CLAIMANTS:
            # One that can make any kind also takes the right to write what it makes.
            if self._may_write_some(claimant.kind) and (ROLE_BINDINGS in claimant.generates or writes_bindings):
                bindable = (each for each in self._references() if self._gives(each) and self._may_bind(each))
                if role := next(bindable, None):
                    yield Origin(claimant.rank.word), f"writes {claimant.kind.kind}s, and may bind {_named(role)}"

    def _direct_way(self) -> str:
        bindings, roles, holds = f"{self._bindings.kind}s", f"{self._roles.kind}s", allows(self._rules, self._right)
        for role in filter(self._gives, self._references()):
            if self._may_write_binding(role):
                if self._may_bind(role):
                    return f"writes {bindings}, and may bind {_named(role)}"
                there = self._rbac.role(role, self.place)
                if holds and there and self._arrives(role) and covers(self._rules, there.rules):
                    return f"writes {bindings}, and has the right there"
        licence = "has the right there" if holds else "may escalate"
        for binding in self._rbac.bindings_of(self._who, self._target):
            bound = self._rbac.role(binding.role, self._target)
            if self._may_rewrite(binding.role, holds) and (not bound or self._arrives(binding.role)):
                return f"is bound to {_named(binding.role)}, writes it, and {licence}"
            if bound and bound.aggregated and not self.place and self._may_make_role(holds):
                return f"writes {roles}, which {_named(binding.role)} aggregates, and {licence}"
        binds_some = any(rule.concerns(self._to("bind", self._roles)) for rule in self._rules)
        has_own_role = (self._may_make_role(holds) and (holds or binds_some)) or any(
            self._may_rewrite(each, holds) and (holds or self._may_bind(each)) for each in self._references()
        )
        if has_own_role and self._may_create(self._bindings):
            return f"writes {roles} and {bindings}, and {licence}"
        return ""

    def _gains(self) -> Iterator[tuple[str, Rules]]:
        """Give the rules that they could take in this place, which may open a way that was closed."""
        for binding in self._rbac.bindings_of(self._who, self.place):
            if self._may_rewrite(binding.role, holds=False):
                yield f"escalating {_named(binding.role)}", EVERYTHING
        for reference in self._references():
            role = self._rbac.role(reference, self.place)
            if role and self._may_bind(reference) and self._may_write_binding(reference):
                yield f"binding {_named(reference)}", role.rules

    def _references(self) -> list[RoleRef]:
        """Name the roles that a binding in this place could refer to. Its copy means the target's Role of that name."""
        homes = (CLUSTER, self.place, self._target) if self.place else (CLUSTER,)
        return [((ROLES if home else CLUSTER_ROLES).kind, name) for home, name in self._rbac.roles if home in homes]

    def _gives(self, reference: RoleRef) -> bool:
        role = self._rbac.role(reference, self._target)
        return bool(role and allows(role.rules, self._right))

    def _arrives(self, reference: RoleRef) -> bool:
        """Say whether the name means the same role in both namespaces."""
        there, here = self._rbac.role(reference, self.place), self._rbac.role(reference, self._target)
        return bool(there and here and there.home == here.home)

    def _may_write_binding(self, role: RoleRef) -> bool:
        """A binding's role cannot change, and copies and the bindings of policies cannot be edited.

        One that does not propagate counts too, since its editor can remove the annotation that holds it back.
        """
        if self._may_create(self._bindings):
            return True
        origin = HERE if self.place else FROM_CLUSTER
        return any(
            self._may_edit(self._bindings, each.name)
            for each in self._rbac.bindings
            if (each.namespace, each.origin, each.role) == (self.place, origin, role)
        )

    def _may_rewrite(self, reference: RoleRef, holds: bool) -> bool:
        kind, name = reference
        if kind != self._roles.kind or not (holds or self._may("escalate", self._roles, name)):
            return False
        if not (role := self._rbac.role(reference, self.place)):
            return self._may("create", self._roles, name)
        return role.home == self.place and self._may_edit(self._roles, name)

    def _may_make_role(self, holds: bool) -> bool:
        return self._may_create(self._roles) and (holds or self._may("escalate", self._roles))

    def _may_bind(self, reference: RoleRef) -> bool:
        return self._may("bind", _role_kind(reference), reference[1])

    def _may_create(self, kind: Resource) -> bool:
        """A create names no object, except by way of server-side apply."""
        named = names_allowed(self._rules, self._to("create", kind))
        return self._may("create", kind) or any(self._may("patch", kind, name) for name in named)

    def _may_edit(self, kind: Resource, name: str) -> bool:
        return self._may("update", kind, name) or self._may("patch", kind, name)

    def _may_write_some(self, kind: Resource) -> bool:
        rights = [self._to(verb, kind) for verb in ("create", "update", "patch")]
        return any(rule.concerns(right) for rule in self._rules for right in rights)

    def _may(self, verb: str, kind: Resource, name: str = "") -> bool:
        return allows(self._rules, self._to(verb, kind)._replace(name=name))

    @staticmethod
    def _to(verb: str, kind: Resource) -> Right:
        return Right(verb, kind.group, kind.plural)
