"""The `hedgerow` program. Each command imports what it needs when chosen, which keeps help quick and servers small."""

import io
import sys
from collections.abc import Callable
from pkgutil import resolve_name
from typing import NamedTuple, NoReturn

from cli.feature_list import NODE_PROGRAMS, SERVERS
from cli.serve.imports import lasting_objects
from shared.api.names import quote


class _Command(NamedTuple):
    summary: str
    run: Callable[[list[str]], int]


def _lazy(summary: str, function: str) -> _Command:
    return _Command(summary, lambda arguments: resolve_name(function)(arguments))


def _server(name: str, summary: str, *implied: str) -> _Command:
    def run(arguments: list[str]) -> int:
        with lasting_objects():
            from cli.serve import flags

            parser = flags.manager_parser(f"hedgerow {name}")
            parser.description = summary + (f" Implies {' and '.join(implied)}." if implied else "")
            settings = flags.settings_from(flags.parse(parser, [*implied, *arguments]))

            from cli.serve.process import run_until_signalled

        return run_until_signalled(settings)

    return _Command(summary, run)


def _version(_: list[str]) -> int:
    from importlib.metadata import version

    print(f"hedgerow {version('hedgerow')}")
    return 0


_COMMANDS = {
    "dev": _lazy("Try Hedgerow on a local control plane, with a demo organisation.", "cli.dev.command:main"),
    "run": _server("run", "Serve admission and reconcile, in one process."),
    "webhook": _server("webhook", "Serve admission only.", "--webhooks-only"),
    "controller": _server("controller", "Reconcile only, under a Lease.", "--no-webhooks", "--enable-leader-election"),
    **{name: _lazy(*command) for name, command in SERVERS.items()},
    "manifests": _lazy("Print the installation as plain YAML.", "cli.install.command:manifests"),
    "install": _lazy(
        "Install or upgrade Hedgerow in a cluster, and wait until it works.", "cli.install.command:install"
    ),
    "uninstall": _lazy("Remove Hedgerow, and keep every namespace and copy.", "cli.install.command:uninstall"),
    "doctor": _lazy("Check an installation, and say how to fix each finding.", "cli.doctor.command:main"),
    **{name: _lazy(*command) for name, command in NODE_PROGRAMS.items()},
    "resource-list": _lazy("Serve the optional API that lists and watches a subtree.", "cli.serve.resource_list:main"),
    "migrate": _lazy("Take over from HNC, or show what that would change.", "cli.migrate.command:main"),
    "version": _Command("Print the version.", _version),
}


# The others serve, which takes Unix signals and uvloop.
_ON_WINDOWS = ("manifests", "install", "uninstall", "doctor", "migrate", "version")


def _run(name: str, arguments: list[str]) -> int:
    if sys.platform.startswith("win") and name not in _ON_WINDOWS:
        print(f"hedgerow {name}: this command does not run on Windows; use WSL or the image", file=sys.stderr)
        return 1
    return _COMMANDS[name].run(arguments)


def _usage() -> str:
    commands = "".join(f"  {name:<15}{command.summary}\n" for name, command in _COMMANDS.items())
    return (
        "Hedgerow gives Kubernetes namespaces a hierarchy.\n\n"
        f"usage: hedgerow COMMAND [flags]\n\n{commands}\n"
        "Run 'hedgerow COMMAND --help' to see a command's flags."
    )


def _dispatch(arguments: list[str]) -> int:
    match arguments:
        case [name, *rest] if name in _COMMANDS:
            return _run(name, rest)
        case ["help", name] if name in _COMMANDS:
            return _run(name, ["--help"])
        case ["--version" | "-version"]:
            return _version([])
        case [] | ["help" | "-h" | "-help" | "--help", *_]:
            print(_usage())
            return 0
        case _:
            print(f"hedgerow: unknown command {quote(arguments[0])}\n\n{_usage()}", file=sys.stderr)
            return 2


def main() -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # YAML and JSON are UTF-8, whatever the code page is.
    try:
        sys.exit(_dispatch(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
