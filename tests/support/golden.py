"""Hedgerow's interface as text. `make golden` saves it in tests/golden/, so a change to it shows in a review."""

import contextlib
import io
import os
import pkgutil
import re
from importlib import import_module
from pathlib import Path

from prometheus_client import REGISTRY
from prometheus_client.metrics import MetricWrapperBase

from bench.harness.process import SCRIPTS
from cli.plugin.commands import hns
from cli.plugin.main import run as run_plugin
from cli.serve.metrics import ProcessMetrics
from tests.support import ROOT
from tests.support.warm.processes import run

FOLDER = ROOT / "tests" / "golden"
_OPTIONAL = ("resourceList", "mesh.receiver", "certManager", "networkPolicy", "serviceMonitor", "prometheusRule")


def _hedgerow(*arguments):
    done = run([SCRIPTS / "hedgerow", *arguments], env=os.environ | {"COLUMNS": "120"}, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def _hedgerow_help():
    overview = _hedgerow("help")
    commands = [name for name in re.findall(r"^  (\S+)", overview, re.MULTILINE) if name != "version"]
    return overview + "".join(f"\n$ hedgerow {name} --help\n{_hedgerow(name, '--help')}" for name in commands)


def _plugin_help(command=hns, path=()):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        run_plugin([*path, "--help"])
    below = (_plugin_help(each, (*path, name)) for name, each in sorted(getattr(command, "commands", {}).items()))
    return "\n".join([f"$ {' '.join(['kubectl hns', *path])} --help\n{output.getvalue()}", *below])


def _metrics():
    for package in ("certs", "controller", "webhook"):
        for module in pkgutil.walk_packages([str(ROOT / package)], f"{package}."):
            import_module(module.name)
    declared = (each for each in REGISTRY._collector_to_names if isinstance(each, MetricWrapperBase))
    found = {each._name: (each._type, each._labelnames) for each in declared}
    # These are worked out when scraped, and an idle process has no series to show their labels.
    for family in ProcessMetrics().collect():
        found[family.name] = family.type, family._labelnames
    return "".join(f"{name}{{{','.join(labels)}}} {kind}\n" for name, (kind, labels) in sorted(found.items()))


RENDERERS = {
    "hedgerow-help.txt": _hedgerow_help,
    "plugin-help.txt": _plugin_help,
    "metrics.txt": _metrics,
    "manifests-default.yaml": lambda: _hedgerow("manifests"),
    "manifests-everything.yaml": lambda: _hedgerow("manifests", *(f"--set={each}.enabled=true" for each in _OPTIONAL)),
}

if __name__ == "__main__":
    for name, render in RENDERERS.items():
        Path(FOLDER, name).write_text(render())
