"""A converged HNC cluster, spelled out by hand: what each namespace holds is stated, not computed.

    shop                     cost-centre=7, quota `budget`
    ├── shop-data            a full child
    │   └── [s] shop-etl
    └── [s] shop-web         quota `budget`, lower
        └── [s] shop-ci
    stray                    its parent is gone
    loop-a <-> loop-b        a cycle
    taken                    unrelated, though `shop` has an anchor of this name

It includes what a careless successor would repair. HNC ran with ARGUMENTS.
"""

from tests.support.kinds import (
    ANCHOR,
    CONFIG,
    CONFIG_MAP,
    HIERARCHY,
    HNC,
    HRQ,
    INCLUDED,
    INHERITED_FROM,
    LIMIT_RANGE,
    NAMESPACE,
    NETWORK_POLICY,
    RESOURCE_QUOTA,
    ROLE,
    ROLE_BINDING,
    SECRET,
    SUBNAMESPACE_OF,
    TREE_SUFFIX,
    binding,
    pairs,
)
from tests.support.waiting import eventually

ARGUMENTS = [
    "--managed-namespace-label=cost-centre",
    "-managed-namespace-annotation",
    r"shop\.test/.*",
    "--unpropagated-annotation=shop.test/private",
]
SINGLETON = f"hrq.{HNC}"
OWN_KINDS = (HIERARCHY, ANCHOR, CONFIG, HRQ)
COPIED = (CONFIG_MAP, SECRET, ROLE, ROLE_BINDING, NETWORK_POLICY, LIMIT_RANGE)

# Each namespace, and then its ancestors as far as its tree labels go.
LINEAGES = {
    "shop": [],
    "shop-data": ["shop"],
    "shop-etl": ["shop-data", "shop"],
    "shop-web": ["shop"],
    "shop-ci": ["shop-web", "shop"],
    "stray": [],
    "loop-a": [],
    "loop-b": [],
    "taken": [],
}
_SUBNAMESPACES = ("shop-etl", "shop-web", "shop-ci")
_BELOW_SHOP = ("shop-data", "shop-etl", "shop-web", "shop-ci")
_MODES = [
    {"resource": "configmaps", "mode": "Propagate"},
    {"resource": "secrets", "mode": "AllowPropagate"},
    {"resource": "limitranges", "mode": "Ignore"},
    {"resource": "networkpolicies", "group": "networking.k8s.io"},
    {"resource": "gadgets", "group": "gone.test"},
]
_MARKS = {"kubectl.kubernetes.io/last-applied-configuration": "{}", "argocd.argoproj.io/tracking-id": "shop:/x"}
_TREE_PEER = {"namespaceSelector": {"matchExpressions": [{"key": f"shop{TREE_SUFFIX}", "operator": "Exists"}]}}


def load(cluster):
    """Store it in a cluster that has HNC's CRDs, and no webhook yet."""
    _namespaces(cluster)
    _hierarchies(cluster)
    cluster.create(CONFIG, "config", spec={"resources": _MODES})
    _objects(cluster)
    _quotas(cluster)


def identities(cluster):
    """Give the UID and version of every copy, and all of each generated quota but its allowance."""
    found = [(kind, item) for kind in COPIED for item in cluster.list(kind, labels=INHERITED_FROM)]
    found += [(RESOURCE_QUOTA, item) for item in cluster.list(RESOURCE_QUOTA, labels=f"{HNC}/hrq")]
    return {
        (kind.plural, metadata["namespace"], metadata["name"]): _identity(kind, item)
        for kind, item in found
        if (metadata := item["metadata"])["namespace"] in LINEAGES
    }


def _identity(kind, item):
    metadata = item["metadata"]
    if kind != RESOURCE_QUOTA:
        return metadata["uid"], metadata["resourceVersion"]
    annotations = {key: value for key, value in metadata.get("annotations", {}).items() if key != f"{HNC}/allowance"}
    return metadata["uid"], metadata["labels"], annotations, item["spec"]


def labels_of(name):
    levels = [name, *LINEAGES.get(name, [])]
    labels = {f"{level}{TREE_SUFFIX}": str(depth) for depth, level in enumerate(levels)} | {INCLUDED: "true"}
    return labels | ({"cost-centre": "7"} if "shop" in levels else {})


def _namespaces(cluster):
    cluster.patch(NAMESPACE, "default", labels=labels_of("default"))
    for name, ancestors in LINEAGES.items():
        annotations = {"shop.test/owner": "Zoë"} if name.startswith("shop") else {}
        annotations |= {SUBNAMESPACE_OF: ancestors[0]} if name in _SUBNAMESPACES else {}
        cluster.create(NAMESPACE, name, labels=labels_of(name), annotations=annotations)


def _hierarchies(cluster):
    def hierarchy(name, spec, children=(), halted="", anchors=False):
        status = {"children": list(children)} if children else {}
        if halted:
            condition = {"type": "ActivitiesHalted", "status": "True", "reason": halted, "message": "in HNC's words"}
            status["conditions"] = [condition | {"lastTransitionTime": "2023-06-01T00:00:00Z"}]
        finalizers = [f"{HNC}/hasSubnamespace"] if anchors else []
        cluster.create(HIERARCHY, "hierarchy", name, spec=spec, status=status, finalizers=finalizers)

    declared = {"labels": pairs({"cost-centre": "7"}), "annotations": pairs({"shop.test/owner": "Zoë"})}
    hierarchy("shop", declared, ["shop-data", "shop-web"], anchors=True)
    hierarchy("shop-data", {"parent": "shop"}, ["shop-etl"], anchors=True)
    hierarchy("shop-etl", {"parent": "shop-data"})
    hierarchy("shop-web", {"parent": "shop", "allowCascadingDeletion": True}, ["shop-ci"], anchors=True)
    hierarchy("shop-ci", {"parent": "shop-web"})
    hierarchy("stray", {"parent": "departed"}, halted="ParentMissing")
    hierarchy("loop-a", {"parent": "loop-b"}, ["loop-b"], halted="InCycle")
    hierarchy("loop-b", {"parent": "loop-a"}, ["loop-a"], halted="InCycle")
    for name in _SUBNAMESPACES:
        cluster.create(ANCHOR, name, LINEAGES[name][0], spec={}, status={"status": "Ok"}, finalizers=[HNC])
    cluster.create(ANCHOR, "taken", "shop", spec={}, status={"status": "Conflict"}, finalizers=[HNC])


def _objects(cluster):
    def copies(kind, name, origin, holders, labels=None, **fields):
        marks = {INHERITED_FROM: origin, "app.kubernetes.io/managed-by": HNC}
        for holder in holders:
            cluster.create(kind, name, holder, labels=(labels or {}) | marks, **fields)

    def source(kind, name, origin, holders, left_off=None, annotations=None, **fields):
        cluster.create(kind, name, origin, annotations=(annotations or {}) | (left_off or {}), **fields)
        copies(kind, name, origin, holders, annotations=annotations, **fields)

    def selector(name, value):
        return {f"propagate.{HNC}/{name}": value}

    source(ROLE, "reader", "shop", _BELOW_SHOP, rules=[{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}])
    source(ROLE_BINDING, "readers", "shop", _BELOW_SHOP, **binding("staff", "reader", "Role"))
    source(
        NETWORK_POLICY, "own-tree", "shop", _BELOW_SHOP, spec={"podSelector": {}, "ingress": [{"from": [_TREE_PEER]}]}
    )
    helm = {"app.kubernetes.io/managed-by": "Helm", "app.kubernetes.io/instance": "shop"}
    source(CONFIG_MAP, "marked", "shop", _BELOW_SHOP, {"shop.test/private": "x"}, _MARKS, labels=helm, data={"k": "ü"})
    source(CONFIG_MAP, "frozen", "shop-web", ["shop-ci"], immutable=True, binaryData={"k": "AAE="})
    source(CONFIG_MAP, "deep", "shop", ["shop-etl", "shop-ci"], selector("select", f"shop{TREE_SUFFIX}=2"))
    source(CONFIG_MAP, "not-web", "shop", ["shop-data", "shop-etl"], selector("treeSelect", "!shop-web"))
    source(CONFIG_MAP, "not-web", "shop-web", ["shop-ci"], data={"own": "yes"})
    source(CONFIG_MAP, "private", "shop", [], selector("none", "true"))
    source(CONFIG_MAP, "garbled", "shop", [], selector("treeSelect", "a,b"))
    source(CONFIG_MAP, "rancher", "shop", [], labels={"cattle.io/creator": "norman"})
    source(CONFIG_MAP, "held", "shop", [], finalizers=["shop.test/hold"])
    source(SECRET, "pull", "shop", _BELOW_SHOP, selector("all", "true"), data={"k": "c2VjcmV0"})
    source(SECRET, "not-opted-in", "shop", [])
    source(SECRET, "release", "shop", [], selector("all", "true"), type="helm.sh/release.v1")
    copies(CONFIG_MAP, "heirloom", "departed", ["stray"])
    copies(CONFIG_MAP, "circular", "loop-a", ["loop-b"])
    copies(LIMIT_RANGE, "ignored", "shop", _BELOW_SHOP, spec={"limits": [{"type": "Pod", "max": {"cpu": "2"}}]})


def _quotas(cluster):
    for name, limit in (("shop", "4"), ("shop-web", "3")):
        hard = {"services": limit}
        cluster.create(HRQ, "budget", name, spec={"hard": hard}, status={"hard": hard, "used": {"services": "0"}})
    for name in ("shop", *_BELOW_SHOP):
        cluster.create(
            RESOURCE_QUOTA,
            SINGLETON,
            name,
            labels={f"{HNC}/hrq": "true"},
            annotations={f"propagate.{HNC}/none": "true"},
            spec={"hard": {"services": "3" if name in ("shop-web", "shop-ci") else "4"}},
        )
    eventually(lambda: all(item["status"].get("used") for item in cluster.list(RESOURCE_QUOTA)))
