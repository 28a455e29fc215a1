"""Plays one seed: rounds of interleaved moves, each followed by an inspection.

A site gives `operator` (a client), `now`, `sleep`, `disturb` (which restarts a process), `recover`, `log`, and four
lengths of time: `tick` between two looks, `quiet` without a write before an inspection, `patience` for a finding, and
`beat`, the unit of lifetimes.
"""

import random
import time
from collections import Counter
from contextlib import suppress

from tests.support.api import Refused
from tests.support.kinds import ANCHOR, NAMESPACE
from tests.support.tenants import moves
from tests.support.tenants.features.feature_list import FEATURES
from tests.support.tenants.features.judge import Deed
from tests.support.tenants.hand import Hand, NoChance
from tests.support.tenants.invariants import READ, Inspection
from tests.support.tenants.reference import Reference
from tests.support.tenants.terms import NEIGHBOUR, OPERATOR, Finding, Request

ROUNDS = 8
_MOVES_PER_ROUND = 10  # And one of each feature's.
_WAIT_SECONDS = 12  # For what a move is waiting for, which may never come. Kubernetes takes 5 over a namespace.


class Game:
    def __init__(self, seed, setting):
        self.seed = seed
        self.setting = setting
        self.site = self.reference = None
        self.judges = []
        self.steps = []
        self.findings = {}  # Each with the number of steps that led to it.
        self.tally = Counter()  # By role, verb, kind and whether it was admitted.
        self.reached = Counter()  # What the judges saw happen, without which their checks would be idle.
        self.rounds = 0
        self._random = random.Random(seed)

    def play(self, site, rounds=ROUNDS):
        self.site, self.reference = site, Reference(site.operator, self.setting)
        self.judges = [feature.judge(self) for feature in FEATURES]
        self.reference.on_observed = self._observed
        self._interleave([moves.opening])
        self._interleave([feature.opening for feature in FEATURES if feature.opening])
        self._inspect()
        for _ in range(rounds):
            draws = [(moves.WEIGHTS, _MOVES_PER_ROUND), *((feature.moves, 1) for feature in FEATURES)]
            self._interleave([move for pool, k in draws for move in self._random.choices([*pool], pool.values(), k=k)])
            self._interleave([moves.visit_neighbour])
            self._inspect()
            self.rounds += 1
        if traceback := self._traceback():
            self.find(Finding("Hedgerow logged a traceback", traceback))
        return self

    def _traceback(self):
        return "".join(self.site.log().partition("Traceback")[1:])[:4000]

    def report(self):
        """Give the findings, and the steps up to the last of them."""
        steps = (f"{number:5} {step}" for number, step in enumerate(self.steps[: max(self.findings.values())], 1))
        found = (f"after step {count}: {finding}" for finding, count in self.findings.items())
        return "\n".join([*steps, f"Seed {self.seed}, {self.setting}", *found])

    def _observed(self):
        for judge in self.judges:
            judge.observe()

    def note(self, text):
        self.steps.append(f"-- {text}")

    def send(self, user, verb, kind, name, namespace="", **fields):
        """Make a request, and say whether it was admitted."""
        request, reference = Request(user, verb, kind, name, namespace, fields), self.reference
        reference.observe()
        administered = reference.administered(request)
        old = self.site.operator.find(kind, name, namespace) if verb != "create" else None
        began, foreseen = time.time(), [judge.foresee(request) for judge in self.judges]
        client = self.site.operator if user == OPERATOR else self.site.operator.as_user(user)
        try:
            new = self._deliver(client, request)
        except AssertionError as error:  # A bug in Hedgerow, whose log goes with the site.
            error.add_note(self._traceback())
            raise
        except Refused as error:
            self.steps.append(f"{request} -> {error.code} {error.message[-220:]}")
            self._count(request, admitted=False)
            if error.code == 500:
                self.find(Finding(f"a 500 for {verb} {kind.kind}", error.message))
            elif user == NEIGHBOUR:
                self.find(Finding(f"neighbours: another tree's request got {error.code}", error.message))
            return False
        self.steps.append(f"{request} -> ok{', with a warning' if client.warnings else ''}")
        self._count(request, admitted=True)
        deed = Deed(request, old, None if verb == "delete" else new, began, administered)
        for judge, facts in zip(self.judges, foreseen, strict=True):
            judge.hear(deed, facts)
        reference.admitted(request, old, deed.new, client.warnings, administered)
        for judge, facts in zip(self.judges, foreseen, strict=True):
            judge.admitted(deed, facts)
        self._collect()
        return True

    def _deliver(self, client, request):
        deadline = self.site.now() + self.site.patience
        while True:
            client.warnings.clear()
            try:
                return getattr(client, request.verb)(request.kind, request.name, request.namespace, **request.fields)
            except Refused as error:
                # A replica that is down or starved gives no verdict, and nothing was stored.
                no_verdict = error.code == 503 or "failed calling webhook" in error.message
                if not no_verdict or self.site.now() > deadline:
                    raise
            self.site.sleep(self.site.tick)

    def _count(self, request, *, admitted):
        self.tally["operator" if request.user == OPERATOR else "tenant", request.verb, request.kind.kind, admitted] += 1

    def find(self, finding):
        self.findings.setdefault(finding, len(self.steps))

    def _collect(self):
        while self.reference.findings:
            self.find(self.reference.findings.pop(0))

    def _interleave(self, chosen):
        """A move is a generator. It yields between requests: nothing, or a test of what it would like to wait for."""
        running = {move(Hand(self, random.Random(self._random.random()))): (None, 0) for move in chosen}
        order = random.Random(self._random.random())  # Timing decides how often this one is asked.
        while running:
            self.reference.observe()
            waiting = order.sample(list(running), len(running))
            if not (move := next((each for each in waiting if self._is_due(*running[each])), None)):
                self.site.sleep(self.site.tick)
                continue
            try:
                running[move] = next(move), self.site.now() + _WAIT_SECONDS
            except (StopIteration, NoChance):
                del running[move]

    def _is_due(self, test, deadline):
        with suppress(Refused):
            return not test or self.site.now() > deadline or test()
        return True

    def _await_rest(self):
        deadline, before = self.site.now() + self.site.patience, None
        while self.site.now() < deadline:
            items = (item for kind in (NAMESPACE, ANCHOR, *READ) for item in self.site.operator.list(kind))
            if before == (before := {item["metadata"]["resourceVersion"] for item in items}):
                return
            self.site.sleep(self.site.quiet)

    def _inspect(self):
        self.site.recover()
        self._await_rest()
        deadline, lasting = self.site.now() + self.site.patience, None
        while True:
            self.reference.observe()
            inspection = Inspection(self.reference)
            found = [*inspection.findings, *(finding for judge in self.judges for finding in judge.inspect())]
            news = [finding for finding in found if finding not in self.findings]
            # What has only just appeared gets another look, even at the deadline.
            if not news or (self.site.now() > deadline and lasting == news):
                break
            lasting = news
            self.site.sleep(self.site.patience / 10)
        inspection.accept()
        for judge in self.judges:
            judge.rest()
        self.reference.calm = not inspection.findings
        self.note("at rest")
        self._collect()
        for finding in news:
            self.find(finding)
