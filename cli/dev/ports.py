"""Free ports on the loopback interface."""

import random
import socket

LOOPBACK = "127.0.0.1"

# Below the ranges that systems use for outgoing connections, so that a port stays free while its server restarts.
_CANDIDATES = range(20000, 30000)
_given: set[int] = set()


def is_free(port: int) -> bool:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        return False
    return True


def free_port() -> int:
    """Find a port that nobody listens on, and that this process has not been given before."""
    # The system's generator, so that processes which seed `random` alike still differ.
    while (port := random.SystemRandom().choice(_CANDIDATES)) in _given or not is_free(port):
        pass
    _given.add(port)
    return port
