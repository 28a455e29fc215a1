"""Reading the history in tests."""

import json

from shared.live.features.history import merged
from tests.support.kinds import Kind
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


def logged(log, namespace):
    lines = (json.loads(line) for line in log.split("\n") if line.startswith("{") and '"history":' in line)
    return [line["history"] for line in lines if line["history"]["namespace"] == namespace]
