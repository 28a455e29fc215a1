"""Free ports on the loopback interface."""

import random
import socket
import sys

LOOPBACK = "127.0.0.1"

# Below the ranges that systems use for outgoing connections, so that a port stays free while its server restarts.
_CANDIDATES = range(20000, 30000)
_claims: dict[int, socket.socket] = {}


def is_free(port: int) -> bool:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        return False
    return True


def free_port() -> int:
    """Find a port that nobody listens on, and that no running Hedgerow has been given."""
    # The system's generator, so that processes which seed `random` alike still differ.
    # The claim comes first, since the probe listens for a moment, and could get in the way of the port's owner.
    while not (_claim(port := random.SystemRandom().choice(_CANDIDATES)) and is_free(port)):
        pass
    return port


def _claim(port: int) -> bool:
    """A port is bound only seconds after it is chosen. Meanwhile, and until we exit, an abstract socket marks it."""
    if port in _claims:
        return False
    mark = socket.socket(socket.AF_UNIX)
    try:
        if sys.platform == "linux":
            mark.bind(f"\0hedgerow-port-{port}")
    except OSError:
        mark.close()
        return False
    _claims[port] = mark
    return True
