"""Refuses a change after which a source would overwrite somebody's own object, unless that source is enforced."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from shared.api import keys
from shared.api.names import first_few, quote, quote_all
from shared.api.resource import SECRETS, Resource
from shared.forest.copies.sources import Clash, Sources, clashes
from shared.forest.tree import Forest
from shared.kube.runtime.pacing import paced
from shared.live.forest import LiveForest
from webhook.runtime import Context, Denial, Outcome, Request

ADVICE = f'to replace the lower one, give the higher one the annotation {keys.ENFORCE}: "true"'

_LISTED_CLASHES = 20
# The API server cuts warnings short once they add up to 4,096 characters.
_NAMED = 40


class Scene(NamedTuple):
    forest: Forest
    kinds: Collection[Sources]


Scenes = tuple[Scene, Scene]  # Before and after.


async def check_overwrites(context: Context, request: Request, outcome: Outcome) -> None:
    scenes = Scene(outcome.live.forest, outcome.kinds), Scene(outcome.after, outcome.kinds)
    await refuse_new_clashes(context, request, outcome.live, outcome.affected, scenes, outcome.refused)


async def refuse_new_clashes(
    context: Context, request: Request, live: LiveForest, namespaces: Collection[str], scenes: Scenes, refused: str
) -> None:
    before, after = scenes
    contested = {name for sources in after.kinds for name in sources.contested(opted_in=True)}
    found = await _find_clashes(after, live.living(contested.intersection(namespaces)))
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
            await live.read_secret_types(sources, [(clash.origin, clash.name) for clash in untyped])
        found = await _find_clashes(after, namespaces)
    if lost := [clash for clash in fresh if not (clash.enforced or clash.bypasses)]:
        listed = first_few(lost, _LISTED_CLASHES, _name_pair)
        raise Denial.conflict(
            f"{refused}: that would overwrite {listed}; rename or delete one of each pair, "
            f"or give the higher one a propagate.hnc.x-k8s.io annotation that leaves the lower namespace out; {ADVICE}"
        )
    await check_replacements(context, request, [each.resource for each in after.kinds], fresh, refused)


async def _find_clashes(scene: Scene, namespaces: Collection[str]) -> set[Clash]:
    return {clash async for name in paced(namespaces) for clash in clashes(*scene, [name])}


async def check_replacements(
    context: Context, request: Request, kinds: Iterable[Resource], found: Sequence[Clash], refused: str
) -> None:
    """An enforced source replaces an object only if the caller could update that object. Each gets a warning."""
    for resource in kinds:
        of_kind = [clash for clash in found if clash.kind == resource.name]
        barred = await barred_from_updating(context, request, resource, {clash.namespace for clash in of_kind})
        if clash := next((each for each in of_kind if each.namespace in barred), None):
            harm = _describe(clash, quote(clash.namespace))
            raise Denial.forbidden(
                f"{refused}: {harm}, and user {quote(request.username)} may not update {resource.name} in "
                f"{quote_all(sorted(barred), 20)}; ask someone who may, rename one of the two, or give the higher one "
                f'the annotation {keys.TREE_SELECT}: "!{clash.namespace}"'
            )
    by_source = defaultdict(list)
    for each in found:
        by_source[each._replace(namespace="")].append(each.namespace)
    for source, namespaces in by_source.items():
        request.warn(_describe(source, quote_all(namespaces, _NAMED)))


async def barred_from_updating(
    context: Context, request: Request, resource: Resource, namespaces: Collection[str]
) -> set[str]:
    if len(namespaces) > 1 and await context.may(request, "update", resource):
        return set()
    allowed = await context.permitted(request, "update", [(resource, each) for each in namespaces])
    return {each for each in namespaces if (resource, each) not in allowed}


def _name_pair(clash: Clash) -> str:
    return f"{clash.kind} {quote(clash.name)} in {quote(clash.namespace)} (by the one in {quote(clash.origin)})"


def _describe(clash: Clash, places: str) -> str:
    subject, origin = f"{clash.kind} {quote(clash.name)} in {places}", quote(clash.origin)
    if clash.bypasses:
        return f"{subject} has {keys.ENFORCE}, but the one in {origin} is higher, and wins wherever both reach"
    return f"{subject} will be replaced by the one in {origin}, which has {keys.ENFORCE}"
