"""The webhooks for hierarchical quotas. They are registered only while quotas are turned on."""

from shared.admission import cel, core_specs, spec
from shared.admission.spec import WRITES, Options, Webhook, Webhooks, included, label, rule, rules_for
from shared.api import keys
from shared.api.resource import QUOTAS, Json
from shared.forest.features.quotas.allowances import LONGEST, MOST_RESOURCES, PATTERN

# It makes the charges within an allowance ask too. The controller stands it down once allowances can be trusted.
ALL_CHARGES = f"all-charges.{keys.GROUP}"

_OLD, _NEW = (f"{side}.metadata.?annotations[?'{keys.ALLOWANCE}']" for side in ("oldObject", "object"))
_IS_A_CHARGE = {"is-a-charge": f"request.userInfo.username == '{keys.API_SERVER_USER}'"}
# Each resource is unchanged, or is named once in the stored allowance and stays within it. Nothing here can fail.
_WITHIN_ALLOWANCE = (
    f"[{_OLD}.orValue('')].all(a, size(a) <= {LONGEST} && a.startsWith(oldObject.metadata.uid + ';') "
    f"&& a.matches('{PATTERN}') && has(object.status.used) && has(oldObject.status.used) "
    f"&& size(object.status.used) <= {MOST_RESOURCES} && object.status.used.all(r, "
    "(r in oldObject.status.used && oldObject.status.used[r] == object.status.used[r]) "
    "|| [a.split(';' + r + '=')].all(p, size(p) == 2 && isQuantity(object.status.used[r]) "
    "&& !quantity(object.status.used[r]).isGreaterThan(quantity(p[1].split(';')[0])))))"
)


def _is_generated(side: str) -> str:
    return (
        f"({cel.has(side, 'labels', keys.GENERATED_QUOTA, 'true')} && !{cel.has(side, 'labels', keys.INHERITED_FROM)})"
    )


# Nobody counts the allowance of a ResourceQuota that has lost its label, so it may not come back with one.
_GAINS_ALLOWANCE = f"{_is_generated('object')} && ({_is_generated('oldObject')} ? {_OLD} != {_NEW} : {_NEW}.hasValue())"


def allowances_are_on(configuration: Json) -> bool:
    """Say whether a validating configuration lets charges within an allowance through."""
    hooks = configuration.get("webhooks") or ()
    return any(hook["name"] == ALL_CHARGES and hook.get("objectSelector") == spec.STOOD_DOWN for hook in hooks)


@spec.mutating("/screen-hrq")
def quota_quantities(options: Options) -> Webhooks:
    """It changes nothing, but only a mutating webhook runs before schema validation, whose errors give no advice."""
    if options.quotas:
        yield Webhook(f"quantities.{keys.GROUP}", rules_for(QUOTAS, WRITES), fails_open=True)


@spec.validating("/validate-hnc-x-k8s-io-v1alpha2-hrq")
def quota_definitions(options: Options) -> Webhooks:
    if options.quotas:
        yield Webhook(f"hrq.{keys.GROUP}", rules_for(QUOTAS, WRITES))


@spec.validating("/validate-hnc-x-k8s-io-v1alpha2-resourcequotasstatus")
def quota_charges(options: Options) -> Webhooks:
    if not options.quotas:
        return
    managed, generated = included(options.scope), [label(keys.GENERATED_QUOTA, "In", "true")]
    # Only the stored annotation counts, since the controller removes a forged one.
    holds_limits = cel.NOT_TEARDOWN | {"holds-limits": cel.has("oldObject", "annotations", keys.HELD_LIMITS)}
    rules = [rule("", ["resourcequotas"], ["UPDATE", "DELETE"])]
    yield Webhook(f"held-quotas.{keys.GROUP}", rules, holds_limits, managed, generated)
    charges = Webhook(
        f"resourcesquotasstatus.{keys.GROUP}",  # Spelled as in HNC.
        [rule("", ["resourcequotas/status"], ["UPDATE"])],
        _IS_A_CHARGE | {"passes-allowance": f"!{_WITHIN_ALLOWANCE}"},
        managed,
        generated,
        fails_open=options.quotas != "Fail",
        timeout=2,  # Each call occupies one of the five workers that admit creates for the whole API server.
    )
    yield charges
    within = _IS_A_CHARGE | {"within-allowance": _WITHIN_ALLOWANCE}
    yield charges._replace(name=ALL_CHARGES, conditions=within, objects=None)


@spec.validating("/validate-allowances")
def quota_allowances(options: Options) -> Webhooks:
    """The path is its own, so that a replica of an earlier release refuses by not knowing it."""
    if options.quotas:
        rules, generated = [rule("", ["resourcequotas"], ["UPDATE"])], [label(keys.GENERATED_QUOTA, "In", "true")]
        conditions = {"changes-allowance": _GAINS_ALLOWANCE}
        yield Webhook(f"allowances.{keys.GROUP}", rules, conditions, spec.not_excluded(options.scope), generated)


@spec.validating(core_specs.objects.path)
def generated_quotas(options: Options) -> Webhooks:
    if options.quotas:
        rules, changes = [rule("", ["resourcequotas/status"], ["UPDATE"])], {"changes-metadata": cel.changes_metadata()}
        generated = [label(keys.GENERATED_QUOTA, "Exists")]
        yield Webhook(f"generated-quotas.{keys.GROUP}", rules, changes, included(options.scope), generated)


QUOTA_CHECKS = quota_definitions, quota_charges, generated_quotas, quota_allowances
