"""What an anchor's status should say, and what its deletion entails."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from shared.api import keys
from shared.api.lifetimes import spell_time, time_in
from shared.api.models import AnchorState
from shared.api.names import quote
from shared.api.resource import Json
from shared.forest.conditions import condition
from shared.forest.copies.holds import describe_hold
from shared.forest.hierarchy.cascades import doomed, follows_anchor, is_spent, protected_within
from shared.forest.hierarchy.lifetimes import EXPIRING, expiry_of, first_lifetime
from shared.forest.hierarchy.plans import finalizer_patch
from shared.forest.hierarchy.transfers import Transfer, asked
from shared.forest.metadata.wanted import initial_metadata
from shared.forest.records import Anchor, Namespace
from shared.forest.tree import Forest

READY = "Ready"
_CREATION_FAILED = "CreationFailed"
_PROPAGATION_FAILED = "PropagationFailed"
_RACE_SECONDS = 30  # The longest that admission can take over a deletion.


class Progress(NamedTuple):
    """How far the controller has come with a subnamespace."""

    pending: bool = False
    failure: str = ""
    overdue: bool = False  # The failure has lasted too long to keep the anchor from saying Ok.


class Pending(NamedTuple):
    """What a namespace still lacks of one feature."""

    working: bool = True  # More will be written without anybody's help.
    failures: Sequence[str] = ()
    reason: str = _PROPAGATION_FAILED  # What the anchor calls a failure to set limits.


class Report(NamedTuple):
    state: AnchorState
    reason: str
    message: str
    expires_at: str = ""


_PROVISIONING = Report(AnchorState.MISSING, "Provisioning", "The namespace is being set up")


class Fate(Enum):
    RELEASE = auto()
    DELETE_NAMESPACE = auto()
    WAIT = auto()


def owns(forest: Forest, anchor: Anchor) -> bool:
    return forest.exists(anchor.name) and forest.namespaces[anchor.name].owner == anchor.parent


def is_vacant(forest: Forest, anchor: Anchor) -> bool:
    """Say whether a namespace is due to be created for this anchor."""
    if anchor.terminating or anchor.name in forest.namespaces or not forest.scope.manages(anchor.name):
        return False
    return not (anchor.adopts or anchor.releases or is_detached(forest, anchor))


def is_detached(forest: Forest, anchor: Anchor) -> bool:
    """Say whether an anchor has had its namespace, and that was taken from it."""
    if owns(forest, anchor):
        return False
    if anchor.detached or anchor.uid in forest.detached:
        return True
    # It may have happened while nobody was looking, and then the namespace is a full child of the same parent.
    if anchor.adopts or forest.parent(anchor.name) != anchor.parent:
        return False
    namespace = forest.namespaces[anchor.name]
    released = namespace.annotations.get(keys.RELEASED_FROM) == anchor.parent
    # Times are in whole seconds. In a tie, an anchor that came second would be in conflict, and not waiting.
    is_tied = anchor.state == AnchorState.MISSING and "" < anchor.created == namespace.created
    return released or anchor.state == AnchorState.OK or is_tied or "" < anchor.created < namespace.created


def bookkeeping(forest: Forest, anchor: Anchor) -> dict[str, str | None]:
    """Give the merge patch that is due for an anchor's annotations."""
    patch: dict[str, str | None] = {}
    if anchor.terminating or anchor.releases:  # Neither creates anything.
        return patch
    # Left in place, the request would take the namespace back from whoever removes its annotation.
    if anchor.adopts and owns(forest, anchor):
        patch[keys.ADOPT] = None
    if is_detached(forest, anchor) != anchor.detached:
        patch[keys.DETACHED] = None if anchor.detached else "true"
    return patch


def is_provisioning(forest: Forest, name: str) -> bool:
    """Say whether somebody is waiting for this subnamespace, so that its work should go first."""
    anchor = forest.anchor(forest.owner(name), name)
    return anchor is not None and anchor.state != AnchorState.OK


def is_unready(forest: Forest, anchor: Anchor) -> bool:
    """Say whether an anchor is still without a usable namespace. A detached one has had its own."""
    is_wanted = forest.exists(anchor.parent) and not (anchor.terminating or anchor.detached)
    return is_wanted and anchor.state != AnchorState.OK


def new_namespace(forest: Forest, anchor: Anchor, now: int = 0) -> Namespace:
    """Give the namespace to create for a vacant anchor."""
    timed = {keys.LIFETIME: str(lifetime)} if (lifetime := first_lifetime(forest, anchor, now)) else {}
    blank = Namespace(anchor.name, {}, {keys.SUBNAMESPACE_OF: anchor.parent} | timed)
    return Namespace(anchor.name, *initial_metadata(forest, blank))


def report(forest: Forest, anchor: Anchor, progress: Progress, limits: Pending | None = None) -> Report | None:
    """Give the anchor's status, or None where the stored one should stand until work in progress has an outcome."""
    if not forest.scope.manages(anchor.name):
        message = f"{quote(anchor.name)} cannot be a subnamespace, since {forest.scope.why_unmanaged(anchor.name)}"
        return Report(AnchorState.FORBIDDEN, "Forbidden", message)
    if anchor.name not in forest.namespaces:
        return _report_absent(forest, anchor, progress)
    if not owns(forest, anchor):
        return _report_foreign(forest, anchor, progress)
    status = _report_own(forest, anchor, progress, limits)
    return status._replace(expires_at=spell_time(end)) if status and (end := expiry_of(forest, anchor)) else status


def _report_absent(forest: Forest, anchor: Anchor, progress: Progress) -> Report | None:
    name = quote(anchor.name)
    if is_detached(forest, anchor):
        message = f"Namespace {name} was taken from this anchor and is gone: delete this anchor"
        return Report(AnchorState.CONFLICT, "Detached", message + ", and create it again for a new namespace")
    if anchor.adopts or anchor.releases:
        message = f"Namespace {name} is gone, and an anchor that asks to adopt or release one creates none"
        return Report(AnchorState.CONFLICT, "NamespaceGone", message + ": delete this anchor")
    if progress.failure:
        message = f"Namespace {name} could not be created: {progress.failure}"
        return Report(AnchorState.MISSING, _CREATION_FAILED, message)
    return None if anchor.state == AnchorState.MISSING and anchor.says(_CREATION_FAILED) else _PROVISIONING


def _report_foreign(forest: Forest, anchor: Anchor, progress: Progress) -> Report:
    name, transfer = quote(anchor.name), asked(forest, anchor)
    if transfer is Transfer.ADOPT:
        waiting = f"Namespace {name} is adopted once it is a full child of {quote(anchor.parent)}"
        return Report(AnchorState.CONFLICT, "Adopting", progress.failure or waiting)
    if transfer is Transfer.RELEASE:
        return Report(AnchorState.CONFLICT, "Released", f"Namespace {name} has been released: delete this anchor")
    message = f"Namespace {name} is not a subnamespace of {quote(anchor.parent)}: delete this anchor"
    return Report(AnchorState.CONFLICT, "Conflict", message + ", which leaves that namespace alone")


def _report_own(forest: Forest, anchor: Anchor, progress: Progress, limits: Pending | None) -> Report | None:
    namespace, was_ok = forest.namespaces[anchor.name], anchor.state == AnchorState.OK
    state = AnchorState.OK if was_ok else AnchorState.MISSING
    if namespace.terminating:
        message = ". ".join([f"Namespace {quote(anchor.name)} is being deleted", *namespace.blockers])
        return Report(state if anchor.terminating else AnchorState.MISSING, "Terminating", message)
    if namespace.set_aside:
        return Report(AnchorState.MISSING, "Restoring", f"Namespace {quote(anchor.name)} is being restored")
    if forest.frozen(lineage := forest.lineage(anchor.name)):
        return Report(state, "ActivitiesHalted", describe_hold(forest, lineage))
    if limits and limits.failures:
        return Report(state, limits.reason, limits.failures[0])
    if limits and not was_ok:
        return _PROVISIONING
    if progress.failure:
        return Report(AnchorState.OK if progress.overdue else state, _PROPAGATION_FAILED, progress.failure)
    if progress.pending or limits:
        return None if was_ok else _PROVISIONING
    return Report(AnchorState.OK, READY, "The namespace has its labels and inherited objects")


def metadata_patch(forest: Forest, anchor: Anchor, *, release: bool = False) -> Json:
    """Give the merge patch that is due for an anchor's finalizers and annotations. `release` lets its deletion end."""
    hold = not release and forest.scope.manages(anchor.parent) and forest.scope.manages(anchor.name)
    patch = finalizer_patch(anchor.finalizers, keys.ANCHOR_FINALIZER, hold, anchor.terminating)
    return patch | {"annotations": annotations} if (annotations := bookkeeping(forest, anchor)) else patch


def status_patch(anchor: Anchor, status: Report, now: str) -> Json:
    """Give the merge patch that makes an anchor say this, or nothing if it does."""
    holds = "True" if status.reason == READY else "False"
    ready = condition(READY, holds, status.reason, status.message, anchor.conditions, now)
    conditions = [ready, *[each for each in anchor.conditions if each.get("type") == EXPIRING][:1]]
    expiry = {"expiresAt": status.expires_at or None} if status.expires_at != anchor.expires_at else {}
    if (status.state, tuple(conditions)) == (anchor.state, anchor.conditions) and not expiry:
        return {}
    return {"status": {"status": status.state, "conditions": conditions} | expiry}


def dependants(forest: Forest, name: str) -> list[str]:
    """Give a namespace's living children, counting the subnamespaces that its anchors are about to bring."""
    coming = (anchor.name for anchor in forest.anchors.get(name, {}).values() if is_vacant(forest, anchor))
    return sorted({*(child for child in forest.children(name) if _lives_on(forest, child)), *coming})


def _lives_on(forest: Forest, child: str) -> bool:
    """One that is being deleted, or is set aside, is in the way only while something outlives it."""
    is_aside = forest.namespaces[child].set_aside and is_spent(forest.anchor(forest.owner(child), child))
    going = set(doomed(forest, child)) if is_aside else set()
    return not all(each in going or forest.namespaces[each].terminating for each in forest.subtree(child))


def blocked_by(forest: Forest, anchor: Anchor) -> list[str]:
    """Give the children that keep an anchor from taking its subnamespace with it."""
    if not owns(forest, anchor) or forest.namespaces[anchor.name].terminating or forest.allows_cascade(anchor.name):
        return []
    children = dependants(forest, anchor.name)
    if anchor.deleted and forest.namespaces[anchor.name].lifetime:  # Left without its anchor, it would never expire.
        return [child for child in children if not _raced(forest, child, anchor)]
    return children


def _raced(forest: Forest, child: str, deleted: Anchor) -> bool:
    """Say whether a subnamespace is so new that the check of its parent's deletion may have missed it."""
    if not forest.exists(child):
        return True
    is_new = forest.namespaces[child].created >= spell_time(time_in(deleted.deleted) - _RACE_SECONDS)
    return is_new and follows_anchor(forest, child) is not None


def fate(forest: Forest, anchor: Anchor) -> Fate:
    """Decide what becomes of an anchor that is being deleted."""
    if not owns(forest, anchor) or blocked_by(forest, anchor):
        return Fate.RELEASE
    if forest.namespaces[anchor.name].terminating:
        return Fate.WAIT
    return Fate.RELEASE if anchor.keeps or protected_within(forest, anchor.name) else Fate.DELETE_NAMESPACE
