"""Hostile tenants against Hedgerow's webhook and controller, on an imitation of Kubernetes.

`make hostile ARGS=--in-memory SEEDS=3` plays a seed again, and without SEEDS goes on to many more.
"""

from functools import cache

import pytest

from tests.support.tenants.game import Game
from tests.support.tenants.in_memory import memory_site
from tests.support.tenants.terms import Setting

SEEDS = range(1, 11)
_SPARE_SEEDS = range(11, 61, 2)


@cache
def played(seed):
    setting = Setting.of(seed)
    with memory_site(setting) as site:
        return Game(seed, setting).play(site)


def never_seen(seen_in, *wanted):
    """Any change to Hedgerow reshuffles the games, so go on to further seeds for as long as something is missing."""
    missing, seeds = set(wanted), [*SEEDS, *_SPARE_SEEDS]
    while missing and seeds:
        missing -= set(seen_in(played(seeds.pop(0))))
    return missing


@pytest.mark.parametrize("seed", SEEDS)
def test_no_tenant_escapes_a_limit_or_keeps_a_revoked_right(seed):
    assert not played(seed).findings, played(seed).report()


def test_what_only_strict_closes_is_admitted_by_default():
    assert not never_seen(
        lambda game: () if game.setting.strict else game.reference.loopholes,
        "moves out from under a limit",
        "sets a managed key",
        "leaves a ResourceQuota behind",
        "takes a reserved name",
        "binds a ServiceAccount without its namespace",
    )


def test_each_feature_is_used_and_not_only_refused():
    """Its invariants would hold in a game in which it never did anything."""
    assert not never_seen(
        lambda game: +game.reached,
        *("placed by annotation", "moved by an anchor"),
        *("chose a profile", "gained a profile", "shed a profile"),
        *("shared downwards", "shared sideways", "pushed sideways", "pulled sideways", "took data back"),
        *("expired", "extended", "set aside", "inspected while set aside", "restored", "deleted after its undo time"),
        *("used an allowance", "took an allowance back"),
    )
