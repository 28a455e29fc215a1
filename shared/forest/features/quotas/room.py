"""Shares out the bytes of a ledger, so that no row has to be evicted and no subtree can crowd out the others.

Each subtree must leave half as much free as it takes. So wherever one has taken all that it can, those beside it
still have room.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from itertools import takewhile

from pydantic import TypeAdapter

from shared.forest.features.quotas.model import Quotas
from shared.forest.features.quotas.tightenings import Tightening
from shared.forest.features.quotas.usage import Place, Row

# A ConfigMap holds 1 MiB.
ROWS_ROOM, NOTES_ROOM = 900_000, 64_000
# Every charge that asks rewrites the ledger. So settled rows leave a long one, and a crowded one takes no grants.
LONG, CROWDED = 32_000, 400_000
_KEPT_FOR_CHARGES = 100_000
_MOST_STAND_INS = 16
_ROW, _NOTE = TypeAdapter(tuple[Place, Row]), TypeAdapter(Tightening)


class _Shares:
    """The bytes that each subtree below a ledger's namespace takes."""

    def __init__(self, model: Quotas, top: str, sizes: Iterable[tuple[str, int]] = ()) -> None:
        self._model, self._top = model, top
        self.total = 0
        self.taken: Counter[str] = Counter()
        for namespace, size in sizes:
            self.add(namespace, size)

    def path(self, namespace: str) -> list[str]:
        return list(takewhile(lambda level: level != self._top, self._model.levels(namespace)))

    def add(self, namespace: str, size: int) -> None:
        self.total += size
        for level in self.path(namespace):
            self.taken[level] += size

    def needed(self, namespace: str, more: int) -> int:
        """Give the room that there must be for a namespace to take this much more."""
        return self.total + more + sum(self.taken[level] + more for level in self.path(namespace)) // 2


def _size(place: Place, row: Row | None) -> int:
    return len(_ROW.dump_json((place, row))) + 1 if row else 0


class Room:
    """The rows that a ledger is to store. `size` is at least what they take to begin with."""

    def __init__(self, model: Quotas, top: str, rows: Mapping[Place, Row], size: int) -> None:
        self._rows = dict(rows)
        self._most = size
        self._shares = _Shares(model, top)
        self._largest: list[tuple[str, int]] | None = None  # None until the rows are measured, which few ledgers need.

    @property
    def size(self) -> int:
        return self._most

    def take(self, place: Place, row: Row, *, is_grant: bool = False) -> bool:
        """Put a row in the place of the one that is there, if it fits."""
        more = _size(place, row) - _size(place, self._rows.get(place))
        if more > 0 and not self._fits(place[0], more, is_grant):
            return False
        self._rows[place] = row
        self._most += more
        if self._largest is not None:
            self._shares.add(place[0], more)
        return True

    def updated(self, rows: Mapping[Place, Row]) -> dict[Place, Row]:
        """Take in what else has been learnt. Where that does not fit, the earlier row is still a bound."""
        changed = [(place, row) for place, row in rows.items() if row is not self._rows.get(place)]
        for place, row in sorted(changed, key=lambda each: _size(*each)):
            self.take(place, row)
        return self._rows

    def _fits(self, namespace: str, more: int, is_grant: bool) -> bool:
        shares, path = self._shares, self._shares.path(namespace)
        if self._largest is None:
            most = self._most + more
            if most <= CROWDED and most + most * len(path) // 2 <= ROWS_ROOM - _KEPT_FOR_CHARGES:
                return True
            for place, row in self._rows.items():
                shares.add(place[0], _size(place, row))
            self._largest = shares.taken.most_common()
        if not is_grant:
            return shares.needed(namespace, more) <= ROWS_ROOM
        # What the largest subtree elsewhere takes is no reason to stop grants here.
        elsewhere = next((size for level, size in self._largest if level not in path), 0)
        is_crowded = shares.total + more - elsewhere > CROWDED
        return not is_crowded and shares.needed(namespace, more) <= ROWS_ROOM - _KEPT_FOR_CHARGES


def stand_in(model: Quotas, top: str, notes: Collection[Tightening], change: Tightening) -> Tightening | None:
    """Give a short note if this one does not fit. No cache will ever show it, so it stops grants until it expires.

    It covers the smallest subtree that holds the change. Where one has many already, a single one covers all of that.
    """
    shares = _Shares(model, top, ((each.namespace, len(_NOTE.dump_json(each))) for each in (*notes, change)))
    if shares.needed(change.namespace, 0) <= NOTES_ROOM:
        return None
    ends = [model.levels(name) for name in {change.namespace, *(limit.namespace for limit in change.limits)}]
    covering = [level for level in shares.path(change.namespace) if all(level in end for end in ends)]
    short = _Shares(model, top, ((each.namespace, 1) for each in notes if not each.limits))
    heads = (level for level in covering if short.taken[level] >= _MOST_STAND_INS)
    head = next(heads, covering[0] if covering and short.total < _MOST_STAND_INS**2 else top)
    return Tightening(head, "", "", (), at=change.at)
