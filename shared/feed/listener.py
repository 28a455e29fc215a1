"""What a feed tells whoever acts on it."""

from typing import TYPE_CHECKING

from shared.forest.records import Anchor

if TYPE_CHECKING:
    from shared.feed.tracked import Tracked


class Listener:
    """Each method is called once the forest holds the change, and must not block. This one ignores them all."""

    def placement_changed(self, name: str, old_parent: str) -> None:
        """Something has changed that the namespace's whole subtree depends on."""

    def namespace_changed(self, name: str, *, relabelled: bool) -> None:
        """A Namespace or its HierarchyConfiguration has changed."""

    def anchor_changed(self, parent: str, name: str, *, came_or_went: bool) -> None:
        """An anchor has changed."""

    def anchor_vanished(self, anchor: Anchor) -> None:
        """An anchor has gone although it held our finalizer."""

    def own_crds_changed(self) -> None:
        """One of Hedgerow's own CRDs has come, has another schema, is going, or has gone."""

    def config_changed(self) -> None:
        """The HNCConfiguration, what it resolves to, or the health of a kind's watch has changed."""

    def kind_changed(self, kind: "Tracked") -> None:
        """A kind has been listed in full, has another mode, or is no longer tracked."""

    def source_changed(self, kind: "Tracked", namespace: str, name: str, *, reach_changed: bool) -> None:
        """A source has changed."""

    def copy_changed(self, kind: "Tracked", namespace: str, name: str) -> None:
        """A copy has changed."""

    def policy_changed(self, origin: str, *, spec_changed: bool) -> None:
        """A NamespacePolicy or the ClusterPolicy has changed."""

    def baseline_changed(self, name: str, *, spec_changed: bool) -> None:
        """A BaselineBinding has changed."""
