"""A webhook spec: a path that Hedgerow serves, and the webhooks that make the API server call it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Literal, NamedTuple

from shared.admission import cel
from shared.api import keys
from shared.api.resource import Json, Resource
from shared.forest.scope import Scope

WRITES = ("CREATE", "UPDATE")
WRITES_AND_DELETES = (*WRITES, "DELETE")
# Ends a path whose callers must be the API server. The manifests leave such a path out, and the controller sets it
# with a random secret in this place. It is for validating webhooks that fail open, whose address no error shows.
SECRET = "{secret}"
# An objectSelector that matches nothing. The controller gives it to a webhook that is no longer needed.
STOOD_DOWN = {
    "matchExpressions": [{"key": f"{keys.GROUP}/stood-down", "operator": each} for each in ("Exists", "DoesNotExist")]
}


class Options(NamedTuple):
    scope: Scope
    quotas: Literal["Fail", "Ignore"] | None  # The failure policy for quota charges, or None if quotas are off.


class Webhook(NamedTuple):
    """One entry of a webhook configuration."""

    name: str
    rules: Sequence[Json] = ()
    conditions: Mapping[str, str] = {}  # CEL expressions by name, which must all hold.
    namespaces: Sequence[Json] | None = None  # The matchExpressions of its namespaceSelector.
    objects: Sequence[Json] | None = None  # Those of its objectSelector.
    fails_open: bool = False
    reinvoke: bool = False
    timeout: int | None = None  # In seconds. The default depends on `fails_open`.


Webhooks = Iterable[Webhook]


class WebhookSpec(NamedTuple):
    path: str
    is_mutating: bool
    webhooks: Callable[[Options], Webhooks]


def validating(path: str) -> Callable[[Callable[[Options], Webhooks]], WebhookSpec]:
    return partial(WebhookSpec, path, False)


def mutating(path: str) -> Callable[[Callable[[Options], Webhooks]], WebhookSpec]:
    return partial(WebhookSpec, path, True)


def rule(group: str, resources: list[str], operations: Sequence[str], version: str = "*", scope: str = "*") -> Json:
    return {
        "apiGroups": [group],
        "apiVersions": [version],
        "operations": list(operations),
        "resources": resources,
        "scope": scope,
    }


def rules_for(kind: Resource, operations: Sequence[str] = WRITES_AND_DELETES) -> list[Json]:
    return [rule(kind.group, [kind.plural], operations, kind.version)]


def label(key: str, operator: str, *values: str) -> Json:
    return {"key": key, "operator": operator} | ({"values": list(values)} if values else {})


def not_excluded(scope: Scope) -> list[Json]:
    excluded = cel.excluded_names(scope)
    return [label(keys.NAMESPACE_NAME, "NotIn", *excluded)] if excluded else []


def included(scope: Scope) -> list[Json]:
    return [label(keys.INCLUDED, "In", "true"), *not_excluded(scope)]
