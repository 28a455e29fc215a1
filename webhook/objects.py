"""Rules for copies and their sources."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus

from shared.api import keys
from shared.api.models import Mode
from shared.api.names import is_dns_label, quote, quote_all
from shared.api.resource import NAMESPACES, Json, Resource
from shared.api.rights import is_missing_right
from shared.forest import selectors
from shared.forest.content import is_barred, same_copy
from shared.forest.kinds import Kind
from shared.forest.sources import Source, endangered
from shared.forest.tree_rules import Ruling
from shared.kube.errors import ApiError
from webhook.baselines import check_binding_name
from webhook.context import Context
from webhook.restores import decline_copy
from webhook.review import Denial, Request


async def validate(context: Context, request: Request) -> None:
    if not context.rules.manages(request.namespace):
        return
    await check_binding_name(context, request)
    name = Resource(request.resource.group, "", request.resource.resource, "").name
    feed = context.feed.kinds
    # Memory is enough to allow a write, while the watches are whole. A refusal is first confirmed live.
    remembered = feed.resolution.kinds.get(name)
    may_have_widened = context.recent.has_config() and not (remembered and remembered.mode is Mode.PROPAGATE)
    if feed.current and not may_have_widened:
        try:
            if remembered and remembered.mode.propagates:
                await _judge(context, request, remembered)
        except Denial:
            if (await feed.read_live(context.client)).get(name) == remembered:
                raise
        else:
            return
    if (kind := (await feed.read_live(context.client)).get(name)) and kind.mode.propagates:
        await _judge(context, request, kind)


async def _judge(context: Context, request: Request, kind: Kind) -> None:
    subject = f"{kind.resource.kind} {quote(request.name)}"
    old_origin, new_origin = _origin(request.old), _origin(request.new)
    if request.sub_resource:
        await _validate_scale(context, request, kind.resource, subject)
    elif not request.new:
        if old_origin is not None and not await _is_being_emptied(context, request.namespace):
            raise _inherited(
                f"delete {subject}", old_origin, "delete it there, or give it a selector that skips this one"
            )
    elif old_origin != new_origin:
        if new_origin is not None and not request.old:
            await decline_copy(context, request, kind, new_origin, subject)
        raise Denial(
            HTTPStatus.FORBIDDEN,
            f"cannot add, change or remove label {quote(keys.INHERITED_FROM)} on {subject}: it marks the copies "
            "that Hedgerow makes; leave that label as it is, or off an object of your own",
        )
    elif request.old and old_origin is not None:
        if not same_copy(kind.resource, request.old, request.new):
            raise _inherited(f"change {subject}", old_origin, "change it there")
    else:
        _check_annotations(request, subject)
        with _unless_unreadable(kind.resource):
            await _check_descendants(context, request, request.new, kind, subject)


@contextmanager
def _unless_unreadable(resource: Resource) -> Iterator[None]:
    """A kind that Hedgerow may not read does not propagate, and must not become unwritable for the whole cluster."""
    try:
        yield
    except ApiError as error:
        if not is_missing_right(error.message, resource):
            raise


def _origin(item: Json | None) -> str | None:
    return (item["metadata"].get("labels") or {}).get(keys.INHERITED_FROM) if item else None


def _inherited(action: str, origin: str, advice: str) -> Denial:
    return Denial(HTTPStatus.FORBIDDEN, f"cannot {action}: it is inherited from namespace {quote(origin)}; {advice}")


async def _is_being_emptied(context: Context, namespace: str) -> bool:
    item = await context.client.find(NAMESPACES, namespace, metadata_only=True)
    return not item or "deletionTimestamp" in item["metadata"]


async def _validate_scale(context: Context, request: Request, resource: Resource, subject: str) -> None:
    if request.sub_resource == "scale" and (request.old or {}).get("spec") != (request.new or {}).get("spec"):
        with _unless_unreadable(resource):
            origin = _origin(await context.client.find(resource, request.name, request.namespace, metadata_only=True))
            if origin is not None:
                raise _inherited(f"scale {subject}", origin, "scale it there")


def _check_annotations(request: Request, subject: str) -> None:
    new = request.metadata.get("annotations") or {}
    old = (request.old["metadata"].get("annotations") or {}) if request.old else {}

    def refuse(why: str) -> Denial:
        return Denial(HTTPStatus.BAD_REQUEST, f"cannot write {subject}: {why}")

    # Nothing may keep a finalizer from being removed.
    for key in () if "deletionTimestamp" in request.metadata else new:
        # Kubernetes takes capitals in an annotation's prefix. One that is stored already must block no other change.
        prefix, slash, _ = (key if key in old else key.lower()).partition("/")
        ours = slash and prefix.endswith(f".{keys.GROUP}") and is_dns_label(prefix.removesuffix(f".{keys.GROUP}"))
        if ours and key not in keys.SELECTORS:
            raise refuse(f"annotation {quote(key)} is not known; the valid ones are {quote_all(list(keys.SELECTORS))}")
    changed = [key for key in keys.SELECTORS if new.get(key, "") != old.get(key, "")]
    for key in changed:
        try:
            selectors.parse({key: new.get(key, "")})
        except selectors.SelectorError as error:
            raise refuse(str(error)) from None
    if changed and len(present := [key for key in keys.SELECTORS if new.get(key)]) > 1:
        raise refuse(f"it has the selectors {quote_all(present)}; keep only one")


async def _check_descendants(context: Context, request: Request, item: Json, kind: Kind, subject: str) -> None:
    resource, origin, name = kind.resource, request.namespace, request.name
    new = Source.read(resource, item, context.rules)
    old = Source.read(resource, request.old, context.rules) if request.old else None
    # Whether a rule does opt it in is read live, and only if it could clash.
    ruled = (
        context.feed.forest.has_tree_rules or context.recent.has_config() or not context.feed.policies.current.is_set()
    )
    possible = new.reach.possible(kind.mode, Ruling.OPTED_IN if ruled else Ruling.AS_CONFIGURED)
    spreads = possible and not (old and old.reach == new.reach) and not new.terminating
    if spreads and not is_barred(resource, item) and await _may_clash(context, resource, origin, name):
        survey = context.survey()
        sources, _ = await asyncio.gather(survey.read_sources(kind, name=name), survey.read_rules())
        await survey.read(*(holder for holder in sources.holders(name) if holder != origin))
        if victims := survey.living(endangered(survey.forest, sources, origin, name, old, new)):
            raise Denial(
                HTTPStatus.CONFLICT,
                f"cannot write {subject} in {quote(origin)}: it would overwrite the object of that name in "
                f"{quote_all(victims, 20)}; rename or delete one of them, or keep this one from reaching there with "
                f'the annotation {keys.TREE_SELECT}: "!{victims[0]}" or {keys.NONE}: "true"',
            )
    if not request.old and not request.dry_run:
        context.recent.note_source(resource.name, name, origin)


async def _may_clash(context: Context, resource: Resource, origin: str, name: str) -> bool:
    """Say whether memory leaves any doubt that no descendant has an object of this name."""
    forest, tracked = context.feed.forest, context.feed.kinds.tracked.get(resource.name)
    if tracked:  # Reading live makes the API server go through every object of the kind.
        await tracked.source_watch.await_renewal()
        await context.feed.structure.await_renewals()
    if not tracked or not tracked.source_watch.current or not context.feed.structure.current.is_set():
        return True
    holders = {*tracked.sources.holders(name), *context.recent.holders(resource.name, name)} - {origin}
    if holders and context.recent.has_unseen_move(forest):
        return True
    # An ancestor that seems to be missing may only be too new for the watch.
    lineages = map(forest.lineage, holders)
    return any(each.halt or origin in each.names or each.top not in forest.namespaces for each in lineages)
