"""Go's durations, as flags and Kubernetes fields spell them."""

import math
import re

from shared.api.names import quote

_SECONDS = {"ns": 1e-9, "us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_DAYS = {"d": 86400, "w": 7 * 86400}
_TERM = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_SECONDS | _DAYS)})")
_LONGEST = 2**63 / 1e9


def seconds_in(text: str, *, days: bool = False) -> float:
    """Read a duration such as `1h30m`, or raise ValueError. With `days`, the units `d` and `w` count too."""
    terms, units = text.removeprefix("+"), _SECONDS | _DAYS if days else _SECONDS
    seconds = sum(float(number) * units.get(unit, math.inf) for number, unit in _TERM.findall(terms))
    if (terms != "0" and (not terms or _TERM.sub("", terms))) or not seconds <= _LONGEST:
        raise ValueError(f"{quote(text)} is not a duration such as 90s, 1h30m or 0")
    return seconds
