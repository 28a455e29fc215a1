"""Builds the two webhook configurations from the specs, and maintains the rules that follow the propagating kinds."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Literal
from urllib.parse import urlsplit

from shared.admission import cel
from shared.admission.core_specs import (
    COPIES,
    KEPT,
    KEPT_SCALE,
    LEAF_SOURCES,
    LOCAL_SOURCES,
    NEW_ROOTS,
    SCALE,
    SOURCE_DELETIONS,
    SOURCES,
    SUBRESOURCES,
)
from shared.admission.feature_list import MAY_STAND_DOWN, SPECS
from shared.admission.spec import SECRET, STOOD_DOWN, WRITES, WRITES_AND_DELETES, Options, Webhook, rule
from shared.api import keys
from shared.api.resource import CONFIG_MAPS, MUTATING_WEBHOOKS, SECRETS, VALIDATING_WEBHOOKS, Json, Resource
from shared.forest.copies.kinds import ENFORCED
from shared.forest.scope import Scope

# Without this, AKS adds terms to every namespaceSelector, by which a label would turn admission off for a namespace.
ANNOTATIONS = {"admissions.enforcer/disabled": "true"}

# While Hedgerow hangs, each webhook that fails open delays somebody else's write by this many seconds.
_OPEN_TIMEOUT = 2
_CLOSED_TIMEOUT = 10
_SHORTEST_SECRET = 32
# A rule for all subresources matches the object itself too, so each write of these kinds would run its CEL for nothing.
_WITHOUT_SUBRESOURCES = (*ENFORCED, CONFIG_MAPS.name, SECRETS.name)
_ALWAYS_KEPT = (*(kind.resource for kind in ENFORCED.values()), CONFIG_MAPS, SECRETS)


def configurations(
    scope: Scope,
    own_users: Sequence[str],
    client_config: Callable[[str], Json],
    *,
    quotas: Literal["Fail", "Ignore"] | None = None,
) -> list[Json]:
    """Build the mutating and the validating configuration. `client_config` says where a path is served."""

    def build(kind: Resource, name: str) -> Json:
        webhooks = [
            _entry(webhook, own_users, client_config("" if spec.path.endswith(SECRET) else spec.path))
            for spec in SPECS
            if spec.is_mutating == (kind is MUTATING_WEBHOOKS)
            for webhook in spec.webhooks(Options(scope, quotas))
        ]
        metadata = {"name": name, "annotations": dict(ANNOTATIONS)}
        return {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, "webhooks": webhooks}

    mutating = build(MUTATING_WEBHOOKS, keys.MUTATING_CONFIGURATION)
    validating = build(VALIDATING_WEBHOOKS, keys.VALIDATING_CONFIGURATION)
    return [mutating, with_object_rules(validating, object_rules(kind.resource for kind in ENFORCED.values()))]


def _entry(webhook: Webhook, own_users: Sequence[str], client_config: Json) -> Json:
    # Joined into one, since the API server would evaluate every condition even after one has failed.
    conditions = {"not-hedgerow": cel.not_from(own_users), **webhook.conditions}
    expression = " && ".join(f"({each})" for each in conditions.values())
    entry: Json = {
        "name": webhook.name,
        "admissionReviewVersions": ["v1"],
        "clientConfig": client_config,
        "failurePolicy": "Ignore" if webhook.fails_open else "Fail",
        "timeoutSeconds": webhook.timeout or (_OPEN_TIMEOUT if webhook.fails_open else _CLOSED_TIMEOUT),
        "sideEffects": "NoneOnDryRun",
        "matchConditions": [{"name": ".".join(conditions), "expression": expression}],
    }
    if webhook.rules:
        entry["rules"] = list(webhook.rules)
    # An empty namespaceSelector is stated too, so that applying it again removes what a platform has added.
    for field, expressions in (("namespaceSelector", webhook.namespaces or ()), ("objectSelector", webhook.objects)):
        if expressions is not None:
            entry[field] = {"matchExpressions": list(expressions)} if expressions else {}
    return entry | ({"reinvocationPolicy": "IfNeeded"} if webhook.reinvoke else {})


def object_rules(
    kinds: Iterable[Resource],
    scalable: Iterable[Resource] = (),
    kept: Iterable[Resource] = (),
    *,
    requires_parent: bool = False,
) -> dict[str, list[Json]]:
    """Give, by webhook, the rules that follow the cluster's settings. The controller keeps these up to date."""
    kinds, kept = list(kinds), list(kept)
    names = [(kind.group, kind.plural) for kind in kinds]
    subresources = [(kind.group, f"{kind.plural}/*") for kind in kinds if kind.name not in _WITHOUT_SUBRESOURCES]
    guarded = {(kind.group, kind.plural) for kind in (*_ALWAYS_KEPT, *kept)}
    with_parts = {(kind.group, kind.plural) for kind in kept if kind.name not in _WITHOUT_SUBRESOURCES}
    below, scales = ([(group, f"{plural}/{part}") for group, plural in with_parts] for part in ("*", "scale"))
    return {
        KEPT: _rules_by_group(guarded, WRITES_AND_DELETES) + _rules_by_group(below, ["UPDATE"]),
        KEPT_SCALE: _rules_by_group(scales, ["UPDATE"]),
        COPIES: _rules_by_group(names, WRITES_AND_DELETES),
        SCALE: _rules_by_group([(kind.group, f"{kind.plural}/scale") for kind in scalable], ["UPDATE"]),
        SUBRESOURCES: _rules_by_group(subresources, ["UPDATE"]),
        **{webhook: _rules_by_group(names, WRITES) for webhook in (SOURCES, LEAF_SOURCES, LOCAL_SOURCES)},
        SOURCE_DELETIONS: _rules_by_group(names, ["DELETE"]),
        NEW_ROOTS: [rule("", ["namespaces"], ["CREATE"])] if requires_parent else [],
    }


def with_object_rules(configuration: Json, rules: dict[str, list[Json]]) -> Json:
    webhooks = []
    for webhook in configuration.get("webhooks") or []:
        if webhook["name"] in rules:
            # The API server stores an empty list as no field at all.
            webhook = {key: value for key, value in webhook.items() if key != "rules"}
            webhook |= {"rules": rules[webhook["name"]]} if rules[webhook["name"]] else {}
        webhooks.append(webhook)
    return configuration | {"webhooks": webhooks} if webhooks else configuration


def guards(configuration: Json, kind: Resource) -> bool:
    """Say whether a configuration sends a kind's writes for review."""
    hooks = (hook for hook in configuration.get("webhooks") or [] if hook["name"] == COPIES)
    rules = (each for hook in hooks for each in hook.get("rules") or [])
    return any({kind.group, "*"} & {*each["apiGroups"]} and {kind.plural, "*"} & {*each["resources"]} for each in rules)


def guards_everything(configuration: Json) -> bool:
    """Say whether this is the configuration of HNC 1.1, whose one rule for all kinds no controller maintains."""
    names = {hook["name"] for hook in configuration.get("webhooks") or []}
    return SOURCES not in names and guards(configuration, Resource("*", "", "*", ""))


def keep_object_rules(stored: Json, wanted: Json) -> Json:
    """Carry the controller's rules and secrets over into `wanted`, so that installing again leaves no gap."""
    maintained = object_rules([])
    kept = {
        hook["name"]: hook.get("rules") or [] for hook in stored.get("webhooks") or [] if hook["name"] in maintained
    }
    idle = {hook["name"] for hook in stored.get("webhooks") or [] if hook.get("objectSelector") == STOOD_DOWN}
    idle.intersection_update(MAY_STAND_DOWN)  # Any other that has the selector is repaired.
    hooks = [hook | {"objectSelector": STOOD_DOWN} if hook["name"] in idle else hook for hook in wanted["webhooks"]]
    return with_secrets(with_object_rules(wanted | {"webhooks": hooks}, kept), secrets_in(stored).get)


def _secret_paths() -> dict[str, str]:
    """Give, by webhook, how each path with a secret starts."""
    specs = (spec for spec in SPECS if spec.path.endswith(SECRET))
    return {
        each.name: spec.path.removesuffix(SECRET) for spec in specs for each in spec.webhooks(Options(Scope(), None))
    }


def _path(target: Json) -> str:
    return str(target["service"].get("path", "") if "service" in target else urlsplit(target["url"]).path)


def secrets_in(configuration: Json) -> dict[str, str]:
    """Give, by webhook, the secrets that have been set."""
    starts = _secret_paths()
    hooks = (hook for hook in configuration.get("webhooks") or [] if hook["name"] in starts)
    paths = {hook["name"]: _path(hook["clientConfig"]) for hook in hooks}
    secrets = {name: path.removeprefix(starts[name]) for name, path in paths.items() if path.startswith(starts[name])}
    return {name: secret for name, secret in secrets.items() if len(secret) >= _SHORTEST_SECRET}


def with_secrets(configuration: Json, secret_for: Callable[[str], str | None]) -> Json:
    """Set the path of each webhook that needs a secret and has none. `secret_for` is given the webhook's name."""
    starts, present = _secret_paths(), secrets_in(configuration)

    def complete(hook: Json) -> Json:
        if hook["name"] not in starts.keys() - present or not (secret := secret_for(hook["name"])):
            return hook
        target, path = hook["clientConfig"], starts[hook["name"]] + secret
        if "service" in target:
            return hook | {"clientConfig": target | {"service": target["service"] | {"path": path}}}
        return hook | {"clientConfig": target | {"url": urlsplit(target["url"])._replace(path=path).geturl()}}

    hooks = list(map(complete, configuration.get("webhooks") or []))
    return configuration | {"webhooks": hooks} if hooks else configuration


def _rules_by_group(names: Iterable[tuple[str, str]], operations: Sequence[str]) -> list[Json]:
    groups = defaultdict(list)
    for group, resource in sorted(names):
        groups[group].append(resource)
    return [rule(group, resources, operations, scope="Namespaced") for group, resources in groups.items()]
