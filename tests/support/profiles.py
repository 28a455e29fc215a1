"""Builders for profiles and their templates."""

from tests.support.kinds import CLUSTER_ROLE, HNC, RBAC, ROLE_BINDING
from tests.support.policies import PROFILE, conditions
from tests.support.waiting import eventually

CHOICE = f"{HNC}/profiles"
STATE = f"{HNC}/profile-state"
KEPT_BY = f"{HNC}/kept-by"
ENFORCE = "pod-security.kubernetes.io/enforce"
READY = ("True", "Ready")


def entry(kind, name, mode=None, *, replace=False, metadata=None, **fields):
    body = {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": name} | (metadata or {}), **fields}
    return {"object": body} | ({"mode": mode} if mode else {}) | ({"onConflict": "Replace"} if replace else {})


def grant(name, role, group, role_kind="ClusterRole", **options):
    reference = {"apiGroup": RBAC, "kind": role_kind, "name": role}
    return entry(ROLE_BINDING, name, roleRef=reference, subjects=[{"kind": "Group", "name": group}], **options)


def rule(verbs, group, *resources, names=()):
    return {"apiGroups": [group], "resources": list(resources), "verbs": verbs.split(), "resourceNames": list(names)}


def allow(cluster, user, *rules):
    """Give a user more rights across the cluster. The first rule shows when they have arrived."""
    role = cluster.name(f"role{len(cluster.names(CLUSTER_ROLE))}")
    cluster.create(CLUSTER_ROLE, role, rules=[rule("get", "example.test", role), *rules])
    return cluster.tenant(user, role=role)


def readiness(cluster, name):
    return conditions(cluster.get(PROFILE, name)).get("Ready")


def problems(cluster, name):
    return {(each["namespace"], each["reason"]) for each in cluster.get(PROFILE, name)["status"].get("problems", ())}


def set_profile(cluster, short, *objects, until=READY, **spec):
    """Create or replace a profile, and wait until its Ready condition is as given."""
    name, spec = cluster.name(short), spec | {"objects": list(objects)}
    if cluster.find(PROFILE, name):
        path = f"/apis/{PROFILE.api_version}/{PROFILE.plural}/{name}"
        patch = [{"op": "replace", "path": "/spec", "value": spec}]
        cluster.request("PATCH", path, patch, headers={"Content-Type": "application/json-patch+json"})
    else:
        cluster.create(PROFILE, name, spec=spec)
    if until:
        eventually(lambda: readiness(cluster, name), equals=until)
    return name
