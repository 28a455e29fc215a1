"""Checks on sources: their propagation annotations, and what they would overwrite in descendants."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from http import HTTPStatus

from shared.api import keys
from shared.api.names import is_dns_label, quote, quote_all
from shared.api.resource import Json, Resource
from shared.api.rights import is_missing_right
from shared.forest.copies import selectors
from shared.forest.copies.content import is_barred
from shared.forest.copies.crowding import newly_reaches, without_room
from shared.forest.copies.kinds import Kind
from shared.forest.copies.sources import Destination, Source, endangered, is_limit, mark_against, rivals
from shared.forest.policy.tree_rules import Ruling
from shared.kube.errors import ApiError, KubeError
from shared.kube.runtime.pacing import paced
from webhook.copies.clashes import ADVICE, check_replacements
from webhook.runtime import Context, Denial, Request

_WARNING_SECONDS = 1


@contextmanager
def unless_unreadable(resource: Resource) -> Iterator[None]:
    """A kind that Hedgerow may not read does not propagate, and must not become unwritable for the whole cluster."""
    try:
        yield
    except ApiError as error:
        if not is_missing_right(error.message, resource):
            raise


def check_annotations(request: Request, subject: str) -> None:
    new = request.annotations
    old = (request.old["metadata"].get("annotations") or {}) if request.old else {}

    def refuse(why: str) -> Denial:
        return Denial(HTTPStatus.BAD_REQUEST, f"cannot write {subject}: {why}")

    # A terminating object is skipped, so that its finalizers can always be removed.
    for key in () if "deletionTimestamp" in request.metadata else new:
        # Kubernetes allows upper case in an annotation's prefix. Such a key that is already stored blocks nothing.
        prefix, slash, _ = (key if key in old else key.lower()).partition("/")
        ours = slash and prefix.endswith(f".{keys.GROUP}") and is_dns_label(prefix.removesuffix(f".{keys.GROUP}"))
        if ours and key not in keys.SELECTORS:
            raise refuse(f"annotation {quote(key)} is not known; the valid ones are {quote_all(list(keys.SELECTORS))}")
    if (value := new.get(keys.ENFORCE, "false")) not in ("true", "false", old.get(keys.ENFORCE)):
        raise refuse(f'annotation {quote(keys.ENFORCE)} is {quote(value, 40)}; set it to "true" or "false"')
    changed = [key for key in keys.SELECTORS if new.get(key, "") != old.get(key, "")]
    for key in changed:
        try:
            selectors.parse({key: new.get(key, "")})
        except selectors.SelectorError as error:
            raise refuse(str(error)) from None
    if changed and len(present := [key for key in keys.SELECTORS if new.get(key)]) > 1:
        raise refuse(f"it has the selectors {quote_all(present)}; keep only one")


async def check_descendants(context: Context, request: Request, item: Json, kind: Kind, subject: str) -> None:
    resource, origin, name = kind.resource, request.namespace, request.name
    new = Source.read(resource, item, context.scope)
    old = Source.read(resource, request.old, context.scope) if request.old else None
    # A tree's rules may opt the source in. They are read live later, and only if the name could clash.
    ruled = context.feed.forest.has_tree_rules or context.recent.has_config() or not context.feed.policies.current
    possible = new.reach.possible(kind.mode, Ruling.OPTED_IN if ruled else Ruling.AS_CONFIGURED)
    spreads = possible and not (old and old.reach == new.reach) and not new.terminating
    if spreads and not is_barred(resource, item) and await _may_clash(context, resource, origin, name):
        await _check_clashes(context, request, kind, old, new, f"cannot write {subject} in {quote(origin)}")
    if spreads and is_limit(resource, new):
        await _warn_of_full_quotas(context, request, resource, old, new, subject)
    if new.reach.enforced and not (old and old.reach.enforced):
        _warn_of_weak_enforcement(context, request, kind, new, subject)
    if not request.old and not request.dry_run:
        context.recent.note_source(resource.name, name, origin)


async def _check_clashes(
    context: Context, request: Request, kind: Kind, old: Source | None, new: Source, refused: str
) -> None:
    origin, name, live = request.namespace, request.name, context.live_forest()
    sources, _ = await asyncio.gather(live.read_sources(kind, name=name), live.read_rules())
    await live.read(*(holder for holder in sources.holders(name) if holder != origin))
    clashes_in, holders = partial(endangered, live.forest, sources, origin, name, old, new), sources.holders(name)
    found = [each async for holder in paced(sorted(holders)) for each in clashes_in(holder) if live.living([holder])]
    if victims := [clash.namespace for clash in found if not (clash.enforced or clash.bypasses)]:
        raise Denial.conflict(
            f"{refused}: it would overwrite the object of that name in "
            f"{quote_all(victims, 20)}; rename or delete one of them, or keep this one from reaching there with "
            f'the annotation {keys.TREE_SELECT}: "!{victims[0]}" or {keys.NONE}: "true"; {ADVICE}'
        )
    await check_replacements(context, request, [kind.resource], found, refused)


async def _warn_of_full_quotas(
    context: Context, request: Request, resource: Resource, old: Source | None, new: Source, subject: str
) -> None:
    """Kubernetes counts a copy like any other object, so a full quota would keep this restriction out."""
    feed = context.feed
    if not (tracked := feed.kinds.tracked.get(resource.name)):
        return
    reaches = partial(newly_reaches, feed.forest, tracked.sources, request.namespace, request.name, old, new)
    places = {member async for member in paced(list(feed.forest.subtree(request.namespace))) if reaches(member)}
    plain: list[Json] = []
    with suppress(KubeError, TimeoutError):  # This is only a warning, so it must not fail the write.
        async with asyncio.timeout(_WARNING_SECONDS):
            plain = await context.live_forest().read_plain_quotas(places)
    shared = [each for find in context.checks.full_namespaces for each in find(context, resource, places)]
    if full := without_room(resource, places, plain, shared):
        request.warn(
            f"{subject} may not reach {quote_all(full, 20)}: a quota on the number of {resource.name} has no room "
            "for its copies; raise that quota, or delete some of those objects there"
        )


def _warn_of_weak_enforcement(context: Context, request: Request, kind: Kind, source: Source, subject: str) -> None:
    forest, tracked = context.feed.forest, context.feed.kinds.tracked.get(kind.resource.name)
    if mark := mark_against(kind.resource, request.metadata, context.scope):
        request.warn(f"{subject} is not enforced anywhere, as an object with the {mark} never propagates")
    if source.reach.finalizers:
        request.warn(
            f"{subject} has finalizers, which keep it from starting to propagate; if copies of it are safe, "
            f'give it the annotation {keys.KEEP_PROPAGATING}: "true"'
        )
    if tracked and forest.exists(request.namespace):
        here = Destination.of(forest, forest.lineage(request.namespace))
        if higher := rivals(tracked.sources, here, request.name):
            request.warn(
                f"{subject} in {quote(higher[0])} is higher, and wins wherever both reach; rename this one, or give "
                f'that one the annotation {keys.TREE_SELECT}: "!{request.namespace}"'
            )


async def _may_clash(context: Context, resource: Resource, origin: str, name: str) -> bool:
    """Say whether a descendant may have an object of this name. Only current caches can rule that out."""
    forest, tracked = context.feed.forest, context.feed.kinds.tracked.get(resource.name)
    if tracked:  # Worth the wait, since a live read makes the API server scan every object of the kind.
        await tracked.source_watch.await_renewal()
        await context.feed.structure.await_renewals()
    if not tracked or not tracked.source_watch.current or not context.feed.structure.current:
        return True
    holders = {*tracked.sources.holders(name), *context.recent.holders(resource.name, name)} - {origin}
    if holders and context.recent.has_unseen_move(forest):
        return True
    async for lineage in paced(map(forest.lineage, holders)):
        # An ancestor that seems to be missing may only be too new for the watch.
        if lineage.halt or origin in lineage.names or lineage.top not in forest.namespaces:
            return True
    return False
