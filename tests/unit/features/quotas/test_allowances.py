"""The annotation, how room is divided and taken back, and which changes tighten a quota."""

import random
from dataclasses import replace

import pytest

from shared.admission.features.quotas import ALL_CHARGES, allowances_are_on
from shared.admission.registration import configurations, keep_object_rules
from shared.admission.spec import STOOD_DOWN
from shared.api.quantity import ONE, amounts, show_all
from shared.forest.features.quotas.allowances import LONGEST, as_stored, read_allowance, with_surge, write_allowance
from shared.forest.features.quotas.grants import Member, Pool, plan_allowances
from shared.forest.features.quotas.model import Generated
from shared.forest.features.quotas.room import stand_in
from shared.forest.features.quotas.take_backs import plan_take_backs, shortage_after, shortage_for
from shared.forest.features.quotas.tightenings import (
    TIGHTENING_SECONDS,
    base_of_move,
    of_move,
    of_quota,
    tops_concerned,
)
from shared.forest.features.quotas.usage import Charge, QuotaUsage
from shared.forest.records import Hierarchy
from shared.forest.scope import Scope
from tests.support.quotas import SINGLETON, model, quota, scope


def pods(count):
    return {"pods": count * ONE}


def test_an_allowance_is_read_back_as_it_was_written():
    allowance = amounts({"pods": 3, "requests.cpu": "1500m", "requests.memory": "3Gi", "count/a.b-c": "2k"})
    text = write_allowance(allowance | {"secrets": 0}, "u-1", "0f")
    assert text == "u-1;0f;count/a.b-c=2k;pods=3;requests.cpu=1500m;requests.memory=3Gi"
    assert read_allowance(text, "u-1") == allowance


@pytest.mark.parametrize(
    "text",
    ["", "u", "other;0;pods=1", "u;0;pods", "u;0;pods=-1", "u;0;pods=1e9", "u;0;pods=1\n", "u;0;a=b=1", "u;;a=1"],
)
def test_any_other_text_allows_nothing(text):
    assert read_allowance(text, "u") == {}


def test_what_cannot_be_stored_is_left_out():
    many = {f"count/kind{number}.example.test": ONE for number in range(900)}
    assert len(write_allowance(many, "u", "0")) <= LONGEST
    assert 0 < len(as_stored(many)) < len(many)
    assert as_stored(as_stored(many)) == as_stored(many)
    assert as_stored({"cpu": ONE + 1}) == {"cpu": ONE}


@pytest.mark.parametrize(
    ("used", "expected"),
    [
        ({"pods": 1, "cpu": 2}, {"pods": "2", "cpu": "4"}),
        ({"pods": 5, "cpu": 1}, {"pods": "7", "cpu": "1400m"}),
        ({"cpu": 8, "secrets": 1}, {"cpu": "10", "secrets": "2"}),
    ],
)
def test_a_surge_is_a_quarter_of_the_pods_rounded_up(used, expected):
    assert show_all({resource: with_surge(amounts(used), resource) for resource in used}) == expected


def member(used, had=0, peak=0, **more):
    return Member(pods(used), pods(had), pods(max(used, peak)), **more)


def divide(limits, members):
    pools = [Pool(pods(most), list(names)) for names, most in limits.items()]
    return {name: amount // ONE for name, amount in plan_allowances(pools, members, "pods").items() if amount}


@pytest.mark.parametrize(
    ("limits", "members", "expected"),
    [
        pytest.param({"ab": 44}, [member(4), member(0)], {"a": 18, "b": 10}, id="twice-its-usage-and-a-share"),
        pytest.param({"ab": 12}, [member(8), member(1)], {"a": 10, "b": 2}, id="every-surge-before-any-more"),
        pytest.param({"ab": 10}, [member(8), member(0, had=2)], {"a": 10}, id="an-idle-share-yields-to-a-surge"),
        pytest.param({"ab": 6}, [member(0, 4, peak=4), member(2)], {"a": 4, "b": 2}, id="a-replacement-comes-first"),
        pytest.param({"ab": 4}, [member(2), member(2)], {"a": 2, "b": 2}, id="full"),
        pytest.param({"ab": 3}, [member(2, 2), member(2, 1)], {}, id="over-the-limit"),
        pytest.param({"abc": 60, "ab": 1}, [member(1, 1), member(1), member(0)], {"c": 9}, id="over-an-inner-limit"),
        pytest.param({"ab": 44}, [member(3, 12), member(0, 14)], {"a": 12, "b": 14}, id="enough-is-left-alone"),
        pytest.param({"ab": 40}, [member(0, 40), member(0)], {"a": 10, "b": 10}, id="nobody-hoards"),
        pytest.param({"ab": 40}, [member(2, 1, may_gain=False), member(0)], {"a": 1, "b": 9}, id="one-is-paused"),
        pytest.param({"ab": 40}, [member(0, is_counted=False), member(3, 2)], {"b": 2}, id="one-may-use-anything"),
    ],
)
def test_how_room_is_divided(limits, members, expected):
    assert divide(limits, dict(zip("abc", members, strict=False))) == expected


@pytest.mark.parametrize("seed", range(200))
def test_a_division_fits_covers_what_it_can_and_comes_to_rest(seed):
    pick = random.Random(seed)
    limits = {names: pick.randint(1, 12 * len(names)) for names in ("abcdefg", "abcd", "ab", "ef")}
    members = {name: member(pick.choice([0, 0, 1, 2, 5, 9]), pick.randint(0, 20)) for name in "abcdefg"}
    used = {name: each.used["pods"] // ONE for name, each in members.items()}

    def fits(wanted):
        return all(sum(wanted[name] for name in names) <= most for names, most in limits.items())

    plans = []
    for _ in range(4):
        plans.append(plan := divide(limits, members))
        for names, most in limits.items():
            assert not plan.keys() & set(names) or sum(max(plan.get(n, 0), used[n]) for n in names) <= most
        for wanted in (used, {n: u + -(-u // 4) for n, u in used.items()}, {n: 2 * u for n, u in used.items()}):
            assert not fits(wanted) or all(plan.get(name, 0) >= least for name, least in wanted.items())
        members = {name: each._replace(allowance=pods(plan.get(name, 0))) for name, each in members.items()}
    assert plans[1:] == plans[:-1]


def allowed(description, *quotas, **figures):
    """Each of the figures is a namespace's usage and allowance."""
    built = model(description, *quotas)
    for name, (used, allowance) in figures.items():
        built.generated[name] = {SINGLETON: Generated(pods(99), pods(used), allowance=pods(allowance), uid=name)}
    return built


def taken(usage, shortage):
    due = plan_take_backs(usage, shortage) if shortage else []
    return {each.place[0]: each.allowance["pods"] // ONE for each in due}


@pytest.mark.parametrize(
    ("asked", "expected"),
    [(2, {}), (3, {"a": 2}), (11, {"a": 2, "b": 6}), (13, {"a": 2, "b": 3}), (16, {"a": 1, "b": 3}), (17, {})],
    ids=["fits", "the-largest-spare", "all-spare", "a-surge-too", "the-whole-limit", "in-vain"],
)
def test_a_charge_takes_back_no_more_than_it_needs(asked, expected):
    usage = QuotaUsage(allowed("p > a; p > b", quota("p", pods=20), a=(1, 10), b=(3, 8)), {}, 0)
    charge = Charge("p", SINGLETON, Generated({}, pods(0)), pods(asked))
    assert taken(usage, shortage_for(usage, charge)) == expected


@pytest.mark.parametrize(("hard", "expected"), [(18, {}), (12, {"a": 2}), (4, {"a": 1, "b": 3}), (3, {"a": 0, "b": 0})])
def test_a_lower_limit_takes_back_what_no_longer_fits(hard, expected):
    quotas = allowed("p > a; p > b", old := quota("p", pods=20), a=(1, 10), b=(3, 8))
    change, usage = of_quota(quotas, old, quota("p", pods=hard)), QuotaUsage(quotas, {}, 0)
    assert taken(usage, shortage_after(usage, quotas, change.limits[0], [change])) == expected


def test_only_a_tighter_limit_on_something_that_is_counted_is_noted():
    quotas = allowed("p > a", old := quota("p", pods=20), a=(1, 10))
    assert not of_quota(quotas, old, quota("p", pods=21, secrets=1))
    assert not of_quota(quotas, old, quota("p", selector=scope("Terminating"), pods=1))
    change = of_quota(quotas, old, new := quota("p", pods=19))
    assert (change.is_pending(quotas, 0), change.is_pending(quotas, TIGHTENING_SECONDS)) == (True, False)
    quotas.quotas["p"]["q"] = new
    assert not change.is_pending(quotas, 0)


def test_a_note_lasts_until_the_quota_that_it_replaces_has_changed():
    def version(generation, most):
        return replace(quota("p", pods=most), uid="u", generation=generation)

    quotas = allowed("p > a", version(5, 20), a=(1, 10))
    change = of_quota(quotas, version(5, 20), version(6, 10))

    def is_pending(*cached):
        quotas.quotas["p"]["q"] = version(*cached)
        return change.is_pending(quotas, 0)

    assert is_pending(4, 10)  # It had that limit once before, and the cache has yet to see it raised.
    assert is_pending(6, 20)  # Only its status has changed.
    assert not is_pending(6, 10)
    assert not is_pending(7, 30)  # It was changed again before anyone looked.


def test_the_note_of_a_move_lasts_until_the_version_that_it_replaces_has_changed():
    quotas = allowed("p; x > a; y", above := quota("p", pods=20), a=(1, 10))

    def is_pending(old, parent, version, uid="u"):
        quotas.forest.put_hierarchy("a", Hierarchy(parent, uid=uid, version=version))
        return of_move(quotas, "a", "p", [above], base_of_move(old, Hierarchy("p", uid="u"))).is_pending(quotas, 0)

    old = Hierarchy("x", uid="u", version="10")
    assert is_pending(old, "x", "10")
    assert is_pending(old, "p", "9")  # It had that parent once before.
    assert not is_pending(old, "p", "11")
    assert not is_pending(old, "y", "12")  # It moved on before anyone looked.
    assert not is_pending(None, "y", "12")
    assert is_pending(None, "y", "12", uid="earlier")


def test_notes_from_many_namespaces_of_one_subtree_leave_room_for_those_of_another():
    names = [f"h{number}" for number in range(40)]
    hard = {f"requests.example.test/{'x' * 60}{number}": 1 for number in range(30)}
    tree = "p > team > other; team > hog; " + "; ".join(f"hog > {name}" for name in names)
    quotas, notes = allowed(tree, quota("p", **hard)), {}
    for name in [*names, "other"]:
        change = of_quota(quotas, None, quota(name, **hard))
        note = stand_in(quotas, "p", notes.values(), change) or change
        notes[note.namespace] = note
    assert notes["other"].limits
    assert notes.keys() - set(names) == {"hog", "other"}


def test_a_tighter_limit_is_noted_by_a_replica_that_has_seen_no_resource_quota_yet():
    quotas = allowed("top > p > a; x", old := quota("p", pods=20))
    assert of_quota(quotas, old, quota("p", pods=5))
    assert of_quota(quotas, None, quota("top", pods=5))
    assert of_quota(quotas, None, quota("a", pods=5))
    assert of_move(quotas, "a", "x", [quota("x", pods=5)])
    assert not of_quota(quotas, None, quota("x", pods=5))


def test_moves_that_are_under_way_count_together_and_concern_both_ledgers():
    limits = quota("p", pods=10), quota("x", pods=20)
    quotas = allowed("p; x > a; x > b", *limits, p=(0, 2), a=(0, 5), b=(0, 6))
    first, second = (of_move(quotas, name, "p", limits[:1]) for name in "ab")
    usage = QuotaUsage(quotas, {}, 0)
    assert taken(usage, shortage_after(usage, quotas, first.limits[0], [first])) == {}
    assert taken(usage, shortage_after(usage, quotas, first.limits[0], [first, second])) == {"b": 0}
    assert (tops_concerned(quotas, first), first.concerns(quotas)) == ({"p", "x"}, {"p", "a"})


def test_a_new_namespace_brings_its_orphans_allowances():
    quotas = allowed("p; gone > a", above := quota("p", pods=4), quota("a", pods=20), a=(1, 10))
    quotas.forest.put_namespace("gone", None)
    change, usage = of_move(quotas, "gone", "p", [above]), QuotaUsage(quotas, {}, 0)
    assert taken(usage, shortage_after(usage, quotas, change.limits[0], [change])) == {"a": 2}


def test_allowances_are_off_in_the_manifests_and_stay_on_when_those_are_applied_again():
    _, fresh = configurations(Scope(), ["hedgerow"], lambda path: {"url": f"https://h{path}"}, quotas="Fail")
    hooks = [
        each | {"objectSelector": STOOD_DOWN} if each["name"] == ALL_CHARGES else each for each in fresh["webhooks"]
    ]
    assert not allowances_are_on(keep_object_rules(fresh, fresh))
    assert allowances_are_on(keep_object_rules(fresh | {"webhooks": hooks}, fresh))
