"""Guards the labels and annotations that a namespace inherits by its tree's rules."""

from collections.abc import Collection
from http import HTTPStatus

from shared.api import keys
from shared.api.names import quote
from shared.forest.inheritance import inheritance
from shared.forest.metadata import birth_lineage, birth_metadata
from shared.forest.records import Namespace
from shared.forest.tree import Forest
from webhook.review import Denial


def touches_inheritance(cached: Forest, old: Namespace, annotations: Collection[str]) -> bool:
    """Say whether a change of annotations alone needs a closer look."""
    if keys.HAS_RULES in annotations or keys.INHERITED_METADATA in annotations:
        return True
    return bool(annotations) and (keys.INHERITED_METADATA in old.annotations or bool(cached.tree_rules))


def check_inherited(forest: Forest, old: Namespace | None, new: Namespace) -> None:
    """Refuse a write that the controller would undo. `old` is None for a namespace that is being created."""
    lineage = forest.lineage(new.name) if old else birth_lineage(forest, new)
    for (field, key), due in inheritance(forest, new, lineage).items():
        value = getattr(new, field).get(key)
        if value != due.value and not (old and value == getattr(old, field).get(key)):
            raise Denial(
                HTTPStatus.FORBIDDEN,
                f"cannot set or remove {field.removesuffix('s')} {quote(key)} on {quote(new.name)}: it inherits the "
                f"value {quote(due.value, 80)} from {quote(due.origin)}; change it there",
            )
    record, mark = new.annotations.get(keys.INHERITED_METADATA), new.annotations.get(keys.HAS_RULES)
    kept = old.annotations if old else birth_metadata(forest, new).annotations
    # A mark may come with a restored namespace, and may be removed to give lost rules up.
    for key, forged in (
        (keys.INHERITED_METADATA, record != kept.get(keys.INHERITED_METADATA) and bool(old or record)),
        (keys.HAS_RULES, mark not in (None, kept.get(keys.HAS_RULES))),
    ):
        if forged:
            message = f"cannot change annotation {quote(key)} on {quote(new.name)}: it is Hedgerow's; leave it as it is"
            raise Denial(HTTPStatus.FORBIDDEN, message)
