"""Other people's programs that tests and benchmarks run. Each is fetched once into the user's cache folder."""

import fcntl
import hashlib
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from cli.dev.cluster.binaries import cache_folder

# Ubuntu's updates can bring a new major version, and the tests write containerd's settings for version 1.
_PINS = "Package: containerd\nPin: version 1.*\nPin-Priority: 990\n"


def from_conda(spec: str, program: str) -> Path:
    """Give the path of a program from conda-forge, as in `from_conda("kubernetes-helm=4", "helm")`."""
    return (
        once(spec, lambda folder: _run(sys.executable, "-m", "cli.dev.cluster.fetch", folder, spec)) / "bin" / program
    )


def from_debian(package: str, program: str) -> Path:
    """Unpack the package rather than install it, which would start a system service. Without apt, look on PATH."""
    if not shutil.which("apt-get"):
        found = shutil.which(program)
        assert found, f"put {program} on PATH; Debian has it in the package {package}"
        return Path(found)

    def unpack(folder: Path) -> None:
        with _apt(folder) as (apt, downloads):
            _run(*apt, "download", package, cwd=downloads)
            _run("dpkg", "--extract", *downloads.glob("*.deb"), folder)

    return once(package, unpack) / "usr" / "bin" / program


def debian_root(name: str, *packages: str, whole: bool = True) -> Path:
    """Give a root filesystem of these packages and all that they depend on. Their install scripts are not run.

    Unless it is to be `whole`, it has only what this machine lacks.
    """

    def unpack(folder: Path) -> None:
        for merged in ("bin", "lib", "lib64", "sbin"):
            (folder / "root" / "usr" / merged).mkdir(parents=True)
            (folder / "root" / merged).symlink_to(f"usr/{merged}")
        with _apt(folder) as (apt, downloads):
            (nothing_installed := downloads / "status").touch()
            state = f"--option=Dir::State::Status={nothing_installed}" if whole else "--reinstall"
            options = state, "--option=Debug::NoLocking=true", "--no-install-recommends", "--download-only"
            _run(*apt, *options, "--yes", "install", *packages)
            for package in downloads.glob("archives/*.deb"):
                script = 'dpkg-deb --fsys-tarfile "$0" | tar --extract --keep-directory-symlink'
                _run("bash", "-o", "pipefail", "-c", script, package, cwd=folder / "root")

    return once(f"{name}-{fingerprint(*packages)}", unpack) / "root"


@contextmanager
def _apt(folder: Path) -> Iterator[tuple[list[str], Path]]:
    """Give a command that uses the machine's sources but none of its state, and the folder that it downloads to."""
    downloads = folder / "lists"
    for part in ("partial", "archives/partial"):
        (downloads / part).mkdir(parents=True)
    (pins := downloads.parent / "pins").write_text(_PINS)
    places = f"Dir::State::Lists={downloads}", f"Dir::Cache={downloads}", f"Dir::Etc::Preferences={pins}"
    apt = ["apt-get", *(f"--option={setting}" for setting in (*places, "Acquire::Retries=3"))]
    _run(*apt, "update")
    yield apt, downloads
    shutil.rmtree(downloads)


def from_pypi(requirement: str, program: str) -> Path:
    """Give it an environment of its own, so that its files cannot clash with those of Hedgerow's dependencies."""

    def install(folder: Path) -> None:
        _run(sys.executable, "-m", "venv", folder)
        _run(folder / "bin" / "pip", "install", requirement)

    return once(requirement, install) / "bin" / program


def fingerprint(*inputs: str) -> str:
    """Give a part of a folder's name that changes with what went into it."""
    return hashlib.sha256("\n".join(inputs).encode()).hexdigest()[:12]


def once(name: str, fill: Callable[[Path], None]) -> Path:
    """Give a folder in the cache, filled by the first process that asks for it."""
    folder = cache_folder() / "programs" / name.replace("==", "-").replace("=", "-")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (folder.parent / f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            (folder / "complete").touch()
    return folder


def _run(*command: str | Path, cwd: Path | None = None) -> None:
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, f"could not fetch a program:\n{done.stdout}{done.stderr}"
