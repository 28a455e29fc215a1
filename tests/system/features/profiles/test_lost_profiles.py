"""Deleting the CRD deletes every profile, and nobody means the namespaces to lose their limits for that."""

from tests.support.kinds import CRD, NETWORK_POLICY
from tests.support.policies import POLICY, PROFILE
from tests.support.profiles import ENFORCE, entry, set_profile
from tests.support.waiting import eventually, stays


def test_what_a_lost_profile_made_is_held_until_it_is_restored(private_cluster):
    cluster, crd = private_cluster, f"{PROFILE.plural}.{POLICY}"
    root = cluster.namespace("root")
    deny, spec = (
        entry(NETWORK_POLICY, "deny", spec={}),
        {"match": {"subtrees": [root]}, "labels": {ENFORCE: "baseline"}},
    )
    name = set_profile(cluster, "p", deny, **spec)

    def made():
        return cluster.labels(root).get(ENFORCE), [
            each["metadata"]["uid"] for each in cluster.list(NETWORK_POLICY, root)
        ]

    before, definition = made(), cluster.get(CRD, crd)
    cluster.delete(CRD, crd)
    cluster.wait_until_gone(CRD, crd)
    eventually(lambda: any(each["reason"] == "ProfileLost" for each in cluster.events(root)))
    assert cluster.subnamespace("child", cluster.namespace("elsewhere"))
    cluster.create(CRD, crd, spec=definition["spec"])
    eventually(lambda: cluster.list(PROFILE), equals=[])
    cluster.hedgerow.restart()
    stays(made, equals=before)

    set_profile(cluster, "p", deny, **spec)
    assert made() == before
    cluster.hedgerow.kill()
    cluster.delete(PROFILE, name)
    cluster.hedgerow.restart()
    eventually(made, equals=(None, []))
