"""Everything that an installation consists of, in an order that is safe to apply."""

from dataclasses import replace
from typing import Any

from cli.install.core import account, admission, certificates, openshift, servers, traffic
from cli.install.core.account import READ, cluster_role, rbac_rule, right
from cli.install.feature_list import CRDS, FEATURES
from cli.install.helm.template import Block, Symbol, both, is_open, when
from cli.install.values import Values
from shared.api import keys
from shared.api.resource import ANCHORS, HIERARCHIES, NAMESPACE_POLICIES, Json

# On all that uninstalling removes. Copies never carry a key of this group.
INSTALLED = keys.INSTALLED


def crds() -> list[Json]:
    return [item for each in CRDS for item in each()]


def user_roles() -> list[Json]:
    """Give the ClusterRoles for the people who use Hedgerow."""
    tenants = [rule for each in FEATURES for rule in each.tenant_rights]
    policies = [right(["*"], NAMESPACE_POLICIES), *(rule for each in FEATURES for rule in each.policy_admin_rights)]
    return [
        cluster_role("hnc-admin", [right(["*"], HIERARCHIES, ANCHORS), *tenants], part_of="admin"),
        cluster_role("hnc-edit", [right(["*"], ANCHORS), *tenants], part_of="edit"),
        cluster_role("hnc-view", [rbac_rule(READ, keys.GROUP, "*")], part_of="view"),
        cluster_role("hnc-admin-policies", policies, part_of="admin"),
        *(role for each in FEATURES for role in each.user_roles),
        cluster_role("hnc-external-manager", [rbac_rule([keys.EXTERNAL_VERB], keys.GROUP, keys.EXTERNAL_RESOURCE)]),
    ]


def objects(values: Values) -> list[Json]:
    """Give all objects, with the webhook configurations last."""
    return [item for part in parts(values).values() for item in part]


def controller_identity(values: Values) -> list[Json]:
    return account.controller_account(values, [rule for each in FEATURES for rule in each.controller_rights(values)])


def parts(values: Values) -> dict[str, list[Json]]:
    """Group the objects as the chart's templates do."""
    removable = {
        "user-roles": when(values.rbac.user_roles, *user_roles()),
        "controller-account": controller_identity(values),
        "webhook-account": account.webhook_account(
            values,
            [rule for each in FEATURES for rule in each.webhook_rights(values)],
            [rule for each in FEATURES for rule in each.webhook_home_rights(values)],
        ),
        "openshift": openshift.constraints(values),
        "flow-schemas": traffic.flow_schemas(values),
        "certificates": certificates.certificates(values),
        "controller": servers.controller(values, [flag for each in FEATURES for flag in each.controller_flags(values)]),
        "webhook": servers.webhook(values, [flag for each in FEATURES for flag in each.webhook_flags(values)]),
        **{feature.name: feature.objects(values) for feature in FEATURES},
        "webhook-configurations": admission.webhook_configurations(values),
    }
    # Helm cannot own the namespace that holds its release. `helm template` stores none, and looks nothing up.
    is_free = Symbol('(not (include "hedgerow.holdsRelease" $))', bool) if is_open(values) else True
    # Our Pod Security label would stop the Pods of others there.
    is_own = both(values.namespace != "default", values.namespace != "kube-system")
    return {
        "namespace": [
            *when(both(values.create_namespace, is_own, is_free), account.home(values)),
            *(item for each in FEATURES for item in each.namespaces(values)),
        ],
        "crds": when(values.crds.enabled, *crds()),
        **{name: [_marked(item, values) for item in part] for name, part in removable.items()},
    }


def _marked(item: Any, values: Values) -> Any:
    if isinstance(item, Block):
        return replace(item, items=tuple(_marked(inner, values) for inner in item.items))
    labels = item["metadata"].get("labels", {}) | {INSTALLED: values.namespace}
    return item | {"metadata": item["metadata"] | {"labels": labels}}
