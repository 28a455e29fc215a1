"""The manual's commands, run on the demo as a reader would paste them. tests/support/manual.py gives the notation.

All pages share one demo, so each must leave it as it found it. That is also what lets a reader take them in any order.
"""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.support import ROOT, manual
from tests.support.demo import dev
from tests.support.waiting import eventually

# These are about working on Hedgerow, and their commands build, test and measure it.
FOR_DEVELOPERS = {"docs/architecture.md", "docs/contributing.md", "docs/performance.md"}
PAGES = [page for page in manual.PAGES if manual.name_of(page) not in FOR_DEVELOPERS and manual.steps(page.read_text())]
# The README's first screen has no room for cleaning up.
CLEAN_UP = {"README.md": manual.Step(0, "kubectl hns delete checkout -n payments")}

KINDS = (
    "namespaces,hierarchyconfigurations,subnamespaceanchors,hncconfigurations,hrq,clusterpolicies,namespacepolicies,"
    "baselinebindings,certinjections,shares,namespaceprofiles,rolebindings,networkpolicies,resourcequotas,secrets,configmaps,pods"
)
OWN_NAMESPACES = ("hnc-system", "hedgerow-nodes", "kube-system")


class Demo:
    def __init__(self, output, folder):
        self.folder = folder
        self.exports = re.search(r"^  (export .*)", output.read_text(), re.MULTILINE)[1]
        self.log = Path(re.search(r"^Logging to (.*)", output.read_text(), re.MULTILINE)[1])

    def contents(self):
        """Give the labels and spec of each object that a page could have left behind or changed."""
        command = f"{self.exports}\n{shlex.join(['kubectl', 'get', KINDS, '--all-namespaces', '--output=json'])}"
        return {
            (item["kind"], metadata.get("namespace"), metadata["name"]): (metadata.get("labels"), item.get("spec"))
            for item in json.loads(subprocess.check_output(command, shell=True))["items"]
            if (metadata := item["metadata"]).get("namespace") not in OWN_NAMESPACES
        }

    def changes_since(self, before):
        now = self.contents()
        return {key: now.get(key, "gone") for key in now | before if now.get(key) != before.get(key)}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    (folder / "manifests").symlink_to(ROOT / "manifests")
    with dev() as (_, output):
        yield Demo(output, folder)


@pytest.mark.parametrize("page", PAGES, ids=manual.name_of)
def test_the_commands_do_what_the_page_shows(demo, page):
    name, before = manual.name_of(page), demo.contents()
    steps = manual.steps(page.read_text()) + ([CLEAN_UP[name]] if name in CLEAN_UP else [])
    # The steps after a failed one still run, so that the page cleans up for the next.
    failures = [f"{name}:{step.line}: {why}" for step in steps if (why := manual.run(step, demo.folder, demo.exports))]
    if failures:
        pytest.fail("\n\n".join(failures), pytrace=False)
    eventually(lambda: demo.changes_since(before), equals={}, timeout=60)
    assert "Traceback" not in demo.log.read_text()
