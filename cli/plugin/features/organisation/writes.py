"""What the file says of each object, as a change to whatever is stored. `apply`, `diff` and `render` share these."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from cli.plugin.features.organisation.cluster import pairs_in
from cli.plugin.features.organisation.model import Address, Node
from cli.plugin.features.organisation.plan import means_same
from cli.plugin.parts.feature_list import SETTINGS
from cli.plugin.parts.part import Setting
from shared.api import keys, marks
from shared.api.resource import ANCHORS, HIERARCHIES, NAMESPACES, Json, Resource
from shared.forest.features.organisation import is_movable


class Write(NamedTuple):
    resource: Resource
    namespace: str
    name: str
    change: Callable[[Json], Json]  # It gives an equal object if there is nothing to do.

    @property
    def blank(self) -> Json:
        metadata = {"name": self.name} | ({"namespace": self.namespace} if self.namespace else {})
        return self.resource.type_meta | {"metadata": metadata}


def object_write(address: Address, entry: Json) -> Write:
    part, namespace, name = address
    return Write(part.resource, namespace, name, lambda item: part.written(item, entry))


def node_writes(node: Node, *, names_parent: bool = True) -> list[Write]:
    """The first of these brings the namespace into being, unless its anchor is not the file's business."""
    hierarchy = Write(HIERARCHIES, node.name, keys.HIERARCHY_NAME, partial(_hierarchy, node))
    if node.is_full:
        return [Write(NAMESPACES, "", node.name, partial(_namespace, node, names_parent)), hierarchy]
    return [Write(ANCHORS, node.parent, node.name, partial(_anchor, node)), hierarchy][not node.has_anchor :]


def _namespace(node: Node, names_parent: bool, item: Json) -> Json:
    labels, annotations = (item["metadata"].get(field) or {} for field in ("labels", "annotations"))
    if names_parent and node.parent and "resourceVersion" not in item["metadata"]:
        annotations = annotations | {keys.PARENT: node.parent}  # So it is under its limits from its first instant.
    settings = [each for each in SETTINGS if each.on_full]
    return with_metadata(item, labels={**labels, **node.own_labels}, annotations=_set(annotations, settings, node))


def _anchor(node: Node, item: Json) -> Json:
    annotations = _set(item["metadata"].get("annotations") or {}, list(SETTINGS), node)
    is_retained = marks.RETAIN.holds(annotations)
    if is_retained != node.retain and (node.expires or not (is_retained and is_movable(annotations))):
        annotations = {key: value for key, value in annotations.items() if not marks.RETAIN.is_spelled(key)}
        annotations |= {marks.RETAIN.key: marks.RETAIN.on} if node.retain else {}
    return _with_spec(with_metadata(item, annotations=annotations), _declared(node, item))


def _hierarchy(node: Node, item: Json) -> Json:
    """The controller copies a subnamespace's labels here from its anchor."""
    own = {"parent": node.parent, "allowCascadingDeletion": node.cascade}
    return _with_spec(item, own | _declared(node, item) if node.is_full else own)


def _declared(node: Node, item: Json) -> Json:
    return {
        field: [{"key": key, "value": value} for key, value in pairs.items()]
        for field, pairs in (("labels", node.labels), ("annotations", node.annotations))
        if pairs != pairs_in(item.get("spec") or {}, field)
    }


def _set(annotations: Mapping[str, str], settings: list[Setting], node: Node) -> dict[str, str]:
    """A setting that means what it should keeps its spelling, since writing a lifetime again could restart it."""
    result = dict(annotations)
    for setting in settings:
        wanted, held = node.settings.get(setting.key), [key for key in result if key.lower() == setting.annotation]
        if not (held and means_same(setting, result[held[0]], wanted)):
            result = {key: value for key, value in result.items() if key not in held}
            result |= {} if wanted is None else {setting.annotation: wanted}
    return result


def _merged(held: Json, fields: Json) -> Json:
    """Empty and absent are alike, and whichever of them is stored stays."""
    changed = {key: value for key, value in fields.items() if (value or None) != (held.get(key) or None)}
    return {key: value for key, value in (held | changed).items() if value or key not in changed}


def with_metadata(item: Json, **fields: object) -> Json:
    return item | {"metadata": _merged(item["metadata"], fields)}


def _with_spec(item: Json, fields: Json) -> Json:
    spec = _merged(held := item.get("spec") or {}, fields)
    return item if spec == held else item | {"spec": spec}
