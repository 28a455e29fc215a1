"""What a check is given besides the request, and the types of the lists in webhook/app.py."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, ParamSpec, TypeVar

from shared.admission.spec import WebhookSpec
from shared.api import keys
from shared.api.models import Model
from shared.api.names import quote
from shared.api.resource import ACCESS_REVIEWS, HIERARCHIES, NAMESPACES, Json, Resource
from shared.feed import Feed
from shared.forest.copies.kinds import Kind
from shared.forest.hierarchy.moves import Consent
from shared.forest.policy.restrictions import Limit
from shared.forest.records import Anchor
from shared.forest.tree import Forest
from shared.kube.client import Client
from shared.live.caches import ProvenCaches
from shared.live.forest import LiveForest
from shared.live.ledger import MoveLedger
from webhook.runtime.changes import Move, NewName, Outcome, PolicyChange
from webhook.runtime.proofs import Proofs
from webhook.runtime.recent import Recent
from webhook.runtime.reservations import Reservations
from webhook.runtime.review import Approval, Denial, Request
from webhook.runtime.waivers import Waivers

P = ParamSpec("P")
T = TypeVar("T")

REVIEWS_AT_ONCE = 16


class Context:
    def __init__(self, feed: Feed, client: Client, namespace: str, checks: "Checks") -> None:
        self.feed = feed
        self.client = client
        self.checks = checks
        self.scope = feed.forest.scope
        self.recent = Recent()
        self.ledger = MoveLedger(client, namespace)
        self._proofs = Proofs(client, namespace)
        self.reservations = Reservations(self.ledger, feed.forest, self.live_forest)
        self.waivers = Waivers(feed, client, self.ledger)
        self._singletons: dict[object, Any] = {}

    def singleton(self, make: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Give the state that a feature keeps between requests. It is made on first use."""
        made: T = self._singletons.get(make) or self._singletons.setdefault(make, make(*args, **kwargs))
        return made

    def live_forest(self, since: float | None = None) -> LiveForest:
        """It has every write that was acknowledged before now, or before a monotonic time."""
        caches = ProvenCaches(self.feed, self._proofs, time.monotonic() if since is None else since)
        return LiveForest(self.client, self.feed.forest, self.ledger, caches)

    async def read_live(self, *names: str, rules: bool = False) -> LiveForest:
        """Read these namespaces and their ancestors from the API server, and with `rules` every tree's rules too."""
        live = self.live_forest()
        await (asyncio.gather(live.read(*names), live.read_rules()) if rules else live.read(*names))
        return live

    async def read_kinds(self) -> Mapping[str, Kind]:
        """Read the configured kinds and their modes from the API server."""
        return await self.feed.kinds.read_live(self.client)

    def require_managed(self, name: str, refused: str) -> None:
        if not self.scope.manages(name):
            why = self.scope.why_unmanaged(name)
            raise Denial.forbidden(f"{refused}: namespace {quote(name)} is not managed, since {why}")

    async def require_consent(self, request: Request, consent: Consent, refused: str) -> None:
        if not await self.administers(request, consent.namespace):
            raise Denial.forbidden(
                f"{refused}: user {quote(request.username)} does not administer {quote(consent.namespace)}, "
                f"{consent.part}; ask someone who may update {HIERARCHIES.plural} there"
            )

    async def administers(self, request: Request, namespace: str) -> bool:
        return await self.may(request, "update", HIERARCHIES, namespace)

    async def is_operator(self, request: Request) -> bool:
        """A user who may create namespaces can make one outside every tree, so no tree's limits need bind them."""
        return await self.may(request, "create", NAMESPACES)

    async def may_repair(self, request: Request) -> bool:
        return await self.is_operator(request) or await self.administers(request, "")

    async def is_external_manager(self, request: Request, manager: str) -> bool:
        attributes = {"verb": keys.EXTERNAL_VERB, "resource": keys.EXTERNAL_RESOURCE, "name": manager}
        return await self.allows(request, attributes)

    async def may(self, request: Request, verb: str, kind: Resource, namespace: str = "", name: str = "") -> bool:
        """Say whether the caller has a right. An empty namespace or name stands for all."""
        target = {"group": kind.group, "resource": kind.plural, "namespace": namespace, "name": name}
        return await self.allows(request, {"verb": verb, **target})

    async def permitted(
        self, request: Request, verb: str, places: Collection[tuple[Resource, str]], at_once: int = REVIEWS_AT_ONCE
    ) -> set[tuple[Resource, str]]:
        """Of these kinds in these namespaces, give those on which the caller has a verb."""
        turns = asyncio.Semaphore(at_once)

        async def ask(place: tuple[Resource, str]) -> bool:
            async with turns:
                return await self.may(request, verb, *place)

        answers = await asyncio.gather(*map(ask, places))
        return {place for place, allowed in zip(places, answers, strict=True) if allowed}

    async def allows(self, request: Request, attributes: Json) -> bool:
        user, target = request.user_info, {"group": keys.GROUP, "version": "*"} | attributes
        spec: Json = {"user": user.username, "uid": user.uid, "groups": user.groups, "extra": user.extra}
        review = await self.client.create(ACCESS_REVIEWS, {"spec": spec | {"resourceAttributes": target}})
        return review["status"].get("allowed") is True


class Route(NamedTuple):
    spec: WebhookSpec
    handle: Callable[[Context, Request], Awaitable[Approval | None]]
    shape: type[Model] | None = None  # What the objects must parse as before `handle` sees them.
    only_warns: bool = False  # A request that cannot be checked is admitted, even if there is no room for its review.


Check = Callable[[Context, Request, T], Awaitable[None]]
Limits = Callable[[Forest, str], Iterable[Limit]]


class Checks(NamedTuple):
    """A check raises a Denial to refuse. A policy's check may also return warnings."""

    new_name: Sequence[Check[NewName]]
    anchor: Sequence[Callable[[Context, Request, Anchor | None, Anchor], Awaitable[None]]]  # The old and the new.
    # For any write that states a namespace's parent, changed or not. `move` follows if it is a new parent.
    parent: Sequence[Check[Move]]
    move: Sequence[Check[Move]]
    outcome: Sequence[Check[Outcome]]
    # For any change to a namespace's place, labels or annotations, which the last argument makes on a forest.
    placement: Sequence[Callable[[Context, Request, Move, Callable[[Forest], None]], Awaitable[None]]]
    move_warnings: Sequence[Callable[[Context, Move], Iterable[str]]]
    deletion: Sequence[Callable[[Context, Request, LiveForest, str], Awaitable[None]]]  # Of a namespace, by name.
    anchor_deletion: Sequence[Check[Anchor]]
    object: Sequence[Callable[[Context, Request], Awaitable[None]]]
    policy: Sequence[Callable[[Context, Request, PolicyChange], Awaitable[list[str] | None]]]
    # Each reads a feature's limits, given the ancestors that are being left and the members below lost ancestors.
    limits: Sequence[Callable[[Context, Forest, Collection[str], Collection[str]], Awaitable[Limits]]]
    # Each picks out the namespaces in which a feature leaves no room for another copy of a kind.
    full_namespaces: Sequence[Callable[[Context, Resource, Collection[str]], Iterable[str]]]
    enabled: Mapping[str, Callable[[Context], bool]]  # For the plugin, which is told what is turned on.
