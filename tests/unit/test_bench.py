import asyncio
from dataclasses import fields

import pytest

from bench import scale
from bench.__main__ import read_arguments
from bench.fanout import Comparison, Round
from bench.growth import Cost, measure_growth
from bench.targets import Figure, report


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("", ("fan-out", [500, 3])),
        ("--namespaces 20", ("fan-out", [20, 3])),
        ("--rounds 1 failover", ("failover", [500, 1])),
        ("scale --size 10000 --rounds 1", ("scale", [[10000], 1, None, None])),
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


def test_a_size_is_compared_with_the_smallest_that_an_earlier_run_saved(tmp_path):
    for size, seconds in ((10_000, 4), (500, 2), (2000, 3)):
        times = Round(*[seconds] * len(fields(Round)))
        scale.save(Comparison(size, times, times), tmp_path)
    last = scale.figures(scale.load(tmp_path), 10_000)[-1]
    assert last[:3] == ("A new subnamespace, against one at 500 namespaces", 2, 1.5)


def test_only_a_missed_target_fails_the_run():
    assert report("", [Figure("met", 0, 0), Figure("no aim", 99)]) == 0
    assert report("", [Figure("met", 1, 2), Figure("missed", 1, 0)]) == 1


@pytest.mark.parametrize(("power", "missed"), [(1, False), (2, True)])
def test_needless_writes_excuse_neither_time_nor_memory(power, missed):
    async def cost_at(size):
        return Cost(seconds=size**power, cpu=0, writes=size**power, megabytes=size**power)

    _, time, memory = asyncio.run(measure_growth("{}", 100, cost_at))
    assert (time.missed, memory.missed) == (missed, missed)
