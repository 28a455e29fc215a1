"""A small organisation to try things on."""

from base64 import b64encode
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

from cli.install.apply.objects import apply
from cli.install.apply.waiting import wait_until
from cli.install.kinds import NETWORK_POLICIES, manifest
from shared.api import keys
from shared.api.isolation import IsolationMode
from shared.api.resource import (
    ANCHORS,
    CLUSTER_POLICIES,
    CLUSTER_ROLES,
    CONFIGS,
    HIERARCHIES,
    NAMESPACE_POLICIES,
    NAMESPACES,
    RBAC_GROUP,
    ROLE_BINDINGS,
    ROLES,
    SECRETS,
    Json,
    Resource,
)
from shared.kube.client import Client
from shared.settings import Settings

ROOT = "acme"
TEAM = "payments"
TENANT = "payments-lead"
POLICY = "only-from-acme"
LABEL = "acme.example/cost-center"

_TEAMS = {TEAM: ("payments-prod", "payments-staging"), "search": ("search-prod",)}


async def _build_nothing(_admin: Client) -> None:
    """For a part that only looks at what the others have built."""


class Part(NamedTuple):
    build: Callable[[Client], Awaitable[None]] = _build_nothing
    commands: str = ""  # To paste into a terminal.
    tree_flags: tuple[str, ...] = ()  # For the `kubectl hns tree` that is shown at the start.
    is_enabled: Callable[[Settings], bool] = lambda _: True


async def add(admin: Client, resource: Resource, name: str, namespace: str = "", **fields: object) -> bool:
    """Create an object, and say so. One that is there from an earlier start is left as it is."""
    return await apply(admin, resource, manifest(resource, name, namespace) | fields, keep=lambda stored, _: stored)


async def build(admin: Client) -> None:
    """Build it as an administrator would."""
    kinds = [{"group": kind.group, "resource": kind.plural} for kind in (NETWORK_POLICIES, SECRETS)]
    entries = [{key: value for key, value in kind.items() if value} | {"mode": "Propagate"} for kind in kinds]
    await apply(admin, CONFIGS, manifest(CONFIGS, keys.CONFIG_NAME, spec={"resources": entries}), _keep_listed_kinds)

    await add(admin, NAMESPACES, ROOT)
    await add(
        admin, ROLES, "on-call", ROOT, rules=[{"apiGroups": [""], "resources": ["pods", "pods/log"], "verbs": ["get"]}]
    )
    await add(admin, ROLE_BINDINGS, "on-call", ROOT, **_grant(ROLES, "on-call", "Group", "on-call"))
    await add(admin, SECRETS, "artifact-store", ROOT, data={"token": b64encode(b"only-a-demo").decode()})
    members = {"matchExpressions": [{"key": keys.tree_label(ROOT), "operator": "Exists"}]}
    only_members = {"podSelector": {}, "ingress": [{"from": [{"namespaceSelector": members}]}]}
    await add(admin, NETWORK_POLICIES, POLICY, ROOT, spec=only_members)

    for team, stages in _TEAMS.items():
        await add(admin, NAMESPACES, team)
        spec = {"parent": ROOT, "labels": [{"key": LABEL, "value": team}]}
        await apply(admin, HIERARCHIES, manifest(HIERARCHIES, keys.HIERARCHY_NAME, team, spec=spec))
        await add(
            admin, ROLE_BINDINGS, f"{team}-admins", team, **_grant(CLUSTER_ROLES, "admin", "User", f"{team}-lead")
        )
        for stage in stages:
            await add(admin, ANCHORS, stage, team)
    for team, stages in _TEAMS.items():
        for stage in stages:
            hint = f"the demo's subnamespace {stage} is not ready. `kubectl describe subns {stage} -n {team}` says why"
            await wait_until(partial(_is_ready, admin, team, stage), hint)


def _keep_listed_kinds(stored: Json, wanted: Json) -> Json:
    listed = stored.get("spec", {}).get("resources") or []
    names = {entry["resource"] for entry in listed}
    added = [entry for entry in wanted["spec"]["resources"] if entry["resource"] not in names]
    return wanted | {"spec": {"resources": listed + added}}


def _grant(role_kind: Resource, role: str, subject_kind: str, subject: str) -> Json:
    return {
        "roleRef": {"apiGroup": RBAC_GROUP, "kind": role_kind.kind, "name": role},
        "subjects": [{"apiGroup": RBAC_GROUP, "kind": subject_kind, "name": subject}],
    }


async def _is_ready(admin: Client, parent: str, name: str) -> bool:
    return bool((await admin.get(ANCHORS, name, parent)).get("status", {}).get("status") == "Ok")


_TIDY_TEAM = "search"
_POLICY_COMMANDS = f"""\
  # See everything that it inherits, and which policies apply to it.
  kubectl hns explain checkout

  # Another team's tree has a rule for names: each must start with its parent's. Hedgerow refuses this one.
  kubectl hns create indexer -n {_TIDY_TEAM} --as {_TIDY_TEAM}-lead
"""


async def _build_policies(admin: Client) -> None:
    """Turn on Strict isolation, and give one team rules of its own."""
    await add(
        admin, CLUSTER_POLICIES, keys.CLUSTER_POLICY_NAME, spec={"isolation": {"mode": IsolationMode.STRICT.value}}
    )
    limits = {"namePattern": "${parent}-[a-z]+", "maxNamespaces": 5}
    await add(admin, NAMESPACE_POLICIES, keys.POLICY_NAME, _TIDY_TEAM, spec={"limits": limits})


POLICY_DEMO = Part(_build_policies, _POLICY_COMMANDS)
