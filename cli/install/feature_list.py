"""The optional parts of an installation, and the CRDs. Their order here is their order in the manifests."""

from collections.abc import Callable

from cli.install.core import resource_list, traffic
from cli.install.core.crds import hierarchy_crds, policy_crds
from cli.install.feature import Feature
from cli.install.features.baselines import baseline_crds
from cli.install.features.history import HISTORY_FEATURE, history_crds
from cli.install.features.lifecycle import LIFECYCLE_FEATURE
from cli.install.features.mesh import MESH_FEATURE, mesh_crds
from cli.install.features.organisation import organisation_schema
from cli.install.features.profiles import profile_crds
from cli.install.features.quotas import QUOTA_FEATURE, quota_crds
from cli.install.features.shares import SHARE_FEATURE, share_crds
from cli.install.features.tokens import TOKEN_FEATURE
from cli.install.features.trust import TRUST_FEATURE, trust_crds

FEATURES = (
    QUOTA_FEATURE,  # quotas
    TOKEN_FEATURE,  # tokens
    LIFECYCLE_FEATURE,  # lifecycle
    TRUST_FEATURE,  # trust
    Feature("monitoring", traffic.monitoring),
    Feature("alerts", traffic.prometheus_rule),
    Feature("resource-list", resource_list.objects),
    Feature("network-policies", traffic.network_policies),
    MESH_FEATURE,  # mesh
    SHARE_FEATURE,  # shares
    HISTORY_FEATURE,  # history
)

CRDS = (
    hierarchy_crds,
    quota_crds,  # quotas
    policy_crds,
    mesh_crds,  # mesh
    baseline_crds,  # baselines
    profile_crds,  # profiles
    trust_crds,  # trust
    share_crds,  # shares
    history_crds,  # history
)

# Each gives the name and the text of another generated file in manifests/.
FILES: tuple[Callable[[], tuple[str, str]], ...] = (
    organisation_schema,  # organisation
)
