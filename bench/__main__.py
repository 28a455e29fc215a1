"""`make bench`: measure Hedgerow on fresh control planes. The exit status is 1 if a target is missed."""

import argparse
import sys
from pathlib import Path

import uvloop

from bench import baseline, failover, fanout, load, mesh, plugin, quotas, scale, shapes
from bench.targets import report
from cli.dev.binaries import Binaries, find_binaries
from cli.dev.control_plane import ControlPlane


def _fan_out(binaries: Binaries, options: argparse.Namespace) -> int:
    comparison = uvloop.run(fanout.compare(binaries, options.namespaces, options.rounds))
    return report(f"At {options.namespaces} namespaces", comparison.figures())


def _scale(binaries: Binaries, options: argparse.Namespace) -> int:
    comparisons, status = [], 0
    for size in scale.SIZES:
        comparisons.append(uvloop.run(fanout.compare(binaries, size, options.rounds)))
        status |= report(f"At {size} namespaces", scale.figures(comparisons))
    if options.plot:
        scale.plot(comparisons, options.plot)
    return status


def _shapes(binaries: Binaries, options: argparse.Namespace) -> int:
    return max(report(name, uvloop.run(shapes.measure(binaries, name))) for name in options.shape or shapes.NAMES)


def _load(binaries: Binaries, options: argparse.Namespace) -> int:
    return report(f"At {options.namespaces} namespaces", uvloop.run(load.measure(binaries, options.namespaces)))


def _quotas(binaries: Binaries, _: argparse.Namespace) -> int:
    with ControlPlane(binaries) as plane:
        uvloop.run(quotas.measure(plane))
    return 0


_SCENARIOS = {
    "fan-out": _fan_out,
    "scale": _scale,
    "shapes": _shapes,
    "load": _load,
    "quotas": _quotas,
    "baseline": lambda binaries, options: baseline.compare(binaries, options.namespaces, options.rounds),
    "mesh": lambda binaries, options: mesh.measure(binaries, max(100, options.services)),
    "failover": lambda binaries, options: failover.measure(binaries, options.namespaces, options.rounds),
    "plugin": lambda binaries, options: plugin.measure(binaries, options.rounds),
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("scenario", nargs="?", choices=_SCENARIOS, default="fan-out")
    parser.add_argument("--namespaces", type=int, default=500, help="descendants of the root (default: 500)")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each side (default: 3)")
    parser.add_argument("--services", type=int, default=1000, help="for mesh, at least 100 (default: 1000)")
    parser.add_argument("--shape", action="append", choices=shapes.NAMES, help="for shapes, only this one")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="for scale, where to draw the results")
    options = parser.parse_args()
    if min(options.namespaces, options.rounds) < 1:
        parser.error("--namespaces and --rounds must be at least 1")
    return _SCENARIOS[options.scenario](find_binaries(print), options)


if __name__ == "__main__":
    sys.exit(main())
