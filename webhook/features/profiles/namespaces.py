"""Shedding a profile takes the right to update it. Gaining one by a label, a move or a choice takes `use`."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

from shared.admission.features.profiles import profiled_namespaces
from shared.api import keys
from shared.api.features.profiles import MOST_CHOSEN, PROFILES, USE
from shared.api.names import is_dns_label, is_dns_subdomain, quote
from shared.api.resource import ANCHORS, NAMESPACES, Resource
from shared.forest.features.profiles.matching import Profile, Site
from shared.forest.features.profiles.metadata import decorated
from shared.forest.features.profiles.shifts import (
    UPDATE,
    Shift,
    escapes,
    inputs,
    reaches_below,
    shifts,
    shifts_below,
)
from shared.forest.features.profiles.state import chosen_in, state_of
from shared.forest.hierarchy.anchors import owns
from shared.forest.metadata.wanted import Metadata, initial_lineage
from shared.forest.ownership import Claims
from shared.forest.policy.sway import rekeying
from shared.forest.policy.tree_rules import INHERIT
from shared.forest.records import Anchor, Declared, Namespace
from shared.forest.tree import Forest
from shared.kube.runtime.pacing import paced
from shared.live.policies import read_claimants_of
from webhook.runtime import Context, Denial, Move, PolicyChange, Request, Route, shapes


async def _claims(context: Context) -> Claims:
    policies = context.feed.policies
    if policies.cache_of(Profile).current:
        return policies.claims
    return Claims(await read_claimants_of(context.client, Profile), policies.claims.epoch)


async def _require(context: Context, request: Request, found: Iterable[tuple[str, Shift]], refused: str) -> None:
    first = {(shift.profile, shift.verb): (name, shift) for name, shift in reversed(list(found))}
    for name, (profile, verb, effect) in sorted(first.values(), key=lambda each: (each[1].verb != UPDATE, each)):
        # The garbage collector acts for whoever set an owner, so its rights prove nothing.
        if request.is_from_collector or not await context.may(request, verb, PROFILES, name=profile):
            raise Denial.forbidden(
                f"{refused}: {quote(name)} would {effect} {PROFILES.kind} {quote(profile)}, and user "
                f"{quote(request.username)} may not {verb} that; ask someone who may"
            )


async def _compare(claims: Claims, before: Forest, after: Forest, names: Iterable[str]) -> list[tuple[str, Shift]]:
    found = []
    async for name in paced([each for each in names if before.exists(each) and after.exists(each)]):
        old, new = Site.named(before, name), Site.named(after, name)
        found += [(name, each) for each in (*shifts(claims, old, new), *shifts_below(claims, before.scope, old, new))]
    return found


async def check_placement(context: Context, request: Request, move: Move, change: Callable[[Forest], None]) -> None:
    claims, live, name = await _claims(context), move.live, move.name
    before = live.forest
    own = before.namespaces.get(name)
    if not (claims.of(Profile) or (own and keys.PROFILE_STATE in own.annotations)):
        return
    await live.read(name)
    await live.read_rules()
    change(after := before.copy())
    if is_wide := reaches_below(before, after, name):
        await live.read_subtree(name)
        change(after := before.copy())
    found = await _compare(claims, before, after, before.subtree(name) if is_wide else [name])
    found += [(name, each) for each in (escapes(claims, before, after, name) if before.exists(name) else ())]
    await _require(context, request, found, move.refused)


async def check_policy(context: Context, request: Request, change: PolicyChange) -> None:
    """An `inherit` section relabels a whole subtree."""
    origin, new = request.namespace, change.new
    stated = [each.rules.stated.get(INHERIT) if each and each.rules else None for each in change]
    if not origin or stated[0] == stated[1] or not (claims := await _claims(context)).of(Profile):
        return
    rules = new.rules if new else None

    def rewrite(after: Forest) -> None:
        after.put_rules(origin, rules)
        after.drop_mark(origin)

    live = await context.read_live(origin, rules=True)
    if live.living([origin]) and any(map(rekeying(live.forest.rules_at(origin), rules), inputs(claims))):
        await check_placement(
            context, request, Move(live, origin, "", f"cannot change what {quote(origin)} hands down"), rewrite
        )


async def check_anchor(context: Context, request: Request, old: Anchor | None, new: Anchor) -> None:
    name, parent = new.name, new.parent
    added = set(chosen_in(new.profiles)).difference(chosen_in(old.profiles) if old else ())
    stops_asking = bool(old and (old.adopts or old.releases) and not (new.adopts or new.releases))
    declared = old.declared if old and not stops_asking else Declared()
    claims = await _claims(context)
    is_relabelled = bool(claims.of(Profile)) and (declared != new.declared or (bool(added) and any(new.declared)))
    if old and (dropped := set(chosen_in(old.profiles)).difference(chosen_in(new.profiles))):
        request.warn(f"{min(dropped)} stays chosen until it is also taken out of the Namespace's {keys.PROFILES}")
    if not (added or is_relabelled) or not is_dns_label(name):
        return
    live = await context.read_live(name, parent, rules=True)
    forest, refused = live.forest, f"cannot write the anchor {quote(name)}"
    is_own = owns(forest, new) and not forest.namespaces[name].terminating
    had = chosen_in(forest.namespaces[name].annotations.get(keys.PROFILES, "")) if is_own else []
    await _check_choice(context, request, ANCHORS, chosen_in(new.profiles), added.difference(had), refused)
    if is_own and is_relabelled and declared.annotations != new.declared.annotations:
        await check_placement(
            context, request, Move(live, name, parent, refused), lambda f: f.put_anchor(parent, name, new)
        )
    elif is_relabelled and not (is_own or new.adopts or new.releases) and forest.exists(parent):
        # What a new subnamespace has by its name and place is imposed. What its own labels change is asked for.
        before, after = (_unborn(forest, replace(new, declared=each)) for each in (declared, new.declared))
        found = (*shifts(claims, before, after), *shifts_below(claims, forest.scope, before, after))
        await _require(context, request, ((name, each) for each in found), refused)


def _unborn(forest: Forest, anchor: Anchor) -> Site:
    trial, namespace = forest.copy(), Namespace(anchor.name, {}, {keys.SUBNAMESPACE_OF: anchor.parent})
    trial.put_namespace(anchor.name, None)
    trial.put_anchor(anchor.parent, anchor.name, anchor)
    return Site.of(trial, namespace, initial_lineage(trial, namespace))


async def _check_choice(
    context: Context, request: Request, kind: Resource, chosen: list[str], added: Collection[str], refused: str
) -> None:
    def invalid(problem: str) -> Denial:
        return Denial.invalid(kind.kind, request.name, [(f"metadata.annotations[{keys.PROFILES}]", problem)])

    if added and len(chosen) > MOST_CHOSEN:
        raise invalid(f"may name at most {MOST_CHOSEN} profiles")
    if wrong := [name for name in added if not is_dns_subdomain(name)]:
        raise invalid(f"{quote(min(wrong), 80)} cannot be the name of a profile: separate names with commas")
    await _require(context, request, ((request.name, Shift(name, USE, "gain")) for name in added), refused)
    for name in () if keys.VELERO_RESTORE in request.labels else sorted(added):  # A backup comes in any order.
        if not await context.client.find(PROFILES, name, metadata_only=True):
            raise invalid(f"there is no {PROFILES.kind} {quote(name)}")


async def validate(context: Context, request: Request) -> None:
    old, new = request.read(Namespace.read)
    if not new or not is_dns_label(new.name) or not context.scope.manages(new.name):
        return
    name, refused = new.name, f"cannot {'change' if old else 'create'} namespace {quote(new.name)}"
    before, after = (chosen_in(each.annotations.get(keys.PROFILES, "")) if each else [] for each in (old, new))
    await _check_choice(context, request, NAMESPACES, after, set(after).difference(before), refused)
    if not old:
        return
    await _require(
        context, request, ((name, Shift(each, UPDATE, "shed")) for each in before if each not in after), refused
    )
    for key in keys.PROFILE_RECORDS:
        if old.annotations.get(key) != new.annotations.get(key) and not await context.may(request, UPDATE, PROFILES):
            raise Denial.forbidden(f"{refused}: annotation {quote(key)} is Hedgerow's; leave it as it is")
    live = await context.read_live(name, rules=True)
    if live.forest.exists(name):
        _refuse_overrides(await _claims(context), live.forest, old, new, refused)
        move = Move(live, name, live.forest.parent(name), refused)
        await check_placement(context, request, move, lambda forest: forest.put_namespace(name, new))


def _refuse_overrides(claims: Claims, forest: Forest, old: Namespace, new: Namespace, refused: str) -> None:
    """Refuse what the controller would undo. That leaves room for a stricter Pod Security level."""
    wanted = decorated(claims, Site.of(forest, new, forest.lineage(new.name)))[0]
    for field in Metadata._fields:
        for key, setting in getattr(state_of(wanted.annotations), field).items():
            if getattr(new, field).get(key) not in (setting.value, getattr(old, field).get(key)):
                raise Denial.forbidden(
                    f"{refused}: {field[:-1]} {quote(key)} is set by {PROFILES.kind} {quote(setting.profile)}; "
                    "change it there"
                )


PROFILED_NAMESPACE_ROUTE = Route(profiled_namespaces, validate, shapes.ANY_SPEC)
