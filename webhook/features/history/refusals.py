"""Withdraws the note of a request that Hedgerow refused, which could be taken for a later one like it.

Only a request that seems to have been refused is checked a second time, so one that is admitted pays once.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from shared.kube.errors import KubeError
from webhook.features.history.verdicts import Validators, Verdicts, is_refused
from webhook.runtime import Context, Request

log = logging.getLogger(__name__)

_STORING_SECONDS = 0.5  # Most requests that another replica admits are stored by then.
_GUESS_SECONDS = 1.0  # For a request that another replica may still be checking.
_CHECK_SECONDS = 9
_ANSWER_SECONDS = 1.2  # The API server waits two.
_MOST_UNATTENDED = 32  # Each holds a review that no longer counts towards the webhook's capacity.


class Refusals:
    def __init__(self, context: Context, validators: Validators) -> None:
        self._validators = validators
        self._context = context
        self._verdicts = context.singleton(Verdicts)
        self._tasks: set[asyncio.Task[None]] = set()

    async def follow(
        self, request: Request, is_unstored: Callable[[], Awaitable[bool]], withdraw: Callable[[], Awaitable[None]]
    ) -> None:
        """Return when the API server can have its answer. Waiting is free while it waits for this replica's check."""
        verdict = self._verdicts.find(request)
        if (request.resource.name, request.operation) not in self._validators or (verdict and verdict.is_approved):
            return
        is_crowded = len(self._tasks) >= _MOST_UNATTENDED
        task = asyncio.create_task(self._settle(request, is_unstored, withdraw, may_pause=not is_crowded))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        try:
            if verdict or is_crowded:
                await asyncio.wait([task], timeout=_ANSWER_SECONDS)
        finally:
            if is_crowded:
                task.cancel()

    async def _settle(
        self,
        request: Request,
        is_unstored: Callable[[], Awaitable[bool]],
        withdraw: Callable[[], Awaitable[None]],
        *,
        may_pause: bool,
    ) -> None:
        if not (verdict := self._verdicts.find(request)) and may_pause:
            await asyncio.sleep(_STORING_SECONDS)
            verdict = self._verdicts.find(request)
        if verdict:
            await verdict.reached.wait()
            if verdict.is_approved:
                return
        seconds = _CHECK_SECONDS if verdict else _GUESS_SECONDS
        check = self._validators[request.resource.name, request.operation]
        try:
            # Had it been stored meanwhile, that alone could be why the check refuses it.
            if await is_unstored() and await is_refused(check, self._context, request, seconds) and await is_unstored():
                await withdraw()
        except KubeError as error:
            log.debug("kept the note of a request that may have been refused: %s", error)
