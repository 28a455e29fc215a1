"""`make bench`: alternate the bare client and Hedgerow on fresh control planes, and compare medians."""

import argparse
import statistics
import sys

import uvloop

from bench import baseline, failover, mesh, plugin, quotas
from bench.fanout import SOURCES, Figures, by_bare_client, by_hedgerow
from cli.dev.binaries import find_binaries
from cli.dev.control_plane import ControlPlane

MOST_FAN_OUT_RATIO = 2.0
MOST_MEGABYTES = 120


def main() -> int:
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    scenarios = ("fan-out", "quotas", "baseline", "mesh", "failover", "plugin")
    parser.add_argument("scenario", nargs="?", choices=scenarios, default="fan-out")
    parser.add_argument("--namespaces", type=int, default=500, help="descendants of the root (default: 500)")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each side (default: 3)")
    parser.add_argument("--services", type=int, default=1000, help="for mesh, at least 100 (default: 1000)")
    options = parser.parse_args()
    if min(options.namespaces, options.rounds) < 1:
        parser.error("--namespaces and --rounds must be at least 1")
    binaries = find_binaries(print)
    if options.scenario == "quotas":
        with ControlPlane(binaries) as plane:
            uvloop.run(quotas.measure(plane))
        return 0
    if options.scenario == "baseline":
        return baseline.compare(binaries, options.namespaces, options.rounds)
    if options.scenario == "mesh":
        return mesh.measure(binaries, max(100, options.services))
    if options.scenario == "plugin":
        return plugin.measure(binaries, options.rounds)
    if options.scenario == "failover":
        return failover.measure(binaries, options.namespaces, options.rounds)
    bare: list[Figures] = []
    ours: list[Figures] = []
    for number in range(1, options.rounds + 1):
        for label, measure, results in (("bare client", by_bare_client, bare), ("Hedgerow", by_hedgerow, ours)):
            with ControlPlane(binaries) as plane:
                results.append(uvloop.run(measure(plane, options.namespaces)))
            print(f"Round {number}, {label}: fan-out in {results[-1].fan_out_seconds:.1f} s", flush=True)
    return _report(options.namespaces, bare, ours)


def _report(size: int, bare: list[Figures], ours: list[Figures]) -> int:
    def median(results: list[Figures], field: str) -> float:
        return statistics.median(getattr(figures, field) for figures in results)

    def row(label: str, field: str, against: str = "") -> float:
        mine, theirs = median(ours, field), median(bare, against or field)
        print(f"{label:<52}{mine:>9.3f} s{theirs:>11.3f} s{mine / theirs:>8.2f}")
        return mine / theirs

    print(f"\n{f'At {size} namespaces':<52}{'Hedgerow':>11}{'Bare client':>13}{'Ratio':>8}")
    ratio = row(f"Fan-out of {size * SOURCES} copies", "fan_out_seconds")
    row("CPU for that fan-out", "cpu_seconds")
    row(f"A new subnamespace with its {SOURCES} copies", "new_namespace_seconds")
    row("Restart to a new subnamespace, against the fan-out", "restart_seconds", "fan_out_seconds")
    peak, writes = max(each.peak_megabytes for each in ours), max(each.restart_writes for each in ours)
    print(f"{'Peak memory':<52}{peak:>8.0f} MB\n{'Writes caused by a restart':<52}{writes:>8}")

    targets = {
        f"a fan-out within {MOST_FAN_OUT_RATIO} times the bare client's": ratio <= MOST_FAN_OUT_RATIO,
        f"under {MOST_MEGABYTES} MB at 500 namespaces": peak < MOST_MEGABYTES or size > 500,
        "no write on a restart": not writes,
    }
    missed = [target for target, met in targets.items() if not met]
    print(f"\nMissed: {'; '.join(missed)}" if missed else "\nAll targets are met.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
