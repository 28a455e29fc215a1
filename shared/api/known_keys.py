"""Which of Hedgerow's labels and annotations exist, and where each has an effect."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from shared.api import keys, marks
from shared.api.names import quote
from shared.api.resource import ANCHORS, HIERARCHIES, NAMESPACES, Resource

SOURCE = Resource("", "", "", "object that propagates")

_PREFIXES = (f"{keys.GROUP}/", f"propagate.{keys.GROUP}/")
_NEVER_SOURCES = {kind.name for kind in (NAMESPACES, ANCHORS, HIERARCHIES)}


class KnownKey(NamedTuple):
    key: str
    carrier: Resource | None = None  # The kind on which users set it. Hedgerow's own keys have none.
    field: str = "annotations"
    any_case: bool = False
    guesses: tuple[str, ...] = ()  # Other names that people try for it, without the prefix.

    def is_spelled(self, key: str) -> bool:
        return (key.lower() if self.any_case else key) == self.key

    def works_on(self, resource: str, field: str) -> bool:
        if self.carrier is None:
            return True
        fits = resource not in _NEVER_SOURCES if self.carrier is SOURCE else resource == self.carrier.name
        return fits and field == self.field

    @property
    def place(self) -> str:
        kind = self.carrier.kind if self.carrier else "object"
        return f"{'a label' if self.field == 'labels' else 'an annotation'} on the {kind}"


CORE_KEYS = (
    *(KnownKey(key, NAMESPACES) for key in (keys.PARENT, keys.SUBNAMESPACE_OF, keys.EXTERNAL_MANAGER)),
    *(KnownKey(key, NAMESPACES, any_case=True) for key in (keys.PROTECT, keys.STANDALONE)),
    *(KnownKey(key, ANCHORS) for key in (keys.ADOPT, keys.RELEASE, keys.MOVABLE)),
    KnownKey(keys.MOVABLE, NAMESPACES),
    KnownKey(keys.DELETION_POLICY, ANCHORS, any_case=True),
    *(KnownKey(key, SOURCE) for key in (*keys.SELECTORS, keys.ENFORCE, keys.KEEP_PROPAGATING)),
)
_DEFINED = frozenset(value for value in vars(keys).values() if isinstance(value, str) and value.startswith(_PREFIXES))
# Those of Hedgerow's own records on a Namespace that sound like settings.
_NAMESPACE_RECORDS = (keys.LIFETIME, keys.SET_ASIDE, keys.PENDING_PARENT, keys.FORMER_PARENT)


def advice(known: Sequence[KnownKey], resource: str, field: str, given: Iterable[str]) -> Iterator[str]:
    """Say what is wrong with each of these keys that looks like Hedgerow's, and does nothing where it is."""
    for key in given:
        if not key.lower().startswith(_PREFIXES):
            continue
        subject = f"{field.removesuffix('s')} {quote(key)}"
        if namesakes := [each for each in known if each.is_spelled(key)]:
            if not any(each.works_on(resource, field) for each in namesakes):
                yield f"{subject} has no effect here; set it as {namesakes[0].place}"
            continue
        is_stray = key in _NAMESPACE_RECORDS and resource != NAMESPACES.name
        if is_stray or (key not in _DEFINED and not marks.RETAIN.is_spelled(key)):
            fault = "has no effect here" if is_stray else "is not known, and has no effect"
            near = nearest(known, key, resource)
            where = "" if near.works_on(resource, field) else f", as {near.place}"
            yield f"{subject} {fault}; the nearest known key is {near.key}{where}"


def nearest(known: Sequence[KnownKey], key: str, resource: str) -> KnownKey:
    """Compare the names after the slash, since the two prefixes are easily mixed up."""
    from difflib import SequenceMatcher

    def likeness(each: KnownKey) -> tuple[float, bool]:
        typed, name = (text.lower().partition("/")[2][:63] for text in (key, each.key))
        ratios = (SequenceMatcher(None, typed, spelling).ratio() for spelling in (name, *each.guesses))
        return max(ratios), each.works_on(resource, each.field)

    return max((each for each in known if each.carrier), key=likeness)
