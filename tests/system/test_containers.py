"""The Compose file and the release workflow. Their commands run here, with no container engine.

test_real_node.py builds the Dockerfile.
"""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest
import yaml

from bench.harness.process import SCRIPTS
from bench.harness.programs import from_conda
from cli.dev.cluster.binaries import find_binaries
from cli.dev.cluster.ports import LOOPBACK, free_port
from cli.dev.processes.children import Children
from cli.install.values import VERSION
from tests.support import ROOT
from tests.support.helm import Helm
from tests.support.waiting import eventually, passes

WORKFLOW = ROOT / ".github" / "workflows" / "release.yml"

pytestmark = pytest.mark.timeout(900)


def run(*command, cwd=ROOT, check=True, **environment):
    result = subprocess.run(command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True)
    assert not (check and result.returncode), result.stdout + result.stderr
    return result


@pytest.fixture
def source(tmp_path):
    """A copy of the source, without the tests and the manual."""
    ignored = [line.removeprefix("**/") for line in (ROOT / ".dockerignore").read_text().split()]
    return shutil.copytree(ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(*ignored))


def test_composes_commands_bring_up_the_demo(tmp_path):
    ports = {name: str(free_port()) for name in ("API_PORT", "ETCD_PORT", "ETCD_PEER_PORT", "WEBHOOK_PORT")}
    compose = from_conda("docker-compose", "docker-compose")
    services = json.loads(run(compose, "config", "--format=json", API_BIND_ADDRESS=LOOPBACK, **ports).stdout)[
        "services"
    ]
    assert [port["host_ip"] for each in services.values() for port in each.get("ports", [])] == [LOOPBACK]
    binaries = find_binaries()
    programs = {program.name: program for program in binaries} | {"python": sys.executable}

    with Children() as children:
        running = {}

        def start(name):
            program, *arguments = (services[name].get("entrypoint") or []) + services[name]["command"]
            command = [programs[program], *(argument.replace("/project", str(tmp_path)) for argument in arguments)]
            running[name] = children.start(command, tmp_path / f"{name}.log")
            return running[name]

        def demo_has_ended():
            for name, process in list(running.items()):
                if name != "demo" and process.poll() and services[name].get("restart") == "on-failure":
                    start(name)
            assert running["demo"].poll() is not None

        assert start("prepare").wait() == 0, (tmp_path / "prepare.log").read_text()
        for name in services.keys() - {"prepare"}:
            start(name)
        eventually(passes(demo_has_ended), timeout=400)
        assert running["demo"].returncode == 0, (tmp_path / "demo.log").read_text()

        kubeconfig = f"--kubeconfig={tmp_path / 'compose.kubeconfig'}"
        run(SCRIPTS / "kubectl-hns", kubeconfig, "create", "checkout", "-n", "payments", "--wait", "--as=payments-lead")
        kubectl = (binaries.kubectl, kubeconfig, f"--cache-dir={tmp_path}")
        assert "inherited" in run(*kubectl, "delete", "networkpolicies", "--all", "-n", "checkout", check=False).stderr


def test_a_release_gives_a_wheel_a_chart_and_yaml_that_name_its_image(source, tmp_path):
    run(from_conda("actionlint", "actionlint"), *WORKFLOW.parent.iterdir())
    steps = yaml.safe_load(WORKFLOW.read_text())["jobs"]["publish"]["steps"]
    build = ("bash", "-e", "-c", next(step["run"] for step in steps if step.get("id") == "build"))
    environment = {
        "PATH": os.pathsep.join(
            [str(SCRIPTS), str(from_conda("kubernetes-helm=4", "helm").parent), os.environ["PATH"]]
        ),
        "REGISTRY": "images.example.test",
        "GITHUB_REPOSITORY": "Acme/Hedgerow",
        "GITHUB_ENV": str(tmp_path / "env"),
    }
    assert "pyproject.toml says" in run(*build, cwd=source, check=False, GITHUB_REF_NAME="v0", **environment).stderr

    run(*build, cwd=source, GITHUB_REF_NAME=f"v{VERSION}", **environment)

    image = f"images.example.test/acme/hedgerow:{VERSION}"
    assert image in Helm(3, tmp_path)("template", source / "chart" / f"hedgerow-{VERSION}.tgz").stdout
    assert image in (source / "dist" / "hedgerow.yaml").read_text()
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        assert b"images.example.test/acme/hedgerow" in wheel.read("manifests/chart/values.yaml")
