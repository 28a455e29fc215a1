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


def _clean(value: str) -> str:
    return value.replace("\ufeff", "").strip().lower()
