"""Checks on changing a tree's propagation, inheritance and limits, by writing a policy or by deleting it."""

import asyncio
from collections.abc import Collection

from shared.api.models import Mode, ResourceSpec
from shared.api.names import quote
from shared.api.policies import Fault
from shared.api.resource import Json, Resource
from shared.forest.copies.kinds import Kind
from shared.forest.copies.sources import Sources, rerouted
from shared.forest.metadata.inheritance import asked_by, is_allowed
from shared.forest.policy.policies import describe_origin
from shared.forest.policy.remits import is_unheeded, stated_say
from shared.forest.policy.sway import labelling, relabelling, swayed
from shared.forest.policy.tree_rules import INHERIT, LIMITS, PROPAGATION, TreeRules, is_enforced, path_of
from shared.forest.tree import Forest
from shared.kube.runtime.pacing import paced
from shared.live.forest import LiveForest
from shared.live.sources import Unlisted, read_listable
from webhook.copies.clashes import Scene, refuse_new_clashes
from webhook.copies.configuration import crd_could_supply
from webhook.copies.removals import warn_of_removals, warn_of_rules
from webhook.copies.unlisted import check_rerouting, stakes_in
from webhook.policy.policies import invalid_policy, require_governed
from webhook.runtime import Context, Denial, PolicyChange, Request


async def check_rules(context: Context, request: Request, change: PolicyChange) -> list[str]:
    origin = request.namespace
    old, new = (each.rules if each else None for each in change)
    if new and request.gains_owner:
        # The garbage collector would delete it on the owner's behalf, with rights of its own.
        await _check_change(context, request, new, None)
    if old == new and (request.old or origin not in context.feed.forest.rule_marks):
        return []
    # A fault that was there before shows as a condition, and must not block other edits.
    if faults := [fault for fault in (new.faults if new else ()) if not (old and fault in old.faults)]:
        raise invalid_policy(request, faults)
    if origin and not context.scope.governs(origin):
        if new:
            require_governed(context, origin)
        return []
    warnings = await _check_kinds(context, request, old, new) if new else []
    if _lasting(old) != _lasting(new) or not request.old:
        warnings += await _check_change(context, request, old, new)
        context.recent.note_config()
    return warnings


def _lasting(rules: TreeRules | None) -> Json:
    return {key: value for key, value in rules.stated.items() if key != LIMITS} if rules else {}


async def _check_kinds(context: Context, request: Request, old: TreeRules | None, new: TreeRules) -> list[str]:
    """Check that each new entry names a kind. The right to it is asked for now, as it may propagate only later."""
    if not (entries := [(place, entry) for place, entry in enumerate(new.kinds) if not (old and entry in old.kinds)]):
        return []
    catalogue, in_force = await asyncio.gather(context.feed.kinds.read_catalogue(), context.read_kinds())
    warnings = []
    for place, entry in entries:
        rule, field = entry.stated, f"{path_of(new.origin, PROPAGATION)}.resources[{place}]"
        named = [each.resource for each in catalogue.served if each.resource.namespaced and entry.covers(each.resource)]
        if not named:
            spec = ResourceSpec.model_validate({"resource": rule.resource, "group": rule.group})
            if not await crd_could_supply(context, spec, catalogue):
                problem = "is not a namespaced resource of this cluster: use a name from `kubectl api-resources`"
                raise invalid_policy(request, [Fault(f"{field}.resource", f"{quote(rule.resource)} {problem}")])
            named = [Resource(rule.group, "", rule.resource, "")]
        modes = {in_force[each.name].mode for each in named if each.name in in_force}
        if rule.none or rule.only or rule.opt_in:
            for resource in [each for each in named if each.name in in_force] or named:
                await _require_right(context, request, resource, new.origin)
        if not any(mode.propagates for mode in modes):
            warnings.append(f"{field} has no effect until the HNCConfiguration lets that kind propagate")
        elif rule.opt_in and Mode.ALLOW_PROPAGATE not in modes:
            warnings.append(f"{field}.optIn has no effect, as every object of that kind propagates; `only` narrows it")
    return warnings


async def _check_change(context: Context, request: Request, old: TreeRules | None, new: TreeRules | None) -> list[str]:
    origin = request.namespace
    in_force, live = await asyncio.gather(context.read_kinds(), context.read_live(origin, rules=True))
    before = live.forest
    if origin and (not before.exists(origin) or before.namespaces[origin].terminating):
        return []
    if old:
        before.put_rules(origin, old)
    old = before.rules_at(origin)
    kinds = [kind for kind in in_force.values() if kind.mode.propagates]
    ruled = [kind for kind in kinds if _rules_for(old, kind.resource) != _rules_for(new, kind.resource)]
    for kind in ruled:
        await _require_right(context, request, kind.resource, origin)
    relabels = labelling(old) != labelling(new)
    if relabels or ruled:
        await _check_effects(context, request, live, new, kinds if relabels else ruled)
    return _check_keys(request, _with_rules(before, origin, new), old, new)


def _rules_for(rules: TreeRules | None, resource: Resource) -> object:
    """Reduce a policy to what it says of one kind."""
    if not rules or is_enforced(resource):
        return []
    if PROPAGATION in rules.unknown:
        return PROPAGATION
    return [] if is_unheeded(rules, resource) else stated_say(rules, resource)


def _with_rules(forest: Forest, origin: str, rules: TreeRules | None) -> Forest:
    after = forest.copy()
    after.put_rules(origin, rules)
    after.drop_mark(origin)
    return after


def _check_keys(request: Request, after: Forest, old: TreeRules | None, new: TreeRules | None) -> list[str]:
    faults = []
    for key in asked_by(new):
        if key not in asked_by(old) and not is_allowed(after, key):
            field, name = key
            advice = (
                f"is managed: set it in spec.{field} of the HierarchyConfiguration, from where it is inherited"
                if after.scope.manages_key(field, name)
                else f"may not be inherited: an operator can add it to spec.inheritable.{field} of the ClusterPolicy"
            )
            faults.append(Fault(f"{path_of(request.namespace, INHERIT)}.{field}", f"{quote(name)} {advice}"))
    # A restore may not have reached the ClusterPolicy yet. The namespace's marker shows that it had accepted rules.
    if faults and not (old and not old.stated):
        raise invalid_policy(request, faults)
    return [f"{field}: {problem}" for field, problem in faults[:10]]


async def _check_effects(
    context: Context, request: Request, live: LiveForest, new: TreeRules | None, kinds: Collection[Kind]
) -> None:
    origin, before = request.namespace, live.forest
    unlisted: list[Unlisted] = []
    if origin:
        await live.catch_up()
        await live.read_subtree(origin)
        affected = set(before.subtree(origin))
        involved = {*affected, *before.last_known_lineage(origin)}
        sources, unlisted = await read_listable(context.feed.kinds, live, kinds, involved)
    else:
        sources = await asyncio.gather(*map(live.read_sources, kinds))
        affected = {name for each in sources for name in each.contested(opted_in=True)}
        await live.read(*affected)
    after = _with_rules(before, origin, new)
    levels = before.rules_at(origin), after.rules_at(origin)
    relabels = relabelling(before, *levels)
    sources = [each async for each in paced(swayed(each, *levels, relabels) for each in sources) if each.by_namespace]
    # Rights come first, since a conflict names objects. For the ClusterPolicy, the cluster-wide right was checked.
    for each in sources if origin else ():
        if not await context.may(request, "patch", each.resource):
            homes = await _rerouted_homes(before, after, each, live.living(affected))
            allowed = await context.permitted(request, "patch", [(each.resource, home) for home in homes])
            if barred := [home for home in homes if (each.resource, home) not in allowed]:
                raise _lacks_right(request, each.resource, min(barred))
    stakes = await stakes_in(unlisted, before, after, live.living(affected))
    await check_rerouting(context, request, unlisted, stakes, _refused(request))
    scenes = Scene(before, sources), Scene(after, sources)
    await refuse_new_clashes(context, request, live, affected, scenes, _refused(request))
    if origin:
        await warn_of_removals(context, request, affected if sources else (), scenes)
    else:
        cached = _with_rules(context.feed.forest, origin, before.rules_at(origin))
        await warn_of_rules(context, request, cached, _with_rules(cached, origin, new))


async def _rerouted_homes(before: Forest, after: Forest, sources: Sources, members: Collection[str]) -> set[str]:
    homes: set[str] = set()
    async for name in paced(members):
        if any(each in sources.by_namespace and each not in homes for each in before.lineage(name).names[1:]):
            homes |= rerouted(before, after, sources, [name])
    return homes


async def _require_right(context: Context, request: Request, resource: Resource, namespace: str) -> None:
    if not await context.may(request, "patch", resource, namespace):
        raise _lacks_right(request, resource, namespace)


def _lacks_right(request: Request, resource: Resource, namespace: str) -> Denial:
    """Whoever may patch a source can read it, and can send it anywhere below by an annotation."""
    where = f"in {quote(namespace)}" if namespace else "in every namespace"
    return Denial.forbidden(
        f"{_refused(request)}: that changes where the {resource.name} {where} go, and user "
        f"{quote(request.username)} may not patch them; ask someone who may"
    )


def _refused(request: Request) -> str:
    return f"cannot {'write' if request.new else 'delete'} {describe_origin(request.namespace)}"
