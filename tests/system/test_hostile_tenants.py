"""Hostile tenants on a real control plane with three replicas. `make hostile` goes on for an hour.

A seed fixes the moves, though not how they interleave. `make hostile SEEDS=2` plays one again. Seed 2 has so
many namespaces that admission proves its caches current, and in seed 1 it reads live.
"""

import pytest

from tests.support.tenants.game import Game
from tests.support.tenants.real import real_site
from tests.support.tenants.terms import Setting


@pytest.mark.timeout(600)
@pytest.mark.parametrize("seed", [1, 2], ids=lambda seed: Setting.of(seed).mode)
def test_no_tenant_escapes_a_limit_or_keeps_a_revoked_right(seed):
    setting = Setting.of(seed)
    with real_site(setting) as site:
        game = Game(seed, setting).play(site, rounds=2)
        proofs = site.count_proofs()
    assert not game.findings, game.report()
    assert bool(proofs) == setting.crowded
    assert {admitted for role, _, _, admitted in game.tally if role == "tenant"} == {True, False}
