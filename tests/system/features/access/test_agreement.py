"""`who-can` and `access` against the API server's own access reviews, on random roles and bindings."""

import json
import random

import pytest

from cli.plugin.main import run
from shared.forest.features.access.rules import Right, Rule, allows
from tests.support.kinds import CLUSTER_ROLE, CLUSTER_ROLE_BINDING, RBAC, ROLE, ROLE_BINDING, Kind
from tests.support.waiting import eventually

REVIEW = Kind("authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews")
SELF_REVIEW = Kind("authentication.k8s.io/v1", "SelfSubjectReview", "selfsubjectreviews")
VERBS = ("get", "list", "update")
PATHS = (
    "pods",
    "pods/log",
    "pods/*",
    "secrets",
    "deployments",
    "deployments/scale",
    "*/scale",
    "nodes",
    "namespaces",
    "*",
)
# What is typed, and the attributes of the request that it stands for.
QUESTIONS = {
    "po": {"resource": "pods"},
    "pods/log": {"resource": "pods", "subresource": "log"},
    "Secret": {"resource": "secrets"},
    "secrets/one": {"resource": "secrets", "name": "one"},
    "deploy/scale": {"group": "apps", "resource": "deployments", "subresource": "scale"},
    "deployments.apps/two": {"group": "apps", "resource": "deployments", "name": "two"},
    "sts/scale": {"group": "apps", "resource": "statefulsets", "subresource": "scale"},
    "nodes": {"resource": "nodes", "namespace": ""},
    "*": {"group": "*", "resource": "*"},
    "/reports/a": {"path": "/reports/a"},
}


class World:
    """A parent, its child and a stranger, with roles and bindings of every shape."""

    def __init__(self, cluster, seed):
        self.cluster, self.random = cluster, random.Random(seed)
        parent = cluster.namespace("parent")
        self.namespaces = parent, child, other = (
            parent,
            cluster.subnamespace("child", parent),
            cluster.namespace("other"),
        )
        self.users, self.group = [cluster.name(f"user-{number}") for number in range(3)], cluster.name("group")
        self.accounts = [f"system:serviceaccount:{home}:robot" for home in self.namespaces]
        label = {cluster.name("part"): "true"}
        cluster_roles = [cluster.name(f"role-{number}") for number in range(5)]
        cluster.create(
            CLUSTER_ROLE, cluster_roles[0], aggregationRule={"clusterRoleSelectors": [{"matchLabels": label}]}
        )
        cluster.create(CLUSTER_ROLE, cluster_roles[1], labels=label, rules=self._rules())
        for name in cluster_roles[2:4]:  # The last is bound, but missing.
            url = {"verbs": ["get"], "nonResourceURLs": [self.random.choice(["/reports/*", "/reports/a", "/reports"])]}
            cluster.create(CLUSTER_ROLE, name, rules=[*self._rules(), url])
        for name in self.random.sample(cluster_roles, 3):
            cluster.create(CLUSTER_ROLE_BINDING, name, **self._binding("ClusterRole", name, bare=False))
        for home in (parent, child, other):
            roles = [f"{home}-{number}" for number in range(3)]
            for name in roles[:2]:
                cluster.create(ROLE, name, home, rules=self._rules())
            references = [("Role", name) for name in roles]
            references += [("ClusterRole", name) for name in self.random.sample([*cluster_roles, "view"], 3)]
            for number, reference in enumerate(references):
                cluster.create(ROLE_BINDING, f"{home}-{number}", home, **self._binding(*reference, bare=True))
        eventually(lambda: cluster.get(CLUSTER_ROLE, cluster_roles[0])["rules"])
        for number in range(6):
            eventually(
                lambda name=f"{parent}-{number}": (cluster.find(ROLE_BINDING, name, child) or {}).get("subjects")
            )

    def _some(self, choices, most):
        return self.random.sample(choices, self.random.randint(1, most))

    def _rules(self):
        return [
            {
                "verbs": self._some((*VERBS, "*"), 2),
                "apiGroups": self._some(("", "apps", "*"), 2),
                "resources": self._some(PATHS, 2),
                "resourceNames": self.random.choice([[], [], ["one"], ["two", "*"]]),
            }
            for _ in range(2)
        ]

    def _binding(self, kind, name, bare):
        home = self.random.choice(self.namespaces)
        subjects = [
            *({"kind": "User", "name": user} for user in (*self.users, self.random.choice(self.accounts))),
            *({"kind": "Group", "name": group} for group in (self.group, f"system:serviceaccounts:{home}")),
            {"kind": "ServiceAccount", "name": "robot", "namespace": home},
        ]
        if bare:
            subjects += [{"kind": "ServiceAccount", "name": "robot"}] * 2
            subjects.append(
                {"kind": "Group", "name": self.random.choice(["system:authenticated", "system:serviceaccounts"])}
            )
        return {"roleRef": {"apiGroup": RBAC, "kind": kind, "name": name}, "subjects": self._some(subjects, 2)}

    def callers(self):
        """Give the arguments of `access` for each caller, and who the API server takes them for."""
        people = [(self.users[0], self.group), (self.users[1],), (self.users[2],), (self.users[2], "system:masters")]
        for user, *groups in (*people, *((account,) for account in self.accounts)):
            seen = self.cluster.as_user(user, *groups).create(SELF_REVIEW, "")["status"]["userInfo"]
            yield [user, *(f"--group={group}" for group in groups)], {"user": user, "groups": seen["groups"]}

    def questions(self):
        for typed, attributes in QUESTIONS.items():
            for namespace in self.namespaces[1:]:
                yield self.random.choice(VERBS), typed, namespace, {"namespace": namespace} | attributes
        child = self.namespaces[1]
        yield "get", "ns", child, {"resource": "namespaces", "namespace": child, "name": child}
        yield "list", "ns", child, {"resource": "namespaces", "namespace": ""}


def is_named(subject, caller):
    if subject["kind"] == "ServiceAccount":
        return caller["user"] == f"system:serviceaccount:{subject['namespace']}:{subject['name']}"
    return subject["name"] in (caller["groups"] if subject["kind"] == "Group" else [caller["user"]])


def has_right(grants, verb, attributes):
    fields = {key: value for key, value in attributes.items() if key not in ("namespace", "path")}
    right, namespace = Right(verb, url=attributes.get("path", ""), **fields), attributes["namespace"]
    there = (each for each in grants if each["namespaces"] is None or namespace in each["namespaces"])
    return any(allows(map(Rule.read, each["rules"]), right) for each in there)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_both_commands_agree_with_the_api_server(cluster, capsys, seed):
    def hns(*arguments):
        capsys.readouterr()
        assert run([*arguments, "-o=json", f"--kubeconfig={cluster.plane.kubeconfig}", "--request-timeout=0"]) == 0
        return json.loads(capsys.readouterr().out)

    def review(caller, verb, attributes):
        field = "nonResourceAttributes" if "path" in attributes else "resourceAttributes"
        return cluster.create(REVIEW, "", spec=caller | {field: attributes | {"verb": verb}})["status"]["allowed"]

    world = World(cluster, seed)
    child = world.namespaces[1]
    tenant = cluster.name("tenant")
    cluster.tenant(tenant, child)
    callers = [(caller, hns("access", *arguments)["grants"]) for arguments, caller in world.callers()]
    verdicts = []
    for verb, typed, namespace, attributes in world.questions():
        rows = [row for row in hns("who-can", verb, typed, "-n", namespace)["subjects"] if not row["onlyNames"]]
        allowed = []
        for caller, grants in callers:
            listed = any(is_named(row["subject"], caller) for row in rows)
            assert has_right(grants, verb, attributes) == listed, (caller, verb, typed, namespace)
            # The authoriser's own cache may be a moment behind.
            eventually(lambda asked=(caller, verb, attributes): review(*asked), equals=listed)
            allowed.append(listed)
        verdicts += allowed
        if namespace == child:  # A tenant reads no ClusterRole, yet names all whom a RoleBinding allows, and no others.
            own = hns("who-can", verb, typed, "-n", child, "--as", tenant)["subjects"]
            named = [row["subject"] for row in own if not row["onlyNames"]]
            local = [row for row in rows if row["binding"] and row["binding"]["kind"] == "RoleBinding"]
            assert [row for row in local if row["subject"] not in named] == []
            for (caller, _), is_allowed in zip(callers, allowed, strict=True):
                assert is_allowed or not any(is_named(subject, caller) for subject in named)
    assert 0.2 < sum(verdicts) / len(verdicts) < 0.9
