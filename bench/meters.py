"""What the scenarios measure with: CPU, memory, write counts, and a wait for quiet."""

import asyncio
import re
import time
from collections import Counter
from collections.abc import Awaitable
from pathlib import Path

import psutil

from bench.bare import Bare

_REQUEST_COUNT = re.compile(r"^apiserver_request_total\{(.*)\} (\S+)$", re.M)
# These store nothing, or are the control plane's own heartbeat.
_NOT_A_WRITE = re.compile(r'dry_run="All"|resource="\w*reviews"|resource="leases"|subresource="token"')
_FAILED_CALLS = re.compile(
    r"^apiserver_admission_webhook_(?:fail_open_count\{.*|rejection_count\{.*calling_webhook_error.*) (\S+)$", re.M
)


async def timed(work: Awaitable[object]) -> float:
    started = time.perf_counter()
    await work
    return time.perf_counter() - started


def cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system


def child_named(name: str) -> psutil.Process:
    return next(each for each in psutil.Process().children(recursive=True) if each.name() == name)


async def settle() -> None:
    """Wait until our child processes have finished their own work, so that it is not timed."""
    processes = psutil.Process().children(recursive=True)
    while True:
        before = sum(map(cpu_seconds, processes))
        await asyncio.sleep(1)
        if sum(map(cpu_seconds, processes)) - before < 0.2:
            return


def peak_megabytes(pid: int) -> float:
    kibibytes = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]
    return int(kibibytes) * 1024 / 1e6


async def count_writes(bare: Bare) -> Counter[str]:
    """Count the API server's write requests, failed ones too, but not dry runs, reviews, tokens or Leases."""
    counts = await count_requests(bare, "POST|PUT|PATCH|APPLY|DELETE")
    return Counter({key: count for key, count in counts.items() if not _NOT_A_WRITE.search(key)})


async def count_requests(bare: Bare, verbs: str) -> Counter[str]:
    counts = _REQUEST_COUNT.findall(await _server_metrics(bare))
    return Counter({key: int(float(count)) for key, count in counts if re.search(f'verb="(?:{verbs})"', key)})


async def count_failed_calls(bare: Bare) -> int:
    """Count the webhook calls that failed or timed out, those that the API server then ignored included."""
    return sum(int(float(count)) for count in _FAILED_CALLS.findall(await _server_metrics(bare)))


async def _server_metrics(bare: Bare) -> str:
    return (await bare.call("GET", "/metrics")).decode()
