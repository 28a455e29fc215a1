"""One command's connection to the cluster, and the wording of its failures."""

import asyncio
import copy
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import click

from cli.plugin.render.terminal import warn
from shared.api.names import quote
from shared.api.resource import NAMESPACES, Json, Resource
from shared.kube.auth.connection import connect
from shared.kube.auth.kubeconfig import Overrides
from shared.kube.client import Client
from shared.kube.errors import ApiError, KubeError

FOREVER = 365 * 24 * 3600
NOT_INSTALLED = "the cluster does not serve the hnc.x-k8s.io resources; check that Hedgerow is installed there"
_EDIT_ATTEMPTS = 20
S = TypeVar("S")
T = TypeVar("T")


class Session(NamedTuple):
    client: Client
    namespace: str


def run_in_session(action: Callable[[Session], Awaitable[None]], flags: dict[str, Any], *, quiet: bool = False) -> None:
    kubeconfig, timeout = flags.pop("kubeconfig", ""), flags.pop("request_timeout")

    async def run() -> None:
        with attempting("connect"):
            path = Path(kubeconfig) if kubeconfig else None
            connection = await connect(path, Overrides(**flags), prefer_in_cluster=False)
        # The retries are only those that a busy server asks for, with 429.
        on_warning = None if quiet else _pass_on
        async with Client(connection, timeout=timeout or FOREVER, retries=3, on_warning=on_warning) as client:
            await action(Session(client, connection.namespace))

    asyncio.run(run())


@cache  # Each is said once, however many replies carry it.
def _pass_on(warning: str) -> None:
    warn(f"Warning: {warning}")


@contextmanager
def attempting(what: str) -> Iterator[None]:
    """Report a failure inside as `cannot <what>`, with the server's reason."""
    try:
        yield
    except KubeError as error:
        reason = f" ({error.reason})" if isinstance(error, ApiError) and error.reason else ""
        cause = NOT_INSTALLED if _is_unserved(error) else str(error)
        raise click.ClickException(f"cannot {what}{reason}: {cause}") from error


def _is_unserved(error: KubeError) -> bool:
    """Tell a missing kind from a missing object. Only the second is named in the answer."""
    return isinstance(error, ApiError) and error.code == 404 and '"' not in error.message


async def for_each(call: Callable[[S], Awaitable[T]], items: Iterable[S], at_once: int = 16) -> list[T]:
    """Call for each item, a few at a time."""
    turns = asyncio.Semaphore(at_once)

    async def one(item: S) -> T:
        async with turns:
            return await call(item)

    return await asyncio.gather(*map(one, items))


async def or_refusal(call: Awaitable[T]) -> T | ApiError:
    try:
        return await call
    except ApiError as error:
        if error.code != 403:
            raise
        return error


async def if_allowed(call: Awaitable[T]) -> tuple[T | None, bool]:
    """Give a read's result, and whether the caller may make it."""
    result = await or_refusal(call)
    return (None, False) if isinstance(result, ApiError) else (result, True)


async def find_if_allowed(client: Client, resource: Resource, name: str, namespace: str = "") -> Json | None:
    """A tenant gets 403 in a namespace that does not exist, so forbidden and absent look the same."""
    return (await if_allowed(client.find(resource, name, namespace)))[0]


async def require_namespace(client: Client, name: str) -> Json:
    with attempting(f"read namespace {quote(name)}"):
        return await client.get(NAMESPACES, name, metadata_only=True)


async def edit(
    client: Client,
    resource: Resource,
    name: str,
    namespace: str,
    change: Callable[[Json], list[str]],
    *,
    dry_run: bool = False,
) -> list[str]:
    """Let `change` alter an object's spec in place, store the result if it differs, and give `change`'s report.

    An absent object starts empty. The controller writes status through the same endpoint, so a lost race is
    routine, and is decided again. A patch would avoid that, but tenants' roles may grant only `update`.
    """
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    blank = resource.type_meta | {"metadata": metadata}
    for _ in range(_EDIT_ATTEMPTS):
        stored = await client.find(resource, name, namespace)
        before = (stored or {}).get("spec") or {}
        spec = copy.deepcopy(before)
        report = change(spec)
        try:
            if spec != before:
                write = client.replace if stored else client.create
                await write(resource, (stored or blank) | {"spec": spec}, dry_run=dry_run)
        except ApiError as error:
            if not error.stale or (error.reason == "NotFound" and not stored):
                raise
        else:
            return report
    raise KubeError(f"something else changed it {_EDIT_ATTEMPTS} times in a row; try again")
