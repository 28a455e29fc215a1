"""How long a namespace that has lost allowance waits for more."""

from types import SimpleNamespace

import pytest

from controller.features.quotas.demand import Demand
from shared.forest.features.quotas.model import Generated
from tests.support.quotas import SINGLETON


@pytest.mark.parametrize(
    ("top", "others", "left"),
    [
        pytest.param("p", [f"n{number}" for number in range(500)], 1, id="until-a-long-run-of-take-backs-is-over"),
        pytest.param("q", [f"n{number}" for number in range(500)], 0, id="not-for-another-tree"),
        pytest.param("p", ["a", "b"] * 250, 0, id="not-for-a-few-that-lose-theirs-again-and-again"),
    ],
)
def test_the_pause_after_a_take_back(top, others, left, monkeypatch):
    time = SimpleNamespace(now=100.0, monotonic=lambda: time.now)
    monkeypatch.setattr("controller.features.quotas.demand.time", time)
    demand, before, after = Demand(), Generated({}, {}, allowance={"pods": 1}), Generated({}, {})
    demand.observe("p", ("first", SINGLETON), before, after, is_own_write=False)
    for name in others:
        time.now += 0.01
        demand.observe(top, (name, SINGLETON), before, after, is_own_write=False)
        demand.forget_old()
    assert demand.paused_for(("first", SINGLETON)) == pytest.approx(left)


def test_a_trickle_does_not_prolong_a_long_run_of_take_backs(monkeypatch):
    time = SimpleNamespace(now=100.0, monotonic=lambda: time.now)
    monkeypatch.setattr("controller.features.quotas.demand.time", time)
    demand, before, after = Demand(), Generated({}, {}, allowance={"pods": 1}), Generated({}, {})
    for number, gap in enumerate([0.002] * 1000 + [0.9] * 3):
        time.now += gap
        demand.observe("p", (f"n{number}", SINGLETON), before, after, is_own_write=False)
    assert demand.paused_for(("n0", SINGLETON)) == 0
