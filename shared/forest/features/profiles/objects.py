"""The objects that a namespace's profiles ask for, with each name given to one of them."""

from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping
from enum import IntEnum, auto
from typing import NamedTuple

from shared.api.catalogue import Catalogue
from shared.api.features.profiles import PROFILES, Mode
from shared.api.names import quote
from shared.api.resource import ROLE_BINDINGS, ROLES, SECRETS, Json, Resource
from shared.forest.copies import selectors
from shared.forest.copies.generated_fields import without_generated
from shared.forest.features.profiles.matching import Profile, Site, applying, held
from shared.forest.features.profiles.metadata import Reason, Trouble, decorated
from shared.forest.features.profiles.recipes import Template, is_name, key_problem
from shared.forest.features.profiles.variables import RenderError, Values, fill, render
from shared.forest.kept import STEERING, Wanted, local_annotations
from shared.forest.metadata.wanted import Metadata
from shared.forest.ownership import ANY_NAME, Claims, Rank, kind_key
from shared.forest.tree import Forest

Kinds = Mapping[str, Resource]  # By `kind_key`.

NEEDED_VERBS = frozenset({"create", "delete", "get", "list", "patch", "update", "watch"})


class Stage(IntEnum):
    """Restrictions come before access."""

    LIMITS = auto()
    CONTENT = auto()
    ROLES = auto()
    ACCESS = auto()


class Item(NamedTuple):
    profile: str
    template: Template
    resource: Resource
    name: str
    body: Json

    @property
    def stage(self) -> Stage:
        by_kind = {ROLES.name: Stage.ROLES, ROLE_BINDINGS.name: Stage.ACCESS}
        return Stage.LIMITS if self.template.is_limit else by_kind.get(self.resource.name, Stage.CONTENT)

    @property
    def mark(self) -> tuple[str, str, str]:
        """How a namespace's state records that it has been created."""
        return self.profile, self.template.kind_key, self.name

    def wanted(self) -> Wanted:
        replaces = (lambda _: True) if self.template.replaces else None
        return Wanted.of(self.resource, self.name, Rank.PROFILE, self.profile, self.body, replaces)

    def manifest(self, namespace: str) -> Json:
        """Give the object as it is sent, or for Merge the part that is merged."""
        if self.template.mode is Mode.SYNC:
            return self.wanted().within(namespace)
        metadata = {"name": self.name, "namespace": namespace} | self.body["metadata"]
        if self.template.mode is Mode.CREATE_ONCE:
            metadata["annotations"] = local_annotations(metadata)
        return self.body | {"metadata": metadata}

    def trouble(self, reason: Reason, why: str) -> Trouble:
        return Trouble(self.profile, reason, f"{self.resource.kind} {quote(self.name)}: {why}", self.template.is_limit)


class Furnishing(NamedTuple):
    site: Site
    profiles: list[Profile]
    metadata: Metadata
    items: list[Item]
    troubles: list[Trouble]
    held: Mapping[str, str]
    failed: set[tuple[str, str, str]]  # The profile, kind and name (or ANY_NAME) of what could not be rendered.

    def leaves(self, profile: str, resource: Resource, name: str) -> bool:
        """Say whether what a profile has made stays as it is, since what it should be cannot be told."""
        kind = kind_key(resource)
        return profile in self.held or not self.failed.isdisjoint((profile, kind, each) for each in (name, ANY_NAME))

    def of_mode(self, mode: Mode) -> list[Item]:
        return [item for item in self.items if item.template.mode is mode]


def kinds_in(catalogue: Catalogue, profiles: Iterable[Profile]) -> dict[str, Resource]:
    """Give the kinds that a profile can make. Each is used at one version: that of the first profile to name it."""
    usable = (each.resource for each in catalogue.served if each.resource.namespaced and each.verbs >= NEEDED_VERBS)
    kinds = {kind_key(resource): resource for resource in usable}
    for profile in sorted(profiles, key=lambda each: each.name, reverse=True):
        for template in reversed(profile.recipe.templates) if profile.recipe else ():
            if (resource := kinds.get(template.kind_key)) and resource.version != template.version:
                kinds[template.kind_key] = resource._replace(version=template.version)
    return kinds


def furnishing(claims: Claims, forest: Forest, name: str, kinds: Kinds, *, only_limits: bool = False) -> Furnishing:
    site = Site.named(forest, name)
    profiles, frozen = list(applying(claims, site)), held(claims, site)
    metadata, troubles = decorated(claims, site)
    plan = Furnishing(site, [each for each, _ in profiles], metadata, [], troubles, frozen, set())
    lost = (each for each in frozen if each not in claims.of(Profile))
    troubles += [Trouble(each, Reason.LOST, f"{frozen[each]}, so its work stays until it is restored") for each in lost]
    pairs = [(profile.name, each) for profile, recipe in profiles for each in recipe.templates]
    holders: dict[tuple[str, str], Item] = {}
    for profile, template in sorted(pairs, key=lambda pair: list(Mode).index(pair[1].mode)):
        if only_limits and not template.is_limit:
            continue
        if not (item := _item(plan, profile, template, kinds)):
            continue
        first = holders.get(key := (template.kind_key, item.name))
        if first and (first.template.mode is Mode.SYNC or template.mode is not Mode.MERGE):
            rival = f"{PROFILES.kind} {quote(first.profile)}"
        else:
            rival = str(claims.first(forest, item.resource, name, item.name, Rank.PROFILE) or "")
        if rival:
            troubles.append(item.trouble(Reason.CONFLICT, f"{rival} has that name")._replace(is_limit=False))
        else:
            holders.setdefault(key, item)
            plan.items.append(item)
    return plan


def _item(plan: Furnishing, profile: str, template: Template, kinds: Kinds) -> Item | None:
    name, resource = ANY_NAME, kinds.get(template.kind_key)
    try:
        name = fill(template.name, plan.site.values)
        if template.mode is Mode.CREATE_ONCE and (profile, template.kind_key, name) in plan.site.state.created:
            return None
        if resource and resource.version == template.version:
            return Item(profile, template, resource, name, _body(template, resource, name, plan.site.values))
        other = resource and f"another profile uses this kind at {resource.api_version}; use one version"
        reason, why = Reason.KIND_MISSING, other or "the cluster does not serve this kind"
    except RenderError as error:
        reason, why = Reason.RENDER_FAILED, str(error)
    plan.failed.add((profile, template.kind_key, name))
    plan.troubles.append(Trouble(profile, reason, f"{template}: {why}", template.is_limit))
    return None


def _body(template: Template, resource: Resource, name: str, values: Values) -> Json:
    body: Json = render(template.body, values)
    if template.variables and (problem := next(_problems(template, name, body["metadata"]), "")):
        raise RenderError(problem)
    if resource.name == SECRETS.name and isinstance(plain := body.get("stringData"), dict):
        # The API server stores only `data`, so that is what must be compared.
        encoded = {
            key: b64encode(each.encode()).decode() if isinstance(each, str) else each for key, each in plain.items()
        }
        body["data"] = (body["data"] if isinstance(body.get("data"), dict) else {}) | encoded
        del body["stringData"]
    try:
        without_generated(resource, body)
    except (AttributeError, TypeError):  # Only a profile that admission has not seen can get here.
        raise RenderError(f"it does not have the form of a {resource.kind}") from None
    return body


def _problems(template: Template, name: str, metadata: Json) -> Iterator[str]:
    if not is_name(name):
        yield f"{quote(name, 80)} cannot be the name of an object"
    for field, pairs in metadata.items():
        for key, value in pairs.items():
            is_steering = field == "annotations" and key in STEERING and key in template.body["metadata"][field]
            if not is_steering and (problem := key_problem(field, key, value)):
                yield problem
    try:
        selectors.parse(metadata.get("annotations") or {})
    except selectors.SelectorError as error:
        yield str(error)
