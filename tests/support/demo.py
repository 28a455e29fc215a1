"""Run `hedgerow dev` as a newcomer does: with its own control plane, and then the commands that it prints."""

import subprocess
from contextlib import contextmanager

from bench.harness.process import READY, SCRIPTS
from cli.dev.processes.children import Children
from tests.support.waiting import eventually

# Words from each printed command that Hedgerow is meant to refuse.
REFUSED = ("patch networkpolicy", "run app", "create indexer", "--allowCascadingDeletion")


@contextmanager
def dev(*flags, scripts=SCRIPTS):
    """Start it in an empty folder, and once it is ready give the process and the file that holds its output."""
    with Children() as children:
        output = children.folder / "output"
        process = children.start([scripts / "hedgerow", "dev", *flags], output)
        eventually(lambda: READY in output.read_text() or process.poll() is not None, timeout=240)
        assert process.poll() is None, output.read_text()
        yield process, output


def paste(output, home):
    """Run each printed command in a shell that has only the system's PATH, and give the results."""
    export, *commands = [line for line in output.splitlines() if line.startswith(("  export ", "  kubectl "))]
    return [
        subprocess.run(
            f"{export}\n{command}",
            shell=True,
            cwd=home,
            env={"PATH": "/usr/bin:/bin", "HOME": str(home)},
            capture_output=True,
            text=True,
        )
        for command in commands
    ]


def failed(results):
    """Name each command that failed: by its words in REFUSED, or else in full and with its error."""
    failures = [each for each in results if each.returncode]
    return [next((words for words in REFUSED if words in each.args), each.args + each.stderr) for each in failures]
