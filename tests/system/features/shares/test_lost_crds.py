from tests.support.kinds import CRD, SECRET
from tests.support.policies import NAMESPACE_POLICY
from tests.support.shares import SHARE, accept, await_status, content, encoded, share_spec
from tests.support.waiting import stays


def test_deleting_a_crd_takes_nothing_away_and_hedgerow_runs_without_it(private_cluster):
    cluster = private_cluster
    certs, team = cluster.namespace("certs"), cluster.namespace("team")
    accept(cluster, team, certs)
    cluster.create(SECRET, "key", certs, data=encoded({"a": "1"}))
    cluster.create(SHARE, "key", certs, spec=share_spec("key", subtrees=[team]))
    await_status(cluster, "key", certs, "Delivered", delivered=1)

    for kind in (NAMESPACE_POLICY, SHARE):
        cluster.unchecked.delete(CRD, f"{kind.plural}.{kind.group}")
        cluster.wait_until_gone(CRD, f"{kind.plural}.{kind.group}")
        stays(lambda: content(cluster, "key", team), equals={"a": "1"})
    cluster.subnamespace("new", team)
    cluster.delete(SECRET, "key", team)  # An operator may clear away what is left.
