"""What the features add to the API. Each line of a feature names it, in its import path or in a comment."""

from pydantic import Field

from shared.api.features.baselines import BASELINES
from shared.api.features.history import HISTORIES
from shared.api.features.lifecycle import LIFECYCLE_KEYS
from shared.api.features.mesh.models import SIDECAR_LABEL, Istio, Mesh
from shared.api.features.profiles import PROFILE_CHOICE, PROFILES
from shared.api.features.proxy import TOOL_NOTES_KEY
from shared.api.features.shares import DELIVERED, SHARES, Reflector, Sharing
from shared.api.features.tokens import Tokens
from shared.api.features.trust.models import CERT_INJECTIONS, RegistryTrust
from shared.api.isolation import Isolation
from shared.api.known_keys import CORE_KEYS, KnownKey
from shared.api.models import Model
from shared.api.policies import ClusterSetting, PolicyStatus, Section
from shared.api.resource import CLUSTER_POLICIES, CONFIGS, NAMESPACE_POLICIES, QUOTAS, Resource
from shared.api.tree_rules import Inherit, Inheritable, Lifecycle, Limits, Propagation

SECTIONS: tuple[type[Section], ...] = (
    Tokens,  # tokens
    Mesh,  # mesh
    Sharing,  # shares
)

CLUSTER_SETTINGS: tuple[type[ClusterSetting], ...] = (
    Istio,  # mesh
    RegistryTrust,  # trust
    Reflector,  # shares
    Isolation,
)

# The kinds that cannot be configured to propagate, each with the reason.
UNPROPAGATED_KINDS: dict[str, str] = {
    CERT_INJECTIONS.name: "reaches every node without being copied",  # trust
    HISTORIES.name: "is written by Hedgerow where it belongs",  # history
}

# The kinds whose changes the history records, besides namespaces. Each needs a watch that always runs.
RECORDED_KINDS: tuple[Resource, ...] = (
    NAMESPACE_POLICIES,
    CLUSTER_POLICIES,
    CONFIGS,
    QUOTAS,
    BASELINES,  # baselines
    PROFILES,  # profiles
    CERT_INJECTIONS,  # trust
    SHARES,  # shares
)

# An object with one of these labels never propagates.
UNPROPAGATED_LABELS: tuple[str, ...] = (
    SIDECAR_LABEL,  # mesh
)

# Each label and annotation that users set, or that is defined outside keys.py. Others of ours get a warning.
KEYS: tuple[KnownKey, ...] = (
    *CORE_KEYS,
    *PROFILE_CHOICE,  # profiles
    *LIFECYCLE_KEYS,  # lifecycle
    KnownKey(DELIVERED),  # shares
    TOOL_NOTES_KEY,  # proxy
)


class PolicySpec(Model):
    tokens: Tokens | None = Field(None, description="Invalidation of static ServiceAccount tokens.")  # tokens
    mesh: Mesh | None = Field(None, description="Which services Istio's proxies are told about.")  # mesh
    sharing: Sharing | None = Field(None, description="Whose shares may arrive here and below.")  # shares
    propagation: Propagation | None = Field(None, description="Which objects propagate from here and from below.")
    inherit: Inherit | None = Field(None, description="Which of a namespace's own metadata its descendants inherit.")
    limits: Limits | None = Field(None, description="The names, depth and size of the subtree.")
    lifecycle: Lifecycle | None = Field(None, description="Lifetimes, undo and protection below.")  # lifecycle


class ClusterPolicySpec(Model):
    defaults: PolicySpec | None = Field(None, description="Acts as a NamespacePolicy in the parent of every root.")
    inheritable: Inheritable | None = Field(None, description="The keys that an inherit section may name.")
    registry_trust: RegistryTrust | None = Field(None, description="Lets CertInjections put CAs on nodes.")  # trust
    istio: Istio | None = Field(None, description="How Istio is installed, for the mesh sections.")  # mesh
    reflector: Reflector | None = Field(None, description="Acts on Reflector's annotations.")  # shares
    isolation: Isolation | None = Field(None, description="How far tenants are trusted.")


class NamespacePolicy(Model):
    """Sets policies for a namespace and its descendants. Each namespace has at most one, named `policy`."""

    spec: PolicySpec = Field(default_factory=lambda: PolicySpec.model_validate({}))
    status: PolicyStatus = Field(default_factory=lambda: PolicyStatus.model_validate({}))


class ClusterPolicy(Model):
    """Sets policies for every tree. The cluster has at most one, named `cluster`."""

    spec: ClusterPolicySpec = Field(default_factory=lambda: ClusterPolicySpec.model_validate({}))
    status: PolicyStatus = Field(default_factory=lambda: PolicyStatus.model_validate({}))
