"""What can be wrong with a ledger of any kind, and what it should hold instead."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from enum import StrEnum
from http import HTTPStatus
from typing import NamedTuple

from shared.api import keys
from shared.api.resource import CONFIG_MAPS, Json
from shared.kube.client import Client
from shared.kube.errors import ApiError
from shared.live.history import earlier_versions

# A ConfigMap holds 1 MiB of data, and 256 KiB of annotations.
_CROWDED_DATA = 768 << 10
_CROWDED_ANNOTATIONS = 128 << 10
_WORTH_FREEING = 16 << 10

refused_writes: Counter[str] = Counter()  # By the kind of ledger.


class Fault(StrEnum):
    """Each value completes the sentence "the ledger ..."."""

    TERMINATING = "is being deleted, and waits for a finalizer"
    IMMUTABLE = "is immutable"
    DAMAGED = "has entries that cannot be read"
    OVERSIZED = "is nearly full of data that does not belong in it"
    UNLABELLED = "has lost its label"


class LedgerKind(NamedTuple):
    name: str  # In metrics.
    stem: str  # The ConfigMap's name or, where there is one for each tree, how that begins.
    # Given a key and its text, gives what is worth keeping of it, or None. Raises ValueError if it is damaged.
    tidy: Callable[[str, str], str | None]
    label: str = ""  # Names the tree.
    on_demand: bool = False  # A reconciler says which of these should exist.
    stand_in: Callable[[str], str | None] = lambda _: None  # For a damaged key whose history is lost.
    goes_with: Mapping[str, str] = {}  # For a key, another without which it is not complete.

    def names(self, name: str) -> bool:
        return name == self.stem or bool(self.label and name.startswith(f"{self.stem}-"))

    def labels(self, name: str) -> dict[str, str]:
        return {self.label: name[len(self.stem) + 1 :]} if self.label else {}

    def blank(self, name: str, namespace: str) -> Json:
        metadata: Json = {"name": name, "namespace": namespace, "annotations": {keys.NONE: "true"}}
        return CONFIG_MAPS.type_meta | {"metadata": metadata | ({"labels": self.labels(name)} if self.label else {})}

    def sift(self, item: Json) -> tuple[dict[str, str], set[str]]:
        """Give the data that is worth keeping, and the keys that are damaged."""
        kept, damaged = {}, set()
        for key, text in (item.get("data") or {}).items():
            try:
                if (tidied := self.tidy(key, text)) is not None:
                    kept[key] = tidied
            except ValueError:
                damaged.add(key)
        return kept, damaged

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Count the writes that the API server refuses. Losing a race is routine."""
        try:
            yield
        except ApiError as error:
            refused_writes[self.name] += not error.stale and error.code != HTTPStatus.TOO_MANY_REQUESTS
            raise


def faults(kind: LedgerKind, item: Json) -> list[Fault]:
    metadata, (kept, damaged) = item["metadata"], kind.sift(item)
    size = _size(item.get("data")) + _size(item.get("binaryData")) * 3 // 4
    found = {
        Fault.TERMINATING: "deletionTimestamp" in metadata,
        Fault.IMMUTABLE: item.get("immutable"),
        # A key cannot be in both maps, so one in the wrong map blocks every write.
        Fault.DAMAGED: damaged or kind.sift({"data": dict.fromkeys(item.get("binaryData") or (), "")})[1],
        Fault.OVERSIZED: size > max(_CROWDED_DATA, _size(kept) + _WORTH_FREEING) or _is_overannotated(metadata),
        Fault.UNLABELLED: not kind.labels(metadata["name"]).items() <= (metadata.get("labels") or {}).items(),
    }
    return [fault for fault, present in found.items() if present]


def repaired(kind: LedgerKind, item: Json, data: Mapping[str, str]) -> Json:
    """Give the body of the update that puts a ledger right, unless it is immutable or terminating."""
    metadata = {key: value for key, value in item["metadata"].items() if key != "managedFields"}
    metadata["labels"] = (metadata.get("labels") or {}) | kind.labels(metadata["name"])
    if _is_overannotated(metadata):
        own = ((key, text) for key, text in metadata["annotations"].items() if keys.is_hnc_key(key))
        metadata["annotations"] = {key: text for key, text in own if len(text) < _WORTH_FREEING}
    return CONFIG_MAPS.type_meta | {"metadata": metadata, "data": dict(data)}


async def sound_data(client: Client, kind: LedgerKind, item: Json) -> dict[str, str]:
    """Give all that a ledger should hold, with each damaged key as it was before."""
    kept, damaged = kind.sift(item)
    stand_ins = {key: text for key in damaged if (text := kind.stand_in(key))}
    missing = {kind.goes_with[key] for key in damaged if key in kind.goes_with} - kept.keys()
    return kept | stand_ins | await recover(client, kind, item, damaged | missing)


async def recover(client: Client, kind: LedgerKind, item: Json, lost: Collection[str]) -> dict[str, str]:
    """Look up the last sound text of these keys. It may hold entries for requests that are still under way."""
    found, sought = dict[str, str](), set(lost)
    if not sought:
        return found
    async for earlier in earlier_versions(client, item):
        data = earlier.get("data") or {}
        sought &= data.keys()
        for key in list(sought):
            with suppress(ValueError):
                if (text := kind.tidy(key, data[key])) is not None:
                    found[key] = text
                sought.remove(key)
        if not sought:
            break
    return found


def _is_overannotated(metadata: Json) -> bool:
    return _size(metadata.get("annotations")) > _CROWDED_ANNOTATIONS


def _size(pairs: Mapping[str, str] | None) -> int:
    return sum(len(key) + len(text.encode(errors="replace")) for key, text in (pairs or {}).items())
