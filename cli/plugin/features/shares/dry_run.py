"""The shared objects that a dry run's change would bring or take away."""

from collections.abc import Iterator

from cli.plugin.dry_run.check import Checked
from cli.plugin.render.grouping import grouped, section, some
from cli.plugin.runtime.session import for_each, if_allowed
from shared.api.features.shares import SHAREABLE, SHARES
from shared.api.names import quote
from shared.api.resource import CLUSTER_POLICIES, NAMESPACE_POLICIES, NAMESPACES, Json
from shared.forest.features.shares.held import Held
from shared.forest.features.shares.offers import Offer, Ref, Verdict
from shared.forest.features.shares.plans import verdict_at
from shared.forest.features.shares.trust import Receiver, named_in, reflector_of
from shared.forest.policy.policies import Policies, Policy
from shared.forest.records import Namespace
from shared.forest.tree import Forest
from shared.kube.client import Client
from shared.live.features.shares import NOT_DELIVERED, read_deliveries, read_shares
from shared.preview.effects import Effects
from shared.preview.snapshot import Snapshot


async def check_shares(client: Client, snapshot: Snapshot, effects: Effects, _: bool) -> Checked:
    before, after = effects.before.copy(), effects.after.copy()
    items = (item for kind in (NAMESPACE_POLICIES, CLUSTER_POLICIES) for item in snapshot.items(kind))
    policies = {policy.origin: policy for policy in map(Policy.read, items)}
    changed = sorted(name for name in after.namespaces if _standing(before, name) != _standing(after, name))
    if not changed:
        return Checked([], {"shared": []}, [], [])
    # A share comes from an ancestor, or from a namespace that a policy accepts.
    senders = {name for forest in (before, after) for each in changed for name in forest.last_known_lineage(each)}
    senders &= before.namespaces.keys()
    senders.update(*map(named_in, policies.values()))
    offers, unread = await _read_offers(client, sorted(senders), policies)
    await _add_senders(client, {offer.source.namespace for offer in offers}, before, after)
    existing = [name for name in changed if name in before.namespaces and offers]
    lists = await for_each(lambda name: if_allowed(read_deliveries(client, name)), existing)
    held = {place: each for found, _ in lists for place, each in (found or {}).items()}
    entries = [entry for name in changed for entry in _differences(before, after, policies, name, offers, held)]
    alike = grouped(((each["gained"], each["kind"], each["name"], each["from"]), each["namespace"]) for each in entries)
    lines = [
        f"{'+' if gained else '-'} {kind} {quote(name)}, shared by {quote(origin)}, in {some(namespaces)}"
        for (gained, kind, name, origin), namespaces in sorted(alike.items())
    ]
    return Checked(section("Shared objects", lines), {"shared": entries}, [(SHARES.name, name) for name in unread], [])


def _standing(forest: Forest, name: str) -> object:
    namespace = forest.namespaces.get(name)
    return namespace and (forest.last_known_lineage(name), namespace.labels, namespace.owner)


async def _read_offers(client: Client, senders: list[str], policies: Policies) -> tuple[list[Offer], list[str]]:
    async def read(namespace: str) -> list[Offer]:
        found = [share.in_force for share in await read_shares(client, namespace)]
        for resource in SHAREABLE.values() if reflector_of(policies) else ():
            items = await client.list(resource, NOT_DELIVERED._replace(namespace=namespace))
            found += [Held.read(resource, item).offer for item in items]
        return list(filter(None, found))

    if not reflector_of(policies) and (everywhere := (await if_allowed(read("")))[0]) is not None:
        return [offer for offer in everywhere if offer.source.namespace in senders], []
    lists = await for_each(lambda name: if_allowed(read(name)), senders)
    unread = [name for name, (_, allowed) in zip(senders, lists, strict=True) if not allowed]
    return [offer for found, _ in lists for offer in found or ()], unread


async def _add_senders(client: Client, names: set[str], *forests: Forest) -> None:
    """A consent holds for one UID, and a sender is often outside the trees that were read."""
    missing = sorted(names - forests[0].namespaces.keys())
    for item, _ in await for_each(lambda name: if_allowed(client.find(NAMESPACES, name, metadata_only=True)), missing):
        if item:
            for forest in forests:
                forest.put_namespace(item["metadata"]["name"], Namespace.read(item))


def _differences(
    before: Forest, after: Forest, policies: Policies, name: str, offers: list[Offer], held: dict[Ref, Held]
) -> Iterator[Json]:
    if after.namespaces[name].terminating:
        return
    old, new = (Receiver(each, policies, name) if name in each.namespaces else None for each in (before, after))
    pulled = [(place, each.origin) for place, each in held.items() if each.pulls and place.namespace == name]
    for offer in offers:
        for place in {offer.place_in(name), *(place for place, origin in pulled if origin == offer.ref)}:
            found = held.get(place)
            had, has = (bool(each and verdict_at(offer, each, place, found) is Verdict.GRANTED) for each in (old, new))
            if had != has:
                yield {"gained": has, "kind": place.kind, "namespace": name, "name": place.name, "from": offer.ref.path}
