"""What Hedgerow records of profiles on a Namespace, so that it can undo their work after any outage."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import orjson
from pydantic import TypeAdapter, ValidationError

from shared.api import keys


class Setting(NamedTuple):
    """A label or annotation that a profile governs."""

    profile: str
    value: str | None  # None for a Pod Security version that must stay absent.
    beneath: str | None  # What the namespace would have without profiles.


class State(NamedTuple):
    # Each with the start of its CRD's UID. One that is missing under another CRD was lost, and not deleted.
    profiles: Mapping[str, str] = {}
    labels: Mapping[str, Setting] = {}
    annotations: Mapping[str, Setting] = {}
    # These two are recorded before the first write, and dropped once nothing of the sort is left.
    kinds: frozenset[str] = frozenset()
    merged: frozenset[tuple[str, str]] = frozenset()
    created: frozenset[tuple[str, str, str]] = frozenset()  # The profile, kind and name of each CreateOnce object.

    def __str__(self) -> str:
        stated = {field: value for field, value in self._asdict().items() if value}
        return orjson.dumps(stated, _as_list, orjson.OPT_SORT_KEYS).decode() if stated else ""


def _as_list(value: Setting | frozenset[str]) -> list[str | None]:
    return [*sorted(value)] if isinstance(value, frozenset) else [*value]


def state_of(annotations: Mapping[str, str]) -> State:
    return _read(annotations.get(keys.PROFILE_STATE, ""))


@lru_cache(maxsize=1)
def _adapter() -> TypeAdapter[State]:
    return TypeAdapter(State)


@lru_cache(maxsize=64)
def _read(text: str) -> State:
    try:
        return _adapter().validate_json(text) if text else State()
    except ValidationError:
        return State()


def chosen_in(text: str) -> list[str]:
    return sorted({name for part in text.split(",") if (name := part.strip())})
