"""What hierarchical quotas need installed."""

from cli.install.core.account import READ, WRITE, cluster_role, rbac_rule, right
from cli.install.core.admission import scope_of
from cli.install.core.crds import column, crd
from cli.install.feature import Feature
from cli.install.helm.template import when
from cli.install.values import Values
from shared.api.features.quotas import HierarchicalResourceQuota
from shared.api.resource import CONFIG_MAPS, QUOTAS, RESOURCE_QUOTAS, Json
from shared.forest.features.quotas.estimates import READ_WHOLE
from shared.forest.features.quotas.model import Quotas
from shared.kube.client import Client
from shared.live.features.quotas.ledgers import QuotaLedgers
from shared.preview.features.quotas.plan import quotas_of
from shared.preview.snapshot import Snapshot


def quota_crds() -> list[Json]:
    columns = [column("Request", ".status.requestsSummary"), column("Limit", ".status.limitsSummary")]
    return [crd(QUOTAS, HierarchicalResourceQuota, short_name="hrq", columns=columns)]


def _controller_rights(values: Values) -> list[Json]:
    count = rbac_rule(["list"], "", *READ_WHOLE)  # To count what is left in a terminating namespace.
    budgets = right(["create", "update", "delete"], QUOTAS)  # For a profile that gives each team one.
    return when(values.hrq.enabled, right(WRITE, RESOURCE_QUOTAS), count, budgets)


def _webhook_rights(values: Values) -> list[Json]:
    return when(
        values.hrq.enabled,
        # A new quota is tried as a dry run, which RBAC cannot tell. A patch takes an allowance back.
        right([*READ, "create", "patch"], RESOURCE_QUOTAS),
        rbac_rule(["list"], "", "persistentvolumeclaims", "pods", "services"),  # To warn of a limit below usage.
    )


def _ledgers(client: Client, values: Values, snapshot: Snapshot) -> list[Json]:
    if not values.hrq.enabled:
        return []
    scope = scope_of(values)
    forest = snapshot.forest(scope)
    model = Quotas(forest, quotas_of(snapshot, forest).quotas, {})
    tops = set(map(model.top, model.quotas)) - {""}
    return list(map(QuotaLedgers(client, values.namespace).blank, sorted(filter(scope.manages, tops))))


QUOTA_FEATURE = Feature(
    "quotas",
    controller_rights=_controller_rights,
    webhook_rights=_webhook_rights,
    # RBAC cannot pick out the ledgers.
    webhook_home_rights=lambda values: when(values.hrq.enabled, right(["get", "patch", "update"], CONFIG_MAPS)),
    # As with a ResourceQuota, those whom a quota limits may read it but not change it.
    tenant_rights=(right(READ, QUOTAS),),
    user_roles=(cluster_role("hnc-quota-admin", [right(["*"], QUOTAS)]),),
    ledgers=_ledgers,
)
