"""Clients who keep trying through the faults."""

import time

import httpx

from tests.support.api import Refused
from tests.support.waiting import eventually

PATIENCE_SECONDS = 240


def insist(request):
    """Repeat a request until it is stored."""
    deadline, may_have_landed = time.monotonic() + PATIENCE_SECONDS, False
    while True:
        try:
            return request()
        except Refused as error:
            # A namespace that is not found is one that the controller has yet to create.
            is_gone = error.reason == "NotFound" and not error.message.startswith("namespaces ")
            if may_have_landed and (is_gone or error.reason == "AlreadyExists"):
                return None
            may_have_landed |= error.code >= 500 and "webhook" not in error.message
            failure = error
        except httpx.TransportError as error:
            may_have_landed, failure = True, error
        assert time.monotonic() < deadline, failure
        time.sleep(0.1)


def await_that(check):
    """Like `eventually`, but through a restart of the API server too."""
    return insist(lambda: eventually(check, timeout=PATIENCE_SECONDS))


def attempt(request):
    """Send a request once, and say whether it is known to be stored."""
    try:
        request()
    except (Refused, httpx.TransportError):
        return False
    return True
