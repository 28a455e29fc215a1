"""`hedgerow dev` with a control plane of its own."""

import re
import signal
from ipaddress import ip_address
from pathlib import Path

import psutil

from bench.harness.process import alive
from tests.support.demo import dev, paste
from tests.support.waiting import eventually

TREE = """
acme                          department  pods          ██░░░░░░░░░░░░░░  3/20      17 left
│                                         requests.cpu  ████████░░░░░░░░  5500m/10  4500m left
├── payments                  team        requests.cpu  ██████████░░░░░░  2500m/4   1500m left
│   ├── [s] payments-prod     uses pods: 1, requests.cpu: 2
│   └── [s] payments-staging  uses pods: 1, requests.cpu: 500m
└── search
    └── [s] search-prod       uses pods: 1, requests.cpu: 3
"""


def folder_of(output):
    return Path(re.search(r"KUBECONFIG=(\S+)", output.read_text())[1]).parent


def test_the_printed_commands_do_what_they_say(tmp_path):
    with dev() as (process, output):
        assert TREE in output.read_text()

        created, inherited, labelled, edit, limits, pod, explained, *rest = paste(output.read_text(), tmp_path)
        misnamed, _, _, _, set_aside, restored, *rest = rest
        tokens, readers, report, *_, own, pods, origin, plan, moved, _, deletion = rest

        assert created.returncode == 0, created.stderr
        assert "namespace/sandbox created\n" in [each.stdout for each in rest]
        for name in ("on-call", "payments-admins", "artifact-store", "only-from-acme"):
            assert re.search(rf"/{name} .* (acme|payments)$", inherited.stdout, re.MULTILINE)
        assert labelled.stdout.split()[-1] == "payments"
        assert edit.returncode == 1
        assert 'admission webhook "objects.hnc.x-k8s.io" denied' in edit.stderr
        assert re.search(r"^team +payments .* 1500m +\*$", limits.stdout, re.MULTILINE)
        assert pod.returncode == 1
        assert all(word in pod.stderr for word in ("denied the request", "team", "payments", "2500m"))
        assert 'the name "indexer" does not match "search-[a-z]+"' in misnamed.stderr
        assert re.search(r"search-preview +set aside, \w+ left", set_aside.stdout)
        assert restored.stdout.startswith('Restored subnamespace "search-preview"'), restored.stderr
        assert "Tokens: Audit" in explained.stdout
        assert re.search(r"- acme-platform: .*; in place$", explained.stdout, re.MULTILINE)
        assert re.search(r"^payments +old-deployer +Audit +Eligible ", tokens.stdout, re.MULTILINE)
        assert '"checkout" is a subnamespace of "payments-staging"' in moved.stdout, moved.stderr
        assert 'is a copy of the one in "acme"' in origin.stdout
        assert 'User "payments-lead" loses ClusterRole "admin" in "payments-prod"' in plan.stdout, plan.stderr
        assert 'the protected "checkout"' in deletion.stderr
        assert re.search(r"^User/payments-lead .* ancestor payments$", readers.stdout, re.MULTILINE)
        assert '"name":"payments-prod"' in (tmp_path / "report.html").read_text(), report.stderr
        assert own.stdout.startswith("payments\n├── [s] checkout\n")
        assert "search" not in own.stdout
        assert [line.split()[0] for line in pods.stdout.splitlines()[1:]] == ["payments-prod", "payments-staging"]
        assert "Traceback" not in (folder_of(output) / "hedgerow.log").read_text()

        children = psutil.Process(process.pid).children()
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
        assert not any(map(alive, children))
        assert not folder_of(output).exists()
        assert "Traceback" not in output.read_text()


def test_everything_is_on_loopback_and_nothing_survives_a_kill(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "would-fail-if-read"))
    with dev("--empty") as (process, output):
        parent = psutil.Process(process.pid)
        children = parent.children()
        assert {child.name() for child in children} > {"etcd", "kube-apiserver", "kube-controller-manager"}
        sockets = [connection for each in (parent, *children) for connection in each.net_connections()]
        assert sum(connection.status == psutil.CONN_LISTEN for connection in sockets) == 7
        assert all(ip_address(connection.laddr.ip).is_loopback for connection in sockets)

        process.kill()

        eventually(lambda: not any(map(alive, children)))
        assert not folder_of(output).exists()


def test_it_stops_and_says_so_when_a_server_dies():
    with dev("--empty") as (process, output):
        next(child for child in psutil.Process(process.pid).children() if child.name() == "etcd").kill()
        assert process.wait(60) == 1
        assert "hedgerow dev: etcd stopped" in output.read_text()
        assert "Traceback" not in output.read_text()
