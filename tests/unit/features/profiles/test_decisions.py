"""Variables, matching, labels and clashes, decided on a forest."""

import json
import random

import pytest

from shared.api.resource import CONFIG_MAPS, RESOURCE_QUOTAS, ROLE_BINDINGS, SECRETS, SERVICE_ACCOUNTS
from shared.forest.feature_list import overlays
from shared.forest.features.baselines.coverage import Baseline
from shared.forest.features.profiles.matching import Profile, Site
from shared.forest.features.profiles.merging import plan_merge
from shared.forest.features.profiles.objects import furnishing
from shared.forest.features.profiles.schemas import Schemas
from shared.forest.features.profiles.shifts import inputs, reaches_below, shifts, shifts_below
from shared.forest.features.profiles.state import state_of
from shared.forest.ownership import Claims, kind_key
from shared.forest.policy.left_behind import Restriction, left_behind
from shared.forest.policy.tree_rules import read_rules
from shared.forest.records import Declared
from tests.support.doctor import facts, said
from tests.support.forests import SCOPE, edit, edit_hierarchy, grow, settle
from tests.support.kinds import (
    ANCHOR,
    CONFIG_MAP,
    HIERARCHY,
    HNC,
    HRQ,
    RESOURCE_QUOTA,
    ROLE,
    ROLE_BINDING,
    SECRET,
    SERVICE_ACCOUNT,
    Kind,
)
from tests.support.policies import NAMESPACE_POLICY
from tests.support.profiles import CHOICE, ENFORCE, STATE, entry, grant

KINDS = {kind_key(each): each for each in (CONFIG_MAPS, SECRETS, SERVICE_ACCOUNTS, ROLE_BINDINGS)}
VERSION = f"{ENFORCE}-version"
ENV = "managed.test/env"
TREE = "corp > team => team-prod; other"


def profile(name="p", *objects, **spec):
    return Profile.read({"metadata": {"name": name, "uid": name}, "spec": spec | {"objects": list(objects)}})


def apply(forest, *claimants, epoch="crd"):
    claims = Claims(claimants, lambda _: epoch)
    forest.overlays = overlays(claims)
    settle(forest)
    return claims


def having(forest, name="p"):
    return sorted(key for key, each in forest.namespaces.items() if name in state_of(each.annotations).profiles)


def rendered(data, name="team-prod", **metadata):
    forest = grow(TREE)
    edit(forest, name, **{field: getattr(forest.namespaces[name], field) | pairs for field, pairs in metadata.items()})
    return furnishing(apply(forest, profile("p", entry(CONFIG_MAP, "c", data=data), match={})), forest, name, KINDS)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("${namespace} ${parent} ${root}", "team-prod team corp"),
        ("${path[0]}/${path[1]}/${ path[2] }", "corp/team/team-prod"),
        ("${labels[tier]}", "gold"),
        ("$${root} $root $$ {root}", "${root} $root $$ {root}"),
        ("${annotations[a.test/note]}", '", "x": {"${root}": ['),
    ],
)
def test_a_variable_is_replaced_once_and_its_value_stays_text(text, expected):
    plan = rendered(
        {"k": text, text: "v"}, labels={"tier": "gold"}, annotations={"a.test/note": '", "x": {"${root}": ['}
    )
    assert plan.items[0].body["data"] == {"k": expected, expected: "v"}


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({"k": "${parent}"}, "no ancestor there"),
        ({"k": "${path[1]}"}, "no ancestor there"),
        ({"k": "${labels[absent]}"}, 'no label "absent"'),
        ({"k": "${annotations[long]}"}, "longer than 1024"),
        ({"corp": "a", "${root}": "b"}, "become the same"),
    ],
)
def test_what_cannot_be_rendered_is_reported_and_left_as_it_is(data, words):
    plan = rendered(data, "corp", annotations={"long": "x" * 1025})
    assert (plan.items, [each.reason for each in plan.troubles]) == ([], ["RenderFailed"])
    assert words in plan.troubles[0].message
    assert (plan.leaves("p", CONFIG_MAPS, "c"), plan.leaves("p", CONFIG_MAPS, "dropped")) == (True, False)


def test_a_label_cannot_become_one_of_hedgerows_own_keys():
    forest = grow("a", annotations={"a": {"managed.test/key": f"propagate.{HNC}/all"}})
    template = entry(SECRET, "s", metadata={"annotations": {"${annotations[managed.test/key]}": "true"}})
    plan = furnishing(apply(forest, profile("p", template, match={})), forest, "a", KINDS)
    assert (plan.items, plan.troubles[0].reason) == ([], "RenderFailed")


def nested(depth):
    return {"k": nested(depth - 1)} if depth else "v"


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ([entry(CONFIG_MAP, "c", data={"k": "${root"})], "never closed"),
        ([entry(CONFIG_MAP, "c", data={"k": "${labels[a b]}"})], "not a known variable"),
        ([entry(CONFIG_MAP, "c", data={"k": "${labels[-]}"})], "valid key"),
        ([entry(Kind("v1", "${namespace}", ""), "c")], "kinds must be known"),
        ([entry(CONFIG_MAP, "c", **{"${namespace}": {}})], "choose a field"),
        ([entry(CONFIG_MAP, "${labels[a]}")], "which object is displaced"),
        ([entry(CONFIG_MAP, "c", metadata={"namespace": "kube-system"})], "metadata.namespace: cannot be set"),
        ([entry(CONFIG_MAP, "c", metadata={"finalizers": ["x"]})], "metadata.finalizers: cannot be set"),
        ([entry(CONFIG_MAP, "c", metadata={"labels": {f"{HNC}/inherited-from": "x"}})], "only Hedgerow"),
        ([entry(CONFIG_MAP, "c", metadata={"labels": {"a": 1}})], "map of strings"),
        ([grant("b", "${annotations[role]}", "g")], "rights that are granted"),
        ([entry(ROLE, "r", rules=[{"verbs": ["${labels[verb]}"]}])], "rights that are granted"),
        ([entry(NAMESPACE_POLICY, "policy", spec={"x": "${labels[a]}"})], "nobody checks"),
        ([entry(HIERARCHY, "hierarchy")], "says where a namespace is"),
        ([entry(ANCHOR, "a")], "needs mode CreateOnce"),
        ({"match": {}, "objects": [entry(ANCHOR, "a", "CreateOnce")]}, "needs match.depth"),
        ([entry(HRQ, "q", "Merge")], "Hedgerow's own kinds"),
        ([entry(CONFIG_MAP, "c"), entry(CONFIG_MAP, "c")], "also in spec.objects[0]"),
        ([{"object": {"kind": "ConfigMap"}}], "apiVersion: is required"),
        ([entry(CONFIG_MAP, f"c{number}") for number in range(101)], "at most 100"),
        ([entry(CONFIG_MAP, "c", data={"k": "x" * (256 << 10)})], "256 KiB"),
        ([entry(CONFIG_MAP, "c", data=nested(40))], "32 levels"),
        ([entry(CONFIG_MAP, "c", data={"k": "${root}" * 1001})], "1000 times"),
        ({"labels": {"${labels[a]}": "x"}}, "may not come from"),
        ({"labels": {ENFORCE: "${labels[a]}"}}, "written out"),
        ({"labels": {VERSION: "v1.30"}}, "needs its level"),
        ({"annotations": {f"{HNC}/subnamespace-of": "x"}}, "only Hedgerow"),
        ({"match": {"namePattern": "("}}, "not an RE2 pattern"),
        ({"match": {"subtrees": []}}, "spec.match.subtrees"),
        ({"match": {"selector": " "}}, "is blank"),
        ({"match": {"selector": "!hnc.x-k8s.io/has-children"}}, "adding or deleting a child"),
        ({"labels": {"a": "${labels[hnc.x-k8s.io/has-children]}"}}, "adding or deleting a child"),
        ({"lables": {}}, "spec.lables: is not known"),
    ],
)
def test_a_bad_profile_is_refused_by_name(spec, words):
    read = Profile.read({"metadata": {"name": "p"}, "spec": spec if isinstance(spec, dict) else {"objects": spec}})
    assert not read.recipe
    assert words in "; ".join(f"{field}: {problem}" for field, problem in read.faults)


@pytest.mark.parametrize(
    ("match", "expected"),
    [
        (None, []),
        ({}, ["corp", "other", "team", "team-prod"]),
        ({"subtrees": ["team", "other"]}, ["other", "team", "team-prod"]),
        ({"namePattern": "team"}, ["team"]),
        ({"depth": 0}, ["corp", "other"]),
        ({"selector": f"{ENV}=a"}, ["team", "team-prod"]),
        ({"subtrees": ["corp"], "depth": 2, "namePattern": ".*-prod", "selector": ENV}, ["team-prod"]),
        ({"subtrees": ["other"], "namePattern": ".*-prod"}, []),
    ],
)
def test_all_that_is_given_must_hold(match, expected):
    forest = grow(f"{TREE}; excluded", labels={"team": {ENV: "a"}})
    apply(forest, profile(match=match))
    assert having(forest) == expected


def test_one_profiles_labels_set_off_no_other_and_own_values_return():
    forest = grow("a", own_labels={"a": {"tier": "own"}}, labels={"a": {ENV: "declared"}})
    before = forest.namespaces["a"]
    first = profile("p", match={"selector": "tier=own"}, labels={"tier": "gold", ENV: "imposed"})
    for _ in range(2):
        apply(forest, first, profile("q", match={"selector": "tier=gold"}))
        assert (having(forest), having(forest, "q")) == (["a"], [])
        assert {"tier": "gold", ENV: "imposed"}.items() <= forest.namespaces["a"].labels.items()
    apply(forest)
    assert forest.namespaces["a"] == before


@pytest.mark.parametrize(
    ("own", "asked", "expected"),
    [
        ({}, {ENFORCE: "baseline", VERSION: "v1.30"}, ("baseline", "v1.30")),
        ({ENFORCE: "restricted"}, {ENFORCE: "privileged"}, ("restricted", None)),
        ({ENFORCE: "baseline", VERSION: "v1.0"}, {ENFORCE: "restricted"}, ("restricted", "latest")),
        ({VERSION: "v1.0"}, {ENFORCE: "restricted", VERSION: "v1.30"}, ("restricted", "v1.30")),
        ({ENFORCE: "restricted"}, {ENFORCE: "restricted", VERSION: "v1.30"}, ("restricted", None)),
    ],
)
def test_pod_security_only_gets_stricter(own, asked, expected):
    forest = grow("a", own_labels={"a": own})
    for _ in range(2):
        apply(forest, profile(match={}, labels=asked))
        assert tuple(map(forest.namespaces["a"].labels.get, (ENFORCE, VERSION))) == expected


@pytest.mark.parametrize(("epoch", "stays"), [("crd", False), ("", True), ("reinstalled", True)])
def test_a_profile_that_is_lost_with_its_crd_keeps_its_work(epoch, stays):
    forest = grow("a")
    apply(forest, profile(match={}, labels={ENFORCE: "restricted"}))
    plan = furnishing(apply(forest, epoch=epoch), forest, "a", KINDS)
    assert (ENFORCE in forest.namespaces["a"].labels, plan.leaves("p", SECRETS, "any")) == (stays, stays)


def test_a_name_goes_to_a_baseline_then_to_matched_profiles_by_name_then_to_chosen_ones():
    forest = grow("n")
    edit(forest, "n", annotations={CHOICE: " a ,"})
    objects = entry(CONFIG_MAP, "c"), grant("audit", "view", "g")
    spec = {"clusterRole": "view", "subjects": [{"kind": "Group", "name": "g"}], "allNamespaces": True}
    claims = apply(
        forest,
        profile("a", *objects, labels={"k": "a"}),
        *(profile(name, *objects, match={}, labels={"k": name}) for name in "cb"),
        Baseline.read({"metadata": {"name": "audit"}, "spec": spec}),
    )
    plan = furnishing(claims, forest, "n", KINDS)
    assert ([(each.profile, each.name) for each in plan.items], forest.namespaces["n"].labels["k"]) == (
        [("b", "c")],
        "b",
    )
    assert sorted(each.profile for each in plan.troubles if each.reason == "Conflict") == list("aaabccc")
    assert claims.first(forest, ROLE_BINDINGS, "n", "audit").reason == "Baseline"
    assert claims.first(forest, CONFIG_MAPS, "n", "c").reason == "Profile"


@pytest.mark.parametrize(
    ("objects", "value", "verbs"),
    [
        ([entry(CONFIG_MAP, "c", data={"k": f"${{labels[{ENV}]}}"})], "b", []),
        ([entry(CONFIG_MAP, "c", data={"k": f"${{labels[{ENV}]}}"})], None, ["update"]),
        ([entry(HRQ, "q", spec={"hard": {"pods": f"${{labels[{ENV}]}}"}})], "b", ["update"]),
        ([grant("b", "view", f"${{labels[{ENV}]}}")], "b", ["use"]),
    ],
)
def test_setting_what_a_limit_or_a_binding_is_made_from_takes_a_right(objects, value, verbs):
    sites = (Site.named(grow("a", labels={"a": {ENV: each} if each else {}}), "a") for each in ("a", value))
    assert [each.verb for each in shifts(Claims([profile("p", *objects, match={})]), *sites)] == verbs


def test_a_label_that_future_subnamespaces_would_inherit_counts_already():
    claims = Claims(profile(env, match={"depth": 1, "selector": f"{ENV}={env}"}) for env in ("prod", "dev"))
    sites = (Site.named(grow("a", labels={"a": {ENV: each}}), "a") for each in ("prod", "dev"))
    assert [each[:2] for each in shifts_below(claims, SCOPE, *sites)] == [("prod", "update"), ("dev", "use")]


def test_a_label_that_a_tenant_can_get_by_a_name_is_not_one_to_trust():
    claims = Claims(
        [
            profile("p", match={"namePattern": "x.*"}, labels={"a": "1"}),
            profile("q", match={"depth": 0}, labels={"b": "1"}),
        ]
    )
    assert list(map(claims.offers_label, "abc")) == [True, False, False]


@pytest.mark.parametrize(("match", "is_left"), [({"depth": 0}, True), ({}, False)])
def test_a_subnamespace_leaves_a_profiles_limit_behind_unless_it_gets_its_own(match, is_left):
    forest = grow("p => c")
    claims = apply(forest, profile("p", entry(RESOURCE_QUOTA, "q"), match=match))
    found = left_behind(forest, "c", [Restriction(RESOURCE_QUOTAS, "p", "q", "p", is_kept=True)], {}, claims)
    assert ["profile" in each.remedy for each in found] == [True] * is_left


def test_a_profile_reserves_the_names_that_it_refers_to():
    subjects = [{"kind": "ServiceAccount", "name": "robot", "namespace": "ci"}]
    read = profile("p", entry(ROLE_BINDING, "b", subjects=subjects), match={"subtrees": ["corp"]})
    assert [bool(read.reserves(name)) for name in ("corp", "ci", "other")] == [True, True, False]


def test_the_doctor_names_the_profiles_that_are_gone():
    found = said(facts("a; b", notes={"a": {STATE: '{"profiles": {"lost": "x"}}'}, "b": {CHOICE: "absent"}}))
    assert '"lost" is gone, and what it made is held in "a"' in found["ProfileLost"]
    assert '"absent" does not exist, but is chosen by "b"' in found["ProfileMissing"]


def test_a_damaged_record_reads_as_none():
    assert {state_of({STATE: text}) == state_of({}) for text in ("{", "7", '{"labels": {"k": 1}}')} == {True}


def patched(item, patch):
    merged = {
        key: patched(item.get(key) or {}, each) if isinstance(each, dict) else each for key, each in patch.items()
    }
    return {key: value for key, value in (item | merged).items() if value not in (None, {})}


def merge(stored, *bodies, **options):
    forest = grow("a")
    profiles = [
        profile(f"p{n}", entry(SERVICE_ACCOUNT, "s", "Merge", **options, **each), match={})
        for n, each in enumerate(bodies)
    ]
    items = furnishing(apply(forest, *profiles), forest, "a", KINDS).items
    due = plan_merge(stored, items, lambda _: False)
    result = patched(stored, due.patch)
    assert not plan_merge(result, items, lambda _: False).patch
    return result, [field for _, field in due.clashes]


@pytest.mark.parametrize("seed", range(20))
def test_merges_keep_what_is_somebody_elses_and_are_taken_back_whole(seed):
    chance = random.Random(seed)

    def fields():
        secrets = [{"name": each} for each in chance.sample("abcd", chance.randint(1, 3))]
        return {"imagePullSecrets": secrets, "metadata": {"labels": dict.fromkeys(chance.sample("xyz", 1), "v")}}

    stored = own = patched(fields(), {"metadata": {"name": "s"}})
    for _ in range(4):
        bodies = [fields() for _ in range(chance.randint(1, 3))]
        stored, clashes = merge(stored, *bodies)
        due = {each["name"] for body in (own, *bodies) for each in body["imagePullSecrets"]}
        assert (sorted(each["name"] for each in stored["imagePullSecrets"]), clashes) == (sorted(due), [])
    assert merge(stored)[0] == own


def test_a_merge_replaces_a_tenants_value_only_if_asked():
    stored, body = (
        {"metadata": {"name": "s"}, "automountServiceAccountToken": True},
        {"automountServiceAccountToken": False},
    )
    assert merge(stored, body) == (stored, ["automountServiceAccountToken"])
    assert merge(stored, body, replace=True)[0]["automountServiceAccountToken"] is False


def test_a_forged_merge_record_removes_nothing_that_admission_guards():
    record = f'[["p", ["metadata", "finalizers"], null], ["p", ["metadata", "labels", "{HNC}/x"], null]]'
    kept = {"name": "s", "finalizers": ["f"], "labels": {f"{HNC}/x": "v"}}
    assert merge({"metadata": kept | {"annotations": {f"{HNC}/merged": record}}})[0] == {"metadata": kept}


def test_a_list_that_a_tenant_has_padded_is_reported_and_left_alone():
    stored = {"metadata": {"name": "s"}, "imagePullSecrets": [{"name": str(number)} for number in range(256)]}
    assert merge(stored, {"imagePullSecrets": [{"name": "regcred"}]}) == (stored, ["imagePullSecrets"])


def test_a_schema_tells_unknown_keys_and_wrong_types_wherever_it_is_in_its_document():
    fields = {"size": {"type": "integer"}, "any": {"type": "object"}, "parts": {"type": "array", "items": {}}}
    kind = {"x-kubernetes-group-version-kind": [{"group": "g", "kind": "K"}], "type": "object", "properties": fields}
    document = {"paths": {"/": '"components":{'}, "components": {"schemas": {"k": kind}}, "info": {}}
    schemas = Schemas.read(json.dumps(document).encode())
    body = {"size": "${root}", "any": {"thing": 1}, "parts": [1], "sise": 1}
    assert list(schemas.misfits("g", "K", body)) == [
        (("size",), "must be of type integer"),
        (("sise",), "is not a field of K"),
    ]
    assert list(Schemas.read(b"{}").misfits("g", "K", body)) == []


def inheriting(origin, *labels):
    return read_rules({"metadata": {"namespace": origin}, "spec": {"inherit": {"labels": list(labels)}}})


def label(key):
    return lambda forest: edit(forest, "team", labels=forest.namespaces["team"].labels | {key: "new"})


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        pytest.param(label("own"), False, id="a-label-of-its-own"),
        pytest.param(label("tier"), True, id="a-label-that-is-handed-down"),
        pytest.param(lambda f: edit_hierarchy(f, "team", declared=Declared(((ENV, "a"),))), True, id="a-managed-label"),
        pytest.param(lambda f: edit_hierarchy(f, "team", parent="other"), True, id="a-move"),
        pytest.param(lambda f: f.put_rules("team", inheriting("team", "zone")), True, id="a-rule"),
    ],
)
def test_descendants_are_compared_only_after_a_change_that_can_reach_them(change, expected):
    before = grow(TREE)
    before.put_rules("corp", inheriting("corp", "tier"))
    change(after := before.copy())
    assert reaches_below(before, after, "team") == expected


def test_the_inputs_of_profiles_are_the_keys_that_they_select_by_or_render():
    body = entry(CONFIG_MAP, "c", data={"a": "${annotations[note]} ${root}"})
    claims = Claims([profile("p", body, match={"selector": "tier=gold"})])
    assert set(inputs(claims)) == {("labels", "tier"), ("annotations", "note")}
