"""Which requests fail closed, which fail open, and which never call Hedgerow at all."""

from functools import partial

from tests.support.api import Refused, refused
from tests.support.kinds import (
    ANCHOR,
    CONFIG,
    CONFIG_MAP,
    HIERARCHY,
    HNC,
    INCLUDED,
    INHERITED_FROM,
    LEASE,
    NAMESPACE,
    ROLE,
    ROLE_BINDING,
    SECRET,
    SUBNAMESPACE_OF,
    TREE_SUFFIX,
    binding,
)
from tests.support.waiting import eventually

NONE, ALL = f"propagate.{HNC}/none", f"propagate.{HNC}/all"
BUNDLE = {"trust.cert-manager.io/bundle": "corp"}
PULL_SECRET_OF = "openshift.io/internal-registry-auth-token.service-account"
KEEP = ["example.test/keep"]
TIER = "managed.test/tier"


def outcome(request):
    """Say what becomes of a dry run."""
    try:
        request(dry_run=True)
    except Refused as error:
        if "failed calling webhook" in error.message:
            return "unanswered"
        return "denied" if "denied the request" in error.message else str(error)
    return "allowed"


def calls(cluster):
    """Count the API server's webhook calls, less those for what Kubernetes itself creates in each new namespace."""
    lines = cluster.kubectl("get", "--raw", "/metrics").stdout.splitlines()
    counted = (line for line in lines if line.startswith("apiserver_admission_webhook_request_total"))
    return sum(float(line.rpartition(" ")[2]) for line in counted if 'operation="CREATE"' not in line)


def test_an_outage_stops_only_the_work_that_a_tree_depends_on(cluster, hedgerow):
    paths = {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}
    widget = cluster.custom_kind(subresources={"scale": paths})
    cluster.set_mode(widget, "Propagate")
    p, single, new = cluster.namespace("p"), cluster.namespace("single"), cluster.name("new")
    cluster.create(widget, "w", p, spec={"replicas": 1})
    cluster.create(CONFIG_MAP, "source", p)
    cluster.create(CONFIG_MAP, "going", p, finalizers=KEEP)
    cluster.delete(CONFIG_MAP, "going", p)
    cluster.create(CONFIG_MAP, "held", p, finalizers=KEEP)
    full, sub = cluster.namespace("full", p), cluster.subnamespace("sub", p)
    eventually(lambda: cluster.children(p), equals=[full, sub])
    create, patch, delete = (partial(partial, verb) for verb in (cluster.create, cluster.patch, cluster.delete))
    forged, own, bad = {p + TREE_SUFFIX: "1"}, {"own": "x"}, {f"propagate.{HNC}/selct": "a"}

    def put(subresource, name, labels):
        def request(dry_run):
            body = cluster.get(NAMESPACE, name)
            body["metadata"]["labels"] |= labels
            cluster.replace(NAMESPACE, body, subresource=subresource, dry_run=dry_run)

        return request

    def replace(name):
        return partial(cluster.replace, NAMESPACE, {"metadata": {"name": name, "labels": own}})

    # Each request, with its outcome while Hedgerow is up.
    closed = {
        "create an anchor": (create(ANCHOR, new, p), "allowed"),
        "delete an anchor": (delete(ANCHOR, sub, p), "allowed"),
        "create a hierarchy": (create(HIERARCHY, "hierarchy", single), "allowed"),
        "delete a hierarchy": (delete(HIERARCHY, "hierarchy", full), "allowed"),
        "edit the configuration": (patch(CONFIG, "config", labels=own), "allowed"),
        "edit a copy": (patch(CONFIG_MAP, "source", sub, data=own), "denied"),
        "unlabel a copy": (patch(CONFIG_MAP, "source", sub, labels={INHERITED_FROM: None}), "denied"),
        "delete a copy": (delete(CONFIG_MAP, "source", sub), "denied"),
        "forge a copy": (create(CONFIG_MAP, "x", single, labels={INHERITED_FROM: p}), "denied"),
        "scale a copy": (patch(widget, "w", sub, subresource="scale", spec={"replicas": 2}), "denied"),
        "create a source in a parent": (create(CONFIG_MAP, "x", p), "allowed"),
        "generate a source in a parent": (create(ROLE, "", p, generateName="x-"), "allowed"),
        "relabel a source in a parent": (patch(CONFIG_MAP, "source", p, labels=own), "allowed"),
        "let a source propagate": (patch(CONFIG_MAP, "held", p, finalizers=None), "allowed"),
        "create a subnamespace": (create(NAMESPACE, new, annotations={SUBNAMESPACE_OF: p}), "allowed"),
        "create with a tree label": (create(NAMESPACE, new, labels=forged), "allowed"),
        "generate with a tree label": (create(NAMESPACE, "", generateName=new, labels=forged), "allowed"),
        "create with a managed label": (create(NAMESPACE, new, labels={TIER: "gold"}), "denied"),
        "create as not included": (create(NAMESPACE, new, labels={INCLUDED: "false"}), "denied"),
        "add a tree label": (patch(NAMESPACE, single, labels=forged), "denied"),
        "add it by status": (put("status", single, forged), "denied"),
        "add it by finalize": (put("finalize", single, forged), "denied"),
        "add a managed annotation": (patch(NAMESPACE, single, annotations={TIER: ""}), "denied"),
        "drop the included label": (patch(NAMESPACE, sub, labels={INCLUDED: None}), "allowed"),
        "become external": (patch(NAMESPACE, single, annotations={f"{HNC}/managed-by": "x"}), "allowed"),
        "stop being a subnamespace": (patch(NAMESPACE, sub, annotations={SUBNAMESPACE_OF: None}), "allowed"),
        "replace a parent": (replace(p), "allowed"),
        "replace a full child": (replace(full), "allowed"),
        "replace a subnamespace": (replace(sub), "allowed"),
        "drop a child's annotations": (patch(NAMESPACE, full, annotations=None), "allowed"),
        "let a bundle propagate": (create(CONFIG_MAP, "x", p, labels=BUNDLE, annotations={ALL: "true"}), "allowed"),
        "relabel a parent": (patch(NAMESPACE, p, labels=own), "allowed"),
        "relabel a full child": (patch(NAMESPACE, full, labels=own), "allowed"),
        "delete a parent": (delete(NAMESPACE, p), "denied"),
        "delete a subnamespace": (delete(NAMESPACE, sub), "denied"),
    }
    fail_open = {
        "create a namespace": (create(NAMESPACE, new, labels=own), "allowed"),
        "generate a namespace": (create(NAMESPACE, "", generateName=new), "allowed"),
        "restore a root": (create(NAMESPACE, new, labels={new + TREE_SUFFIX: "0", INCLUDED: "true"}), "allowed"),
        "label a namespace": (patch(NAMESPACE, single, labels=own), "allowed"),
        "replace a namespace": (replace(single), "allowed"),
        "publish a revocation list": (create(CONFIG_MAP, "istio-ca-crl", p), "allowed"),
        "publish a bundle": (create(CONFIG_MAP, "x", p, labels=BUNDLE), "allowed"),
        "issue a pull Secret": (create(SECRET, "x", p, annotations={PULL_SECRET_OF: "default"}), "allowed"),
        "annotate a tree's member": (patch(NAMESPACE, sub, annotations=own), "allowed"),
        "delete a namespace": (delete(NAMESPACE, single), "allowed"),
        "delete a childless full child": (delete(NAMESPACE, full), "allowed"),
        "label an excluded namespace": (patch(NAMESPACE, "kube-system", labels=own), "allowed"),
        "mislabel an excluded namespace": (patch(NAMESPACE, "kube-system", labels=forged), "denied"),
        "write a source in a leaf": (create(CONFIG_MAP, "x", sub, annotations=bad), "denied"),
        "write one outside any tree": (create(CONFIG_MAP, "x", single, annotations=bad), "denied"),
        "publish a root certificate": (create(CONFIG_MAP, "istio-ca-root-cert", p, annotations=bad), "denied"),
        "store a Helm release": (create(SECRET, "x", p, type="helm.sh/release.v1", annotations=bad), "denied"),
        "write a source for nowhere": (create(CONFIG_MAP, "x", p, annotations=bad | {NONE: "True"}), "denied"),
        "write Rancher's own": (create(ROLE, "x", p, labels={"cattle.io/creator": "norman"}), "allowed"),
        "write OpenShift's own": (create(ROLE, "x", p, annotations={"openshift.io/description": ""}), "allowed"),
        "delete a source": (delete(CONFIG_MAP, "source", p), "allowed"),
        "finish deleting a source": (patch(CONFIG_MAP, "going", p, finalizers=None), "allowed"),
    }
    teardown = cluster.as_user("system:serviceaccount:kube-system:namespace-controller", "system:masters")
    manager = cluster.as_user("system:kube-controller-manager", "system:masters")
    closed["the garbage collector deletes a copy"] = partial(manager.delete, CONFIG_MAP, "source", sub), "denied"
    never_asked = {
        "teardown without an account of its own": partial(manager.delete, CONFIG_MAP, "", sub),
        "Hedgerow deletes a copy": partial(cluster.unchecked.delete, CONFIG_MAP, "source", sub),
        "Hedgerow labels a namespace": partial(cluster.unchecked.patch, NAMESPACE, single, labels=forged),
        "write a kind that does not propagate": create(LEASE, "x", p, labels={INHERITED_FROM: p}),
        "write in an excluded namespace": create(CONFIG_MAP, "x", "kube-system", labels={INHERITED_FROM: p}),
        "edit a source's content": patch(CONFIG_MAP, "source", p, data=own),
        "teardown deletes a source": partial(teardown.delete, CONFIG_MAP, "source", p),
        "teardown deletes a copy": partial(teardown.delete, CONFIG_MAP, "source", sub),
        "teardown deletes an anchor": partial(teardown.delete, ANCHOR, sub, p),
        "teardown deletes a hierarchy": partial(teardown.delete, HIERARCHY, "hierarchy", full),
    }
    checked = closed | fail_open
    requests = {name: request for name, (request, _) in checked.items()} | never_asked

    def outcomes():
        return {name: outcome(request) for name, request in requests.items()}

    allowed = dict.fromkeys(requests, "allowed")
    eventually(lambda: outcome(requests["scale a copy"]), equals="denied")
    assert outcomes() == allowed | {name: expected for name, (_, expected) in checked.items()}

    def calls_made_by(*some):
        before = calls(cluster)
        for request in some:
            outcome(request)
        return calls(cluster) - before

    assert calls_made_by(requests["delete a copy"])
    eventually(lambda: calls_made_by(*never_asked.values()), equals=0)  # Earlier tests' leftovers may add a call.

    with hedgerow.stopped():
        assert outcomes() == allowed | dict.fromkeys(closed, "unanswered")
        born = cluster.namespace("born")
        cluster.create(CONFIG_MAP, "x", born)
        cluster.patch(NAMESPACE, born, labels=own)
        assert INCLUDED not in replace(single)()["metadata"]["labels"]
        with refused(500, "bind-claims"):
            cluster.create(
                ROLE_BINDING, "x", single, annotations={f"{HNC}/bind-check": "x"}, **binding("x", "x", "Role")
            )
        cluster.patch(CONFIG_MAP, "going", p, finalizers=None)
        cluster.delete(NAMESPACE, full)
        cluster.wait_until_gone(NAMESPACE, full)
    eventually(lambda: [cluster.labels(name).get(INCLUDED) for name in (born, single)], equals=["true", "true"])
    cluster.patch(CONFIG_MAP, "held", p, finalizers=None)
    cluster.set_mode(widget, None)


def test_the_api_server_reads_awkward_flags_as_hedgerow_does(cluster, hedgerow):
    hedgerow.restart(
        rf"--included-namespace-regex=default|{cluster.prefix}-(?i:IN)\C*|\Q{cluster.prefix}-quoted",
        "--excluded-namespace=two,names",
        "--excluded-namespace=\"'\\ \u00e9\U0001f333\n",
        r"--managed-namespace-label=kubernetes\.io/.*|[\"'\\]|" + "\U0001f333\n",
        r"--managed-namespace-label=\Qliteral.test/a",
        r"--managed-namespace-annotation=.*\.(kubernetes|x-k8s)\.io/.*",
        "--nopropagation-label=it's=\"\\",
        "--nopropagation-label=empty=",
        "--nopropagation-name=configmaps/corp-.*",
        "--nopropagation-name=roles.rbac.authorization.k8s.io/local",
    )
    p, quoted, outside = cluster.namespace("in-p"), cluster.namespace("quoted"), cluster.namespace("quoted-not")
    assert [INCLUDED in cluster.labels(name) for name in (p, quoted, outside)] == [True, True, False]
    cluster.subnamespace("in-c", p)
    with refused(403, outside, "--included-namespace-regex"):
        cluster.set_parent(outside, p)
    generated = cluster.create(NAMESPACE, "", generateName=cluster.name("in-"))["metadata"]["name"]
    eventually(lambda: cluster.depths(generated), equals={generated: 0})

    def label(name, key, field="labels"):
        return partial(cluster.patch, NAMESPACE, name, **{field: {key: "1"}})

    closed = [
        label(quoted, "literal.test/a"),
        label(quoted, "kubernetes.io/a"),
        label(quoted, "a.kubernetes.io/a", "annotations"),
        label(outside, p + TREE_SUFFIX),
        partial(cluster.create, NAMESPACE, cluster.name("out"), labels={INCLUDED: "true"}),
    ]
    unrelated = [
        partial(cluster.create, NAMESPACE, cluster.name("in-new")),
        label(quoted, "literalxtest/a"),
        label(quoted, "literal.test/ab"),
        label(quoted, "kubectl.kubernetes.io/last-applied-configuration", "annotations"),
        label(quoted, f"{HNC}/note", "annotations"),
        label(outside, "literal.test/a"),
        partial(cluster.create, ROLE, "x", p, labels={"empty": ""}),
        partial(cluster.create, CONFIG_MAP, "corp-ca", p),
        partial(cluster.create, ROLE, "local", p),
    ]
    assert list(map(outcome, closed + unrelated)) == ["denied"] * len(closed) + ["allowed"] * len(unrelated)
    hedgerow.kill()
    assert list(map(outcome, closed + unrelated)) == ["unanswered"] * len(closed) + ["allowed"] * len(unrelated)
    assert outcome(partial(cluster.create, ROLE, "x", p, labels={"empty": "not"})) == "unanswered"
