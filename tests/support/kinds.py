"""Kinds, names and object bodies, spelled out here so that a slip in Hedgerow's own constants fails a test."""

from typing import NamedTuple


class Kind(NamedTuple):
    """Any other kind is one more of these: `Kind("example.test/v1", "Widget", "widgets")`."""

    api_version: str
    kind: str
    plural: str

    @property
    def group(self):
        return self.api_version.rpartition("/")[0]


HNC = "hnc.x-k8s.io"
RBAC = "rbac.authorization.k8s.io"

HIERARCHY = Kind(f"{HNC}/v1alpha2", "HierarchyConfiguration", "hierarchyconfigurations")
ANCHOR = Kind(f"{HNC}/v1alpha2", "SubnamespaceAnchor", "subnamespaceanchors")
CONFIG = Kind(f"{HNC}/v1alpha2", "HNCConfiguration", "hncconfigurations")
HRQ = Kind(f"{HNC}/v1alpha2", "HierarchicalResourceQuota", "hierarchicalresourcequotas")

NAMESPACE = Kind("v1", "Namespace", "namespaces")
CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps")
SECRET = Kind("v1", "Secret", "secrets")
SERVICE = Kind("v1", "Service", "services")
SERVICE_ACCOUNT = Kind("v1", "ServiceAccount", "serviceaccounts")
CLAIM = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
LIMIT_RANGE = Kind("v1", "LimitRange", "limitranges")
RESOURCE_QUOTA = Kind("v1", "ResourceQuota", "resourcequotas")
EVENT = Kind("v1", "Event", "events")
DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments")
JOB = Kind("batch/v1", "Job", "jobs")
LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases")
NETWORK_POLICY = Kind("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies")
ROLE = Kind(f"{RBAC}/v1", "Role", "roles")
ROLE_BINDING = Kind(f"{RBAC}/v1", "RoleBinding", "rolebindings")
CLUSTER_ROLE = Kind(f"{RBAC}/v1", "ClusterRole", "clusterroles")
CLUSTER_ROLE_BINDING = Kind(f"{RBAC}/v1", "ClusterRoleBinding", "clusterrolebindings")
CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions")
SELF_ACCESS_REVIEW = Kind("authorization.k8s.io/v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews")
_ADMISSION = "admissionregistration.k8s.io/v1"
VALIDATING = Kind(_ADMISSION, "ValidatingWebhookConfiguration", "validatingwebhookconfigurations")
MUTATING = Kind(_ADMISSION, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations")
ADMISSION_POLICY = Kind(_ADMISSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies")
ADMISSION_POLICY_BINDING = Kind(_ADMISSION, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings")

WEBHOOK_CONFIGURATIONS = {
    MUTATING: "hnc-mutating-webhook-configuration",
    VALIDATING: "hnc-validating-webhook-configuration",
}
HEDGEROW_USER = "system:serviceaccount:hnc-system:hedgerow"

INHERITED_FROM = f"{HNC}/inherited-from"
SUBNAMESPACE_OF = f"{HNC}/subnamespace-of"
INCLUDED = f"{HNC}/included-namespace"
# Hedgerow's own annotations on a Namespace, which nobody asks for and no plan shows.
NOTES = tuple(
    f"{HNC}/{name}"
    for name in (
        "ancestry",
        "former-parent",
        "metadata-origins",
        "pod-security-at-birth",
        "pod-security-waived",
        "profile-keys",
        "profile-state",
        "remaining-usage",
    )
)
TREE_SUFFIX = f".tree.{HNC}/depth"


def pairs(mapping):
    """Spell a dict as the `labels` or `annotations` of a hierarchy's or an anchor's spec."""
    return [{"key": key, "value": value} for key, value in mapping.items()]


def binding(user, role="admin", role_kind="ClusterRole"):
    """Give the fields of a binding: `cluster.create(ROLE_BINDING, "b", p, **binding("tenant"))`."""
    return {
        "roleRef": {"apiGroup": RBAC, "kind": role_kind, "name": role},
        "subjects": [{"apiGroup": RBAC, "kind": "User", "name": user}],
    }
