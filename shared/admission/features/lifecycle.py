"""The webhook that keeps new Pods out of a namespace that is set aside."""

from shared.admission.spec import Options, Webhook, Webhooks, label, not_excluded, rule, validating
from shared.api import keys


@validating("/validate-set-aside-pods")
def set_aside_pods(options: Options) -> Webhooks:
    """It would refuse whatever it is asked, so failing closed costs nothing. No other Pod is sent to it."""
    namespaces = [label(keys.SET_ASIDE, "Exists"), *not_excluded(options.scope)]
    yield Webhook(f"set-aside.{keys.GROUP}", [rule("", ["pods"], ["CREATE"])], namespaces=namespaces)
