"""Measure Hedgerow on fresh control planes. The exit status is 1 if a target is missed."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import uvloop

from bench import (
    baseline,
    failover,
    fanout,
    history,
    load,
    mesh,
    moves,
    organisation,
    plugin,
    profiles,
    proxy,
    quotas,
    scale,
    shapes,
    shares,
)
from bench.conditions import control_plane
from bench.targets import report
from cli.dev.cluster.binaries import Binaries, find_binaries


def _fan_out(binaries: Binaries, size: int, rounds: int) -> int:
    return report(f"At {size} namespaces", uvloop.run(fanout.compare(binaries, size, rounds)).figures())


def _scale(binaries: Binaries, sizes: list[int] | None, rounds: int, results: Path | None, plot: Path | None) -> int:
    comparisons, status = scale.load(results) if results else {}, 0
    for size in sorted(sizes or scale.SIZES):
        comparisons[size] = uvloop.run(fanout.compare(binaries, size, rounds))
        if results:
            scale.save(comparisons[size], results)
        status |= report(f"At {size} namespaces", scale.figures(comparisons, size))
    if plot:
        scale.plot(comparisons.values(), plot)
    return status


def _saved(_: Binaries, results: Path | None, plot: Path | None) -> int:
    if not (comparisons := scale.load(results) if results else {}):
        raise SystemExit("--results must name a folder in which `scale --results` has saved a run")
    if plot:
        scale.plot(comparisons.values(), plot)
    return max(report(f"At {size} namespaces", scale.figures(comparisons, size)) for size in sorted(comparisons))


def _shapes(binaries: Binaries, names: list[str] | None) -> int:
    return max(report(name, uvloop.run(shapes.measure(binaries, name))) for name in names or shapes.NAMES)


def _load(binaries: Binaries, size: int) -> int:
    return report(f"At {size} namespaces", uvloop.run(load.measure(binaries, size)))


def _quotas(binaries: Binaries) -> int:
    with control_plane(binaries) as plane:
        return uvloop.run(quotas.measure(plane))


def _mesh(binaries: Binaries, services: int) -> int:
    return mesh.measure(binaries, max(100, services))


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("must be a whole number, at least 1")
    return int(text)


def _file_to_write(text: str) -> Path:
    path = Path(text)
    if path.suffix not in (".svg", ".png", ".pdf") or not path.parent.is_dir():
        raise argparse.ArgumentTypeError("must be an .svg, .png or .pdf file in a folder that exists")
    return path


def _folder(text: str) -> Path:
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError("must be a folder that exists")
    return Path(text)


_OPTIONS: dict[str, dict[str, Any]] = {
    "namespaces": {"type": _count, "default": 500, "help": "how many (default: 500, where the targets begin)"},
    "rounds": {"type": _count, "default": 3, "help": "runs of each side (default: 3)"},
    "services": {"type": _count, "default": 1000, "help": "how many, raised to 100 if fewer (default: 1000)"},
    "teams": {"type": _count, "default": 1000, "help": "how many, of five namespaces each (default: 1000)"},
    "shape": {"action": "append", "choices": shapes.NAMES, "help": "only this one"},
    "size": {"action": "append", "type": _count, "help": "only this many namespaces"},
    "results": {"type": _folder, "metavar": "FOLDER", "help": "where each size's results are kept between runs"},
    "plot": {"type": _file_to_write, "metavar": "FILE", "help": "where to draw the results"},
}
_SCENARIOS: dict[str, tuple[str, Callable[..., int], tuple[str, ...]]] = {
    "fan-out": ("copies, new subnamespaces and restarts (the default)", _fan_out, ("namespaces", "rounds")),
    "scale": ("the same at 500, 2,000 and 10,000 namespaces", _scale, ("size", "rounds", "results", "plot")),
    "saved": ("the tables and the plot of earlier runs of scale", _saved, ("results", "plot")),
    "moves": ("giving existing namespaces their parents", moves.compare, ("namespaces", "rounds")),
    "shapes": ("how cost grows with awkward trees and objects", _shapes, ("shape",)),
    "load": ("admission during a fan-out, and the event loop's longest step", _load, ("namespaces",)),
    "quotas": ("hierarchical quotas against ordinary ones", _quotas, ()),
    "profiles": ("a profile against a bare client, and memory", profiles.compare, ("namespaces", "rounds")),
    "baseline": ("a baseline binding against a bare client", baseline.compare, ("namespaces", "rounds")),
    "share": ("a Share against a bare client, and unshared Secrets", shares.compare, ("namespaces", "rounds")),
    "mesh": ("what a proxy imports in each mode, and the log receiver", _mesh, ("services",)),
    "failover": ("how soon a standby takes over", failover.measure, ("namespaces", "rounds")),
    "history": ("what the history adds to a new subnamespace", history.measure, ("namespaces", "rounds")),
    "organisation": ("reading the whole organisation, against `tree`", organisation.measure, ("teams", "rounds")),
    "plugin": ("plugin commands against kubectl's own", plugin.measure, ("rounds",)),
    "proxy": ("what kubectl hns proxy adds to a request", proxy.measure, ("rounds",)),
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("make bench", 'make bench ARGS="[SCENARIO] [OPTIONS]"', __doc__)
    scenarios = parser.add_subparsers(dest="scenario", title="scenarios", metavar="SCENARIO")
    for name, (summary, _, options) in _SCENARIOS.items():
        scenario = scenarios.add_parser(name, prog=f"make bench ARGS={name}", help=summary, description=summary)
        for option, how in _OPTIONS.items():
            unused = {"default": None, "help": argparse.SUPPRESS}
            scenario.add_argument(f"--{option}", **(how if option in options else how | unused))
    return parser


def read_arguments(arguments: list[str]) -> tuple[str, list[object]]:
    """Give the scenario, which may be named anywhere or not at all, and the values of its options."""
    named = next((word for word in arguments if word in _SCENARIOS), None)
    rest = [word for word in arguments if word != named]
    options = _parser().parse_args(rest if not named and {"-h", "--help"} & set(rest) else [named or "fan-out", *rest])
    used = _SCENARIOS[options.scenario][2]
    for option in _OPTIONS:
        if option not in used and getattr(options, option):
            print(f"--{option} has no effect on {options.scenario}", file=sys.stderr)
    return options.scenario, [getattr(options, option) for option in used]


def main() -> int:
    name, values = read_arguments(sys.argv[1:])
    return _SCENARIOS[name][1](find_binaries(print), *values)


if __name__ == "__main__":
    sys.exit(main())
