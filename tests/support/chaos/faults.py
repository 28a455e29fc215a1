"""What the chaos test does to Hedgerow's processes, their clocks and their way to the API server."""

import os
import random
import signal
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.chaos.patience import PATIENCE_SECONDS
from tests.support.waiting import eventually

_SKEWS_SECONDS = (-3600, -300, -45, 45, 300, 3600)


def clock_environment(folder):
    """Give the variables under which a Saboteur can set the clock of each Python process."""
    return {"PYTHONPATH": str(Path(__file__).parent / "clock"), "CHAOS_CLOCKS": str(folder)}


class Saboteur:
    """Works on a Hedgerow that was started with `--replicas`, through the proxy, in a `clock_environment`."""

    def __init__(self, cluster, proxy, seed, longest_freeze):
        self._hedgerow = cluster.hedgerow
        self._plane = cluster.plane
        self._proxy = proxy
        self._random = random.Random(seed)
        self._longest_freeze = longest_freeze
        self._skews = {}  # By process id.

    def wreak(self):
        """Cause each sort of fault once, in a random order."""
        faults = [
            *((self.kill, role) for role in ("controller", "webhook")),
            *((self.freeze, role) for role in ("controller", "webhook")),
            *((self.refuse, code) for code in (429, 500)),
            *((self.lose_events, end) for end in (self._proxy.cut_watches, self._proxy.expire_watches)),
            *((self.skew, role) for role in ("controller", "webhook", "webhook")),
            (self.restart_api_server,),
        ]
        self._random.shuffle(faults)
        for fault, *arguments in faults:
            self._wait(0.2, 0.8)
            print("FAULT", fault.__name__, *(getattr(each, "__name__", each) for each in arguments))
            fault(*arguments)

    def kill(self, role):
        self._signal(self._victim(role), signal.SIGKILL)

    def freeze(self, role):
        victim = self._victim(role)
        self._signal(victim, signal.SIGSTOP)
        self._wait(1, self._longest_freeze)
        self._signal(victim, signal.SIGCONT)

    def skew(self, role):
        """The process keeps the wrong time for as long as it lives."""
        victim, clocks = str(self._victim(role)), Path(os.environ["CHAOS_CLOCKS"])
        self._skews[int(victim)] = self._random.choice(_SKEWS_SECONDS)
        (clocks / "next").write_text(str(self._skews[int(victim)]))
        order = (clocks / "next").rename(clocks / victim)
        eventually(lambda: not (order.exists() and psutil.pid_exists(int(victim))), timeout=PATIENCE_SECONDS)

    def replace_slow_controller(self):
        """A controller whose clock is behind puts off every expiry by as much, as it should."""
        if self._skews.get(victim := self._victim("controller"), 0) < 0:
            self._signal(victim, signal.SIGKILL)

    def refuse(self, code):
        with self._proxy.failing(self._random.choice(["", "^GET", "^(POST|PUT|PATCH|DELETE)", "^WATCH"]), code):
            self._proxy.cut_watches(self._kind())
            self._wait(0.5, 1.5)

    def lose_events(self, end):
        kind = self._kind()
        with self._proxy.holding(f"^WATCH .*{kind}"):
            self._wait(0.5, 2)
            end(kind)

    def restart_api_server(self):
        self._plane.stop_api_server()
        self._plane.start_api_server()

    def _kind(self):
        kinds = ["", "namespaces", "hierarchyconfigurations", "subnamespaceanchors", "configmaps", "secrets", "roles"]
        return self._random.choice(kinds)

    def _victim(self, role):
        name = role if role == "controller" else f"webhook {self._random.randint(1, 2)}"
        return eventually(lambda: self._hedgerow.pids()[name], timeout=PATIENCE_SECONDS)

    def _wait(self, least, most):
        time.sleep(self._random.uniform(least, most))

    @staticmethod
    def _signal(pid, number):
        with suppress(ProcessLookupError):
            os.kill(pid, number)
