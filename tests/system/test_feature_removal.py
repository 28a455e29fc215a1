"""Removing a feature's folders and its lines in the lists leaves a product that passes the core's tests.

Each test works on a copy of the tracked files, so `git add` a new feature before you run them.
"""

import os
import re
import shutil
import subprocess
import sysconfig
import tomllib
import venv
from importlib.util import cache_from_source
from pathlib import Path

import pytest
import yaml

from tests.support import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PACKAGES = PROJECT["tool"]["importlinter"]["root_packages"]
SOURCES = [path.relative_to(ROOT).as_posix() for package in PACKAGES for path in (ROOT / package).rglob("*.py")]
FEATURES = sorted({found[1] for path in SOURCES if (found := re.search(r"/features/([a-z]\w*)", path))})
LISTS = ("**/feature_list.py", "controller/manager.py", "webhook/app.py")
OTHER_FOLDERS = {"trust": ["certs/node_agent"]}

CORE_TESTS = (
    "tests/unit",
    "tests/cluster/copies/test_propagation.py",
    "-m=not all_features",
    "--ignore=tests/unit/features",
    "--ignore=tests/unit/shared/forest/test_properties.py",  # It is slow.
    # No list of features reaches what these test.
    "--ignore=tests/unit/shared/kube",
    "--ignore=tests/unit/test_warm.py",
)

IMPORT = """
import gc, importlib, sys
gc.disable()
for name in sys.argv[1:]:
    print(importlib.import_module(name).__file__)
"""


class Copy:
    """The product without some features, in a virtual environment from which the original cannot be imported."""

    def __init__(self, folder, without):
        self.root = folder / "source"
        self._venv = folder / "venv"
        tracked = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True).split("\0")
        kept = [name for name in tracked if not any(belongs_to(feature, name) for feature in without)]
        # The copies keep their times, so the bytecode serves for all but the lists.
        for name in (*kept, *map(cache_from_source, set(kept) & set(SOURCES))):
            if (ROOT / name).is_file():
                (self.root / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(ROOT / name, self.root / name)
        for path in (path for pattern in LISTS for path in self.root.glob(pattern)):
            lines = path.read_text().splitlines(keepends=True)
            path.write_text("".join(line for line in lines if not any(names(feature, line) for feature in without)))
        self._install()

    def _install(self):
        """PYTHONPATH would not do, since a child process with an environment of its own would run the original."""
        venv.create(self._venv, symlinks=True)
        # Python does not read the .pth files of a folder that is added this way, so the editable install stays out.
        paths = [str(self.root), sysconfig.get_path("purelib"), sysconfig.get_path("platlib")]
        (next(self._venv.glob("lib/*/site-packages")) / "copy.pth").write_text("\n".join(paths))
        for name, entry_point in PROJECT["project"]["scripts"].items():
            module, function = entry_point.split(":")
            script = self._venv / "bin" / name
            script.write_text(f"#!{self._venv}/bin/python\nimport sys, {module}\nsys.exit({module}.{function}())\n")
            script.chmod(0o755)

    def run(self, program, *arguments, cwd=None, **variables):
        dropped = "PYTHONPATH", "PYTHONDONTWRITEBYTECODE", "PYTEST_"
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(dropped)}
        environment = inherited | {"PATH": f"{self._venv}/bin{os.pathsep}{os.environ['PATH']}"} | variables
        command = [self._venv / "bin" / program, *arguments]
        done = subprocess.run(command, cwd=cwd or self._venv, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    def modules(self):
        """Give each module's file by its name, less the `__main__` ones, which would run."""
        files = (path for package in PACKAGES for path in (self.root / package).rglob("*.py"))
        return {
            ".".join(path.relative_to(self.root).with_suffix("").parts).removesuffix(".__init__"): path
            for path in files
            if path.stem != "__main__"
        }


def belongs_to(feature, file):
    folders = tuple(f"{folder}/" for folder in OTHER_FOLDERS.get(feature, ()))
    return bool(re.search(rf"/features/{feature}(/|\.py$)", file)) or file.startswith(folders)


def names(feature, line):
    return bool(re.search(rf"^from \S+\.features\.{feature}\b|  # {feature}$", line))


def check_imports_and_manifests(copy):
    modules = copy.modules()
    imported = copy.run("python", "-c", IMPORT, *modules).stdout.splitlines()
    assert list(map(Path, imported)) == list(modules.values())
    manifests = yaml.load_all(copy.run("hedgerow", "manifests").stdout, yaml.CSafeLoader)
    assert {"CustomResourceDefinition", "Deployment"} <= {item["kind"] for item in manifests}
    copy.run("hedgerow", "dev", "--help")  # It parses flags that the features declare.


@pytest.mark.parametrize("feature", FEATURES)
def test_without_one_feature_every_module_imports_and_the_manifests_render(feature, tmp_path):
    copy = Copy(tmp_path, without=[feature])
    left = {found[1] for name in copy.modules() if (found := re.search(r"\.features\.(\w+)", name))}
    assert left == set(FEATURES) - {feature}
    check_imports_and_manifests(copy)


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    assert FEATURES
    return Copy(tmp_path_factory.mktemp("core"), without=FEATURES)


@pytest.mark.parametrize("command", ["hedgerow", "kubectl-hns", "python -m cli"])
def test_a_command_runs_the_copy_and_not_the_original(core, command):
    loaded = core.run(*command.split(), "--help", PYTHONVERBOSE="1").stderr
    assert str(core.root / "cli") in loaded
    assert [package for package in PACKAGES if f"{ROOT / package}/" in loaded] == []


@pytest.mark.timeout(600)
def test_without_any_feature_the_core_passes_its_tests(core):
    check_imports_and_manifests(core)
    core.run("python", "-m", "pytest", "-q", f"--basetemp={core.root.parent / 'tests'}", *CORE_TESTS, cwd=core.root)
