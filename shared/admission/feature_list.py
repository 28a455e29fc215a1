"""Every webhook spec, in the order of the configurations. Mutating webhooks are called in this order."""

from shared.admission import core_specs
from shared.admission.features.baselines import baseline_bindings, baseline_role_bindings
from shared.admission.features.history import histories, witness
from shared.admission.features.lifecycle import set_aside_pods
from shared.admission.features.organisation import anchor_moves
from shared.admission.features.profiles import profiled_namespaces, profiles
from shared.admission.features.quotas import ALL_CHARGES, QUOTA_CHECKS, quota_quantities
from shared.admission.features.shares import consent_pins, pulled_mirrors, reflected_sources, share_pins, shares
from shared.admission.features.tokens import token_secrets
from shared.admission.features.trust import cert_injections

SPECS = (
    core_specs.namespace_labels,
    token_secrets,  # tokens
    core_specs.ruled_kinds,
    core_specs.bind_checks,
    quota_quantities,  # quotas
    share_pins,  # shares
    consent_pins,  # shares
    anchor_moves,  # organisation
    core_specs.hierarchies,
    core_specs.anchors,
    core_specs.configs,
    core_specs.namespaces,
    core_specs.objects,
    core_specs.kept_objects,
    core_specs.source_deletions,
    baseline_bindings,  # baselines
    profiles,  # profiles
    profiled_namespaces,  # profiles
    cert_injections,  # trust
    core_specs.policies,
    baseline_role_bindings,  # baselines
    set_aside_pods,  # lifecycle
    *QUOTA_CHECKS,  # quotas
    shares,  # shares
    pulled_mirrors,  # shares
    reflected_sources,  # shares
    witness,  # history
    histories,  # history
    core_specs.probe,
)

# The webhooks that the controller stands down once they are not needed.
MAY_STAND_DOWN: tuple[str, ...] = (
    ALL_CHARGES,  # quotas
)
