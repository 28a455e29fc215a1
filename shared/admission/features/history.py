"""The webhook that notes who asks for a change, and the one that protects the published history. Both fail open."""

from shared.admission import cel
from shared.admission.spec import (
    SECRET,
    WRITES_AND_DELETES,
    Options,
    Webhook,
    Webhooks,
    not_excluded,
    rule,
    rules_for,
    validating,
)
from shared.api import keys
from shared.api.feature_list import RECORDED_KINDS
from shared.api.features.history import HISTORIES
from shared.api.resource import ANCHORS, HIERARCHIES

WITNESS = f"witness.{keys.POLICY_GROUP}"


def _changes(path: str) -> str:
    return f"object.{path} != oldObject.{path}"


_OWNER = f"metadata.?annotations[?'{keys.SUBNAMESPACE_OF}']"
_MATTERS = (
    "request.operation == 'CREATE' ? true : "
    "request.operation == 'DELETE' ? !has(oldObject.metadata.deletionTimestamp) : "
    f"request.resource.group == '' ? {_changes(_OWNER)} : "
    f"request.resource.resource == '{ANCHORS.plural}' ? {_changes('metadata.?annotations')} : {_changes('?spec')}"
)


@validating(f"/witness-{SECRET}")
def witness(options: Options) -> Webhooks:
    """It must never fail closed: the API server would then show callers the address, in its error."""
    rules = [rule("", ["namespaces", "namespaces/finalize", "namespaces/status"], WRITES_AND_DELETES)]
    rules += [each for kind in (ANCHORS, HIERARCHIES, *RECORDED_KINDS) for each in rules_for(kind)]
    conditions = {"no-dry-run": "!has(request.dryRun) || !request.dryRun", **cel.NOT_TEARDOWN, "is-recorded": _MATTERS}
    yield Webhook(WITNESS, rules, conditions, not_excluded(options.scope), fails_open=True)


@validating("/validate-namespacehistories")
def histories(_: Options) -> Webhooks:
    """The controller undoes whatever passes in an outage."""
    yield Webhook(HISTORIES.name, rules_for(HISTORIES), cel.NOT_TEARDOWN, fails_open=True)
