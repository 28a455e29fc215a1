"""The kinds that a cluster serves, and how a user's spelling finds one."""

from typing import NamedTuple

from shared.api.resource import Resource
from shared.api.subtree import entry_name


class Served(NamedTuple):
    resource: Resource
    singular: str
    verbs: frozenset[str]
    scalable: bool
    short_names: tuple[str, ...] = ()
    subresources: tuple[str, ...] = ()


class Catalogue(NamedTuple):
    served: tuple[Served, ...]  # The core group first, and each resource at its preferred version.
    stale_groups: frozenset[str] = frozenset()  # Their resources are unknown, which is not the same as gone.

    def find(self, group: str, resource: str) -> Served | None:
        """Accept a singular name and any letter case. With no group, prefer the core group, then take any."""
        group, resource = group.strip().lower(), resource.strip().lower()
        for entry in self.served:
            if resource in (entry.resource.plural, entry.singular) and group in ("", entry.resource.group):
                return entry
        return None

    def find_typed(self, typed: str) -> Served | None:
        """Take kubectl's spellings, `deployments.apps`, `deployment` and `deploy`, and the list API's."""
        wanted = typed.lower()
        for by_short_name in (False, True):
            for entry in self.served:
                resource = entry.resource
                names = entry.short_names if by_short_name else (resource.plural, entry.singular, resource.kind.lower())
                suffixes = ("", f".{resource.group}", f".{resource.version}.{resource.group}")
                if wanted in (entry_name(resource), *(name + suffix for name in names for suffix in suffixes)):
                    return entry
        return None

    def find_configured(self, group: str, resource: str) -> Served | None:
        """Read an entry of the HNCConfiguration. HNC also takes the start of a group, as in `networking`."""
        if (found := self.find(group, resource)) or (start := group.strip().lower()) in self.stale_groups:
            return found
        longer = tuple(entry for entry in self.served if entry.resource.group.startswith(start))
        return Catalogue(longer).find("", resource)
