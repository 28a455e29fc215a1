"""Reflector's annotations on a source, read as Reflector reads them."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple, Self

from shared.api import keys
from shared.api.features import shares as api
from shared.api.names import is_dns_label, quote
from shared.api.resource import Json
from shared.forest.copies import selectors
from shared.forest.copies.selectors import Requirement
from shared.forest.features.shares.offers import Offer, Ref, Verdict
from shared.forest.features.shares.trust import Receiver, is_named_by_operator, is_tenants_label
from shared.forest.policy.policies import CLUSTER
from shared.forest.tree import Forest

MOST_CHARACTERS = 16 << 10  # In one annotation.
MOST_PATTERNS = 32  # In one annotation, not counting plain names.
_PATTERN_BYTES = 128 << 10
_ANY_NAME = frozenset({".*", ".+", "^.*$", "^.+$"})


class _Names(NamedTuple):
    plain: frozenset[str] = frozenset()
    searches: tuple[Callable[[str], Any], ...] = ()
    everyone: bool = False
    fault: str = ""

    def match(self, name: str) -> bool:
        # Reflector asks whether the first match is the whole name, so "a|ab" does not match "ab".
        return name in self.plain or any((found := search(name)) and found[0] == name for search in self.searches)


@lru_cache(maxsize=256)
def _names(text: str) -> _Names:
    import re2

    terms = {term.strip() for term in text.split(",")} - {""}
    patterns = sorted(term for term in terms if not is_dns_label(term))
    if len(patterns) > MOST_PATTERNS:
        return _Names(fault=f"has more than {MOST_PATTERNS} patterns that are not plain names")
    options, searches = re2.Options(), []
    options.log_errors, options.max_mem = False, _PATTERN_BYTES // max(1, len(patterns))
    for pattern in patterns:
        try:
            searches.append(re2.compile(pattern, options).search)
        except re2.error:
            return _Names(fault=f"has {quote(pattern, 80)}, which is too large or not RE2. RE2 has no look-ahead")
    return _Names(frozenset(terms.difference(patterns)), tuple(searches), not _ANY_NAME.isdisjoint(patterns))


@lru_cache(maxsize=64)
def _requirements(text: str) -> tuple[Requirement, ...] | str:
    try:
        return tuple(selectors.parse({keys.SELECT: text}).requirements)
    except selectors.SelectorError as error:
        return error.problem


class Filter(NamedTuple):
    """A list of patterns and a selector, either of which suffices. With neither, every namespace passes."""

    key: str
    patterns: str
    selector: str
    too_long: bool = False

    @classmethod
    def read(cls, annotations: Mapping[str, str], key: str) -> Self:
        texts = annotations.get(key) or "", annotations.get(key + api.SELECTOR_SUFFIX) or ""
        return cls(key, "", "", too_long=True) if max(map(len, texts)) > MOST_CHARACTERS else cls(key, *texts)

    @property
    def faults(self) -> list[str]:
        if self.too_long:
            return [f"{self.key} or its selector has more than {MOST_CHARACTERS} characters"]
        found = [f"{self.key} {fault}"] if (fault := _names(self.patterns).fault) else []
        problem = _requirements(self.selector)
        return found + ([f"{self.key}{api.SELECTOR_SUFFIX} {problem}"] if isinstance(problem, str) else [])

    @property
    def passes_all(self) -> bool:
        return not self.too_long and (_names(self.patterns).everyone or not (self.patterns or self.selector))

    def judge(self, receiver: Receiver) -> Verdict:
        if self.too_long or self.passes_all:
            return Verdict.UNKNOWN if self.too_long else Verdict.GRANTED
        names = _names(self.patterns)
        by_name = Verdict.UNKNOWN if names.fault else Verdict.NOT_TARGETED
        if names.match(receiver.name):
            by_name = Verdict.GRANTED if _has_own_name(receiver, receiver.name) else Verdict.NOT_TRUSTED
        return max(by_name, self._by_labels(receiver))

    def _by_labels(self, receiver: Receiver) -> Verdict:
        terms = _requirements(self.selector)
        if not self.selector or isinstance(terms, str):
            return Verdict.NOT_TARGETED
        if not all(each.met_by(receiver.namespace.labels) for each in terms):
            return Verdict.NOT_TARGETED
        trusted = not any(_is_claimable(receiver, each) for each in terms) or receiver.is_vouched_for(receiver.name)
        return Verdict.GRANTED if trusted else Verdict.NOT_TRUSTED


def _has_own_name(receiver: Receiver, name: str) -> bool:
    namespace = receiver.forest.namespaces.get(name)
    return namespace is not None and (is_named_by_operator(namespace) or receiver.is_vouched_for(name))


def _is_claimable(receiver: Receiver, term: Requirement) -> bool:
    if term.key == keys.NAMESPACE_NAME or keys.is_tree_label(term.key):
        name = receiver.name if term.key == keys.NAMESPACE_NAME else term.key.removesuffix(keys.TREE_SUFFIX)
        return not (term.negated or _has_own_name(receiver, name))
    return is_tenants_label(receiver.forest, receiver.policies.get(CLUSTER), term.key)


class Reflection(NamedTuple):
    """The audience of a source that allows reflection."""

    allowed: Filter
    pushed: Filter | None

    @property
    def faults(self) -> list[str]:
        return self.allowed.faults + (self.pushed.faults if self.pushed else [])

    @property
    def pushes_everywhere(self) -> bool:
        return self.pushed is not None and self.pushed.passes_all and self.allowed.passes_all

    def judge(self, receiver: Receiver, *, pulls: bool) -> Verdict:
        if pulls:
            return self.allowed.judge(receiver)
        return min(self.allowed.judge(receiver), self.pushed.judge(receiver)) if self.pushed else Verdict.NOT_TARGETED

    def candidates(self, forest: Forest) -> Iterable[str]:
        return forest.namespaces if self.pushed else ()


def is_true(annotations: Mapping[str, str], key: str) -> bool:
    return (annotations.get(key) or "").strip().lower() == "true"


def reflection_of(metadata: Json) -> Reflection | None:
    """A mirror is never a source. Nor is a copy, which has its source's annotations."""
    annotations = metadata.get("annotations") or {}
    if not is_true(annotations, api.ALLOWED) or is_mirror(annotations) or is_copy(metadata):
        return None
    pushed = Filter.read(annotations, api.AUTO_NAMESPACES) if is_true(annotations, api.AUTO_ENABLED) else None
    return Reflection(Filter.read(annotations, api.ALLOWED_NAMESPACES), pushed)


def is_mirror(annotations: Mapping[str, str]) -> bool:
    return bool((annotations.get(api.REFLECTS) or "").strip())


def is_copy(metadata: Json) -> bool:
    return keys.INHERITED_FROM in (metadata.get("labels") or ())


def reflector_offer(source: Ref, reflection: Reflection, created: str) -> Offer:
    return Offer(source, source, source.name, reflection, created=created)
