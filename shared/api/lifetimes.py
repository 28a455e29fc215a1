"""How long a subnamespace lives, and how long it is kept after its deletion: as users write it, and as it is stored.

Both records are on the Namespace, which tenants cannot write, and which outlasts an anchor that is replaced or moved.
"""

import json
import math
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple, Self

from shared.api import keys
from shared.api.durations import seconds_in
from shared.api.names import quote
from shared.api.resource import Json

FOREVER = 0
LONGEST = 3650 * 86400
_LONGEST_TEXT = 64
_LAST_TIME = 253402300799  # The end of the year 9999.
_SKEW_SECONDS = 60  # Between the API server that dated a namespace and the one whose time we follow.
_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))


def _clean(text: str) -> str:
    return "".join(text.replace("\ufeff", "").split()).lower()


def span_in(text: str) -> int:
    """Read a Go duration, which may have days and weeks, in whole seconds. Spaces and letter case do not matter."""
    try:
        seconds = seconds_in(clean, days=True) if len(clean := _clean(text)) <= _LONGEST_TEXT else math.inf
    except ValueError:
        raise ValueError(f"{quote(text, 80)} is not a duration such as 90m, 8h, 3d or 2w") from None
    if not 1 <= seconds <= LONGEST:
        raise ValueError(f"{quote(text, 80)} is not between 1s and {spell_span(LONGEST)}")
    return math.ceil(round(seconds, 6))


def ttl_in(text: str) -> int:
    return FOREVER if _clean(text) == "forever" else span_in(text)


def time_in(text: str) -> int:
    try:
        moment = datetime.fromisoformat(text.replace("\ufeff", "").strip().upper())
    except ValueError:
        moment = None
    if not moment or not moment.tzinfo or not 0 < moment.timestamp() <= _LAST_TIME:
        raise ValueError(f"{quote(text, 80)} is not a time such as 2030-01-31T17:00:00Z")
    return int(moment.timestamp())


def spell_time(at: float) -> str:
    return datetime.fromtimestamp(min(at, _LAST_TIME), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def spell_span(seconds: float, units: int = len(_UNITS)) -> str:
    """Spell a duration in at most so many adjacent units, rounded down."""
    parts, left = list[str](), max(0, int(seconds))
    for unit, size in _UNITS:
        count, left = divmod(left, size)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:units]) or "0s"


def asked_ttl(annotations: Mapping[str, str]) -> str | None:
    """Give an anchor's lifetime as it is written, whatever the letter case of its key."""
    if keys.TTL in annotations:
        return annotations[keys.TTL]
    return next((value for key, value in annotations.items() if key.lower() == keys.TTL), None)


def _fields(text: str, types: Mapping[str, type]) -> dict[str, Any]:
    """Give a record's known fields, or nothing if any is damaged. Then it deletes nothing."""
    try:
        stored = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    known = {name: stored[name] for name in types if name in stored} if isinstance(stored, dict) else {}
    in_range = all(0 <= value <= _LAST_TIME for value in known.values() if isinstance(value, int))
    return known if in_range and all(type(value) is types[name] for name, value in known.items()) else {}


def _spell(fields: Mapping[str, object]) -> str:
    return json.dumps({name: value for name, value in fields.items() if value}, separators=(",", ":"))


class Lifetime(NamedTuple):
    """Durations are in seconds, and times in seconds since 1970."""

    ttl: int  # What was last asked for. Asking for the same again changes nothing.
    span: int  # From the start to the end, with any extensions.
    start: int = 0  # When its clock first started. Left out, it is the namespace's creation.
    ruled: bool = False  # It was created under a defaultTTL or a maxTTL.
    extended: int = 0  # The last extension that was granted, so that it is granted only once.
    final: int = 0  # Set by a restoration past maxTTL. Nothing keeps it beyond this time.

    @classmethod
    def read(cls, annotations: Mapping[str, str], created: str) -> Self | None:
        if keys.LIFETIME not in annotations:
            return None
        types = dict.fromkeys(cls._fields, int) | {"ruled": bool}
        if not (fields := _fields(annotations[keys.LIFETIME], types)).get("ttl") or not fields.get("span"):
            return None
        stored, born = cls(**fields), int(datetime.fromisoformat(created).timestamp()) if created else 0
        if stored.start and stored.start < born - _SKEW_SECONDS:  # It comes from a backup, and counts anew.
            return cls(stored.ttl, stored.ttl, born, stored.ruled)
        return stored._replace(start=stored.start or born)

    @property
    def expires(self) -> int:
        return self.start + self.span

    def ending(self, at: int) -> Self:
        return self._replace(span=max(1, at - self.start))

    def __str__(self) -> str:
        return _spell(self._asdict())


class SetAside(NamedTuple):
    """A deletion that can still be undone."""

    uid: str  # The namespace's, so that a copy from a backup is not deleted.
    parent: str
    at: int
    until: int
    anchor_uid: str
    anchor: Json | None = None  # Its `metadata` and `spec`, for `kubectl hns restore`.
    expired: bool = False

    @classmethod
    def read(cls, annotations: Mapping[str, str], uid: str) -> Self | None:
        if keys.SET_ASIDE not in annotations:
            return None
        types = dict(zip(cls._fields, (str, str, int, int, str, dict, bool), strict=True))
        fields = _fields(annotations[keys.SET_ASIDE], types)
        is_whole = fields.keys() >= types.keys() - cls._field_defaults.keys()
        is_own = fields.get("uid") == uid and fields.get("parent") == annotations.get(keys.SUBNAMESPACE_OF)
        return cls(**fields) if is_whole and is_own else None

    def __str__(self) -> str:
        return _spell(self._asdict())
