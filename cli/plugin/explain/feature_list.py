"""What the features add to `explain NAMESPACE`."""

from collections.abc import Callable

from cli.plugin.explain.subject import Explainer, Part, Subject
from cli.plugin.features.baselines import explain_baselines
from cli.plugin.features.lifecycle.reports import explain_lifecycle
from cli.plugin.features.mesh.explain import explain_mesh
from cli.plugin.features.profiles.explain import explain_profiles
from cli.plugin.features.quotas.inherited import explain_quotas
from cli.plugin.features.shares.explain import explain_deliveries, explain_sharing
from cli.plugin.features.trust import explain_trust
from shared.api.features.mesh.models import Mesh
from shared.api.features.shares import Sharing
from shared.api.policies import Section

# Shown with what the namespace inherits.
INHERITED: tuple[Explainer, ...] = (
    explain_quotas,  # quotas
    explain_deliveries,  # shares
)

# Shown under "Policies".
POLICIES: tuple[Explainer, ...] = (
    explain_baselines,  # baselines
    explain_profiles,  # profiles
    explain_trust,  # trust
    explain_lifecycle,  # lifecycle
)

# Replaces the standard description of a policy's section, unless it returns None.
SECTION_PARTS: dict[type[Section], Callable[[Subject], Part | None]] = {
    Mesh: explain_mesh,  # mesh
    Sharing: explain_sharing,  # shares
}
