"""Who gets a share, and which write follows, on a forest in memory."""

import random
from collections import Counter

import pytest

from shared.api import keys
from shared.api.resource import SECRETS
from shared.forest.features.shares.held import Held
from shared.forest.features.shares.migration import consent_manifests, plan_migration
from shared.forest.features.shares.offers import Ref, StoredShare, Verdict
from shared.forest.features.shares.plans import Action, Outcome, delivered_object, plan_delivery
from shared.forest.features.shares.status import Observed, share_status
from shared.forest.features.shares.supplies import Supply, supply_of
from shared.forest.features.shares.trust import Receiver, next_pins, pin_of, read_pins, sharing_naming, to_pin
from shared.forest.policy.policies import Policy
from tests.support.forests import SCOPE, edit, grow
from tests.support.shares import REFLECTOR, TRUSTED, mirror_of, reflection, share_spec

TREES = "certs => certs-dev; team > app => app-prod; gateway; other => prod-evil; prod-eu; excluded"
LABELS = {"gateway": {"edge": "yes"}, "prod-evil": {"managed.test/env": "prod"}}
ON = {"reflector": {"enabled": True}}
STRICT = {"isolation": {"mode": "Strict"}}


def pinned(*names):
    return {TRUSTED: ",".join(f"{name}={pin_of(f'uid-{name}')}" for name in names)}


def policy(origin, *senders, pins=None, locked=False, **cluster):
    sharing = {"sharing": {"acceptFrom": list(senders), "locked": locked}}
    metadata = {"annotations": pinned(*(senders if pins is None else pins))} | ({"namespace": origin} if origin else {})
    return {origin: Policy.read({"metadata": metadata, "spec": sharing if origin else {"defaults": sharing} | cluster})}


OPEN = policy("", "certs", **ON)


def share(name="ca", home="certs", *, pins=None, created="", source="key", chosen=None, **to):
    named = [*to.get("namespaces", ()), *to.get("subtrees", ())]
    notes = pinned(*(named if pins is None else pins))
    metadata = {"name": name, "namespace": home, "annotations": notes, "creationTimestamp": created}
    return StoredShare.read({"metadata": metadata, "spec": share_spec(source, keys=chosen, name="key", **to)})


def secret(namespace="certs", name="key", *, data=None, kind="Opaque", **metadata):
    metadata |= {"name": name, "namespace": namespace, "uid": "u", "resourceVersion": "7"}
    return {"kind": "Secret", "metadata": metadata, "type": kind, "data": data or {"a": "MQ=="}}


def reflected(**annotations):
    return Held.read(SECRETS, secret(annotations=reflection(**annotations))).offer


def receivers(offer, policies=OPEN, forest=None, verdict=Verdict.GRANTED, **how):
    forest = forest or grow(TREES, own_labels=LABELS, labels={"prod-evil": LABELS["prod-evil"]})
    found = {name for name in forest.namespaces if offer.judge(Receiver(forest, policies, name), **how) is verdict}
    assert how or found <= set(offer.audience.candidates(forest))
    return " ".join(sorted(found))


@pytest.mark.parametrize(
    ("policies", "expected"),
    [
        pytest.param({}, "certs-dev", id="its-own-subtree-needs-no-consent"),
        pytest.param(policy("app", "certs"), "app app-prod certs-dev", id="consent-holds-at-and-below"),
        pytest.param(
            policy("team", "certs") | policy("app", "other"), "app app-prod certs-dev team", id="lists-add-up"
        ),
        pytest.param(policy("", "certs"), "app app-prod certs-dev gateway team", id="the-clusters-defaults"),
        pytest.param(policy("team", locked=True) | policy("app", "certs"), "certs-dev", id="a-lock-voids-those-below"),
        pytest.param(policy("team", "certs-dev"), "certs-dev", id="another-sender"),
    ],
)
def test_it_takes_both_sides(policies, expected):
    offer = share(subtrees=["team", "certs"], namespaces=["excluded"], selector="edge=yes").offer
    assert receivers(offer, policies) == expected


@pytest.mark.parametrize("replaced", ["certs", "team"])
def test_a_namesake_is_a_stranger_on_either_side(replaced):
    forest, offer = grow("certs; team"), share(subtrees=["team"]).offer
    assert receivers(offer, forest=forest) == "team"
    edit(forest, replaced, uid="another")
    assert receivers(offer, forest=forest) == ""


def test_a_name_that_was_free_is_trusted_only_if_no_tenant_can_have_chosen_it():
    forest = grow(TREES)
    edit(forest, "gateway", annotations={keys.RELEASED_FROM: "other"})
    assert receivers(share(namespaces=["prod-eu", "prod-evil", "gateway"], pins=[]).offer, forest=forest) == "prod-eu"
    from_tenant = share(home="prod-evil", namespaces=["team"], subtrees=["other"], pins=[]).offer
    assert receivers(from_tenant, policy("team", "prod-evil", pins=[]) | policy("other", "prod-evil")) == "other"


def test_only_new_names_are_pinned_unless_all_are_renewed():
    assert (to_pin("ab", "a", "a=forged"), to_pin("ab", "a", " Renew")) == ({"b"}, {"a", "b"})
    pins = next_pins("abcd", {"a": "old", "d": "old", "dropped": "old"}, {"b": "uid", "c": "", "d": ""})
    assert read_pins(pins) == {"a": "old", "b": pin_of("uid")}


def test_an_accepted_name_is_reserved():
    assert [bool(sharing_naming(OPEN[""], name)) for name in ("certs", "team")] == [True, False]


@pytest.mark.parametrize(
    ("cluster", "expected"),
    [({}, ""), (STRICT, "prod-evil"), ({"isolation": {"mode": "Strict", "tenantKeys": ["managed.test/*"]}}, "")],
)
def test_a_selector_trusts_no_label_that_a_tenant_can_set(cluster, expected):
    offer = share(selector="managed.test/env").offer
    assert receivers(offer, policy("", "certs", **cluster)) == expected


def test_only_a_star_selects_everyone():
    assert receivers(share(selector=" * ").offer) == "app app-prod certs-dev gateway other prod-eu prod-evil team"
    assert receivers(share(selector=" ", namespaces=["team"]).offer) == "team"
    assert [share(selector=text).faults[0].field for text in ("", "a in (")] == ["spec.to", "spec.to.selector"]


@pytest.mark.parametrize("key", ["kubernetes.io/metadata.name", "team.tree.hnc.x-k8s.io/depth"])
def test_a_selector_cannot_pick_by_name(key):
    assert key in share(selector=key).faults[0].problem


@pytest.mark.parametrize(
    ("annotations", "expected"),
    [
        pytest.param({}, "app app-prod certs-dev gateway other prod-eu prod-evil team", id="both-empty-is-all"),
        pytest.param({"auto_namespaces": " gateway , prod-.*,"}, "gateway prod-eu", id="no-tenants-name-matches"),
        pytest.param({"auto_namespaces": "gate,te|team"}, "", id="the-first-match-must-be-whole"),
        pytest.param({"auto_namespaces": "team,app", "allowed_namespaces": "app,other"}, "app", id="intersected"),
        pytest.param({"auto_namespaces": "team", "auto_namespaces_selector": "edge"}, "gateway team", id="either"),
        pytest.param({"auto_namespaces_selector": "edge in ("}, "", id="a-bad-selector-matches-none"),
        pytest.param({"auto_namespaces_selector": "managed.test/env=prod"}, "", id="a-tenants-label"),
        pytest.param({"auto_namespaces_selector": "kubernetes.io/metadata.name=prod-evil"}, "", id="a-tenants-name"),
        pytest.param({"auto_namespaces_selector": "app.tree.hnc.x-k8s.io/depth"}, "app app-prod", id="a-subtree"),
        pytest.param({"auto_namespaces": "(?!kube).*"}, "", id="not-re2"),
        pytest.param({"auto_namespaces": "team," * 5000}, "", id="too-long"),
        pytest.param({"auto_enabled": " TRUE", "auto_namespaces": "team"}, "team", id="any-letter-case"),
    ],
)
def test_reflectors_annotations_push(annotations, expected):
    assert receivers(reflected(pushed=True, **annotations)) == expected


def test_a_pull_needs_the_sources_permission_consent_and_a_trusted_name():
    offer = reflected(allowed_namespaces="prod-.*,team")
    assert (receivers(offer), receivers(offer, pulls=True)) == ("", "prod-eu team")
    assert receivers(offer, policy("team", "certs"), pulls=True) == "team"
    vouched = policy("", "certs", pins=["prod-evil"], reflector={"enabled": True, "trustedNamespaces": ["prod-evil"]})
    assert receivers(offer, vouched, pulls=True) == "prod-eu prod-evil team"


@pytest.mark.parametrize(
    "source",
    [
        secret(kind="kubernetes.io/service-account-token"),
        secret(kind="helm.sh/release.v1"),
        secret(labels={keys.INHERITED_FROM: "root"}),
        secret(labels={keys.KEPT_BY: "share"}),
        secret(annotations=mirror_of("a/b")),
        secret(annotations={"service.beta.openshift.io/originating-service-name": "web"}),
    ],
)
def test_what_never_propagates_or_belongs_to_another_is_never_shared(source):
    supply = supply_of(share(subtrees=["team"]).offer, source, SCOPE)
    assert (supply.body, bool(supply.barred)) == (None, True)


@pytest.mark.parametrize(
    ("chosen", "kind", "missing"),
    [
        (None, "kubernetes.io/tls", ()),
        (["tls.crt", "tls.key"], "kubernetes.io/tls", ()),
        (["ca.crt", "gone"], "Opaque", ("gone",)),
    ],
)
def test_a_secret_keeps_its_type_only_with_the_keys_that_it_needs(chosen, kind, missing):
    data = dict.fromkeys(("ca.crt", "tls.crt", "tls.key"), "MQ==")
    supply = supply_of(
        share(subtrees=["team"], chosen=chosen).offer, secret(data=data, kind="kubernetes.io/tls"), SCOPE
    )
    assert (supply.type, supply.missing_keys) == (kind, missing)
    assert supply.body.decode()["data"].keys() == data.keys() & set(chosen or data)


PLACE = Ref("Secret", "app", "key")
SHARED, PUSHED = share(subtrees=["team"]).offer, reflected(pushed=True)
RIVAL = share("older", source="other", namespaces=["app"]).offer


def stored(offer, source=None, *, pulls=False, **metadata):
    before = secret("app", annotations=mirror_of("certs/key")) if pulls else {}
    item = delivered_object(offer, supply_of(offer, source or secret(), SCOPE), PLACE, before, "now", pulls=pulls)
    return item | {"metadata": item["metadata"] | metadata}


def plan(found, *offers, source=secret(), policies=OPEN, trees=TREES, **how):  # noqa: B008
    receiver, held = Receiver(grow(trees), policies, "app"), found and Held.read(SECRETS, found)
    return plan_delivery(receiver, PLACE, held, offers, lambda offer: supply_of(offer, source, SCOPE), **how)


ROTATED, HALTED = secret(data={"a": "Mg=="}), "certs; team > gone? > app"
KEPT_ALIVE = {"deletionTimestamp": "now", "finalizers": ["keep"]}


@pytest.mark.parametrize(
    ("planned", "expected"),
    [
        pytest.param(plan(None, SHARED), Action.CREATE, id="creates"),
        pytest.param(plan(stored(SHARED), SHARED), None, id="rests"),
        pytest.param(plan(stored(SHARED), SHARED, source=ROTATED), Action.UPDATE, id="follows-rotation"),
        pytest.param(plan(stored(SHARED), SHARED, source=secret(kind="x")), Action.RECREATE, id="a-new-type"),
        pytest.param(
            plan(stored(PUSHED) | {"immutable": True}, PUSHED, source=ROTATED), Action.RECREATE, id="immutable"
        ),
        pytest.param(plan(None, SHARED, source=None), None, id="a-fan-out-stops-with-its-source"),
        pytest.param(plan(stored(SHARED), SHARED, source=None), Action.DELETE, id="goes-with-the-source"),
        pytest.param(plan(stored(SHARED)), Action.DELETE, id="goes-with-the-share"),
        pytest.param(plan(stored(SHARED), SHARED, policies={}), Action.DELETE, id="goes-with-the-consent"),
        pytest.param(plan(stored(SHARED), SHARED, trees="certs; team; app"), Action.DELETE, id="goes-with-a-move"),
        pytest.param(plan(stored(SHARED, **KEPT_ALIVE)), Action.REVOKE, id="emptied-behind-a-finalizer"),
        pytest.param(plan(secret("app"), SHARED, PUSHED), None, id="never-overwrites"),
        pytest.param(
            plan(secret("app", annotations=mirror_of("a/b", pushed=True)), PUSHED), None, id="anothers-mirror"
        ),
        pytest.param(plan(stored(SHARED), RIVAL, SHARED), None, id="whoever-has-the-name-keeps-it"),
        pytest.param(plan(stored(SHARED), SHARED, is_outranked=True), Action.DELETE, id="yields-to-a-copy"),
        pytest.param(plan(stored(SHARED, **KEPT_ALIVE), is_outranked=True), Action.EVICT, id="despite-a-finalizer"),
        pytest.param(plan(None, RIVAL, trees=HALTED), None, id="a-halt-withholds"),
        pytest.param(
            plan(stored(RIVAL), RIVAL, trees=HALTED, source=ROTATED), Action.UPDATE, id="a-halt-still-rotates"
        ),
        pytest.param(plan(stored(RIVAL), trees=HALTED), Action.DELETE, id="a-halt-still-revokes"),
        pytest.param(plan(stored(SHARED), SHARED, policies=policy("app", "No Name")), None, id="invalid-consent-holds"),
        pytest.param(plan(stored(PUSHED), PUSHED), None, id="a-pushed-mirror-rests"),
        pytest.param(plan(stored(PUSHED), reflected(pushed=True, auto_namespaces="x")), Action.DELETE, id="narrowed"),
        pytest.param(plan(stored(PUSHED), reflected(pushed=True, auto_namespaces="(")), None, id="a-bad-pattern-holds"),
        pytest.param(plan(stored(PUSHED), PUSHED, SHARED), Action.UPDATE, id="a-share-takes-over-its-mirror"),
        pytest.param(plan(stored(PUSHED), policies={}), Action.RELEASE, id="handed-back"),
        pytest.param(plan(stored(PUSHED, pulls=True), PUSHED), None, id="a-pulled-mirror-rests"),
        pytest.param(plan(stored(PUSHED, pulls=True)), Action.RELEASE, id="a-pulled-mirror-outlasts-its-source"),
        pytest.param(
            plan(stored(PUSHED, pulls=True) | {"immutable": True}, PUSHED, policies=policy("", **ON)),
            Action.RELEASE,
            id="a-pulled-mirror-outlasts-the-consent",
        ),
    ],
)
def test_plan(planned, expected):
    assert planned.action is expected


def test_a_forged_label_gains_nothing():
    """Only the label of kept objects is guarded."""
    offer = share(selector="!managed.test/x").offer
    real = stored(offer)
    assert plan(real, offer, source=ROTATED).action is Action.UPDATE
    del real["metadata"]["labels"][keys.KEPT_BY]
    assert plan(real, offer, source=ROTATED).action is Action.RELEASE


def test_a_delivered_object_carries_none_of_the_sources_metadata_and_no_digest():
    source = secret(labels={"a": "b"}, annotations={keys.LAST_APPLIED: "all the data"}) | {"immutable": True}
    item = stored(SHARED, source)
    assert item["metadata"]["annotations"] == {keys.KEEPER: "certs/ca", keys.NONE: "true"}
    assert ("a" in item["metadata"]["labels"], "immutable" in item) == (False, False)
    assert stored(PUSHED)["metadata"]["annotations"][f"{REFLECTOR}reflected-version"] == "7"


def test_a_takeover_does_not_stop_a_mirror_from_propagating():
    mirror = secret("app", annotations=mirror_of("certs/key", pushed=True))
    taken = delivered_object(PUSHED, supply_of(PUSHED, secret(), SCOPE), PLACE, mirror, "now", pulls=False)
    kept = [StoredShare.keeps(SECRETS, each["metadata"]) for each in (taken, stored(PUSHED), stored(SHARED))]
    assert kept == [False, True, True]
    assert plan(taken, PUSHED).action is None


def test_status_counts_and_names_only_what_the_spec_names():
    outcomes = Counter({Outcome.DELIVERED: 1, Outcome.NOT_ACCEPTED: 2, Outcome.NOT_TRUSTED: 1, Outcome.CLASHING: 4})
    status = share_status(share(subtrees=["team", "gone"]), grow(TREES), None, Observed(Supply(), outcomes), "now")
    assert (status["delivered"], status["refused"], status["clashing"]) == (1, 3, 4)
    assert {each["type"] for each in status["conditions"]} == {
        "Ready",
        "SourceMissing",
        "TargetMissing",
        "NotAccepted",
        "Clash",
    }
    assert "app" not in str(status)


@pytest.mark.parametrize("seed", range(20))
def test_the_printed_consents_keep_every_mirror_that_reflector_keeps(seed):
    chance, forest = random.Random(seed), grow(TREES)
    managed = sorted(set(forest.namespaces) - {"excluded"})
    held, expected = {}, set()
    for home in chance.sample(managed, 3):
        targets = chance.choice([managed, chance.sample(managed, 3)])
        notes = reflection(pushed=True, allowed_namespaces="" if targets is managed else ",".join(targets))
        held[Ref("Secret", home, home)] = Held.read(SECRETS, secret(home, home, annotations=notes))
        expected |= {(name, home) for name in targets if name != home}
    before = chance.choice([{}, policy("team", "gateway", locked=True)])
    after = dict(before)
    for item in consent_manifests(plan_migration(forest, before, held, {}), before):
        origin, item["metadata"]["annotations"] = item["metadata"].get("namespace", ""), pinned(*managed)
        item["spec"].get("sharing", {})["locked"] = origin in before
        after[origin] = Policy.read(item)
    granted = {(name, ref.name) for ref, each in held.items() for name in receivers(each.offer, after, forest).split()}
    assert granted == expected
    assert not before or "gateway" in str(after["team"].levels)
