"""`move`, `adopt` and `release`: observe, plan, check, and then take the steps."""

import asyncio
from collections.abc import Awaitable, Callable

import click

from cli.plugin.hierarchy.anchors import readiness
from cli.plugin.hierarchy.move_plan import Action, Situation, Step, plan_adoption, plan_move, plan_release, requesting
from cli.plugin.hierarchy.settings import update
from cli.plugin.render.terminal import say, warn
from cli.plugin.runtime.session import Session, attempting, find_if_allowed
from shared.api.keys import HIERARCHY_NAME
from shared.api.names import is_dns_label, quote
from shared.api.resource import ANCHORS, HIERARCHIES, NAMESPACES, Json
from shared.forest.records import Anchor, Namespace
from shared.kube.client import Client
from shared.kube.errors import ApiError

_POLL_SECONDS = 0.1
_WORDING = {  # What a step tries, and what it has done.
    Action.CLAIM: ("write the anchor for {name} in {parent}", "Wrote the anchor for {name} in {parent}"),
    Action.RELEASE: ("release {name} from {parent}", "Made {name} a full child of {parent}"),
    Action.DROP_ANCHOR: ("delete the old anchor in {parent}", "Deleted the old anchor in {parent}"),
    Action.SET_PARENT: ("set the parent of {name} to {parent}", "Set the parent of {name} to {parent}"),
    Action.AWAIT_ADOPTION: ("have {parent} adopt {name}", "{name} is a subnamespace of {parent}, and is ready"),
}


async def travel(session: Session, verb: str, name: str, parent: str, *, timeout: float, quiet: bool = False) -> None:
    tell = (lambda _: None) if quiet else say
    situation, steps = await plan(session.client, verb, name, parent)
    await check(session.client, situation, steps)
    for number, step in enumerate(steps):
        trying, done = _word(situation, step)
        try:
            with attempting(trying):
                await _take(session.client, situation, step, trying, timeout)
        except click.ClickException:
            if number:
                warn(f"{quote(name)} is intact. Run the same command again to finish.")
            raise
        tell(done)
    if not steps and verb == "move":
        tell(f"The parent of {quote(name)} is already {quote(parent)}")
    elif not steps:
        tell(f"{quote(name)} is already a full namespace")


async def plan(client: Client, verb: str, name: str, parent: str) -> tuple[Situation, list[Step]]:
    situation = await _observe(client, name, parent)
    if verb == "release":
        return situation, plan_release(situation)
    return situation, plan_move(situation, parent) if verb == "move" else _adoption(situation, parent)


def _adoption(situation: Situation, parent: str) -> list[Step]:
    name = situation.namespace.name
    if not (parent := parent or situation.parent):
        raise click.ClickException(f"cannot adopt {quote(name)}: it has no parent; name one with --parent")
    if (owner := situation.namespace.owner) not in ("", parent):
        raise click.ClickException(
            f"cannot adopt {quote(name)}: it is a subnamespace of {quote(owner)}; "
            f"use `kubectl hns move {name} --parent {parent}`"
        )
    return plan_adoption(situation, parent)


async def _observe(client: Client, name: str, parent: str) -> Situation:
    for text in filter(None, (name, parent)):
        if not is_dns_label(text):
            advice = "one has up to 63 lower-case letters, digits and inner '-'"
            raise click.ClickException(f"{quote(text)} cannot be the name of a namespace: {advice}")
    with attempting(f"read namespace {quote(name)} and its hierarchy"):
        namespace = await _read_namespace(client, name)
        spec = (await client.find(HIERARCHIES, HIERARCHY_NAME, name) or {}).get("spec") or {}
        places = filter(is_dns_label, {Situation(namespace, spec, {}).parent, parent})
        # Moving a full namespace needs no access to anchors. Any other plan is refused when it is checked.
        anchors = {place: item for place in places if (item := await find_if_allowed(client, ANCHORS, name, place))}
    if namespace.terminating:
        raise click.ClickException(f"namespace {quote(name)} is being deleted, which cannot be undone")
    return Situation(namespace, spec, anchors)


async def check(client: Client, situation: Situation, steps: list[Step]) -> None:
    """Ask admission about each request without storing it, so that a refusal leaves nothing half done."""
    for step in steps:
        if step.action in (Action.CLAIM, Action.RELEASE):
            with attempting(_word(situation, step)[0]):
                await _request(client, situation, step, dry_run=True)


def _word(situation: Situation, step: Step) -> list[str]:
    names = {"name": quote(situation.namespace.name), "parent": quote(step.parent)}
    return [text.format(**names) for text in _WORDING[step.action]]


async def _take(client: Client, situation: Situation, step: Step, trying: str, timeout: float) -> None:
    name, parent = situation.namespace.name, step.parent

    async def is_released() -> bool:
        return (await _read_namespace(client, name)).owner != parent

    async def is_adopted() -> bool:
        item = await client.get(ANCHORS, name, parent)
        return not Anchor.read(item).adopts and readiness(item).ready

    async def wait(until: Callable[[], Awaitable[bool]]) -> None:
        try:
            async with asyncio.timeout(timeout or None):
                while not await until():  # noqa: ASYNC110
                    await asyncio.sleep(_POLL_SECONDS)
        except TimeoutError:
            state = readiness(await client.find(ANCHORS, name, parent))
            why = "check that Hedgerow's controller is running" if state.ready else state.message
            raise click.ClickException(f"cannot {trying} within {timeout:g}s: {why}") from None

    match step.action:
        case Action.CLAIM:
            await _request(client, situation, step)
        case Action.RELEASE:
            await _request(client, situation, step)
            await wait(is_released)
        case Action.DROP_ANCHOR:
            await wait(lambda: _drop_anchor(client, name, parent))
        case Action.SET_PARENT:
            await update(client, name, parent=parent, cascade=None)
        case Action.AWAIT_ADOPTION:
            await wait(is_adopted)


async def _request(client: Client, situation: Situation, step: Step, *, dry_run: bool = False) -> None:
    async def write() -> bool:
        stored = await client.find(ANCHORS, situation.namespace.name, step.parent)
        if stored and Anchor.read(stored).terminating:
            raise click.ClickException(f"the anchor in {quote(step.parent)} is being deleted; wait until it is gone")
        body = requesting(situation, step, stored)
        return await _unless_outrun((client.replace if stored else client.create)(ANCHORS, body, dry_run=dry_run))

    while not await write():  # noqa: ASYNC110
        await asyncio.sleep(_POLL_SECONDS)


async def _drop_anchor(client: Client, name: str, parent: str) -> bool:
    """Delete the anchor, unless it has adopted the namespace again, and say whether it is gone."""
    if not (item := await client.find(ANCHORS, name, parent)):
        return True
    if not (anchor := Anchor.read(item)).terminating:
        if not anchor.releases or (await _read_namespace(client, name)).owner == parent:
            raise click.ClickException(f"somebody has had {quote(parent)} adopt {quote(name)} again in the meantime")
        await _unless_outrun(client.delete(ANCHORS, name, parent, uid=anchor.uid, version=anchor.version))
    return False


async def _unless_outrun(write: Awaitable[Json]) -> bool:
    """The controller writes an anchor's status through the same endpoint, so a lost race is routine."""
    try:
        await write
    except ApiError as error:
        if not error.stale or error.reason == "NotFound":
            raise
        return False
    return True


async def _read_namespace(client: Client, name: str) -> Namespace:
    return Namespace.read(await client.get(NAMESPACES, name, metadata_only=True))
