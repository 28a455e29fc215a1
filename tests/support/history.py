"""Reading the history in tests."""

import base64
import json
import ssl

import httpx

from shared.live.features.history import merged
from tests.support.kinds import CONFIG_MAP, VALIDATING, WEBHOOK_CONFIGURATIONS, Kind
from tests.support.policies import POLICY
from tests.support.waiting import eventually

HISTORY = Kind(f"{POLICY}/v1alpha1", "NamespaceHistory", "namespacehistories")


def story(cluster, namespace, kind="Namespace"):
    """Give (action, who) for each record of a kind in exactly this namespace, with the test's prefix left out."""
    entries = (each for each in merged(cluster.list(HISTORY)) if (each.namespace, each.kind) == (namespace, kind))
    return [(each.action, each.who.replace(f"{cluster.prefix}-", "")) for each in entries]


def await_story(cluster, namespace, *steps, kind="Namespace"):
    """Each step is an action and a user, such as "Created alice"."""
    __tracebackhide__ = True
    eventually(
        lambda: story(cluster, namespace, kind), equals=[tuple(each.split(" ", 1)) for each in steps], timeout=60
    )


def waiting_notes(cluster):
    """Give the notes of requests, by the ConfigMap that holds them."""
    pages = cluster.list(CONFIG_MAP, "hnc-system", labels="hnc.x-k8s.io/requests")
    return {page["metadata"]["name"]: page.get("data") or {} for page in pages}


def forge(cluster, kind, old, new, *, path=None):
    """Send the test cluster's own webhook a review, as someone could who has read its configuration."""
    hooks = cluster.get(VALIDATING, WEBHOOK_CONFIGURATIONS[VALIDATING])["webhooks"]
    target = next(hook["clientConfig"] for hook in hooks if hook["name"].startswith("witness."))
    request = {
        "uid": "1",
        "operation": "UPDATE" if old and new else "DELETE" if old else "CREATE",
        "resource": {"group": kind.group, "resource": kind.plural},
        "namespace": (old or new)["metadata"].get("namespace", ""),
        "userInfo": {"username": cluster.name("framed"), "groups": ["system:masters"]},
        "oldObject": old,
        "object": new,
    }
    trust = ssl.create_default_context(cadata=base64.b64decode(target["caBundle"]).decode())
    url = httpx.URL(target["url"]).copy_with(**{"path": path} if path else {})
    reply = httpx.post(url, json={"request": request}, verify=trust, trust_env=False, timeout=60)
    assert reply.json()["response"]["allowed"]


def logged(log, namespace):
    lines = (json.loads(line) for line in log.split("\n") if line.startswith("{") and '"history":' in line)
    return [line["history"] for line in lines if line["history"]["namespace"] == namespace]
