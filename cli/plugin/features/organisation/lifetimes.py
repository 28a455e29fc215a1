"""Finds the subnamespaces to which a file gives a lifetime. `render` refuses those, since they would never expire."""

from collections.abc import Iterator

from cli.plugin.features.organisation.file import File
from cli.plugin.features.organisation.syntax import Mistake
from cli.plugin.features.organisation.writes import object_write
from shared.api import keys
from shared.api.catalogue import Catalogue
from shared.api.names import quote
from shared.api.resource import CLUSTER_POLICIES, NAMESPACE_POLICIES, Json
from shared.forest.hierarchy.lifetimes import first_lifetime
from shared.forest.policy.tree_rules import LIFECYCLE
from shared.forest.records import Anchor, Namespace
from shared.forest.scope import Scope
from shared.forest.tree import Forest
from shared.preview.snapshot import Snapshot

_WHY = "which cannot be rendered: its anchor would retain it, and the next sync would undo a deletion"


def lifetimes_in(file: File) -> Iterator[Mistake]:
    forest = _ruled_forest(file)
    for name, node in file.nodes.items():
        anchor = Anchor(node.parent, name, ttl=node.settings.get("ttl"))
        if node.expires:
            advice = "remove the ttl, or create it with `apply` or `create` instead"
            yield file.mistake(name, f"{quote(name)} has a ttl, {_WHY}; {advice}", ".ttl")
        elif forest and node.has_anchor and not node.retain and first_lifetime(forest, anchor):
            advice = "exempt it with lifecycle.protect, give it `retain: true`, or create it with `apply` instead"
            yield file.mistake(name, f"a policy in this file gives {quote(name)} a lifetime, {_WHY}; {advice}")


def _ruled_forest(file: File) -> Forest | None:
    """Give the file's trees with their lifecycle rules, if it has any."""
    policies: dict[str, dict[tuple[str, str], Json]] = {}
    for address, entry in file.objects.items():
        if address.part.resource in (NAMESPACE_POLICIES, CLUSTER_POLICIES) and LIFECYCLE in entry:
            write = object_write(address, entry)
            policies.setdefault(write.resource.name, {})[write.namespace, write.name] = write.change(write.blank)
    if not policies:
        return None
    forest = Snapshot(Catalogue(()), policies).forest(Scope())
    for name, node in file.nodes.items():
        forest.put_namespace(name, Namespace(name, {}, {keys.SUBNAMESPACE_OF: node.parent} if node.parent else {}))
    return forest
