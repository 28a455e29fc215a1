"""Stores dataclasses as JSON, one on each line."""

import hashlib
import logging
from collections.abc import Iterable
from typing import Generic, TypeVar

import orjson
from pydantic import TypeAdapter, ValidationError

log = logging.getLogger(__name__)

T = TypeVar("T")


class Lines(Generic[T]):
    def __init__(self, kind: type[T]) -> None:
        self._name = kind.__name__
        self._adapter = TypeAdapter(kind)

    def spell(self, item: T) -> str:
        return self._adapter.dump_json(item, exclude_defaults=True).decode()

    def read(self, line: str) -> T | None:
        try:
            return self._adapter.validate_json(line)
        except ValidationError:
            log.warning("skipped a damaged %s of the history", self._name)
            return None

    def spell_all(self, items: Iterable[T]) -> str:
        return "\n".join(map(self.spell, items))

    def read_all(self, text: str) -> list[T]:
        return [item for line in text.split("\n") if line and (item := self.read(line))]


def digest(*parts: object) -> str:
    return hashlib.blake2b(orjson.dumps(parts, option=orjson.OPT_SORT_KEYS), digest_size=10).hexdigest()
