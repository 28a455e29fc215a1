"""Shares beside profiles, and as the doctor and the metrics show them."""

from tests.support.api import refused
from tests.support.kinds import SECRET
from tests.support.monitoring import ask_doctor, total
from tests.support.policies import PROFILE
from tests.support.profiles import entry, set_profile
from tests.support.shares import SHARE, accept, await_status, content, encoded, share_spec
from tests.support.waiting import eventually


def test_a_profile_comes_first_and_the_clash_shows_in_the_doctor_and_the_metrics(cluster, hedgerow):
    certs, team = cluster.namespace("certs"), cluster.namespace("team")
    accept(cluster, team, certs)
    cluster.create(SECRET, "key", certs, data=encoded({"from": "share"}))
    cluster.create(SHARE, "key", certs, spec=share_spec("key", subtrees=[team]))
    await_status(cluster, "key", certs, "Delivered", delivered=1)

    own, match = entry(SECRET, "key", data=encoded({"from": "profile"})), {"namePattern": team}
    set_profile(cluster, "by-name", own, match=match, labels={"example.test/env": "prod"})
    eventually(lambda: content(cluster, "key", team), equals={"from": "profile"})
    await_status(cluster, "key", certs, "Clash", clashing=1)
    assert f"Share {certs}/key is not Ready (Clash)" in str(ask_doctor(cluster))
    assert total(hedgerow.metrics(), "hedgerow_share_targets", state="clashing") == 1
    with refused(422, "tenants can set"):
        cluster.create(SHARE, "by-label", certs, spec=share_spec("key", selector="example.test/env=prod"))
    with refused(422, "Hedgerow keeps it"):
        cluster.create(SHARE, "onward", team, spec=share_spec("key", namespaces=[certs]))

    cluster.delete(PROFILE, cluster.name("by-name"))
    eventually(lambda: content(cluster, "key", team), equals={"from": "share"})
