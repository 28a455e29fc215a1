"""Checks on deleting a namespace, on the protect annotation, and on an anchor's deletion policy."""

from collections.abc import Mapping

from shared.api import keys, marks
from shared.api.names import quote, quote_all
from shared.api.resource import Resource
from shared.forest.hierarchy.cascades import is_going, protected_within
from shared.forest.hierarchy.moves import Consent
from shared.forest.policy.lifecycle import protector
from shared.forest.policy.policies import describe_origin
from shared.forest.policy.tree_rules import LIFECYCLE, TreeRules, path_of
from shared.forest.records import Namespace
from shared.live.forest import LiveForest
from webhook.runtime import Context, Denial, Request


def check_marks(request: Request, kind: Resource) -> None:
    """Validate only the keys that the request sets, so that a stored mistake never blocks another change."""

    def fresh(field: str) -> Mapping[str, str]:
        stored = (request.old["metadata"].get(field) or {}) if request.old else {}
        return {key: value for key, value in (request.metadata.get(field) or {}).items() if stored.get(key) != value}

    if causes := list(marks.faults(kind.kind, fresh("labels"), fresh("annotations"))):
        raise Denial.invalid(kind.kind, request.name, causes)


def protection_denial(name: str, protected: list[str]) -> Denial:
    why = "it is protected" if name in protected else f"that would also delete the protected {quote_all(protected)}"
    return Denial.forbidden(
        f"cannot delete {quote(name)}: {why}; if that is meant, first remove the annotation {keys.PROTECT} "
        f"from the Namespace {quote(name if name in protected else protected[0])}"
    )


async def check_protection(live: LiveForest, name: str, *, as_cascade: bool = False) -> None:
    """`live` has read the namespace. Descendants are read only for a cascade, since otherwise they block it anyway."""
    if as_cascade or live.forest.allows_cascade(name):
        await live.read_cascade(name)
    await live.read_lifecycle(name)
    protected = protected_within(live.forest, name)
    if marked := [each for each in protected if live.forest.namespaces[each].protected]:
        raise protection_denial(name, marked)
    if protected and (rule := protector(live.forest, first := name if name in protected else protected[0])):
        raise _rule_denial(name, first, rule)


def _rule_denial(name: str, protected: str, rule: TreeRules) -> Denial:
    path, holder = path_of(rule.origin, LIFECYCLE), describe_origin(rule.origin)
    if not rule.lifecycle:
        why = f"{path} of {holder} is {'invalid' if rule.stated else 'lost'}, and may protect it"
        return Denial.forbidden(f"cannot delete {quote(name)}: {why}; have that policy written again")
    why = "it is" if name == protected else f"that would also delete {quote(protected)}, which is"
    return Denial.forbidden(
        f"cannot delete {quote(name)}: {why} protected by {path}.protect of {holder}; "
        "if that is meant, first have the pattern changed"
    )


async def check_records(context: Context, request: Request, old: Namespace, new: Namespace) -> None:
    """Whoever could write these could delete a subnamespace, or keep one, against its rules."""
    touched = [key for key in (keys.LIFETIME, keys.SET_ASIDE) if old.annotations.get(key) != new.annotations.get(key)]
    touched += [keys.SET_ASIDE] if old.labels.get(keys.SET_ASIDE) != new.labels.get(keys.SET_ASIDE) else []
    if touched and not await context.administers(request, ""):
        raise Denial.forbidden(
            f"cannot set or remove {quote(touched[0])} on {quote(new.name)}: Hedgerow keeps it; leave it as it is, "
            f"and use the anchor's annotation {keys.TTL}, `kubectl hns extend` or `kubectl hns restore`"
        )


async def check_deletion(context: Context, request: Request, live: LiveForest, name: str) -> None:
    """Run the checks on what deleting a namespace does to its descendants. `live` has read the namespace."""
    for check in context.checks.deletion:
        await check(context, request, live, name)


async def read_ancestry(live: LiveForest, name: str) -> None:
    await live.read(name)
    await live.read_anchors_in(live.forest.last_known_lineage(name)[1:])


async def check_late_keeping(context: Context, request: Request, name: str, parent: str) -> None:
    """Retaining a namespace while an ancestor is being deleted orphans it, so that needs the root's consent."""
    live = context.live_forest()
    await read_ancestry(live, parent)
    if is_going(live.forest, parent):
        root = Consent(live.forest.last_known_lineage(parent)[-1], "the root from which it would be cut off")
        refused = f"cannot keep {quote(name)} while {quote(parent)} or an ancestor is being deleted"
        await context.require_consent(request, root, refused)
