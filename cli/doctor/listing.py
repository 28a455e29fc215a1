"""Reads the trees and their objects, with one cluster-wide list for each kind."""

from cli.doctor.estate import Estate, Unknown
from cli.doctor.facts import Site, Way, known
from cli.doctor.feature_list import BULKY, LEDGERS
from cli.doctor.ledgers import read_ledgers
from cli.install.core.account import ACCOUNT, user_name
from cli.plugin.dry_run.visibility import ask_settings
from cli.plugin.runtime.session import for_each
from shared.api import keys, unpropagated
from shared.api.catalogue import Catalogue
from shared.api.resource import (
    ANCHORS,
    CLUSTER_POLICIES,
    CLUSTER_ROLES,
    CONFIG_MAPS,
    CONFIGS,
    CRDS,
    EVENTS,
    HIERARCHIES,
    NAMESPACE_POLICIES,
    NAMESPACES,
    ROLE_BINDINGS,
    ROLES,
    SECRETS,
    Json,
    Resource,
)
from shared.forest.conditions import WRITE_OVERRIDDEN
from shared.forest.feature_list import CLAIMANTS
from shared.forest.policy.left_behind import RESTRICTING
from shared.forest.scope import Scope
from shared.kube.client import EVERYTHING, Client, Query
from shared.kube.errors import KubeError
from shared.preview.feature_list import FEATURES
from shared.preview.snapshot import Place, Snapshot, place_of

_STRUCTURE = (NAMESPACES, HIERARCHIES, ANCHORS, CONFIGS, CLUSTER_POLICIES, NAMESPACE_POLICIES)
_OF_FEATURES = (*(each.kind for each in CLAIMANTS), *(kind for each in FEATURES for kind in each.reads))
# Of any other kind, which may hold secrets, only the metadata is asked for.
_WHOLE = (*_STRUCTURE, *_OF_FEATURES, *RESTRICTING, ROLES, ROLE_BINDINGS, CLUSTER_ROLES)
_AT_ONCE = 4


async def read_estate(client: Client, home: str, site: Site | Unknown, catalogue: Catalogue | Unknown) -> Estate:
    scope, has_quotas = await _settings(client, site)
    objects, unread = dict[str, dict[Place, Json]](), dict[tuple[str, str], str]()
    snapshot = Snapshot(known(catalogue), objects, unread)

    async def read(resource: Resource) -> None:
        if resource.name not in objects:
            objects[resource.name] = {}
            try:
                objects[resource.name] = await _list(client, resource)
            except KubeError as error:
                unread[resource.name, ""] = str(error)

    await for_each(read, [*_WHOLE, CRDS], _AT_ONCE)
    kinds = snapshot.resolution.kinds.values()
    await for_each(read, [kind.resource for kind in kinds if kind.mode.propagates], _AT_ONCE)
    estate = Estate(snapshot, scope, has_quotas=has_quotas)
    await _read_home(client, site, home, estate)
    try:
        query = Query(fields=f"source={keys.EVENT_COMPONENT},reason={WRITE_OVERRIDDEN}")
        estate.overrides = await client.list(EVENTS, query)
    except KubeError as error:
        estate.overrides = Unknown(str(error))
    return estate


async def _read_home(client: Client, site: Site | Unknown, home: str, estate: Estate) -> None:
    if isinstance(site, Unknown):
        estate.ledgers = site
        return
    if site.way is Way.ABSENT:
        return
    accounts = (ACCOUNT if site.way is Way.DEV else each and each.account for each in (site.webhook, site.controller))
    webhook, controller = (user_name(home, each) if each else "" for each in accounts)
    try:
        estate.config_maps = await client.list(CONFIG_MAPS, Query(home, ",".join(f"!{label}" for label in BULKY)))
        estate.ledgers = await read_ledgers(client, estate.config_maps, LEDGERS, webhook=webhook, controller=controller)
    except KubeError as error:
        estate.ledgers = Unknown(str(error))


async def _settings(client: Client, site: Site | Unknown) -> tuple[Scope, bool]:
    """Give the flags that shape the trees, and whether quotas are on. Without a Deployment, admission is asked."""
    if isinstance(site, Site) and site.controller and (settings := site.controller.settings):
        return settings.scope, settings.enable_hrq
    if told := await ask_settings(client, ["default"]):
        return told.scope, told.quotas
    known(site)
    raise Unknown("neither a Deployment nor admission says which namespaces Hedgerow manages")


async def _list(client: Client, resource: Resource) -> dict[Place, Json]:
    query = _query(resource)
    items = await client.find_all(resource, query)
    for item in items:
        metadata = item["metadata"]
        metadata.pop("managedFields", None)
        if query.metadata_only:  # Annotations can hold a Secret's data.
            annotations = metadata.get("annotations") or {}
            metadata["annotations"] = {key: value for key, value in annotations.items() if _steers(key)}
    return {place_of(item): item for item in items}


def _query(resource: Resource) -> Query:
    if resource in _WHOLE:
        return EVERYTHING
    # The metadata does not show a Secret's type, and some types never propagate.
    barred = sorted(unpropagated.SECRET_TYPES) if resource.name == SECRETS.name else ()
    return Query(fields=",".join(f"type!={each}" for each in barred), metadata_only=True)


def _steers(annotation: str) -> bool:
    return keys.is_hnc_key(annotation) or annotation in (keys.OPENSHIFT_DESCRIPTION, *unpropagated.MARK_KEYS)
