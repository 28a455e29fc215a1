"""Says when a stored deadline has really passed, although any one clock may jump."""

import time
from typing import NamedTuple

from shared.kube.clock import clock

_SKEW_SECONDS = 5
_LONGEST_GRACE = 3600


class _Seen(NamedTuple):
    deadline: tuple[str, int]
    due: float  # On the monotonic clock.


class Deadlines:
    """A deadline has passed once the API server, this machine and the time that has really gone by all say so."""

    def __init__(self) -> None:
        self._seen: dict[str, _Seen] = {}

    def __len__(self) -> int:
        return len(self._seen)

    def left(self, name: str, uid: str, at: int, span: int) -> float:
        """Give the seconds to wait for a deadline that ends a period of `span`."""
        by_server, seen = at - clock.now(), self._seen.get(name)
        if not seen or seen.deadline != (uid, at):
            # One that is already past may come from a restore of etcd that lost its extension, so it gets a grace.
            wait = by_server if by_server > 0 else min(-by_server, span, _LONGEST_GRACE)
            seen = self._seen[name] = _Seen((uid, at), time.monotonic() + wait)
        return max(by_server, at - time.time() - _SKEW_SECONDS, seen.due - time.monotonic())

    def forget(self, name: str) -> None:
        self._seen.pop(name, None)
