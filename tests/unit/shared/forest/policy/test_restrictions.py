import pytest

from shared.api.resource import CONFIG_MAPS
from shared.forest.policy.losses import Trace, grows, is_lost
from shared.forest.policy.restrictions import Bounds, HeldCopy, dropped, policy_rights
from shared.forest.records import Namespace
from tests.support.forests import grow, settle
from tests.support.kinds import HNC
from tests.support.restrictions import NETWORK_POLICIES, by_move, policy, sources


def test_a_source_that_restricts_nothing_or_never_reached_is_no_limit():
    kinds = [sources(CONFIG_MAPS, "p"), sources(NETWORK_POLICIES, "p", **{f"propagate.{HNC}/none": "true"})]
    assert by_move(Bounds(grow("p > c"), kinds=kinds), "c", "") == []


def test_an_orphan_that_moves_drops_what_it_holds():
    forest = grow("p > t > c")
    forest.put_namespace("t", None)
    settle(forest)
    bounds = Bounds(forest, held_copies={"c": [HeldCopy(NETWORK_POLICIES, "s", origin) for origin in "pt"]})
    assert by_move(bounds, "c", "p") == ['the NetworkPolicy "s" of "t"']


def test_a_new_root_escapes_the_count_of_the_clusters_defaults():
    cluster, forest = policy("", defaults={"limits": {"maxNamespaces": 2}}), grow("p > c; q")
    forest.put_rules("", cluster.rules)
    assert [len(by_move(Bounds(forest, {"": cluster}), "c", parent)) for parent in ("", "q")] == [1, 0]


@pytest.mark.parametrize(
    ("old", "new", "drops"),
    [
        pytest.param({"limits": {"maxDepth": 2}}, {"limits": {"maxDepth": 1}}, False, id="tightened"),
        pytest.param({"limits": {"maxDepth": 2}}, {"limits": {"maxDepth": 3}}, True, id="raised"),
        pytest.param({"limits": {"maxDepth": 0}}, {"limits": {"maxNamespaces": 0}}, True, id="swapped"),
        pytest.param({"limits": {"namePattern": "a.*"}}, {"limits": {"namePattern": ".*"}}, True, id="other-pattern"),
        pytest.param({"limits": {"maxDepth": -1}}, {}, True, id="invalid-removed"),
        pytest.param({"lifecycle": {"maxTTL": "2d"}}, {"lifecycle": {"maxTTL": "1d"}}, False, id="shorter-life"),
        pytest.param({"lifecycle": {"maxTTL": "2d"}}, {"lifecycle": {"maxTTL": "1w"}}, True, id="longer-life"),
        pytest.param({"lifecycle": {"undoFor": "2d"}}, {"lifecycle": {"undoFor": "1w"}}, False, id="longer-undo"),
        pytest.param({"lifecycle": {"undoFor": "2d"}}, {"lifecycle": {"undoFor": "1d"}}, True, id="shorter-undo"),
        pytest.param({"lifecycle": {"protect": "a.*"}}, {}, True, id="protection-removed"),
    ],
)
def test_which_edits_of_a_policy_loosen_it(old, new, drops):
    before, after = (Bounds(grow("p"), {"p": policy("p", **spec)}) for spec in (old, new))
    assert bool(dropped(before, after, "p")) is drops


def test_a_policys_limits_are_lifted_from_above_or_by_whoever_sets_quotas():
    assert [list(map(str, policy_rights(grow("p > c"), name))) for name in "pc"] == [
        ["update clusterpolicies", 'update hierarchicalresourcequotas in "p"'],
        ['update namespacepolicies in "p"', 'update hierarchicalresourcequotas in "c"'],
    ]


@pytest.mark.parametrize(
    ("stored", "crd", "uid", "lost"),
    [
        pytest.param(False, "crd", "uid", False, id="deleted-on-purpose"),
        pytest.param(False, "", "uid", True, id="no-crd"),
        pytest.param(False, "later", "uid", True, id="crd-installed-again"),
        pytest.param(False, "crd", "later", True, id="namespace-restored-first"),
        pytest.param(True, "later", "later", False, id="written-again"),
    ],
)
def test_a_loss_is_told_from_a_removal(stored, crd, uid, lost):
    marked = Namespace("p", {}, {f"{HNC}/has-rules": str(Trace(frozenset({"limits"}), "crd", "uid"))}, uid)
    assert is_lost(marked, policy("p") if stored else None, crd) is lost


@pytest.mark.parametrize(
    ("name", "parent", "expected"), [("new", "t", True), ("u", "t", True), ("d", "c", True), ("g", "d", False)]
)
def test_coming_in_or_going_deeper_is_growth(name, parent, expected):
    assert grows(grow("p > t > c > g; t > d; p > u"), name, parent, "t") is expected
