"""The kinds that only an installation writes, and the envelope of any object."""

from shared.api.resource import RBAC_GROUP, Json, Resource

CLUSTER_ROLE_BINDINGS = Resource(RBAC_GROUP, "v1", "clusterrolebindings", "ClusterRoleBinding", namespaced=False)
SERVICE_ACCOUNTS = Resource("", "v1", "serviceaccounts", "ServiceAccount")


def manifest(
    resource: Resource, name: str, namespace: str = "", *, labels: dict[str, str] | None = None, **fields: object
) -> Json:
    metadata = {key: value for key, value in (("name", name), ("namespace", namespace), ("labels", labels)) if value}
    return {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata, **fields}
