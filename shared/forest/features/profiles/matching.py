"""Which profiles apply to a namespace. They see it as it would be without profiles, so none can set off another."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from shared.api import keys
from shared.api.features.profiles import PROFILES, Mode
from shared.api.policies import Fault
from shared.api.resource import Json, Resource
from shared.forest.copies.bindings import account_home
from shared.forest.copies.holds import is_certain
from shared.forest.features.profiles.recipes import Recipe, compile_spec
from shared.forest.features.profiles.state import Setting, State, chosen_in, state_of
from shared.forest.features.profiles.variables import RenderError, Values, fill, render
from shared.forest.metadata.inheritance import asked_by
from shared.forest.metadata.origins import Key
from shared.forest.metadata.wanted import Metadata, hierarchy_metadata
from shared.forest.ownership import Claimant, Claims, Rank, kind_key
from shared.forest.records import Namespace
from shared.forest.tree import Forest, Lineage


class Site(NamedTuple):
    """A namespace, as profiles see it."""

    name: str
    values: Values
    base: Metadata
    chosen: list[str]
    state: State
    governed: bool
    certain: bool  # Its ancestors are known, be they alive or not.
    hands_down: frozenset[Key]  # The keys that an `inherit` rule passes from it to its descendants.

    @classmethod
    def of(cls, forest: Forest, namespace: Namespace, lineage: Lineage) -> Self:
        name, state = namespace.name, state_of(namespace.annotations)
        if state.labels or state.annotations:
            labels, annotations = (
                _beneath(namespace.labels, state.labels),
                _beneath(namespace.annotations, state.annotations),
            )
            namespace = replace(namespace, labels=labels, annotations=annotations)
        base = hierarchy_metadata(forest, namespace, lineage)
        path = [*(each.name for each in forest.ancestry(lineage)), name] if lineage.halt else lineage.names[::-1]
        chosen = chosen_by(forest, namespace)
        certain = forest.hierarchies_served and is_certain(forest, lineage)
        rules = forest.rules_over(lineage.names) if forest.tree_rules else []
        hands_down = frozenset(key for level in rules for key in asked_by(level))
        governed = bool(name) and forest.scope.governs(name)
        return cls(name, Values(path, *base), base, chosen, state, governed, certain, hands_down)

    @classmethod
    def named(cls, forest: Forest, name: str) -> Self:
        return cls.of(forest, forest.namespaces[name], forest.lineage(name))


def chosen_by(forest: Forest, namespace: Namespace) -> list[str]:
    anchor = forest.anchor(namespace.owner, namespace.name)
    return chosen_in(f"{namespace.annotations.get(keys.PROFILES, '')},{anchor.profiles if anchor else ''}")


def _beneath(stored: Mapping[str, str], settings: Mapping[str, Setting]) -> dict[str, str]:
    """Take back what profiles have set. A value that somebody has changed since is the namespace's own."""
    own = {key: each.beneath for key, each in settings.items() if stored.get(key) == each.value}
    return {key: value for key, value in {**stored, **own}.items() if value is not None}


@dataclass(frozen=True)
class Profile(Claimant):
    kind = PROFILES
    rank = Rank.PROFILE
    reason = "Profile"

    name: str
    recipe: Recipe | None  # None if it is invalid.
    faults: tuple[Fault, ...]
    uid: str
    version: str
    generation: int
    status: Json

    @classmethod
    def read(cls, item: Json) -> Self:
        metadata = item["metadata"]
        return cls(
            metadata.get("name", ""),
            *compile_spec(item.get("spec") or {}),
            metadata.get("uid", ""),
            metadata.get("resourceVersion", ""),
            metadata.get("generation", 0),
            item.get("status") or {},
        )

    @property
    def intent(self) -> tuple[str, int]:
        return self.uid, self.generation

    def names(self) -> list[tuple[str, str]]:
        templates = self.recipe.templates if self.recipe else ()
        return [(each.kind_key, each.fixed_name) for each in templates if each.mode is Mode.SYNC]

    def claims(self, forest: Forest, resource: Resource, namespace: str, name: str) -> bool:
        """What cannot be rendered claims nothing, or a copy of that name could no longer be revoked."""
        if not (self.recipe and forest.exists(namespace) and self.why_applies(site := Site.named(forest, namespace))):
            return False
        for each in self.recipe.templates:
            try:
                if (each.mode, each.kind_key) == (Mode.SYNC, kind_key(resource)) and fill(
                    each.name, site.values
                ) == name:
                    return bool(render(each.body, site.values))
            except RenderError:
                continue
        return False

    def reserves(self, namespace: str) -> str:
        if not (recipe := self.recipe):
            return ""
        if recipe.match and namespace in (recipe.match.subtrees or ()):
            return "matches a subtree of that name"
        lists = (each.body.get("subjects") for each in recipe.templates if each.is_binding)
        subjects = (each for listed in lists if isinstance(listed, list) for each in listed if isinstance(each, dict))
        homes = (account_home(*(str(each.get(key, "")) for key in ("kind", "name", "namespace"))) for each in subjects)
        return "grants a role to ServiceAccounts in a namespace of that name" if namespace in homes else ""

    def offers_label(self, key: str) -> bool:
        if not (recipe := self.recipe):
            return False
        values = [value for given, value in recipe.labels.items() if given == key or "${" in given]
        return any(
            recipe.pattern or recipe.requirements or "${" in value or key not in recipe.labels for value in values
        )

    def fits_place(self, site: Site) -> bool:
        """Say whether all of `match` holds, leaving the selector aside."""
        if not (site.governed and (recipe := self.recipe) and (match := recipe.match)):
            return False
        if recipe.pattern and not recipe.pattern.match(site.name):
            return False
        if not site.certain and (match.subtrees or match.depth is not None):
            return self.name in site.state.profiles  # A broken tree neither sheds a profile nor gains one.
        path = site.values.path
        return match.depth in (None, len(path) - 1) and (
            not match.subtrees or any(each in match.subtrees for each in path)
        )

    def matches(self, site: Site) -> bool:
        requirements = self.recipe.requirements if self.recipe else ()
        return self.fits_place(site) and all(each.met_by(site.values.labels) for each in requirements)

    def why_applies(self, site: Site) -> str:
        if self.matches(site):
            return "it matches"
        return "it was chosen" if self.recipe and site.governed and self.name in site.chosen else ""


def applying(claims: Claims, site: Site) -> Iterator[tuple[Profile, Recipe]]:
    """Give a namespace's profiles in their order. A choice comes last, so that it cannot displace what was imposed."""
    profiles = claims.of(Profile)
    matched = sorted(name for name, each in profiles.items() if each.matches(site))
    for name in dict.fromkeys((*matched, *(site.chosen if site.governed else ()))):
        if (profile := profiles.get(name)) and profile.recipe:
            yield profile, profile.recipe


def held(claims: Claims, site: Site) -> dict[str, str]:
    """Name the profiles whose work stays as it is, each with the reason."""
    profiles, epoch, found = claims.of(Profile), claims.epoch(PROFILES), {}
    for name, recorded in site.state.profiles.items():
        if name in profiles and not profiles[name].recipe:
            found[name] = "it is invalid"
        elif name not in profiles and epoch is not None and not (epoch and epoch == recorded):
            found[name] = "it was lost along with its CRD"
    return found
