"""The log receiver's account."""

from cli.install.kinds import CLUSTER_ROLE_BINDINGS, SERVICE_ACCOUNTS, manifest
from cli.install.roles import cluster_role
from shared.api import istio
from shared.api.resource import (
    ANCHORS,
    CLUSTER_POLICIES,
    CLUSTER_ROLES,
    CRDS,
    HIERARCHIES,
    LEARNED_EGRESSES,
    NAMESPACE_POLICIES,
    NAMESPACES,
    PODS,
    RBAC_GROUP,
    SERVICES,
    Json,
)


def receiver_account(namespace: str) -> list[Json]:
    kinds = (
        NAMESPACES,
        PODS,
        SERVICES,
        CRDS,
        HIERARCHIES,
        ANCHORS,
        NAMESPACE_POLICIES,
        CLUSTER_POLICIES,
        LEARNED_EGRESSES,
        istio.SERVICE_ENTRIES,
    )
    rules = [{"apiGroups": [k.group], "resources": [k.plural], "verbs": ["get", "list", "watch"]} for k in kinds]
    rules.append(
        {"apiGroups": [LEARNED_EGRESSES.group], "resources": [LEARNED_EGRESSES.plural], "verbs": ["create", "patch"]}
    )
    return [
        manifest(SERVICE_ACCOUNTS, istio.RECEIVER, namespace),
        cluster_role(istio.RECEIVER, rules),
        manifest(
            CLUSTER_ROLE_BINDINGS,
            istio.RECEIVER,
            roleRef={"apiGroup": RBAC_GROUP, "kind": CLUSTER_ROLES.kind, "name": istio.RECEIVER},
            subjects=[{"kind": SERVICE_ACCOUNTS.kind, "name": istio.RECEIVER, "namespace": namespace}],
        ),
    ]
