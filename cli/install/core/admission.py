"""The webhook configurations, as shared/admission/registration.py builds them, less what the controller maintains.

For the chart they are built from stand-ins. Each piece of CEL that holds a stand-in is then replaced by a call of
_helpers.tpl, which spells that piece from the user's values just as shared/admission/cel.py would.
"""

from typing import Any

from cli.install.core.account import ACCOUNT, WEBHOOK_ACCOUNT, user_name
from cli.install.core.certificates import injection
from cli.install.helm.template import Symbol, by_cases, fields_when, go, hole, is_open
from cli.install.values import NodeAgent, Values
from shared.admission import cel
from shared.admission.registration import configurations, object_rules, with_object_rules
from shared.api import keys, ownership_marks
from shared.api.resource import Json
from shared.forest.scope import Patterns, Scope

_STAND_IN = "stand-in"


def scope_of(values: Values) -> Scope:
    included, strip = values.included_namespace_regex, values.strip_ownership_marks
    return Scope(
        home=values.namespace,
        node_agents=values.node_agent.namespace,
        excluded_namespaces=frozenset([values.namespace, *values.hnc_exclude_namespaces]),
        included_namespaces=Patterns([] if included in ("", ".*") else [included]),
        managed_labels=Patterns(values.managed_namespace_labels),
        managed_annotations=Patterns(values.managed_namespace_annotations),
        unpropagated_labels=frozenset(values.unpropagated_labels).union(ownership_marks.LABELS if strip else ()),
        unpropagated_annotations=frozenset(values.unpropagated_annotations).union(
            ownership_marks.ANNOTATIONS if strip else ()
        ),
        nopropagation_labels=frozenset(label.partition("=")[::2] for label in values.nopropagation_labels),
        nopropagation_names=Patterns(values.nopropagation_names),
    )


def client_config(values: Values, path: str) -> Json:
    port = values.webhook.ports.service
    where = {"path": path} if path else {}
    return {"service": {"name": keys.WEBHOOK_SERVICE, "namespace": values.namespace, **where, "port": port}}


def webhook_configurations(values: Values) -> list[Json]:
    for_chart = is_open(values)
    known = _STAND_INS if for_chart else values
    scope = scope_of(known)
    users = {*(user_name(known.namespace, name) for name in (ACCOUNT, WEBHOOK_ACCOUNT)), *known.controller_users}

    def build(quotas: bool, closed: bool) -> list[Json]:
        policy: Any = ("Fail" if closed else "Ignore") if quotas else None
        built = configurations(scope, sorted(users), lambda path: client_config(values, path), quotas=policy)
        # Fields that a manifest leaves out are no drift, and no kind of apply resets them.
        built = [with_object_rules(item, {name: [] for name in object_rules([])}) for item in built]
        return _reopen(built, _pieces(values, scope, users)) if for_chart else built

    fails_closed = values.hrq.failure_policy == "Fail"
    merged = by_cases(values.hrq.enabled, lambda quotas: by_cases(fails_closed, lambda closed: build(quotas, closed)))
    for item in merged:
        item["metadata"]["annotations"] |= fields_when(values.cert_manager.enabled, injection(values))
    return merged


_STAND_INS = Values(
    namespace=_STAND_IN,
    node_agent=NodeAgent(namespace=f"{_STAND_IN}-agents"),
    hnc_exclude_namespaces=[],
    included_namespace_regex=f"{_STAND_IN}-name",
    managed_namespace_labels=[f"{_STAND_IN}-label"],
    managed_namespace_annotations=[f"{_STAND_IN}-annotation"],
    unpropagated_labels=[_STAND_IN],
    unpropagated_annotations=[_STAND_IN],
    nopropagation_labels=[f"{_STAND_IN}-key={_STAND_IN}-value"],
    nopropagation_names=[f"{_STAND_IN}/name"],
)


def _pieces(values: Values, scope: Scope, users: set[str]) -> dict[str, str]:
    def helper(name: str, *arguments: object) -> str:
        return hole(f'(include "hedgerow.{name}" (list {" ".join(map(go, arguments))}))')

    own = [user_name(values.namespace, name) for name in (ACCOUNT, WEBHOOK_ACCOUNT)]
    return {
        cel.listed(users): helper("users", values.controller_users, *own),
        cel.listed(cel.excluded_names(scope)): hole('(include "hedgerow.excluded" $)'),
        cel.is_named(scope.node_agents): cel.is_named(values.node_agent.namespace),
        cel.name_is_included(scope): helper("included", cel.NAME, values.included_namespace_regex),
        cel.matches("k", scope.managed_labels): helper("managed", values.managed_namespace_labels),
        cel.matches("k", scope.managed_annotations): helper("managed", values.managed_namespace_annotations),
        cel.has_nopropagation_label(scope): helper("labelled", cel.LABELS, values.nopropagation_labels),
        cel.matches("k", scope.nopropagation_names): helper("managed", values.nopropagation_names),
    }


def _reopen(built: Any, pieces: dict[str, str]) -> Any:
    if isinstance(built, dict):
        return {key: _reopen(value, pieces) for key, value in built.items()}
    if isinstance(built, list):
        if len(built) == 1 and isinstance(built[0], str) and built[0] == _STAND_IN:
            return Symbol('(include "hedgerow.excluded" $ | fromJsonArray)', list)
        return [_reopen(item, pieces) for item in built]
    if isinstance(built, str):
        for piece, call in pieces.items():
            built = built.replace(piece, call)
        if _STAND_IN in built:
            raise ValueError(f"the chart cannot spell how this depends on a flag; add it to {__name__}: {built}")
    return built
