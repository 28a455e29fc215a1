"""The shared objects that a dry run's change would bring or take away."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from cli.plugin.dry_run.check import Checked
from cli.plugin.render.grouping import grouped, section, some
from cli.plugin.runtime.session import for_each, if_allowed
from shared.api.features.shares import SHAREABLE, SHARES, TRUSTED
from shared.api.names import quote
from shared.api.resource import CLUSTER_POLICIES, NAMESPACE_POLICIES, NAMESPACES, Json
from shared.forest.features.shares.held import Held
from shared.forest.features.shares.offers import Offer, Ref, StoredShare, Verdict
from shared.forest.features.shares.plans import verdict_at
from shared.forest.features.shares.trust import Receiver, named_in, next_pins, read_pins, reflector_of, to_pin
from shared.forest.policy.policies import CLUSTER, Policies, Policy
from shared.forest.records import Namespace
from shared.forest.tree import Forest
from shared.kube.client import Client
from shared.live.features.shares import NOT_DELIVERED, read_deliveries, read_shares
from shared.preview.effects import Effects
from shared.preview.snapshot import Snapshot

_MOST_NAMESPACES = 16  # Beyond that, one list of the whole cluster costs less.


class _Side(NamedTuple):
    """The cluster before the change, or after it."""

    forest: Forest
    policies: Policies
    offers: list[Offer]


async def check_shares(client: Client, snapshot: Snapshot, effects: Effects, _: bool) -> Checked:
    before, after, stored = effects.before.copy(), effects.after.copy(), effects.stored or snapshot
    were, policies = _policies(stored), _policies(snapshot)
    old, new = (side.objects.get(SHARES.name, {}) for side in (stored, snapshot))
    edited = {Ref(SHARES.kind, *place) for place in old.keys() | new.keys() if old.get(place) != new.get(place)}
    consents = {origin for origin in {*were, *policies} if named_in(were.get(origin)) != named_in(policies.get(origin))}
    changed = sorted(
        name for name in after.namespaces if edited or consents or _standing(before, name) != _standing(after, name)
    )
    if not changed:
        return Checked([], {"shared": []}, [], [])
    # A share comes from an ancestor, or from a namespace that a policy accepts.
    senders = {name for forest in (before, after) for each in changed for name in forest.last_known_lineage(each)}
    senders &= before.namespaces.keys()
    senders.update(*map(named_in, (*were.values(), *policies.values())))
    offers, unread = await _read_offers(client, sorted(senders), were)
    await _add_senders(client, {offer.source.namespace for offer in offers}, before, after)
    proposed = [each for each in offers if each.ref not in edited]
    for ref in (each for each in edited if each[1:] in new):
        named = StoredShare.read(old[ref[1:]]).targets if ref[1:] in old else None
        targets = StoredShare.read(new[ref[1:]]).targets
        pinned = _pinned(new[ref[1:]], targets.names if targets else (), named.names if named else (), after)
        proposed += filter(None, [StoredShare.read(pinned).in_force])
    for item in _policy_items(snapshot):
        if (origin := item["metadata"].get("namespace", CLUSTER)) in consents:
            policies[origin] = Policy.read(_pinned(item, named_in(policies[origin]), named_in(were.get(origin)), after))
    held = await _read_held(client, [name for name in changed if name in before.namespaces and offers])
    sides = _Side(before, were, offers), _Side(after, policies, proposed)
    entries = [entry for name in changed for entry in _differences(sides, name, held)]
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


def _policy_items(snapshot: Snapshot) -> list[Json]:
    return [item for kind in (NAMESPACE_POLICIES, CLUSTER_POLICIES) for item in snapshot.items(kind)]


def _policies(snapshot: Snapshot) -> dict[str, Policy]:
    return {policy.origin: policy for policy in map(Policy.read, _policy_items(snapshot))}


def _pinned(item: Json, names: Collection[str], named_before: Collection[str], forest: Forest) -> Json:
    """Give a proposed object the pins that admission would."""
    annotations = item["metadata"].get("annotations") or {}
    fresh = {name: forest.namespaces[name].uid for name in to_pin(names, named_before, "") if name in forest.namespaces}
    pins = next_pins(names, read_pins(annotations.get(TRUSTED, "")), fresh)
    return item | {"metadata": item["metadata"] | {"annotations": annotations | {TRUSTED: pins}}}


async def _read_held(client: Client, names: list[str]) -> dict[Ref, Held]:
    if len(names) > _MOST_NAMESPACES and (everywhere := (await if_allowed(read_deliveries(client, "")))[0]) is not None:
        return everywhere
    lists = await for_each(lambda name: if_allowed(read_deliveries(client, name)), names)
    return {place: each for found, _ in lists for place, each in (found or {}).items()}


def _differences(sides: tuple[_Side, _Side], name: str, held: dict[Ref, Held]) -> Iterator[Json]:
    if sides[1].forest.namespaces[name].terminating:
        return
    had, has = (set(_granted(side, name, held)) for side in sides)
    for origin, place in sorted(had ^ has):
        gained = (origin, place) in has
        yield {"gained": gained, "kind": place.kind, "namespace": name, "name": place.name, "from": origin.path}


def _granted(side: _Side, name: str, held: dict[Ref, Held]) -> Iterator[tuple[Ref, Ref]]:
    if name not in side.forest.namespaces or not side.offers:
        return
    receiver = Receiver(side.forest, side.policies, name)
    pulled = [(place, each.origin) for place, each in held.items() if each.pulls and place.namespace == name]
    for offer in side.offers:
        for place in {offer.place_in(name), *(place for place, origin in pulled if origin == offer.ref)}:
            if verdict_at(offer, receiver, place, held.get(place)) is Verdict.GRANTED:
                yield offer.ref, place
