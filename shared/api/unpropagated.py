"""Objects that never propagate, because they belong to one namespace by nature."""

CONFIG_MAP_NAMES = ("istio-ca-root-cert", "kube-root-ca.crt")
SECRET_TYPES = ("helm.sh/release.v1", "kubernetes.io/service-account-token")

# Any other finalizer stops a source from propagating. Kubernetes puts the first of these on every claim, and the
# others on any object while it is deleted, so they say nothing about the object itself.
HARMLESS_FINALIZERS = ("kubernetes.io/pvc-protection", "foregroundDeletion", "orphan")
