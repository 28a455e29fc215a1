"""The objects that the controller would write for profiles. Their labels come with the plan of each Namespace."""

from collections.abc import Iterator

from shared.api import keys
from shared.api.features.profiles import PROFILES, Mode
from shared.api.names import quote
from shared.api.resource import ROLE_BINDINGS, Json, Resource
from shared.forest.copies.bindings import Grant
from shared.forest.copies.sources import is_default_account
from shared.forest.features.profiles.matching import Profile
from shared.forest.features.profiles.merging import plan_merge
from shared.forest.features.profiles.objects import Furnishing, Item, furnishing, kinds_in
from shared.forest.features.profiles.state import state_of
from shared.forest.kept import Action, Kept, plan_kept, rank_of
from shared.forest.ownership import Rank
from shared.preview.changes import Change, Verb
from shared.preview.feature import Feature, Planned
from shared.preview.snapshot import Snapshot


def _kinds(snapshot: Snapshot) -> list[Resource]:
    profiles = snapshot.claims.of(Profile).values()
    kinds = kinds_in(snapshot.catalogue, profiles)
    named = {each.kind_key for profile in profiles if profile.recipe for each in profile.recipe.templates}
    return [kinds[each] for each in named if each in kinds]


def _plan(planned: Planned) -> Iterator[Change]:
    snapshot, forest = planned.snapshot, planned.forest
    if not snapshot.knows(PROFILES):
        return
    profiles = snapshot.claims.of(Profile)
    kinds = kinds_in(snapshot.catalogue, profiles.values())
    by_namespace: dict[str, list[tuple[Resource, Json]]] = {}
    for resource in kinds.values():
        for item in snapshot.items(resource):
            if rank_of(item["metadata"]) is Rank.PROFILE or keys.MERGED in (item["metadata"].get("annotations") or ()):
                by_namespace.setdefault(item["metadata"]["namespace"], []).append((resource, item))
    for name in filter(forest.exists, planned.names):
        namespace = forest.namespaces[name]
        if (profiles or state_of(namespace.annotations).profiles or name in by_namespace) and not namespace.terminating:
            plan = furnishing(snapshot.claims, forest, name, kinds)
            yield from _changes(snapshot, plan, by_namespace.get(name, []))


def _changes(snapshot: Snapshot, plan: Furnishing, marked: list[tuple[Resource, Json]]) -> Iterator[Change]:
    namespace, merges = plan.site.name, dict[tuple[Resource, str], list[Item]]()
    for item in plan.items:
        if not snapshot.knows(item.resource, [namespace]):
            continue
        if item.template.mode is Mode.MERGE:
            merges.setdefault((item.resource, item.name), []).append(item)
        elif verb := _verb(item, snapshot.get(item.resource, item.name, namespace)):
            how = "kept" if item.template.mode is Mode.SYNC else "created once"
            grant = _grant(item.manifest(namespace)) if item.resource.name == ROLE_BINDINGS.name else None
            yield Change(verb, item.resource, namespace, item.name, f"{how} by {_named(item.profile)}", grant=grant)
    wanted = {(item.resource, item.name) for item in plan.of_mode(Mode.SYNC)}
    for resource, stored in marked:
        name, keeper = stored["metadata"]["name"], Profile.keeper_of(stored["metadata"])
        if rank_of(stored["metadata"]) is not Rank.PROFILE:
            merges.setdefault((resource, name), [])
        elif (resource, name) not in wanted and not plan.leaves(keeper, resource, name):
            yield Change(Verb.DELETE, resource, namespace, name, f"no longer kept by {_named(keeper)}")
    for (resource, name), items in merges.items():
        yield from _merge(plan, resource, name, snapshot.get(resource, name, namespace), items)


def _verb(item: Item, stored: Json | None) -> Verb | None:
    if not stored or item.template.mode is not Mode.SYNC:
        return None if stored else Verb.CREATE
    if (holder := rank_of(stored["metadata"])) is Rank.PROFILE:
        return Verb.UPDATE if plan_kept(item.wanted(), Kept.read(item.resource, stored)) is Action.UPDATE else None
    return Verb.UPDATE if holder > Rank.PROFILE or item.template.replaces else None


def _merge(plan: Furnishing, resource: Resource, name: str, stored: Json | None, items: list[Item]) -> Iterator[Change]:
    if not (rank_of(stored["metadata"]) is Rank.OWN if stored else is_default_account(resource, name)):
        return
    due = plan_merge(stored or {"metadata": {}}, items, lambda profile: plan.leaves(profile, resource, name))
    if due.patch:
        names = " and ".join(map(_named, sorted({item.profile for item in items} or due.owners)))
        detail = f"merge the fields of {names}" if items else f"take back the fields of {names}"
        grant = (
            _grant(stored | due.patch | {"metadata": stored["metadata"]})
            if stored and resource.name == ROLE_BINDINGS.name
            else None
        )
        yield Change(Verb.UPDATE if stored else Verb.CREATE, resource, plan.site.name, name, detail, grant=grant)


def _grant(binding: Json) -> Grant | None:
    """A template has met no schema, and one that the API server would refuse grants nothing."""
    try:
        return Grant.read(binding)
    except (LookupError, TypeError, AttributeError):
        return None


def _named(profile: str) -> str:
    return f"{PROFILES.kind} {quote(profile)}"


PROFILE_PREVIEW = Feature(_plan, reads_for=_kinds)
