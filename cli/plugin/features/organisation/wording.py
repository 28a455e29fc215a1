"""Puts the difference between two entries into words. Embedded objects may be Secrets, and are only counted."""

import re
from collections.abc import Mapping
from typing import TypeVar

from shared.api.names import first_few, quote

T = TypeVar("T")
_PLAIN = re.compile(r"[\w./:@*-]{1,100}", re.ASCII)


def differences(old: Mapping[str, object], new: Mapping[str, object], path: str = "") -> list[str]:
    found = []
    for key in {**new, **old}:
        was, will, field = old.get(key), new.get(key), f"{path}{_shown(key)}"
        if was == will:
            continue
        if isinstance(was or will, Mapping):
            inner = differences(_as(dict, was), _as(dict, will), f"{field}.")
            found += inner or [f"{field} {'removed' if will is None else 'set'}"]
        elif isinstance(was or will, list):
            found += _list_differences(field, _as(list, was), _as(list, will))
        elif was is None:
            found.append(f"{field}={_shown(will)}")
        else:
            found.append(f"{field} removed" if will is None else f"{field} {_shown(was)} -> {_shown(will)}")
    return found


def _list_differences(field: str, old: list[object], new: list[object]) -> list[str]:
    added, removed = ([each for each in one if each not in other] for one, other in ((new, old), (old, new)))
    changes = [f"{sign}{_member(each)}" for sign, members in (("+", added), ("-", removed)) for each in members]
    return [f"{field} {first_few(changes, 20)}"] if changes else [f"{field} in another order"]


def _member(value: object) -> str:
    """Name a member of a list by the fields that identify it."""
    if not isinstance(value, dict):
        return _shown(value)
    inner = _as(dict, value.get("object")) or value
    names = (inner.get("kind"), inner.get("resource"), inner.get("name"), _as(dict, inner.get("metadata")).get("name"))
    return "/".join(_shown(each) for each in names if each) or "an entry"


def _as(kind: type[T], value: object) -> T:
    return value if isinstance(value, kind) else kind()


def _shown(value: object) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return text if _PLAIN.fullmatch(text) else quote(text, 100)
