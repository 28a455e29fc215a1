"""Random operations on trees, policies, profiles and shares, beside a mutating webhook, while all else goes wrong.

Processes are killed and frozen, their clocks jump, the API server restarts, watches break and etcd is restored.

A seed fixes the operations and the faults, though not how they interleave. `make chaos` runs it at length, with leader
election, for whose 15 s after each kill the short run has no time.

Odd seeds have so many namespaces that admission proves its caches current. It still reads live, as it always does with
even ones, whenever a fault keeps a marker from it.
"""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import etcd
from tests.support.chaos.deadlines import Deadlines
from tests.support.chaos.driver import PatientDriver
from tests.support.chaos.faults import Saboteur, clock_environment
from tests.support.chaos.neighbour import neighbour
from tests.support.chaos.pressure import Pressure
from tests.support.chaos.rest import wait_for_rest
from tests.support.markers import crowd
from tests.support.proxy import Proxy

IS_LONG = "CHAOS_ROUNDS" in os.environ
ROUNDS = int(os.environ.get("CHAOS_ROUNDS", "1"))
SEEDS = [int(seed) for seed in os.environ.get("CHAOS_SEEDS", "1").split()]


def furnish(driver):
    for operation, times in (
        (driver.add_root, 4),
        (driver.add_subnamespace, 8),
        (driver.write_source, 16),
        (driver.recolour, 4),
        (driver.set_quota, 3),
        (driver.set_policy, 4),
        (driver.set_baseline, 2),
        (driver.add_token, 6),
        *driver.feature_weights.items(),
    ):
        for _ in range(times):
            driver.step(operation)
    driver.settle()


def work_through_faults(driver, pressure, deadlines, saboteur):
    with ThreadPoolExecutor(3) as pool:
        faults, steps = pool.submit(saboteur.wreak), 0
        pushing = pool.submit(pressure.push_until, faults.done)
        timing = pool.submit(deadlines.work_until, faults.done)
        while not faults.done() or steps < 30:
            driver.step()
            steps += 1
            time.sleep(0.1)
        faults.result()
        pushing.result()
        timing.result()
    saboteur.replace_slow_controller()


@pytest.mark.timeout(0 if IS_LONG else 1200)
@pytest.mark.parametrize("seed", SEEDS)
def test_the_cluster_equals_the_reference_after_chaos_and_comes_to_rest(private_cluster, seed, tmp_path, monkeypatch):
    cluster = private_cluster
    for name, value in clock_environment(tmp_path).items():
        monkeypatch.setenv(name, value)
    if is_crowded := seed % 2 == 1:
        crowd(cluster, "idle")  # Without the test's prefix, so the reference does not see them.
    with Proxy(cluster.plane) as proxy, neighbour(cluster):
        pressure, deadlines, driver = Pressure(cluster), Deadlines(cluster), PatientDriver(cluster, seed)
        furnish(driver)
        cluster.hedgerow.restart("--replicas=2", f"--enable-leader-election={IS_LONG}", through=proxy)
        saboteur = Saboteur(cluster, proxy, seed, longest_freeze=20 if IS_LONG else 2)

        def check_rest():
            wait_for_rest(cluster)
            if is_crowded:
                pressure.check_markers()

        for number in range(ROUNDS):
            deadlines.plant()
            # Every other round is kept, so that a long run gets somewhere.
            backup = number % 2 == 0 and (etcd.snapshot(cluster.plane), driver.remember())
            driver.settle()
            pressure.make_room()
            work_through_faults(driver, pressure, deadlines, saboteur)
            driver.settle()
            deadlines.check()
            pressure.fill()
            check_rest()
            if backup:
                saved, recall = backup
                with cluster.hedgerow.frozen():  # Or the outage alone would make it list again.
                    etcd.restore(cluster.plane, saved)
                recall()
                for _ in range(10):
                    driver.step()
                driver.settle()
                check_rest()
                deadlines.check_restored()
        cluster.hedgerow.kill()
    assert driver.compared.keys() == {"copy", "Profiles", "Shares"}
    assert driver.model.exposed
