"""Who changed what, on a real control plane."""

import json

from tests.support.api import refused
from tests.support.history import HISTORY, await_story, forge, logged, story, waiting_notes
from tests.support.kinds import ANCHOR, CONFIG_MAP, EVENT, HNC, HRQ, NAMESPACE
from tests.support.policies import NAMESPACE_POLICY, PROFILE
from tests.support.shares import SHARE
from tests.support.waiting import eventually


def records(cluster, *arguments):
    return json.loads(cluster.hns("history", "-o", "json", *arguments).stdout)["records"]


def limit(api, namespace, depth, **options):
    api.patch(NAMESPACE_POLICY, "policy", namespace, spec={"limits": {"maxDepth": depth}}, **options)


def test_a_namespaces_life_is_told_with_the_people_behind_it(cluster):
    root = cluster.namespace("root")
    a, b = cluster.subnamespace("a", root), cluster.subnamespace("b", root)
    alice, bob = cluster.tenant("alice", root), cluster.tenant("bob", root)
    x = alice.subnamespace("x", a)
    below = alice.subnamespace("below", x)
    alice.create(NAMESPACE_POLICY, "policy", x, spec={"limits": {"maxDepth": 5}})
    limit(alice, x, 9, dry_run=True)
    limit(bob, x, 6)
    limit(alice, x, 7)
    bob.delete(NAMESPACE_POLICY, "policy", x)
    cluster.hns("move", x, "--parent", b, "--as", cluster.name("bob"))

    # Neither of alice's attempts leaves a trace, or lends her name to the same request of bob's.
    alice.create(ANCHOR, cluster.name("never"), a, dry_run=True)
    with refused(403):
        alice.delete(ANCHOR, x, b)
    bob.set_hierarchy(x, allowCascadingDeletion=True)
    bob.delete(ANCHOR, x, b)

    await_story(cluster, x, "Created alice", "Released bob", "Moved bob", "Adopted bob", "Deleted bob")
    await_story(cluster, below, "Created alice", "Deleted bob")
    await_story(cluster, x, "Created alice", "Changed bob", "Changed alice", "Deleted bob", kind="NamespacePolicy")
    assert not story(cluster, cluster.name("never"))

    cluster.wait_until_gone(NAMESPACE, x)
    shown = records(cluster, x, "--since", "7d", "-n", root, "--as", cluster.name("alice"))
    assert {each["namespace"] for each in shown} == {x, below}
    assert [(each["before"], each["after"]) for each in shown if each["action"] in ("Changed", "Moved")] == [
        ({"limits.maxDepth": "5"}, {"limits.maxDepth": "6"}),
        ({"limits.maxDepth": "6"}, {"limits.maxDepth": "7"}),
        ({"parent": a}, {"parent": b}),
    ]
    assert [each["cause"] for each in shown if each["namespace"] == below] == ["", f"it was deleted with {x}"]
    assert f"parent: {a} -> {b}" in cluster.hns("history", root).stdout
    assert "No changes" in cluster.hns("history", x, "--since", "1s").stdout
    assert '"soon" is not a duration' in cluster.hns("history", "--since", "soon", check=False).stderr

    lines = logged(cluster.hedgerow.log, x)
    assert sorted(each["id"] for each in lines) == sorted(each["id"] for each in shown if each["namespace"] == x)
    event = eventually(lambda: cluster.find(EVENT, f"history.{lines[-1]['id']}", b))
    assert (event["type"], event["reason"], event["involvedObject"]["name"]) == ("Normal", "Deleted", x)
    assert cluster.name("bob") in event["message"]


def test_a_tenant_reads_only_its_own_subtree_and_writes_nothing(cluster):
    ours, theirs = cluster.namespace("ours"), cluster.namespace("theirs")
    moved = cluster.namespace("moved", ours)
    cluster.create(NAMESPACE_POLICY, "policy", moved, spec={"limits": {"maxDepth": 5}})
    await_story(cluster, moved, "Created admin", kind="NamespacePolicy")
    owner = cluster.tenant("us", ours)
    cluster.tenant("them", theirs)
    cluster.set_parent(moved, theirs)
    await_story(cluster, moved, "Created admin", "Moved admin", "Moved admin")
    eventually(lambda: cluster.children(theirs), equals=[moved])

    def seen_by(user, root):
        return records(cluster, "-n", root, "--as", cluster.name(user))

    eventually(lambda: [each["action"] for each in seen_by("them", theirs)], equals=["Created", "Created", "Moved"])
    assert ours not in json.dumps(seen_by("them", theirs))
    left = seen_by("us", ours)
    assert theirs not in json.dumps(left)
    assert [(each["kind"], each["action"]) for each in left[-2:]] == [
        ("NamespacePolicy", "Created"),
        ("Namespace", "Moved"),
    ]
    assert "Forbidden" in cluster.hns("history", theirs, "--as", cluster.name("us"), check=False).stderr

    # A namespace's admin decides who else may read it.
    viewer = cluster.tenant("viewer", ours, role="view")
    assert not viewer.can("list", HISTORY, ours)
    grant = f"--user={cluster.name('viewer')}", "--clusterrole=hnc-history-reader", f"--as={cluster.name('us')}"
    cluster.kubectl("create", "rolebinding", "readers", "-n", ours, *grant)
    eventually(lambda: viewer.can("list", HISTORY, ours))
    assert seen_by("viewer", ours) == left

    # Not even with every right in the namespace, and what passes in an outage is put back.
    (published,) = owner.list(HISTORY, ours)
    name, almighty = published["metadata"]["name"], cluster.as_user(cluster.name("us"), "system:masters")
    for api, words in ((owner, "cannot delete resource"), (almighty, "only Hedgerow does")):
        with refused(403, words):
            api.delete(HISTORY, name, ours)
    cluster.unchecked.patch(HISTORY, name, ours, records=[])
    cluster.unchecked.create(HISTORY, "invented", ours, records=published["records"])
    eventually(lambda: [each["records"] for each in owner.list(HISTORY, ours)], equals=[published["records"]])


def test_only_a_request_that_the_api_server_sent_and_stored_gives_a_name(cluster):
    root = cluster.namespace("root")
    alice, bob = cluster.tenant("alice", root), cluster.tenant("bob", root)
    alice.create(NAMESPACE_POLICY, "policy", root, spec={"limits": {"maxDepth": 5}})
    stored = eventually(lambda: (found := cluster.get(NAMESPACE_POLICY, "policy", root)).get("status") and found)

    forge(
        cluster, NAMESPACE_POLICY, stored, stored | {"spec": {"limits": {"maxDepth": 6}}}, path=f"/witness-{'0' * 32}"
    )
    limit(cluster.unchecked, root, 6)  # The very same change, which no webhook sees.
    await_story(cluster, root, "Created alice", "Changed unknown", kind="NamespacePolicy")

    # Another's anchor of the same name was admitted, and then not stored.
    child = bob.subnamespace("child", root)
    with refused(409):
        alice.create(ANCHOR, child, root)
    await_story(cluster, child, "Created bob")


def test_whoever_knows_the_secret_path_can_only_add_a_candidate_to_a_change_that_they_foresaw(cluster):
    root = cluster.namespace("root")
    alice = cluster.tenant("alice", root)
    first = cluster.unchecked.create(NAMESPACE_POLICY, "policy", root, spec={"limits": {"maxDepth": 5}})
    forge(cluster, NAMESPACE_POLICY, None, first)
    stored = eventually(lambda: (found := cluster.get(NAMESPACE_POLICY, "policy", root)).get("status") and found)
    limit(cluster.unchecked, root, 6)
    second = cluster.get(NAMESPACE_POLICY, "policy", root)
    forge(cluster, NAMESPACE_POLICY, stored, second)

    # What a note says was stored is what the API server has.
    third = second | {"spec": {"limits": {"maxDepth": 7}}}
    forge(cluster, NAMESPACE_POLICY, second | {"spec": {"limits": {"maxDepth": 66}}}, third)
    assert '\\"66\\"' not in json.dumps(waiting_notes(cluster))
    forge(cluster, NAMESPACE_POLICY, third, None)
    alice.delete(NAMESPACE_POLICY, "policy", root)
    await_story(cluster, root, "Created unknown", "Changed unknown", "Deleted alice or framed", kind="NamespacePolicy")


def test_what_the_controller_does_later_names_the_person_behind_it(cluster):
    root = cluster.namespace("root")
    careful, hasty = cluster.subnamespace("careful", root), cluster.subnamespace("hasty", root)
    cluster.create(NAMESPACE_POLICY, "policy", careful, spec={"lifecycle": {"undoFor": "1h"}})
    alice, bob = cluster.tenant("alice", root), cluster.tenant("bob", root)
    eventually(lambda: all(each.can("create", ANCHOR, name) for each in (alice, bob) for name in (careful, hasty)))

    preview, app, born = map(cluster.name, ("preview", "app", "born"))
    alice.create(ANCHOR, preview, hasty, annotations={f"{HNC}/ttl": "1h"})
    movable = {f"{HNC}/movable": "true", f"{HNC}/deletion-policy": "Retain"}
    alice.create(ANCHOR, app, hasty, annotations=movable)
    cluster.create(NAMESPACE, born, annotations={f"{HNC}/parent": root})
    kept = alice.subnamespace("kept", careful)
    bob.create(SHARE, "ca", root, spec={"source": {"kind": "Secret", "name": "ca"}, "to": {"subtrees": [root]}})
    bob.delete(ANCHOR, kept, careful)
    await_story(cluster, preview, "Created alice")
    await_story(cluster, app, "Created alice")
    bob.patch(ANCHOR, preview, hasty, annotations={f"{HNC}/ttl": "1s"})
    bob.create(ANCHOR, app, careful, annotations=movable)
    alice.delete(ANCHOR, app, hasty)
    cluster.wait_until_gone(ANCHOR, kept, careful)
    alice.subnamespace(kept, careful)

    await_story(cluster, kept, "Created alice", "SetAside bob", "Restored alice")
    await_story(cluster, preview, "Created alice", "Changed bob", "Expired bob")
    await_story(cluster, app, "Created alice", "Moved bob")
    await_story(cluster, born, "Created admin")
    await_story(cluster, root, "Created bob", kind="Share")


def test_quotas_and_cluster_wide_policies_are_recorded_without_a_secrets_data(cluster):
    root, name = cluster.namespace("root"), cluster.name("profile")
    carol = cluster.as_user(cluster.name("carol"), "system:masters")
    cluster.create(HRQ, "budget", root, spec={"hard": {"pods": "4", "secrets": "9"}})
    eventually(lambda: cluster.get(HRQ, "budget", root).get("status"))
    with refused(422):
        cluster.as_user(cluster.name("dan"), "system:masters").patch(HRQ, "budget", root, spec={"hard": {"podz": "8"}})
    eventually(lambda: cluster.name("dan") not in json.dumps(waiting_notes(cluster)))
    carol.patch(HRQ, "budget", root, spec={"hard": {"pods": "8"}})

    def spec(password):
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}, "stringData": {"p": password}}
        return {"match": {"subtrees": [root]}, "objects": [{"object": secret}]}

    cluster.create(PROFILE, name, spec=spec("swordfish"))
    carol.patch(PROFILE, name, spec=spec("swordfish too"))
    cluster.delete(PROFILE, name)

    await_story(cluster, root, "Created admin", "Changed carol", kind=HRQ.kind)
    assert "hard.pods: 4 -> 8\n" in cluster.hns("history", root).stdout
    expected = [("Created", "admin"), ("Changed", cluster.name("carol")), ("Deleted", "admin")]
    eventually(
        lambda: [(each["action"], each["user"]) for each in records(cluster) if each["name"] == name], equals=expected
    )
    stored = json.dumps([cluster.list(kind, "hnc-system") for kind in (HISTORY, CONFIG_MAP, EVENT)])
    assert "swordfish" not in stored + cluster.hedgerow.log
