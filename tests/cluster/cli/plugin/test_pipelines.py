"""The flags of `create` and `delete` that pipelines need, and the question that they must never be asked."""

import os
import pty
import subprocess

from bench.harness.process import SCRIPTS
from tests.support.kinds import ANCHOR, CONFIG_MAP, HNC, SECRET
from tests.support.waiting import eventually


def on_terminal(cluster, *arguments, typed="", **variables):
    ours, theirs = pty.openpty()
    environment = {"PATH": os.environ["PATH"], "KUBECONFIG": str(cluster.plane.kubeconfig), "NO_COLOR": "1"} | variables
    with os.fdopen(ours, "r+b", buffering=0) as terminal, os.fdopen(theirs, "r+b", buffering=0) as device:
        terminal.write(typed.encode())
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), device)
        done = subprocess.run([SCRIPTS / "kubectl-hns", *arguments], env=environment, timeout=120, **streams)
        device.write(b"\0")
        shown = b""
        while not shown.endswith(b"\0"):
            shown += terminal.read(65536)
    return done.returncode, shown.decode()


def test_create_and_delete_can_be_repeated(cluster):
    p, c = cluster.namespace("p"), cluster.name("c")
    create = ("create", c, "-n", p, "--wait", "--if-not-exists", "--label", "managed.test/pr=7")
    cluster.hns(*create, "--annotation", "managed.test/url=a=b", "--annotation", f"{HNC}/deletion-policy=Delete")
    assert (cluster.labels(c)["managed.test/pr"], cluster.annotations(c)["managed.test/url"]) == ("7", "a=b")
    stored = cluster.get(ANCHOR, c, p)
    assert stored["metadata"]["annotations"][f"{HNC}/deletion-policy"] == "Delete"
    assert "already exists" in cluster.hns(*create).stdout
    assert cluster.get(ANCHOR, c, p) == stored
    assert "names are unique" in cluster.hns("create", c, "-n", c, "--if-not-exists", check=False).stderr
    assert "is not KEY=VALUE" in cluster.hns("create", c, "--label", "pr", check=False).stderr
    assert cluster.hns("delete", "absent", "-n", p, "--ignore-not-found").stdout == ""
    assert cluster.hns("delete", "absent", "-n", p, "-a", "--ignore-not-found").stdout == ""


def test_delete_asks_only_on_a_terminal_and_only_about_more_than_an_empty_namespace(cluster):
    p = cluster.namespace("p")
    cluster.create(SECRET, "inherited", p)
    cluster.tenant("editor", p, "edit")
    flags = ("-n", p, "--as", cluster.name("editor"))
    empty, full, piped, in_ci = (cluster.subnamespace(name, p) for name in ("empty", "full", "piped", "in-ci"))
    for name in (full, piped, in_ci):
        cluster.create(CONFIG_MAP, "data", name)
    code, shown = on_terminal(cluster, "delete", full, *flags, typed="\n")
    assert (code, f"{full}: ConfigMap (1)\r\n" in shown, "[y/N]" in shown) == (1, True, True), shown
    assert "deletionTimestamp" not in cluster.get(ANCHOR, full, p)["metadata"]
    assert on_terminal(cluster, "delete", full, *flags, typed="y\n")[0] == 0
    assert on_terminal(cluster, "delete", empty, *flags, typed="n\n")[0] == 0
    assert on_terminal(cluster, "delete", in_ci, *flags, typed="n\n", CI="true")[0] == 0
    assert cluster.hns("delete", piped, *flags).stderr == ""
    eventually(lambda: all(map(cluster.is_going, (empty, full, piped, in_ci))))
