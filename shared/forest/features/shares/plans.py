"""Which offer a name in a namespace belongs to, and which write brings that about."""

from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import NamedTuple

from shared.api import keys
from shared.api.features import shares as api
from shared.api.features.shares import Way
from shared.api.resource import Json
from shared.forest.features.shares.held import STAMPS, Held
from shared.forest.features.shares.offers import Offer, Ref, Verdict
from shared.forest.features.shares.supplies import DATA_FIELDS, Supply
from shared.forest.features.shares.trust import Receiver, reflector_of
from shared.forest.ownership import Rank

_KEPT = {keys.KEPT_BY: Rank.SHARE.word, keys.APP_MANAGED_BY: keys.GENERATOR}


class Action(Enum):
    FETCH = auto()  # An offer's source must be read before anything can be said.
    CREATE = auto()
    UPDATE = auto()
    RECREATE = auto()  # Neither a Secret's type nor an immutable object's data can change.
    DELETE = auto()
    REVOKE = auto()  # Empty one that a finalizer keeps alive.
    EVICT = auto()  # No finalizer keeps an ancestor's copy out.
    RELEASE = auto()  # It keeps its data, and is Hedgerow's no longer.


class Outcome(Enum):
    DELIVERED = auto()
    DUE = auto()
    NOT_ACCEPTED = auto()
    NOT_TRUSTED = auto()
    CLASHING = auto()
    WITHHELD = auto()  # By a halt, a missing key, or something invalid.


class Plan(NamedTuple):
    action: Action | None
    outcomes: dict[Ref, Outcome]  # By offer.
    offer: Offer | None = None  # The one to fetch or to deliver.
    revokes: bool = False  # What is there loses the offer that delivered it.


_REFUSALS = {
    Verdict.NOT_TRUSTED: Outcome.NOT_TRUSTED,
    Verdict.ONLY_KEPT: Outcome.NOT_TRUSTED,
    Verdict.NOT_ACCEPTED: Outcome.NOT_ACCEPTED,
    Verdict.UNKNOWN: Outcome.WITHHELD,
}


def verdict_at(offer: Offer, receiver: Receiver, place: Ref, found: Held | None) -> Verdict:
    """Say whether an offer may be delivered under this name, given what has the name now."""
    is_own = found is not None and found.origin == offer.ref
    if found and is_own and found.pulls:
        return offer.judge(receiver, pulls=True)
    verdict = offer.judge(receiver) if offer.place_in(place.namespace) == place else Verdict.NOT_TARGETED
    return Verdict.GRANTED if verdict is Verdict.ONLY_KEPT and is_own else verdict


def plan_delivery(
    receiver: Receiver,
    place: Ref,
    found: Held | None,
    offers: Iterable[Offer],
    supply_of: Callable[[Offer], Supply | None],
    *,
    is_outranked: bool = False,
) -> Plan:
    """`offers` are those of this name, and the one that `found` came from. A supply is None until it has been read.

    `is_outranked` says that an ancestor's copy is due under this name.
    """
    outcomes: dict[Ref, Outcome] = {}
    ready: list[tuple[Offer, Supply]] = []
    if not receiver.forest.scope.governs(receiver.name) or (receiver.namespace.terminating and not found):
        return Plan(None, outcomes)
    for offer in offers:
        verdict = verdict_at(offer, receiver, place, found)
        if verdict in _REFUSALS:
            outcomes[offer.ref] = _REFUSALS[verdict]
        elif verdict is Verdict.GRANTED:
            if (supply := supply_of(offer)) is None:
                return Plan(Action.FETCH, outcomes, offer)
            if supply.body:
                ready.append((offer, supply))
    if is_outranked and not (found and found.pulls):
        outcomes |= {offer.ref: Outcome.CLASHING for offer, _ in ready}
        return Plan((Action.EVICT if found.terminating else Action.DELETE) if found and found.way else None, outcomes)
    if found and found.way and found.origin and outcomes.get(found.origin) is Outcome.WITHHELD:
        return Plan(None, outcomes | {offer.ref: Outcome.CLASHING for offer, _ in ready})

    winner = None
    for offer, supply in sorted(ready, key=lambda each: _rank(each[0], found)):
        if winner or not _may_take(offer, supply, found):
            outcomes[offer.ref] = Outcome.CLASHING
        elif not (found and found.origin == offer.ref) and (supply.missing_keys or not receiver.takes_new):
            outcomes[offer.ref] = Outcome.WITHHELD
        else:
            winner = offer, supply
    if not winner:
        action = _removal(found, receiver) if found and found.way else None
        return Plan(action, outcomes, revokes=action not in (None, Action.RELEASE))
    offer, supply = winner
    action = _write(offer, supply, found)
    outcomes[offer.ref] = Outcome.DUE if action else Outcome.DELIVERED
    return Plan(action, outcomes, offer, bool(found and found.way and found.origin not in (offer.ref, offer.source)))


def _rank(offer: Offer, found: Held | None) -> tuple[bool, bool, str, Ref]:
    """A Share replaces the annotations of its own source. Otherwise whoever has the name keeps it, or the oldest."""
    origin = found.origin if found else None
    return not (offer.is_share and origin == offer.source), origin != offer.ref, offer.created, offer.ref


def _may_take(offer: Offer, supply: Supply, found: Held | None) -> bool:
    """A namespace's own object is never overwritten, unless it says that it mirrors this very source."""
    if not found:
        return True
    if found.pulls:
        return found.origin == offer.ref and not (found.immutable and found.digest != supply.digest)
    return found.way is not None or found.origin == offer.source


def _write(offer: Offer, supply: Supply, found: Held | None) -> Action | None:
    if not found:
        return Action.CREATE
    if not found.way:  # Its type and data are looked at once it has the label.
        return Action.UPDATE
    is_current = found.digest == supply.digest
    if not found.pulls and (found.type != supply.type or (found.immutable and not is_current)):
        return Action.RECREATE
    wanted, stored = stamps(offer, supply, pulls=found.pulls), found.marks
    is_marked = found.way is way_for(offer, pulls=found.pulls) and all(stored[key] == wanted[key] for key in wanted)
    return None if is_current and is_marked else Action.UPDATE


def _removal(found: Held, receiver: Receiver) -> Action | None:
    # A pulled mirror is its user's, who could keep the data anyway. With Reflector's annotations off, so is any mirror.
    if found.pulls or (found.way is Way.PUSHED and not (reflector_of(receiver.policies) and found.origin)):
        return Action.RELEASE
    if found.terminating:
        return Action.REVOKE if found.grants else None
    return Action.DELETE


def way_for(offer: Offer, *, pulls: bool) -> Way:
    return Way.SHARE if offer.is_share else Way.PULLED if pulls else Way.PUSHED


def stamps(offer: Offer, supply: Supply, *, pulls: bool) -> dict[str, str | None]:
    """A Reflector that is still running leaves a mirror alone if these say that it is up to date."""
    if offer.is_share:
        return dict.fromkeys(STAMPS) | {keys.KEEPER: offer.ref.path, keys.NONE: "true"}
    own: dict[str, str | None] = {api.AUTO_REFLECTS: str(not pulls), api.REFLECTED_VERSION: supply.version}
    return own if pulls else own | {keys.KEEPER: offer.ref.path, api.REFLECTS: offer.ref.path}


def delivered_object(offer: Offer, supply: Supply, place: Ref, stored: Json, now: str, *, pulls: bool) -> Json:
    """Make the object, keeping all of `stored` that is not ours. Only while the supply's body is held."""
    metadata = {key: value for key, value in stored.get("metadata", {}).items() if key != "managedFields"}
    labels = (metadata.get("labels") or {}) | {api.DELIVERED: way_for(offer, pulls=pulls).value}
    annotations = (metadata.get("annotations") or {}) | stamps(offer, supply, pulls=pulls)
    if not stored:  # A mirror that is taken over may have copies below it, which this would remove.
        annotations[keys.NONE] = "true"
    annotations[api.REFLECTED_AT] = None if offer.is_share else now
    metadata |= {
        "name": place.name,
        "namespace": place.namespace,
        "labels": labels if pulls else labels | _KEPT,
        "annotations": {key: value for key, value in annotations.items() if value is not None},
    }
    body = {**offer.resource.type_meta, **({"type": supply.type} if supply.type else {}), **stored}
    kept = {field: value for field, value in body.items() if field not in DATA_FIELDS}
    # Where the data cannot be written, the label still brings the object into the cache, which shows why.
    is_fixed = stored.get("immutable") or (not pulls and kept.get("type", "") != supply.type)
    return (body if is_fixed or not supply.body else kept | supply.body.decode()) | {"metadata": metadata}


def release_patch(found: Held) -> Json:
    """Give the merge patch that takes Hedgerow's marks off a mirror."""
    labels = dict.fromkeys([api.DELIVERED, *(() if found.pulls else _KEPT)])
    return {"metadata": {"resourceVersion": found.version, "labels": labels, "annotations": {keys.KEEPER: None}}}
