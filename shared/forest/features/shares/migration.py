"""What becomes of Reflector's mirrors, and which consents keep them all as they are."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from shared.api.features.shares import Reflector, Sharing
from shared.api.names import quote
from shared.api.resource import Json
from shared.forest.features.shares.held import Held
from shared.forest.features.shares.offers import Offer, Ref, Verdict
from shared.forest.features.shares.reflector import Reflection
from shared.forest.features.shares.trust import Receiver
from shared.forest.policy.policies import CLUSTER, Policies, inherit, policy_address
from shared.forest.tree import Forest


@dataclass
class Migration:
    """Each list is of places, with the source of each."""

    taken_over: list[tuple[Ref, Ref]] = field(default_factory=list)
    created: list[tuple[Ref, Ref]] = field(default_factory=list)
    clashing: list[tuple[Ref, Ref]] = field(default_factory=list)
    left_alone: dict[Ref, str] = field(default_factory=dict)
    consents: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # By a policy's origin.
    trusted: set[str] = field(default_factory=set)


def plan_migration(
    forest: Forest, policies: Policies, held: Mapping[Ref, Held], barred: Mapping[Ref, str]
) -> Migration:
    """`held` has every Secret and ConfigMap, and `barred` says why some sources are never shared."""
    migration, needed = Migration(), defaultdict[str, set[str]](set)
    for place, offer, pulls in sorted(_wanted(forest, held), key=lambda each: each[0]):
        found = held.get(place)
        is_mirror = found is not None and found.origin is not None and (not offer or found.origin == offer.ref)
        receiver = Receiver(forest, policies, place.namespace)
        verdict = offer.audience.judge(receiver, pulls=pulls) if offer else Verdict.NOT_TARGETED
        if (why := _obstacle(forest, place, offer, verdict, barred)) or not offer:
            migration.left_alone |= {place: why} if is_mirror else {}
        elif found and not is_mirror:
            migration.clashing.append((place, offer.source))
        else:
            (migration.taken_over if found else migration.created).append((place, offer.source))
            migration.trusted |= {place.namespace} if verdict is Verdict.NOT_TRUSTED else set()
            if not receiver.accepts(offer.source.namespace):
                is_for_all = isinstance(offer.audience, Reflection) and offer.audience.pushes_everywhere
                lock = inherit(Sharing, policies, receiver.lineage).lock
                needed[offer.source.namespace].add(CLUSTER if is_for_all else lock.origin if lock else place.namespace)
    for sender, origins in needed.items():
        for origin in origins:  # A consent covers its whole subtree.
            if origin == CLUSTER or origins.isdisjoint([CLUSTER, *forest.last_known_lineage(origin)[1:]]):
                migration.consents[origin].add(sender)
    return migration


def _wanted(forest: Forest, held: Mapping[Ref, Held]) -> Iterator[tuple[Ref, Offer | None, bool]]:
    """Give each mirror that exists, and each place that a source could push to."""
    living = {name for name, each in forest.namespaces.items() if not each.terminating}
    for place, found in held.items():
        if found.origin and found.origin.kind == place.kind and place.namespace in living:
            yield place, source.offer if (source := held.get(found.origin)) else None, found.pulls
        for name in living.intersection(found.offer.audience.candidates(forest)) if found.offer else ():
            target = place._replace(namespace=name)
            if target != place and not (target in held and held[target].origin == place):
                yield target, found.offer, False


def _obstacle(forest: Forest, place: Ref, offer: Offer | None, verdict: Verdict, barred: Mapping[Ref, str]) -> str:
    if not offer:
        return "its source is gone, does not allow reflection, or is of a type that is never shared"
    for name in (offer.source.namespace, place.namespace):
        if not forest.scope.governs(name):
            return f"namespace {quote(name)} is not managed, since {forest.scope.why_ungoverned(name)}"
    if offer.source in barred:
        return f"its source cannot be shared, since {barred[offer.source]}"
    if verdict is Verdict.UNKNOWN and isinstance(offer.audience, Reflection):
        return f"its source's annotation {offer.audience.faults[0]}"
    return "its source does not allow it here" if verdict is Verdict.NOT_TARGETED else ""


def consent_manifests(migration: Migration, policies: Policies) -> list[Json]:
    """Give the parts of the policies to apply, with what their lists hold already. The last turns it all on."""
    manifests = []
    for origin in sorted({*migration.consents, CLUSTER}, key=lambda each: (each == CLUSTER, each)):
        policy, (kind, name) = policies.get(origin), policy_address(origin)
        level = policy.levels.get(Sharing) if policy else None
        accepted = level.settings.accept_from if level and level.settings else []
        senders = migration.consents.get(origin)
        spec: Json = {Sharing.key: {"acceptFrom": sorted({*accepted, *senders})}} if senders else {}
        if origin == CLUSTER:
            reflector = policy.setting(Reflector) if policy else None
            trusted = sorted(migration.trusted.union(reflector.trusted_namespaces if reflector else ()))
            own = {"enabled": True} | ({"trustedNamespaces": trusted} if trusted else {})
            spec = ({"defaults": spec} if spec else {}) | {Reflector.key: own}
        metadata = {"name": name} | ({"namespace": origin} if origin else {})
        manifests.append({**kind.type_meta, "metadata": metadata, "spec": spec})
    return manifests
