"""The subtree list API, as tenants reach it through the real aggregator, and `kubectl hns get` with and without it."""

import asyncio
import json
import os
import re
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress

import httpx
import pytest
import yaml

from bench.harness.process import SCRIPTS
from cli.dev.cluster.kubeconfig import write_kubeconfig
from cli.dev.cluster.ports import free_port
from cli.dev.processes.children import Children
from cli.install.apply import removal
from cli.install.core.resource_list import access, api_service
from cli.install.objects import parts
from cli.install.values import ResourceList, Values
from shared.kube.auth.connection import connect
from shared.kube.client import Client
from tests.support.api import refused
from tests.support.history import HISTORY, await_story
from tests.support.kinds import CLUSTER_ROLE, CONFIG_MAP, NAMESPACE, ROLE_BINDING, SECRET, Kind, binding
from tests.support.tenant_proxy import as_tenant as behind_proxy
from tests.support.waiting import eventually, stays

GROUP = "resources.hnc.x-k8s.io"
BASE = f"/apis/{GROUP}/v1alpha2"
REGISTRATION = Kind("apiregistration.k8s.io/v1", "APIService", "apiservices"), f"v1alpha2.{GROUP}"
NAME, HOME = "hnc-resourcelist", "hnc-system"
TABLE = {"Accept": "application/json;as=Table;v=v1;g=meta.k8s.io,application/json"}
STAYS_PUT = {"propagate.hnc.x-k8s.io/none": "true"}


@contextmanager
def serving(cluster, *flags):
    """Run the command under the shipped account, behind the shipped APIService, and give its port."""
    port, plane = free_port(), cluster.plane
    metadata = {"name": NAME, "namespace": HOME}
    spec = {"type": "ExternalName", "externalName": "127.0.0.1"}
    items = [
        *access(HOME),
        {"apiVersion": "v1", "kind": "Secret", "metadata": metadata},
        {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec},
    ]
    cluster.kubectl("apply", "-f", "-", stdin=yaml.safe_dump_all(items))
    token = cluster.request("POST", f"/api/v1/namespaces/{HOME}/serviceaccounts/{NAME}/token", {})["status"]["token"]
    server = {"server": plane.server, "certificate-authority": "ca.crt"}
    kubeconfig = write_kubeconfig(plane.folder / "resource-list.kubeconfig", server, {"token": token})
    health = f"127.0.0.1:{free_port()}"
    own = [f"--kubeconfig={kubeconfig}", f"--address=127.0.0.1:{port}", f"--health-probe-bind-address={health}"]

    def ready():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://{health}/readyz", trust_env=False).is_success
        return False

    with Children() as children:
        log = children.folder / "log"
        process = children.start([SCRIPTS / "hedgerow", "resource-list", *own, *flags], log)
        try:
            eventually(ready, timeout=90)
            cluster.create(*REGISTRATION, spec=api_service(HOME, port)["spec"])
            eventually(lambda: cluster.request("GET", BASE), timeout=60)
            yield port
        finally:
            if cluster.find(*REGISTRATION):
                cluster.delete(*REGISTRATION)
            process.terminate()
            status = process.wait(60)
            print(log.read_text())
        assert status == 0
        assert "Traceback" not in log.read_text()


@pytest.fixture
def list_api(cluster):
    with serving(cluster) as port:
        yield port


def place(cluster, namespace, *names, **labels):
    for name in names:
        cluster.create(CONFIG_MAP, name, namespace, labels={"ours": "yes"} | labels, annotations=STAYS_PUT)


def key(item):
    return item["metadata"].get("namespace"), item["metadata"]["name"]


@pytest.fixture
def family(cluster):
    """The tenant administers `p` and so `c`, but has no right in p's other child, `hidden`, or in `other`."""
    p, other = cluster.namespace("p"), cluster.namespace("other")
    c, hidden = cluster.subnamespace("c", p), cluster.subnamespace("hidden", p)
    spared = {"propagate.hnc.x-k8s.io/treeSelect": f"!{hidden}"}
    cluster.create(ROLE_BINDING, "tenant", p, annotations=spared, **binding(cluster.name("tenant"), "admin"))
    for namespace in (p, c, hidden, other):
        place(cluster, namespace, "b", tier="web")
        place(cluster, namespace, "a")
    tenant = cluster.as_user(cluster.name("tenant"))
    eventually(lambda: tenant.can("list", CONFIG_MAP, c) and cluster.children(p) == [c, hidden])
    return tenant, p, c, hidden, other


@contextmanager
def lines_of(cluster, *command):
    """Give a list that grows by each line that a program prints."""
    environment = os.environ | {"KUBECONFIG": str(cluster.plane.kubeconfig)}
    lines = []
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        reader = threading.Thread(target=lambda: [lines.append(line) for line in process.stdout])
        reader.start()
        try:
            yield lines
        finally:
            process.kill()
            reader.join()


@contextmanager
def watching(cluster, path, query=""):
    """Give a function that names the events which the tenant has had so far."""
    url = f"{BASE}/{path}?watch=true&{query}"
    with lines_of(
        cluster, cluster.plane.binaries.kubectl, "get", "--raw", url, "--as", cluster.name("tenant")
    ) as lines:
        yield lambda: [
            (event["type"], *key({"metadata": {"name": None} | event["object"].get("metadata", {})}))
            for event in map(json.loads, list(lines))
        ]


def test_a_list_holds_what_the_caller_could_read_and_no_more(cluster, family, list_api):
    tenant, p, c, hidden, other = family

    def listed(path, caller=tenant, headers=None, **params):
        return caller.request("GET", f"{BASE}/{path}", params={"labelSelector": "ours"} | params, headers=headers)

    def keys(*arguments, **params):
        return [key(item) for item in listed(*arguments, **params)["items"]]

    subtree, own = f"namespaces/{p}/configmaps", [(c, "a"), (c, "b"), (p, "a"), (p, "b")]
    reply = listed(subtree)
    assert (reply["apiVersion"], reply["kind"]) == ("v1", "ConfigMapList")
    assert reply["items"] == [*tenant.list(CONFIG_MAP, c, labels="ours"), *tenant.list(CONFIG_MAP, p, labels="ours")]
    assert keys(subtree, cluster) == sorted([*own, (hidden, "a"), (hidden, "b")])
    assert keys(subtree, labelSelector="tier=web") == keys(subtree, fieldSelector="metadata.name=b") == own[1::2]
    assert keys("configmaps") == own
    assert (other, "a") in keys("configmaps", cluster)
    assert keys("namespaces", labelSelector="") == [(None, c), (None, p)]
    assert keys(f"namespaces/{p}/rbac.authorization.k8s.io.rolebindings", labelSelector="") == [
        (c, "tenant"),
        (p, "tenant"),
    ]
    assert tenant.warnings == []
    for top in (other, hidden, cluster.name("absent")):
        assert keys(f"namespaces/{top}/configmaps") == []
        assert f"may not list configmaps in {top}" in tenant.warnings[-1]

    # Rights are per kind, come by groups too, and cannot be claimed in a header.
    cluster.create(SECRET, "key", c, labels={"ours": "yes"})
    group = {"apiGroup": "rbac.authorization.k8s.io", "kind": "Group", "name": cluster.name("viewers")}
    cluster.create(ROLE_BINDING, "viewers", c, **binding("", "view") | {"subjects": [group]})
    viewer = cluster.as_user("somebody", group["name"])
    eventually(lambda: keys("configmaps", viewer), equals=own[:2])
    assert keys(f"namespaces/{p}/secrets", viewer) == []
    assert keys(f"namespaces/{p}/secrets") == [(c, "key")]
    assert keys(subtree, headers={"X-Remote-Group": "system:masters", "X-Remote-User": "admin"}) == own

    # Every page shows the version of the first.
    first = listed(subtree, limit=3)
    place(cluster, p, "later")
    second = listed(subtree, limit=3, **{"continue": first["metadata"]["continue"]})
    assert [key(item) for item in first["items"] + second["items"]] == own
    assert second["metadata"] == {"resourceVersion": first["metadata"]["resourceVersion"]}
    assert keys(subtree, resourceVersion=second["metadata"]["resourceVersion"], resourceVersionMatch="Exact") == own

    table = listed(subtree, headers=TABLE, labelSelector="tier")
    assert [column["name"] for column in table["columnDefinitions"]] == ["Name", "Data", "Age"]
    assert [(row["object"]["kind"], key(row["object"])) for row in table["rows"]] == [
        ("ConfigMap", k) for k in own[1::2]
    ]
    assert listed(subtree, headers=TABLE, labelSelector="absent")["kind"] == "ConfigMapList"

    for path in (f"namespaces/{p}/absent", f"{subtree}/a", "nodes"):
        with refused(404):
            listed(path, cluster)
    for params, word in (({"labelSelector": "a b"}, "parse"), ({"limit": "x"}, "limit"), ({"continue": "x"}, "token")):
        with refused(400, word):
            listed(subtree, **params)
    with refused(405):
        cluster.request("DELETE", f"{BASE}/{subtree}")

    # Discovery follows the cluster's kinds, and disturbs neither kubectl nor the deletion of a namespace.
    widget = cluster.custom_kind()

    def entries():
        return {entry["name"]: entry for entry in tenant.request("GET", BASE)["resources"]}

    eventually(lambda: f"{widget.group}.widgets" in entries())
    traits = {"group": "apps", "version": "v1", "kind": "Deployment", "namespaced": True, "verbs": ["list", "watch"]}
    assert entries()["apps.deployments"].items() >= traits.items()
    assert not [name for name in entries() if name == "nodes" or name.startswith(GROUP)]
    cluster.delete(NAMESPACE, other)
    as_tenant = "--as", cluster.name("tenant"), "--cache-dir", cluster.plane.folder / cluster.name("cache")
    assert cluster.kubectl("get", f"namespaces.{GROUP}", "--no-headers", *as_tenant).stdout.split()[::3] == [c, p]
    assert cluster.kubectl("get", "cm", "a", "-n", p, *as_tenant).stderr == ""
    cluster.wait_until_gone(NAMESPACE, other)

    # Only the aggregator is believed, and the Secret's CA is the one that it has been given.
    assert cluster.get(*REGISTRATION)["spec"]["caBundle"] == cluster.get(SECRET, NAME, HOME)["data"]["ca.crt"]

    def directly(certificate):
        context = ssl.create_default_context()
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if certificate:
            context.load_cert_chain(*(cluster.plane.folder / f"{certificate}.{part}" for part in ("crt", "key")))
        url = f"https://127.0.0.1:{list_api}{BASE}/{subtree}"
        return httpx.get(url, verify=context, headers={"X-Remote-User": "somebody"}, trust_env=False, timeout=60)

    assert directly("proxy/client").status_code == 200
    assert directly("proxy/ca").status_code == 401  # The right authority, and another name.
    for certificate in (None, "admin"):
        with pytest.raises(httpx.TransportError):
            directly(certificate)


def test_a_watch_follows_the_tree_and_the_callers_rights(cluster, family, list_api):
    tenant, p, c, hidden, other = family
    subtree = f"namespaces/{p}/configmaps"
    version = tenant.request("GET", f"{BASE}/{subtree}")["metadata"]["resourceVersion"]
    place(cluster, c, "missed", tier="web")
    expected = [("ADDED", c, "missed")]
    initial = "labelSelector=tier&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true"
    with (
        watching(cluster, subtree, f"labelSelector=tier&resourceVersion={version}") as events,
        watching(cluster, f"namespaces/{c}/configmaps", initial) as afresh,
        watching(cluster, f"namespaces/{cluster.name('absent')}/configmaps") as nowhere,
        watching(cluster, "namespaces") as namespaces,
    ):

        def then(*more):
            expected.extend(more)
            eventually(events, equals=expected)

        then()
        eventually(lambda: afresh()[:3], equals=[("ADDED", c, "b"), ("ADDED", c, "missed"), ("BOOKMARK", None, None)])
        eventually(namespaces, equals=[("ADDED", None, c), ("ADDED", None, p)])
        for namespace in (hidden, other, p):
            cluster.patch(CONFIG_MAP, "b", namespace, data={"k": "v"})
        cluster.delete(CONFIG_MAP, "missed", c)
        then(("MODIFIED", p, "b"), ("DELETED", c, "missed"))

        cluster.set_parent(other, p)
        then(("ADDED", other, "b"))
        eventually(lambda: ("ADDED", None, other) in namespaces())
        inside = tenant.request("GET", f"{BASE}/{subtree}")["metadata"]["resourceVersion"]
        cluster.set_parent(other, None)
        then(("DELETED", other, "b"))
        eventually(lambda: ("DELETED", None, other) in namespaces())
        eventually(lambda: not tenant.can("watch", CONFIG_MAP, other))
        with watching(cluster, subtree, f"resourceVersion={inside}") as resumed:
            eventually(resumed, equals=[("ERROR", None, None)])

        rule = {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["watch"]}
        cluster.create(CLUSTER_ROLE, cluster.name("watcher"), rules=[rule])
        cluster.create(ROLE_BINDING, "watcher", hidden, **binding(cluster.name("tenant"), cluster.name("watcher")))
        then(("ADDED", hidden, "b"))
        # No RoleBinding changes here, so it is the next event that makes it ask again.
        cluster.patch(CLUSTER_ROLE, cluster.name("watcher"), rules=[])
        eventually(lambda: not tenant.can("watch", CONFIG_MAP, hidden))
        stays(lambda: len(events()) <= len(expected) + 1)
        place(cluster, hidden, "private", tier="web")
        then(("DELETED", hidden, "b"))

        cluster.delete(ROLE_BINDING, "tenant", p)
        eventually(lambda: sorted(events()[len(expected) :]), equals=[("DELETED", c, "b"), ("DELETED", p, "b")])
        assert nowhere() == []

    command = "get", f"configmaps.{GROUP}", "-n", p, "--selector=tier", "--watch", "--output-watch-events"
    cache = f"--cache-dir={cluster.plane.folder / cluster.name('cache')}"
    with lines_of(cluster, cluster.plane.binaries.kubectl, *command, cache) as table:
        eventually(lambda: len(table), equals=5)
        cluster.set_parent(other, p)
        eventually(lambda: len(table), equals=6)
        place(cluster, c, "last", tier="web")
        eventually(
            lambda: [line.split()[:3] for line in table[5:]], equals=[["ADDED", "b", "1"], ["ADDED", "last", "0"]]
        )


def check_get(cluster, family):
    """What `get` does alike with and without the list API."""
    _, p, c, _, other = family
    as_tenant = f"--as={cluster.name('tenant')}"

    def get(*arguments, **options):
        return cluster.hns("get", *arguments, as_tenant, **options)

    header, *rows = (line.split() for line in get("cm", "-n", p, "-l", "ours").stdout.splitlines())
    assert header == ["NAMESPACE", "NAME", "AGE"]
    assert [row[:2] for row in rows] == [[c, "a"], [c, "b"], [p, "a"], [p, "b"]]
    header, *rows = (line.split() for line in get("rolebindings", "-n", p, "-o", "wide").stdout.splitlines())
    assert " ".join(header) == "NAMESPACE NAME ROLE AGE USERS GROUPS SERVICEACCOUNTS INHERITED FROM"
    assert [(row[0], row[2], row[-1]) for row in rows] == [
        (c, "ClusterRole/admin", p),
        (p, "ClusterRole/admin", "<none>"),
    ]
    items = yaml.safe_load(get("rbac.authorization.k8s.io.rolebindings", "-n", p, "-oyaml").stdout)["items"]
    assert [(item["kind"], *key(item)) for item in items] == [
        ("RoleBinding", c, "tenant"),
        ("RoleBinding", p, "tenant"),
    ]
    assert items[0]["apiVersion"] == "rbac.authorization.k8s.io/v1"
    assert "No pods found" in get("pod", "-n", p).stderr
    assert "(Forbidden)" in get("configmaps", "-n", other, check=False).stderr

    command = "get", "configmap", "-n", p, "-l", "tier", "-w", "--output-watch-events", as_tenant
    expected = [["EVENT", "NAMESPACE", "NAME"], ["ADDED", c, "b"], ["ADDED", p, "b"]]
    with lines_of(cluster, SCRIPTS / "kubectl-hns", *command) as lines:
        for change, row in (
            (lambda: cluster.patch(CONFIG_MAP, "b", c, data={"k": "v"}), ["MODIFIED", c, "b"]),
            (lambda: cluster.set_parent(other, c), ["ADDED", other, "b"]),
            (lambda: cluster.set_parent(other, None), ["DELETED", other, "b"]),
            (lambda: cluster.delete(CONFIG_MAP, "b", p), ["DELETED", p, "b"]),
        ):
            eventually(lambda: [line.split()[:3] for line in lines], equals=expected)
            change()
            expected.append(row)
        eventually(lambda: [line.split()[:3] for line in lines], equals=expected)


def completions(cluster, *words):
    environment = os.environ | {"KUBECONFIG": str(cluster.plane.kubeconfig), "PATH": str(SCRIPTS)}
    command = [cluster.plane.binaries.kubectl, "__complete", "hns", *words]
    return subprocess.run(command, env=environment, capture_output=True, text=True).stdout.split()


def test_the_plugin_with_the_list_api(cluster, family, list_api, proxy):
    _, p, c, _, _ = family
    as_tenant = f"--as={cluster.name('tenant')}"
    drawn = cluster.hns("tree", "-A", as_tenant, "--kubeconfig", proxy.kubeconfig).stdout
    assert drawn.splitlines()[:3] == [p, f"└── [s] {c}", ""]
    assert len(proxy.requests) == 5
    assert proxy.count(f"/namespaces/{c}/events") == 1  # Only `c` can hold copies.
    everywhere = json.loads(cluster.hns("get", "cm", "-A", "-l", "tier", "-o", "json", as_tenant).stdout)
    assert [key(item) for item in everywhere["items"]] == [(c, "b"), (p, "b")]
    assert completions(cluster, "describe", as_tenant, "") == [c, p, ":4"]
    check_get(cluster, family)


def test_a_tenants_export_diff_and_report_are_the_same_in_a_fixed_number_of_requests(cluster, family, proxy, tmp_path):
    tenant, p, c, hidden, _ = family
    path, flags = tmp_path / "org.yaml", (f"--as={cluster.name('tenant')}", "--kubeconfig", proxy.kubeconfig)
    cluster.create(ROLE_BINDING, "staff", c, **binding("staff", "view"))

    def run(*command):
        proxy.requests.clear()
        result = cluster.hns(*command, *flags, check=False)
        assert result.stdout, result.stderr
        return re.sub(r'"generatedAt": ".*"', "", result.stdout), proxy.count(".")

    def run_all():
        path.write_text((exported := run("export", p))[0].replace("- staff", "- others").replace("[staff]", "[others]"))
        return zip(exported, run("diff", "-f", str(path)), run("report", p, "-o", "json"), strict=True)

    def grow(*names):
        for name in names:
            eventually(lambda name=cluster.subnamespace(name, c): tenant.can("list", CONFIG_MAP, name))  # noqa: B008
            await_story(cluster, cluster.name(name), "Created admin")

    grow("d")
    plain, _ = run_all()
    assert (hidden in plain[0], "others" in plain[1], "You may not" in plain[2]) == (True, True, True)
    assert cluster.name("d") in run("history", p)[0]
    with serving(cluster):
        outputs, few = run_all()
        assert outputs == plain
        assert tenant.request("GET", f"{BASE}/namespaces/{p}/secrets", params={"covered": "true"})["covered"] == [
            c,
            cluster.name("d"),
            p,
        ]
        grow("e", "f")
        assert list(run_all())[1] == few


def test_whoever_may_read_only_the_history_gets_all_of_it_or_a_warning(cluster, family, tmp_path):
    _, p, c, _, other = family
    reader = cluster.tenant("reader", p, "hnc-history-reader")
    eventually(lambda: reader.can("list", HISTORY, c))
    await_story(cluster, c, "Created admin")

    def history(name):
        return cluster.hns("history", name, "-n", p, f"--as={cluster.name('reader')}", check=False)

    assert f'may not read namespace "{p}"' in history(p).stderr
    with serving(cluster):
        whole = history(p)
        assert (c in whole.stdout, whole.stderr) == (True, "")
        assert "No changes that you may read" in history(other).stdout

        # The list API's own warning would be about a namespace that does not exist yet.
        top = {"apiVersion": "hedgerow.dev/v1alpha1", "kind": "Organisation"}
        (path := tmp_path / "org.yaml").write_text(json.dumps(top | {"namespaces": {f"{c}-new": {"parent": c}}}))
        planned = cluster.hns("diff", "-f", str(path), f"--as={cluster.name('tenant')}", check=False)
        assert (planned.returncode, planned.stderr) == (1, "")


def test_the_proxy_with_the_list_api_also_finds_namespaces_in_other_trees(cluster, family, list_api):
    _, p, c, _, other = family
    cluster.tenant("tenant", other, "view")
    with behind_proxy(cluster, p) as tenant, tenant.watching() as until:
        own = [c, cluster.name("hidden"), other, p]
        eventually(
            lambda: tenant.kubectl("get", "ns", "--chunk-size=3", "--no-headers").stdout.split()[::3], equals=own
        )
        assert tenant.names(NAMESPACE, labels=f"{c}.tree.hnc.x-k8s.io/depth") == [c]
        until("ADDED", tenant.create(NAMESPACE, cluster.name("new"))["metadata"]["name"])


def test_the_plugin_without_the_list_api(cluster, family):
    _, p, c, hidden, other = family
    assert "(Forbidden)" in cluster.hns("get", "cm", "-A", "--as", cluster.name("tenant"), check=False).stderr
    assert hidden in cluster.hns("get", "cm", "-n", p, "--as", cluster.name("tenant")).stderr
    assert cluster.hns("get", "cm", "-n", p, "-l", "tier").stdout.split()[3::3] == [c, hidden, p]
    assert completions(cluster, "create", "x", "-n", other[:-2]) == [other, ":4"]
    check_get(cluster, family)

    def data(*arguments):
        return json.loads(cluster.hns(*arguments, "-o", "json").stdout)

    tree = data("tree", p, "--quota")["namespaces"]
    assert [(each["name"], each["parent"], each["limits"]) for each in tree] == [
        (p, "", []),
        (c, p, []),
        (hidden, p, []),
    ]
    assert data("describe", p)["anchors"] == [{"name": name, "status": "Ok"} for name in (c, hidden)]
    assert data("explain", c)["ancestry"] == [p, c]
    assert data("tokens", p) == {"tokens": []}
    assert data("hrq", "-n", p)["items"] == data("hrq", "--inherited", "-n", p)["limits"] == []
    assert {entry["resource"] for entry in data("config", "describe")["resources"]} == cluster.modes().keys()


def test_the_shipped_objects_are_accepted_and_the_registration_is_the_first_to_go(cluster):
    home, said = cluster.namespace("home"), []
    items = parts(Values(namespace=home, resource_list=ResourceList(enabled=True)))["resource-list"]

    async def turn_off():
        async with Client(await connect(cluster.plane.kubeconfig)) as client:
            await removal.prune(client, home, [], said.append)

    try:
        cluster.kubectl("apply", "--server-side", "--force-conflicts", "-f", "-", stdin=yaml.safe_dump_all(items))
    finally:
        asyncio.run(turn_off())
    assert said[0] == f"Deleted APIService {REGISTRATION[1]}"
    assert len(said) == len(items)


def test_dev_leaves_no_registration_behind_however_it_ends(cluster, hedgerow):
    hedgerow.restart("--resource-list")
    assert cluster.request("GET", f"{BASE}/namespaces/default/serviceaccounts")["kind"] == "ServiceAccountList"
    spec = cluster.get(*REGISTRATION)["spec"]
    hedgerow.kill()
    cluster.wait_until_gone(*REGISTRATION)

    # As after a power cut, which takes the guard along.
    cluster.create(*REGISTRATION, annotations={"hnc.x-k8s.io/dev-run": "earlier"}, spec=spec)
    hedgerow.start()
    assert not cluster.find(*REGISTRATION)
