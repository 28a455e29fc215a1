"""What a new namespace still lacks. Its limits come first, then its content, and only then does anybody get access."""

from collections import defaultdict
from collections.abc import Callable
from enum import Enum, auto

from shared.api.resource import ROLE_BINDINGS
from shared.feed import Feed
from shared.forest.copies.opening import Lack, is_open, lacking_limits
from shared.forest.copies.sources import LIMITING_KINDS, Destination
from shared.forest.hierarchy.anchors import Pending
from shared.kube.runtime.signals import Signal


class Gate(Enum):
    LIMITS = auto()  # Copies and first bindings wait for these.
    CONTENT = auto()
    ACCESS = auto()


class Gates:
    """A reconciler adds a check to a gate, and emits a signal when the answer may have changed."""

    def __init__(self, feed: Feed) -> None:
        self.limits_changed = Signal[str]()
        self.progressed = Signal[str]()  # The namespace may have got some of its content or access, or failed to.
        self.opened = Signal[str]()  # Its first bindings, which were kept out, may now be written.
        self.kept_out: dict[str, Lack | None] = {}  # With the restricting copy that is awaited, if it is a copy.
        self._tracked = feed.kinds.tracked
        self._feed = feed
        self._checks: dict[Gate, list[Callable[[str], Pending | None]]] = defaultdict(list)

    def add(self, gate: Gate, check: Callable[[str], Pending | None]) -> None:
        self._checks[gate].append(check)

    def lacks(self, namespace: str, *gates: Gate) -> Pending | None:
        found = [pending for gate in gates for check in self._checks[gate] if (pending := check(namespace))]
        if not found:
            return None
        reason = next((each for each in found if each.failures), found[0]).reason
        return Pending(any(each.working for each in found), [text for each in found for text in each.failures], reason)

    def keeps_out(self, destination: Destination) -> bool:
        """Say whether a new binding has to wait. If so, `opened` is emitted once a later call finds otherwise."""
        name, bindings = destination.name, self._tracked.get(ROLE_BINDINGS.name)
        if bindings and not is_open(bindings.objects, destination):
            lacks = lacking_limits((k.objects for k in self._tracked.values() if k.loaded), destination)
            lack = next((each for each in lacks if not self._is_displaced(name, each)), None)
            if lack or self._has_unlisted_limits() or self.lacks(name, Gate.LIMITS):
                self.kept_out[name] = lack
                return True
        if name in self.kept_out:
            del self.kept_out[name]
            self.opened.emit(name)
        return False

    def _is_displaced(self, namespace: str, lack: Lack) -> bool:
        """A copy never arrives where a claimant has its name."""
        return bool(self._feed.policies.claims.first(self._feed.forest, lack.resource, namespace, lack.name))

    def _has_unlisted_limits(self) -> bool:
        kinds = filter(None, map(self._tracked.get, LIMITING_KINDS))
        return any(kind.sources.mode.propagates and not kind.loaded for kind in kinds)
