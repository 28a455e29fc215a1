"""Checks on writing a NamespaceProfile."""

import asyncio

from shared.admission.features.profiles import profiles
from shared.api import keys
from shared.api.features.profiles import PROFILES
from shared.api.names import first_few, quote, quote_all
from shared.forest.features.profiles.matching import Profile, chosen_by
from shared.forest.features.profiles.objects import Kinds, kinds_in
from shared.forest.features.profiles.recipes import Recipe
from shared.forest.features.profiles.rights import needs
from shared.forest.tree import Forest
from shared.kube.runtime.pacing import paced
from shared.live.features.profiles import TemplateChecker
from webhook.runtime import Context, Denial, Request, Route, shapes
from webhook.runtime.context import REVIEWS_AT_ONCE


async def validate(context: Context, request: Request) -> None:
    if not request.new or request.keeps_spec:
        return
    profile = Profile.read(request.new)
    if not (recipe := profile.recipe):
        raise Denial.invalid(PROFILES.kind, request.name, profile.faults)
    catalogue = await context.feed.kinds.read_catalogue()
    if faults := await context.singleton(TemplateChecker, context.client).faults(catalogue, profile):
        raise Denial.invalid(PROFILES.kind, request.name, faults)
    await _require_rights(context, request, recipe, kinds_in(catalogue, ()))
    if recipe.match and not recipe.match.model_dump(exclude_none=True):
        request.warn("spec.match is empty, so this profile applies to every namespace that Hedgerow manages")
    if not request.old and (names := await _choosers(context.feed.forest, request.name)):
        request.warn(
            f"{quote_all(names, 3)} chose this name before the profile existed, perhaps without the verb use, and "
            f"will get it; to prevent that, take it out of {keys.PROFILES} on each anchor and Namespace"
        )


async def _choosers(forest: Forest, profile: str) -> list[str]:
    """Admission refuses a choice of a profile that is missing, so these were restored, left over or never checked."""
    namespaces = paced(list(forest.namespaces.values()))
    return sorted([each.name async for each in namespaces if profile in chosen_by(forest, each)])


async def _require_rights(context: Context, request: Request, recipe: Recipe, kinds: Kinds) -> None:
    """Hedgerow may make anything, and must not do for someone what they could not do themselves."""
    needed, lacking = list(needs(recipe, kinds).items()), list[str]()
    for start in range(0, len(needed), REVIEWS_AT_ONCE):
        batch = needed[start : start + REVIEWS_AT_ONCE]
        answers = await asyncio.gather(
            *(context.may(request, each.verb, each.resource, name=each.name) for each, _ in batch)
        )
        lacking += [
            f"{need} (for {field})" for (need, field), allowed in zip(batch, answers, strict=True) if not allowed
        ]
        if lacking:
            raise Denial.forbidden(
                f"cannot write {PROFILES.kind} {quote(request.name)}: user {quote(request.username)} may not "
                f"{first_few(lacking, 5)}; ask someone who may"
            )


PROFILE_ROUTE = Route(profiles, validate, shapes.ANY_SPEC)
