"""Guards the labels and annotations that a namespace inherits by its tree's rules."""

from collections.abc import Collection

from shared.api import keys
from shared.api.names import quote
from shared.forest.metadata.inheritance import read_record
from shared.forest.metadata.pod_security import KEYS as POD_SECURITY
from shared.forest.metadata.wanted import RECORDS, initial_metadata, wanted_metadata
from shared.forest.records import Namespace
from shared.forest.tree import Forest
from webhook.runtime import Denial


def touches_inheritance(cached: Forest, old: Namespace, annotations: Collection[str]) -> bool:
    """Say whether a change of annotations alone needs a closer look."""
    if keys.HAS_RULES in annotations or any(key in annotations for key in RECORDS):
        return True
    return bool(annotations) and (keys.INHERITED_METADATA in old.annotations or bool(cached.tree_rules))


def check_inherited(forest: Forest, old: Namespace | None, new: Namespace) -> None:
    """Refuse a write that the controller would undo. `old` is None for a namespace that is being created."""
    wanted = wanted_metadata(forest, new, forest.lineage(new.name)) if old else initial_metadata(forest, new)
    for (field, key), due in read_record(wanted.annotations.get(keys.INHERITED_METADATA, "")).items():
        value = getattr(new, field).get(key)
        if value != getattr(wanted, field).get(key) and not (old and value == getattr(old, field).get(key)):
            also = ", as Pod Security can only get stricter further down" if key in POD_SECURITY else ""
            raise Denial.forbidden(
                f"cannot set or remove {field.removesuffix('s')} {quote(key)} on {quote(new.name)}: it inherits the "
                f"value {quote(due.value, 80)} from {quote(due.origin)}; change it there{also}"
            )
    record = new.annotations.get(keys.INHERITED_METADATA)
    kept = old.annotations if old else wanted.annotations
    # These may arrive with a restored namespace. They may also be removed, to give up a lost policy or a waiver.
    removable = (key for key in (keys.HAS_RULES, *RECORDS) if key != keys.INHERITED_METADATA)
    for key, forged in (
        (keys.INHERITED_METADATA, record != kept.get(keys.INHERITED_METADATA) and bool(old or record)),
        *((key, new.annotations.get(key) not in (None, kept.get(key))) for key in removable),
    ):
        if forged:
            message = f"cannot change annotation {quote(key)} on {quote(new.name)}: it is Hedgerow's; leave it as it is"
            raise Denial.forbidden(message)
