"""The API server calls the history's webhook at an address that only the webhook configuration holds."""

import asyncio
import hmac
import time

from shared.admission.features.history import WITNESS
from shared.admission.registration import secrets_in
from shared.api import keys
from shared.api.resource import VALIDATING_WEBHOOKS
from shared.kube.client import Client
from webhook.runtime import Request
from webhook.runtime.batcher import Batcher

_REREAD_SECONDS = 0.25
_TRUST_SECONDS = 60


class Secret:
    """The secret in the address. It is read again when a caller brings another, though never in quick succession.

    It is also read when it is old, or a replica that the API server does not call would trust a replaced one for ever.
    """

    def __init__(self, client: Client) -> None:
        self._client = client
        self._secret = b""
        self._read_at = self._trusted_until = 0.0
        self._readers = Batcher(self._read)

    async def is_known_to(self, request: Request) -> bool:
        return self._is(request.secret) or await self._readers.submit(request.secret)

    def _is(self, given: str) -> bool:
        is_recent = time.monotonic() < self._trusted_until
        return is_recent and bool(self._secret) and hmac.compare_digest(given.encode(errors="replace"), self._secret)

    async def _read(self, given: list[str]) -> list[bool]:
        if not all(map(self._is, given)):
            await asyncio.sleep(self._read_at + _REREAD_SECONDS - time.monotonic())
            self._read_at = time.monotonic()
            stored = await self._client.find(VALIDATING_WEBHOOKS, keys.VALIDATING_CONFIGURATION)
            self._secret = secrets_in(stored or {}).get(WITNESS, "").encode()
            self._trusted_until = time.monotonic() + _TRUST_SECONDS
        return list(map(self._is, given))
