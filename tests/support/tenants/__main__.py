"""Play seed after seed, keep going past failures, and print each sort of finding once, with its steps."""

import argparse
import itertools
import sys
import time
import traceback
from collections import Counter, defaultdict
from contextlib import suppress

from tests.support.tenants.game import ROUNDS, Game
from tests.support.tenants.in_memory import memory_site
from tests.support.tenants.real import real_site
from tests.support.tenants.terms import Finding, Setting


def _play(site_for, seed, setting, rounds):
    game = Game(seed, setting)
    try:
        with site_for(setting) as site:
            game.play(site, rounds)
    except Exception as error:
        game.find(Finding(f"the run broke off with {type(error).__name__}", traceback.format_exc()))
    return game


def _summarise(tally, reached, rounds, seeds_by_rule):
    print(f"\n{rounds} rounds, {tally.total()} requests\n\n{'':48}admitted  refused")
    for key in sorted({key[:3] for key in tally}):
        print(f"{' '.join(key):48}{tally[*key, True]:8} {tally[*key, False]:8}")
    print(*(f"\n{what:48}{count:8}" for what, count in sorted(reached.items())), sep="")
    print(f"\n{len(seeds_by_rule)} sorts of finding")
    for rule, seeds in sorted(seeds_by_rule.items()):
        print(f"{rule} (seeds {' '.join(map(str, seeds[:12]))}{' ...' if seeds[12:] else ''})")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.support.tenants", description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, help="by default 1, 2, 3 and so on; even ones are Strict")
    parser.add_argument("--minutes", type=float, default=60, help="start no seed after this long")
    parser.add_argument("--rounds", type=int, default=ROUNDS, help="for each seed")
    parser.add_argument("--in-memory", action="store_true", help="use no control plane, for many more seeds")
    options = parser.parse_args()

    deadline = time.monotonic() + 60 * options.minutes
    tally, reached, rounds, seeds_by_rule = Counter(), Counter(), 0, defaultdict(list)
    with suppress(KeyboardInterrupt):
        for seed in itertools.takewhile(lambda _: time.monotonic() < deadline, options.seeds or itertools.count(1)):
            game = _play(memory_site if options.in_memory else real_site, seed, Setting.of(seed), options.rounds)
            tally, reached, rounds = tally + game.tally, reached + game.reached, rounds + game.rounds
            rules = {finding.rule for finding in game.findings}
            if rules - seeds_by_rule.keys():
                print(game.report())
            print(f"Seed {seed}: {game.tally.total()} requests, {len(game.findings)} findings", flush=True)
            for rule in rules:
                seeds_by_rule[rule].append(seed)
    _summarise(tally, reached, rounds, seeds_by_rule)
    return bool(seeds_by_rule)


if __name__ == "__main__":
    sys.exit(main())
