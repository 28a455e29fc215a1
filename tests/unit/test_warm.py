"""A program that the tests start as a fork must behave as one that is started in the ordinary way."""

import os
import signal
import subprocess

import pytest

from bench.harness.process import SCRIPTS
from cli.dev.cluster.kubeconfig import write_kubeconfig
from cli.dev.cluster.ports import LOOPBACK, free_port
from tests.support.waiting import eventually
from tests.support.warm.processes import WarmChildren, run


@pytest.mark.parametrize("line", ["hedgerow manifests --values=-", "hedgerow nonsense", "kubectl-hns version"])
def test_the_output_and_the_status_are_the_same(line):
    program, *arguments = line.split()
    command, values = [SCRIPTS / program, *arguments], "namespace: elsewhere"
    forked = run(command, stdin=values, timeout=120)
    plain = subprocess.run(command, input=values, capture_output=True, text=True)
    assert (forked.returncode, forked.stdout, forked.stderr) == (plain.returncode, plain.stdout, plain.stderr)


def test_a_variable_that_python_reads_as_it_starts_takes_effect():
    result = run([SCRIPTS / "hedgerow", "version"], env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}, timeout=120)
    assert "import time" in result.stderr


def test_a_server_gets_its_variables_and_signals_and_does_not_outlive_its_owner(tmp_path):
    nobody = f"https://{LOOPBACK}:{free_port()}"
    kubeconfig = str(write_kubeconfig(tmp_path / "kubeconfig", {"server": nobody}, {"token": "none"}))
    command = [SCRIPTS / "hedgerow", "controller", "--metrics-addr=0", "--health-probe-bind-address=0"]
    logs = tmp_path / "stopped.log", tmp_path / "left.log"
    with WarmChildren() as children:
        stopped, left = (children.start(command, log, KUBECONFIG=kubeconfig) for log in logs)
        eventually(lambda: all("waiting for the API server" in log.read_text() for log in logs), timeout=120)
        stopped.terminate()
        assert stopped.wait(60) == 0
        with pytest.raises(subprocess.TimeoutExpired):
            left.wait(0.01)
    assert left.returncode == -signal.SIGKILL
