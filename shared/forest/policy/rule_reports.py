"""The rules of a tree in words, for a policy's status and for `explain`."""

from collections.abc import Iterable, Iterator, Sequence

from shared.api.lifetimes import span_in, spell_span
from shared.api.names import quote, quote_all
from shared.api.resource import Json
from shared.api.tree_rules import Lifecycle
from shared.forest.conditions import Problem
from shared.forest.metadata.inheritance import asked_by, is_allowed
from shared.forest.policy.limits import Misnomer, breaches, occupants
from shared.forest.policy.policies import describe_origin
from shared.forest.policy.tree_rules import CLUSTER, FIELDS, KindFilter, TreeRules
from shared.forest.tree import Forest

LIMIT_EXCEEDED = "LimitExceeded"
NOT_INHERITABLE = "NotInheritable"

_LISTED = 20


def describe_rules(levels: Iterable[TreeRules]) -> list[str]:
    return [f"{rule} (from {describe_origin(level.origin)})" for level in levels for rule in _describe(level)]


def _describe(level: TreeRules) -> Iterator[str]:
    for section in sorted(level.unknown):
        yield f"The {section} section is {'invalid' if level.stated else 'lost'}, so what depends on it is held"
    yield from map(_describe_kind, level.kinds)
    if level.only_listed:
        yield "Kinds that are not listed do not propagate"
    for field in FIELDS:
        if asked := [key for kind, key in asked_by(level) if kind == field]:
            yield f"Descendants inherit the {field} {quote_all(asked, 64)}"
    if level.lifecycle:
        yield from _describe_lifecycle(level.lifecycle)
    if limits := level.limits:
        top = quote(level.origin) if level.origin else "each root"
        if limits.name_pattern:
            yield f"Names of subnamespaces match {quote(limits.name_pattern.strip())}"
        if limits.max_depth is not None:
            yield f"The depth below {top} is at most {limits.max_depth}"
        if limits.max_namespaces is not None:
            yield f"The namespaces below {top} number at most {limits.max_namespaces}"


def _describe_lifecycle(rule: Lifecycle) -> Iterator[str]:
    for sentence, text in (
        ("New subnamespaces expire after {} by default", rule.default_ttl),
        ("New subnamespaces live for at most {}", rule.max_ttl),
        ("Deleted subnamespaces can be restored for {}", rule.undo_for),
    ):
        if text:
            yield sentence.format(spell_span(span_in(text)))
    if rule.protect:
        yield f"Subnamespaces that match {quote(rule.protect.strip())} are protected"


def _describe_kind(entry: KindFilter) -> str:
    rule = entry.stated
    parts = ["do not propagate"] if rule.none else []
    parts += [f"propagate only if they match {quote(rule.only.strip())}"] if rule.only else []
    parts += [f"are opted in if they match {quote(rule.opt_in.strip())}"] if rule.opt_in else []
    name = f"{rule.resource}.{rule.group}" if rule.group else rule.resource
    return f"{quote(name)} {', and '.join(parts) or 'propagate as the cluster is configured'}"


def rules_status(forest: Forest, origin: str, wrong_names: Iterable[Misnomer] = ()) -> tuple[Json, Sequence[Problem]]:
    """Give the fields of a policy's status that tell of its tree's rules, and the problems that are worth a remark."""
    if not forest.has_tree_rules or (origin != CLUSTER and not forest.scope.governs(origin)):
        return {}, ()
    described = describe_rules(forest.rules_over(forest.lineage(origin).names if origin else ()))
    status: Json = {"rules": described} if described else {}
    remarks = []
    if own := forest.tree_rules.get(origin):
        if own.caps_size and origin != CLUSTER:
            below = occupants(forest, origin)
            status |= {"namespaces": len(below), "depth": max(below.values(), default=0)}
        if found := breaches(forest, own, wrong_names):
            more = f"; and {len(found) - _LISTED} more" if len(found) > _LISTED else ""
            message = f"Nothing is removed, but {'; '.join(found[:_LISTED])}{more}"
            remarks.append(Problem(LIMIT_EXCEEDED, LIMIT_EXCEEDED, message))
        if barred := [key[1] for key in asked_by(own) if not is_allowed(forest, key)]:
            message = f"{quote_all(barred)} will be inherited only once spec.inheritable of the ClusterPolicy allows it"
            remarks.append(Problem(NOT_INHERITABLE, NOT_INHERITABLE, message))
    return status, remarks
