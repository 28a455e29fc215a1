"""The history through outages and failovers, with two webhook replicas and controllers of their own."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from itertools import count

from cli.dev.cluster.ports import free_port
from tests.support.api import refused
from tests.support.history import HISTORY, await_story, logged, story, waiting_notes
from tests.support.kinds import ANCHOR, CONFIG_MAP, NAMESPACE, VALIDATING, WEBHOOK_CONFIGURATIONS
from tests.support.policies import NAMESPACE_POLICY
from tests.support.replicas import Replicas, registered_port
from tests.support.waiting import eventually, stays

HOME = "hnc-system"


def test_nothing_that_can_be_known_is_lost_and_nothing_is_told_twice(private_cluster):
    cluster = private_cluster
    root = cluster.namespace("root")
    a, b = cluster.subnamespace("a", root), cluster.subnamespace("b", root)
    full, lone, doomed = cluster.namespace("full", root), cluster.namespace("lone"), cluster.subnamespace("doomed", a)
    alice, bob = cluster.tenant("alice", root), cluster.tenant("bob", root)
    eventually(lambda: all(each.can("create", ANCHOR, name) for each in (alice, bob) for name in (a, b, full)))
    await_story(cluster, doomed, "Created admin")
    flags = "--enable-internal-cert-management", f"--webhook-server-port={registered_port(cluster)}"

    with Replicas(cluster) as replicas:
        # With everything down, what was allowed before still is.
        cluster.delete(NAMESPACE, lone)
        unseen = cluster.namespace("unseen")

        first = replicas.start("webhook", *flags).ready()
        alice.create(NAMESPACE_POLICY, "policy", a, spec={"limits": {"maxDepth": 5}})
        alice.set_parent(full, a, wait=False)
        new = alice.subnamespace("new", b, wait=False)
        first.process.kill()
        first.exit_status()
        replicas.start("webhook", *flags).ready()
        bob.patch(NAMESPACE_POLICY, "policy", a, spec={"limits": {"maxDepth": 6}})
        alice.delete(NAMESPACE_POLICY, "policy", a)
        bob.set_parent(full, b, wait=False)
        bob.delete(ANCHOR, doomed, a)
        brief = cluster.namespace("brief")
        cluster.delete(NAMESPACE, brief)
        cluster.wait_until_gone(NAMESPACE, brief)
        notes = waiting_notes(cluster)
        pages = cluster.list(CONFIG_MAP, HOME, labels="hnc.x-k8s.io/last-seen")

        def await_stories():
            await_story(cluster, a, "Created alice", "Changed bob", "Deleted alice", kind="NamespacePolicy")
            await_story(cluster, full, "Created admin", "Moved admin", "Moved alice", "Moved bob")
            await_story(cluster, new, "Created alice")
            await_story(cluster, doomed, "Created admin", "Deleted bob")
            await_story(cluster, brief, "Created admin", "Deleted admin")
            await_story(cluster, lone, "Created admin", "Deleted unknown")
            await_story(cluster, unseen, "Created unknown")

        leader = replicas.start("controller").ready()
        await_stories()
        assert [each["user"] for each in logged(leader.log, full)] == [cluster.name("alice"), cluster.name("bob")]
        assert "noticed late" in logged(leader.log, lone)[0]["cause"]
        cluster.wait_until_gone(NAMESPACE, doomed)
        leader.process.kill()
        leader.exit_status()

        # As if it had died just after writing the records.
        for name, lines in notes.items():
            cluster.patch(CONFIG_MAP, name, HOME, data=lines)
        for page in pages:
            cluster.patch(CONFIG_MAP, page["metadata"]["name"], HOME, data=page["data"])
        successor = replicas.start("controller").ready()
        marker = cluster.namespace("marker")
        await_story(cluster, marker, "Created admin")
        await_stories()
        assert not [line for name in (a, full, new, doomed, brief, lone) for line in logged(successor.log, name)]
        eventually(lambda: cluster.list(HISTORY, marker))
        stays(lambda: story(cluster, marker))
        successor.process.kill()
        successor.exit_status()

        audit = cluster.audit()
        idle = replicas.start("controller").ready()
        stays(lambda: audit.writes("configmaps", "namespacehistories", "events", history=True), equals=[], seconds=4)
        idle.process.kill()
        idle.exit_status()

        # As after an upgrade from a release without history.
        for item in cluster.list(CONFIG_MAP, HOME):
            if item["metadata"]["name"].startswith(("hedgerow-history-", "hedgerow-requests")):
                cluster.delete(CONFIG_MAP, item["metadata"]["name"], HOME)
        replicas.start("controller").ready()
        eventually(lambda: cluster.list(HISTORY), equals=[])
        eventually(lambda: cluster.find(CONFIG_MAP, "hedgerow-history-seen-0", HOME).get("data"))
        alice.set_parent(full, a)
        await_story(cluster, full, "Moved alice")
        assert {each["namespace"] for item in cluster.list(HISTORY) for each in item["records"]} == {full}


def test_two_replicas_note_at_once_and_withdraw_what_the_other_refused(private_cluster):
    cluster = private_cluster
    busy, calm = cluster.namespace("busy"), cluster.namespace("calm")
    parent = cluster.subnamespace("parent", calm)
    cluster.subnamespace("child", parent)
    alice, bob, flooder = cluster.tenant("alice", calm), cluster.tenant("bob", calm), cluster.tenant("flooder", busy)
    await_story(cluster, parent, "Created admin")
    eventually(lambda: bob.can("create", ANCHOR, parent))
    checking, other = registered_port(cluster), free_port()

    def holds(user):
        return {name for name, lines in waiting_notes(cluster).items() if cluster.name(user) in json.dumps(lines)}

    def call_witness_at(*ports):
        hooks = cluster.get(VALIDATING, WEBHOOK_CONFIGURATIONS[VALIDATING])["webhooks"]
        witness = next(hook for hook in hooks if hook["name"].startswith("witness."))
        hooks = [hook for hook in hooks if "witness." not in hook["name"]]
        for prefix, port in zip(("", "second-"), ports, strict=False):
            url = re.sub(r":\d+/", f":{port}/", witness["clientConfig"]["url"])
            target = witness["clientConfig"] | {"url": url}
            hooks.append(witness | {"name": prefix + witness["name"], "clientConfig": target, "timeoutSeconds": 10})
        cluster.patch(VALIDATING, WEBHOOK_CONFIGURATIONS[VALIDATING], webhooks=hooks)

    def noted(replica):
        return float(re.search(r'history_requests_total{result="noted"} (\S+)', replica.get("/metrics")[1])[1])

    def is_called(replica):
        cluster.namespace(f"probe-{next(numbers)}", wait=False)
        return noted(replica)

    with Replicas(cluster) as replicas:
        numbers, flag = count(), "--enable-internal-cert-management"
        first, second = (replicas.start("webhook", flag, f"--webhook-server-port={port}") for port in (checking, other))
        first.ready(), second.ready()
        call_witness_at(other)
        eventually(lambda: is_called(second))
        before = noted(second)
        with refused(403):
            alice.delete(ANCHOR, parent, calm)
        assert noted(second) == before + 1
        eventually(lambda: not holds("alice"))

        call_witness_at(other, checking)
        before = noted(first)
        eventually(lambda: is_called(first) > before)
        names = [cluster.name(f"flood-{number}") for number in range(40)]
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda name: flooder.create(ANCHOR, name, busy), names))
        bob.set_hierarchy(parent, allowCascadingDeletion=True)
        bob.delete(ANCHOR, parent, calm)
        assert (holds("bob"), len(holds("flooder"))) == ({"hedgerow-requests"}, 2)
        assert json.dumps(waiting_notes(cluster)).count(f'user\\":\\"{cluster.name("flooder")}') == 2 * len(names)

        replicas.start("controller").ready()
        await_story(cluster, parent, "Created admin", "Deleted bob")
        for name in names:
            await_story(cluster, name, "Created flooder")
