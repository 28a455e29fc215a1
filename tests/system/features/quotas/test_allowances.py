"""Allowances: what needs no webhook, and that the limits hold all the same."""

import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from tests.support import third_party
from tests.support.api import refused
from tests.support.kinds import ANCHOR, CONFIG_MAP, HIERARCHY, HNC, HRQ, NAMESPACE, RESOURCE_QUOTA, VALIDATING
from tests.support.meddlers import mutating
from tests.support.monitoring import total
from tests.support.policies import PROFILE
from tests.support.profiles import entry, set_profile
from tests.support.quotas import (
    ALLOWANCE,
    POD,
    SINGLETON,
    allowance_of,
    allowed_pods,
    create_pod,
    generated,
    limit,
    outcome,
    scope,
)
from tests.support.trees import uid
from tests.support.waiting import eventually, passes, stays

CONFIGURATION, ALL_CHARGES = "hnc-validating-webhook-configuration", f"all-charges.{HNC}"


def tree(cluster, short, hard, children=2):
    """Make a root with a quota and some children, and wait until all have an allowance."""
    root = cluster.namespace(short)
    members = [root, *(cluster.namespace(f"{short}{number}", root) for number in range(children))]
    limit(cluster, root, hard, *members)
    eventually(lambda: all(allowed_pods(cluster, each) for each in members))
    return members


def try_pod(cluster, namespace, **spec):
    """Give the status code. Like any client, try again after Kubernetes' own conflict on a ResourceQuota."""
    return eventually(lambda: (code := outcome(partial(create_pod, cluster, namespace, **spec))[0]) != 409 and code)


def add_pods(cluster, namespace, count, **spec):
    assert [try_pod(cluster, namespace, **spec) for _ in range(count)] == [201] * count


def fill(cluster, *namespaces, **spec):
    """Add Pods everywhere at once until each is refused, and count all that there are."""

    def fill_one(namespace):
        while try_pod(cluster, namespace, **spec) == 201:
            pass

    with ThreadPoolExecutor(3 * len(namespaces)) as pool:
        list(pool.map(fill_one, namespaces * 3))
    return sum(len(cluster.list(POD, each)) for each in namespaces)


def remove_pods(cluster, namespace):
    cluster.delete(POD, "", namespace)
    eventually(lambda: generated(cluster, namespace)[SINGLETON]["status"]["used"]["pods"], equals="0")


def come_to_rest(cluster):
    def is_quiet():
        audit = cluster.audit()
        stays(lambda: audit.writes(about=cluster.prefix), equals=[])

    eventually(passes(is_quiet))


def test_pods_are_replaced_and_rolled_with_every_replica_down(cluster, hedgerow):
    roomy, busy, idle = tree(cluster, "roomy", {"pods": 40, "cpu": 20, "secrets": 9})
    _, tight, other = tree(cluster, "tight", {"pods": 12})
    add_pods(cluster, busy, 3, cpu="700m")
    add_pods(cluster, tight, 8)
    add_pods(cluster, other, 1)
    eventually(lambda: (allowed_pods(cluster, tight), allowed_pods(cluster, other)), equals=(10, 2))
    come_to_rest(cluster)
    assert "managedFields" not in generated(cluster, busy)[SINGLETON]["metadata"]
    assert total(hedgerow.metrics(), "hedgerow_quota_allowance_writes_total", action="grant") >= 6

    audit = cluster.audit()
    hedgerow.restart()
    stays(lambda: audit.writes(about=cluster.prefix) + audit.writes(VALIDATING.plural), equals=[])
    hedgerow.kill()
    remove_pods(cluster, busy)
    add_pods(cluster, busy, 6, cpu="700m")
    add_pods(cluster, idle, 1, cpu="1")
    with refused(500, "failed calling webhook"):
        create_pod(cluster, roomy, "19")
    remove_pods(cluster, tight)
    assert fill(cluster, tight, other) == 12


def test_a_frozen_replica_holds_up_nobody_who_stays_within_an_allowance(cluster, hedgerow):
    members, elsewhere = tree(cluster, "p", {"pods": 200}, children=19), cluster.namespace("elsewhere")
    create_pod(cluster, elsewhere)

    def replace(namespace):
        for _ in range(2):
            add_pods(cluster, namespace, 1)
            remove_pods(cluster, namespace)

    come_to_rest(cluster)
    with hedgerow.frozen(), ThreadPoolExecutor(len(members)) as pool:
        replacements = pool.map(replace, members)
        add_pods(cluster, elsewhere, 5)
        list(replacements)


def test_one_namespace_takes_the_whole_limit_with_only_a_webhook_up(cluster, hedgerow):
    root, *children = tree(cluster, "p", {"pods": 30, "cpu": 30}, children=6)
    hedgerow.restart("--replicas=2")
    controller = hedgerow.pids()["controller"]
    os.kill(controller, signal.SIGSTOP)
    try:
        create_pod(cluster, children[0], "30")
        with refused(403, "used: cpu=30"):
            create_pod(cluster, children[1], "1m")
        assert fill(cluster, children[0], cpu="0") == 30
        assert fill(cluster, root, *children, cpu="0") == 30
    finally:
        os.kill(controller, signal.SIGCONT)


def _lower(cluster, root, _):
    cluster.patch(HRQ, "budget", root, spec={"hard": {"pods": 7}})


def _nest(cluster, root, _):
    cluster.create(HRQ, "second", root, spec={"hard": {"pods": 7}})


def _cover(cluster, _, above):
    cluster.create(HRQ, "budget", above, spec={"hard": {"pods": 7}})


def _move(cluster, root, _):
    cluster.set_parent(root, cluster.name("small"), wait=False)


def _adopt(cluster, root, _):
    cluster.create(ANCHOR, root, cluster.name("small"), annotations={f"{HNC}/adopt": uid(cluster.get(NAMESPACE, root))})


@pytest.mark.parametrize("change", [_lower, _nest, _cover, _move, _adopt])
def test_a_tighter_limit_holds_although_hedgerow_dies_before_acting_on_it(cluster, hedgerow, proxy, change):
    members, above = tree(cluster, "p", {"pods": 60}), cluster.namespace("above")
    if change in (_move, _adopt):
        members += tree(cluster, "small", {"pods": 7}, children=0)
    elif change is _cover:
        cluster.set_parent(members[0], above)
    add_pods(cluster, members[1], 2)
    hedgerow.restart(through=proxy)
    come_to_rest(cluster)
    with proxy.holding("WATCH .*/(hierarchicalresourcequotas|hierarchyconfigurations|subnamespaceanchors)"):
        change(cluster, members[0], above)
        # The controller has heard of the take-backs and not of their cause, and must not grant the room again.
        stays(lambda: sum(allowed_pods(cluster, each) for each in members) <= 7, seconds=2.5)
        hedgerow.kill()
    assert 4 <= fill(cluster, *members) <= 7


def test_a_replica_whose_watch_lags_admits_nothing_by_a_limit_that_was_lowered(cluster, hedgerow, proxy):
    root, child = tree(cluster, "p", {"pods": 60}, children=1)
    add_pods(cluster, child, 2)
    hedgerow.restart(through=proxy)
    with proxy.holding("WATCH .*/hierarchicalresourcequotas"):
        cluster.patch(HRQ, "budget", root, spec={"hard": {"pods": 2}})
        with refused(409, "just lowered"):
            create_pod(cluster, child)
    assert try_pod(cluster, child) == 403


@pytest.mark.parametrize("is_noted", [True, False], ids=["by-its-note", "once-its-note-is-gone"])
def test_a_replica_whose_watch_lags_admits_nothing_by_the_tree_before_a_move(cluster, hedgerow, proxy, is_noted):
    (root,), (mover,) = tree(cluster, "p", {"pods": 3}, children=0), tree(cluster, "q", {"pods": 60}, children=0)
    add_pods(cluster, mover, 3)
    hedgerow.restart(through=proxy)
    come_to_rest(cluster)
    with proxy.holding("WATCH .*/hierarchyconfigurations"):
        cluster.set_parent(mover, root, wait=False)
        for top in () if is_noted else (root, mover):  # As a controller does whose watch is ahead.
            address = CONFIG_MAP, f"hedgerow-quota-{top}", "hnc-system"
            notes = [key for key in cluster.get(*address)["data"] if key.startswith("tightening")]
            version = int(cluster.get(HIERARCHY, "hierarchy", mover)["metadata"]["resourceVersion"])
            horizon = json.dumps([0, 0, version, time.time()])
            cluster.patch(*address, data=dict.fromkeys(notes) | {"horizon.moved": horizon})
        for namespace in (root, mover):
            with refused(409, "not yet seen a move"):
                create_pod(cluster, namespace)
    assert [try_pod(cluster, each) for each in (root, mover)] == [403, 403]


def test_a_move_that_takes_a_subtree_over_its_limit_is_warned_of(cluster):
    (root,), warned = tree(cluster, "p", {"pods": 3}, children=0), []
    for name in "qr":
        (mover,) = tree(cluster, name, {"pods": 60}, children=0)
        add_pods(cluster, mover, 2)
        eventually(lambda mover=mover: cluster.get(HRQ, "budget", mover)["status"]["used"], equals={"pods": "2"})
        cluster.set_parent(mover, root)
        warned.append(any(root in each and "over its quota" in each for each in cluster.warnings))
    assert warned == [False, True]


def test_a_move_that_is_superseded_at_once_does_not_stop_grants(cluster, hedgerow, proxy):
    (root,), mover = tree(cluster, "p", {"pods": 60}, children=0), cluster.namespace("mover")
    hedgerow.restart(through=proxy)
    with proxy.holding("WATCH .*/hierarchyconfigurations"):
        cluster.set_parent(mover, root, wait=False)
        cluster.set_parent(mover, "", wait=False)
    child = cluster.namespace("child", root)
    eventually(lambda: allowed_pods(cluster, child))


def test_nothing_is_replaced_over_a_limit_and_allowances_return_with_room(cluster, hedgerow):
    root, a, b = tree(cluster, "p", {"pods": 20})
    add_pods(cluster, a, 2)
    add_pods(cluster, b, 2)
    cluster.patch(HRQ, "budget", root, spec={"hard": {"pods": 3}})
    assert [allowed_pods(cluster, each) for each in (root, a, b)] == [0, 0, 0]
    eventually(lambda: total(hedgerow.metrics(), "hedgerow_quota_uncovered") >= 2)
    cluster.patch(HRQ, "budget", root, spec={"hard": {"pods": 8}})
    eventually(lambda: [allowed_pods(cluster, each) for each in (root, a, b)], equals=[0, 4, 4])
    ledger = cluster.get(CONFIG_MAP, f"hedgerow-quota-{root}", "hnc-system")
    assert not [key for key in ledger["data"] if key.startswith("tightening")]


def _refusing(cluster, namespace):
    return third_party.policy(cluster, RESOURCE_QUOTA, namespace, ["UPDATE"], "'frozen'")


def _undoing(cluster, namespace):
    kept = generated(cluster, namespace)[SINGLETON]["metadata"]["annotations"]
    return mutating(cluster, {RESOURCE_QUOTA: {"metadata": {"annotations": kept}}}, namespace, stamp=False)


@pytest.mark.parametrize("holding", [_refusing, _undoing])
def test_an_allowance_that_cannot_be_taken_back_holds_up_nothing_else(cluster, hedgerow, holding):
    root, a, held = tree(cluster, "p", {"pods": 60, "cpu": 60})
    come_to_rest(cluster)
    with holding(cluster, held):
        with refused(409, "cannot take back"):
            create_pod(cluster, root, "51")
        create_pod(cluster, root, "45")
        # The controller would rather lower the one that is held, and makes do with the rest.
        add_pods(cluster, a, 1, cpu="2")
        eventually(lambda: allowance_of(generated(cluster, a)[SINGLETON]).get("cpu") in ("2", "3", "4"))
        cluster.patch(HRQ, "budget", root, spec={"hard": {"pods": 15}})
        assert sum(allowed_pods(cluster, each) for each in (root, a, held)) <= 15
        cluster.patch(HRQ, "budget", root, spec={"hard": {"pods": 5}})
        assert "could not take back" in cluster.warnings[-1]
    eventually(lambda: allowed_pods(cluster, held) <= 3)


def test_a_budget_that_a_profile_lowers_is_stored_only_once_the_allowances_fit(cluster):
    root = cluster.namespace("p")
    child = cluster.subnamespace("c", root)
    budget = partial(set_profile, cluster, "budget", match={"namePattern": root})
    name = budget(entry(HRQ, "budget", spec={"hard": {"pods": 40}}))
    eventually(lambda: allowed_pods(cluster, child) > 5)
    audit = cluster.audit()
    budget(entry(HRQ, "budget", spec={"hard": {"pods": 5}}))
    eventually(lambda: audit.writes(HRQ.plural, about=root))
    written = [each.resource for each in audit.writes(HRQ.plural, RESOURCE_QUOTA.plural, about=cluster.prefix)]
    assert written[:3] == [RESOURCE_QUOTA.plural, RESOURCE_QUOTA.plural, HRQ.plural]
    cluster.delete(PROFILE, name)


def test_a_scoped_quota_has_allowances_of_its_own_until_its_scope_changes(cluster, hedgerow):
    root, child = tree(cluster, "p", {"pods": 40}, children=1)
    limit(cluster, root, {"pods": 8}, child, name="batch", selector=scope("Terminating"))
    [name] = generated(cluster, child).keys() - {SINGLETON}
    eventually(lambda: allowed_pods(cluster, child, name), equals=2)
    with hedgerow.stopped():
        assert fill(cluster, child, activeDeadlineSeconds=600) == 2
    audit = cluster.audit()
    add_pods(cluster, child, 1)
    before = generated(cluster, root)[name]["metadata"]["resourceVersion"]
    changed = cluster.patch(HRQ, "batch", root, spec={"scopeSelector": scope("NotTerminating")})
    assert audit.writes(RESOURCE_QUOTA.plural, about=root)
    # Another write may come before the take-back. What counts is the last state before the new scope was stored.
    stored_at = int(changed["metadata"]["resourceVersion"])
    states = cluster.history(RESOURCE_QUOTA, name, before, root)
    assert allowance_of([each for each in states if int(each["metadata"]["resourceVersion"]) < stored_at][-1]) == {}


def test_a_tenant_gains_no_allowance_by_any_write(cluster, hedgerow):
    _, c, d = tree(cluster, "p", {"pods": 12})
    owner = cluster.tenant("owner", c, role="cluster-admin")
    eventually(lambda: owner.can("patch", RESOURCE_QUOTA, c))
    backup = cluster.get(RESOURCE_QUOTA, SINGLETON, c)
    forged, label = {ALLOWANCE: f"{uid(backup)};0;pods=12"}, f"{HNC}/hrq"
    edit = partial(owner.patch, RESOURCE_QUOTA, SINGLETON, c)
    for annotations in (forged, {ALLOWANCE: None}):
        with refused(403, ALLOWANCE, "leave it as it is"):
            edit(annotations=annotations)
        with refused(403, "through its"):
            edit(annotations=annotations, subresource="status")
    edit(annotations={"example.test/note": "mine"})

    with hedgerow.stopped():
        for subresource in ("", "status"):
            with refused(500, "failed calling webhook"):
                edit(annotations=forged, subresource=subresource)
        edit(labels={label: None})
        edit(annotations=forged)
        for subresource in ("", "status"):
            with refused(500, "failed calling webhook"):
                edit(labels={label: "true"}, subresource=subresource)
    eventually(lambda: allowed_pods(cluster, c), equals=2)

    with hedgerow.stopped():
        owner.delete(RESOURCE_QUOTA, SINGLETON, c)
        kept = {field: backup["metadata"][field] for field in ("labels", "annotations", "uid")}
        owner.create(RESOURCE_QUOTA, SINGLETON, c, spec=backup["spec"], **kept)
        eventually(lambda: generated(cluster, c)[SINGLETON]["status"].get("used"))
        assert (try_pod(cluster, c), try_pod(cluster, d)) == (500, 201)


def test_a_repair_of_the_limits_does_not_bring_a_forged_allowance_into_force(cluster, hedgerow, proxy):
    _, c = tree(cluster, "p", {"pods": 12}, children=1)
    owner = cluster.tenant("owner", c, role="cluster-admin")
    eventually(lambda: owner.can("patch", RESOURCE_QUOTA, c))
    hedgerow.restart(through=proxy)
    come_to_rest(cluster)
    edit, label = partial(owner.patch, RESOURCE_QUOTA, SINGLETON, c), f"{HNC}/hrq"
    with proxy.holding(f"PATCH .*/{c}/resourcequotas/") as repair:
        forged = f"{uid(edit(spec={'hard': {'pods': 13}}))};0;pods=12"
        eventually(lambda: repair.hits)
        version = edit(labels={label: None}, annotations={ALLOWANCE: forged})["metadata"]["resourceVersion"]
    eventually(lambda: 0 < allowed_pods(cluster, c) < 12)
    since = (each["metadata"] for each in cluster.history(RESOURCE_QUOTA, SINGLETON, version, c))
    assert forged not in [each["annotations"].get(ALLOWANCE) for each in since if label in each.get("labels", ())]


def test_an_allowance_that_cannot_be_read_or_lacks_a_resource_means_ask(cluster, hedgerow):
    [p] = tree(cluster, "p", {"pods": 99, "cpu": 99}, children=0)
    own, many = uid(generated(cluster, p)[SINGLETON]), "".join(f";r{number}=1" for number in range(500))
    hedgerow.kill()
    for text, code in [
        (f"{own};0;cpu=99;pods=99", 201),
        (f"{own};0;cpu=99{many};pods=99", 201),
        (f"{own};0;pods=99", 500),
        (f"{own};0;requests.cpu=99;pods=99", 500),
        (f"{own};0;cpu=99;pods=99;pods=1", 500),
        (f"{own};0;cpu=1e999999999;pods=99", 500),
        (f"{own};0;cpu=99;pods=99\n", 500),
        (f"{own};0;cpu=99;pods=99{many * 60}", 500),
        ("0;0;cpu=99;pods=99", 500),
        ("", 500),
        (None, 500),
    ]:
        cluster.unchecked.patch(RESOURCE_QUOTA, SINGLETON, p, annotations={ALLOWANCE: text})
        ask = partial(outcome, partial(create_pod, cluster, p, "1"))
        found, message = eventually(lambda ask=ask: (result := ask())[0] != 409 and result)
        assert (found, code == 201 or "failed calling webhook" in message) == (code, True), (text, message)


def test_allowances_are_off_beside_an_earlier_replica_and_start_afresh_after_it(cluster, hedgerow):
    _, c, _ = members = tree(cluster, "p", {"pods": 12})
    labels = {"app.kubernetes.io/name": "hedgerow", "app.kubernetes.io/component": "webhook"}
    security = {
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "runAsNonRoot": True,
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    spec = {"containers": [{"name": "webhook", "image": "registry.test/earlier", "securityContext": security}]}
    earlier = cluster.name("earlier")

    def all_charges():
        return next(each for each in cluster.get(VALIDATING, CONFIGURATION)["webhooks"] if each["name"] == ALL_CHARGES)

    assert all_charges()["objectSelector"]
    cluster.create(POD, earlier, "hnc-system", labels=labels, spec=spec)
    try:
        # That is how a rollback begins, and how the manifests of the next upgrade leave the webhook.
        eventually(lambda: all_charges()["objectSelector"], equals={})
        with hedgerow.stopped():
            stale = f"{uid(generated(cluster, c)[SINGLETON])};0;pods=12"
            cluster.unchecked.patch(RESOURCE_QUOTA, SINGLETON, c, annotations={ALLOWANCE: stale})
            eventually(lambda: try_pod(cluster, c), equals=500)
        eventually(lambda: [allowed_pods(cluster, each) for each in members], equals=[0, 0, 0])
        stays(lambda: (all_charges()["objectSelector"], allowed_pods(cluster, c)), equals=({}, 0), seconds=2.5)
    finally:
        cluster.delete(POD, earlier, "hnc-system")
    eventually(lambda: all(0 < allowed_pods(cluster, each) < 12 for each in members))
