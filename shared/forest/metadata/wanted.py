"""Which labels and annotations a namespace should carry."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from shared.api import keys
from shared.api.names import is_label_value, is_qualified_name
from shared.forest.ancestry import write_ancestry
from shared.forest.metadata.inheritance import (
    allowed_at,
    asked_by,
    born_with,
    inheritance,
    outlasting,
    own_value,
    read_record,
    recorded,
    write_record,
)
from shared.forest.metadata.origins import Level, with_held, write_origins
from shared.forest.metadata.pod_security import KEYS, MODES, rank, starting_labels
from shared.forest.metadata.tightening import tighten
from shared.forest.records import Declared, Namespace
from shared.forest.scope import Scope
from shared.forest.tree import Forest, Lineage

# The annotations in which a namespace's inheritance is recorded.
RECORDS = (keys.INHERITED_METADATA, keys.METADATA_ORIGINS, keys.INITIAL_POD_SECURITY, keys.POD_SECURITY_WAIVED)
# All that Hedgerow notes on a Namespace for its own use.
OWN_NOTES = frozenset(
    {keys.ANCESTRY, keys.FORMER_PARENT, keys.REMAINING_USAGE, *keys.PROFILE_RECORDS, keys.LIFETIME, *RECORDS}
)


class Metadata(NamedTuple):
    labels: dict[str, str]
    annotations: dict[str, str]


class Flaw(NamedTuple):
    """Why a declared pair cannot be used."""

    field: str  # "labels" or "annotations"
    key: str
    problem: str


def is_structural(label: str) -> bool:
    return keys.is_tree_label(label) or label in (keys.INCLUDED, keys.HAS_CHILDREN)


def flaws(scope: Scope, declared: Declared) -> Iterator[Flaw]:
    for field, pairs in zip(Declared._fields, declared, strict=True):
        for key, value in pairs:
            if not is_qualified_name(key):
                yield Flaw(field, key, "is not a valid key: use an optional DNS prefix, a slash and a short name")
            elif not scope.manages_key(field, key):
                flag = f"--managed-namespace-{field.removesuffix('s')}"
                yield Flaw(field, key, f"is not a managed {field.removesuffix('s')}: an operator can add it to {flag}")
            if field == "labels" and not is_label_value(value):
                yield Flaw(field, key, "has an invalid value: use up to 63 letters, digits, '-', '_' and '.'")


def wanted_metadata(forest: Forest, namespace: Namespace, lineage: Lineage) -> Metadata:
    """Give all of a namespace's metadata: its own as it is, and Hedgerow's as it should be."""
    return _overlaid(forest, namespace, lineage) or hierarchy_metadata(forest, namespace, lineage)


def wanted_pod_security(forest: Forest, namespace: Namespace, lineage: Lineage) -> Mapping[str, str]:
    """Give labels whose Pod Security keys are as they should be. That is quick where the tree has no say in them."""
    if given := _overlaid(forest, namespace, lineage):
        return given.labels
    ruled = {*recorded(namespace), *(key for level in forest.rules_over(lineage.names) for key in asked_by(level))}
    is_governed = any(forest.scope.manages_label(key) or ("labels", key) in ruled for key in KEYS)
    if is_governed or forest.frozen(lineage) or not namespace.version:
        return hierarchy_metadata(forest, namespace, lineage).labels
    return namespace.labels


def _overlaid(forest: Forest, namespace: Namespace, lineage: Lineage) -> Metadata | None:
    for overlay in forest.overlays if forest.scope.manages(namespace.name) else ():
        if given := overlay(forest, namespace, lineage):
            return Metadata(*given)
    return None


def hierarchy_metadata(forest: Forest, namespace: Namespace, lineage: Lineage) -> Metadata:
    """Give a namespace's metadata as its tree alone would have it."""
    scope = forest.scope
    if not scope.manages(namespace.name):
        labels = {key: value for key, value in namespace.labels.items() if key not in _ONLY_WHILE_MANAGED}
        return Metadata(labels, dict(namespace.annotations))
    labels = _without(namespace.labels, lambda key: is_structural(key) or scope.manages_label(key))
    labels |= _tree_labels(forest, namespace, lineage) | {keys.INCLUDED: "true"}
    if forest.is_parent(namespace.name):
        labels[keys.HAS_CHILDREN] = "true"
    annotations = _without(namespace.annotations, scope.manages_annotation)
    _record_ancestry(forest, namespace, lineage, annotations)
    wanted = Metadata(labels, annotations)
    manages_keys = scope.managed_labels or scope.managed_annotations
    if manages_keys or forest.has_tree_rules or not namespace.version or not annotations.keys().isdisjoint(RECORDS):
        _inherit(forest, namespace, lineage, wanted)
    return wanted


def _inherit(forest: Forest, namespace: Namespace, lineage: Lineage, wanted: Metadata) -> None:
    """Add the managed keys, and bring those inherited by a rule and the records of both to what they should be."""
    levels = levels_over(forest, namespace, lineage)
    if kept := outlasting(forest, namespace, levels):
        rest = write_record({key: given for key, given in recorded(namespace).items() if key not in kept})
        namespace = replace(namespace, annotations={**namespace.annotations, keys.INHERITED_METADATA: rest})
        levels[-1] = levels[-1]._replace(namespace=namespace)
    for level in reversed(levels):  # The level nearest the root comes last, and wins.
        wanted.labels.update(level.labels)
        wanted.annotations.update(level.annotations)
    maps = wanted._asdict()
    for field, key in recorded(namespace):
        if not forest.scope.manages_key(field, key):
            maps[field].pop(key, None)
            if (own := own_value(namespace, (field, key))) is not None:
                maps[field][key] = own
    due = inheritance(forest, namespace, levels)
    for (field, key), given in due.items():
        maps[field][key] = given.value
    waivers = tighten(forest, namespace, lineage, levels, wanted.labels, due)

    origins = write_origins(levels)
    if not forest.hierarchies_served and namespace.version:
        origins = namespace.annotations.get(keys.METADATA_ORIGINS, "")
    elif not (due or origins != "{}") or not _has_ancestors(forest, namespace, lineage):
        origins = ""
    born = ",".join(sorted(key for _, key in born_with(namespace).intersection(due) - kept))
    for key, record in zip(RECORDS, (write_record(due), origins, born, waivers), strict=True):
        wanted.annotations.pop(key, None)
        if record:
            wanted.annotations[key] = record


def _has_ancestors(forest: Forest, namespace: Namespace, lineage: Lineage) -> bool:
    if forest.lacks_hierarchy(namespace.name):
        return keys.METADATA_ORIGINS in namespace.annotations
    return len(lineage.names) > 1 or bool(lineage.halt)


def levels_over(forest: Forest, namespace: Namespace, lineage: Lineage) -> list[Level]:
    """Give what each ancestor says, from the root down, and then what the namespace says itself."""
    members = [namespace, *(forest.namespaces[name] for name in lineage.names[1:])]
    if not forest.frozen(lineage):
        return [_level(forest, member, namespace) for member in reversed(members)]
    witnesses = members if namespace.version else members[1:]
    speaking = (each for each in members if not namespace.version or forest.hierarchies_served)
    spoken = [_level(forest, member, namespace) for member in speaking if not member.terminating]
    if not witnesses:
        return spoken or [Level(namespace.name)]
    given = {key: each.origin for key, each in recorded(witnesses[0]).items()}
    return with_held(forest, lineage, spoken, witnesses, given)


def _level(forest: Forest, member: Namespace, heir: Namespace) -> Level:
    labels, annotations = _usable(forest.scope, forest.declared(member))
    if member.manager:
        carried = _carried(forest.scope, member)
        # As in HNC, declared annotations reach an external root's descendants only.
        labels, annotations = labels | carried.labels, ({} if member is heir else annotations) | carried.annotations
    asks = allowed_at(forest, member.name) if member.name in forest.tree_rules else ()
    return Level(member.name, labels, annotations, asks, member)


def _record_ancestry(forest: Forest, namespace: Namespace, lineage: Lineage, annotations: dict[str, str]) -> None:
    # Where a halt hides the rest, a damaged record stays for an operator to see.
    halted = namespace.version and lineage.halt and lineage.top == namespace.name
    if halted and namespace.ancestry is None and not forest.recorded(namespace.name):
        return
    annotations.pop(keys.ANCESTRY, None)
    if record := write_ancestry(namespace.name, forest.ancestry(lineage)):
        annotations[keys.ANCESTRY] = record


_ONLY_WHILE_MANAGED = (keys.INCLUDED, keys.HAS_CHILDREN)


def initial_metadata(forest: Forest, namespace: Namespace) -> Metadata:
    """Give the metadata for a namespace that is about to be created."""
    lineage = initial_lineage(forest, namespace)
    if is_backup(namespace):
        return wanted_metadata(forest, namespace, lineage)
    namespace = replace(
        namespace, annotations=_without(namespace.annotations, (*RECORDS, *keys.PROFILE_RECORDS).__contains__)
    )
    wanted = wanted_metadata(forest, namespace, lineage)
    parent = forest.namespaces[namespace.initial_parent].labels if lineage.names[1:] else {}
    if not (start := _without(starting_labels(parent, namespace.labels), forest.scope.manages_label)):
        return wanted
    ruled = read_record(wanted.annotations.get(keys.INHERITED_METADATA, ""))
    labels = {**namespace.labels, **_without(start, lambda key: ("labels", key) in ruled)}
    born = ",".join(key for key in start if key not in labels)
    annotations = {**namespace.annotations, keys.INITIAL_POD_SECURITY: born}
    return wanted_metadata(forest, replace(namespace, labels=labels, annotations=annotations), lineage)


def is_backup(proposed: Namespace) -> bool:
    """Say whether a namespace that is being created has been in a tree before, and so keeps what it had there."""
    return any(map(keys.is_tree_label, proposed.labels))


def initial_lineage(forest: Forest, namespace: Namespace) -> Lineage:
    above = forest.lineage(namespace.initial_parent) if forest.exists(namespace.initial_parent) else Lineage([])
    return Lineage([namespace.name, *above.names], above.halt, above.beyond)


def overridden(forest: Forest, namespace: Namespace, wanted: Metadata) -> list[str]:
    """Give the keys that a namespace declares in vain, because a level above it sets another value."""
    own = _usable(forest.scope, forest.declared(namespace))
    pairs = zip(own, wanted, strict=True)
    vain = {key for asked, given in pairs for key, value in asked.items() if given.get(key, value) != value}
    versions = own.labels.keys() & {mode.version for mode in MODES}
    return sorted(vain.union(key for key in versions if rank(key, own.labels[key]) < rank(key, wanted.labels.get(key))))


def changes(stored: Mapping[str, str], wanted: Mapping[str, str]) -> dict[str, str | None]:
    """Give the merge patch from one map to another."""
    removed: dict[str, str | None] = {key: None for key in stored if key not in wanted}
    return removed | {key: value for key, value in wanted.items() if stored.get(key) != value}


def _tree_labels(forest: Forest, namespace: Namespace, lineage: Lineage) -> dict[str, str]:
    labels = {}
    distance = len(lineage.unbroken) - 1
    top = forest.namespaces[lineage.top] if distance else namespace
    # Above these, the labels are the only record of the tree.
    if top.manager or forest.lacks_hierarchy(top.name):
        for ancestor, depth in top.labelled_ancestors.items():
            number = int(depth) if depth.isdecimal() and len(depth) < 19 else 0
            labels[keys.tree_label(ancestor)] = str(number + distance) if distance else depth
    return labels | {keys.tree_label(name): str(depth) for depth, name in enumerate(lineage.unbroken)}


def _usable(scope: Scope, declared: Declared) -> Metadata:
    if not any(declared):
        return Metadata({}, {})
    flawed = {(flaw.field, flaw.key) for flaw in flaws(scope, declared)}
    return Metadata(
        {key: value for key, value in declared.labels if ("labels", key) not in flawed},
        {key: value for key, value in declared.annotations if ("annotations", key) not in flawed},
    )


def _carried(scope: Scope, namespace: Namespace) -> Metadata:
    return Metadata(
        {key: value for key, value in namespace.labels.items() if scope.manages_label(key)},
        {key: value for key, value in namespace.annotations.items() if scope.manages_annotation(key)},
    )


def _without(pairs: Mapping[str, str], unwanted: Callable[[str], bool]) -> dict[str, str]:
    return {key: value for key, value in pairs.items() if not unwanted(key)}
