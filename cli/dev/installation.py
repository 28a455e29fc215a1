"""Install what Hedgerow needs before it can start: the CRDs, the roles and its account."""

from functools import cache, partial

from cli.install.apply.objects import apply
from cli.install.apply.rollout import has_condition
from cli.install.apply.waiting import wait_until
from cli.install.core.account import ACCOUNT, home, user_name
from cli.install.objects import controller_identity, crds, user_roles
from cli.install.values import Rights, Values
from shared.api.resource import (
    ACCESS_REVIEWS,
    CLUSTER_ROLE_BINDINGS,
    CLUSTER_ROLES,
    CRDS,
    NAMESPACES,
    ROLE_BINDINGS,
    ROLES,
    SERVICE_ACCOUNTS,
    Json,
)
from shared.kube.client import Client

_crds = cache(crds)  # Making their schemas takes a tenth of a second.
_KINDS = {
    kind.kind: kind for kind in (CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, CRDS, ROLE_BINDINGS, ROLES, SERVICE_ACCOUNTS)
}


async def install(admin: Client, namespace: str) -> None:
    # With every kind granted, the controller's account can do the webhook's work too.
    values = Values(namespace=namespace, rbac=Rights(all_kinds=True))
    # A namespace that is there already may hold other things, which our Pod Security label would stop.
    await apply(admin, NAMESPACES, home(values), keep=lambda stored, _: stored)
    await install_account(admin, [*_crds(), *user_roles(), *controller_identity(values)], namespace, ACCOUNT)
    await _await_crds(admin, leaving_counts=True)


async def install_account(admin: Client, objects: list[Json], namespace: str, name: str) -> None:
    """Install an account's objects, and wait until it may list namespaces."""
    if any([await apply(admin, _KINDS[item["kind"]], item) for item in objects]):
        user = user_name(namespace, name)
        await wait_until(partial(_has_rights, admin, user), f"the API server does not let {user} list namespaces")


async def replace_deleted_crds(admin: Client) -> None:
    """A CRD that was being deleted can go only once the controller has released its objects."""
    await _await_crds(admin, leaving_counts=False)


async def _await_crds(admin: Client, *, leaving_counts: bool) -> None:
    for definition in _crds():
        complaint = f"the CRD {definition['metadata']['name']} was not accepted, or is still being deleted"
        await wait_until(partial(_is_established, admin, definition, leaving_counts), complaint)


async def _is_established(admin: Client, definition: Json, leaving_counts: bool) -> bool:
    if not (stored := await admin.find(CRDS, definition["metadata"]["name"])):
        await apply(admin, CRDS, definition)
        return False
    if "deletionTimestamp" in stored["metadata"]:
        return leaving_counts
    return has_condition(stored, "Established")


async def _has_rights(admin: Client, user: str) -> bool:
    question = {"user": user, "resourceAttributes": {"verb": "list", "resource": NAMESPACES.plural}}
    return bool((await admin.create(ACCESS_REVIEWS, {"spec": question}))["status"]["allowed"])
