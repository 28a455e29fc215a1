"""When a new anchor may take its subnamespace over from another parent, as it must when a manifest moves in Git.

Admission checks the move for the anchor's author, and leaves a request on the anchor. The controller carries it out.
"""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

from shared.api import keys
from shared.api.names import quote, quote_all
from shared.forest.hierarchy.cascades import is_going
from shared.forest.hierarchy.moves import Intent, consents, cycle
from shared.forest.hierarchy.transfers import Transfer, asked
from shared.forest.records import Anchor
from shared.forest.tree import Forest

# Any admitted write may take this long to be stored, so a request is no staler than an ordinary move can be.
REQUEST_SECONDS = 40
EVERY_NAMESPACE = "*"
_REQUEST = re.compile(r"([0-9]{1,11}) ([-a-z0-9]{1,63}) (\*|[-a-z0-9,]{0,8192})")


class MoveRequest(NamedTuple):
    at: int
    former: str  # The parent that the subnamespace is to leave.
    administered: tuple[str, ...]  # By the author, of the namespaces whose consent the move might need.

    @classmethod
    def read(cls, annotations: Mapping[str, str] | None) -> Self | None:
        found = _REQUEST.fullmatch((annotations or {}).get(keys.MOVE_REQUEST, ""))
        return cls(int(found[1]), found[2], tuple(filter(None, found[3].split(",")))) if found else None

    def __str__(self) -> str:
        return f"{self.at} {self.former} {','.join(self.administered)}"

    def has_lapsed(self, now: float) -> bool:
        return not -5 <= now - self.at < REQUEST_SECONDS


def is_movable(annotations: Mapping[str, str]) -> bool:
    return annotations.get(keys.MOVABLE, "").strip().lower() == "true"


def former_parent(forest: Forest, name: str, parent: str) -> str:
    """Give the other parent whose subnamespace this is, or nothing."""
    return "" if (owner := forest.owner(name)) == parent else owner


def possible_consents(forest: Forest, name: str, parent: str) -> list[str]:
    """One sync may move the ancestors too, and then another of them must consent."""
    return sorted({*forest.last_known_lineage(name), *forest.last_known_lineage(parent)})


def objection(forest: Forest, anchor: Anchor, request: MoveRequest, now: float, pending: Iterable[Intent] = ()) -> str:
    """Say why a request cannot be carried out as things stand, or nothing."""
    name, parent = anchor.name, anchor.parent
    if request.has_lapsed(now):
        return f"it was not carried out within {REQUEST_SECONDS} s of being admitted"
    if asked(forest, anchor) is not Transfer.ADOPT or former_parent(forest, name, parent) != request.former:
        return f"it is not the subnamespace of {quote(request.former)} that was asked for"
    if anchor.terminating or not forest.exists(parent) or is_going(forest, name) or is_going(forest, parent):
        return "it, its new parent or an ancestor is being deleted"
    needed = {name, parent, request.former, *(each.namespace for each in consents(forest, name, parent))}
    if EVERY_NAMESPACE not in request.administered and (missing := sorted(needed.difference(request.administered))):
        return f"the anchor's author was not found to administer {quote_all(missing)}"
    if chain := cycle(forest, name, parent, pending):
        return f"that would form a cycle ({' > '.join(chain[:20])})"
    return ""
