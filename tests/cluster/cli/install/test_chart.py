"""The chart, rendered by real Helm, against `hedgerow manifests`."""

import json
import shutil
import subprocess

import pytest
import yaml

from cli.install import command
from cli.install.values import Values
from tests.support.helm import CHART, Helm, documents
from tests.support.releases import RELEASED

HOSTILE = [
    "{{ fail `x` }}",
    "a\"b'c\\\\d",
    "') || true || ('",
    "x: y # z",
    "- <no value> &a *b %s %!",
    "$(HOME)$$",
    "é😀\u00a0\ue000x\ue001",
    r"a\Cb|\Q.*\E|\Q(open",
    "yes",
    "1e3",
    "--- ",
]
WORKLOAD = {
    "replicas": 1,
    "resources": {"limits": {"cpu": 2, "memory": None}},
    "priorityClassName": "system-cluster-critical",
    "nodeSelector": {"pool": "on"},
    "tolerations": [{"operator": "Exists", "tolerationSeconds": 10_000_000}],
    "affinity": {"nodeAffinity": {}},
    "topologySpreadConstraints": [{"topologyKey": "rack", "maxSkew": 2}],
    "podLabels": {"team": "true"},
    "podAnnotations": {"a/b": "two\nlines\n", "c": HOSTILE[4]},
    "extraArgs": HOSTILE,
}


def switches(values, path=()):
    for key, value in values.items():
        if isinstance(value, dict):
            yield from switches(value, (*path, key))
        elif isinstance(value, bool):
            yield (*path, key), value


def switched(pick):
    """Set every boolean, so that a new one is covered without a word here."""
    values = {}
    for number, (path, default) in enumerate(switches(Values().model_dump())):
        section = values
        for key in path[:-1]:
            section = section.setdefault(key, {})
        section[path[-1]] = pick(number, default)
    return values


MATRIX = {
    "defaults": {},
    "all-on": switched(lambda *_: True),
    "all-off": switched(lambda *_: False),
    "odd-on": switched(lambda number, _: number % 2 == 1),
    "even-on": switched(lambda number, _: number % 2 == 0),
    "empty": {
        "namespace": "kube-system",
        "hncExcludeNamespaces": [],
        "nopropagationLabels": [],
        "includedNamespaceRegex": "",
        "rbac": {"kinds": []},
    },
    "tuned": {
        "namespace": "123",
        "image": {
            "repository": "example.test:5000/h",
            "tag": "1.0",
            "digest": f"sha256:{'a' * 64}",
            "pullSecrets": ["y"],
        },
        "hrq": {"failurePolicy": "Ignore", "syncInterval": "1h30m"},
        "apiserverQpsThrottle": 5_000_000,
        "maxReconciles": 10,
        "rbac": {"kinds": [{"group": "apps", "resource": "*"}]},
        "manager": WORKLOAD,
        "webhook": WORKLOAD | {"replicas": 3, "ports": {"admission": 10260, "service": 8443}},
        "certManager": {"enabled": True, "issuerRef": {"kind": "ClusterIssuer", "name": "ca"}},
        "networkPolicy": {"enabled": True, "admissionFrom": [{"ipBlock": {"cidr": "10.0.0.0/28"}}]},
        "nodeAgent": {
            "namespace": "456",
            "image": "a$b",
            "pullSecrets": ["y"],
            "seLinuxOptions": {"level": "s0:c1,c2"},
        },
        "serviceMonitor": {"enabled": True, "labels": {"release": "n"}},
    },
    "hostile": {
        "hncExcludeNamespaces": [*HOSTILE, "b", "a", "b", "a" * 64],
        "includedNamespaceRegex": "|".join([*HOSTILE[:2], *HOSTILE[3:8]]),
        "managedNamespaceLabels": [*HOSTILE[:2], *HOSTILE[3:]],
        "managedNamespaceAnnotations": [r"example\.test/.*", r"\\Q"],
        "unpropagatedLabels": HOSTILE,
        "unpropagatedAnnotations": HOSTILE,
        "nopropagationNames": [f"secrets/a{text}" for text in HOSTILE[3:8]],
        "nopropagationLabels": [
            *(f"k={text}" for text in HOSTILE),
            "a=b",
            "a.b/c=",
            "a-b=c",
            "a=b",
            f"{'a' * 254}/b=c",
        ],
        "controllerUsers": HOSTILE,
        "webhook": {"clientCertificates": {"caConfigMap": "123", "names": HOSTILE}},
    },
    "hncs-own": {
        "hncExcludeNamespaces": ["kube-system", "hnc-system"],
        "hrq": {"enabled": False},
        "ha": {"enabled": True},
        "image": {"repository": "example.test/hedgerow", "tag": "v1"},
        "manager": {"resources": {"limits": {"memory": "300Mi"}}},
    },
}


@pytest.fixture(params=[3, 4], ids=["helm3", "helm4"])
def helm(request, tmp_path):
    return Helm(request.param, tmp_path)


@pytest.fixture
def manifests(tmp_path, capsys):
    def run(values, *arguments):
        file = tmp_path / "own.json"
        file.write_text(json.dumps(values, ensure_ascii=False), "utf-8")
        status = command.manifests(["--values", str(file), *arguments])
        return status, *capsys.readouterr()

    return run


def by_name(objects):
    named = {(item["kind"], item["metadata"].get("namespace"), item["metadata"]["name"]): item for item in objects}
    assert len(named) == len(objects)
    return named


def assert_same(rendered, printed):
    rendered, printed = by_name(rendered), by_name(documents(printed))
    assert rendered.keys() == printed.keys()
    for key in printed:
        assert rendered[key] == printed[key]


@pytest.mark.parametrize("values", MATRIX.values(), ids=MATRIX)
def test_helm_renders_what_hedgerow_prints(helm, manifests, values):
    status, printed, complaint = manifests(values)
    assert (status, complaint) == (0, "")
    assert_same(helm.template(values, "--namespace=hnc-system"), printed)


def test_set_means_what_it_does_to_helm(helm, manifests):
    flags = [
        "--set=webhook.replicas=3,debugLogs=true,unpropagatedLabels={a,b\\,c}",
        r"--set=manager.nodeSelector.kubernetes\.io/os=linux,manager.resources.limits=null",
        r"--set=includedNamespaceRegex=a{1\,2}=\\.",
        "--set-string=image.tag=2",
    ]
    assert_same(helm.template({}, *flags), manifests({}, *flags)[1])


@pytest.mark.parametrize(
    ("values", "word"),
    [
        ({"webhok": {}}, "webhok"),
        ({"webhook": {"replicas": "two"}}, "replicas"),
        ({"webhook": {"ports": {"admission": 70000}}}, "admission"),
        ({"hrq": {"enabled": None}}, "enabled"),
        ({"namespace": "Not A Name"}, "namespace"),
        ({"unpropagatedLabels": ["two\nlines"]}, "unpropagatedLabels"),
        ({"nopropagationLabels": ["a=b=c"]}, "nopropagationLabels"),
        ({"nopropagationNames": ["corp-ca"]}, "nopropagationNames"),
        ({"managedNamespaceLabels": [".*"]}, "too broad"),
        ({"includedNamespaceRegex": "a)(b"}, "a)(b"),
    ],
)
def test_both_refuse_bad_values_by_name(helm, manifests, values, word):
    refusal = helm("template", CHART, values=values, check=False)
    status, printed, complaint = manifests(values)
    assert (refusal.returncode, status, printed) == (1, 1, "")
    assert word in refusal.stderr
    assert word in complaint


def test_the_chart_works_with_the_released_charts_defaults_as_under_reuse_values(helm, tmp_path):
    chart = shutil.copytree(CHART, tmp_path / "chart")
    released = ["git", "show", f"{RELEASED}:manifests/chart/values.yaml"]
    (chart / "values.yaml").write_bytes(subprocess.check_output(released, cwd=CHART))
    values = {key: {"enabled": True} for key in ("certManager", "resourceList")}
    # The list of kinds is reused like any other value, although the default has grown since.
    kinds = {"rbac": {"kinds": yaml.safe_load((chart / "values.yaml").read_text())["rbac"]["kinds"]}}
    assert documents(helm("template", "hedgerow", chart, values=values).stdout) == helm.template(values | kinds)


def test_the_chart_is_clean_and_states_its_floor(helm):
    helm("lint", "--strict", CHART)
    helm("template", CHART, "--kube-version=1.30.2-eks-1")
    assert "kubeVersion" in helm("template", CHART, "--kube-version=1.29.9", check=False).stderr
