"""What a restore from backup needs, in whatever order it creates things. Nothing in a backup is taken on trust."""

import asyncio
from datetime import UTC, datetime, timedelta
from http import HTTPStatus

from shared.api import keys
from shared.api.names import is_dns_label, quote
from shared.api.resource import HIERARCHIES, Json
from shared.forest.kinds import Kind
from shared.forest.moves import Intent
from shared.forest.records import Hierarchy
from shared.forest.sources import Destination
from shared.forest.tree import Forest
from shared.kube.errors import ApiError
from webhook.context import Context
from webhook.review import Denial, Request

# In an older namespace, a HierarchyConfiguration without settings is somebody's choice rather than a stand-in.
_LONGEST_RESTORE = timedelta(days=1)
_STAND_IN_POLLS, _POLL_SECONDS = 20, 0.1


def already_exists(message: str) -> Denial:
    """Velero takes this reason as a warning, and any other as a failed restore."""
    return Denial(HTTPStatus.CONFLICT, message, reason="AlreadyExists")


def is_restored(request: Request) -> bool:
    """Say whether a new object comes from Velero or from an export. Anyone can claim that, so it grants nothing."""
    if request.old or not request.new:
        return False
    return keys.VELERO_RESTORE in (request.metadata.get("labels") or {}) or bool(request.new.get("status"))


async def decline_copy(context: Context, request: Request, kind: Kind, origin: str, subject: str) -> None:
    """Turn a restored copy away gently. One that is neither due nor the caller's to make is left to be refused."""
    from_own_source = is_dns_label(origin) and await context.administers(request.user_info, origin)
    if from_own_source or await _is_due(context, request, kind):
        raise already_exists(
            f"{subject} was not stored: label {quote(keys.INHERITED_FROM)} marks it as a copy, and Hedgerow makes "
            "those from their sources; restore the source, or leave that label off an object of your own"
        )


async def _is_due(context: Context, request: Request, kind: Kind) -> bool:
    survey = context.survey()
    await asyncio.gather(survey.read(request.namespace), survey.read_rules())
    if not survey.forest.exists(request.namespace):
        return False
    destination = Destination.of(survey.forest, survey.forest.lineage(request.namespace))
    sources = await survey.read_sources(kind, destination.ancestors, request.name)
    await survey.read_secret_types(sources, [(holder, request.name) for holder in sources.holders(request.name)])
    return sources.winner(destination, request.name) is not None


async def await_stand_in(context: Context, name: str) -> None:
    """Let the controller store a HierarchyConfiguration that it is about to, or it could win after this review."""
    survey = context.survey()
    await survey.read_children(name)
    forest = survey.forest
    if name in forest.hierarchies or forest.lacks_hierarchy(name) or not (forest.owner(name) or forest.is_parent(name)):
        return
    for _ in range(_STAND_IN_POLLS):
        if await context.client.find(HIERARCHIES, keys.HIERARCHY_NAME, name, metadata_only=True):
            return
        await asyncio.sleep(_POLL_SECONDS)


async def require_stand_in(context: Context, request: Request, forest: Forest) -> None:
    """Go on with a restored HierarchyConfiguration only if the stored one is a blank that it may replace.

    The controller makes one as soon as a namespace has a parent or a child, and a restore overwrites nothing.
    """
    name = request.namespace
    stored, created = forest.hierarchies[name], datetime.fromisoformat(forest.namespaces[name].created)
    has_settings = stored.allows_cascade or (not forest.owner(name) and (stored.parent or any(stored.declared)))
    is_recent = datetime.now(UTC) - created < _LONGEST_RESTORE
    if has_settings or stored.terminating or not is_recent or not await context.administers(request.user_info, name):
        raise already_exists(f"the {HIERARCHIES.kind} of {quote(name)} already exists, and was left as it is")


async def fill_stand_in(context: Context, request: Request, forest: Forest, spec: Json) -> None:
    """Store the settings of a restored HierarchyConfiguration that has passed every check."""
    name = request.namespace
    stored = forest.hierarchies[name]
    while not request.dry_run:
        item = await context.client.get(HIERARCHIES, keys.HIERARCHY_NAME, name)
        live = Hierarchy.read(item)
        if (live.uid, live.parent, live.allows_cascade) != (stored.uid, stored.parent, stored.allows_cascade):
            raise already_exists(f"the {HIERARCHIES.kind} of {quote(name)} has just been set, and was left as it is")
        try:
            # A move is reserved for one version, and the controller may have written another since.
            if (parent := spec.get("parent")) and parent != live.parent:
                await context.reservations.reserve(
                    Intent(name, parent, HIERARCHIES.plural, f"{live.uid}/{live.version}")
                )
                context.recent.note_move(name, parent)
            patch = {"metadata": {"resourceVersion": live.version}, "spec": spec}
            await context.client.patch(HIERARCHIES, keys.HIERARCHY_NAME, name, patch)
            break
        except ApiError as error:
            if not error.stale:
                raise
    raise already_exists(f"the {HIERARCHIES.kind} of {quote(name)} already exists, and has taken these settings")
