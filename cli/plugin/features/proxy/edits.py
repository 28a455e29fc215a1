"""How a Namespace looks through the proxy, and what a change of it means for its anchor. There is no I/O here."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

from pydantic import ValidationError

from cli.plugin.features.proxy.messages import APPLY
from resourcelist.options import refusal
from shared.api import keys
from shared.api.feature_list import KEYS
from shared.api.features.proxy import TOOL_NOTES
from shared.api.known_keys import advice
from shared.api.models import Model
from shared.api.names import quote, quote_all
from shared.api.policies import parse
from shared.api.resource import ANCHORS, NAMESPACES, Json
from shared.kube.errors import ApiError

Key = tuple[str, str]  # "labels" or "annotations", and the key.
Changes = dict[Key, str | None]

FIELDS = ("labels", "annotations")
JSON_PATCH = "application/json-patch+json"
_MERGE_PATCHES = ("application/merge-patch+json", "application/strategic-merge-patch+json")
_OWN_NAME = "labels", keys.NAMESPACE_NAME
_HELM_NAME = "labels", "name"
# Tools set these for their own use, whatever the user asks for. Refusing them would refuse the tool.
_NOTED = {
    ("labels", keys.APP_MANAGED_BY),
    *(("annotations", key) for key in (keys.LAST_APPLIED, keys.PARENT)),
    *(("annotations", f"meta.helm.sh/release-{part}") for part in ("name", "namespace")),
}
# Commands put these on an anchor. A tool that saw one would remove it, and one that set it could move a namespace.
_REQUESTS = (keys.ADOPT, keys.RELEASE, keys.MOVABLE, keys.EXTEND_UNTIL, keys.DELETE_NOW)
_FOR_ANCHORS = [each for each in KEYS if each.carrier == ANCHORS and each.key not in _REQUESTS]


class _Owner(Model):
    uid: str = ""


class _Metadata(Model):
    name: str | None = None
    generate_name: str | None = None
    uid: str | None = None
    resource_version: str | None = None
    labels: dict[str, str | None] | None = None
    annotations: dict[str, str | None] | None = None
    finalizers: list[str] | None = None
    owner_references: list[_Owner] | None = None


class _Spec(Model):
    finalizers: list[str] | None = None


class _Namespace(Model):
    metadata: _Metadata
    spec: _Spec | None = None


_KNOWN = {"apiVersion", "kind", "metadata", "spec", "status"}
_KNOWN_METADATA = {field.alias for field in _Metadata.model_fields.values()} | {
    *("namespace", "selfLink", "generation", "managedFields"),
    *("creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"),
}


class _Notes(Model):
    labels: dict[str, str] = {}  # noqa: RUF012
    annotations: dict[str, str] = {}  # noqa: RUF012
    appliers: dict[str, list[Key]] = {}  # noqa: RUF012

    @classmethod
    def read(cls, anchor: Json) -> Self:
        try:
            return cls.model_validate_json((anchor["metadata"].get("annotations") or {}).get(TOOL_NOTES, "{}"))
        except ValidationError:
            return cls()


class Wanted(NamedTuple):
    """A Namespace as a client has sent it."""

    metadata: _Metadata
    pairs: dict[Key, str]
    rest: dict[str, list[str]]  # The fields that an anchor has no place for, by their paths.
    unknown: list[str]

    @classmethod
    def read(cls, item: Any) -> Self:
        parsed, faults = parse(_Namespace, item, "")
        if not parsed:
            problems = "; ".join(f"{field.lstrip('.') or 'body'}: {problem}" for field, problem in faults[:5])
            raise refusal(400, "BadRequest", f"cannot read the Namespace: {problems}")
        if item.get("kind", NAMESPACES.kind) != NAMESPACES.kind:
            raise refusal(400, "BadRequest", f"cannot read a {quote(str(item['kind']), 80)} as a Namespace")
        metadata = parsed.metadata
        pairs = {(f, key): value or "" for f in FIELDS for key, value in (getattr(metadata, f) or {}).items()}
        rest = {
            "metadata.finalizers": metadata.finalizers or [],
            "metadata.ownerReferences": [each.uid for each in metadata.owner_references or ()],
            "spec.finalizers": [each for each in (parsed.spec or _Spec()).finalizers or () if each != "kubernetes"],
        }
        unknown = [*(item.keys() - _KNOWN), *(f"metadata.{key}" for key in item["metadata"].keys() - _KNOWN_METADATA)]
        pairs.pop(_OWN_NAME, None)  # The API server sets it, whatever a request says.
        return cls(metadata, pairs, rest, sorted(map(str, unknown)))


def is_noted(name: str, key: Key, value: str | None) -> bool:
    return key in _NOTED or (key == _HELM_NAME and value in (name, None))


def _is_for_anchor(key: Key) -> bool:
    return any(each.field == key[0] and each.is_spelled(key[1]) for each in _FOR_ANCHORS)


def declared(anchor: Json) -> dict[Key, str]:
    """Give the keys of an anchor's spec, which the controller puts on the Namespace."""
    spec = anchor.get("spec") or {}
    return {(field, pair["key"]): pair["value"] for field in FIELDS for pair in spec.get(field) or ()}


def _kept_aside(anchor: Json) -> dict[Key, str]:
    """Give the keys that only the proxy shows on the Namespace. A forged note can show no other."""
    metadata, notes = anchor["metadata"], _Notes.read(anchor)
    own = {(field, key): value for field in FIELDS for key, value in (metadata.get(field) or {}).items()}
    noted = {(field, key): value for field in FIELDS for key, value in getattr(notes, field).items()}
    return {key: value for key, value in own.items() if _is_for_anchor(key)} | {
        key: value for key, value in noted.items() if is_noted(metadata["name"], key, value)
    }


def stated(anchor: Json) -> dict[Key, str]:
    return declared(anchor) | _kept_aside(anchor)


def with_pairs(item: Json, pairs: Mapping[Key, str]) -> Json:
    metadata = {key: value for key, value in item["metadata"].items() if key not in FIELDS}
    for (field, key), value in {**pairs, _OWN_NAME: metadata["name"]}.items():
        metadata.setdefault(field, {})[key] = value
    return item | {"metadata": metadata}


def sketch(anchor: Json) -> Json:
    """Stand in for a Namespace that does not exist yet, or that the caller can no longer read."""
    metadata = {key: anchor["metadata"][key] for key in ("name", "creationTimestamp") if key in anchor["metadata"]}
    blank = NAMESPACES.type_meta | {"metadata": metadata, "spec": {}, "status": {"phase": "Active"}}
    return with_pairs(blank, declared(anchor))


def view(namespace: Json, anchor: Json | None, *, only_stated: bool = False) -> Json:
    if not anchor:
        return namespace
    pairs = Wanted.read(namespace).pairs
    if only_stated:
        pairs = {key: pairs[key] for key in declared(anchor) if key in pairs}
    shown = with_pairs(namespace, pairs | _kept_aside(anchor))
    if since := anchor["metadata"].get("deletionTimestamp"):
        shown["metadata"].setdefault("deletionTimestamp", since)
        shown["status"] = shown["status"] | {"phase": "Terminating"}
    return shown


def patched(current: Json, form: str, patch: Any) -> Any:
    """A Namespace's labels and annotations are maps, which a strategic merge treats as a plain merge does."""
    if form in _MERGE_PATCHES:
        return _merged(current, patch)
    if form != JSON_PATCH:
        accepted = ", ".join((JSON_PATCH, *_MERGE_PATCHES, APPLY))
        raise refusal(415, "UnsupportedMediaType", f"{quote(form, 80)} is no kind of patch; send one of {accepted}")
    import jsonpatch

    try:
        return jsonpatch.JsonPatch(patch).apply(current)
    except Exception as error:  # It lets Python's own errors out for some malformed patches.
        raise refusal(422, "Invalid", f"cannot apply the JSON patch: {str(error)[:200]}") from None


def _merged(stored: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    if directives := [key for key in patch if key.startswith("$")]:
        raise refusal(400, "BadRequest", f"the proxy does not take {quote_all(directives)}; name each key instead")
    base = stored if isinstance(stored, dict) else {}
    merged = base | {key: _merged(base.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in merged.items() if patch.get(key, True) is not None}


def difference(current: Wanted, wanted: Wanted, anchor: Json, *, replaces: bool) -> Changes:
    """Whoever replaces the whole object need not know of the keys that it inherits, so those stay."""
    dropped = current.pairs.keys() - wanted.pairs.keys()
    changes: Changes = dict.fromkeys(dropped & stated(anchor).keys() if replaces else dropped)
    return changes | {key: value for key, value in wanted.pairs.items() if current.pairs.get(key) != value}


def applied(current: Wanted, wanted: Wanted, anchor: Json, manager: str, *, force: bool) -> Changes:
    """Follow server-side apply: a manager drops the keys that only it had applied, and takes no other's unforced."""
    appliers, own = _Notes.read(anchor).appliers, stated(anchor)
    others = {key for other, held in appliers.items() if other != manager for key in held}
    mine = set(appliers.get(manager, ())) - others
    changes: Changes = {key: value for key, value in wanted.pairs.items() if current.pairs.get(key) != value}
    if not force and (clashes := sorted(key for _, key in changes.keys() & own.keys() - mine)):
        why = f"another manager has set {quote_all(clashes)}; apply the same values, or force the conflicts"
        raise refusal(409, "Conflict", f"Apply failed with {len(clashes)} conflict(s): {why}")
    return changes | dict.fromkeys(mine & own.keys() - wanted.pairs.keys())


def forbidden(name: str, key: Key, why: str) -> ApiError:
    subject = f"{key[0].removesuffix('s')} {quote(key[1])}"
    return refusal(403, "Forbidden", f"cannot set or remove {subject} of namespace {quote(name)}: {why}")


def edited(anchor: Json, changes: Changes, manager: str = "", applies: Iterable[Key] = ()) -> Json:
    """Give the anchor that makes these changes. Admission judges its spec, as for any other anchor."""
    anchor, before = copy.deepcopy(anchor), stated(anchor)
    metadata, notes, spec = anchor["metadata"], _Notes.read(anchor).model_dump(), declared(anchor)
    name = metadata["name"]
    for key, value in changes.items():
        _check(name, metadata["namespace"], key, value, is_stated=key in before)
        field, short = key
        spec.pop(key, None)
        notes[field].pop(short, None)
        if _is_for_anchor(key):
            (metadata.get(field) or {}).pop(short, None)
        if value is None:
            continue
        if is_noted(name, key, value):
            notes[field][short] = value
        elif _is_for_anchor(key):
            metadata.setdefault(field, {})[short] = value
        else:
            spec[key] = value
    appliers = {other: [key for key in held if key not in changes] for other, held in notes["appliers"].items()}
    appliers |= {manager: sorted(applies)} if manager else {}
    notes["appliers"] = {other: held for other, held in appliers.items() if held}
    (metadata.get("annotations") or {}).pop(TOOL_NOTES, None)
    if any(notes.values()):
        metadata.setdefault("annotations", {})[TOOL_NOTES] = _Notes(**notes).model_dump_json(exclude_defaults=True)
    if spec != declared(anchor):
        pairs = {field: [{"key": key, "value": spec[f, key]} for f, key in spec if f == field] for field in FIELDS}
        others = {key: value for key, value in (anchor.get("spec") or {}).items() if key not in FIELDS}
        anchor["spec"] = others | {field: listed for field, listed in pairs.items() if listed}
    return anchor


def _check(name: str, parent: str, key: Key, value: str | None, *, is_stated: bool) -> None:
    if key == ("annotations", keys.PARENT):
        if value is not None and value.strip().lower() != parent:
            raise forbidden(name, key, f"its parent is {quote(parent)}; give the proxy another with -n, or move it")
    elif keys.is_hnc_key(key[1].lower()) and not _is_for_anchor(key):
        hint = next(advice(KEYS, NAMESPACES.name, key[0], [key[1]]), "")
        raise forbidden(name, key, hint or "only Hedgerow, or someone who may update the Namespace itself, sets it")
    if value is None and not is_stated:
        raise forbidden(name, key, "its anchor does not set it; it is inherited, or was set on the Namespace itself")
