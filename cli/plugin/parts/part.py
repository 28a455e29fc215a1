"""How a kind of object, or an annotation, is spelled in the organisation's file."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import NamedTuple

from shared.api import keys
from shared.api.models import Model
from shared.api.names import is_dns_subdomain, quote
from shared.api.policies import Fault, parse
from shared.api.resource import Json, Resource
from shared.forest.feature_list import kept_by


@dataclass(frozen=True, eq=False)
class Part:
    """An object's *entry* is what the file says of it. Unless a subclass says otherwise, that is its spec."""

    key: str
    resource: Resource
    model: type[Model]
    description: str
    only_name: str = ""  # For a kind with one object in each place, whose entry the file gives without a name.
    grants: bool = False  # It gives access, so it is written after every limit.

    def entry_of(self, item: Json) -> Json:
        return item.get("spec") or {}

    def written(self, item: Json, entry: Json) -> Json:
        """Give an object with this entry in it, and with all that the file does not cover left as it is."""
        return item | {"spec": entry}

    def meaning(self, entry: Json) -> object:
        """Give a value that is equal for all spellings of an entry."""
        return parse(self.model, entry, "")[0] or entry

    def is_name(self, name: str) -> bool:
        return is_dns_subdomain(name)

    def faults(self, namespace: str, entry: Json) -> Iterable[Fault]:
        """Give what is wrong with an entry that fits the schema. A field is given as in `.subjects[0].name`."""
        return parse(self.model, entry, "")[1]

    def references(self, entry: Json) -> Iterable[tuple[Resource, str]]:
        """Name the cluster-wide objects without which an entry does nothing."""
        return ()

    def reach(self, entry: Json) -> Iterable[str]:
        """Name the subtrees, besides its own, in which an entry has effects. An empty name stands for all."""
        return ()

    def must_replace(self, old: Json, new: Json) -> bool:
        """Say whether the API server would refuse this change of an entry as an update."""
        return False

    def is_in_force(self, item: Json) -> bool:
        """Say whether a limit that has just been written binds already."""
        return True

    def keeper(self, item: Json) -> str:
        """Say who else writes an object. The file leaves such an object out, and `apply` never touches it."""
        metadata = item["metadata"]
        labels = metadata.get("labels") or {}
        if origin := labels.get(keys.INHERITED_FROM):
            return f"it is a copy of the one in {quote(origin)}"
        if claimant := kept_by(self.resource, metadata):
            return f"a {claimant.kind.kind} keeps it"
        if owners := metadata.get("ownerReferences"):
            return f"it belongs to {owners[0].get('kind')} {quote(owners[0].get('name', ''))}"
        if manager := labels.get(keys.APP_MANAGED_BY):
            return f"its label {keys.APP_MANAGED_BY} says that {quote(manager)} manages it"
        return ""

    def holds_secrets(self, entry: Json) -> bool:
        """If so, `export` leaves the object out, and a file that lacks it is not taken to remove it."""
        return False


class Setting(NamedTuple):
    """A key of a namespace in the file that stands for an annotation on its anchor."""

    key: str
    annotation: str
    description: str
    meaning: Callable[[str], object] = str  # Equal for all spellings. It raises ValueError for a wrong one.
    names: Resource | None = None  # It is a list of objects of this kind, which the annotation joins with commas.
    on_full: bool = False  # A full namespace can have it too, as an annotation of the Namespace.


def suggestion(word: str, known: Iterable[str]) -> str:
    """End a message with the nearest valid word, or else with the few that there are."""
    words = {each.lower(): each for each in known}
    if near := get_close_matches(word[:100].lower(), words, n=1, cutoff=0.6):
        return f"; did you mean {quote(words[near[0]])}?"
    return f"; use one of {', '.join(words.values())}" if 0 < len(words) <= 20 else ""
