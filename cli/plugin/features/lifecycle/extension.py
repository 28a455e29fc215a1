"""`extend`: asks for a later end on the anchor, and waits until the controller has recorded it."""

import asyncio
import math

import click

from cli.plugin.render.terminal import say
from cli.plugin.runtime.session import Session, attempting, find_if_allowed
from shared.api import keys
from shared.api.lifetimes import Lifetime, spell_span, spell_time, time_in
from shared.api.names import quote
from shared.api.resource import ANCHORS, NAMESPACES, Json
from shared.kube.clock import clock

_POLL_SECONDS = 0.1


async def extend(session: Session, child: str, *, more: int, ttl: int, timeout: float) -> None:
    client, parent = session
    with attempting(refused := f"extend {quote(child)}"):
        metadata = (await find_if_allowed(client, NAMESPACES, child) or {"metadata": {}})["metadata"]
        annotations = metadata.get("annotations") or {}
        parent = annotations.get(keys.SUBNAMESPACE_OF, parent)
        if top := (metadata.get("labels") or {}).get(keys.SET_ASIDE):
            raise click.ClickException(f"cannot {refused}: it is set aside; use `kubectl hns restore {top}`")
        shown = _shown(await client.get(ANCHORS, child, parent))
        lifetime = Lifetime.read(annotations, metadata.get("creationTimestamp", ""))
        if not (end := lifetime.expires if lifetime else shown):
            advice = f"to give it a lifetime, annotate its anchor with {keys.TTL}"
            raise click.ClickException(f"cannot {refused}: it does not expire; {advice}")
        if not (more or ttl or lifetime):
            raise click.ClickException(f"cannot {refused}: you may not read its lifetime; give a duration")
        now = math.ceil(clock.now())
        until = max(end, now) + more if more else now + (ttl or (lifetime.ttl if lifetime else 0))
        if until > end:
            asking = {"metadata": {"annotations": {keys.EXTEND_UNTIL: spell_time(until)}}}
            await client.patch(ANCHORS, child, parent, asking)
            try:
                async with asyncio.timeout(timeout or None):
                    while _shown(await client.get(ANCHORS, child, parent)) < until:  # noqa: ASYNC110
                        await asyncio.sleep(_POLL_SECONDS)
            except TimeoutError:
                raise click.ClickException(
                    f"the extension of {quote(child)} is stored, but its anchor does not show it after {timeout:g}s; "
                    f"see `kubectl describe subns {child} -n {parent}`, and check that Hedgerow is running"
                ) from None
    verb, end = "now" if until > end else "already", max(until, end)
    say(f"Subnamespace {quote(child)} {verb} expires at {spell_time(end)}, in {spell_span(end - now, 2)}")


def _shown(anchor: Json) -> int:
    try:
        return time_in((anchor.get("status") or {}).get("expiresAt") or "")
    except ValueError:
        return 0
