"""Sets of names by key, where reading creates nothing and an emptied set is forgotten."""

from collections.abc import Collection, Iterator


class Index:
    def __init__(self) -> None:
        self._sets: dict[str, set[str]] = {}

    def __getitem__(self, key: str) -> Collection[str]:
        return self._sets.get(key, ())

    def __iter__(self) -> Iterator[str]:
        return iter(self._sets)

    def copy(self) -> "Index":
        twin = Index()
        twin._sets = {key: set(names) for key, names in self._sets.items()}
        return twin

    def add(self, key: str, name: str) -> None:
        self._sets.setdefault(key, set()).add(name)

    def discard(self, key: str, name: str) -> None:
        if names := self._sets.get(key):
            names.discard(name)
            if not names:
                del self._sets[key]
