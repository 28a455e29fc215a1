"""What the cluster tests of hierarchies and anchors share."""

from contextlib import contextmanager

from tests.support.api import Refused
from tests.support.kinds import ADMISSION_POLICY, ADMISSION_POLICY_BINDING, ANCHOR, CONFIG, HNC
from tests.support.waiting import eventually

HAS_CHILDREN = f"{HNC}/has-children"
MANAGED_BY = f"{HNC}/managed-by"
HAS_SUBNAMESPACE = f"{HNC}/hasSubnamespace"
TIER, ZONE, NOTE = "managed.test/tier", "managed.test/zone", "managed.test/note"

ANCHOR_MISSING = ("BadConfiguration", "SubnamespaceAnchorMissing")
PARENT_MISSING = ("ActivitiesHalted", "ParentMissing")
ANCESTOR_HALTED = ("ActivitiesHalted", "AncestorHaltActivities")


def uid(item):
    return item["metadata"]["uid"]


def finalizers(item):
    return item["metadata"].get("finalizers", [])


def managed(pairs):
    return {key: value for key, value in pairs.items() if key.startswith("managed.test/")}


def ready(cluster, name, parent):
    """Give an anchor's Ready condition."""
    (condition,) = cluster.get(ANCHOR, name, parent)["status"]["conditions"]
    assert condition["type"] == "Ready"
    return condition


def verdict(cluster, name, parent):
    """Give an anchor's state, with the status and reason of its Ready condition."""
    status = cluster.get(ANCHOR, name, parent)["status"]
    return status["status"], status["conditions"][0]["status"], status["conditions"][0]["reason"]


def halt_message(cluster, namespace):
    conditions = cluster.hierarchy(namespace)["status"]["conditions"]
    return {each["type"]: each["message"] for each in conditions}["ActivitiesHalted"]


def said(cluster, namespace, reason):
    """Join the messages of a namespace's Events that have this reason."""
    return " ".join(event["message"] for event in cluster.events(namespace) if event["reason"] == reason)


def summary(cluster):
    """Give the message of the configuration's NamespaceCondition."""
    conditions = cluster.get(CONFIG, "config").get("status", {}).get("conditions", [])
    return " ".join(each["message"] for each in conditions if each["type"] == "NamespaceCondition")


@contextmanager
def forbidding(cluster, kind, operation, allowed, probe, message="'not on this cluster'"):
    """Have the API server refuse whatever fails the CEL test `allowed`, as the dry run `probe` does."""
    name = cluster.name(f"{operation.lower()}-{kind.plural}")
    rule = {"apiGroups": [kind.group], "apiVersions": ["*"], "operations": [operation], "resources": [kind.plural]}
    validations = [{"expression": allowed, "messageExpression": message}]
    cluster.create(
        ADMISSION_POLICY, name, spec={"matchConstraints": {"resourceRules": [rule]}, "validations": validations}
    )
    cluster.create(ADMISSION_POLICY_BINDING, name, spec={"policyName": name, "validationActions": ["Deny"]})

    def in_force():
        try:
            probe()
        except Refused as error:
            return name in error.message
        return False

    eventually(lambda: in_force())
    yield
    cluster.delete(ADMISSION_POLICY_BINDING, name)
