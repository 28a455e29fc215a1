from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import manifests
from shared.api.resource import CONFIG_MAPS, ROLE_BINDINGS
from shared.forest.features.baselines.coverage import Action, Baseline, Binding, coverage, new_binding, plan_binding
from shared.forest.features.baselines.status import Observed, Tally, baseline_status
from shared.forest.scope import Scope
from tests.support.forests import grow
from tests.support.kinds import INHERITED_FROM, RBAC
from tests.support.policies import BASELINE_LABEL

TEAM = {"kind": "Group", "name": "platform"}
ROBOT = {"kind": "ServiceAccount", "name": "robot", "namespace": "c"}
GOING = {"deletionTimestamp": "now"}


def baseline(metadata=None, **spec):
    scope = {} if spec.keys() & {"allNamespaces", "subtrees"} else {"subtrees": ["p"]}
    spec = {"clusterRole": "admin", "subjects": [TEAM, ROBOT], **scope, **spec}
    return Baseline.read({"metadata": {"name": "b", "uid": "u", **(metadata or {})}, "spec": spec})


def body(metadata=None, *, ours=True, role="admin", **fields):
    made = new_binding(baseline(), baseline(clusterRole=role).spec, "c", {})
    base = made["metadata"] if ours else {"name": "b", "namespace": "c"}
    return made | {"metadata": base | (metadata or {})} | fields


def stored(*arguments, **fields):
    return Binding.read(body(*arguments, **fields))


@pytest.mark.parametrize(
    ("spec", "covered"),
    [
        pytest.param({"allNamespaces": True}, "p c kube-x kube-y below kube", id="all-managed"),
        pytest.param({"subtrees": ["c", "kube"]}, "c kube-x kube", id="subtrees"),
        pytest.param({"allNamespaces": True, "excludeRoots": ["kube-*"]}, "p c kube-x kube", id="prefix-of-roots-only"),
        pytest.param(
            {"allNamespaces": True, "excludeRoots": ["kube", "c"]}, "p c kube-x kube-y below", id="exact-root"
        ),
        pytest.param({"subtrees": ["p", "kube-x"], "excludeSubtrees": ["c"]}, "p", id="exclusion-beats-inclusion"),
        pytest.param({"subtrees": ["below"], "excludeRoots": ["*"]}, "", id="root-exclusion-beats-inclusion"),
    ],
)
def test_scope(spec, covered):
    scope = Scope(frozenset({"excluded"}), home="home")
    forest = grow("p > c => kube-x; kube-y > below; kube; excluded; home", scope=scope)
    assert {name for name in forest.namespaces if coverage(baseline(**spec).spec, forest, name).covered} == set(
        covered.split()
    )


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.data())
def test_a_child_is_covered_like_its_parent_unless_it_is_named(data):
    names = [f"n{number}" for number in range(6)]
    parents = {name: data.draw(st.sampled_from([None, *names[:place]])) for place, name in enumerate(names)}
    forest = grow(";".join(f"{parent} > {name}" if parent else name for name, parent in parents.items()))
    some = st.lists(st.sampled_from(names), max_size=2)
    subtrees, roots, excluded = [data.draw(st.sampled_from(names)), *data.draw(some)], data.draw(some), data.draw(some)
    spec = baseline(subtrees=subtrees, excludeRoots=roots, excludeSubtrees=excluded).spec
    inside, barred = {None: False}, {None: False}
    for name, parent in parents.items():
        inside[name] = inside[parent] or name in subtrees
        barred[name] = barred[parent] or name in excluded or (not parent and name in roots)
        assert coverage(spec, forest, name).covered is (inside[name] and not barred[name])


RESPELLED = [{"kind": "ServiceAccount", "name": "robot", "apiGroup": ""}, TEAM | {"apiGroup": RBAC}, TEAM]
REPLACE = baseline(onConflict="Replace")
ELSEWHERE = baseline(subtrees=["x"])
COPY = {"labels": {INHERITED_FROM: "p"}}


@pytest.mark.parametrize(
    ("policy", "found", "expected"),
    [
        pytest.param(baseline(), None, Action.CREATE, id="creates"),
        pytest.param(baseline(), stored(), None, id="rests"),
        pytest.param(baseline(), stored(subjects=RESPELLED), None, id="subjects-are-a-set-after-defaults"),
        pytest.param(baseline(), stored(subjects=[TEAM]), Action.UPDATE, id="restores-subjects"),
        pytest.param(baseline(), stored({"annotations": {}}), Action.UPDATE, id="restores-markers"),
        pytest.param(baseline(), stored({"ownerReferences": []}, subjects=[]), Action.UPDATE, id="knows-it-by-label"),
        pytest.param(baseline({"uid": "new"}), stored(), Action.UPDATE, id="takes-over-from-a-namesake"),
        pytest.param(baseline(), stored(role="view"), Action.RECREATE, id="recreates-for-a-role"),
        pytest.param(baseline(), stored(ours=False), Action.UPDATE, id="adopts-in-place"),
        pytest.param(baseline(), stored(ours=False, subjects=[TEAM]), Action.CONFLICT, id="reports-other-subjects"),
        pytest.param(baseline(), stored(ours=False, role="view"), Action.CONFLICT, id="reports-another-role"),
        pytest.param(REPLACE, stored(ours=False, subjects=[TEAM]), Action.UPDATE, id="replaces-subjects"),
        pytest.param(REPLACE, stored(ours=False, role="view"), Action.RECREATE, id="replaces-a-role"),
        pytest.param(baseline(), stored(COPY, ours=False, role="view"), Action.RECREATE, id="beats-a-copy"),
        pytest.param(baseline(), stored(GOING, role="view"), Action.REVOKE, id="empties-a-held-old-role"),
        pytest.param(baseline(), stored(GOING, role="view", subjects=[]), Action.BLOCKED, id="then-reports-it"),
        pytest.param(ELSEWHERE, stored(), Action.DELETE, id="removes-out-of-scope"),
        pytest.param(ELSEWHERE, stored(GOING), Action.REVOKE, id="empties-what-a-finalizer-keeps"),
        pytest.param(ELSEWHERE, stored(ours=False), None, id="spares-a-namesake"),
        pytest.param(None, stored(), Action.DELETE, id="removes-with-the-policy"),
        pytest.param(None, stored({"ownerReferences": []}), None, id="spares-an-orphan"),
        pytest.param(baseline(GOING), None, None, id="leaves-deletion-to-the-collector"),
        pytest.param(baseline(subjects=[]), stored(role="view"), None, id="invalid-policy-changes-nothing"),
    ],
)
def test_plan(policy, found, expected):
    assert plan_binding(policy, grow("p > c"), "c", found) is expected


@pytest.mark.parametrize(
    ("description", "policy", "found", "expected"),
    [
        pytest.param("gone? > p > c", baseline(), None, None, id="adds-nothing"),
        pytest.param("gone? > c", baseline(), stored(), None, id="removes-nothing"),
        pytest.param("x > c > x", baseline(), stored(), None, id="removes-nothing-in-a-cycle"),
        pytest.param("gone? > c", baseline(subjects=[TEAM]), stored(), Action.UPDATE, id="still-revokes-a-subject"),
        pytest.param("gone? > c", baseline(allNamespaces=True), None, Action.CREATE, id="needs-no-ancestry"),
        pytest.param("p > c~", baseline(), None, None, id="skips-terminating"),
        pytest.param("p > c~", None, stored(), None, id="leaves-teardown-alone"),
    ],
)
def test_plan_while_frozen(description, policy, found, expected):
    assert plan_binding(policy, grow(description), "c", found) is expected


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"subjects": []}, "spec.subjects"),
        ({"subjects": [TEAM, {"kind": "ServiceAccount", "name": "robot"}]}, "spec.subjects[1].namespace"),
        ({"subjects": [ROBOT | {"name": "Robot"}]}, "spec.subjects[0].name"),
        ({"subjects": [TEAM | {"namespace": "c"}]}, "spec.subjects[0].namespace"),
        ({"subjects": [ROBOT | {"apiGroup": RBAC}]}, "spec.subjects[0].apiGroup"),
        ({"subjects": [TEAM | {"kind": "Team"}]}, "spec.subjects[0].kind"),
        ({"clusterRole": "a/b"}, "spec.clusterRole"),
        ({"allNamespaces": True, "subtrees": ["p"]}, "spec"),
        ({"allNamespaces": False}, "spec"),
        ({"subtrees": ["p", "P"]}, "spec.subtrees[1]"),
        ({"excludeSubtrees": ["kube-*"]}, "spec.excludeSubtrees[0]"),
        ({"excludeRoots": ["*-system"]}, "spec.excludeRoots[0]"),
    ],
)
def test_a_fault_names_its_field(spec, field):
    assert [fault.field for fault in baseline(**spec).faults] == [field]


def test_only_a_labelled_and_owned_role_binding_is_kept_from_propagation():
    metadata = body()["metadata"]
    assert Baseline.keeps(ROLE_BINDINGS, metadata)
    assert not Baseline.keeps(CONFIG_MAPS, metadata)
    for lacking in ({"labels": {}}, {"ownerReferences": []}, {"name": "other"}):
        assert not Baseline.keeps(ROLE_BINDINGS, metadata | lacking)


def test_a_replacement_keeps_what_others_had_added_but_is_no_copy():
    replaced = {"labels": {"theirs": "1", INHERITED_FROM: "p", BASELINE_LABEL: "no"}, "annotations": {"note": "2"}}
    metadata = new_binding(baseline(), baseline().spec, "c", replaced)["metadata"]
    assert metadata["labels"] == {"theirs": "1", BASELINE_LABEL: "true", "app.kubernetes.io/managed-by": "hedgerow"}
    assert metadata["annotations"] == {"note": "2", "propagate.hnc.x-k8s.io/none": "true"}


def status_of(policy, description, bindings, *, role_exists=True, failures=None):
    forest, tally = grow(description), Tally()
    for name in (*forest.namespaces, "deleted-meanwhile"):
        tally.count(policy, forest, name, bindings.get(name))
    status = baseline_status(policy, forest, Observed(tally, role_exists, failures or {}), "now")
    return status, {each["type"]: each["reason"] for each in status["conditions"]}


def test_status_counts_everything_and_lists_the_first_twenty_conflicts():
    names = [f"n{number:02}" for number in range(25)]
    bindings = dict.fromkeys(names, stored(ours=False, role="view")) | {"p": stored()}
    status, reasons = status_of(baseline(), ";".join(f"p > {name}" for name in ["late", *names[::-1]]) + ";x", bindings)
    assert (status["desired"], status["ready"], reasons) == (27, 1, {"Ready": "Conflict"})
    assert [conflict["namespace"] for conflict in status["conflicts"]] == names[:20]


def test_status_names_each_problem():
    whole = {"p": stored()}
    assert status_of(baseline(), "p", whole)[1] == {"Ready": "Ready"}
    assert status_of(baseline(), "p", {})[1] == {"Ready": "Progressing"}
    assert status_of(baseline(subtrees=["x"]), "p; x", whole | {"x": stored()})[1] == {"Ready": "Progressing"}
    assert status_of(baseline(), "p", {}, failures={"p": "refused"})[1] == {"Ready": "WriteFailed"}
    assert status_of(baseline(), "p", whole, role_exists=False)[1].keys() == {"Ready", "RoleMissing"}
    assert status_of(baseline(excludeSubtrees=["gone"]), "p", whole)[1].keys() == {"Ready", "SubtreeMissing"}
    assert status_of(baseline(), "p; gone? > c", whole)[1].keys() == {"Ready", "ActivitiesHalted"}


def test_the_example_covers_what_the_customer_admin_controller_did():
    text = Path(manifests.__file__).with_name("examples").joinpath("customer-admin.yaml").read_text()
    policies = [Baseline.read(item) for item in yaml.safe_load_all(text)]
    assert {each.name: (each.spec.cluster_role, each.spec.subjects[0].name) for each in policies} == {
        "osa-customer-admin": ("admin", "osa-customer-admins"),
        "osa-customer-admin-project": ("customer-admin-project", "osa-customer-admins"),
    }
    forest = grow("default; openshift; kubernetes; kube; openshift-a; kubernetes-a; kube-a; kubeflow; shop")
    for each in policies:
        assert [name for name in forest.namespaces if coverage(each.spec, forest, name).covered] == ["kubeflow", "shop"]
