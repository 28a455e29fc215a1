"""Who may set a lifecycle rule aside: those who could change it."""

import asyncio
from collections.abc import Iterable

from shared.api.lifetimes import span_in, spell_span
from shared.api.names import quote
from shared.forest.policy.lifecycle import Term, terms
from shared.forest.policy.policies import describe_origin, policy_address
from shared.forest.policy.restrictions import Right, policy_rights
from shared.forest.policy.tree_rules import LIFECYCLE, path_of
from shared.forest.tree import Forest
from webhook.hierarchy.deletion import check_late_keeping
from webhook.policy.strictness import read_isolation
from webhook.runtime import Context, Denial, PolicyChange, Request


def describe(term: Term, field: str) -> str:
    return f"{path_of(term.origin, LIFECYCLE)}.{field} of {describe_origin(term.origin)} is {spell_span(term.seconds)}"


async def require_say(
    context: Context, request: Request, forest: Forest, rules: Iterable[Term], field: str, refused: str
) -> None:
    """Require the rights that it would take to remove each of these rules."""
    if not (rules := sorted(rules)):
        return
    strict = (await read_isolation(context)).strict
    for term in rules:
        kind, name = policy_address(term.origin)
        # Any one right of each group will do.
        groups = [(Right(kind, term.origin, name),), *([policy_rights(forest, term.origin)] if strict else [])]
        for rights in groups:
            answers = await asyncio.gather(*(context.may(request, "update", *right) for right in rights))
            if request.is_from_collector or not any(answers):
                raise Denial.forbidden(
                    f"{refused}: {describe(term, field)}, and user {quote(request.username)} may not change that; "
                    f"ask someone who may {' or '.join(map(str, rights))}"
                )


async def check_lifecycle(context: Context, request: Request, change: PolicyChange) -> list[str]:
    """Protection and a longer undo keep a subnamespace for longer, so from below they would loosen a maxTTL."""
    old, new = (each.rules.lifecycle if each and each.rules else None for each in change)
    if not (origin := request.namespace) or not new or new == old:
        return []
    forest = (await context.read_live(origin, rules=True)).forest
    caps, defaults, undos = (
        [term for term in terms(forest, origin, field) if term.origin != origin]
        for field in ("max_ttl", "default_ttl", "undo_for")
    )
    refused = f"cannot set {{}} in {quote(origin)}, which would let subnamespaces outlive their limit"
    if new.protect and new.protect != (old and old.protect):
        await require_say(context, request, forest, caps, "maxTTL", refused.format("spec.lifecycle.protect"))
        await check_late_keeping(context, request, new.protect, origin)
    allowed = max([0, *(term.seconds for term in undos), span_in(old.undo_for) if old and old.undo_for else 0])
    if new.undo_for and span_in(new.undo_for) > allowed:
        await require_say(context, request, forest, caps, "maxTTL", refused.format("spec.lifecycle.undoFor"))
    vain = [
        (field, above)
        for field, text, above, sign in (
            ("maxTTL", new.max_ttl, min(caps, default=None), 1),
            ("defaultTTL", new.default_ttl, min(defaults, default=None), 1),
            ("undoFor", new.undo_for, max(undos, default=None), -1),
        )
        if text and above and sign * span_in(text) > sign * above.seconds
    ]
    warnings = [f"spec.lifecycle.{field} has no effect, since {describe(above, field)}" for field, above in vain]
    if "-*" in (new.protect or ""):  # Meant as a wildcard, it is valid and protects nothing.
        warnings.append('spec.lifecycle.protect is a regular expression: for any text after a dash, write "-.*"')
    return warnings
