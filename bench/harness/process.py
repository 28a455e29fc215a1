"""`hedgerow dev --kubeconfig FILE --empty` as a subprocess, which cannot outlive its parent."""

import re
import signal
import subprocess
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol, Self

import httpx
import psutil

from bench.harness.polling import wait_until
from cli.dev.processes.children import Children

SCRIPTS = Path(sysconfig.get_path("scripts"))
READY = "Hedgerow is ready"
_NEWS = re.compile(r"^(controller|webhook \d+) (?:is running as process (\d+)|(is ready|is not ready|stopped))", re.M)


class Route(Protocol):
    """Another way to the API server, such as a proxy."""

    kubeconfig: Path


def alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Hedgerow:
    """Every start uses the `usual_flags`, plus those that it is given."""

    def __init__(self, kubeconfig: Path, usual_flags: Sequence[str] = (), children: type[Children] = Children) -> None:
        self._kubeconfig = kubeconfig
        self._usual_flags = usual_flags
        self._children = children()
        self._log = self._children.folder / "hedgerow.log"
        self._log.touch()
        self._child: subprocess.Popen[bytes] | None = None
        self._started_at = 0
        self.is_usual = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._children.close()

    @property
    def _process(self) -> subprocess.Popen[bytes]:
        assert self._child, "Hedgerow has not been started"
        return self._child

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def log(self) -> str:
        """All output, across restarts, since `clear_log`."""
        return self._log.read_text(errors="replace")

    def pids(self, *, ready: bool = False) -> dict[str, int]:
        """After a start with `--replicas`, give {"webhook 1": pid, ..., "controller": pid}: all, or those `ready`.

        One that has died is missing until it has been started again.
        """
        pids, states = {}, {}
        for name, pid, state in _NEWS.findall(self.log[self._started_at :]):
            states[name] = state
            if pid:
                pids[name] = int(pid)
        return {
            name: pid
            for name, pid in pids.items()
            if (states[name] == "is ready" if ready else states[name] != "stopped")
        }

    def _replicas(self) -> list[psutil.Process]:
        children = psutil.Process(self.pid).children()
        return [child for child in children if child.pid in self.pids().values()]

    def clear_log(self) -> None:
        self._log.write_text("")
        self._started_at = 0

    def start(self, *flags: str, through: Route | None = None, wait: bool = True) -> None:
        """Start, `through` a Proxy if given, and wait until the forest is loaded and the webhooks are in force."""
        assert not self.running
        self.is_usual = not flags and not through
        self._started_at = len(self.log)
        kubeconfig = through.kubeconfig if through else self._kubeconfig
        arguments = ["dev", f"--kubeconfig={kubeconfig}", "--empty", *self._usual_flags, *flags]
        self._child = self._children.start([SCRIPTS / "hedgerow", *arguments], self._log)
        if wait:
            self.wait_until_ready()

    @property
    def ready(self) -> bool:
        return READY in self.log[self._started_at :]

    def wait_until_ready(self) -> None:
        wait_until("Hedgerow to be ready", lambda: self.ready or not self.running)
        assert self.running, f"Hedgerow stopped while starting:\n{self.log}"
        self._metrics_url = "".join(re.findall(r"^Metrics: (\S+)", self.log, re.M)[-1:])

    def metrics(self) -> str:
        return httpx.get(self._metrics_url, trust_env=False, timeout=30).text

    def wait_for_exit(self) -> int:
        return self._process.wait(timeout=60)

    def stop(self) -> int:
        """Send SIGTERM, and give the exit status. The webhook configurations stay in force."""
        self._process.terminate()
        return self.wait_for_exit()

    def kill(self) -> None:
        """Send SIGKILL, if it is running, and wait until its replicas have gone with it."""
        if self.running:
            replicas = self._replicas()
            self._process.kill()
            self._process.wait()
            wait_until("the replicas to end", lambda: not any(map(alive, replicas)))

    def restart(self, *flags: str, through: Route | None = None, wait: bool = True) -> None:
        """Kill and start."""
        self.kill()
        self.start(*flags, through=through, wait=wait)

    @contextmanager
    def stopped(self) -> Iterator[None]:
        """Be down for the length of the block, and start with the usual flags after it."""
        self.kill()
        yield
        self.start()

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Hang for the length of the block: connections are accepted and never answered."""
        processes = [psutil.Process(self.pid), *self._replicas()]
        _signal(processes, signal.SIGSTOP)
        try:
            yield
        finally:
            _signal(reversed(processes), signal.SIGCONT)


def _signal(processes: Iterable[psutil.Process], number: int) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
