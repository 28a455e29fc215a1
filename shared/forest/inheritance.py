"""Which of its ancestors' own labels and annotations a namespace inherits by their rules."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import orjson
from pydantic import TypeAdapter, ValidationError

from shared.api import keys
from shared.api.names import is_qualified_name
from shared.forest.records import Namespace
from shared.forest.tree import Forest, Lineage
from shared.forest.tree_rules import CLUSTER, FIELDS, INHERIT, TreeRules

Key = tuple[str, str]  # "labels" or "annotations", and the key there.

_POD_SECURITY = {("labels", f"pod-security.kubernetes.io/{mode}") for mode in ("enforce", "audit", "warn")}
_STRICTNESS = {"baseline": 1, "restricted": 2}


class Inheritance(NamedTuple):
    value: str
    origin: str
    displaced: str | None = None  # The namespace's own value, which returns when the rule goes.


@lru_cache(maxsize=1)
def _record_format() -> TypeAdapter[dict[str, dict[str, Inheritance]]]:
    return TypeAdapter(dict[str, dict[str, Inheritance]])


@lru_cache(maxsize=256)
def read_record(text: str) -> Mapping[Key, Inheritance]:
    try:
        fields = _record_format().validate_json(text) if text else {}
    except ValidationError:
        return {}
    return {
        (field, key): entry
        for field in FIELDS
        for key, entry in fields.get(field, {}).items()
        if is_qualified_name(key) and keys.is_inheritable(key)
    }


def recorded(namespace: Namespace) -> Mapping[Key, Inheritance]:
    """Give what a namespace was last given. Without this record, those keys could not be told from its own."""
    return read_record(namespace.annotations.get(keys.INHERITED_METADATA, ""))


def patched_keys(namespace: Namespace, annotations: Mapping[str, str | None]) -> tuple[set[Key], set[Key]]:
    """Give the keys that a namespace inherits before and after this merge patch of its annotations."""
    before = set(recorded(namespace))
    if keys.INHERITED_METADATA not in annotations:
        return before, before
    return before, set(read_record(annotations[keys.INHERITED_METADATA] or ""))


def own_value(namespace: Namespace, key: Key) -> str | None:
    value: str | None = getattr(namespace, key[0]).get(key[1])
    given = recorded(namespace).get(key)
    return given.displaced if given and given.value == value else value


def is_allowed(forest: Forest, key: Key) -> bool:
    cluster = forest.tree_rules.get(CLUSTER)
    patterns = cluster.inheritable.get(key[0]) if cluster else None
    return bool(patterns and patterns.match(key[1])) and not is_managed(forest, key)


def is_managed(forest: Forest, key: Key) -> bool:
    return (forest.rules.manages_label if key[0] == "labels" else forest.rules.manages_annotation)(key[1])


def asked_by(level: TreeRules | None) -> list[Key]:
    inherit = level.inherit if level else None
    return [(field, key) for field in FIELDS for key in getattr(inherit, field)] if inherit else []


def handed_down(forest: Forest, namespace: Namespace) -> dict[Key, str | None]:
    """Give a namespace's own values for the keys that the rules at and above it pass on."""
    if not forest.tree_rules:
        return {}
    levels = forest.rules_over(forest.lineage(namespace.name).names)
    return {key: own_value(namespace, key) for level in levels for key in asked_by(level)}


def inheritance(forest: Forest, namespace: Namespace, lineage: Lineage) -> dict[Key, Inheritance]:
    """Give what a namespace is due. The highest value wins, except that a stricter Pod Security level beats it."""
    ancestors = [forest.namespaces[name] for name in lineage.names[:0:-1]]
    # What stands wherever a rule cannot be known. A newborn has no past, so it takes its parent's.
    last = recorded(namespace) if namespace.version else recorded(ancestors[-1]) if ancestors else {}
    frozen = forest.frozen(lineage)
    due = dict(last) if frozen else {}
    if not (frozen and namespace.version):
        asked: set[Key] = set()
        for ancestor in (None, *ancestors) if ancestors else ():
            level = forest.rules_at(ancestor.name if ancestor else CLUSTER)
            if level and INHERIT in level.unknown:
                due = {**last, **due}
            asked.update(key for key in asked_by(level) if is_allowed(forest, key))
            if ancestor:
                for key in asked:
                    if (value := own_value(ancestor, key)) is not None and _prevails(key, value, due.get(key)):
                        due[key] = Inheritance(value, ancestor.name)
    owned = ((key, given, own_value(namespace, key)) for key, given in due.items() if not is_managed(forest, key))
    return {
        key: given._replace(displaced=own) for key, given, own in owned if own is None or not _prevails(key, own, given)
    }


def _prevails(key: Key, value: str, above: Inheritance | None) -> bool:
    if key not in _POD_SECURITY:
        return above is None
    # "privileged" is an exemption, which was granted to one namespace. It is never passed on.
    return _STRICTNESS.get(value, 0) > (_STRICTNESS.get(above.value, 0) if above else 0)


def apply_inheritance(
    forest: Forest, namespace: Namespace, lineage: Lineage, labels: dict[str, str], annotations: dict[str, str]
) -> None:
    """Bring the inherited keys in these two maps, and the record of them, to what they should be."""
    if not (forest.has_tree_rules or keys.INHERITED_METADATA in annotations or not namespace.version):
        return
    maps = {"labels": labels, "annotations": annotations}
    for field, key in recorded(namespace):
        if not is_managed(forest, (field, key)):
            maps[field].pop(key, None)
            if (own := own_value(namespace, (field, key))) is not None:
                maps[field][key] = own
    record: dict[str, dict[str, list[str | None]]] = {}
    for (field, key), given in inheritance(forest, namespace, lineage).items():
        maps[field][key] = given.value
        record.setdefault(field, {})[key] = list(given)
    annotations.pop(keys.INHERITED_METADATA, None)
    if record:
        annotations[keys.INHERITED_METADATA] = orjson.dumps(record, option=orjson.OPT_SORT_KEYS).decode()
