"""Moves reserve in a ledger, so that racing ones form no cycle."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.support.api import Refused, refused
from tests.support.kinds import (
    ADMISSION_POLICY,
    ADMISSION_POLICY_BINDING,
    CONFIG_MAP,
    HIERARCHY,
    NAMESPACE,
    SUBNAMESPACE_OF,
)
from tests.support.waiting import eventually, passes

LEDGER = (CONFIG_MAP, "hedgerow-moves", "hnc-system")


def race(moves):
    """Make the moves at once, and give each one's status code."""
    start = threading.Barrier(len(moves))

    def attempt(move):
        start.wait()
        try:
            move()
        except Refused as error:
            return error.code if "cycle" in error.message else error
        return 200

    with ThreadPoolExecutor(len(moves)) as pool:
        return list(pool.map(attempt, moves))


def by_hierarchy(cluster, name, parent):
    return lambda: cluster.set_hierarchy(name, parent=parent)


def by_annotation(cluster, name, parent):
    return lambda: cluster.patch(NAMESPACE, name, annotations={SUBNAMESPACE_OF: parent})


@contextmanager
def ledger_kept_away(cluster):
    """Have the API server refuse to create the ledger."""
    name = cluster.name("ledger")
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]}
    constraints = {"resourceRules": [rule | {"resourceNames": [LEDGER[1]]}]}
    cluster.create(
        ADMISSION_POLICY, name, spec={"matchConstraints": constraints, "validations": [{"expression": "false"}]}
    )
    cluster.create(ADMISSION_POLICY_BINDING, name, spec={"policyName": name, "validationActions": ["Deny"]})

    def is_in_force():
        with refused(422, name):
            cluster.create(CONFIG_MAP, LEDGER[1], "default", dry_run=True)

    eventually(passes(is_in_force))
    try:
        yield
    finally:
        cluster.delete(ADMISSION_POLICY_BINDING, name)


@pytest.mark.parametrize(("size", "rounds"), [pytest.param(2, 15, id="pairs"), pytest.param(3, 4, id="triples")])
def test_of_racing_moves_that_would_close_a_cycle_exactly_one_is_refused(cluster, size, rounds):
    for number in range(rounds):
        ring = [cluster.namespace(f"r{number}-{position}") for position in range(size)]
        ways = [by_annotation if number % 3 == 2 else by_hierarchy, *[by_hierarchy] * (size - 1)]
        if number % 3 == 1:  # An update takes another path than a creation.
            for name in ring:
                cluster.set_hierarchy(name)
        moves = [way(cluster, ring[position], ring[position - 1]) for position, way in enumerate(ways)]
        assert sorted(race(moves), key=str) == [200] * (size - 1) + [409]


def test_a_stored_move_holds_up_no_later_one(cluster):
    a, b = cluster.namespace("a"), cluster.namespace("b")
    for _ in range(3):
        for child, parent in ((a, b), (b, a)):
            cluster.set_hierarchy(child, parent=parent)
            cluster.set_hierarchy(child, parent=None)


def test_a_dry_run_reserves_nothing(cluster):
    a, b = cluster.namespace("a"), cluster.namespace("b")
    before = cluster.get(*LEDGER)
    cluster.create(HIERARCHY, "hierarchy", a, spec={"parent": b}, dry_run=True)
    cluster.patch(NAMESPACE, a, annotations={SUBNAMESPACE_OF: b}, dry_run=True)
    assert cluster.get(*LEDGER) == before
    cluster.set_parent(b, a)


def test_another_replicas_move_counts_until_it_is_settled_or_too_old_to_land(cluster):
    a, b = cluster.namespace("a"), cluster.namespace("b")
    stored = cluster.set_hierarchy(a)["metadata"]
    move = {"namespace": a, "parent": b, "through": HIERARCHY.plural}
    move["base"] = f"{stored['uid']}/{stored['resourceVersion']}"

    def pending(age):
        cluster.patch(*LEDGER, data={"intents": json.dumps([move | {"at": time.time() - age}])})

    pending(age=0)
    with refused(409, "another move", a, b):
        cluster.set_parent(b, a)
    cluster.patch(HIERARCHY, "hierarchy", a, labels={"left": "its-base"})
    cluster.set_parent(b, a)
    cluster.set_parent(b, None)

    eventually(lambda: cluster.children(a), equals=[])
    for age in (41, -1e9):
        move["base"] = "{uid}/{resourceVersion}".format_map(cluster.hierarchy(a)["metadata"])
        pending(age)
        cluster.set_parent(b, a)
        cluster.set_parent(b, None)


def test_a_damaged_ledger_is_written_afresh(cluster):
    p, c = cluster.namespace("p"), cluster.namespace("c")
    absurd = {"namespace": "../absent", "parent": "", "through": "?", "base": "?", "at": time.time()}
    for damage in ("", "{", "null", '[{"namespace": 1}]', "[" * 5000, json.dumps([absurd]), None):
        cluster.patch(*LEDGER, data={"intents": damage})
        cluster.set_hierarchy(c, parent=p)
        assert [intent["namespace"] for intent in json.loads(cluster.get(*LEDGER)["data"]["intents"])] == [c]
        cluster.set_hierarchy(c, parent=None)


def test_without_a_ledger_no_parent_is_given_until_the_controller_has_made_another(cluster):
    p, single = cluster.namespace("p"), cluster.namespace("single")
    c = cluster.namespace("c", p)
    with ledger_kept_away(cluster):
        cluster.delete(*LEDGER)
        with refused(503, LEDGER[1]) as caught:
            cluster.set_parent(single, p)
        assert caught.error.reason == "ServiceUnavailable"
        cluster.set_parent(c, None)
        cluster.subnamespace("s", p)
    eventually(lambda: cluster.find(*LEDGER), timeout=60)
    cluster.set_parent(single, p)
