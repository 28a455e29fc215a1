"""Checks shared by every request that can change a namespace's place or labels, whichever object it writes."""

import asyncio
from collections.abc import Callable, Collection
from http import HTTPStatus
from typing import NamedTuple

from shared.api import keys
from shared.api.names import quote, quote_all
from shared.api.resource import NAMESPACES, SECRETS, Resource
from shared.forest.metadata import flaws
from shared.forest.moves import Consent, Intent, base_of, consents, cycle, loose_after_move
from shared.forest.records import Declared, Namespace
from shared.forest.sources import Clash, Sources, clashes
from shared.forest.transfers import founds_tree
from shared.forest.tree import Forest
from shared.kube.pacing import paced
from shared.survey import Survey
from webhook.baselines import check_subnamespace_name
from webhook.context import Context
from webhook.reservations import cycle_denial
from webhook.review import Denial, Request
from webhook.tree_limits import check_names, check_new_name
from webhook.trust import check_granted_name

Change = Callable[[Forest], None]

_LISTED_CLASHES = 20


class Scene(NamedTuple):
    forest: Forest
    kinds: Collection[Sources]


def check_declared(context: Context, kind: Resource, name: str, declared: Declared) -> None:
    found = flaws(context.rules, declared)
    if causes := [(f"spec.{field}[{key[:320]}]", f"{quote(key)} {problem}") for field, key, problem in found]:
        raise Denial.invalid(kind.kind, name, causes)


def absent_parent_denial(name: str, parent: str) -> Denial:
    refused = f"cannot make {quote(parent)} the parent of {quote(name)}"
    return Denial(HTTPStatus.FORBIDDEN, f"{refused}: namespace {quote(parent)} does not exist; create it first")


async def check_move(
    context: Context, request: Request, survey: Survey, name: str, parent: str, *, may_wait: bool = False
) -> None:
    """Check that `name` may have this parent. Consent comes first, since the other refusals name other namespaces.

    With `may_wait`, the parent need not exist yet.
    """
    forest = survey.forest
    await survey.read(parent)
    refused = (
        f"cannot make {quote(parent)} the parent of {quote(name)}" if parent else f"cannot make {quote(name)} a root"
    )
    for consent in consents(forest, name, parent):
        await context.require_consent(request.user_info, consent, refused)
    await check_founding(context, request, forest, name, parent, refused)
    if parent and parent != forest.parent(name):
        if chain := cycle(forest, name, parent):
            raise cycle_denial(chain)
        if not forest.exists(parent) and not may_wait:
            raise absent_parent_denial(name, parent)
        await survey.read_subtree(name)
        if loose := loose_after_move(forest, name, parent):
            root = Consent(
                forest.pedigree(parent)[-1], f"the root of the tree that {quote_all(loose)} could then leave"
            )
            await context.require_consent(request.user_info, root, refused)


async def check_founding(
    context: Context, request: Request, forest: Forest, name: str, parent: str, refused: str
) -> None:
    """Otherwise the admin of a root could make any number of trees, free of its quotas and Pod Security level."""
    creation = {"verb": "create", "group": NAMESPACES.group, "resource": NAMESPACES.plural}
    if founds_tree(forest, name, parent) and not await context.allows(request.user_info, creation):
        raise Denial(
            HTTPStatus.FORBIDDEN,
            f"{refused}: it was a subnamespace, and user {quote(request.user_info.username)} may not create "
            f"namespaces outside a tree; ask someone who may, or have its annotation {keys.RELEASED_FROM} removed",
        )


async def reserve_move(
    context: Context, request: Request, survey: Survey, name: str, parent: str, kind: Resource
) -> None:
    # Becoming a root can neither close a cycle nor pass a limit.
    if not parent or (request.dry_run and not survey.forest.caps_size):
        return
    if request.old:
        base = f"{request.old['metadata'].get('uid', '')}/{request.old['metadata'].get('resourceVersion', '')}"
    else:
        base = base_of(survey.forest, name, kind.plural)
    await context.reservations.reserve(Intent(name, parent, kind.plural, base), dry_run=bool(request.dry_run))
    if not request.dry_run:
        context.recent.note_move(name, parent)


async def may_be_awaited(context: Context, name: str) -> bool:
    """Say whether any namespace may have an ancestor of this name. Only a live read, which is slow, can tell more."""
    await context.feed.structure.await_renewals()
    cached = context.feed.forest
    if cached.externals_below(name) or cached.children(name) or not context.feed.structure.current.is_set():
        return True
    return await context.client.glance(NAMESPACES, keys.tree_label(name))


async def check_name_is_free(
    context: Context, request: Request, survey: Survey, namespace: Namespace, *, awaited: bool
) -> None:
    """Check that a new namespace takes nothing over just by its name. `awaited` is what `may_be_awaited` said."""
    name, forest = namespace.name, survey.forest
    if namespace.owner:
        await check_subnamespace_name(context, request, name)
        await check_new_name(survey, name, namespace.owner)
        await check_granted_name(context, request, name)
    if not awaited:
        return
    await survey.read(name, namespace.owner)
    if name in forest.namespaces:
        return
    await survey.read_subtree(name)
    refused = f"cannot create a namespace named {quote(name)}"
    for manager in sorted({forest.namespaces[external].manager for external in forest.externals_below(name)}):
        if manager != namespace.manager or not await context.is_external_manager(request.user_info, manager):
            why = f"that name belongs to a hierarchy managed by {quote(manager)}; choose another"
            raise Denial(HTTPStatus.CONFLICT, f"{refused}: {why}")
    if orphans := sorted(forest.children(name)):
        for orphan in orphans:
            consent = Consent(orphan, "which is waiting for a parent of that name")
            await context.require_consent(request.user_info, consent, refused)
        if namespace.owner and (chain := cycle(forest, name, namespace.owner)):
            raise cycle_denial(chain)
        await check_overwrites(
            context, survey, name, namespace.owner, lambda after: after.put_namespace(name, namespace), refused
        )


async def check_overwrites(
    context: Context, survey: Survey, name: str, parent: str, change: Change, refused: str, *, alone: bool = False
) -> None:
    """Refuse a change after which a source would overwrite somebody's own object, or a name break a rule.

    `parent` is the one that `name` will have. With `alone`, the change cannot affect its descendants.
    """
    before = survey.forest
    in_force, *_ = await asyncio.gather(
        context.feed.kinds.read_live(context.client),
        survey.read() if alone else survey.read_subtree(name),
        survey.read_rules(),
    )
    affected = {name} if alone else set(before.subtree(name))
    involved = {*affected, *before.pedigree(name), *(before.pedigree(parent) if before.exists(parent) else ())}
    if len(involved) == 1:
        return
    kinds = await asyncio.gather(*(survey.read_sources(k, involved) for k in in_force.values() if k.mode.propagates))
    after = before.copy()
    change(after)
    await check_names(before, after, name, refused)
    await refuse_new_clashes(survey, affected, Scene(before, kinds), Scene(after, kinds), refused)


async def refuse_new_clashes(
    survey: Survey, namespaces: Collection[str], before: Scene, after: Scene, refused: str
) -> None:
    found = await _find_clashes(after, survey.living(namespaces))
    namespaces = {clash.namespace for clash in found}
    known = await _find_clashes(before, namespaces)
    typed: set[Clash] = set()
    while True:
        fresh = sorted(found - known)
        # Some types of Secret never propagate, and only the body shows the type.
        if not (untyped := {clash._replace(namespace="") for clash in fresh if clash.kind == SECRETS.name} - typed):
            break
        typed |= untyped
        for sources in after.kinds:
            await survey.read_secret_types(sources, [(clash.origin, clash.name) for clash in untyped])
        found = await _find_clashes(after, namespaces)
    if fresh:
        listed = [
            f"{clash.kind} {quote(clash.name)} in {quote(clash.namespace)} (by the one in {quote(clash.origin)})"
            for clash in fresh[:_LISTED_CLASHES]
        ]
        more = f" and {len(fresh) - len(listed)} more" if len(fresh) > len(listed) else ""
        raise Denial(
            HTTPStatus.CONFLICT,
            f"{refused}: that would overwrite {', '.join(listed)}{more}; rename or delete one of each pair, "
            "or give the higher one a propagate.hnc.x-k8s.io annotation that leaves the lower namespace out",
        )


async def _find_clashes(scene: Scene, namespaces: Collection[str]) -> set[Clash]:
    return {clash async for name in paced(namespaces) for clash in clashes(*scene, [name])}
