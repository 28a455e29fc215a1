"""A tree whose subnamespaces expire and are set aside while the clocks jump."""

import itertools
import time

from tests.support.chaos.patience import attempt, await_that, insist
from tests.support.kinds import ANCHOR, HNC, NAMESPACE
from tests.support.lifecycle import SET_ASIDE, TTL, expires_at, set_lifecycle

_ROOT = "timed"
_UNDOABLE = "timed-undoable"
_LONG = "50m"  # Longer than a round, and shorter than a clock's longest jump.
_BRIEF_SECONDS = 4


class Deadlines:
    """Its names lack the test's prefix, so the reference does not see them. Each round has namespaces of its own."""

    def __init__(self, cluster):
        self._cluster = cluster
        self._rounds = itertools.count()
        self._earliest = {}  # When each brief lifetime may end.
        cluster.create(NAMESPACE, _ROOT)
        cluster.create(NAMESPACE, _UNDOABLE, annotations={f"{HNC}/parent": _ROOT})
        set_lifecycle(cluster, _UNDOABLE, undoFor=_LONG)

    def plant(self):
        """Make what is there before a backup: one that has long to live, one that is set aside, and one at hand."""
        self._round, self._uids = next(self._rounds), {}
        self._grow("lasting", _ROOT, _LONG)
        self._grow("binned", _UNDOABLE)
        self._grow("regretted", _UNDOABLE)
        self._end = await_that(lambda: expires_at(self._cluster, self._name("lasting"), _ROOT))
        insist(lambda: self._cluster.delete(ANCHOR, self._name("binned"), _UNDOABLE))
        await_that(lambda: not self._cluster.find(ANCHOR, self._name("binned"), _UNDOABLE))

    def work_until(self, done):
        """Restore, delete and let expire among the faults, and watch that nothing ends early."""
        insist(lambda: self._cluster.create(ANCHOR, self._name("binned"), _UNDOABLE))
        insist(lambda: self._cluster.delete(ANCHOR, self._name("regretted"), _UNDOABLE))
        for short, parent in (("fleeting", _ROOT), ("lapsed", _UNDOABLE)):
            name, earliest = self._name(short), time.time() + _BRIEF_SECONDS - 1  # Times are in whole seconds.
            self._anchor(name, parent, f"{_BRIEF_SECONDS}s")
            self._earliest[name, parent] = earliest
        while not done():
            attempt(self._check_none_is_early)
            time.sleep(0.2)

    def _check_none_is_early(self):
        for (name, parent), earliest in self._earliest.items():
            anchor = self._cluster.find(ANCHOR, name, parent)
            assert time.time() > earliest or (anchor and "deletionTimestamp" not in anchor["metadata"]), name

    def check(self):
        self._await(lasting="alive", binned="alive", regretted="set aside", fleeting="gone", lapsed="set aside")

    def check_restored(self):
        """What happened since the backup is undone, and no deadline has moved."""
        self._await(lasting="alive", binned="set aside", regretted="alive", fleeting="gone", lapsed="gone")

    def _await(self, **wanted):
        def check():
            assert {short: self._state(short) for short in wanted} == wanted
            assert expires_at(self._cluster, self._name("lasting"), _ROOT) == self._end
            return True

        await_that(check)

    def _state(self, short):
        found = self._cluster.find(NAMESPACE, self._name(short))
        if not found or "deletionTimestamp" in found["metadata"]:
            return "gone"
        if self._uids.get(short, found["metadata"]["uid"]) != found["metadata"]["uid"]:
            return "made again"
        return "set aside" if SET_ASIDE in found["metadata"]["labels"] else "alive"

    def _name(self, short):
        return f"{_ROOT}-{short}-{self._round}"

    def _anchor(self, name, parent, ttl):
        insist(lambda: self._cluster.create(ANCHOR, name, parent, annotations={TTL: ttl} if ttl else {}))

    def _grow(self, short, parent, ttl=None):
        self._anchor(name := self._name(short), parent, ttl)
        await_that(lambda: self._cluster.anchor_state(name, parent) == "Ok")
        self._uids[short] = self._cluster.get(NAMESPACE, name)["metadata"]["uid"]
