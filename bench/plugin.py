"""How long a simple plugin command takes, against `kubectl get namespaces` on the same small cluster."""

import os
import statistics
import subprocess
import sysconfig
import time

import uvloop

from bench.bare import bare_client
from bench.conditions import StrictHedgerow, control_plane
from bench.meters import settle
from bench.objects import config_map
from bench.trees import grow, propagate
from cli.dev.cluster.binaries import Binaries
from cli.dev.cluster.control_plane import ControlPlane

MOST_RATIO = 3.0
_AIOHTTP_SECONDS = 0.2  # What importing the HTTP library may add.
_BARE = "get namespaces"
_COMMANDS = (_BARE, "hns tree -A", "hns describe team-1", "hns get configmaps -A")


async def _plant_small_tree(plane: ControlPlane) -> None:
    async with bare_client(plane) as bare:
        await propagate(bare, "configmaps")
        await grow(bare, "team", 10)
        await bare.create_all([config_map("settings", "team")])
        await settle()


def measure(binaries: Binaries, rounds: int) -> int:
    seconds: dict[str, list[float]] = {command: [] for command in _COMMANDS}
    with control_plane(binaries) as plane, StrictHedgerow(plane) as hedgerow:
        hedgerow.start()
        uvloop.run(_plant_small_tree(plane))
        environment = os.environ | {
            "KUBECONFIG": str(plane.kubeconfig),
            "KUBECACHEDIR": str(plane.folder / "cache"),
            "PATH": sysconfig.get_path("scripts"),
            # An installed plugin has its bytecode, and kubectl its discovery. The first run makes both.
            "PYTHONDONTWRITEBYTECODE": "",
            "PYTHONPYCACHEPREFIX": str(plane.folder / "bytecode"),
        }
        for _ in range(1 + 5 * rounds):
            for command, taken in seconds.items():
                started = time.perf_counter()
                subprocess.run([binaries.kubectl, *command.split()], env=environment, capture_output=True, check=True)
                taken.append(time.perf_counter() - started)
    medians = {command: statistics.median(taken[1:]) for command, taken in seconds.items()}
    for command, median in medians.items():
        print(f"kubectl {command:<24}{median:>8.3f} s{median / medians[_BARE]:>8.2f}")
    met = max(medians.values()) <= MOST_RATIO * medians[_BARE] + _AIOHTTP_SECONDS
    print(f"\n{'Met' if met else 'Missed'}: each within {MOST_RATIO:g} times kubectl's own, plus {_AIOHTTP_SECONDS} s.")
    return 0 if met else 1
