"""What a change to a namespace does to its profiles, and which right on each that takes."""

from collections.abc import Iterator
from typing import NamedTuple

from shared.api.features.profiles import USE
from shared.api.names import quote
from shared.forest.features.profiles.matching import Profile, Site, applying, held
from shared.forest.features.profiles.recipes import Recipe
from shared.forest.features.profiles.variables import Variable
from shared.forest.metadata.inheritance import handed_down
from shared.forest.metadata.origins import Key
from shared.forest.metadata.wanted import Metadata
from shared.forest.ownership import Claims
from shared.forest.scope import Scope
from shared.forest.tree import Forest

UPDATE = "update"


class Shift(NamedTuple):
    profile: str
    verb: str
    effect: str  # Completes "namespace X would ... PROFILE".


def _recipes(claims: Claims, site: Site) -> dict[str, Recipe]:
    return {profile.name: recipe for profile, recipe in applying(claims, site)}


def shifts(claims: Claims, before: Site, after: Site) -> Iterator[Shift]:
    old, new = _recipes(claims, before), _recipes(claims, after)
    yield from (Shift(name, UPDATE, "shed") for name in old if name not in new)
    if before.values.path != after.values.path:  # Nobody can tell whether these would still apply.
        yield from (Shift(name, UPDATE, "move out from under") for name in held(claims, before))
    yield from (Shift(name, USE, "gain") for name in new if name not in old)
    for name, recipe in new.items():
        for variable in sorted(recipe.variables):
            was, now = before.values.get(variable), after.values.get(variable)
            if was == now:
                continue
            # What cannot be rendered stays as it is, out of the reach of later changes to the profile.
            if now is None and name in old:
                yield Shift(name, UPDATE, f"have no value for {variable} in")
            elif variable in recipe.limit_inputs:
                yield Shift(name, UPDATE, f"set {variable} for a limit of")
            elif variable in recipe.access_inputs:
                yield Shift(name, USE, f"set {variable} for a RoleBinding of")


def inputs(claims: Claims) -> Iterator[Key]:
    """Give the labels and annotations whose change could cause a shift."""
    for recipe in filter(None, (profile.recipe for profile in claims.of(Profile).values())):
        yield from (("labels", each.key) for each in recipe.requirements)
        yield from (each for each in recipe.variables if each.is_metadata)


def reaches_below(before: Forest, after: Forest, name: str) -> bool:
    """Say whether a change to one namespace could alter anything that its descendants' profiles see."""

    def passed_on(forest: Forest) -> object:
        namespace, lineage = forest.namespaces[name], forest.lineage(name)
        place = forest.parent(name), lineage, forest.rules_over(lineage.names)
        return place, forest.declared(namespace), handed_down(forest, namespace)

    def is_ordinary(forest: Forest) -> bool:
        return forest.exists(name) and not (forest.namespaces[name].manager or forest.frozen(forest.lineage(name)))

    return not (is_ordinary(before) and is_ordinary(after) and passed_on(before) == passed_on(after))


def escapes(claims: Claims, before: Forest, after: Forest, name: str) -> Iterator[Shift]:
    """Find the limits on a whole subtree, such as a hierarchical quota, that a move would leave behind."""

    def limiting(forest: Forest, members: list[str]) -> dict[str, str]:
        return {
            profile: member
            for member in filter(forest.exists, members)
            for profile, recipe in _recipes(claims, Site.named(forest, member)).items()
            if any(each.limits_subtree for each in recipe.templates)
        }

    old, new = before.last_known_lineage(name), after.last_known_lineage(name)
    if old != new:
        kept = limiting(after, new)
        for profile, member in limiting(before, old[1:]).items():
            if profile not in kept:
                yield Shift(profile, UPDATE, f"leave the limits that {quote(member)} has from")


def _handed_down(scope: Scope, site: Site) -> Metadata:
    labels, annotations = (
        {key: value for key, value in pairs.items() if scope.manages_key(field, key) or (field, key) in site.hands_down}
        for field, pairs in zip(Metadata._fields, site.base, strict=True)
    )
    return Metadata(labels, annotations)


def shifts_below(claims: Claims, scope: Scope, before: Site, after: Site) -> Iterator[Shift]:
    """Find what the keys that a namespace hands down would do to subnamespaces that are yet to be created."""
    gave, gives = _handed_down(scope, before), _handed_down(scope, after)
    changed = {
        Variable(field, key)
        for field, old, new in zip(Metadata._fields, gave, gives, strict=True)
        for key, _ in old.items() ^ new.items()
    }
    path = after.values.path
    for name, profile in claims.of(Profile).items() if changed else ():
        if not (recipe := profile.recipe) or not (match := recipe.match) or profile.fits_place(after):
            continue
        is_deeper = match.depth is None or match.depth >= len(path)
        if not is_deeper or (match.subtrees and not any(each in match.subtrees for each in path)):
            continue
        terms = [each for each in recipe.requirements if Variable("labels", each.key) in changed]
        was, now = (all(each.met_by(given.labels) for each in terms) for given in (gave, gives))
        if was != now:
            yield Shift(name, USE if now else UPDATE, f"have its future subnamespaces {'gain' if now else 'shed'}")
        for inputs, verb in ((recipe.limit_inputs, UPDATE), (recipe.access_inputs, USE)):
            yield from (Shift(name, verb, f"hand down {each} for") for each in sorted(changed & inputs))
