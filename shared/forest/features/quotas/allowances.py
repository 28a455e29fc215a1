"""The annotation that says what a namespace may use of a generated ResourceQuota without asking the webhook.

It reads `UID;STAMP;pods=5;requests.cpu=2`. The UID is the ResourceQuota's own, so a copy of the annotation is worth
nothing on another object. The stamp is new in each write, so the text serves as the allowance's version.
"""

import re
from collections.abc import Mapping

from shared.api.quantity import ONE, Amounts, amounts, show_all

# The API server's CEL tests the same pattern and length, so it never honours an allowance that is not counted here.
PATTERN = "^[-0-9a-z]+;[0-9a-f]+(;[^;=]+=[0-9]{1,24}(m|[kMGTPE]|[KMGTPE]i)?)*$"
LONGEST = 4096
MOST_RESOURCES = 256  # Of one ResourceQuota. This bounds the cost of the expression, which the API server limits.
MILLI = ONE // 1000

_FORMAT = re.compile(PATTERN)
_ANY_UID, _ANY_STAMP = "0" * 36, "0" * 8
_SURGE = 4  # By default, a rolling update adds a quarter of the Pods, rounded up.


def read_allowance(text: str, uid: str) -> Amounts:
    if len(text) > LONGEST or not text.startswith(f"{uid};") or not _FORMAT.fullmatch(text):
        return {}
    return amounts(dict(entry.split("=") for entry in text.split(";")[2:]))


def write_allowance(allowance: Amounts, uid: str, stamp: str) -> str:
    """Whatever does not fit is left out, and so has to be asked for."""
    text = f"{uid};{stamp}"
    for resource, amount in show_all({key: most - most % MILLI for key, most in allowance.items()}).items():
        if amount != "0" and len(longer := f"{text};{resource}={amount}") <= LONGEST:
            text = longer
    return text


def as_stored(allowance: Amounts) -> Amounts:
    """Give what is read back after a write, so that a part which cannot be stored is not written for ever."""
    return read_allowance(write_allowance(allowance, _ANY_UID, _ANY_STAMP), _ANY_UID)


def with_surge(used: Mapping[str, int], resource: str) -> int:
    """Give what a namespace uses of a resource during a rolling update, if its Pods are all alike."""
    amount, pods = used.get(resource, 0), (used.get("pods") or used.get("count/pods", 0)) // ONE
    surge = -(-amount * -(-pods // _SURGE) // pods) if pods else amount // _SURGE
    return amount + surge + -surge % _smallest(resource)


def rounded_down(amount: int, resource: str) -> int:
    return amount - amount % _smallest(resource)


def _smallest(resource: str) -> int:
    if resource.endswith(("memory", "storage")) or "hugepages-" in resource:
        return ONE << 20
    return MILLI if resource in ("cpu", "requests.cpu", "limits.cpu") else ONE
