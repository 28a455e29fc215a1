"""The live check before a delivered object loses its data."""

from controller.features.shares.offers import Offers
from controller.runtime.reconciler import Context
from shared.api.features.shares import SHARES
from shared.api.resource import CLUSTER_POLICIES, NAMESPACE_POLICIES
from shared.feed.structure import live_definition
from shared.forest.features.shares.held import Held
from shared.forest.features.shares.offers import Ref, Verdict
from shared.forest.features.shares.plans import verdict_at
from shared.forest.features.shares.trust import Receiver
from shared.kube.runtime.queue import Stale
from shared.live.policies import read_policies


async def confirm_loss(context: Context, offers: Offers, place: Ref, found: Held) -> None:
    """Decide again on live state before data is taken away, since the watches are not ordered."""
    if not (origin := found.origin):
        return
    if origin.kind == SHARES.kind and not context.feed.structure.defines(SHARES):
        raise Stale("the Share CRD is gone, or is being deleted")
    await offers.confirm(origin)
    offer = offers.get(origin)
    if not offer or ((supply := offers.supply(offer)) and not supply.body):
        return  # A supply is always read live.
    live = context.live_forest()
    await live.read(place.namespace, origin.namespace)
    policies = await read_policies(context.client, live.forest.last_known_lineage(place.namespace))
    definitions = [await live_definition(context.client, kind) for kind in (NAMESPACE_POLICIES, CLUSTER_POLICIES)]
    if place.namespace not in live.forest.namespaces or not all(definitions):
        raise Stale("its namespace is gone, or the consents have gone with their CRD")
    if verdict_at(offer, Receiver(live.forest, policies, place.namespace), place, found) >= Verdict.UNKNOWN:
        raise Stale("the consent or the hierarchy has changed")
