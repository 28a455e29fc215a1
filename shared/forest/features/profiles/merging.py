"""Adds a profile's fields to somebody else's object, and takes them back.

Server-side apply would own the whole of an atomic list, such as a ServiceAccount's imagePullSecrets. So each list is
treated as a set here, and an annotation on the object says which fields and entries are whose.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import orjson
from pydantic import TypeAdapter, ValidationError

from shared.api import keys
from shared.api.features.profiles import MOST_NESTING
from shared.api.resource import Json
from shared.forest.features.profiles.objects import Item
from shared.forest.features.profiles.recipes import spell

Path = tuple[str, ...]

# A tenant can write the record and the lists, and their product bounds the work.
MOST_PARTS = 128
MOST_ENTRIES = 256
_FIXED = ("apiVersion", "kind", "status")


class Part(NamedTuple):
    """A field, whose value is left out as it may be secret, or one entry of a list."""

    profile: str
    path: Path
    entry: Any = None


class Merge(NamedTuple):
    patch: Json
    clashes: list[tuple[Item, str]]
    owners: set[str]  # The profiles that had a part in the stored object.

    @property
    def is_repeat(self) -> bool:
        """Say whether it only sets again what was set before, which the API server may have respelled."""
        return keys.MERGED not in (self.patch.get("metadata", {}).get("annotations") or {})


@lru_cache(maxsize=1)
def _adapter() -> TypeAdapter[list[Part]]:
    return TypeAdapter(list[Part])


def _recorded(stored: Json) -> list[Part]:
    """Whoever may write the object may forge this, so it reaches nothing that admission guards."""
    try:
        parts = _adapter().validate_json((stored["metadata"].get("annotations") or {}).get(keys.MERGED, "[]"))
    except ValidationError:
        return []
    return [each for each in parts[:MOST_PARTS] if _is_mergeable(each.path)]


def _is_mergeable(path: Path) -> bool:
    if path[:1] == ("metadata",):
        return len(path) == 3 and path[1] in ("labels", "annotations") and not keys.is_hnc_key(path[2])
    return 0 < len(path) <= MOST_NESTING and path[0] not in _FIXED


def _leaves(value: Json, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    for key, each in value.items():
        if isinstance(each, dict):
            yield from _leaves(each, (*path, key))
        elif each is not None and _is_mergeable((*path, key)):
            yield (*path, key), each


def _at(item: Any, path: Path) -> Any:
    for step in path:
        item = item.get(step) if isinstance(item, dict) else None
    return item


def _put(item: Json, path: Path, value: Any) -> None:
    """Set a value or, for None, remove it along with the maps that this empties. Inner maps are copied first."""
    if path[1:]:
        inner = dict(item[path[0]]) if isinstance(item.get(path[0]), dict) else {}
        _put(inner, path[1:], value)
        value = inner or None
    if value is None:
        item.pop(path[0], None)
    else:
        item[path[0]] = value


def _is_entry(entry: Any, found: Any) -> bool:
    """The API server may add defaults to an entry."""
    if isinstance(entry, dict) and isinstance(found, dict):
        return all(_is_entry(each, found[key]) if key in found else not each for key, each in entry.items())
    if isinstance(entry, list) and isinstance(found, list):
        return len(entry) == len(found) and all(map(_is_entry, entry, found))
    return bool(entry == found)


def _is_namesake(entry: Any, found: Any) -> bool:
    if not (isinstance(entry, dict) and isinstance(found, dict) and "name" in entry):
        return False
    return all(entry.get(key) == found.get(key) for key in ("name", "kind", "namespace"))


def _entries(item: Json, path: Path) -> list[Any]:
    return found if isinstance(found := _at(item, path), list) else []


def plan_merge(stored: Json, items: Iterable[Item], leaves: Callable[[str], bool]) -> Merge:
    """`leaves` says whether a profile's parts stay as they are."""
    old, result = _recorded(stored), dict(stored)
    asked = [(item, path, value) for item in items for path, value in _leaves(item.body)]
    entries = [
        Part(item.profile, path, each) for item, path, value in asked if isinstance(value, list) for each in value
    ]
    parts = [each for each in old if leaves(each.profile)]
    for part in (each for each in old if each not in parts):
        if part.entry is None:
            _put(result, part.path, None)
        elif part not in entries and 0 < len(listed := _entries(result, part.path)) <= MOST_ENTRIES:
            _put(result, part.path, [each for each in listed if not _is_entry(part.entry, each)] or None)
    clashes = []
    for item, path, value in asked:
        if isinstance(value, list):
            added = [_add_entry(result, Part(item.profile, path, each), item, old, parts) for each in value]
            fits = all(added)
        else:
            fits = _set_field(result, Part(item.profile, path), value, item, parts)
        if not fits:
            clashes.append((item, spell("", path).removeprefix(".")))
    record = orjson.dumps([list(each) for each in parts], option=orjson.OPT_SORT_KEYS).decode() if parts else None
    _put(result, ("metadata", "annotations", keys.MERGED), record)
    return Merge(_patch(stored, result), clashes, {each.profile for each in old})


def _set_field(result: Json, part: Part, value: Any, item: Item, parts: list[Part]) -> bool:
    present = _at(result, part.path)
    if present == value:
        return True
    if len(parts) >= MOST_PARTS:
        return False
    if present is not None and (not item.template.replaces or any(each.path == part.path for each in parts)):
        return False
    _put(result, part.path, value)
    parts.append(part)
    return True


def _add_entry(result: Json, part: Part, item: Item, old: list[Part], parts: list[Part]) -> bool:
    listed = _entries(result, part.path)
    if len(listed) >= MOST_ENTRIES or len(parts) >= MOST_PARTS:
        return False
    if any(_is_entry(part.entry, each) for each in listed):
        parts += [part] if part in old and part not in parts else []
        return True
    others = [each for each in listed if not _is_namesake(part.entry, each)]
    if len(others) < len(listed):
        is_taken = any(each.path == part.path and _is_namesake(part.entry, each.entry) for each in parts)
        if is_taken or not (item.template.replaces or part in old):
            return False
    _put(result, part.path, [*others, part.entry])
    parts.append(part)
    return True


def _patch(old: Json, new: Json) -> Json:
    patch: Json = {}
    for key in old.keys() | new.keys():
        before, after = old.get(key), new.get(key)
        if before is after:
            continue
        if isinstance(before, dict) and (isinstance(after, dict) or key in ("labels", "annotations")):
            patch |= {key: inner} if (inner := _patch(before, after or {})) else {}
        elif before != after:
            patch[key] = after
    return patch
