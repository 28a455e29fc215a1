"""What Hedgerow's checks made of recent requests. The API server tells no webhook of another's verdict."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from itertools import product

from shared.admission.spec import Options
from shared.api.resource import Resource
from shared.forest.copies.content import digest
from shared.forest.scope import Scope
from webhook.runtime import Approval, Context, Denial, Request
from webhook.runtime.context import Route

Handler = Callable[[Context, Request], Awaitable[Approval | None]]
Validators = Mapping[tuple[str, str], Handler]  # By resource and operation.

_REMEMBERED = 1024
_RECENT_SECONDS = 1  # The API server makes both calls at once, so an older verdict is that of another request.


class Verdict:
    def __init__(self) -> None:
        self.is_approved = False
        self.reached = asyncio.Event()
        self.at = 0.0


class Verdicts:
    """Any Pod can have a request checked, so a verdict may only spare work. It never removes a note."""

    def __init__(self) -> None:
        self._by_request: OrderedDict[bytes, Verdict] = OrderedDict()

    def find(self, request: Request) -> Verdict | None:
        """Give the verdict that this replica has reached, or is working on."""
        found = self._by_request.get(_key(request))
        is_old = found and found.reached.is_set() and time.monotonic() - found.at > _RECENT_SECONDS
        return None if is_old else found

    def begin(self, request: Request) -> Verdict:
        self._by_request[key := _key(request)] = verdict = Verdict()
        self._by_request.move_to_end(key)
        if len(self._by_request) > _REMEMBERED:
            self._by_request.popitem(last=False)
        return verdict


def _key(request: Request) -> bytes:
    old = request.old["metadata"] if request.old else {}
    replaced = old.get("uid"), old.get("resourceVersion")
    return digest({"user": request.user_info.model_dump(), "old": replaced, "new": request.new})


def validators_of(kinds: Iterable[Resource], routes: Sequence[Route]) -> Validators:
    """The first route for a kind is its own. Later ones are only for some of its objects."""
    names, found = {(kind.group, kind.plural): kind.name for kind in kinds}, dict[tuple[str, str], Handler]()
    for route in (each for each in routes if not each.spec.is_mutating):
        for rule in (rule for webhook in route.spec.webhooks(Options(Scope(), "Fail")) for rule in webhook.rules):
            for group, plural, operation in product(rule["apiGroups"], rule["resources"], rule["operations"]):
                if name := names.get((group, plural)):
                    found.setdefault((name, operation), route.handle)
    return found


def sharing_verdicts(routes: Iterable[Route], validators: Validators) -> tuple[Route, ...]:
    checks = set(validators.values())
    return tuple(
        route._replace(handle=partial(_check, route.handle)) if route.handle in checks else route for route in routes
    )


async def _check(handle: Handler, context: Context, request: Request) -> Approval | None:
    if request.dry_run or not request.old:
        return await handle(context, request)
    verdict = context.singleton(Verdicts).begin(request)
    try:
        approval = await handle(context, request)
        verdict.is_approved = True
        return approval
    finally:
        verdict.at = time.monotonic()
        verdict.reached.set()


async def is_refused(check: Handler, context: Context, request: Request, seconds: float) -> bool:
    """Run a check as a dry run."""
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await check(context, request.model_copy(update={"dry_run": True}))
    except Denial as denial:
        return bool(denial.status["code"] < HTTPStatus.TOO_MANY_REQUESTS)
    return False
