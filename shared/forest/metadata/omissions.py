"""What to put back when a client replaces all of a Namespace's labels or annotations with those that it knows.

The API server does not tell a webhook how a request was phrased, so that is judged by what the request changes.
"""

from shared.api import keys
from shared.forest.metadata.inheritance import recorded
from shared.forest.metadata.origins import Key
from shared.forest.metadata.pod_security import MODES
from shared.forest.metadata.wanted import OWN_NOTES, changes, is_structural
from shared.forest.policy.tree_rules import FIELDS
from shared.forest.records import Namespace
from shared.forest.scope import Scope

# Removing one of these asks for something, such as releasing a subnamespace.
_SWITCHES = frozenset(
    ("annotations", key)
    for key in (
        keys.SUBNAMESPACE_OF,
        keys.EXTERNAL_MANAGER,
        keys.RELEASED_FROM,
        keys.HAS_RULES,
        keys.PROFILES,
        keys.POD_SECURITY_WAIVED,
    )
)
_ANCESTRY = "annotations", keys.ANCESTRY
_NOTES = frozenset(("annotations", key) for key in (*OWN_NOTES, keys.PENDING_PARENT, keys.SET_ASIDE)) - _SWITCHES


def omitted(scope: Scope, old: Namespace, new: Namespace, *, by_manager: bool = False) -> set[Key]:
    """Give the keys that an update drops only because its author does not know of them.

    `by_manager` says that the author is the external manager, whose word counts for the keys that it supplies.
    """
    changed = {(field, key) for field in FIELDS for key in changes(getattr(old, field), getattr(new, field))}
    dropped = {(field, key) for field, key in changed if key not in getattr(new, field)}
    computed = {key for key in dropped if is_bookkeeping(key) or scope.manages_key(*key) or key in recorded(old)}
    computed.update(key for key in dropped if key[1] in old.profile_keys)
    if by_manager:
        computed = {key for key in computed if not _is_supplied(scope, old, key)}
    switches = dropped & _SWITCHES
    keeps_no_note = not any(("annotations", key) in _NOTES | _SWITCHES for key in new.annotations)
    if computed:
        # Whoever removes one key and does nothing else means it, and is told why that cannot be. But the ancestry is
        # often a child's only annotation, and only an orphan would gain anything by losing it.
        is_replacement = len(changed) > 1 or (computed == {_ANCESTRY} and keeps_no_note and bool(old.labelled_parent))
    else:
        is_replacement = keeps_no_note and any(field == "annotations" for field, _ in changed - switches)
    if not is_replacement:
        return set()
    replaces_labels = any(field == "labels" for field, _ in computed)
    return computed | switches | (_starting_pod_security(dropped) if old.owner and replaces_labels else set())


def is_bookkeeping(key: Key) -> bool:
    return is_structural(key[1]) if key[0] == "labels" else key in _NOTES


def _is_supplied(scope: Scope, namespace: Namespace, key: Key) -> bool:
    names_ancestor = keys.is_tree_label(key[1]) and key[1] != keys.tree_label(namespace.name)
    return names_ancestor or scope.manages_key(*key)


def _starting_pod_security(dropped: set[Key]) -> set[Key]:
    """A subnamespace starts with its parent's levels, and no manifest of it need mention them."""
    return dropped & {("labels", key) for mode in MODES if ("labels", mode.level) in dropped for key in mode}
