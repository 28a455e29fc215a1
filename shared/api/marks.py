"""The annotations that keep a namespace from being deleted, read the same whatever their letter case or spaces.

A value that cannot be read is refused. One that is stored all the same keeps the namespace.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from shared.api import keys
from shared.api.names import quote


class Mark(NamedTuple):
    key: str
    carrier: str
    on: str
    off: str

    def is_spelled(self, key: str) -> bool:
        prefix, _, name = self.key.partition("/")
        return key.lower() in (self.key, f"{prefix}/{name.replace('-', '')}")

    def holds(self, annotations: Mapping[str, str]) -> bool:
        return any(self.is_spelled(key) and _clean(value) != _clean(self.off) for key, value in annotations.items())


PROTECT = Mark(keys.PROTECT, "Namespace", on="true", off="false")
RETAIN = Mark(keys.DELETION_POLICY, "SubnamespaceAnchor", on="Retain", off="Delete")


def faults(kind: str, labels: Mapping[str, str], annotations: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Give each field that looks like a mark and would not do what its writer expects, with the way out."""
    for mark in (PROTECT, RETAIN):
        misplaced = f"has no effect here: set it as an annotation on the {mark.carrier}"
        for key in filter(mark.is_spelled, labels):
            yield f"metadata.labels[{key}]", misplaced
        for key in filter(mark.is_spelled, annotations):
            if kind != mark.carrier:
                yield f"metadata.annotations[{key}]", misplaced
            elif _clean(annotations[key]) not in (_clean(mark.on), _clean(mark.off)):
                advice = f"use {quote(mark.on)} or {quote(mark.off)}"
                yield f"metadata.annotations[{key}]", f"{quote(annotations[key], 80)} is not understood: {advice}"
    for key in annotations:
        if meant := _misspelled(key):
            yield f"metadata.annotations[{key}]", f"is not known, and would do nothing: write {meant}"


def _misspelled(key: str) -> str:
    """Give the key that was probably meant. Its writer would find out only once the namespace was gone."""
    prefix, _, name = key.lower().partition("/")
    if prefix != keys.GROUP or PROTECT.is_spelled(key) or RETAIN.is_spelled(key):
        return ""
    if key.lower() in (keys.ADOPT, keys.RELEASE, keys.SUBNAMESPACE_OF):
        return "" if key.islower() else key.lower()
    from difflib import get_close_matches

    names = {mark.key.partition("/")[2]: mark.key for mark in (PROTECT, RETAIN)}
    return next((names[near] for near in get_close_matches(name[:63], names, cutoff=0.8)), "")


def _clean(value: str) -> str:
    return value.replace("\ufeff", "").strip().lower()
