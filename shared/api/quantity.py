"""Kubernetes quantities as exact whole numbers of billionths, which is the finest step that Kubernetes keeps."""

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache

from shared.api.names import quote

ONE = 10**9
LARGEST = (2**63 - 1) * ONE

Amounts = dict[str, int]  # By resource name.

_LONGEST = 64
_DECIMAL = {suffix: 1000**power for power, suffix in enumerate(("n", "u", "m", "", "k", "M", "G", "T", "P", "E"))}
_BINARY = {f"{letter}i": ONE * 1024**power for power, letter in enumerate("KMGTPE", 1)}
_QUANTITY = re.compile(r"([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+))(?:([KMGTPE]i|[numkMGTPE])|[eE]([+-]?[0-9]+))?")


def parse(value: object) -> int:
    """Read a limit, or raise ValueError with the cause and the way out."""
    if isinstance(value, float):
        raise ValueError(f'{value} must be put in quotes, as "{value}", since it is not a whole number')
    text = str(value)
    if len(text) > _LONGEST:
        raise ValueError(f"{quote(text, 20)} is longer than {_LONGEST} characters; use a suffix such as m, k or Gi")
    amount = _billionths(text)
    if amount is None:
        raise ValueError(f"{quote(text)} is not a quantity; write one like 10, 1.5, 500m or 2Gi, without spaces")
    if amount < 0:
        raise ValueError(f"{quote(text)} is negative; use 0 to allow none")
    if amount > LARGEST:
        raise ValueError(f"{quote(text)} is larger than 2^63-1, the most that Kubernetes counts")
    return amount


def amounts(values: Mapping[str, object] | None) -> Amounts:
    """Read figures that the API server has accepted. Whatever is beyond counting becomes the largest amount."""
    read = ((resource, _billionths(str(value)[:1024])) for resource, value in (values or {}).items())
    return {resource: LARGEST if amount is None else max(0, min(amount, LARGEST)) for resource, amount in read}


def show(amount: int, resource: str = "") -> str:
    """Spell an amount as Kubernetes does. Bytes get a binary suffix where that is shorter."""
    if not amount:
        return "0"
    counts_bytes = any(word in resource for word in ("memory", "storage", "hugepages"))
    spellings = []
    for units in (_BINARY, _DECIMAL) if counts_bytes else (_DECIMAL,):
        spellings += [f"{amount // unit}{suffix}" for suffix, unit in units.items() if amount % unit == 0][-1:]
    return min(spellings, key=len)


def show_all(values: Amounts) -> dict[str, str]:
    return {resource: show(amount, resource) for resource, amount in sorted(values.items())}


def summaries(used: Amounts, hard: Amounts) -> tuple[str, str]:
    """Give `resource: used/hard` lists: first for requests and counts, then for the `limits.` resources."""
    items = {name: f"{name}: {show(used.get(name, 0), name)}/{show(hard[name], name)}" for name in sorted(hard)}
    requests = [item for name, item in items.items() if not name.startswith("limits.")]
    return ", ".join(requests), ", ".join(item for name, item in items.items() if name.startswith("limits."))


@lru_cache(maxsize=4096)
def _billionths(text: str) -> int | None:
    if not (match := _QUANTITY.fullmatch(text)):
        return None
    number, suffix, exponent = match.groups(default="")
    # Beyond this the result is too large or rounds to one step anyway, and the power would take long to compute.
    scale = Fraction(10) ** max(-2048, min(int(exponent or 0), 2048))
    exact: Fraction = Fraction(number) * scale * (_BINARY.get(suffix) or _DECIMAL[suffix])
    return math.ceil(exact) if exact >= 0 else math.floor(exact)
