"""`hedgerow dev` with a control plane of its own."""

import re
import signal
from ipaddress import ip_address
from pathlib import Path

import psutil

from bench.harness.process import alive
from tests.support.demo import REFUSED, dev, failed, paste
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

        results = paste(output.read_text(), tmp_path)

        def printed(words):
            """Give the output of the one command that has these words."""
            (result,) = [each for each in results if words in each.args]
            return result.stderr if words in REFUSED else result.stdout

        assert failed(results) == list(REFUSED)
        inherited = printed("get roles,rolebindings")
        for name in ("on-call", "payments-admins", "artifact-store", "only-from-acme"):
            assert re.search(rf"/{name} .* (acme|payments)$", inherited, re.MULTILINE)
        assert printed("get namespace checkout").split()[-1] == "payments"
        assert 'admission webhook "objects.hnc.x-k8s.io" denied' in printed("patch networkpolicy")
        assert re.search(r"^team +payments .* 1500m +\*$", printed("hns hrq"), re.MULTILINE)
        assert all(word in printed("run app") for word in ("denied the request", "team", "payments", "2500m"))
        assert 'the name "indexer" does not match "search-[a-z]+"' in printed("create indexer")
        assert re.search(r"search-preview +set aside, \w+ left", printed("tree search"))
        assert printed("hns restore").startswith('Restored subnamespace "search-preview"')
        assert "Tokens: Audit" in printed("explain checkout")
        assert re.search(r"- acme-platform: .*; in place$", printed("explain checkout"), re.MULTILINE)
        assert re.search(r"^payments +old-deployer +Audit +Eligible ", printed("hns tokens"), re.MULTILINE)
        assert '"payments"' in printed("get configmap about")
        assert re.search(r"^User/payments-lead .* ancestor payments$", printed("who-can"), re.MULTILINE)
        assert '"name":"payments-prod"' in (tmp_path / "report.html").read_text()
        assert "True" in printed("get shares")
        assert printed("hns proxy") == "namespace/sandbox created\n"
        assert re.search(r"^(?=.*Created)(?=.*checkout).*payments-lead", printed("hns history"), re.MULTILINE)
        assert printed("tree -A").startswith("payments\n├── [s] checkout\n")
        assert "search" not in printed("tree -A")
        pods = printed("hns get pods").splitlines()[1:]
        assert [line.split()[0] for line in pods] == ["payments-prod", "payments-staging"]
        assert 'is a copy of the one in "acme"' in printed("explain secret/")
        assert 'User "payments-lead" loses ClusterRole "admin" in "payments-prod"' in printed("--dry-run")
        assert '"checkout" is a subnamespace of "payments-staging"' in printed("move checkout")
        assert 'the protected "checkout"' in printed("--allowCascadingDeletion")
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
