"""How a question is read, and the ways to take a right that need no cluster to show."""

import click
import pytest

from cli.plugin.features.access.questions import read_right, read_subject
from shared.api.catalogue import Catalogue, Served
from shared.api.resource import CLUSTER_ROLES, NAMESPACES, PODS
from shared.forest.copies.bindings import Holder
from shared.forest.features.access.bindings import Rbac, identity
from shared.forest.features.access.escalation import escalations
from shared.forest.features.access.rules import Right
from tests.support.kinds import HNC, INHERITED_FROM, RBAC, binding

CATALOGUE = Catalogue(
    (
        Served(PODS, "pod", frozenset(), False, ("po",), ("log",)),
        Served(NAMESPACES, "namespace", frozenset(), False),
        Served(CLUSTER_ROLES, "clusterrole", frozenset(), False),
    )
)
READ = {"verbs": ["get"], "apiGroups": [""], "resources": ["secrets"]}


@pytest.mark.parametrize(
    ("verb", "typed", "subresource", "expected"),
    [
        ("get", "po/log", None, (Right("get", "", "pods", "log"), "n")),
        ("get", "pods/log", "", (Right("get", "", "pods", name="log"), "n")),
        ("get", "pods/Web", "log", (Right("get", "", "pods", "log", "Web"), "n")),
        ("update", "*.apps/scale", None, (Right("update", "apps", "*", "scale"), "n")),
        ("delete", "namespaces/m", None, (Right("delete", "", "namespaces", name="m"), "m")),
        ("create", "namespaces", None, (Right("create", "", "namespaces"), "")),
        ("bind", "clusterroles/view", None, (Right("bind", RBAC, "clusterroles", name="view"), "n")),
        ("impersonate", "users", None, (Right("impersonate", "", "users"), "")),
    ],
)
def test_a_right_is_asked_where_the_api_server_would_ask_it(verb, typed, subresource, expected):
    assert read_right(CATALOGUE, verb, typed, subresource, "n") == expected


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("lead", ("User", "lead", "")),
        ("https://issuer.test/a#lead", ("User", "https://issuer.test/a#lead", "")),
        ("Group/org/team", ("Group", "org/team", "")),
        ("sa/robot", ("ServiceAccount", "robot", "n")),
        ("serviceaccount/m/robot", ("ServiceAccount", "robot", "m")),
        ("system:serviceaccount:m:robot", ("ServiceAccount", "robot", "m")),
    ],
)
def test_spellings_of_a_subject(typed, expected):
    assert read_subject(typed, "n") == expected


@pytest.mark.parametrize("typed", ["group/", "sa/a/b/c", "sa/m/"])
def test_a_malformed_subject_is_refused_by_name(typed):
    with pytest.raises(click.ClickException, match=typed):
        read_subject(typed, "n")


def test_an_anonymous_caller_is_not_authenticated():
    assert {each.name for each in identity(Holder("User", "system:anonymous"))} == {
        "system:anonymous",
        "system:unauthenticated",
    }


def rule(verbs, resource, *names):
    return {"verbs": verbs.split(), "apiGroups": [RBAC], "resources": [resource], "resourceNames": names}


def placed(path, origin="", **fields):
    namespace, _, name = path.rpartition("/")
    return {
        "metadata": {"namespace": namespace, "name": name, "labels": {INHERITED_FROM: origin} if origin else {}},
        **fields,
    }


WRITES = rule("create", "rolebindings")
OTHERS = [placed("top/old", **binding("other", "reader")), placed("top/kept", **binding("other", "reader"))]
COPY = placed("low/old", "top", **binding("other", "reader"))


@pytest.mark.parametrize(
    ("place", "rules", "expected"),
    [
        pytest.param("top", [WRITES, rule("bind", "roles", "local")], 'may bind Role "local"', id="binds-a-lower-role"),
        pytest.param("top", [rule("patch", "rolebindings", "old"), READ], "has the right there", id="joins-a-binding"),
        pytest.param("top", [rule("patch", "rolebindings", "kept"), READ], "has the right", id="lets-a-binding-down"),
        pytest.param("low", [rule("patch", "rolebindings"), rule("bind", "clusterroles")], None, id="only-a-copy"),
        pytest.param("top", [rule("update escalate", "roles")], 'with escalating Role "own"', id="widens-its-own-role"),
        pytest.param("top", [WRITES, rule("bind", "clusterroles", "granter")], "several steps", id="binds-a-binder"),
        pytest.param("top", [WRITES, rule("create escalate", "roles")], None, id="could-not-bind-its-new-role"),
        pytest.param("top", [WRITES, rule("create escalate bind", "roles", "x")], None, id="creates-have-no-name"),
        pytest.param("side", [WRITES, rule("bind", "clusterroles")], None, id="not-an-ancestor"),
        pytest.param("", [rule("create bind", "*")], "writes ClusterRoleBindings", id="the-cluster"),
        pytest.param("", [rule("create escalate", "clusterroles")], "aggregates", id="feeds-an-aggregated-role"),
    ],
)
def test_ways_to_take_a_right(place, rules, expected):
    roles = [
        placed("reader", rules=[READ]),
        placed("granter", rules=[rule("bind", "clusterroles")]),
        placed("low/local", rules=[READ]),
        placed(f"{place}/own", rules=rules, aggregationRule=None if place else {"clusterRoleSelectors": [{}]}),
    ]
    own = placed(f"{place}/own", **binding("user", "own", "Role" if place else "ClusterRole"))
    found = escalations(Rbac(roles, [own, *OTHERS, COPY]), Right("get", "", "secrets"), ["top", "low"])
    assert [each.holder.name for each in found[:1]] == (["user"] if expected else [])
    assert not expected or expected in found[0].how


@pytest.mark.parametrize(
    ("administered", "expected"),
    [
        (["low"], None),
        (["side", "low"], None),
        (["middle"], None),
        (["middle", "low"], ("ancestor middle", "low")),
        (["top"], ("ancestor top", "top")),
        ([""], ("cluster", "low")),
    ],
)
def test_a_move_takes_an_admin_further_up(administered, expected):
    roles = [placed("mover", rules=[rule("update", "hierarchyconfigurations") | {"apiGroups": [HNC]}])]
    rbac = Rbac(roles, [placed(f"{place}/own", **binding("user", "mover")) for place in administered])
    question = rbac, Right("get", "", "secrets"), ["top", "middle", "low"]
    found = [(str(each.place), each.how.split('"')[1]) for each in escalations(*question)]
    assert found == ([expected] if expected else [])
    assert escalations(*question, movable=False) == []
