"""The membership record, what is held once an ancestor goes, and how far a cascade reaches."""

from dataclasses import replace
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shared.forest.ancestry import Ancestor, read_ancestry, write_ancestry
from shared.forest.conditions import namespace_problems
from shared.forest.copies.holds import Hold, held_from, lock_stands
from shared.forest.hierarchy.anchors import bookkeeping, dependants, is_vacant
from shared.forest.hierarchy.cascades import is_called_off, is_doomed, leaves_first
from shared.forest.hierarchy.membership import is_damaged, last_orphan_left, left_while_going, survivors
from shared.forest.hierarchy.moves import cycle
from shared.forest.records import Namespace
from shared.forest.tree import Forest
from tests.support.forests import chain, edit, edit_anchor, edit_hierarchy, grow, settle
from tests.support.kinds import HNC, SUBNAMESPACE_OF

ANCESTRY, DETACHED = f"{HNC}/ancestry", f"{HNC}/detached"
LINE = (Ancestor("p", "uid-p"), Ancestor("t", "uid-t"))


def without(description, *lost):
    forest = grow(description)
    for name in lost:
        forest.put_hierarchy(name, None)
        forest.put_namespace(name, None)
    settle(forest)
    return forest


def test_a_record_reads_back_with_stray_spaces_and_only_for_its_own_namespace():
    text = write_ancestry("n", LINE)
    assert read_ancestry("n", text) == read_ancestry("n", f" {text}\r\n") == LINE
    assert read_ancestry("other", text) is None


@given(st.data())
def test_an_edited_record_is_never_taken_for_another(data):
    text = write_ancestry("n", LINE)
    at = data.draw(st.integers(0, len(text) - 1))
    edited = text[:at] + data.draw(st.text(max_size=2)) + text[at + 1 :]
    assert read_ancestry("n", edited) in (None, LINE)


def test_survivors_of_a_lost_namespace_stay_below_its_living_ancestors():
    forest = without("p > t > a > b > c", "a")
    assert forest.lineage("c").names == ["c", "b", "t", "p"]
    assert list(forest.subtree("p")) == ["p", "t", "b", "c"]
    assert held_from(forest, forest.lineage("c")) == ["a"]
    hold = Hold.of(forest, forest.lineage("c"))
    assert [hold.keeps(origin) for origin in ("p", "t", "a", "b", "stranger")] == [False, False, True, False, False]


def test_a_guardian_counts_as_a_parent_and_cannot_move_below_its_ward():
    forest = without("p > a > b", "a")
    assert forest.is_parent("p")
    assert cycle(forest, "p", "b") == ["p", "b"]
    edit(forest, "b", version="2")
    assert list(forest.wards("p")) == ["b"]
    edit_hierarchy(forest, "b", parent="")
    assert not forest.is_parent("p")


def test_listing_namespaces_before_their_hierarchies_takes_a_few_walks_for_each():
    listed = grow("; ".join(f"p > n{number} > m{number}" for number in range(100)))
    forest = Forest(listed.scope)
    with patch.object(forest, "_unbroken", wraps=forest._unbroken) as walks:
        for put, records in ((forest.put_namespace, listed.namespaces), (forest.put_hierarchy, listed.hierarchies)):
            for name, record in records.items():
                forest.wards(name)  # As the feed asks.
                put(name, record)
    assert walks.call_count < 3 * len(listed.namespaces)
    assert not forest.may_have_wards


def test_a_namesake_of_a_lost_ancestor_is_no_guardian():
    forest = without("p > t > a > b", "t", "a")
    forest.put_namespace("t", Namespace("t", {}, {}, "another-uid", "1"))
    assert forest.lineage("b").names == ["b", "p"]


@pytest.mark.parametrize("value", ["", "nonsense"])
def test_a_record_that_is_spoilt_before_our_eyes_is_written_again(value):
    forest = without("p > a > b", "a")
    sound = forest.namespaces["b"].annotations
    edit(forest, "b", annotations={ANCESTRY: value})
    assert (forest.lineage("b").names, is_damaged(forest, "b")) == (["b", "p"], False)
    settle(forest)
    assert forest.namespaces["b"].annotations == sound


def test_a_record_that_is_found_damaged_holds_everything_and_is_reported():
    forest = without("p > a > b", "a")
    stored = replace(forest.namespaces["b"], annotations={ANCESTRY: "nonsense"})
    forest.put_namespace("b", None)
    forest.put_namespace("b", stored)
    lineage = forest.lineage("b")
    assert [problem.reason for problem in namespace_problems(forest, lineage)] == ["ParentMissing", "AncestryDamaged"]
    assert Hold.of(forest, lineage).keeps("p")


def test_a_namespace_below_one_that_is_being_deleted_says_what_is_held():
    forest = grow("p > a~ > n")
    (problem,) = namespace_problems(forest, forest.lineage("n"))
    assert problem[:2] == ("ActivitiesHalted", "AncestorTerminating")
    assert problem.message == 'What "n" inherited from "a" is held, as that is being deleted. It still follows "p"'


def test_a_lock_stands_only_if_no_lost_ancestor_could_have_overruled_it():
    forest = without("p > a > t > n", "a")
    assert [lock_stands(forest, forest.lineage("n"), origin) for origin in ("", "p", "t")] == [True, True, False]


@pytest.mark.parametrize(
    ("name", "parent", "left"),
    [("o", "", "o"), ("o", "q", "o"), ("c", "", "o"), ("c", "q", "o"), ("c", "d", ""), ("o", "p", ""), ("q", "o", "")],
)
def test_which_moves_leave_the_last_limits_of_an_orphan(name, parent, left):
    assert last_orphan_left(without("p > o > c; o > d; q", "p"), name, parent) == left


@pytest.mark.parametrize(
    ("description", "parent", "left"),
    [
        ("p > t > a~ > n", "t", []),
        ("p > t > a~ > n; t > u", "u", []),
        ("p > t > a~ > n", "p", ["t"]),
        ("p > t > a~ > n", "", ["t", "p"]),
        ("a~ > n", "", ["a"]),
        ("a~ > m > n; a > u", "u", []),
        ("p > t > n", "", []),
    ],
)
def test_which_limits_a_move_leaves_during_a_deletion(description, parent, left):
    assert left_while_going(grow(description), "n", parent) == left


@pytest.mark.parametrize(
    ("description", "expected"),
    [
        pytest.param("p => x => s; p > f", [], id="only-subnamespaces-below"),
        pytest.param("p => x => s > f > g; x > h", ["f", "g", "h"], id="full-children-at-any-depth"),
        pytest.param("p => x > f~", [], id="already-going"),
        pytest.param("p => x > f~ > g", ["g"], id="below-one-that-is-going"),
        pytest.param("x > a > x", ["a"], id="cycle"),
    ],
)
def test_who_outlives_a_deletion(description, expected):
    assert sorted(survivors(grow(description), "x")) == expected


def test_a_cascade_takes_leaves_first_and_stops_at_whatever_is_kept():
    forest = grow("p => a! => b => c; a => kept => under; b > full => own; a => bare; a => going~")
    edit_anchor(forest, "a", "kept", retains=True)
    edit_anchor(forest, "a", "bare", finalizers=())
    assert [[anchor.name for anchor in level] for level in leaves_first(forest, "a")] == [["c"], ["b"]]

    assert not is_doomed(forest, "c")
    edit_anchor(forest, "p", "a", terminating=True)
    assert {name for name in forest.namespaces if is_doomed(forest, name)} == {"a", "b", "c", "going"}


def test_a_cascade_is_planned_at_any_depth():
    assert len(leaves_first(grow(chain(1000, "=>"), settled=False), "n0")) == 999


def test_a_deletion_that_was_stuck_before_there_were_records_is_not_carried_on():
    forest = grow("p => a!~ => b")
    assert is_called_off(forest, forest.anchor("a", "b"))
    before = replace(forest.namespaces["a"], annotations={SUBNAMESPACE_OF: "p"})
    forest.put_namespace("a", None)
    forest.put_namespace("a", before)
    assert not is_called_off(forest, forest.anchor("a", "b"))


def test_a_child_that_is_going_blocks_a_deletion_only_while_something_lives_below_it():
    assert dependants(grow("p => a~ => b~; p => c~ > d; p => e?"), "p") == ["c", "e"]


@pytest.mark.parametrize("fields", [{"adopts": "uid"}, {"releases": "uid"}, {"detached": True}])
def test_only_a_plain_anchor_creates(fields):
    forest = grow("p => n?")
    assert not is_vacant(forest, edit_anchor(forest, "p", "n", **fields))


@pytest.mark.parametrize(("state", "patch"), [("Missing", {DETACHED: "true"}), ("Conflict", {}), ("", {})])
def test_a_loss_during_an_outage_is_noticed_though_the_anchor_was_never_ok(state, patch):
    forest, second = grow("p > n"), "2030-01-01T00:00:00Z"
    edit(forest, "n", created=second)
    assert bookkeeping(forest, edit_anchor(forest, "p", "n", state=state, created=second)) == patch


def test_an_anchor_that_loses_its_namespace_is_marked_until_it_has_it_back():
    forest = grow("p => n")
    owned = forest.namespaces["n"].annotations
    edit(forest, "n", annotations={})
    assert bookkeeping(forest, forest.anchor("p", "n")) == {DETACHED: "true"}
    gone = forest.copy()
    gone.put_namespace("n", None)
    assert not is_vacant(gone, gone.anchor("p", "n"))

    edit(forest, "n", annotations=owned)
    assert bookkeeping(forest, edit_anchor(forest, "p", "n", detached=True)) == {DETACHED: None}
