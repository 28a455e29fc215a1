"""What other platforms do to an installation, imitated on a real control plane."""

import asyncio
import json
import shlex

import pytest

from bench.harness.process import SCRIPTS
from cli.install.apply.rollout import apply_all
from shared.kube.auth.connection import connect
from shared.kube.client import Client
from tests.support import windows
from tests.support.api import Refused
from tests.support.kinds import CONFIG_MAP, NAMESPACE, VALIDATING, WEBHOOK_CONFIGURATIONS
from tests.support.waiting import eventually

NAME = WEBHOOK_CONFIGURATIONS[VALIDATING]
AKS_TERM = {"key": "control-plane", "operator": "NotIn", "values": ["true"]}


def selectors(cluster):
    return [hook["namespaceSelector"] for hook in cluster.get(VALIDATING, NAME)["webhooks"]]


def edit(cluster, chosen):
    hooks = cluster.get(VALIDATING, NAME)["webhooks"]
    cluster.patch(VALIDATING, NAME, webhooks=[h | {"namespaceSelector": s} for h, s in zip(hooks, chosen, strict=True)])


@pytest.fixture
def edited_by_aks(cluster):
    """Give the configuration as it was before."""
    before, usual = cluster.get(VALIDATING, NAME), selectors(cluster)
    edit(cluster, [{"matchExpressions": [*each.get("matchExpressions", ()), AKS_TERM]} for each in usual])
    yield before
    edit(cluster, usual)


def test_doctor_sees_the_terms_that_aks_adds_and_its_command_removes_them(cluster, edited_by_aks):
    def delete_copy():
        return cluster.delete(CONFIG_MAP, "key", child, dry_run=True)

    def is_refused():
        try:
            delete_copy()
        except Refused as error:
            return "inherited" in str(error)
        return False

    parent = cluster.namespace("parent")
    cluster.create(CONFIG_MAP, "key", parent)
    child = cluster.namespace("child", parent)
    cluster.wait_for_copy(CONFIG_MAP, "key", child)
    cluster.patch(NAMESPACE, child, labels={"control-plane": "true"})
    eventually(delete_copy)

    report = json.loads(cluster._run([SCRIPTS / "hedgerow", "doctor", "-o", "json"], False, None).stdout)
    ((finding,),) = (check["findings"] for check in report["checks"] if check["name"] == "webhooks")
    assert (finding["reason"], "control-plane NotIn true" in finding["problem"]) == ("SelectorNarrowed", True)
    for command in finding["command"].split(" && "):
        cluster.kubectl(*shlex.split(command)[1:])
    eventually(is_refused)


def test_installing_again_removes_them_and_then_writes_nothing(cluster, edited_by_aks):
    async def install():
        async with Client(await connect(cluster.plane.kubeconfig)) as client:
            await apply_all(client, [edited_by_aks | {"metadata": {"name": NAME}}])
        return cluster.get(VALIDATING, NAME)

    first = asyncio.run(install())
    assert first["webhooks"] == edited_by_aks["webhooks"]
    assert asyncio.run(install()) == first


def test_the_plugin_works_without_unix_modules_and_signals(cluster):
    def hns(*arguments):
        result = windows.run("cli.plugin.main:main", *arguments, KUBECONFIG=str(cluster.plane.kubeconfig))
        assert (result.returncode, "Traceback" in result.stderr) == (0, False), result.stderr
        return result.stdout

    parent = cluster.namespace("parent")
    child = cluster.subnamespace("child", parent)
    cluster.subnamespace("leaf", child)
    assert f"└── [s] {child}" in hns("tree", parent)
    hns("delete", child, "-n", parent, "-a")  # This one puts off signals.
    cluster.wait_until_gone(NAMESPACE, child)
