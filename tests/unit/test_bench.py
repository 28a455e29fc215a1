import asyncio

import pytest

from bench.__main__ import read_arguments
from bench.growth import Cost, measure_growth
from bench.targets import Figure, report


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("", ("fan-out", [500, 3])),
        ("--namespaces 20", ("fan-out", [20, 3])),
        ("--rounds 1 failover", ("failover", [500, 1])),
        ("shapes --shape chain --shape move", ("shapes", [["chain", "move"]])),
    ],
)
def test_the_scenario_may_be_named_anywhere_or_not_at_all(arguments, expected):
    assert read_arguments(arguments.split()) == expected


def test_an_option_that_the_scenario_does_not_use_is_pointed_out(capsys):
    assert read_arguments(["quotas", "--rounds", "2"]) == ("quotas", [])
    assert capsys.readouterr().err == "--rounds has no effect on quotas\n"


def test_a_plot_that_could_not_be_written_is_refused_before_the_run(tmp_path, capsys):
    with pytest.raises(SystemExit):
        read_arguments(["scale", "--plot", str(tmp_path / "missing" / "plot.svg")])
    assert "a folder that exists" in capsys.readouterr().err


def test_only_a_missed_target_fails_the_run():
    assert report("", [Figure("met", 0, 0), Figure("no aim", 99)]) == 0
    assert report("", [Figure("met", 1, 2), Figure("missed", 1, 0)]) == 1


@pytest.mark.parametrize(("power", "missed"), [(1, False), (2, True)])
def test_needless_writes_excuse_neither_time_nor_memory(power, missed):
    async def cost_at(size):
        return Cost(seconds=size**power, cpu=0, writes=size**power, megabytes=size**power)

    _, time, memory = asyncio.run(measure_growth("{}", 100, cost_at))
    assert (time.missed, memory.missed) == (missed, missed)
