"""Who is whose parent. Every walk here survives cycles, missing parents and any depth."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from enum import StrEnum
from itertools import takewhile
from typing import NamedTuple

from shared.api import keys
from shared.forest.ancestry import Ancestor, Ancestry
from shared.forest.index import Index
from shared.forest.policy.tree_rules import CLUSTER, INHERIT, PROPAGATION, TreeRules
from shared.forest.records import Anchor, Declared, Hierarchy, Namespace
from shared.forest.scope import Scope


class Halt(StrEnum):
    IN_CYCLE = "InCycle"
    ILLEGAL_PARENT = "IllegalParent"
    PARENT_MISSING = "ParentMissing"
    HIERARCHY_LOST = "HierarchyLost"


class Lineage(NamedTuple):
    """A namespace and then its living ancestors. Past a halt, those are the ones that its membership record names."""

    names: list[str]
    halt: Halt | None = None  # Why `top` is halted.
    beyond: int = 0  # How many of the names lie past that halt.

    @property
    def unbroken(self) -> list[str]:
        """The names up to the root, or to the first namespace that is halted itself."""
        return self.names[: -self.beyond] if self.beyond else self.names

    @property
    def top(self) -> str:
        return self.names[-1 - self.beyond]


# Gives all of a namespace's labels and annotations in place of its tree, or None to leave that to the tree.
Overlay = Callable[["Forest", Namespace, Lineage], tuple[dict[str, str], dict[str, str]] | None]


class Forest:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.overlays: Sequence[Overlay] = ()
        self.offers_label: Callable[[str], bool] = lambda _: False  # Whether a tenant could get it from an overlay.
        self.namespaces: dict[str, Namespace] = {}
        self.hierarchies: dict[str, Hierarchy] = {}
        self.anchors: dict[str, dict[str, Anchor]] = {}
        # False while the HierarchyConfiguration CRD is absent or being deleted, when no parent can be trusted.
        self.hierarchies_served = True
        self.hierarchies_since = ""  # When that CRD was installed.
        # Namespaces known to have no HierarchyConfiguration on purpose, whatever their labels still say.
        self.released: set[str] = set()
        self.detached: set[str] = set()  # The UIDs of the anchors that were seen to lose their namespaces.
        self.tree_rules: dict[str, TreeRules] = {}  # By origin, as are the marks.
        # The sections that a Namespace says it has. Its mark outlives them if they go down with their CRD.
        self.rule_marks: dict[str, frozenset[str]] = {}
        self._parents: dict[str, str] = {}
        self._children = Index()
        self._labelled_children = Index()
        self._anchor_holders = Index()
        self._externals = Index()
        self._ancestries: dict[str, Ancestry] = {}  # The last sound record of each namespace that has one.
        self._adrift: dict[str, Ancestry] = {}  # Those of them whose parent is not the one in the record, or is gone.
        self._adrift_below = Index()  # The same, by each ancestor in the record.
        self._wards: dict[str, list[str]] = {}  # Worked out for one guardian at a time, when it is needed.

    def copy(self) -> "Forest":
        """Make a forest on which a change can be tried out."""
        twin = Forest(self.scope)
        twin.overlays, twin.offers_label = self.overlays, self.offers_label
        twin.take_structure(self)
        twin.anchors = {parent: dict(held) for parent, held in self.anchors.items()}
        twin._anchor_holders = self._anchor_holders.copy()
        twin.hierarchies_served, twin.hierarchies_since = self.hierarchies_served, self.hierarchies_since
        twin.detached, twin.tree_rules = set(self.detached), dict(self.tree_rules)
        return twin

    def take_structure(self, other: "Forest") -> None:
        """Replace all namespaces and hierarchies with another forest's, many times faster than one by one."""
        self.namespaces, self.hierarchies = dict(other.namespaces), dict(other.hierarchies)
        self._parents, self._children = dict(other._parents), other._children.copy()
        self._labelled_children, self._externals = other._labelled_children.copy(), other._externals.copy()
        self._ancestries, self._wards = dict(other._ancestries), {}
        self._adrift, self._adrift_below = dict(other._adrift), other._adrift_below.copy()
        self.released, self.rule_marks = set(other.released), dict(other.rule_marks)

    def put_namespace(self, name: str, namespace: Namespace | None) -> None:
        wards, before = self._wards, self._mooring(name)
        if old := self.namespaces.pop(name, None):
            self._unindex(old, name)
        if namespace:
            self.namespaces[name] = namespace
            self._index(namespace, name)
        if name in self.released and not (namespace and self.shows_hierarchy(namespace)):
            self.released.remove(name)
        self._note_mark(name, namespace)
        self._note_ancestry(name, old, namespace)
        if old and namespace and old.uid == namespace.uid and old.owner != namespace.owner:
            self._note_owner(name, old.owner, namespace.owner)
        self._link(name)
        if not (old and namespace):
            for child in self._children[name]:
                self._moor(child)
        if wards and self._mooring(name) == before:
            self._wards = wards  # Most changes leave them as they are, and there may be many to work out.

    def _index(self, namespace: Namespace, name: str) -> None:
        if not self.scope.manages(name):
            return
        if namespace.manager:
            for ancestor in namespace.labelled_ancestors:
                self._externals.add(ancestor, name)
        elif parent := namespace.labelled_parent:
            self._labelled_children.add(parent, name)

    def _unindex(self, namespace: Namespace, name: str) -> None:
        self._labelled_children.discard(namespace.labelled_parent, name)
        for ancestor in namespace.labelled_ancestors if namespace.manager else ():
            self._externals.discard(ancestor, name)

    def _note_mark(self, name: str, namespace: Namespace | None) -> None:
        origin = CLUSTER if name == self.scope.home else name
        self.rule_marks.pop(origin, None)
        text = namespace.annotations.get(keys.HAS_RULES) if namespace else None
        if text and (sections := frozenset(text.partition("@")[0].split(",")) & {INHERIT, PROPAGATION}):
            self.rule_marks[origin] = sections

    def _mooring(self, name: str) -> object:
        """Gather all that the wards of any namespace can depend on in this one."""
        if not self._adrift:
            return None
        namespace = self.namespaces.get(name)
        own = namespace and (namespace.uid, namespace.terminating, self.shows_hierarchy(namespace))
        return own, self.parent(name), self.recorded(name), name in self.hierarchies, name in self.released

    def _note_ancestry(self, name: str, old: Namespace | None, new: Namespace | None) -> None:
        ancestry = new.ancestry if new else ()
        # We write the record and the parent's label together, so only a root has neither. An orphan has no such label.
        erased = new and not ancestry and (new.labelled_parent or (self.parent(name) and name in self._adrift))
        if ancestry:
            self._ancestries[name] = ancestry
        elif not (old and new and old.uid == new.uid and (ancestry is None or erased)):
            self._ancestries.pop(name, None)

    def _note_owner(self, name: str, old: str, new: str) -> None:
        if anchor := self.anchor(old, name):
            self.detached.add(anchor.uid)
        if anchor := self.anchor(new, name):
            self.detached.discard(anchor.uid)

    def recall_ancestry(self, name: str, other: "Forest") -> None:
        """Where a namespace's record is damaged or erased, take the last sound one that another forest saw."""
        namespace, seen = self.namespaces.get(name), other.namespaces.get(name)
        if namespace and seen and namespace.uid == seen.uid and not namespace.ancestry and name in other._ancestries:
            self._ancestries[name] = other._ancestries[name]
            self._link(name)

    def put_rules(self, origin: str, rules: TreeRules | None) -> None:
        if rules and (origin == CLUSTER or self.scope.governs(origin)):
            self.tree_rules[origin] = rules
        else:
            self.tree_rules.pop(origin, None)

    def drop_mark(self, origin: str) -> None:
        """Take it as known that an origin has no rules but those that it states."""
        if self.rule_marks.pop(origin, None) and (marked := self.namespaces.get(origin or self.scope.home)):
            annotations = {key: value for key, value in marked.annotations.items() if key != keys.HAS_RULES}
            self.namespaces[marked.name] = replace(marked, annotations=annotations)

    @property
    def has_tree_rules(self) -> bool:
        return bool(self.tree_rules or self.rule_marks)

    @property
    def caps_size(self) -> bool:
        return any(rules.caps_size for rules in self.tree_rules.values())

    def rules_at(self, origin: str) -> TreeRules | None:
        """Give one policy's rules. Where only their mark is left, nobody is known to have removed them."""
        if origin in self.rule_marks and origin not in self.tree_rules:
            return TreeRules(origin, {}, self.rule_marks[origin])
        return self.tree_rules.get(origin)

    def rules_over(self, lineage: Sequence[str]) -> list[TreeRules]:
        """Give the rules for a namespace, which is given with its ancestors, from the cluster's down."""
        return list(filter(None, map(self.rules_at, (CLUSTER, *reversed(lineage))))) if self.has_tree_rules else []

    def put_hierarchy(self, name: str, hierarchy: Hierarchy | None) -> None:
        wards, before = self._wards, self._mooring(name)
        if hierarchy:
            self.hierarchies[name] = hierarchy
            self.released.discard(name)
        else:
            self.hierarchies.pop(name, None)
        self._link(name)
        if wards and self._mooring(name) == before:
            self._wards = wards

    def put_anchor(self, parent: str, name: str, anchor: Anchor | None) -> None:
        held = self.anchors.setdefault(parent, {})
        if self.detached and (old := held.get(name)) and not (anchor and anchor.uid == old.uid and not anchor.detached):
            self.detached.discard(old.uid)  # It has gone, or now bears the mark itself.
        if anchor:
            held[name] = anchor
            self._anchor_holders.add(name, parent)
        else:
            held.pop(name, None)
            self._anchor_holders.discard(name, parent)
        if not held:
            del self.anchors[parent]

    def _link(self, name: str) -> None:
        self._children.discard(self._parents.pop(name, ""), name)
        if self.exists(name) and (parent := self._stated_parent(self.namespaces[name])):
            self._parents[name] = parent
            self._children.add(parent, name)
        self._moor(name)

    def _stated_parent(self, namespace: Namespace) -> str:
        if namespace.manager:
            return ""
        if namespace.owner:
            return namespace.owner
        if hierarchy := self.hierarchies.get(namespace.name):
            return hierarchy.parent
        # Its HierarchyConfiguration goes long before it does, and it is a member to the end.
        recorded = self._ancestries.get(namespace.name) if namespace.terminating else None
        return recorded[-1].name if recorded else namespace.pending_parent

    def _moor(self, name: str) -> None:
        recorded, parent = self._ancestries.get(name), self.parent(name)
        for ancestor in self._adrift.pop(name, ()):
            self._adrift_below.discard(ancestor.name, name)
        if recorded and not (recorded[-1].name == parent and self.exists(parent)):
            self._adrift[name] = recorded
            for ancestor in recorded:
                self._adrift_below.add(ancestor.name, name)
        self._wards = {}

    def exists(self, name: str) -> bool:
        """Say whether there is such a namespace and it is managed."""
        return name in self.namespaces and self.scope.manages(name)

    def parent(self, name: str) -> str:
        """Give the parent in force, which need not exist, or nothing for a root."""
        return self._parents.get(name, "")

    def owner(self, name: str) -> str:
        """Give the parent of a subnamespace, or nothing for any other namespace."""
        namespace = self.namespaces.get(name)
        return namespace.owner if namespace and not namespace.terminating and self.scope.manages(name) else ""

    def children(self, name: str) -> Collection[str]:
        return self._children[name]

    def anchor(self, parent: str, name: str) -> Anchor | None:
        held = self.anchors.get(parent)
        return held.get(name) if held else None

    def anchor_holders(self, name: str) -> Collection[str]:
        """Give the namespaces that hold an anchor of this name."""
        return self._anchor_holders[name]

    def externals_below(self, name: str) -> Collection[str]:
        """Give the external namespaces whose own hierarchy has an ancestor of this name."""
        return self._externals[name]

    def is_parent(self, name: str) -> bool:
        """True from before the first child exists until after the last has lost its labels."""
        return bool(self._children[name] or name in self.anchors or self._labelled_children[name] or self.wards(name))

    def declared(self, namespace: Namespace) -> Declared:
        """Give the managed metadata asked for at this level. An anchor's replaces the subnamespace's own."""
        holder = self.anchor(namespace.owner, namespace.name) or self.hierarchies.get(namespace.name)
        return holder.declared if holder else self._salvaged(namespace)

    def _salvaged(self, namespace: Namespace) -> Declared:
        """A subnamespace that has outlived both CRDs must have declared whatever it does not share with its parent."""
        parent = self.namespaces.get(namespace.owner)
        if not parent or not "" < namespace.created < self.hierarchies_since:
            return Declared()
        labels = namespace.labels.items() - parent.labels.items()
        annotations = namespace.annotations.items() - parent.annotations.items()
        return Declared(
            tuple(sorted(pair for pair in labels if self.scope.manages_label(pair[0]))),
            tuple(sorted(pair for pair in annotations if self.scope.manages_annotation(pair[0]))),
        )

    def shows_hierarchy(self, namespace: Namespace) -> bool:
        """Say whether a namespace carries metadata that only a HierarchyConfiguration can have caused."""
        if namespace.manager or (namespace.initial_parent and not namespace.terminating):
            return False
        if namespace.labelled_ancestors:
            return True
        return keys.HAS_CHILDREN in namespace.labels and (
            any(map(self.scope.manages_label, namespace.labels))
            or any(map(self.scope.manages_annotation, namespace.annotations))
        )

    def lacks_hierarchy(self, name: str) -> bool:
        """Say whether a namespace's HierarchyConfiguration is gone although nobody was seen to delete it."""
        if name in self.hierarchies or name in self.released or not self.exists(name):
            return False
        return self.shows_hierarchy(self.namespaces[name])

    def last_known_parent(self, name: str) -> str:
        return self.namespaces[name].labelled_parent if self.lacks_hierarchy(name) else self.parent(name)

    def last_known_children(self, name: str) -> list[str]:
        """Give the namespaces in whose last known lineage this one comes next."""
        children, labelled, wards = self._children[name], self._labelled_children[name], self.wards(name)
        if not (children or labelled or wards) or not self.exists(name):
            return []
        cut_off = (ward for ward in wards if not self.exists(self.last_known_parent(ward)))
        # One that is terminating has no hierarchy either, but stays a child by its record.
        lost = (each for each in labelled if each not in children and self.lacks_hierarchy(each))
        return [*children, *lost, *cut_off]

    def recorded(self, name: str) -> Ancestry:
        """Give the last sound membership record of a namespace."""
        return self._ancestries.get(name, ())

    def lives(self, ancestor: Ancestor) -> bool:
        """A later namespace of the same name is a stranger."""
        return self.exists(ancestor.name) and self.namespaces[ancestor.name].uid == ancestor.uid

    def guardian(self, name: str) -> str:
        """Give the nearest ancestor in a namespace's record that still lives."""
        return next((each.name for each in reversed(self.recorded(name)) if self.lives(each)), "")

    @property
    def may_have_wards(self) -> bool:
        return bool(self._adrift)

    def wards(self, name: str) -> Collection[str]:
        """Give the halted namespaces that stay below this one by their records alone."""
        # At start-up, every full namespace is adrift until its HierarchyConfiguration is listed.
        if not (self._adrift and (strays := self._adrift_below[name])):
            return ()
        if name not in self._wards:
            nearest = (each for each in strays if self.guardian(each) == name)
            self._wards[name] = [each for each in nearest if (own := self._unbroken(each)).halt and own.top == each]
        return self._wards[name]

    def above(self, name: str) -> str:
        """Give the next in a last known lineage: the last known parent or, where that is gone, the guardian."""
        parent = self.last_known_parent(name)
        return parent if not parent or self.exists(parent) else self.guardian(name)

    def lineage(self, name: str) -> Lineage:
        lineage = part = self._unbroken(name)
        if not lineage.halt or not self.recorded(lineage.top):
            return lineage
        names = dict.fromkeys(lineage.names)
        while part.halt and (guardian := self.guardian(part.top)) and guardian not in names:
            part = self._unbroken(guardian)
            names |= dict.fromkeys(part.names)
        return Lineage(list(names), lineage.halt, len(names) - len(lineage.names))

    def ancestry(self, lineage: Lineage) -> Ancestry:
        """Give a namespace's ancestors as its record should: the living as they stand, with the lost between them."""
        found: list[Ancestor] = []
        for name, upper in zip(lineage.names, (*lineage.names[1:], ""), strict=True):
            if lineage.halt and not (upper and upper == self.parent(name)):
                found += self._lost_above(name, upper)
            if upper:
                found.append(Ancestor(upper, self.namespaces[upper].uid))
        return tuple(reversed(found))

    def _lost_above(self, name: str, guardian: str) -> list[Ancestor]:
        if not self._unbroken(name).halt:
            return []
        return list(takewhile(lambda each: each.name != guardian or not self.lives(each), self.recorded(name)[::-1]))

    def _unbroken(self, name: str) -> Lineage:
        depths = {name: 0}
        top = name
        while (parent := self._parents.get(top, "")) in self.namespaces and self.scope.manages(parent):
            if parent in depths:
                return Lineage(list(depths)[: depths[parent] + 1], Halt.IN_CYCLE)
            depths[parent] = len(depths)
            top = parent
        if parent:
            return Lineage(list(depths), Halt.PARENT_MISSING if self.scope.manages(parent) else Halt.ILLEGAL_PARENT)
        lost = self.lacks_hierarchy(top) and not self.namespaces[top].terminating
        return Lineage(list(depths), Halt.HIERARCHY_LOST if lost else None)

    def last_known_lineage(self, name: str) -> list[str]:
        """Like `lineage`, but go once round a cycle, and by the tree labels past a lost HierarchyConfiguration."""
        names = {name: None}
        while (name := self.above(name)) and name not in names:
            names[name] = None
        return list(names)

    def root(self, name: str) -> str:
        return self.lineage(name).names[-1]

    def subtree(self, name: str) -> Iterator[str]:
        """Give a namespace and then its descendants, wards included, each after the one above it."""
        found, seen = [name], {name}
        for member in found:
            yield member
            for below in (self._children[member], self.wards(member)):
                found += [each for each in below if each not in seen]
                seen.update(below)

    def governed_by(self, origin: str) -> list[str]:
        """Give the namespaces that a policy is for: its own subtree, or all of them if it is the cluster's."""
        return list(self.namespaces if origin == CLUSTER else self.subtree(origin))

    def frozen(self, lineage: Lineage) -> bool:
        """Say whether a part of what this namespace inherits can no longer be known, and must stay as it is.

        A terminating ancestor counts, since its objects are vanishing. What the living ones say still holds.
        """
        if lineage.halt or not self.hierarchies_served:
            return True
        return any(self.namespaces[name].terminating for name in lineage.names if name in self.namespaces)

    def allows_cascade(self, name: str) -> bool:
        hierarchies = (self.hierarchies.get(member) for member in self._unbroken(name).names)
        return any(hierarchy and hierarchy.allows_cascade for hierarchy in hierarchies)
