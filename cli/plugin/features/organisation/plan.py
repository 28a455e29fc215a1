"""The steps that turn the organisation in a cluster into the one in a file, in a safe order.

They follow from what is stored, so after an interruption they are the steps that are left.
"""

from collections.abc import Iterator, Mapping
from enum import IntEnum, StrEnum
from typing import NamedTuple

from cli.plugin.features.organisation.cluster import Cluster, pairs_in
from cli.plugin.features.organisation.file import MOST_LEVELS, File
from cli.plugin.features.organisation.model import Address, Node, Organisation
from cli.plugin.features.organisation.wording import differences
from cli.plugin.parts.feature_list import SETTINGS, TRUSTING_SECTIONS
from cli.plugin.parts.part import Setting
from shared.api import keys
from shared.api.names import quote
from shared.api.resource import ANCHORS, HIERARCHIES, NAMESPACES, Json
from shared.forest.hierarchy.cascades import protected_within
from shared.forest.scope import Scope

STAND_BY = ".replacing"  # Ends the name of the binding that holds a role while the real one is made again.


class Verb(StrEnum):
    CREATE = "create"
    MOVE = "move"
    CHANGE = "change"
    DELETE = "delete"


class Phase(IntEnum):
    """A phase begins only when all of the one before has been done."""

    TREE_AND_LIMITS = 0
    ACCESS = 1
    PRUNE_NAMESPACES = 2
    PRUNE_ACCESS = 3  # This late, since it may take away the caller's own rights.
    PRUNE_LIMITS = 4


class _Turn(IntEnum):
    """The order within one level of the tree."""

    MAKE_WAY = 0
    OLD_LIMITS = 1  # A move brings in the new parent's users, so the namespace's own limits come first.
    MOVE = 2
    CREATE = 3
    CHANGE = 4
    NEW_LIMITS = 5


class Step(NamedTuple):
    # The phase, the level and the turn. Levels go from the top down, so a new parent is always in its own final
    # place, and no move can close a cycle.
    rank: tuple[Phase, int, int]
    verb: Verb
    namespace: str
    address: Address | None = None  # Without one, the step is about the namespace itself.
    detail: str = ""
    is_partial: bool = False  # A later step adds the sections that trust a namespace which is yet to be created.

    @property
    def subject(self) -> str:
        return str(self.address or f"Namespace {quote(self.namespace)}")


class Plan(NamedTuple):
    steps: list[Step]
    extra: list[Step]  # What is only in the cluster, and would be deleted by --prune.
    kept: list[Step]  # What is only in the cluster, and never would.

    def taken(self, *, prune: bool) -> list[Step]:
        return _in_order([*self.steps, *self.extra]) if prune else self.steps


def plan(file: File, cluster: Cluster) -> Plan:
    levels = file.levels
    steps = [
        step for name, node in file.nodes.items() for step in _namespace_steps(node, cluster, levels[name])
    ] + list(_object_steps(file, cluster, levels))
    extra, kept = _extra_namespaces(file, cluster)
    created = {step.address for step in steps if step.verb is Verb.CREATE}
    for address in _extra_objects(file, cluster):
        part, namespace, name = address
        phase = Phase.PRUNE_ACCESS if part.grants else Phase.PRUNE_LIMITS
        step = Step((phase, -levels[namespace], 0), Verb.DELETE, namespace, address)
        if name.endswith(STAND_BY) and Address(part, namespace, name.removesuffix(STAND_BY)) in file.objects:
            steps.append(step._replace(detail="left by an apply that was interrupted"))
        elif part.grants and any(Address(part, above, name) in created for above in file.lineage(namespace)[1:]):
            extra.append(step._replace(rank=(Phase.ACCESS, 0, _Turn.MAKE_WAY)))  # It is in the way of a copy.
        else:
            extra.append(step)
    return Plan(_in_order(steps), _in_order(extra), _in_order(kept))


def _in_order(steps: list[Step]) -> list[Step]:
    return sorted(steps, key=lambda step: (step.rank, step.namespace, step.subject))


def _namespace_steps(node: Node, cluster: Cluster, level: int) -> Iterator[Step]:
    def step(turn: _Turn, verb: Verb, detail: str) -> Step:
        return Step((Phase.TREE_AND_LIMITS, level, turn), verb, node.name, detail=detail)

    if not (old := cluster.organisation.nodes.get(node.name)):
        restored = ["restored, since it is set aside"] * cluster.is_set_aside(node.name)
        yield step(_Turn.CREATE, Verb.CREATE, "; ".join([_place(node), *restored, *differences({}, _settings(node))]))
        return
    if (old.parent, old.is_full) != (node.parent, node.is_full):
        yield step(_Turn.MOVE, Verb.MOVE, f"from {_place(old)} to {_place(node)}")
    elif node.is_full and _is_half_released(cluster, node):
        yield step(_Turn.MOVE, Verb.MOVE, f"finish its release from {quote(node.parent)}")
    held, shown = cluster.labels_beneath(old.name) if node.own_labels else {}, cluster.metadata(old.name)["labels"]
    held |= dict(node.own_labels.items() & shown.items())
    old = old._replace(own_labels={key: held[key] for key in node.own_labels if key in held})
    if cluster.is_always_retained(old.name, old.parent):
        old = old._replace(retain=node.retain or node.expires)  # It would outlive its ttl.
    if not old.is_full and not cluster.snapshot.knows(ANCHORS, [old.parent]):  # Its hierarchy repeats the labels.
        spec = (cluster.snapshot.get(HIERARCHIES, keys.HIERARCHY_NAME, old.name) or {}).get("spec") or {}
        old = old._replace(labels=pairs_in(spec, "labels"), annotations=pairs_in(spec, "annotations"))
        old = old._replace(has_anchor=True, retain=node.retain, settings=node.settings)
    if not (node.is_full or node.has_anchor):
        old = node._replace(cascade=old.cascade)
    changes = (
        [] if old == node else differences(_settings(old._replace(settings=_respelled(old, node))), _settings(node))
    )
    if node.has_anchor and not old.has_anchor and old.parent == node.parent and not old.is_full:
        changes.insert(0, "create its anchor")
    if changes:
        yield step(_Turn.CHANGE, Verb.CHANGE, "; ".join(changes))


def _place(node: Node) -> str:
    kind = "a full child" if node.is_full else "a subnamespace"
    return f"{kind} of {quote(node.parent)}" if node.parent else "a root"


def _is_half_released(cluster: Cluster, node: Node) -> bool:
    anchor = cluster.anchor(node.name, node.parent)
    asked = (anchor["metadata"].get("annotations") or {}).get(keys.RELEASE) if anchor else None
    return asked is not None and asked == cluster.metadata(node.name).get("uid")


def _settings(node: Node) -> Json:
    own = {"labels": node.labels, "annotations": node.annotations, "ownLabels": node.own_labels}
    return {key: value for key, value in (own | {"cascade": node.cascade, "retain": node.retain}).items() if value} | {
        **node.settings
    }


def _respelled(old: Node, new: Node) -> Mapping[str, str]:
    """Give the stored settings, each in the file's spelling if that means the same."""
    same = (each.key for each in SETTINGS if means_same(each, old.settings.get(each.key), new.settings.get(each.key)))
    return {**old.settings, **{key: new.settings[key] for key in same}}


def means_same(setting: Setting, stored: str | None, wanted: str | None) -> bool:
    try:
        return stored is not None and wanted is not None and setting.meaning(stored) == setting.meaning(wanted)
    except ValueError:
        return False


def _object_steps(file: File, cluster: Cluster, levels: Mapping[str, int]) -> Iterator[Step]:
    present = cluster.organisation
    new = file.nodes.keys() - present.nodes.keys()
    for address, entry in file.objects.items():
        part, namespace, _ = address
        old = present.objects.get(address)
        if old is not None and (old == entry or part.meaning(old) == part.meaning(entry)):
            continue
        waits = bool(part.only_name) and not new.isdisjoint(_trusted(entry))
        if waits and (first := _without_new_trust(entry, old or {})) != (old or {}):
            yield _object_step(_limit_rank(address, present, levels), address, old, first)._replace(is_partial=True)
            old = first
        if part.grants or waits:  # New bindings come first, so that one which takes over from another leaves no gap.
            # Changes go from the bottom up, since the caller's own binding is likely to be near the top.
            rank = Phase.ACCESS, 0 if old is None else MOST_LEVELS - levels[namespace], _Turn.CREATE
        else:
            rank = _limit_rank(address, present, levels)
        yield _object_step(rank, address, old, entry)


def _limit_rank(address: Address, present: Organisation, levels: Mapping[str, int]) -> tuple[Phase, int, _Turn]:
    is_old = not address.namespace or address.namespace in present.nodes
    return Phase.TREE_AND_LIMITS, levels[address.namespace], _Turn.OLD_LIMITS if is_old else _Turn.NEW_LIMITS


def _object_step(rank: tuple[Phase, int, int], address: Address, old: Json | None, entry: Json) -> Step:
    verb = Verb.CREATE if old is None else Verb.CHANGE
    return Step(rank, verb, address.namespace, address, "; ".join(differences(old or {}, entry)))


def _trusted(policy: Json) -> Iterator[str]:
    for holder in (policy, policy.get("defaults", {})):
        fields = (field for key in TRUSTING_SECTIONS for field in holder.get(key, {}).values())
        yield from (name for field in fields if isinstance(field, list) for name in field)


def _without_new_trust(policy: Json, old: Json) -> Json:
    kept = {key: value for key, value in policy.items() if key not in TRUSTING_SECTIONS}
    if "defaults" in policy:
        kept["defaults"] = _without_new_trust(policy["defaults"], old.get("defaults", {}))
    return kept | {key: old[key] for key in TRUSTING_SECTIONS if key in old}


def entry_for(step: Step, address: Address, file: File, cluster: Cluster) -> Json:
    """Give what a step writes."""
    entry = file.objects[address]
    return _without_new_trust(entry, cluster.organisation.objects.get(address, {})) if step.is_partial else entry


def _extra_objects(file: File, cluster: Cluster) -> Iterator[Address]:
    for address, entry in cluster.organisation.objects.items():
        part, namespace, _ = address
        is_covered = namespace in file.nodes if namespace else file.is_whole or part in file.stated
        if is_covered and address not in file.objects and not part.holds_secrets(entry):
            yield address


def _extra_namespaces(file: File, cluster: Cluster) -> tuple[list[Step], list[Step]]:
    present = cluster.organisation
    below = [name for name in present.subtrees(filter(present.nodes.get, file.nodes)) if name not in file.nodes]
    outside = set(present.subtrees(exported_tops(cluster))).difference(file.nodes, below) if file.is_whole else set()
    why_kept = dict.fromkeys(outside, "it is in none of the file's trees")
    forest = cluster.snapshot.forest(Scope()) if below else None
    for name in below:
        node = present.nodes[name]
        if forest and name in protected_within(forest, name):
            why_kept[name] = "it is protected"
        elif node.retain or cluster.is_always_retained(name, node.parent):
            why_kept[name] = "its anchor has the deletion policy Retain"
    # A child that the caller cannot see, or that Hedgerow does not describe, is not known to be unwanted.
    for name in below:
        for child in forest.hierarchies[name].children if forest and name in forest.hierarchies else ():
            if not cluster.snapshot.knows(NAMESPACES, [child]):
                why_kept.setdefault(name, f"you may not read its child {quote(child)}")
    for name in sorted(why_kept.keys() - outside):
        for above in present.lineage(name)[1:]:
            if above in file.nodes:
                break
            why_kept.setdefault(above, f"{quote(name)} stays below it")

    def step(name: str, detail: str) -> Step:
        return Step((Phase.PRUNE_NAMESPACES, -len(present.lineage(name)), 0), Verb.DELETE, name, detail=detail)

    doomed = [step(name, f"{_place(present.nodes[name])}, with all in it") for name in below if name not in why_kept]
    return doomed, [step(name, f"never pruned, since {why}") for name, why in why_kept.items()]


def exported_tops(cluster: Cluster) -> list[str]:
    """Give the tops of all trees, less the namespaces that every cluster comes with, unless they have children."""
    present = cluster.organisation
    return [
        name
        for name in present.tops
        if name in present.children or present.nodes[name].parent or not (name == "default" or name.startswith("kube-"))
    ]
