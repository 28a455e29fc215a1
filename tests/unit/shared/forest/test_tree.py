"""Who takes part, and who is whose parent."""

from dataclasses import replace

import pytest

from shared.forest.records import Hierarchy, Namespace
from shared.forest.scope import Patterns, Scope
from shared.forest.tree import Forest, Halt, Lineage
from tests.support.forests import chain, edit, edit_hierarchy, grow, tree_labels
from tests.support.kinds import HNC, SUBNAMESPACE_OF
from tests.support.trees import MANAGED_BY, TIER


@pytest.mark.parametrize(
    ("excluded", "pattern", "expected"),
    [
        pytest.param([], [], ["a", "ab", "b", "kube-system"], id="all-without-flags"),
        pytest.param(["a"], [], ["ab", "b", "kube-system"], id="exclusion-is-exact"),
        pytest.param([], ["a|b"], ["a", "b"], id="alternatives-match-whole-names"),
        pytest.param(["a"], ["a.*"], ["ab"], id="exclusion-beats-the-pattern"),
    ],
)
def test_which_namespaces_are_managed(excluded, pattern, expected):
    scope = Scope(frozenset(excluded), Patterns(pattern))
    assert list(filter(scope.manages, ["a", "ab", "b", "kube-system"])) == expected


@pytest.mark.parametrize(
    ("patterns", "key", "expected"),
    [
        pytest.param([], "tier", False, id="none-by-default"),
        pytest.param(["zone", "tier"], "tier", True, id="any-pattern"),
        pytest.param(["tier|zone"], "tiers", False, id="not-a-prefix"),
        pytest.param(["tier|zone"], "ozone", False, id="not-a-suffix"),
        pytest.param([".*/.*"], SUBNAMESPACE_OF, False, id="never-bookkeeping"),
        pytest.param([".*/.*"], f"p.tree.{HNC}/depth", False, id="never-a-tree-label"),
    ],
)
def test_which_keys_are_managed(patterns, key, expected):
    scope = Scope(managed_labels=Patterns(patterns), managed_annotations=Patterns(patterns))
    assert (scope.manages_label(key), scope.manages_annotation(key)) == (expected, expected)


@pytest.mark.parametrize(
    ("description", "names", "halt"),
    [
        pytest.param("n", "n", None, id="no-hierarchy-is-a-root"),
        pytest.param("a > b => n", "n b a", None, id="both-sorts-of-child"),
        pytest.param("gone? > n", "n", Halt.PARENT_MISSING, id="orphan"),
        pytest.param("gone? > a > n", "n a", Halt.PARENT_MISSING, id="below-an-orphan"),
        pytest.param("excluded > n", "n", Halt.ILLEGAL_PARENT, id="unmanaged-parent"),
        pytest.param("excluded? > n", "n", Halt.ILLEGAL_PARENT, id="unmanaged-and-absent-parent"),
        pytest.param("n > n", "n", Halt.IN_CYCLE, id="own-parent"),
        pytest.param("n > a > b > n", "n", Halt.IN_CYCLE, id="cycle-member"),
        pytest.param("a > b > a; b > c > n", "n c b", Halt.IN_CYCLE, id="below-a-cycle"),
        pytest.param("a > x@ > n", "n x", None, id="external-ignores-its-parent"),
        pytest.param("gone? => n@", "n", None, id="external-is-no-subnamespace"),
    ],
)
def test_the_walk_upwards_ends_at_a_root_or_the_first_halt(description, names, halt):
    assert grow(description).lineage("n") == Lineage(names.split(), halt)


@pytest.mark.parametrize(("manager", "parent"), [("", "p"), (HNC, "p"), ("other", "")])
def test_only_another_manager_makes_a_namespace_external(manager, parent):
    forest = grow("p > c")
    edit(forest, "c", annotations={MANAGED_BY: manager})
    assert forest.parent("c") == parent


def test_the_annotation_beats_the_spec_even_while_the_namespace_terminates():
    forest = grow("p => c; q")
    edit_hierarchy(forest, "c", parent="q")
    assert (forest.parent("c"), forest.owner("c")) == ("p", "p")
    edit(forest, "c", terminating=True)
    assert (forest.parent("c"), forest.owner("c")) == ("p", "")
    forest.put_hierarchy("c", None)
    assert set(forest.children("p")) == {"c"}
    assert not forest.children("q")


@pytest.mark.parametrize(
    ("description", "expected"),
    [
        pytest.param("p => n", False, id="not-by-default"),
        pytest.param("p => n!", True, id="own-setting"),
        pytest.param("a! > b => n", True, id="any-ancestor"),
        pytest.param("a!~ => b~ => n", True, id="throughout-a-cascade"),
        pytest.param("n => c!", False, id="not-a-descendant"),
        pytest.param("a > b! > a; b > n", True, id="first-cycle-member"),
        pytest.param("a! > b > a; b > n", False, id="not-further-round-a-cycle"),
    ],
)
def test_who_can_allow_cascading_deletion(description, expected):
    assert grow(description).allows_cascade("n") is expected


@pytest.mark.parametrize(
    ("description", "labels", "lost"),
    [
        pytest.param("p > n", {}, True, id="full-child"),
        pytest.param("n > c", {"n": {TIER: "gold"}}, True, id="root-that-hands-labels-down"),
        pytest.param("n > c", {}, False, id="root-with-nothing-to-lose"),
        pytest.param("p => n", {}, False, id="subnamespace"),
        pytest.param("p > n~", {}, False, id="terminating"),
    ],
)
def test_a_hierarchy_that_vanishes_is_lost_if_the_labels_show_it(description, labels, lost):
    forest = grow(description, labels=labels)
    forest.put_hierarchy("n", None)
    assert (forest.lineage("n").halt is Halt.HIERARCHY_LOST) == lost
    forest.put_hierarchy("n", Hierarchy())
    assert forest.lineage("n").halt is None


def test_a_release_lasts_only_until_the_labels_have_caught_up():
    forest = grow("p > c")
    forest.put_hierarchy("c", None)
    forest.released.add("c")
    assert forest.lineage("c") == Lineage(["c"])
    edit(forest, "c", labels=tree_labels(c=0))
    assert not forest.released


def test_a_parent_stays_one_until_its_last_child_has_lost_its_label():
    forest = grow("p > c")
    edit_hierarchy(forest, "c", parent="")
    assert forest.is_parent("p")
    edit(forest, "c", labels=tree_labels(c=0))
    assert not forest.is_parent("p")


def test_a_terminating_namespace_names_what_holds_it():
    conditions = [{"status": "True", "message": "Some content remains"}, {"status": "False", "message": "All is well"}]
    metadata = {"name": "n", "deletionTimestamp": "2026-01-01T00:00:00Z", "finalizers": ["example.test/hold"]}
    content, own = Namespace.read({"metadata": metadata, "status": {"conditions": conditions}}).blockers
    assert content == "Some content remains"
    assert "example.test/hold" in own


def test_every_walk_survives_a_chain_of_a_thousand_and_then_a_ring():
    forest = grow(chain(1000), settled=False)
    downwards = [f"n{depth}" for depth in range(1000)]
    edit_hierarchy(forest, "n0", allows_cascade=True)
    assert forest.copy().lineage("n999").names == forest.last_known_lineage("n999") == downwards[::-1]
    assert (list(forest.subtree("n0")), forest.root("n999"), forest.allows_cascade("n999")) == (downwards, "n0", True)

    edit_hierarchy(forest, "n0", parent="n999")
    assert forest.lineage("n999") == Lineage(["n999"], Halt.IN_CYCLE)
    assert list(forest.subtree("n0")) == forest.last_known_lineage("n999")[::-1] == downwards


def test_a_namespace_below_one_that_was_excluded_later_stays_in_the_subtree_above():
    grown = grow("g > u > c")
    forest = Forest(replace(grown.scope, excluded_namespaces=frozenset({"u"})))
    for name, namespace in grown.namespaces.items():
        forest.put_namespace(name, namespace)
        forest.put_hierarchy(name, grown.hierarchies[name])
    assert list(forest.subtree("g")) == forest.lineage("c").names[::-1] == ["g", "c"]
