"""What the plugin does before it needs a cluster: flags, help, usage errors and exit codes."""

import os
import socket
import subprocess
import sys
from importlib.metadata import version

import click
import pytest

from cli.plugin.commands import hns
from cli.plugin.main import run
from cli.plugin.runtime.pflag import Duration, normalise


@pytest.fixture(autouse=True)
def no_cluster(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)


def every_command(command=hns, path=()):
    yield path, command
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from every_command(subcommand, (*path, name))


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("create c -n p", "create --namespace=p -- c"),
        ("create -np c", "create --namespace=p -- c"),
        ("create c -n=p", "create --namespace=p -- c"),
        ("--namespace p create c", "create --namespace=p -- c"),
        ("-n tree create tree", "create --namespace=tree -- tree"),
        ("--as u config --group g set-resource r", "config set-resource --as=u --group=g -- r"),
        ("--as-group a tree x --as-group=b", "tree --as-group=a --as-group=b -- x"),
        ("-p q set c", "set --parent=q -- c"),
        ("set c -ap q", "set --parent=q --allowCascadingDeletion -- c"),
        ("set c -apq", "set --parent=q --allowCascadingDeletion -- c"),
        ("set c --root=true", "set --root -- c"),
        ("-f set c", "set --forbidCascadingDeletion -- c"),
        ("set c --root=false", "set -- c"),
        ("set c -r=0 -a=T", "set --allowCascadingDeletion -- c"),
        ("set c --root -r=false", "set -- c"),
        ("set c --root false", "set --root -- c false"),
        ("set c --parent --root", "set --parent=--root -- c"),
        ("tree a -- -A", "tree -- a -A"),
        ("--token=a=b version", "version --token=a=b"),
    ],
)
def test_pflag_spellings(typed, expected):
    assert normalise(hns, typed.split()) == expected.split()


@pytest.mark.parametrize("top", hns.commands)
def test_no_spelling_is_both_a_switch_and_takes_a_value_within_one_command(top):
    options = [
        param
        for _, command in every_command(hns.commands[top])
        for param in command.params
        if isinstance(param, click.Option)
    ]
    switches, others = ({s for o in options if o.is_flag == kind for s in o.opts} for kind in (True, False))
    assert switches & others == set()


@pytest.mark.parametrize(("text", "seconds"), [("0", 0), ("45", 45), ("500ms", 0.5), ("1m30s", 90), (" 1.5h ", 5400)])
def test_durations(text, seconds):
    assert Duration().convert(text, None, None) == seconds


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["prune", "--hard"], "No such command 'prune'"),
        (["config", "prune"], "No such command 'prune'"),
        (["help", "prune"], 'no command "prune"'),
        (["tree"], "--all-namespaces"),
        (["tree", "-A=false"], "--all-namespaces"),
        (["tree", "a", "--tokn=s3cret"], "No such option '--tokn'"),
        (["tree", "a", "--depth=-1"], "--depth"),
        (["tree", "a", "-n"], "-n needs a value"),
        (["tree", "\udcff"], "not valid UTF-8"),
        (["create"], "Missing argument"),
        (["create", "a", "b"], "unexpected extra argument"),
        (["create", "a", "--timeout", "5s"], "add --wait"),
        (["create", "a", "--wait", "--timeout", "soon"], "not a duration"),
        (["create", "a", "--wait", "--timeout", "-1s"], "not a duration"),
        (["delete", "", "-n", "p"], "it is empty"),
        (["describe", " "], "it is empty"),
        (["set", "a", "--root", "--parent", "b"], "contradict"),
        (["set", "a", "-af"], "contradict"),
        (["set", "a", "--root=maybe"], "true or false"),
        (["config", "delete-type"], "--resource"),
        (["completion", "csh"], "csh"),
        (["describe", "a"], "found no kubeconfig"),
    ],
)
def test_errors_exit_1_and_go_to_standard_error(capsys, arguments, cause):
    assert run(arguments) == 1
    output, errors = capsys.readouterr()
    assert output == ""
    assert cause in errors
    assert "s3cret" not in errors


@pytest.mark.parametrize("typed", ["version", "--version", "-n x version --kubeconfig absent"])
def test_version(capsys, typed):
    assert run(typed.split()) == 0
    assert capsys.readouterr() == (f"kubectl-hns version {version('hedgerow')}\n", "")


@pytest.mark.parametrize("path", [path for path, _ in every_command()], ids=" ".join)
def test_every_command_has_help_and_the_connection_flags(capsys, path):
    pages = set()
    for arguments in ([*path, "--help"], ["-h", *path], ["help", *path]):
        assert run(arguments) == 0
        pages.add(capsys.readouterr().out)
    (page,) = pages
    assert page.startswith(" ".join(["Usage: kubectl-hns", *path]))
    for flag in ("--kubeconfig", "--context", "--server", "--token", "--as ", "--as-group", "-n, --namespace"):
        assert flag in page


@pytest.mark.parametrize(("arguments", "offered"), [([], "describe"), (["config"], "set-resource")])
def test_a_bare_group_prints_help_and_succeeds(capsys, arguments, offered):
    assert run(arguments) == 0
    assert offered in capsys.readouterr().out


def plugin(*arguments, environment=(), flags=(), **streams):
    command = [sys.executable, *flags, "-m", "cli.plugin", *arguments]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    return subprocess.run(command, env=os.environ | dict(environment), text=True, **streams)


@pytest.mark.parametrize("shell", ["bash", "fish", "powershell", "zsh"])
def test_completion_scripts(shell):
    result = plugin("completion", shell)
    assert result.returncode == 0
    assert f"{shell}_complete" in result.stdout


def test_completion_offers_subcommands():
    request = {"_KUBECTL_HNS_COMPLETE": "bash_complete", "COMP_WORDS": "kubectl-hns config de", "COMP_CWORD": "2"}
    assert plugin(environment=request).stdout.split() == ["plain,delete-type", "plain,describe"]


def test_a_broken_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    result = plugin("version", stdout=writer)
    os.close(writer)
    assert result.stderr == ""


def test_output_that_cannot_be_written_is_one_error():
    with open(os.devnull) as read_only:  # noqa: PTH123
        result = plugin("version", stdout=read_only, environment={"PYTHONUNBUFFERED": ""})
    assert (result.returncode, result.stderr) == (1, "Error: cannot write the output: Bad file descriptor\n")


def test_a_server_that_never_answers_is_given_up_on():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        server = f"http://127.0.0.1:{silent.getsockname()[1]}"
        result = plugin("describe", "a", "--server", server)
    cause = f"no answer from the API server at {server}: it timed out"
    assert (result.returncode, result.stderr) == (1, f'Error: cannot read namespace "a": {cause}\n')


@pytest.mark.parametrize(
    ("typed", "spared"),
    [
        ("--help", {"aiohttp", "asyncio", "yaml"}),
        *(
            (typed, {"aiohttp", "pydantic", "fastapi", "kubernetes", "cryptography", "rich"})
            for typed in ("tree a", "create a", "config describe", "hrq", "get pods")
        ),
    ],
)
def test_start_up_imports_only_what_it_needs(typed, spared):
    report = plugin(*typed.split(), flags=["-X", "importtime"]).stderr
    imported = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert "click" in imported
    assert imported & spared == set()
