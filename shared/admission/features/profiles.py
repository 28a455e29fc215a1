"""The webhooks for profiles, and for the keys of a Namespace on which its profiles depend."""

from shared.admission import cel
from shared.admission.spec import WRITES, Options, Webhook, Webhooks, not_excluded, rule, rules_for, validating
from shared.api import keys
from shared.api.features.profiles import PROFILES


def _differs(field: str, key: str) -> str:
    return f"object.metadata.?{field}[?{key}] != oldObject.metadata.?{field}[?{key}]"


_RECORDS = cel.listed([keys.PROFILES, *keys.PROFILE_RECORDS])
_LISTED = f"oldObject.metadata.?annotations[?'{keys.PROFILE_KEYS}'].orValue('').replace(';', ',').split(',')"
_TOUCHES_PROFILES = (
    f"request.operation == 'CREATE' ? {cel.has('object', 'annotations', keys.PROFILES)} "
    f": ({_RECORDS}.exists(k, {_differs('annotations', 'k')}) "
    f"|| {_LISTED}.exists(k, {_differs('labels', 'k')} || {_differs('annotations', 'k')}))"
)


@validating("/validate-namespaceprofiles")
def profiles(_: Options) -> Webhooks:
    yield Webhook(PROFILES.name, rules_for(PROFILES, WRITES), {"changes-spec": cel.CHANGES_SPEC})


@validating("/validate-profiled-namespaces")
def profiled_namespaces(options: Options) -> Webhooks:
    """This fails closed, also for a namespace outside any tree, but only for the keys that its record lists."""
    rules = [rule("", ["namespaces", "namespaces/finalize", "namespaces/status"], WRITES)]
    conditions = {"touches-profiles": _TOUCHES_PROFILES}
    yield Webhook(f"namespaces.{keys.POLICY_GROUP}", rules, conditions, not_excluded(options.scope))
