"""Quotas and what uses them, on a cluster and in a forest."""

from shared.api.quantity import ONE, amounts
from shared.forest.features.quotas.model import Generated, Quota, Quotas
from tests.support.api import Refused
from tests.support.forests import grow
from tests.support.kinds import HNC, HRQ, RESOURCE_QUOTA, SERVICE_ACCOUNT, Kind
from tests.support.waiting import eventually

POD = Kind("v1", "Pod", "pods")
SINGLETON = f"hrq.{HNC}"
ALLOWANCE = f"{HNC}/allowance"


def scope(name, *values):
    """A scope selector: for the objects of a scope, or for those with one of these values in it."""
    test = {"operator": "In", "values": list(values)} if values else {"operator": "Exists"}
    return {"matchExpressions": [{"scopeName": name, **test}]}


def quota(namespace, name="q", selector=None, **hard):
    spec = {"hard": hard, "scopeSelector": selector}
    return Quota.read({"metadata": {"namespace": namespace, "name": name}, "spec": spec})


def model(description, *quotas, **used):
    """Grow a forest with these quotas. `used` gives the pods that each namespace's singleton reports."""
    by_namespace = {}
    for each in quotas:
        by_namespace.setdefault(each.namespace, {})[each.name] = each
    generated = {name: {SINGLETON: Generated({}, amounts({"pods": pods}))} for name, pods in used.items()}
    return Quotas(grow(description), by_namespace, generated)


def limit(cluster, namespace, hard, *below, name="budget", selector=None):
    """Create a quota, and wait until it is in force there and in the namespaces `below`."""
    cluster.create(HRQ, name, namespace, spec={"hard": hard} | ({"scopeSelector": selector} if selector else {}))

    def in_force(member):
        found = (each for each in generated(cluster, member).values() if each["spec"].get("scopeSelector") == selector)
        limits = (amounts(each["status"].get("hard")) for each in found)
        return any(all(own.get(key, float("inf")) <= most for key, most in amounts(hard).items()) for own in limits)

    for member in (namespace, *below):
        eventually(lambda member=member: in_force(member))


def generated(cluster, namespace):
    return {each["metadata"]["name"]: each for each in cluster.list(RESOURCE_QUOTA, namespace, labels=f"{HNC}/hrq")}


def hard_in(cluster, namespace):
    """The singleton's limits, or None if there is none."""
    return generated(cluster, namespace).get(SINGLETON, {}).get("spec", {}).get("hard")


def allowance_of(item):
    """What a ResourceQuota's annotation allows, as the manual describes it."""
    uid, _, *entries = (item["metadata"].get("annotations") or {}).get(ALLOWANCE, ";").split(";")
    return dict(entry.split("=") for entry in entries) if uid == item["metadata"]["uid"] else {}


def allowed_pods(cluster, namespace, name=SINGLETON):
    item = cluster.find(RESOURCE_QUOTA, name, namespace)
    return amounts(allowance_of(item)).get("pods", 0) // ONE if item else 0


def used(cluster, namespace, name="budget"):
    return cluster.get(HRQ, name, namespace)["status"]["used"]


def create_pod(cluster, namespace, cpu=None, *, dry_run=False, **spec):
    eventually(lambda: cluster.find(SERVICE_ACCOUNT, "default", namespace))
    container = {"name": "main", "image": "registry.test/idle", "resources": {"requests": {"cpu": cpu} if cpu else {}}}
    spec = {"containers": [container], **spec}
    return cluster.create(POD, "", namespace, generateName="pod-", spec=spec, dry_run=dry_run)["metadata"]["name"]


def outcome(request):
    """Give a request's status code, and the message if it failed."""
    try:
        request()
    except Refused as error:
        return error.code, error.message
    return 201, ""
