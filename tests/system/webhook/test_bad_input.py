"""Whatever is sent to the webhook, a well-formed verdict comes back. The fixture fails on any logged traceback."""

import base64
import copy
import json
import ssl

import httpx
import pytest

from shared.admission import feature_list
from tests.support.api import refused
from tests.support.kinds import (
    ANCHOR,
    CONFIG,
    HIERARCHY,
    HNC,
    HRQ,
    INHERITED_FROM,
    NAMESPACE,
    RESOURCE_QUOTA,
    ROLE_BINDING,
    SECRET,
    SUBNAMESPACE_OF,
    VALIDATING,
    WEBHOOK_CONFIGURATIONS,
    binding,
    pairs,
)
from tests.support.policies import BASELINE, NAMESPACE_POLICY, PROFILE
from tests.support.quotas import scope
from tests.support.shares import SHARE
from tests.support.trust import CERT_INJECTION
from tests.support.waiting import eventually

UID = "705ab4f5-6393-11e8-b7cc-42010a800002"
PASSWORD = "c3dvcmRmaXNo"
OBJECTS = "/validate-objects"
ONLY_WARNS = "/warn-source-deletion"
WITNESS = "/witness-{secret}"
ALWAYS_REFUSE = ("/probe", "/validate-set-aside-pods", "/validate-namespacehistories")
PATHS = {
    "/mutate-namespace": NAMESPACE,
    "/validate-v1-namespace": NAMESPACE,
    "/validate-hnc-x-k8s-io-v1alpha2-hierarchyconfigurations": HIERARCHY,
    "/validate-hnc-x-k8s-io-v1alpha2-subnamespaceanchors": ANCHOR,
    "/validate-hnc-x-k8s-io-v1alpha2-hncconfigurations": CONFIG,
    OBJECTS: SECRET,
    "/validate-kept-objects": SECRET,
    "/validate-hnc-x-k8s-io-v1alpha2-hrq": HRQ,
    "/screen-hrq": HRQ,
    "/validate-allowances": RESOURCE_QUOTA,
    "/validate-hnc-x-k8s-io-v1alpha2-resourcequotasstatus": RESOURCE_QUOTA,
    "/validate-policies": NAMESPACE_POLICY,
    "/mutate-policy": NAMESPACE_POLICY,
    "/validate-baselinebindings": BASELINE,
    "/validate-baseline-rolebindings": ROLE_BINDING,
    "/validate-namespaceprofiles": PROFILE,
    "/validate-profiled-namespaces": NAMESPACE,
    "/validate-certinjections": CERT_INJECTION,
    "/mutate-rolebinding": ROLE_BINDING,
    "/mutate-token": SECRET,
    "/validate-set-aside-pods": SECRET,
    "/mutate-share": SHARE,
    "/mutate-consent": NAMESPACE_POLICY,
    "/validate-shares": SHARE,
    "/validate-pulled-mirrors": SECRET,
    "/validate-reflected-sources": SECRET,
    "/mutate-anchor-move": ANCHOR,
    ONLY_WARNS: SECRET,
    WITNESS: ANCHOR,
    "/validate-namespacehistories": ANCHOR,
    "/probe": ANCHOR,
}


@pytest.fixture
def ask(cluster):
    """Send a body to the test's own Hedgerow, and give the response from its AdmissionReview."""
    target = cluster.get(VALIDATING, WEBHOOK_CONFIGURATIONS[VALIDATING])["webhooks"][0]["clientConfig"]
    trust = ssl.create_default_context(cadata=base64.b64decode(target["caBundle"]).decode())
    origin = httpx.URL(target["url"]).copy_with(path="")
    with httpx.Client(base_url=origin, verify=trust, trust_env=False, timeout=60) as http:

        def ask(path, body):
            reply = http.post(path, content=json.dumps(body) if isinstance(body, dict) else body)
            assert reply.status_code == 200
            assert PASSWORD not in reply.text
            answer = reply.json()
            assert (answer["apiVersion"], answer["kind"]) == ("admission.k8s.io/v1", "AdmissionReview")
            response = answer["response"]
            assert response["allowed"] or response["status"]["message"]
            return response

        yield ask
    assert PASSWORD not in cluster.hedgerow.log


def review(kind, namespace, new, old=None):
    request = {
        "uid": UID,
        "operation": "DELETE" if new is None else "UPDATE" if old else "CREATE",
        "resource": {"group": kind.group, "resource": kind.plural},
        "namespace": namespace,
        "userInfo": {"username": "admin", "groups": ["system:masters"], "extra": {"scopes": ["all"]}},
        "dryRun": True,
        "object": new,
        "oldObject": old,
    }
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}


def verdict(response):
    return response["uid"], response["allowed"], response.get("status", {}).get("code")


def places(value, path=()):
    """Give the path of everything inside a JSON value."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from places(value[key], (*path, key))


def with_value(document, path, value):
    holder = document = copy.deepcopy(document)
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = value
    return document


def test_every_route_is_tried():
    assert PATHS.keys() == {spec.path for spec in feature_list.SPECS}


@pytest.mark.parametrize("path", PATHS)
def test_a_malformed_review_is_refused_except_where_nothing_is(ask, path):
    answer = (True, None) if path in (ONLY_WARNS, WITNESS) else (False, 400)
    for body in (b"", b"{", b"null", b"[]", b"7", b"{}", b"\xff\xfe", b'{"request": null}', b"[" * 100_000):
        assert verdict(ask(path, body)) == ("", *answer)

    item = {"metadata": {"name": "x"}, "data": {"password": PASSWORD}}
    valid = review(PATHS[path], "default", item, item)
    for place, value in [
        (("operation",), PASSWORD),
        (("operation",), "CONNECT"),
        (("operation",), "CREATE"),
        (("operation",), "DELETE"),
        (("userInfo",), PASSWORD),
        (("namespace",), 7),
        (("oldObject",), None),
        (("object",), None),
        (("object",), {}),
        (("object",), [PASSWORD]),
        (("object", "metadata"), PASSWORD),
        (("object", "metadata", "name"), [PASSWORD]),
        (("object", "metadata", "labels"), {"a": [PASSWORD]}),
        (("object", "metadata", "annotations"), [PASSWORD]),
        (("oldObject", "metadata", "finalizers"), PASSWORD),
    ]:
        response = ask(path, with_value(valid, ("request", *place), value))
        assert verdict(response) == (UID, *answer), place
    assert verdict(ask(path, json.dumps(valid)[:-20])) == (UID, *answer)


def test_an_object_in_an_impossible_namespace_is_refused(ask):
    assert verdict(ask(OBJECTS, review(SECRET, "../default", {"metadata": {"name": "x"}}))) == (UID, False, 400)


def test_a_refusal_echoes_the_reviews_uid_and_not_its_objects(ask):
    item = {"metadata": {"uid": "of-the-object", "name": 7}}
    body = json.dumps(review(SECRET, "default", item), sort_keys=True)
    assert verdict(ask(OBJECTS, body)) == (UID, False, 400)


def test_a_hierarchy_in_a_namespace_that_is_not_there_invites_a_retry(cluster, ask):
    absent = cluster.name("absent")
    path = next(path for path, kind in PATHS.items() if kind == HIERARCHY)
    response = ask(path, review(HIERARCHY, absent, {"metadata": {"name": "hierarchy"}}))
    assert verdict(response) == (UID, False, 503)
    assert absent in response["status"]["message"]


def test_no_value_in_any_field_makes_a_rule_fail(cluster, ask):
    p = cluster.namespace("p")
    declared = {"labels": pairs({"managed.test/a": "b"})}
    metadata = {"uid": "u", "resourceVersion": "1", "finalizers": ["a/b"], "ownerReferences": [{"uid": "u"}]}
    status = {"status": "Ok", "children": ["a"], "conditions": [{"status": "True", "message": "m"}]}
    bodies = {
        NAMESPACE: {"metadata": {"name": cluster.name("c"), "annotations": {SUBNAMESPACE_OF: p}}},
        HIERARCHY: {"metadata": {"name": "hierarchy", **metadata}, "spec": {"parent": "default", **declared}},
        ANCHOR: {"metadata": {"name": cluster.name("c"), **metadata}, "spec": declared, "status": status},
        CONFIG: {"metadata": {"name": "config"}, "spec": {"resources": [{"resource": "secrets", "mode": "Ignore"}]}},
        HRQ: {"metadata": {"name": "q"}, "spec": {"hard": {"pods": "1"}, "scopeSelector": scope("Terminating")}},
        RESOURCE_QUOTA: {"metadata": {"name": "q"}, "status": {"used": {"pods": "1"}}},
        NAMESPACE_POLICY: {"metadata": {"name": "policy"}, "spec": {"tokens": {"mode": "Audit", "unusedFor": "1h"}}},
        CERT_INJECTION: {"metadata": {"name": "r"}, "spec": {"externalDNS": "r.test", "certSecret": {"name": "ca"}}},
        BASELINE: {
            "metadata": {"name": "b"},
            "spec": {"clusterRole": "view", "subjects": [{"kind": "Group", "name": "g"}], "subtrees": [p]},
        },
        SHARE: {
            "metadata": {"name": "s"},
            "spec": {"source": {"kind": "Secret", "name": "key"}, "to": {"subtrees": [p]}},
        },
        PROFILE: {
            "metadata": {"name": "p"},
            "spec": {"objects": [{"object": {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}}}]},
        },
        ROLE_BINDING: {
            "metadata": {"name": "b", "labels": {"policy.hedgerow.dev/baseline": "true"}, **metadata},
            **binding("u"),
        },
        SECRET: {
            "metadata": {"name": "key", "annotations": {f"propagate.{HNC}/select": "a"}, **metadata},
            "type": "Opaque",
            "data": {"password": PASSWORD},
        },
    }
    terminating = {"metadata": {"name": p, "deletionTimestamp": "2030-01-01T00:00:00Z"}, "status": status}
    updates = {kind: bodies[kind] for kind in (RESOURCE_QUOTA, ROLE_BINDING)}
    cases = [(path, review(kind, p, bodies[kind], updates.get(kind))) for path, kind in PATHS.items()]
    cases.append(("/validate-v1-namespace", review(NAMESPACE, p, None, terminating)))
    cases.append((OBJECTS, review(ROLE_BINDING, p, {"metadata": {"name": "b"}, **binding("u")})))
    token = bodies[SECRET] | {"type": "kubernetes.io/service-account-token"}
    cases.append(("/mutate-token", review(SECRET, p, token)))
    for path, valid in cases:
        assert ask(path, valid)["allowed"] is (path not in ALWAYS_REFUSE), path
    # What a deletion or a change would take away is judged too, by other code.
    for path, kind in PATHS.items():
        cases += [(path, review(kind, p, new, bodies[kind])) for new in (None, {"metadata": {"name": "x"}})]
    for path, valid in cases:
        for place in places({"request": {key: valid["request"][key] for key in ("namespace", "object", "oldObject")}}):
            for value in (None, 7, "../%\0 \u00e9", [[]], {"a": {}}):
                response = ask(path, with_value(valid, place, value))
                assert response.get("status", {}).get("code") != 500, (path, place, value, response)


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("/validate-v1-namespace", {"status": {"conditions": [7]}}, "status.conditions.0"),
        ("/validate-hnc-x-k8s-io-v1alpha2-hierarchyconfigurations", {"spec": {"parent": 7}}, "spec.parent"),
        ("/validate-hnc-x-k8s-io-v1alpha2-hrq", {"spec": {"hard": ["pods"]}}, "spec.hard"),
        ("/validate-policies", {"spec": {"tokens": 7}}, "spec.tokens"),
        ("/validate-certinjections", {"spec": {"externalDNS": 7}}, "spec.externalDNS"),
        ("/mutate-token", {"data": [PASSWORD]}, "data"),
    ],
)
def test_a_field_of_the_wrong_type_is_refused_by_name(ask, path, body, field):
    response = ask(path, review(PATHS[path], "default", {"metadata": {"name": "x"}, **body}))
    assert verdict(response) == (UID, False, 400)
    assert f"cannot read the object: {field}: " in response["status"]["message"]


def test_an_absurdly_nested_edit_of_a_copy_is_refused(ask):
    old = {"metadata": {"name": "x", "labels": {INHERITED_FROM: "p"}}}
    body = json.dumps(review(SECRET, "default", old | {"data": "DEEP"}, old))
    for depth in (300, 1000, 9000):
        assert verdict(ask(OBJECTS, body.replace('"DEEP"', "[" * depth + "]" * depth))) == (UID, False, 403)


def test_the_largest_real_review_is_judged_and_a_larger_one_refused(ask):
    def sized(mebibytes):
        item = {"metadata": {"name": "x"}, "data": {"password": PASSWORD * (mebibytes * 2**19 // len(PASSWORD))}}
        return json.dumps(review(SECRET, "default", item, item)).encode()

    assert verdict(ask(OBJECTS, sized(7))) == (UID, True, None)
    large = sized(9)
    in_chunks = (large[start : start + 2**16] for start in range(0, len(large), 2**16))
    for body in (large, in_chunks):
        response = ask(OBJECTS, body)
        assert verdict(response) == (UID, False, 413)
        assert "8 MiB" in response["status"]["message"]
    assert ask(OBJECTS, sized(1))["allowed"]


def test_a_restore_that_the_api_server_does_not_store_changes_no_tree(cluster, ask):
    vault, p, other = map(cluster.namespace, ("vault", "p", "other"))
    cluster.create(SECRET, "key", vault)
    c, d = cluster.subnamespace("c", p), cluster.subnamespace("d", other)
    specs = {name: cluster.hierarchy(name)["spec"] for name in (p, c, other)}
    labels, spec = {"velero.io/restore-name": "nightly"}, {"parent": vault, "allowCascadingDeletion": True}

    blank = cluster.hierarchy(p)
    with refused(409, "left as it is"):
        cluster.create(HIERARCHY, "hierarchy", p, labels=labels, spec=spec, dry_run=True)
    assert cluster.hierarchy(p) == blank

    path = "/validate-hnc-x-k8s-io-v1alpha2-hierarchyconfigurations"
    for name, parent in ((p, vault), (c, p)):
        made_up = review(
            HIERARCHY, name, {"metadata": {"name": "hierarchy", "labels": labels}, "spec": spec | {"parent": parent}}
        )
        made_up["request"]["dryRun"] = False
        assert ask(path, made_up)["allowed"]

    # Kubernetes' own quota is the step after the validating webhooks.
    cluster.create(RESOURCE_QUOTA, "none", other, spec={"hard": {f"count/{HIERARCHY.plural}.{HNC}": "0"}})
    with refused(403, "quota"):
        cluster.create(HIERARCHY, "hierarchy", other, labels=labels, spec=spec)
    cluster.delete(RESOURCE_QUOTA, "none", other)

    # The blanks come back as they were.
    eventually(lambda: all(cluster.find(HIERARCHY, "hierarchy", name) for name in specs))
    assert {name: cluster.hierarchy(name)["spec"] for name in specs} == specs
    assert [cluster.ancestors(name) for name in (p, c, d)] == [[], [p], [other]]
    assert cluster.hierarchy(p)["metadata"]["finalizers"] == blank["metadata"]["finalizers"]
    assert not any(cluster.find(SECRET, "key", name) for name in (p, c, other))
