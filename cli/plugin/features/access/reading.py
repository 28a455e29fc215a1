"""Reads roles and bindings with the caller's rights, and records what those do not reach."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from cli.plugin.objects.overview import list_if_allowed
from cli.plugin.render.grouping import some
from cli.plugin.runtime.session import attempting, find_if_allowed, for_each, if_allowed
from shared.api.resource import CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, ROLE_BINDINGS, ROLES, Json, Resource
from shared.forest.copies.bindings import Holder
from shared.forest.features.access.bindings import BUILT_IN, CLUSTER, GROUP, USER, Binding, Rbac, identity
from shared.forest.features.access.rules import Right, Role, Rule, allows
from shared.kube.client import Client

_LOCAL_REVIEWS = Resource("authorization.k8s.io", "v1", "localsubjectaccessreviews", "LocalSubjectAccessReview")
_OWN_REVIEWS = Resource("authorization.k8s.io", "v1", "selfsubjectaccessreviews", "SelfSubjectAccessReview", False)


class View(NamedTuple):
    rbac: Rbac
    refused: dict[Resource, list[str]]  # The namespaces in which each kind may not be listed.

    def hides(self, binding: Binding) -> bool:
        """Say whether a binding's role is unread, which is not the same as missing."""
        kind, home = (ROLES, binding.namespace) if binding.role[0] == ROLES.kind else (CLUSTER_ROLES, CLUSTER)
        return home in self.refused[kind] and not self.rbac.role(binding.role, home)

    def unseen(self) -> list[str]:
        return [
            f"You may not list {kind.kind}s" + (f" in {some(places)}" if kind.namespaced else "")
            for kind, places in self.refused.items()
            if places
        ]


async def read(client: Client, namespaces: Sequence[str]) -> View:
    """Read the cluster's roles and bindings, and those of these namespaces. An empty name stands for all of them."""
    lists = [(kind, CLUSTER) for kind in (CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES)]
    lists += [(kind, name) for kind in (ROLE_BINDINGS, ROLES) for name in namespaces]
    items: dict[Resource, list[Json]] = {CLUSTER_ROLE_BINDINGS: [], CLUSTER_ROLES: [], ROLE_BINDINGS: [], ROLES: []}
    refused: dict[Resource, list[str]] = {kind: [] for kind in items}
    with attempting("list the roles and bindings"):
        results = await for_each(lambda each: list_if_allowed(client, *each), lists)
        for (kind, name), result in zip(lists, results, strict=True):
            items[kind] += result or ()
            refused[kind] += [name] if result is None else []
        bindings = items[CLUSTER_ROLE_BINDINGS] + items[ROLE_BINDINGS]
        if refused[CLUSTER_ROLES]:  # A tenant may have been given `get` on some of them.
            names = {each["roleRef"]["name"] for each in bindings if each["roleRef"]["kind"] == CLUSTER_ROLES.kind}
            found = await for_each(lambda name: find_if_allowed(client, CLUSTER_ROLES, name), names)
            items[CLUSTER_ROLES] += filter(None, found)
    return View(Rbac(items[CLUSTER_ROLES] + items[ROLES], bindings), refused)


async def review_hidden_roles(client: Client, view: View, rights: Sequence[Right]) -> list[Binding]:
    """Find out which of `rights` each unread role gives, and return the bindings left in doubt about the first.

    The built-in `admin` role may not read ClusterRoles, not even itself, but may ask for access reviews.
    """
    hidden = [binding for binding in view.rbac.bindings if binding != BUILT_IN and view.hides(binding)]
    by_role: dict[tuple[str, str], list[Binding]] = {}
    for binding in hidden:
        home = binding.namespace if binding.role[0] == ROLES.kind else CLUSTER
        by_role.setdefault((home, binding.role[1]), []).append(binding)

    async def review(bindings: list[Binding]) -> list[bool | None]:
        return await asyncio.gather(*(_gives(client, bindings, right) for right in rights))

    with attempting("ask for an access review"):
        verdicts = await for_each(review, by_role.values(), at_once=4)
    doubtful = []
    for (place, bindings), given in zip(by_role.items(), verdicts, strict=True):
        rules = tuple(Rule.of(right) for right, gives in zip(rights, given, strict=True) if gives)
        view.rbac.roles[place] = Role(rules, place[0])
        doubtful += bindings if given[0] is None and not allows(rules, rights[0]) else []
    return doubtful


async def _gives(client: Client, bindings: Sequence[Binding], right: Right) -> bool | None:
    """One subject who is refused proves that the role lacks a right. One who is allowed may owe that to another."""
    for binding in reversed(bindings):
        for holder in sorted(binding.holders) if binding.namespace else ():
            if (status := await ask(client, holder, right, binding.namespace)) is None:
                break
            if not status.get("allowed"):
                return False
            if f' of {binding.role[0]} "{binding.role[1]}" to ' in status.get("reason", ""):
                return True
    return None


async def ask(client: Client, holder: Holder, right: Right, namespace: str) -> Json | None:
    """Give the API server's verdict on a subject alone, without its groups, or None if the caller may not ask."""
    users = [each.name for each in identity(holder) if each.kind == USER]
    spec = _question(right, namespace) | ({"groups": [holder.name]} if holder.kind == GROUP else {"user": users[0]})
    body = _LOCAL_REVIEWS.type_meta | {"metadata": {"namespace": namespace}, "spec": spec}
    review, _ = await if_allowed(client.create(_LOCAL_REVIEWS, body))
    return review and review["status"]


async def own_standing(client: Client, right: Right, namespace: str) -> list[str]:
    """Say the one thing that a caller who may read no binding can still find out."""
    with attempting("ask for an access review"):
        review, _ = await if_allowed(
            client.create(_OWN_REVIEWS, _OWN_REVIEWS.type_meta | {"spec": _question(right, namespace)})
        )
    if not review:
        return []
    status = review["status"]
    return [
        f"You have this right. {status.get('reason', '')}".rstrip()
        if status.get("allowed")
        else "You do not have this right."
    ]


def _question(right: Right, namespace: str) -> Json:
    return {
        "resourceAttributes": {field: value for field, value in right._asdict().items() if value}
        | {"namespace": namespace}
    }
