"""Answers each verb on one Namespace as the API server would."""

import random

from aiohttp import web

from cli.plugin.features.proxy import edits
from cli.plugin.features.proxy.edits import Changes, Wanted
from cli.plugin.features.proxy.messages import APPLY, Form, read_body, respond, warn_caller
from cli.plugin.features.proxy.namespaces import Found, Namespaces
from cli.plugin.features.proxy.relay import Relay
from cli.plugin.hierarchy.anchors import new_anchor
from resourcelist.options import refusal
from shared.api.models import Model
from shared.api.names import quote, quote_all
from shared.api.policies import parse
from shared.api.resource import Json
from shared.kube.errors import ApiError
from shared.kube.runtime.events import timestamp

_ATTEMPTS = 10
_LETTERS = "bcdfghjklmnpqrstvwxz2456789"  # Kubernetes' own for generated names, which spell no words.


class _DeleteOptions(Model):
    dry_run: list[str] | None = None
    preconditions: dict[str, str | None] | None = None


class _RaceError(Exception):
    pass


def _view(request: web.Request, found: Found) -> Json:
    # Terraform plans to remove each key that its configuration lacks, so it is not shown inherited ones.
    return edits.view(*found, only_stated="Terraform/" in request.headers.get("User-Agent", ""))


def _answer(request: web.Request, found: Found, code: int = 200) -> web.Response:
    return respond(Form.read(request).one(_view(request, found)), code)


def _is_dry(request: web.Request, *more: object) -> bool:
    given = [*request.query.getall("dryRun", ()), *more]
    if any(each != "All" for each in given):
        raise refusal(400, "BadRequest", 'dryRun: the only value is "All"')
    return bool(given)


def _check(request: web.Request, wanted: Wanted, name: str, stored: Wanted | None = None) -> None:
    """Refuse what would otherwise be dropped in silence."""
    if wanted.unknown and (validation := request.query.get("fieldValidation")) != "Ignore":
        if validation == "Strict":
            raise refusal(400, "BadRequest", f"strict decoding error: unknown field {quote_all(wanted.unknown)}")
        warn_caller(f"unknown field {quote_all(wanted.unknown)}")
    for path, given in wanted.rest.items():
        if given != (stored.rest[path] if stored else []) and (given or request.content_type != APPLY):
            why = "through the proxy, only labels and annotations can be set"
            raise refusal(403, "Forbidden", f"cannot set {path} of namespace {quote(name)}: {why}")


def _check_preconditions(found: Found, uid: object, version: object) -> None:
    metadata = found.namespace["metadata"]
    for key, given in (("uid", uid), ("resourceVersion", version)):
        if given and given != metadata.get(key, given):
            why = "the object has been modified; please apply your changes to the latest version and try again"
            subject = f"namespaces {quote(metadata['name'])}"
            raise refusal(409, "Conflict", f"Operation cannot be fulfilled on {subject}: {why}")


class Verbs:
    def __init__(self, namespaces: Namespaces, relay: Relay) -> None:
        self._namespaces = namespaces
        self._relay = relay

    async def get(self, request: web.Request, name: str) -> web.StreamResponse:
        return _answer(request, await self._namespaces.find(name))

    async def create(self, request: web.Request) -> web.StreamResponse:
        wanted = Wanted.read(await read_body(request, "Namespace"))
        if name := wanted.metadata.name:
            return await self._create(request, wanted, name)
        if not (start := wanted.metadata.generate_name):
            raise refusal(422, "Invalid", "this Namespace is invalid: metadata.name or generateName is required")
        for _ in range(_ATTEMPTS):
            try:
                return await self._create(request, wanted, start[:58] + "".join(random.choices(_LETTERS, k=5)))
            except ApiError as error:
                if error.reason != "AlreadyExists":
                    raise
        raise refusal(409, "AlreadyExists", f"found no free name that starts with {quote(start)}; try again")

    async def _create(self, request: web.Request, wanted: Wanted, name: str, manager: str = "") -> web.Response:
        _check(request, wanted, name)
        anchor = edits.edited(new_anchor(name, self._namespaces.parent), dict(wanted.pairs), manager, wanted.pairs)
        return _answer(request, await self._namespaces.create(anchor, dry_run=_is_dry(request)), 201)

    async def update(self, request: web.Request, name: str) -> web.StreamResponse:
        """The controller writes anchors too, so a lost race is routine, and is decided again."""
        body = await read_body(request, "Namespace")
        for _ in range(_ATTEMPTS):
            try:
                return await self._update(request, name, body)
            except _RaceError:
                continue
        raise refusal(409, "Conflict", f"something else keeps changing the anchor of {quote(name)}; try again")

    async def _update(self, request: web.Request, name: str, body: object) -> web.StreamResponse:
        applies, manager = request.method == "PATCH" and request.content_type == APPLY, ""
        if applies and not (manager := request.query.get("fieldManager", "")):
            raise refusal(400, "BadRequest", "fieldManager is required for an apply patch")
        try:
            found = await self._namespaces.find(name)
        except ApiError as error:
            if error.code != 404 or not applies:
                raise
            return await self._apply_new(request, _named(Wanted.read(body), name), name, manager)
        if applies and found.anchor and "deletionTimestamp" in found.anchor["metadata"]:
            return await self._apply_new(request, _named(Wanted.read(body), name), name, manager)

        current = Wanted.read(shown := _view(request, found))
        is_whole = applies or request.method == "PUT"
        wanted = _named(Wanted.read(body if is_whole else edits.patched(shown, request.content_type, body)), name)
        _check_preconditions(found, wanted.metadata.uid, wanted.metadata.resource_version)
        anchor = found.anchor or new_anchor(name, "")
        if applies:
            force = request.query.get("force", "false").lower() not in ("false", "0")
            changes = edits.applied(current, wanted, anchor, manager, force=force)
        else:
            changes = edits.difference(current, wanted, anchor, replaces=is_whole)
        is_idle = all(edits.is_noted(name, *change) for change in changes.items())
        if not found.anchor:
            async with self._relay.ask(request) as answer:
                if not (answer.status == 403 and is_idle and not any(wanted.rest.values())):
                    return await self._relay.deliver(request, answer)
            return _answer(request, found)
        _check(request, wanted, name, current)
        changed = edits.edited(anchor, changes, manager, wanted.pairs)
        return _answer(request, await self._store(request, found, changed, changes, is_idle=is_idle))

    async def _apply_new(self, request: web.Request, wanted: Wanted, name: str, manager: str) -> web.Response:
        try:
            return await self._create(request, wanted, name, manager)
        except ApiError as error:
            if error.reason == "AlreadyExists" and not _is_dry(request) and "being deleted" not in error.message:
                raise _RaceError from None
            raise

    async def _store(self, request: web.Request, found: Found, anchor: Json, changes: Changes, is_idle: bool) -> Found:
        if anchor == found.anchor:
            return found
        try:
            stored = await self._namespaces.update(found, anchor, changes, dry_run=_is_dry(request))
        except ApiError as error:
            if error.stale:
                raise _RaceError from None
            # Helm 4 applies the Namespace on every install, also for someone who may only deploy into it.
            if error.code == 403 and is_idle:
                return found
            raise
        if not _is_dry(request):
            return stored
        pairs = Wanted.read(found.namespace).pairs | changes
        kept = {key: value for key, value in pairs.items() if value is not None}
        return stored._replace(namespace=edits.with_pairs(found.namespace, kept))

    async def delete(self, request: web.Request, name: str) -> web.StreamResponse:
        body = await read_body(request, "DeleteOptions") if await request.read() else {}
        options, _ = parse(_DeleteOptions, body, "")
        if not options:
            raise refusal(400, "BadRequest", "cannot read the body as DeleteOptions")
        dry_run, preconditions = _is_dry(request, *options.dry_run or ()), options.preconditions or {}
        namespace, anchor = found = await self._namespaces.find(name, unready=True)
        if not anchor:
            return await self._relay.forward(request)
        _check_preconditions(found, preconditions.get("uid"), preconditions.get("resourceVersion"))
        await self._namespaces.delete(namespace, anchor, dry_run=dry_run)
        going = {"deletionTimestamp": timestamp()}
        return _answer(request, Found(namespace, anchor | {"metadata": going | anchor["metadata"]}))


def _named(wanted: Wanted, name: str) -> Wanted:
    if wanted.metadata.name != name:
        given = quote(wanted.metadata.name or "")
        raise refusal(400, "BadRequest", f"the name of the object ({given}) does not match the URL's ({quote(name)})")
    return wanted
