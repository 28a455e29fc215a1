"""What a user gets from `pip install`, in a new virtual environment and away from the source tree."""

import shutil
import subprocess
import sys
import venv

import pytest

from tests.support import ROOT
from tests.support.demo import REFUSED, dev, failed, paste

PACKAGES = ("certs", "cli", "controller", "manifests", "resourcelist", "shared", "webhook")


def run(*command, cwd):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def wheel(source):
    run(sys.executable, "-m", "build", cwd=source)  # By way of the sdist, as a release is built.
    return next(source.glob("dist/*.whl"))


def git_url(source):
    run("git", "init", cwd=source)
    run("git", "add", ".", cwd=source)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.test", "-c", "commit.gpgsign=false")
    run("git", *author, "commit", "--message=Snapshot", cwd=source)
    return f"git+{source.as_uri()}"


def files(folder):
    """Give the contents of Hedgerow's packages, entry points and requirements, as installed there."""
    found = [path for package in PACKAGES for path in (folder / package).rglob("*") if path.is_file()]
    found += folder.glob("hedgerow-*.dist-info/entry_points.txt")
    found += folder.glob("hedgerow-*.dist-info/METADATA")
    return {path.relative_to(folder): path.read_bytes() for path in found}


@pytest.mark.timeout(900)
def test_a_wheel_and_a_git_url_install_the_same_programs_which_run_the_demo(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # Only what is used is compiled, and only once.
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "__pycache__", "dist"))
    environment = tmp_path / "environment"
    venv.create(environment, with_pip=True, symlinks=True)
    scripts = environment / "bin"
    install = scripts / "pip", "install", "--no-compile"
    run(*install, "--no-deps", "--target=from-git", git_url(source), cwd=tmp_path)
    run(*install, wheel(source), cwd=tmp_path)
    shutil.rmtree(source)
    assert files(tmp_path / "from-git") == files(next(environment.glob("lib/*/site-packages")))

    assert run(scripts / "kubectl-hns", "version", cwd=tmp_path).startswith("kubectl-hns version ")
    assert list(environment.glob("lib/*/site-packages/manifests/crds.yaml"))
    assert list(environment.glob("lib/*/site-packages/kubernetes"))  # Only the image leaves it out.
    with dev(scripts=scripts) as (_, output):
        assert failed(paste(output.read_text(), tmp_path)) == list(REFUSED)
    shutil.rmtree(environment)
