"""Leaving out the sources that a change of rules cannot sway changes no decision."""

import random

import pytest

from shared.api.models import Mode
from shared.api.resource import SECRETS
from shared.forest.copies.removals import removed
from shared.forest.copies.sources import Destination, Source, Sources, clashes, rerouted
from shared.forest.metadata.pod_security import KEYS
from shared.forest.metadata.wanted import changes, wanted_metadata, wanted_pod_security
from shared.forest.policy.restrictions import Bounds, dropped
from shared.forest.policy.sway import relabelling, swayed
from shared.forest.policy.tree_rules import read_rules
from tests.support.forests import SCOPE, grow, settle

NAMES = "pabcd"
PROPAGATE = "propagate.hnc.x-k8s.io"
SPECS = [
    {},
    {"limits": {"maxDepth": 9}},
    {"inherit": {"labels": ["tier"]}},
    {"inherit": {"labels": ["zone"]}},
    {"propagation": {"onlyListed": True}},
    {"propagation": {"resources": "damaged"}},
    *({"propagation": {"resources": [{"resource": "secrets", key: "share=true"}]}} for key in ("only", "optIn")),
]
MARKS = [{}, {}, {"none": "true"}, {"select": "tier=gold"}, {"treeSelect": "!b"}, {"enforce": "true"}]


def rules_of(origin, spec):
    return read_rules({"metadata": {"namespace": origin}, "spec": spec})


def some_sources(chance):
    sources = Sources(SECRETS, chance.choice([Mode.PROPAGATE, Mode.ALLOW_PROPAGATE]))
    for _ in range(8):
        metadata = {
            "name": chance.choice("wxyz"),
            "labels": chance.choice([{}, {"share": "true"}]),
            "annotations": {f"{PROPAGATE}/{key}": value for key, value in chance.choice(MARKS).items()},
            "finalizers": chance.choice([[], [], [], ["example.test/hold"]]),
        }
        sources.put(chance.choice(NAMES), metadata["name"], Source.read(SECRETS, {"metadata": metadata}, SCOPE))
    return sources


def decisions(before, after, sources):
    places = [[Destination.of(each, each.lineage(name)) for each in (before, after)] for name in NAMES]
    bounds = [Bounds(each, kinds=[sources]) for each in (before, after)]
    return (
        rerouted(before, after, sources, NAMES),
        set(clashes(after, [sources], NAMES)) - set(clashes(before, [sources], NAMES)),
        [set(removed(old, sources, new, sources)) for old, new in places],
        [set(dropped(*bounds, name)) for name in NAMES],
    )


@pytest.mark.parametrize("seed", range(4))
def test_the_swayed_sources_lead_to_the_same_decisions_as_all(seed):
    chance, spared, changed = random.Random(seed), 0, 0
    for _ in range(100):
        before = grow("p > a > b > c; a > d", own_labels={"p": {"tier": "gold"}, "a": {"tier": "gold"}})
        before.put_rules("", rules_of("", {"inheritable": {"labels": [".*"]}}))
        for holder in "pa":
            before.put_rules(holder, rules_of(holder, chance.choice(SPECS)))
        after, origin, sources = before.copy(), chance.choice("pa"), some_sources(chance)
        after.put_rules(origin, rules_of(origin, chance.choice(SPECS)))
        old, new = before.rules_at(origin), after.rules_at(origin)
        fewer = swayed(sources, old, new, relabelling(before, old, new))
        whole = decisions(before, after, sources)
        assert decisions(before, after, fewer) == whole
        assert {each.namespace for each in clashes(after, [sources], NAMES)} <= sources.contested(opted_in=True)
        spared += fewer.by_namespace != sources.by_namespace
        changed += bool(whole[0])
    assert min(spared, changed) > 10


LEVEL = "pod-security.kubernetes.io/enforce"
VALUES = {"tier": "ab", "zone": "ab", LEVEL: ["baseline", "restricted"], f"{LEVEL}-version": ["v1.20", "v1.30"]}


def test_no_label_changes_but_those_that_are_foreseen():
    chance, seen, spared = random.Random(1), set(), set()

    def some_keys():
        return chance.sample(sorted(VALUES), chance.randint(0, 2))

    def some_rules(origin):
        return rules_of(origin, {"inherit": {"labels": some_keys() if chance.random() < 0.9 else "damaged"}})

    for _ in range(300):
        own = {name: {key: chance.choice(VALUES[key]) for key in some_keys()} for name in NAMES}
        before = grow("p > a > b > c; a => d", own_labels=own)
        before.put_rules("", rules_of("", {"inheritable": {"labels": [".*"]}}))
        for holder in "pa":
            before.put_rules(holder, some_rules(holder))
        settle(before)
        if chance.random() < 0.3:
            before.put_namespace("b", None)
        after, origin = before.copy(), chance.choice("pa")
        after.put_rules(origin, some_rules(origin))
        foreseen = set(filter(relabelling(before, before.rules_at(origin), after.rules_at(origin)), VALUES))
        for name, namespace in before.namespaces.items():
            was, now = (wanted_metadata(each, namespace, each.lineage(name)).labels for each in (before, after))
            quickly = wanted_pod_security(after, namespace, after.lineage(name))
            assert changes(now, quickly).keys().isdisjoint(KEYS)
            changed = changes(was, now)
            assert changed.keys() <= foreseen
            seen.update(changed)
        spared.update(VALUES.keys() - foreseen)
    assert seen == spared == VALUES.keys()


def test_a_label_that_a_profile_offers_may_follow_any_inherited_key():
    forest, new = grow("p"), rules_of("p", {"inherit": {"annotations": ["note"]}})
    forest.offers_label = {"tier", LEVEL}.__contains__
    assert set(filter(relabelling(forest, None, new), VALUES)) == VALUES.keys() - {"zone"}
    assert not any(map(relabelling(forest, new, new), VALUES))
