"""One object for a value that many records hold, such as the digest of a source's copies or a time of creation.

Unlike `sys.intern`, this takes bytes too, and keeps nothing for ever in any version of Python.
"""

from functools import lru_cache
from typing import TypeVar, cast

from shared.api.resource import Json

_Text = TypeVar("_Text", str, bytes)

_LONGEST = 128  # Tenants write some of these values, so what is remembered must be small.


@lru_cache(maxsize=1024)
def _first(value: str | bytes) -> object:
    return value


def pooled(value: _Text) -> _Text:
    return cast(_Text, _first(value)) if len(value) <= _LONGEST else value


def pooled_conditions(status: Json) -> tuple[Json, ...]:
    return tuple(
        {key: pooled(value) if isinstance(value, str) else value for key, value in condition.items()}
        for condition in status.get("conditions") or ()
    )
