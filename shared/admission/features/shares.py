"""The webhooks for Shares, for the consents in policies, and for what is delivered."""

from shared.admission import cel
from shared.admission.spec import (
    WRITES,
    Options,
    Webhook,
    Webhooks,
    label,
    mutating,
    not_excluded,
    rule,
    rules_for,
    validating,
)
from shared.api import keys
from shared.api.features.shares import ALLOWED, DELIVERED, SHAREABLE, SHARES, TRUSTED, Way
from shared.api.resource import CLUSTER_POLICIES, NAMESPACE_POLICIES, Json

_PINS = " != ".join(f"{side}.metadata.?annotations[?'{TRUSTED}']" for side in ("object", "oldObject"))
_CHANGES = {"changes-spec-or-trust": f"{cel.CHANGES_SPEC} || {_PINS}"}
_REFLECTED = f"reflected.{SHARES.name}"
_KINDS = sorted(kind.plural for kind in SHAREABLE.values())


@mutating("/mutate-share")
def share_pins(_: Options) -> Webhooks:
    yield Webhook(f"trust.{SHARES.name}", rules_for(SHARES, WRITES), _CHANGES, reinvoke=True)


@mutating("/mutate-consent")
def consent_pins(_: Options) -> Webhooks:
    rules = [*rules_for(CLUSTER_POLICIES, WRITES), *rules_for(NAMESPACE_POLICIES, WRITES)]
    names = "has(object.spec.sharing) || has(object.spec.reflector) || object.spec.?defaults.?sharing.hasValue()"
    conditions = {"names-namespaces": f"has(object.spec) && ({names})", **_CHANGES}
    yield Webhook(f"trust.{keys.POLICY_GROUP}", rules, conditions, reinvoke=True)


@validating("/validate-shares")
def shares(_: Options) -> Webhooks:
    yield Webhook(SHARES.name, rules_for(SHARES, WRITES), _CHANGES)


@validating("/validate-pulled-mirrors")
def pulled_mirrors(options: Options) -> Webhooks:
    """A pulled mirror is its user's own object, so an outage does not get in that user's way."""
    rules, objects = [rule("", _KINDS, ["UPDATE"])], [label(DELIVERED, "In", Way.PULLED.value)]
    yield Webhook(f"pulled.{SHARES.name}", rules, {}, not_excluded(options.scope), objects, fails_open=True)


@validating("/validate-reflected-sources")
def reflected_sources(options: Options) -> Webhooks:
    """It has rules only while Reflector's annotations are on, so that no other cluster pays for its condition.

    It may fail open, since Kubernetes answers an update or a patch with the whole object anyway.
    """
    changes = (
        "(request.operation == 'CREATE' || object.metadata.annotations != oldObject.metadata.?annotations.orValue({}))"
    )
    conditions = {"allows-reflection": f"{cel.has('object', 'annotations', ALLOWED)} && {changes}"}
    objects = [label(key, "DoesNotExist") for key in (keys.INHERITED_FROM, DELIVERED)]
    yield Webhook(_REFLECTED, (), conditions, not_excluded(options.scope), objects, fails_open=True)


def reflection_rules(*, enabled: bool) -> dict[str, list[Json]]:
    return {_REFLECTED: [rule("", _KINDS, WRITES)] if enabled else []}
