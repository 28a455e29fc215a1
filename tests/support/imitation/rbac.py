"""Who may do what. The admin, Hedgerow and the API server may do everything, and others what their bindings say."""

from tests.support.imitation.store import labels_of
from tests.support.kinds import RBAC

ADMIN = "admin"
COLLECTOR = "system:serviceaccount:kube-system:generic-garbage-collector"
_READ = ["get", "list", "watch"]
_WRITE = [*_READ, "create", "update", "patch", "delete", "deletecollection"]
_WORKLOAD = ["pods", "persistentvolumeclaims", "configmaps", "serviceaccounts", "services", "networkpolicies"]
_BUILT_IN = {
    "view": (_READ, [*_WORKLOAD, "resourcequotas", "limitranges", "namespaces"]),
    "edit": (_WRITE, [*_WORKLOAD, "secrets"]),
    "admin": (_WRITE, ["roles", "rolebindings"]),
}


def built_in_roles(additions):
    """Give view, edit and admin, with the ClusterRoles that are aggregated into them."""
    rules = []
    for name, (verbs, resources) in _BUILT_IN.items():
        added = (role["rules"] for role in additions if f"{RBAC}/aggregate-to-{name}" in labels_of(role))
        rules = [*rules, {"apiGroups": ["*"], "resources": resources, "verbs": verbs}]
        rules += [rule for each in added for rule in each]
        yield {"metadata": {"name": name}, "rules": rules}


def role_of(store, binding):
    reference = binding["roleRef"]
    if reference["kind"] == "Role":
        return store.find("roles", reference["name"], binding["metadata"]["namespace"])
    return store.find("clusterroles", reference["name"])


def _user(subject, namespace):
    if subject["kind"] == "ServiceAccount":
        return f"system:serviceaccount:{subject.get('namespace') or namespace}:{subject['name']}"
    return subject["name"]


def allows(store, user, verb, group, resource, namespace, name=""):
    if user in (ADMIN, "system:apiserver") or user.startswith("system:serviceaccount:hnc-system:"):
        return True
    if user == COLLECTOR:
        return verb != "create"
    for binding in (*(store.list("rolebindings", namespace) if namespace else ()), *store.list("clusterrolebindings")):
        if any(_user(subject, namespace) == user for subject in binding.get("subjects", ())):
            for rule in (role_of(store, binding) or {}).get("rules", ()):
                asked = (resource, rule["resources"]), (verb, rule["verbs"]), (group, rule["apiGroups"])
                is_named = name in rule.get("resourceNames", [name])
                if is_named and all(wanted in given or "*" in given for wanted, given in asked):
                    return True
    return False


def holds(store, user, role, namespace):
    """Say whether a user has all that a role grants, and so may write or bind it."""
    return all(
        allows(store, user, verb, group, resource, namespace)
        for rule in role.get("rules", ())
        for verb in rule["verbs"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
    )
