"""Which keys an update of a Namespace leaves out by accident, and which it removes on purpose."""

import pytest

from shared.api import keys
from shared.forest.metadata.omissions import omitted
from shared.forest.records import Namespace
from tests.support.forests import SCOPE

OWN, PARENT, TIER = keys.tree_label("c"), keys.tree_label("p"), "managed.test/tier"
ENFORCE, VERSION = "pod-security.kubernetes.io/enforce", "pod-security.kubernetes.io/enforce-version"
ROOT = {OWN, keys.INCLUDED}
CHILD = {*ROOT, PARENT}
SUB = {keys.ANCESTRY, keys.SUBNAMESPACE_OF}
RECORD = '{"labels":{"team":["a","p",null]}}'


def namespace(labels=(), annotations=()):
    values = {key: RECORD if key == keys.INHERITED_METADATA else "x" for key in annotations}
    return Namespace("c", dict.fromkeys(labels, "1"), values)


def kept(old, new, **options):
    return {key for _, key in omitted(SCOPE, namespace(*old), namespace(*new), **options)}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        pytest.param([ROOT | {"own"}], [], ROOT, id="outside-any-tree"),
        pytest.param([CHILD | {TIER}, SUB | {TIER, "own"}], [], CHILD | SUB | {TIER}, id="subnamespace"),
        pytest.param([CHILD, SUB], [CHILD], SUB, id="annotations-alone"),
        pytest.param([CHILD, {keys.ANCESTRY}], [CHILD], {keys.ANCESTRY}, id="annotations-of-a-full-child"),
        pytest.param([ROOT, {keys.HAS_RULES}], [ROOT, {"own"}], {keys.HAS_RULES}, id="annotations-of-a-root"),
        pytest.param([ROOT, {keys.FORMER_PARENT}], [ROOT, {"own"}], {keys.FORMER_PARENT}, id="a-former-parent"),
        pytest.param([ROOT, {keys.RELEASED_FROM, keys.PROTECT}], [], ROOT | {keys.RELEASED_FROM}, id="switches"),
        pytest.param([ROOT | {keys.HAS_CHILDREN}], [ROOT | {"own"}], {keys.HAS_CHILDREN}, id="an-old-export"),
        pytest.param(
            [CHILD | {"team"}, {keys.INHERITED_METADATA}], [], CHILD | {"team", keys.INHERITED_METADATA}, id="by-a-rule"
        ),
        pytest.param([CHILD | {ENFORCE, VERSION}, SUB], [], CHILD | SUB | {ENFORCE, VERSION}, id="pod-security"),
        pytest.param([CHILD | {ENFORCE, VERSION}, SUB], [{ENFORCE}], CHILD | SUB, id="a-level-without-its-version"),
        pytest.param([ROOT | {ENFORCE}], [], ROOT, id="a-roots-pod-security-is-its-own"),
    ],
)
def test_a_replacement_gets_back_what_its_author_did_not_write(old, new, expected):
    assert kept(old, new) == expected


@pytest.mark.parametrize(
    ("old", "new"),
    [
        pytest.param([CHILD], [ROOT], id="one-tree-label"),
        pytest.param([CHILD, SUB], [CHILD, {keys.SUBNAMESPACE_OF}], id="the-ancestry"),
        pytest.param([ROOT, {keys.ANCESTRY}], [ROOT], id="an-orphans-ancestry"),
        pytest.param([CHILD, SUB], [CHILD, {keys.ANCESTRY, "own"}], id="releasing-a-subnamespace"),
        pytest.param([ROOT, {keys.HAS_RULES, "own"}], [ROOT, {"own"}], id="giving-up-a-lost-policy"),
        pytest.param([CHILD | {ENFORCE, VERSION}, SUB], [CHILD, SUB], id="pod-security"),
    ],
)
def test_a_removal_that_is_meant_is_left_to_validation(old, new):
    assert kept(old, new) == set()


def test_only_the_external_manager_can_leave_out_what_it_supplies():
    old, new = [CHILD | {TIER}, {keys.EXTERNAL_MANAGER}], [(), {keys.EXTERNAL_MANAGER}]
    assert kept(old, new, by_manager=True) == ROOT
    assert kept(old, new) == CHILD | {TIER}
    assert kept(old, []) == CHILD | {TIER, keys.EXTERNAL_MANAGER}
