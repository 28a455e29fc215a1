"""Plans a namespace's copies of every kind. The controller runs this on its caches, and the preview on a snapshot."""

from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from shared.api.resource import ROLE_BINDINGS, ROLES, SECRETS, SERVICE_ACCOUNTS
from shared.forest.copies.account_plans import AccountPlanner
from shared.forest.copies.binding_plans import BindingPlanner
from shared.forest.copies.plans import Objects, Step, plan_copy
from shared.forest.copies.sources import Destination
from shared.forest.ownership import Claimant, Claims
from shared.forest.tree import Forest

ObjectKey = tuple[str, str]  # The kind and the name.


class CopyPlanner(NamedTuple):
    forest: Forest
    objects: Callable[[str], Objects | None]  # Of one kind, or None while those are not known in full.
    is_strict: Callable[[], bool]
    claims: Claims
    on_displaced: Callable[[str, Step, Claimant], None] = lambda *_: None  # Told of a step that a claim rules out.

    def plan(self, destination: Destination, keys: Collection[ObjectKey]) -> list[Step]:
        """Plan for these objects and those that depend on them: a binding and its Role, or a Secret's accounts."""
        roles = {name for kind, name in keys if kind == ROLES.name}
        steps = self._plan_each(destination, keys)
        needed = {step.role for step in steps if step.form and step.form.needs_role} - roles
        partners = {(ROLES.name, name) for name in needed}
        if (roles := roles | needed) and (bindings := self.objects(ROLE_BINDINGS.name)):
            copies = bindings.copies.get(destination.name, {})
            partners.update((ROLE_BINDINGS.name, name) for name, copy in copies.items() if copy.role in roles)
        secrets = {name for kind, name in keys if kind == SECRETS.name}
        if secrets and (accounts := self.objects(SERVICE_ACCOUNTS.name)):
            linked = AccountPlanner(accounts, None).linked_to(destination, secrets)
            partners.update((SERVICE_ACCOUNTS.name, name) for name in linked)
        return steps + self._plan_each(destination, partners.difference(keys))

    def plan_one(self, destination: Destination, key: ObjectKey) -> Step | None:
        kind, name = key
        if not (objects := self.objects(kind)):
            return None
        if kind == SERVICE_ACCOUNTS.name:
            step = AccountPlanner(objects, self.objects(SECRETS.name)).plan(destination, name)
        elif kind != ROLE_BINDINGS.name:
            step = plan_copy(objects.sources, destination, name, objects.copy(destination.name, name))
        elif roles := self.objects(ROLES.name):
            step = BindingPlanner(self.forest, objects, roles, self.is_strict).plan(destination, name)
        else:
            return None
        if step and (claimant := self.claims.first(self.forest, step.resource, destination.name, name)):
            self.on_displaced(destination.name, step, claimant)
            return None
        return step

    def _plan_each(self, destination: Destination, keys: Iterable[ObjectKey]) -> list[Step]:
        return [step for key in keys if (step := self.plan_one(destination, key))]
