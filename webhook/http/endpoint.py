"""Serves the routes over HTTP. Every request, however malformed, gets a well-formed AdmissionReview back."""

import asyncio
import logging
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from http import HTTPStatus

import fastapi
from pydantic import ValidationError
from starlette.requests import ClientDisconnect

from shared.api import markers
from shared.api.resource import SECRETS
from shared.forest.copies.content import digest
from shared.kube.decoding import loads
from shared.kube.errors import KubeError
from shared.logs import withheld
from webhook.http.capacity import Capacity, Seat
from webhook.http.metrics import RouteMetrics
from webhook.runtime.context import Context, Route
from webhook.runtime.patience import Patience, patience
from webhook.runtime.proofs import is_dry_run
from webhook.runtime.review import Approval, Denial, Request, Review, reply
from webhook.runtime.shapes import check_shape
from webhook.runtime.shared_reads import arrived_at
from webhook.runtime.spelling import warn_of_keys

log = logging.getLogger(__name__)

LARGEST_REVIEW = 8 << 20
# Below the timeout of a webhook that fails closed, so that the user gets a reason. The others time out much sooner.
_DEADLINE_SECONDS = 9
_UID = re.compile(rb'"uid"\s*:\s*"([-\w]{1,64})"')


def build_app(routes: Iterable[Route], context: Context, own_users: frozenset[str]) -> fastapi.FastAPI:
    app = fastapi.FastAPI(title="Hedgerow admission", openapi_url=None, redirect_slashes=False)
    capacity = Capacity()

    async def admit(route: Route, metrics: RouteMetrics, call: fastapi.Request) -> fastapi.Response:
        started, body = time.monotonic(), bytearray()
        verdict: Approval | Denial
        with capacity.seat(call.client.host if call.client else "") as seat:
            try:
                await _read_body(call, body, seat)
                request = _decode(body, int(call.headers.get("content-length", 0)))
            except Denial as denial:
                uid, verdict = _salvage_uid(body, denial), denial
            except Exception as error:
                verdict = _report_bug(error, route, confidential=True)
                uid = _salvage_uid(body, verdict)
            else:
                uid = request.uid
                if secret := call.path_params.get("secret"):
                    request.sent_with(secret)
                patience.set(Patience.within(call.query_params.get("timeout", "")))
                verdict = Approval() if request.username in own_users else await _decide(route, context, request, seat)
        metrics.record(verdict, time.monotonic() - started)
        if isinstance(verdict, Denial):
            # These would keep this frame, and so the review, in memory until the next garbage collection.
            verdict.__traceback__ = verdict.__context__ = None
            verdict = Approval() if route.only_warns else verdict
        return fastapi.Response(reply(uid, verdict), media_type="application/json")

    for route in routes:
        # A plain Starlette route, which spares each call FastAPI's parsing of parameters.
        app.add_route(route.spec.path, partial(admit, route, RouteMetrics(route.spec.path)), methods=["POST"])
    return app


async def answer_probe(_context: Context, _request: Request) -> None:
    raise Denial.forbidden("this path only shows that Hedgerow answers")


async def _read_body(call: fastapi.Request, body: bytearray, seat: Seat) -> None:
    """Read a review, and stop as soon as it is known to be too large or over capacity."""
    announced = int(call.headers.get("content-length", 0))
    try:
        async with asyncio.timeout(_DEADLINE_SECONDS):
            async for chunk in call.stream():
                body += chunk
                if body and max(announced, len(body)) > LARGEST_REVIEW:
                    break
                seat.take(chunk)
    except ClientDisconnect:
        body.clear()
    except TimeoutError:
        raise Denial(HTTPStatus.SERVICE_UNAVAILABLE, "the review did not arrive in time; try again") from None


def _decode(body: bytearray, announced: int) -> Request:
    if max(announced, len(body)) > LARGEST_REVIEW:
        message = f"cannot review a request of more than {LARGEST_REVIEW >> 20} MiB; make the object smaller"
        raise Denial(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)
    try:
        return Review.model_validate(loads(body)).request
    except ValidationError as error:
        raise Denial.undecodable("AdmissionReview", error) from None
    except ValueError as error:
        raise Denial(HTTPStatus.BAD_REQUEST, f"cannot read the AdmissionReview as JSON: {error}") from None


def _salvage_uid(body: bytearray, denial: Denial) -> str:
    """Find the uid of a review that cannot be read. Without it, the API server would see a failed call."""
    with suppress(ValueError, LookupError, TypeError):
        worth_decoding = denial.status["code"] == HTTPStatus.BAD_REQUEST
        if worth_decoding and isinstance(uid := loads(body)["request"]["uid"], str):
            return uid
    found = _UID.search(body, 0, 4096)  # The API server writes it first.
    return found[1].decode() if found else ""


async def _decide(route: Route, context: Context, request: Request, seat: Seat) -> Approval | Denial:
    try:
        arrived_at.set(time.monotonic())
        is_dry_run.set(bool(request.dry_run))
        check_shape(route.shape, request)
        if _is_restored_marker(context, request):
            return Approval()
        if not route.spec.is_mutating:
            warn_of_keys(request)
        async with asyncio.timeout(_DEADLINE_SECONDS):
            await context.feed.loaded.wait()
            with seat.within(request.namespace and context.feed.forest.root(request.namespace)):
                return request.approve(await route.handle(context, request) or Approval())
    except Denial as denial:
        log.debug("refused %s by %s: %s", request.operation, request.username, denial)
        return denial
    except TimeoutError:
        why = "the API server is slow to answer" if context.feed.loaded.is_set() else "Hedgerow is still starting"
        return Denial(HTTPStatus.SERVICE_UNAVAILABLE, f"could not check this request in time, as {why}; try again")
    except KubeError as error:
        log.warning("could not check a request: %s", error)
        return Denial(HTTPStatus.INTERNAL_SERVER_ERROR, f"could not check this request: {error}; try again")
    except Exception as error:
        if isinstance(error, RecursionError) and not digest({"object": request.new, "oldObject": request.old}):
            return Denial(HTTPStatus.BAD_REQUEST, "cannot read the object, as it is nested too deeply; flatten it")
        # A failed call would be admitted wherever the webhook fails open.
        return _report_bug(error, route, confidential=request.resource.name == SECRETS.name)


def _is_restored_marker(context: Context, request: Request) -> bool:
    """An export can catch a marker, and applying it must not fail for that. The controller removes it after use."""
    kind = markers.KINDS.get(request.resource.name)
    if not (kind and kind.namespaced and request.new and markers.MARKS in request.annotations):
        return False
    is_in_place = (request.namespace, request.name) == (context.scope.home, markers.name_of(kind, context.scope.home))
    return is_in_place and context.scope.has_markers and not request.new.get("spec")


def _report_bug(error: Exception, route: Route, *, confidential: bool) -> Denial:
    """Log the traceback, and answer with an error that cannot be mistaken for an ordinary denial."""
    log.error("a rule failed unexpectedly, at %s", route.spec.path, exc_info=withheld(error) if confidential else error)
    return Denial(
        HTTPStatus.INTERNAL_SERVER_ERROR,
        "could not check this request, because of a bug in Hedgerow; an operator will find the traceback in its log",
    )
