"""Hedgerow's own namespace and identity."""

from cli.install.kinds import CLUSTER_ROLE_BINDINGS, SERVICE_ACCOUNTS, manifest
from cli.install.roles import cluster_role
from shared.api.resource import CLUSTER_ROLES, NAMESPACES, RBAC_GROUP, Json

DEFAULT_NAMESPACE = "hnc-system"
ACCOUNT = "hedgerow"

# Any kind may be propagated. Copying a Role takes `escalate`, and copying a RoleBinding takes `bind`.
_RIGHTS = [
    {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch", "create", "update", "patch", "delete"]},
    {"apiGroups": [RBAC_GROUP], "resources": ["roles"], "verbs": ["escalate"]},
    {"apiGroups": [RBAC_GROUP], "resources": ["clusterroles", "roles"], "verbs": ["bind"]},
]


def user_name(namespace: str) -> str:
    return f"system:serviceaccount:{namespace}:{ACCOUNT}"


def account(namespace: str = DEFAULT_NAMESPACE) -> list[Json]:
    return [
        manifest(NAMESPACES, namespace, labels={"pod-security.kubernetes.io/enforce": "restricted"}),
        manifest(SERVICE_ACCOUNTS, ACCOUNT, namespace),
        cluster_role(ACCOUNT, _RIGHTS),
        manifest(
            CLUSTER_ROLE_BINDINGS,
            ACCOUNT,
            roleRef={"apiGroup": RBAC_GROUP, "kind": CLUSTER_ROLES.kind, "name": ACCOUNT},
            subjects=[{"kind": SERVICE_ACCOUNTS.kind, "name": ACCOUNT, "namespace": namespace}],
        ),
    ]
