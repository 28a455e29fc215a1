"""Checks on an anchor's lifetime, and on the ways round a maxTTL."""

from collections.abc import Callable

from shared.api import keys
from shared.api.lifetimes import FOREVER, Lifetime, spell_span, spell_time, time_in, ttl_in
from shared.api.names import quote
from shared.api.resource import ANCHORS
from shared.forest.features.lifecycle.expiry import latest_end
from shared.forest.hierarchy.lifetimes import asked_by, bound_by, first_lifetime
from shared.forest.policy.lifecycle import Term, default_ttl, max_ttl, terms
from shared.forest.policy.policies import describe_origin
from shared.forest.records import Anchor
from shared.forest.tree import Forest
from shared.kube.clock import clock
from webhook.features.lifecycle.rules import describe, require_say
from webhook.runtime import Context, Denial, Move, Request


async def check_lifetime(context: Context, request: Request, old: Anchor | None, new: Anchor) -> None:
    """Judge only what the request changes, so that a stored mistake or a tightened rule blocks nothing else."""
    before = old or Anchor(new.parent, new.name)
    _check_spelling(request, before, new)
    retimed = new.ttl != before.ttl and (new.ttl is None or asked_by(new) != asked_by(before))
    extends = new.extend_until not in (None, before.extend_until)
    keeps = new.keeps and (new.retains, new.adopts, new.releases) != (before.retains, before.adopts, before.releases)
    if not old:
        await _check_arrival(context, request, new)
    if not (retimed or extends or keeps):
        return
    forest = (await context.read_live(new.name, new.parent, rules=True)).forest
    is_new = not forest.exists(new.name) or forest.namespaces[new.name].terminating
    if is_new:
        limited = bool(default_ttl(forest, new.name, new.parent)) and new.retains
        caps = terms(forest, new.parent, "max_ttl") if limited else []
    else:
        caps = terms(forest, forest.owner(new.name), "max_ttl") if bound_by(forest, new.name) else []
    if keeps:
        await require_say(context, request, forest, caps, "maxTTL", f"cannot let {quote(new.name)} outlive its anchor")
    lifetime = None if is_new else forest.namespaces[new.name].lifetime
    if retimed:
        await _check_ttl(context, request, forest, new, lifetime, is_new=is_new)
    if extends and lifetime and (cap := max_ttl(forest, new.parent)):
        until = time_in(new.extend_until or "")
        if until != lifetime.extended and until > (latest := latest_end(forest, new.parent, lifetime, cap)):
            why = f"{describe(cap, 'maxTTL')}, so it ends by {spell_time(latest)}"
            raise Denial.forbidden(f"cannot extend {quote(new.name)}: {why}; ask for less, or have the limit raised")


def _check_spelling(request: Request, before: Anchor, new: Anchor) -> None:
    causes = []
    fields: tuple[tuple[str, str | None, str | None, Callable[[str], int]], ...] = (
        (keys.TTL, before.ttl, new.ttl, ttl_in),
        (keys.EXTEND_UNTIL, before.extend_until, new.extend_until, time_in),
    )
    for key, was, text, read in fields:
        try:
            if text is not None and text != was:
                read(text)
        except ValueError as error:
            causes.append((f"metadata.annotations[{key}]", str(error)))
    stored = (request.old["metadata"].get("labels") or {}) if request.old else {}
    for key in (key for key in request.labels.keys() - stored.keys() if key.lower() == keys.TTL):
        causes.append((f"metadata.labels[{key}]", "has no effect as a label: set it as an annotation"))
    if new.expired and not before.expired:
        causes.append((f"metadata.annotations[{keys.EXPIRED}]", "is set only by Hedgerow: leave it out"))
    if causes:
        raise Denial.invalid(ANCHORS.kind, new.name, causes)


async def _check_ttl(
    context: Context, request: Request, forest: Forest, anchor: Anchor, lifetime: Lifetime | None, *, is_new: bool
) -> None:
    name, asked, cap = anchor.name, asked_by(anchor), max_ttl(forest, anchor.parent)
    refused = f"cannot give {quote(name)} the lifetime {quote((anchor.ttl or '').strip(), 80)}"
    if asked is None:
        if lifetime and lifetime.ruled:
            request.warn(
                f"{quote(name)} came under a lifecycle rule, and still expires at {spell_time(lifetime.expires)}"
            )
        return
    if lifetime and asked == lifetime.ttl:  # As in a restoration.
        return
    # Hedgerow would delete it on this caller's word.
    if asked != FOREVER and not is_new and not await context.may(request, "delete", ANCHORS, anchor.parent, name):
        why = f"user {quote(request.username)} may not delete its anchor, which is what expiry does"
        raise Denial.forbidden(f"{refused}: {why}; ask someone who may")
    if not cap:
        return
    is_bound = default_ttl(forest, name, anchor.parent) if is_new else bound_by(forest, name)
    if asked > cap.seconds or (asked == FOREVER and is_bound):
        raise Denial.forbidden(f"{refused}: {describe(cap, 'maxTTL')}; ask for less, or have the limit raised")
    if lifetime and clock.now() + asked > (latest := latest_end(forest, anchor.parent, lifetime, cap)):
        request.warn(f"{quote(name)} expires at {spell_time(latest)}, since {describe(cap, 'maxTTL')}")


async def _check_arrival(context: Context, request: Request, anchor: Anchor) -> None:
    """The cache will do to find nothing, since a subnamespace that slips through has a lifetime of its own."""
    cached, name, parent = context.feed.forest, anchor.name, anchor.parent
    if name in cached.namespaces or not cached.has_tree_rules:
        return
    if _overdue_above(cached, parent):
        forest = (await context.read_live(parent, rules=True)).forest
        # A chain of ever newer children would keep it for good.
        if overdue := _overdue_above(forest, parent):
            refused = f"cannot create subnamespace {quote(name)} below {quote(overdue[0])}, which has expired"
            await require_say(context, request, forest, [overdue[1]], "maxTTL", refused)
    if not (given := default_ttl(cached, name, parent)):
        return
    first, cap = first_lifetime(cached, anchor, int(clock.now())), max_ttl(cached, parent)
    if first and cap and first.span < min(first.ttl, cap.seconds):
        why = "as it may not outlive the maxTTL of a namespace above it"
        request.warn(f"{quote(name)} expires after {spell_span(first.span, 2)}, {why}")
    elif anchor.ttl is None:
        rule = f"a lifecycle rule of {describe_origin(given.origin)}"
        request.warn(f"{quote(name)} expires after {spell_span(given.seconds)}, by {rule}")


def _overdue_above(forest: Forest, parent: str) -> tuple[str, Term] | None:
    for upper in filter(forest.exists, forest.last_known_lineage(parent)):
        lifetime = forest.namespaces[upper].lifetime
        if lifetime and lifetime.expires < clock.now() and (cap := bound_by(forest, upper)):
            return upper, cap
    return None


async def check_lodging(context: Context, request: Request, move: Move) -> None:
    """A namespace that is moved below a subnamespace could keep that from ever expiring."""
    forest = move.live.forest
    above = set(forest.last_known_lineage(move.parent)) - set(forest.last_known_lineage(move.name))
    if timed := sorted(each for each in above if forest.exists(each) and forest.namespaces[each].lifetime):
        await move.live.read_rules()
        for upper in (each for each in timed if bound_by(forest, each)):
            refused = f"{move.refused}, as that could keep {quote(upper)} from expiring"
            await require_say(
                context, request, forest, terms(forest, forest.owner(upper), "max_ttl"), "maxTTL", refused
            )
