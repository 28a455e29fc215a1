"""Durations, records, rules and deadlines, as pure functions."""

import random
from dataclasses import replace
from types import SimpleNamespace

import pytest

from cli.doctor.features.lifecycle import overdue_deletions
from controller.features.lifecycle import deadlines
from shared.api import keys
from shared.api.durations import seconds_in
from shared.api.lifetimes import Lifetime, SetAside, asked_ttl, span_in, spell_span, spell_time, ttl_in
from shared.forest.features.lifecycle.expiry import obstacle, renewed, wanted_lifetime
from shared.forest.hierarchy.anchors import Fate, fate
from shared.forest.hierarchy.cascades import protected_within, set_aside_with
from shared.forest.hierarchy.lifetimes import first_lifetime
from shared.forest.hierarchy.undo import kept_until, setting_aside
from shared.forest.policy.tree_rules import read_rules
from shared.forest.records import Anchor
from tests.support.forests import edit, edit_anchor, grow

HOUR, DAY = 3600, 86400
NOW = 1_700_000_000


def rules(origin, **lifecycle):
    return read_rules({"metadata": {"namespace": origin}, "spec": {"lifecycle": lifecycle}})


def ruled(description, **by_origin):
    forest = grow(description)
    for origin, lifecycle in by_origin.items():
        forest.put_rules(origin, rules(origin, **lifecycle))
    return forest


def note(forest, name, key, value):
    others = {each: text for each, text in forest.namespaces[name].annotations.items() if each != key}
    edit(forest, name, annotations=others | ({key: str(value)} if value else {}))


def set_aside(forest, name, until=NOW + DAY):
    parent = forest.owner(name)
    note(forest, name, keys.SET_ASIDE, SetAside(f"uid-{name}", parent, NOW, until, "old"))
    forest.put_anchor(parent, name, None)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90s", 90),
        ("1h30m", 5400),
        ("1.5d", 36 * HOUR),
        ("2w", 14 * DAY),
        (" 1D 12H\r\n", 36 * HOUR),
        ("\ufeff3 d", 3 * DAY),
    ],
)
def test_a_lifetime_is_a_go_duration_with_days_and_weeks(text, seconds):
    assert span_in(text) == seconds == span_in(spell_span(seconds))


@pytest.mark.parametrize("text", ["", "3", "soon", "-1h", "0", "0s", "1ms", "3days", "1y", "9999w", "1e9s", "1s" * 40])
def test_what_is_no_lifetime_is_refused_by_name(text):
    with pytest.raises(ValueError, match=f'"{text}" is not'):
        ttl_in(text)


def test_days_stay_out_of_plain_go_durations_and_the_key_has_any_letter_case():
    for text in ("1d", "0d"):
        with pytest.raises(ValueError, match="not a duration"):
            seconds_in(text)
    assert asked_ttl({"HNC.x-k8s.io/TTL": "3d"}) == "3d"


@pytest.mark.parametrize(
    "text", ["", "[]", "{", '{"ttl":1}', '{"ttl":1,"span":"1"}', '{"ttl":1,"span":-1}', "[" * 9999]
)
def test_a_damaged_record_is_none(text):
    assert Lifetime.read({keys.LIFETIME: text}, spell_time(NOW)) is None
    assert SetAside.read({keys.SET_ASIDE: text}, "uid") is None


def test_records_from_a_backup_delete_nothing_at_once():
    old = {keys.LIFETIME: str(Lifetime(DAY, 2 * DAY, NOW - 9 * DAY))}
    assert Lifetime.read(old, spell_time(NOW)).expires == NOW + DAY
    aside = {keys.SET_ASIDE: str(SetAside("old-uid", "p", 1, 2, "a")), keys.SUBNAMESPACE_OF: "p"}
    assert (SetAside.read(aside, "old-uid").until, SetAside.read(aside, "new-uid")) == (2, None)


@pytest.mark.parametrize(
    ("above", "below", "name", "asked", "expected"),
    [
        pytest.param({"undoFor": "1h"}, {}, "c", None, None, id="no-rule-no-lifetime"),
        pytest.param({"defaultTTL": "3d"}, {}, "c", None, 3 * DAY, id="default"),
        pytest.param({"defaultTTL": "3d"}, {}, "c", "1w", 7 * DAY, id="asking-beats-the-default"),
        pytest.param({"defaultTTL": "3d"}, {}, "c", "Forever", None, id="forever-without-a-cap"),
        pytest.param({"maxTTL": "3d"}, {}, "c", "forever", 3 * DAY, id="forever-under-a-cap"),
        pytest.param({"maxTTL": "3d"}, {"maxTTL": "9d"}, "c", "5d", 3 * DAY, id="no-loosening-the-cap"),
        pytest.param({"defaultTTL": "3d"}, {"defaultTTL": "9d"}, "c", None, 3 * DAY, id="no-loosening-the-default"),
        pytest.param({"defaultTTL": "3d"}, {"maxTTL": "1d"}, "c", None, DAY, id="tightening"),
        pytest.param({"maxTTL": "3d", "protect": "${parent}-prod"}, {}, "p-prod", None, None, id="protected"),
        pytest.param({"maxTTL": "3d"}, {"protect": ".*"}, "c", None, 3 * DAY, id="protected-from-below"),
    ],
)
def test_the_first_lifetime(above, below, name, asked, expected):
    lifetime = first_lifetime(ruled("r > p", r=above, p=below), Anchor("p", name, ttl=asked))
    assert (lifetime and lifetime.span) == expected


@pytest.mark.parametrize(
    ("lifecycle", "fault"),
    [
        ({"maxTTL": "soon"}, 'spec.lifecycle.maxTTL: "soon" is not a duration'),
        ({"defaultTTL": "2d", "maxTTL": "1d"}, "spec.lifecycle: defaultTTL is longer"),
        ({"protect": "("}, "spec.lifecycle.protect: "),
        ({"protect": " "}, "spec.lifecycle.protect: it is empty"),
    ],
)
def test_an_invalid_rule_is_named_and_protects_everything(lifecycle, fault):
    assert ": ".join(rules("p", **lifecycle).faults[0]).startswith(fault)
    assert protected_within(ruled("p => c", p=lifecycle), "c") == ["c"]


@pytest.mark.parametrize(
    ("stored", "anchor", "end"),
    [
        pytest.param(None, {}, None, id="a-rule-starts-no-clock"),
        pytest.param(None, {"ttl": "1d"}, DAY, id="counts-from-when-it-is-set"),
        pytest.param(None, {"ttl": "junk"}, None, id="unreadable"),
        pytest.param(Lifetime(DAY, 3 * DAY, NOW - HOUR), {"ttl": "24H"}, 3 * DAY - HOUR, id="reapplied"),
        pytest.param(Lifetime(DAY, 3 * DAY, NOW - HOUR), {"ttl": "2h"}, 2 * HOUR, id="changed"),
        pytest.param(Lifetime(DAY, DAY, NOW), {}, None, id="removed"),
        pytest.param(Lifetime(DAY, DAY, NOW, ruled=True), {}, DAY, id="removed-under-a-rule"),
        pytest.param(Lifetime(DAY, DAY, NOW, ruled=True), {"ttl": "forever"}, DAY, id="forever-under-a-cap"),
        pytest.param(Lifetime(DAY, DAY, NOW), {"ttl": "1d", "extend_until": spell_time(NOW + 9)}, DAY, id="earlier"),
    ],
)
def test_a_lifetime_follows_its_anchor(stored, anchor, end):
    forest = ruled("p => c", p={"maxTTL": "7d"})
    note(forest, "c", keys.LIFETIME, stored)
    edit_anchor(forest, "p", "c", **anchor)
    wanted = wanted_lifetime(forest, "c", NOW)
    assert (wanted and wanted.expires - NOW) == end


@pytest.mark.parametrize("seed", range(30))
def test_no_sequence_of_edits_deletions_and_restorations_outlasts_the_rules(seed):
    dice, forest, now = random.Random(seed), ruled("p => c", p={"maxTTL": "7d", "undoFor": "1d"}), NOW
    note(forest, "c", keys.LIFETIME, Lifetime(DAY, DAY, NOW, ruled=True))
    for _ in range(200):
        ttl, until = dice.choice([None, "forever", "1h", "3d", "99d"]), spell_time(now + dice.randrange(20 * DAY))
        anchor = edit_anchor(forest, "p", "c", ttl=ttl, extend_until=dice.choice([None, until]))
        note(forest, "c", keys.LIFETIME, lifetime := wanted_lifetime(forest, "c", now))
        assert wanted_lifetime(forest, "c", now) == lifetime
        now = min(lifetime.expires, now + dice.randrange(2 * DAY))
        if not (kept := kept_until(forest, anchor, now)):
            break
        note(forest, "c", keys.LIFETIME, renewed(forest, "c", lifetime, now := kept - 1))
        if forest.namespaces["c"].lifetime.expires == now + 1 == lifetime.final:
            now += 1
    assert not kept
    assert now <= NOW + 9 * DAY


def test_a_late_child_cannot_hold_its_parent_past_max_ttl():
    forest = ruled("p => c => g", p={"maxTTL": "7d"})
    note(forest, "c", keys.LIFETIME, Lifetime(DAY, 7 * DAY, NOW - 6 * DAY, ruled=True))
    assert first_lifetime(forest, Anchor("g", "new"), NOW).span == DAY
    waited = Anchor("c", "new", created=spell_time(NOW))  # For its name, perhaps.
    assert [first_lifetime(forest, waited, NOW + delay).span for delay in (HOUR, 2 * DAY)] == [23 * HOUR, 1]
    assert first_lifetime(forest, Anchor("c", "new"), NOW + 2 * DAY).span == 7 * DAY  # The rule's owner made it.

    note(forest, "g", keys.LIFETIME, short := Lifetime(HOUR, HOUR, NOW, ruled=True))
    for asking in ({"ttl": "7d"}, {"ttl": "1h", "extend_until": spell_time(NOW + 7 * DAY)}):
        edit_anchor(forest, "c", "g", **asking)
        assert wanted_lifetime(forest, "g", NOW).expires == NOW + DAY
    assert renewed(forest, "g", short, NOW + DAY - 60).expires == NOW + DAY
    forest.put_rules("p", rules("p", maxTTL="1s"))  # Tightening it takes nothing back.
    assert wanted_lifetime(forest, "g", NOW).expires == NOW + HOUR


@pytest.mark.parametrize(
    ("tree", "age", "timed", "expected"),
    [
        ("p => c => g?", 0, True, Fate.DELETE_NAMESPACE),
        ("p => c => g", 1, True, Fate.DELETE_NAMESPACE),
        ("p => c => g", 60, True, Fate.RELEASE),
        ("p => c > g", 1, True, Fate.RELEASE),
        ("p => c => g", 1, False, Fate.RELEASE),
    ],
)
def test_a_child_that_races_the_deletion_is_no_way_out_of_a_lifetime(tree, age, timed, expected):
    forest = grow(tree)
    note(forest, "c", keys.LIFETIME, timed and Lifetime(DAY, DAY, NOW))
    if forest.exists("g"):
        edit(forest, "g", created=spell_time(NOW - age))
    assert fate(forest, edit_anchor(forest, "p", "c", terminating=True, deleted=spell_time(NOW))) is expected


@pytest.mark.parametrize(
    ("tree", "anchor", "reason"),
    [
        ("p => c", {}, None),
        ("p => c => g", {}, "HasChildren"),
        ("p! => c => g", {}, None),
        ("p! => c > g", {}, "WouldOrphan"),
        ("p! => c => g-prod", {}, "Protected"),
        ("p => c => g-prod", {"retains": True}, None),
        ("p => c", {"releases": "uid-c"}, "ChangingHands"),
    ],
)
def test_expiry_obeys_what_a_deletion_obeys_and_the_doctor_says_so(tree, anchor, reason):
    forest = ruled(tree, p={"protect": ".*-prod"})
    edit_anchor(forest, "p", "c", **anchor)
    found = obstacle(forest, "c")
    assert (found and found.reason) == reason
    note(forest, "c", keys.LIFETIME, Lifetime(DAY, DAY, NOW))
    (finding,) = overdue_deletions(SimpleNamespace(forest=forest, living=["c"]))
    assert (finding.reason, finding.advice == (found and found.message)) == ("ExpiryOverdue", bool(reason))


def test_the_longest_undo_in_a_subtree_holds_for_all_of_it():
    forest = ruled("r => p! => c => g; p > full", p={"undoFor": "3d"}, c={"undoFor": "1h"})
    anchors = [forest.anchor(*pair) for pair in ("rp", "pc", "cg")]
    assert [kept_until(forest, each, NOW) - NOW for each in anchors] == [3 * DAY] * 3
    assert kept_until(forest, replace(anchors[0], deletes_now=True), NOW) == 0
    set_aside(forest, "c", NOW + 9 * DAY)
    assert kept_until(forest, anchors[0], NOW) == NOW + 9 * DAY
    set_aside(forest, "p")
    assert [set_aside_with(forest, name) for name in ("r", "p", "c", "g", "full")] == ["", "p", "c", "c", ""]


def test_a_huge_anchor_is_saved_without_what_others_put_on_it():
    annotations = {keys.TTL: "3d", keys.DELETE_NOW: "false", "example.test/large": "x" * 200_000}
    item = {"metadata": {"name": "c", "namespace": "p", "uid": "a", "annotations": annotations}}
    patch = setting_aside(grow("p => c"), item, NOW, NOW + DAY)
    record = SetAside.read(patch["annotations"] | {keys.SUBNAMESPACE_OF: "p"}, "uid-c")
    assert record.anchor == {"metadata": {"annotations": {keys.TTL: "3d"}}, "spec": {}}


@pytest.fixture
def clocks(monkeypatch):
    readings = {"server": NOW, "node": NOW, "passed": 0}
    monkeypatch.setattr(deadlines, "clock", SimpleNamespace(now=lambda: readings["server"] + readings["passed"]))
    local = SimpleNamespace(time=lambda: readings["node"] + readings["passed"], monotonic=lambda: readings["passed"])
    monkeypatch.setattr(deadlines, "time", local)
    return readings


@pytest.mark.parametrize(
    ("jumping", "restarts"), [(["server"], False), (["node"], False), (["server", "node"], False), (["server"], True)]
)
def test_a_clock_that_jumps_ends_nothing_early(clocks, jumping, restarts):
    waiting = deadlines.Deadlines()
    assert waiting.left("c", "uid", NOW + DAY, DAY) == DAY
    clocks.update(dict.fromkeys(jumping, NOW + 30 * DAY))
    waiting = deadlines.Deadlines() if restarts else waiting
    assert waiting.left("c", "uid", NOW + DAY, DAY) >= DAY - 5
    clocks["passed"] = DAY
    assert waiting.left("c", "uid", NOW + DAY, DAY) <= 0


def test_a_deadline_that_a_restore_of_etcd_brings_back_gets_an_hour(clocks):
    waiting = deadlines.Deadlines()
    waiting.left("c", "uid", NOW + DAY, 3 * DAY)
    assert waiting.left("c", "uid", NOW - DAY, DAY) == HOUR
