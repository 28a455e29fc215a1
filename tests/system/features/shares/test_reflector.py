from contextlib import suppress

import pytest
import yaml

from bench.harness.process import SCRIPTS
from tests.support.api import Refused, refused
from tests.support.kinds import CLUSTER_ROLE, CONFIG_MAP, HNC, ROLE_BINDING, SECRET, binding
from tests.support.monitoring import ask_doctor
from tests.support.policies import CLUSTER_POLICY
from tests.support.shares import (
    DELIVERED,
    REFLECTOR,
    SHARE,
    accept,
    content,
    encoded,
    mirror_of,
    reflection,
    share_spec,
)
from tests.support.waiting import eventually, stays

OLD, NEW = {"key": "old"}, {"key": "new"}


@pytest.fixture(autouse=True)
def _no_cluster_policy_left(cluster):
    yield
    with suppress(Refused):
        cluster.unchecked.delete(CLUSTER_POLICY, "cluster")


def uid(cluster, name, namespace):
    return cluster.get(SECRET, name, namespace)["metadata"]["uid"]


def is_delivered(cluster, name, namespace):
    return DELIVERED in cluster.get(SECRET, name, namespace)["metadata"].get("labels", {})


def test_mirrors_are_taken_over_in_place_with_the_consents_that_migrate_prints(cluster):
    certs, app, puller, dropped, hostile = map(
        cluster.namespace, ("certs", "app-a", "puller", "app-dropped", "hostile")
    )
    sub, source = cluster.subnamespace("app-sub", hostile), f"{certs}/wildcard"
    apps = f"{cluster.prefix}-app-.*"
    annotations = reflection(pushed=True, allowed_namespaces=f"{apps} , {puller}", auto_namespaces=apps)
    cluster.create(SECRET, "wildcard", certs, annotations=annotations, data=encoded(OLD))
    for name in (app, sub, dropped):
        cluster.create(SECRET, "wildcard", name, annotations=mirror_of(source, pushed=True), data=encoded(OLD))
    cluster.create(SECRET, "mine", puller, annotations=mirror_of(source) | {"own": "note"}, data=encoded(OLD))
    cluster.create(SECRET, "stolen", hostile, annotations=mirror_of(source))
    cluster.wait_for_copy(SECRET, "wildcard", heir := cluster.subnamespace("heir", app))
    inherited = uid(cluster, "wildcard", heir)
    mirrors = [("wildcard", app), ("wildcard", sub), ("mine", puller)]
    uids = [uid(cluster, *each) for each in mirrors]

    plan = cluster._run([SCRIPTS / "hedgerow", "migrate", "--from", "reflector"], True, None).stdout
    assert f'"{hostile}/stolen": its source does not allow it here' in plan
    assert not cluster.find(CLUSTER_POLICY, "cluster")
    consents = [each for each in yaml.safe_load_all(plan) if each["metadata"].get("namespace") != dropped]
    cluster.kubectl("apply", "--server-side", "-f", "-", stdin=yaml.safe_dump_all(consents))
    cluster.patch(SECRET, "wildcard", certs, data=encoded(NEW))
    eventually(lambda: [content(cluster, *each) for each in mirrors], equals=[NEW] * 3)
    assert [uid(cluster, *each) for each in mirrors] == uids
    eventually(lambda: content(cluster, "wildcard", heir), equals=NEW)
    assert uid(cluster, "wildcard", heir) == inherited
    eventually(lambda: f"{dropped}/wildcard" in str(cluster.get(CLUSTER_POLICY, "cluster")["status"]))
    assert f"{dropped}/wildcard" in str([each for each in ask_doctor(cluster) if each["reason"] == "MirrorsLeftAlone"])
    eventually(lambda: any("acceptFrom" in each["message"] for each in cluster.events(dropped)))
    assert (content(cluster, "wildcard", dropped), content(cluster, "stolen", hostile)) == (OLD, {})

    # Reflector writes only where this version differs, and Hedgerow undoes nothing that it finds up to date.
    version = cluster.get(SECRET, "wildcard", certs)["metadata"]["resourceVersion"]
    stored = [cluster.get(SECRET, *each)["metadata"] for each in mirrors]
    assert {each["annotations"][f"{REFLECTOR}reflected-version"] for each in stored} == {version}
    assert stored[2]["annotations"]["own"] == "note"
    stamped = cluster.patch(SECRET, "mine", puller, annotations={f"{REFLECTOR}reflected-at": "2026-01-01T00:00:00Z"})
    accept(cluster, hostile, certs)
    claimed = cluster.subnamespace("app-claimed", hostile)
    stays(
        lambda: (cluster.get(SECRET, "mine", puller), cluster.find(SECRET, "wildcard", claimed)), equals=(stamped, None)
    )
    for each in (("wildcard", app), ("mine", puller)):
        with refused(403, "cannot change"):
            cluster.patch(SECRET, *each, data=encoded(OLD))

    cluster.create(SHARE, "wildcard", certs, spec=share_spec("wildcard", namespaces=[sub]))
    eventually(lambda: cluster.get(SECRET, "wildcard", sub)["metadata"]["labels"][DELIVERED], equals="share")
    cluster.patch(SECRET, "wildcard", certs, annotations=reflection(allowed_namespaces=dropped))
    for name in (app, heir):
        cluster.wait_until_gone(SECRET, "wildcard", name)
    eventually(lambda: not is_delivered(cluster, "mine", puller))
    eventually(lambda: any(each["reason"] == "MirrorLeftAlone" for each in cluster.events(puller)))
    assert content(cluster, "mine", puller) == NEW
    cluster.patch(SECRET, "wildcard", certs, annotations=reflection(allowed_namespaces=puller), data=encoded(OLD))
    eventually(lambda: content(cluster, "mine", puller), equals=OLD)
    assert [uid(cluster, *each) for each in mirrors[1:]] == uids[1:]


def test_a_push_needs_consent_overwrites_nothing_and_is_handed_back_when_turned_off(cluster, hedgerow):
    certs, team, busy, neighbour = map(cluster.namespace, ("certs", "team", "busy", "neighbour"))
    cluster.create(CLUSTER_POLICY, "cluster", spec={"reflector": {"enabled": True}})
    for name in (team, busy):
        accept(cluster, name, certs)
    cluster.create(SECRET, "key", busy, data=encoded(OLD))
    cluster.create(SECRET, "key", certs, annotations=reflection(pushed=True), data=encoded(NEW))
    cluster.create(CONFIG_MAP, "bundle", certs, annotations=reflection(pushed=True), binaryData=encoded(NEW))
    eventually(lambda: content(cluster, "key", team), equals=NEW)
    eventually(lambda: cluster.get(CONFIG_MAP, "bundle", busy)["binaryData"], equals=encoded(NEW))
    eventually(lambda: [each["reason"] for each in cluster.events(busy)], equals=["ShareClash"])
    assert (content(cluster, "key", busy), content(cluster, "key", neighbour)) == (OLD, None)
    cluster.delete(SECRET, "key", busy)
    eventually(lambda: content(cluster, "key", busy), equals=NEW)
    cluster.patch(CONFIG_MAP, "bundle", certs, binaryData=encoded(OLD))
    eventually(lambda: cluster.get(CONFIG_MAP, "bundle", busy)["binaryData"], equals=encoded(OLD))
    assert cluster.get(CONFIG_MAP, "bundle", busy)["metadata"]["annotations"][f"propagate.{HNC}/none"] == "true"
    hedgerow.kill()
    cluster.delete(CONFIG_MAP, "bundle", certs)
    audit = cluster.audit()
    hedgerow.restart()
    cluster.wait_until_gone(CONFIG_MAP, "bundle", busy)
    assert {each.verb for each in audit.writes("secrets", "configmaps", about=cluster.prefix)} == {"delete"}

    annotator = cluster.as_user(user := cluster.name("annotator"))
    cluster.create(CLUSTER_ROLE, user, rules=[{"apiGroups": [""], "resources": ["secrets"], "verbs": ["patch"]}])
    cluster.create(ROLE_BINDING, "annotator", certs, **binding(user, user))
    cluster.create(SECRET, "private", certs, data=encoded(NEW))
    eventually(lambda: annotator.can("patch", SECRET, certs))
    with refused(403, "may not get"):
        annotator.patch(SECRET, "private", certs, annotations=reflection(pushed=True))

    cluster.patch(CLUSTER_POLICY, "cluster", spec={"reflector": {"enabled": False}})
    eventually(lambda: not is_delivered(cluster, "key", team))
    assert content(cluster, "key", team) == NEW
    cluster.delete(SECRET, "key", team)
