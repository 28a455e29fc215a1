"""Live reads about profiles."""

import asyncio
from collections.abc import Collection
from http import HTTPStatus

from shared.api.catalogue import Catalogue
from shared.api.features.profiles import PROFILES
from shared.api.names import quote
from shared.api.policies import Fault
from shared.api.resource import Resource
from shared.feed import Feed
from shared.feed.structure import live_definition
from shared.forest.features.profiles.matching import Profile, Site
from shared.forest.features.profiles.objects import kinds_in
from shared.forest.features.profiles.recipes import MOST_FAULTS, Template
from shared.forest.features.profiles.schemas import Schemas, content_faults, kind_fault
from shared.kube.client import JSON, Client
from shared.kube.errors import ApiError
from shared.kube.runtime.queue import Stale
from shared.live.forest import LiveForest

_UNKNOWN = "", Schemas({}, {})


async def confirm_profiles(feed: Feed, live: LiveForest, client: Client, site: Site, names: Collection[str]) -> None:
    """Raise Stale unless the API server has these profiles, and the namespace's place and labels, as the cache does."""
    cached = [feed.policies.claims.of(Profile).get(name) for name in names]
    stored = await asyncio.gather(*(client.find(PROFILES, name, metadata_only=True) for name in names))
    for profile, item in zip(cached, stored, strict=True):
        if (profile and profile.intent) != (item and Profile.read(item).intent):
            raise Stale("a profile has changed")
    # Deleting the CRD deletes every profile, and nobody means every namespace to lose its limits for that.
    if not all(cached) and not await live_definition(client, PROFILES):
        raise Stale("the CRD of profiles is gone, or is being deleted")
    if any(cached):
        await asyncio.gather(live.read(site.name), live.read_rules() if feed.forest.has_tree_rules else live.read())
        now = Site.named(live.forest, site.name) if live.forest.exists(site.name) else site
        if now.values.path != site.values.path or any(
            each and each.matches(now) != each.matches(site) for each in cached
        ):
            raise Stale("the namespace has changed")


class TemplateChecker:
    """Checks templates against what the cluster serves. An OpenAPI document that is unchanged costs an empty reply."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._known: dict[str, tuple[str, Schemas]] = {}
        self._reading = asyncio.Lock()  # A document has megabytes, and many profiles may be applied at once.

    async def faults(self, catalogue: Catalogue, profile: Profile) -> list[Fault]:
        kinds, templates = kinds_in(catalogue, ()), profile.recipe.templates if profile.recipe else ()
        faults, renewed = list[Fault](), set[str]()
        for each in templates:
            if not (preferred := kinds.get(each.kind_key)):
                faults.append(kind_fault(catalogue, kinds, each))
            elif (resource := preferred._replace(version=each.version)) != preferred and not await self._serves(
                resource
            ):
                problem = f"{quote(each.kind_key)} has no version {quote(each.version)}: use {preferred.api_version}"
                faults.append(Fault(f"{each.field}.object.apiVersion", problem))
            else:
                faults += await self._content_faults(resource, each, renewed)
        return faults[:MOST_FAULTS]

    async def _content_faults(self, resource: Resource, template: Template, renewed: set[str]) -> list[Fault]:
        """A remembered schema is enough to accept a template. Before a refusal, it is read again."""
        version = resource.api_version

        def is_accepted() -> bool:
            schemas = self._known.get(version, _UNKNOWN)[1]
            return (template.group, template.kind) in schemas.kinds and not any(content_faults(schemas, template))

        if version not in renewed and not is_accepted():
            async with self._reading:
                if not is_accepted():
                    await self._read(resource)
                    renewed.add(version)
        return list(content_faults(self._known.get(version, _UNKNOWN)[1], template))

    async def _serves(self, resource: Resource) -> bool:
        if not (resource.group and resource.version.isalnum()):
            return False
        try:
            listed = await self._client.request("GET", f"/apis/{resource.api_version}")
        except ApiError as error:
            if error.code != HTTPStatus.NOT_FOUND:
                raise
            return False
        return any(each.get("name") == resource.plural for each in listed.get("resources") or ())

    async def _read(self, resource: Resource) -> None:
        """A CRD's schema is published a moment after it is served, and some API servers publish none."""
        version = resource.api_version
        path, (tag, _) = (
            f"/openapi/v3/{'apis' if resource.group else 'api'}/{version}",
            self._known.get(version, _UNKNOWN),
        )
        try:
            reply = await self._client.send(
                "GET", path, None, {"Accept": JSON} | ({"If-None-Match": tag} if tag else {})
            )
        except ApiError:
            self._known.pop(version, None)
            return
        if reply.code != HTTPStatus.NOT_MODIFIED:
            self._known[version] = reply.headers.get("etag", ""), Schemas.read(reply.body)
