"""The operator's choices that shape the forest: which namespaces take part, and which metadata is inherited."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import cast

from shared.api import keys
from shared.api.markers import marks_on
from shared.api.names import quote
from shared.api.resource import Json

# The start of each of a scope's `nopropagation_names`. Without its resource, one would silently match nothing.
OBJECT_PREFIX = "^[a-z0-9][-a-z0-9.]*/"
_LONGEST_KEY = 317


def _compile(text: str) -> Callable[[str], object]:
    import re2  # With the C++ library it takes 3 MB, and by default there is no pattern.

    options = re2.Options()
    options.log_errors = False
    try:
        pattern = re2.compile(text, options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error.args[0]
        raise ValueError(f"{quote(text)} is not an RE2 pattern: {cause}") from None
    return cast("Callable[[str], object]", pattern.fullmatch)


class Patterns:
    """RE2 patterns, each of which must match a whole string. RE2 is what the API server's CEL uses too."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self.texts = tuple(texts)
        matchers = [_compile(text) for text in self.texts]

        def match(text: str) -> bool:
            return any(matches(text) for matches in matchers)

        remembered = lru_cache(maxsize=16384)(match)
        # Only a made-up review holds anything longer than a key can be, and the cache would keep it.
        self.match: Callable[[str], bool] = lambda text: (remembered if len(text) <= _LONGEST_KEY else match)(text)

    def __bool__(self) -> bool:
        return bool(self.texts)


@dataclass(frozen=True)
class Scope:
    excluded_namespaces: frozenset[str] = frozenset()
    included_namespaces: Patterns = field(default_factory=Patterns)  # None given means every name.
    managed_labels: Patterns = field(default_factory=Patterns)
    managed_annotations: Patterns = field(default_factory=Patterns)
    unpropagated_labels: frozenset[str] = frozenset()
    unpropagated_annotations: frozenset[str] = frozenset()
    nopropagation_labels: frozenset[tuple[str, str]] = frozenset()
    nopropagation_names: Patterns = field(default_factory=Patterns)  # Each matches "resource/name".
    home: str = ""  # Hedgerow's own namespace.
    node_agents: str = ""  # Whoever could put a Pod in this namespace would be root on every node.

    def manages(self, namespace: str) -> bool:
        if namespace in self.excluded_namespaces or (namespace and namespace == self.node_agents):
            return False
        return not self.included_namespaces.texts or self.included_namespaces.match(namespace)

    def why_unmanaged(self, namespace: str) -> str:
        if namespace in self.excluded_namespaces:
            return "it is excluded by --excluded-namespace"
        if namespace == self.node_agents:
            return "it is kept for Hedgerow's node agent"
        return f"it does not match --included-namespace-regex {quote('|'.join(self.included_namespaces.texts))}"

    def governs(self, namespace: str) -> bool:
        """Say whether policies apply. A binding in Hedgerow's own namespace would hand out Hedgerow's rights."""
        return namespace != self.home and self.manages(namespace)

    @property
    def has_markers(self) -> bool:
        """Say whether markers can be written. In a managed namespace, they would take effect."""
        return bool(self.home) and not self.manages(self.home)

    def is_marker(self, item: Json) -> bool:
        return item["metadata"].get("namespace") == self.home and self.has_markers and bool(marks_on(item))

    def why_ungoverned(self, namespace: str) -> str:
        return "it is Hedgerow's own" if namespace == self.home else self.why_unmanaged(namespace)

    def manages_label(self, key: str) -> bool:
        # The API server resets a namespace's name label on every write, so managing it would never settle.
        return self.managed_labels.match(key) and not keys.is_hnc_key(key) and key != keys.NAMESPACE_NAME

    def manages_annotation(self, key: str) -> bool:
        return self.managed_annotations.match(key) and not keys.is_hnc_key(key) and key != keys.LAST_APPLIED

    def manages_key(self, field: str, key: str) -> bool:
        return self.manages_label(key) if field == "labels" else self.manages_annotation(key)
