"""The commands that read the whole organisation, against `kubectl hns tree -A` on the same cluster.

They only read, so the objects are stored as Hedgerow would leave them, with no webhook or controller to wait for.
"""

import asyncio
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import uvloop

from bench.bare import Bare, Json, bare_client
from bench.conditions import control_plane
from bench.objects import HNC
from bench.report_page import page_figures
from bench.targets import Figure, ratio, report
from cli.dev.cluster.binaries import Binaries
from cli.dev.cluster.control_plane import ControlPlane
from cli.install.objects import crds
from shared.api import keys
from shared.api.resource import ANCHORS, HIERARCHIES, PODS, QUOTAS, RBAC_GROUP, RESOURCE_QUOTAS, ROLE_BINDINGS, Resource
from shared.kube.client import path_of

MOST_RATIO = 5
ROOT = "corp"
TREE = "tree -A"
# Each runs in a folder with the export as same.yaml, and as moved.yaml with one move and one new subnamespace.
COMMANDS = (
    "export",
    "diff -f same.yaml",
    "diff -f moved.yaml",
    "report -o html",
    "report -o csv",
    "report -o json",
)
EVERYWHERE = "diff -f everywhere.yaml"  # It changes a copy in every namespace, so its plan is as large as the cluster.
_HISTORIES = Resource(keys.POLICY_GROUP, keys.POLICY_VERSION, "namespacehistories", "NamespaceHistory")
_TEAM_SIZE = 5  # A team and its subnamespaces.
# The plugin, which then says how many requests it has made.
_COUNTING = """
import sys
from cli.plugin import main
from shared.kube.client import Client
send, run, sent = Client.send, main.run, []
Client.send = lambda *arguments, **options: sent.append(1) or send(*arguments, **options)
main.run = lambda arguments: (run(arguments), print(len(sent), file=sys.stderr, flush=True))[0]
main.main()
"""


def _object(
    kind: Resource, namespace: str, name: str, labels: Json | None = None, **fields: object
) -> tuple[str, Json]:
    return path_of(kind, namespace), kind.type_meta | {"metadata": {"name": name, "labels": labels}} | fields


def _namespace(lineage: list[str], children: list[str]) -> tuple[str, Json]:
    labels = {keys.tree_label(name): str(depth) for depth, name in enumerate(lineage)} | {keys.INCLUDED: "true"}
    labels |= {keys.HAS_CHILDREN: "true"} if children else {}
    annotations = {keys.SUBNAMESPACE_OF: lineage[1]} if lineage[1:] else {}
    return "/api/v1/namespaces", {"metadata": {"name": lineage[0], "labels": labels, "annotations": annotations}}


def _contents(lineage: list[str], children: list[str]) -> Iterator[tuple[str, Json]]:
    """The root and each team have a binding, which all below them have a copy of, and each team has a quota.

    Each namespace has its creation in its history.
    """
    name, parent = [*lineage, ""][:2]
    yield _object(HIERARCHIES, name, keys.HIERARCHY_NAME, spec={"parent": parent}, status={"children": children})
    if parent:
        yield _object(ANCHORS, parent, name, status={"status": "Ok"})
    for origin in lineage[-2:]:
        labels = {} if origin == name else {keys.INHERITED_FROM: origin, keys.APP_MANAGED_BY: keys.GROUP}
        role = {"apiGroup": RBAC_GROUP, "kind": "ClusterRole", "name": "admin"}
        subjects = [{"kind": "Group", "name": origin}]
        yield _object(ROLE_BINDINGS, name, f"{origin}-admins", labels, roleRef=role, subjects=subjects)
    created = {"id": name, "time": "2027-01-01T00:00:00Z", "action": "Created", "kind": "Namespace", "user": "argocd"}
    created_here = created | {"namespace": name, "name": name, "path": lineage[::-1], "after": {"parent": parent}}
    yield _object(_HISTORIES, name, "history", records=[created_here])
    if parent:
        limits = {"pods": "100", "requests.cpu": "20"}
        yield _object(
            RESOURCE_QUOTAS, name, keys.SINGLETON_QUOTA, {keys.GENERATED_QUOTA: "true"}, spec={"hard": limits}
        )
    if parent == ROOT:
        yield _object(QUOTAS, name, "budget", spec={"hard": {"pods": "100", "requests.cpu": "20"}})


def _pods(namespace: str) -> Iterator[tuple[str, Json]]:
    """Two are as a Deployment's, and one is as a Job's."""
    spec = {"containers": [{"name": "main", "image": "registry.test/idle", "resources": {"requests": {"cpu": "1m"}}}]}
    for name, label in (("web-1", "pod-template-hash"), ("web-2", "pod-template-hash"), ("backup", "job-name")):
        yield _object(PODS, namespace, name, {label: "abc"}, spec=spec)


async def _install(bare: Bare) -> None:
    await bare.create_all(("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", each) for each in crds())
    for each in crds():
        path = f"/apis/{each['spec']['group']}/{each['spec']['versions'][0]['name']}/{each['spec']['names']['plural']}"
        while await bare.status("GET", path) != 200:  # noqa: ASYNC110
            await asyncio.sleep(0.1)
    await bare.create_all([_namespace([ROOT], ["a team"])])
    await bare.create_all(_contents([ROOT], []))


async def _add_teams(plane: ControlPlane, first: int, end: int) -> None:
    places = []
    for team in (f"team-{number}" for number in range(first, end)):
        children = [f"{team}-{number}" for number in range(1, _TEAM_SIZE)]
        places += [([team, ROOT], children), *(([child, team, ROOT], []) for child in children)]
    async with bare_client(plane) as bare:
        if not first:
            await _install(bare)
        names = {lineage[0] for lineage, _ in places}
        # A Pod is refused until its namespace has the default ServiceAccount.
        async with bare.awaiting("/api/v1/serviceaccounts", len(names), lambda i: i["metadata"]["namespace"] in names):
            await bare.create_all(_namespace(*place) for place in places)
        await bare.create_all(pod for name in names for pod in _pods(name))
        # Kubernetes' counting of the new ResourceQuotas must not run on into the measurements.
        async with bare.awaiting(
            path_of(RESOURCE_QUOTAS),
            len(names),
            lambda i: i["metadata"]["namespace"] in names and "used" in i["status"],
        ):
            await bare.create_all(each for place in places for each in _contents(*place))
        teams = sorted(f"team-{number}" for number in range(end))
        path = f"{HNC}/namespaces/{ROOT}/{HIERARCHIES.plural}/{keys.HIERARCHY_NAME}"
        await bare.call("PATCH", path, {"status": {"children": teams}})


def _run(plane: ControlPlane, command: str) -> tuple[float, int, str]:
    """Give the seconds that a command takes, its requests, and its output."""
    # An installed plugin has its bytecode, which the first run makes.
    bytecode = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(plane.folder / "bytecode")}
    environment = os.environ | bytecode | {"KUBECONFIG": str(plane.kubeconfig)}
    arguments = [sys.executable, "-c", _COUNTING, *command.split(), "--request-timeout=0"]
    started = time.perf_counter()
    done = subprocess.run(arguments, env=environment, cwd=plane.folder, capture_output=True, text=True)
    seconds = time.perf_counter() - started
    if done.returncode != (command.startswith("diff") and "same" not in command) or "Traceback" in done.stderr:
        raise RuntimeError(f"{command} exited with {done.returncode}:\n{done.stdout[:2000]}{done.stderr}")
    return seconds, int(done.stderr.split()[-1]), done.stdout


def _write_files(plane: ControlPlane, folder: Path) -> None:
    exported = _run(plane, "export")[2]
    (folder / "same.yaml").write_text(exported)
    moved = exported.replace("team-0-1: {}", "new: {}").replace("team-1-1: {}", "team-1-1: {children: {team-0-1: {}}}")
    (folder / "moved.yaml").write_text(moved)
    (folder / "everywhere.yaml").write_text(exported.replace(f"groups: [{ROOT}]", "groups: [others]"))


def measure(binaries: Binaries, teams: int, rounds: int) -> int:
    few, teams = 2, max(3, teams)
    with control_plane(binaries) as plane:
        uvloop.run(_add_teams(plane, 0, few))
        _write_files(plane, plane.folder)
        at_first = {command: _run(plane, command)[1] for command in (TREE, *COMMANDS)}
        uvloop.run(_add_teams(plane, few, teams))
        _write_files(plane, plane.folder)
        runs = [{command: _run(plane, command) for command in at_first} for _ in range(rounds)]
        widest, requests, _ = _run(plane, EVERYWHERE)
        (page := plane.folder / "report.html").write_text(runs[-1]["report -o html"][2])
        in_browser = page_figures(page)
    seconds = {command: statistics.median(each[command][0] for each in runs) for command in at_first}
    figures, label = [], f"{EVERYWHERE}, in {requests} requests, against {TREE}"
    last = ratio(label, widest, seconds[TREE])
    for command in COMMANDS:
        requests, label = runs[-1][command][1], f"  its requests, less those at {few * _TEAM_SIZE} namespaces"
        figures.append(ratio(f"{command}, against {TREE}", seconds[command], seconds[TREE], MOST_RATIO))
        figures.append(Figure(label, requests - at_first[command], 0, f"{requests} in all"))
    return report(f"At {teams * _TEAM_SIZE} namespaces", [*figures, last, *in_browser])
