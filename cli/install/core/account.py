"""Hedgerow's own namespace, its two accounts, and every right that they use."""

from collections.abc import Sequence

from cli.install.helm.template import choose, each, either, negate, when
from cli.install.kinds import KEEP, manifest
from cli.install.values import Values
from shared.api import keys, markers
from shared.api.resource import (
    ACCESS_REVIEWS,
    ANCHORS,
    CLUSTER_ROLE_BINDINGS,
    CLUSTER_ROLES,
    CONFIG_MAPS,
    CONFIGS,
    CRDS,
    EVENTS,
    HIERARCHIES,
    LEASES,
    MUTATING_WEBHOOKS,
    NAMESPACE_POLICIES,
    NAMESPACES,
    PODS,
    QUOTAS,
    RBAC_GROUP,
    RESOURCE_QUOTAS,
    ROLE_BINDINGS,
    ROLES,
    SECRETS,
    SERVICE_ACCOUNTS,
    SERVICES,
    VALIDATING_WEBHOOKS,
    Json,
    Resource,
)
from shared.forest.feature_list import CLAIMANTS
from shared.forest.policy.left_behind import RESTRICTING

ACCOUNT = "hedgerow"  # The controller's.
WEBHOOK_ACCOUNT = "hedgerow-webhook"

READ = ("get", "list", "watch")
WRITE = (*READ, "create", "update", "patch", "delete")
_RANCHER_PROJECTS = ("management.cattle.io", "projects")


def user_name(namespace: str, account: str = ACCOUNT) -> str:
    return f"system:serviceaccount:{namespace}:{account}"


def right(verbs: Sequence[str], *resources: Resource, name: str | None = None) -> Json:
    """Give an RBAC rule for some resources of one group, or for the one object of that `name`."""
    (group,) = {resource.group for resource in resources}
    rule = rbac_rule(verbs, group, *(resource.plural for resource in resources))
    return rule if name is None else rule | {"resourceNames": [name]}


def rbac_rule(verbs: Sequence[str], group: str, *resources: str) -> Json:
    return {"apiGroups": [group], "resources": list(resources), "verbs": list(verbs)}


def cluster_role(name: str, rules: list[Json], *, part_of: str = "") -> Json:
    """Build a ClusterRole, which Kubernetes adds to the built-in role that `part_of` names."""
    labels = {f"{RBAC_GROUP}/aggregate-to-{part_of}": "true"} if part_of else None
    return manifest(CLUSTER_ROLES, name, labels=labels, rules=rules)


def grant(role: Resource, name: str, namespace: str) -> Json:
    """Give the fields of a binding that grants a role to the ServiceAccount of the same name."""
    return {
        "roleRef": {"apiGroup": RBAC_GROUP, "kind": role.kind, "name": name},
        "subjects": [{"kind": SERVICE_ACCOUNTS.kind, "name": name, "namespace": namespace}],
    }


def identity(name: str, namespace: str, everywhere: list[Json], at_home: Sequence[Json] = ()) -> list[Json]:
    """Give a ServiceAccount with its rights across the cluster, and those in its own namespace."""
    objects = [manifest(SERVICE_ACCOUNTS, name, namespace)]
    if everywhere:
        objects.append(cluster_role(name, everywhere))
        objects.append(manifest(CLUSTER_ROLE_BINDINGS, name, **grant(CLUSTER_ROLES, name, namespace)))
    if at_home:
        objects.append(manifest(ROLES, name, namespace, rules=list(at_home)))
        objects.append(manifest(ROLE_BINDINGS, name, namespace, **grant(ROLES, name, namespace)))
    return objects


def home(values: Values) -> Json:
    level = choose(either(values.webhook.host_network, values.resource_list.host_network), "privileged", "restricted")
    labels = {"pod-security.kubernetes.io/enforce": level}
    return manifest(NAMESPACES, values.namespace, labels=labels, annotations=KEEP)


def _propagated(values: Values, verbs: Sequence[str]) -> list[Json]:
    listed = each(values.rbac.kinds, lambda kind: rbac_rule(verbs, kind.group, kind.resource))
    return [
        right(verbs, ROLES, ROLE_BINDINGS),
        *when(values.rbac.all_kinds, rbac_rule(verbs, "*", "*")),
        *when(negate(values.rbac.all_kinds), *listed),
    ]


def controller_account(values: Values, more: Sequence[Json] = ()) -> list[Json]:
    everywhere = [
        right([*READ, "create", "patch", "delete"], NAMESPACES),
        right([*READ, "patch"], ANCHORS, CONFIGS, HIERARCHIES, QUOTAS),
        right(["create"], CONFIGS),
        right(["create", "delete"], HIERARCHIES),
        rbac_rule(READ, keys.POLICY_GROUP, "*"),
        rbac_rule(["patch"], keys.POLICY_GROUP, "*/status"),
        rbac_rule(["patch"], keys.POLICY_GROUP, "namespacepolicies"),  # To record which kinds older rules apply to.
        *(
            rbac_rule(["update"], each.kind.group, f"{each.kind.plural}/finalizers")
            for each in CLAIMANTS
            if each.generates
        ),
        right(READ, CRDS),
        right(["get", "create", "patch"], EVENTS),
        right(["list", "watch"], RESOURCE_QUOTAS),  # While a copy waits for room.
        right([*READ, "update"], VALIDATING_WEBHOOKS, name=keys.VALIDATING_CONFIGURATION),
        right([*READ, "update"], MUTATING_WEBHOOKS, name=keys.MUTATING_CONFIGURATION),
        # To see whether HNC runs, wherever its webhooks lead.
        right(["list", "watch"], VALIDATING_WEBHOOKS),
        right(["list", "watch"], PODS, SERVICES),
        # Copying a Role takes `escalate`, and copying a RoleBinding takes `bind`.
        right(["bind", "escalate"], ROLES),
        right([*READ, "bind"], CLUSTER_ROLES),
        right(["list", "watch"], CLUSTER_ROLE_BINDINGS),  # Their subjects reserve names.
        right(["create"], ACCESS_REVIEWS),  # Whether an anchor's creator may still take such a name.
        # Rancher's webhook asks for these before a namespace gets a Pod Security label, or joins a project.
        rbac_rule(["updatepsa"], *_RANCHER_PROJECTS),
        *when(values.rbac.rancher_projects, rbac_rule(["manage-namespaces"], *_RANCHER_PROJECTS)),
        *_propagated(values, WRITE),
        *more,
    ]
    at_home = [
        right(WRITE, CONFIG_MAPS),
        right(["create"], SECRETS),
        right([*READ, "update"], SECRETS, name=keys.CERTIFICATE_SECRET),
        right(["get", "create", "update"], LEASES),
        # Markers. The rights to those of the other kinds are above.
        right(["create", "delete"], ANCHORS),
        right(["create", "delete"], NAMESPACE_POLICIES),
    ]
    return identity(ACCOUNT, values.namespace, everywhere, at_home)


def webhook_account(values: Values, more: Sequence[Json], more_at_home: Sequence[Json]) -> list[Json]:
    everywhere = [
        right(READ, NAMESPACES),
        right(READ, ANCHORS, CONFIGS, HIERARCHIES, QUOTAS),
        rbac_rule(READ, keys.POLICY_GROUP, "*"),
        right(READ, CRDS),
        right(["create"], ACCESS_REVIEWS),
        right(["list", "watch"], CLUSTER_ROLE_BINDINGS),
        right(["get"], VALIDATING_WEBHOOKS, name=keys.VALIDATING_CONFIGURATION),
        *_propagated(values, READ),
        *(right(["list"], kind) for kind in RESTRICTING),  # To tell what a new subnamespace would leave behind.
        *more,
    ]
    at_home = [
        right(["get", "patch"], CONFIG_MAPS, name=keys.MOVES_LEDGER),
        right(["create", "patch"], CONFIG_MAPS, name=markers.NAME),
        right(["list", "watch"], CONFIG_MAPS),  # The lists of deleted names.
        *more_at_home,
        right(READ, SECRETS, name=keys.CERTIFICATE_SECRET),
    ]
    return identity(WEBHOOK_ACCOUNT, values.namespace, everywhere, at_home)
