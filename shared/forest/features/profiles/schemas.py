"""Finds what a cluster would not take of a template: its kind, or keys that the API server would drop in silence."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches
from typing import Any, NamedTuple, Self

from shared.api import keys
from shared.api.catalogue import Catalogue
from shared.api.names import quote
from shared.api.policies import Fault
from shared.api.resource import NAMESPACE_POLICIES, Json
from shared.forest.features.profiles.objects import NEEDED_VERBS, Kinds
from shared.forest.features.profiles.recipes import Path, Template, parts_of, spell
from shared.forest.features.profiles.variables import RenderError, Values, render
from shared.forest.ownership import kind_key
from shared.forest.policy.policies import Policy

_COMPONENTS = re.compile(rb'"components"\s*:\s*(?={)')  # Within a string, the quotes would be escaped.
_GVK = "x-kubernetes-group-version-kind"


_TYPES: dict[str, tuple[type, ...]] = {
    "object": (dict,),
    "array": (list,),
    "string": (str,),
    "boolean": (bool,),
    "integer": (int,),
    "number": (int, float),
}


def _shape(schema: Json) -> Json:
    """Keep only what says which keys there are, and of which types. Most of a document is descriptions."""
    if target := (schema.get("allOf") or [schema])[0].get("$ref"):
        return {"named": target.rpartition("/")[2]}
    is_either = schema.get("format") == "int-or-string" or schema.get("x-kubernetes-int-or-string")
    typed = {"type": schema["type"]} if schema.get("type") in _TYPES and not is_either else {}
    if "properties" in schema:
        fields = {key: _shape(each) for key, each in schema["properties"].items()}
        is_open = schema.get("x-kubernetes-preserve-unknown-fields") or schema.get("additionalProperties")
        return typed | {"fields": fields} | ({"each": {}} if is_open else {})
    inner = schema.get("items") or schema.get("additionalProperties")
    return typed | ({"each": _shape(inner)} if isinstance(inner, dict) else {})


def _without_prose(schema: Json) -> Json:
    """Drop a description as soon as it is decoded. A field of that name has a schema instead, and stays."""
    if isinstance(schema.get("description"), str):
        del schema["description"]
    return schema


class Schemas(NamedTuple):
    """The kinds of one API group and version."""

    shapes: dict[str, Json]
    kinds: dict[tuple[str, str], str]  # The name of the shape, by group and kind.

    @classmethod
    def read(cls, document: bytes) -> Self:
        """Decode only the schemas. The paths are most of a document, and would take ten megabytes more."""
        found = _COMPONENTS.search(document)
        text = str(memoryview(document)[found.end() :], "utf-8") if found else "{}"
        components = json.JSONDecoder(object_hook=_without_prose).raw_decode(text)[0]
        schemas = components.get("schemas") or {}
        kinds = {
            (each["group"], each["kind"]): name for name, schema in schemas.items() for each in schema.get(_GVK, ())
        }
        return cls({name: _shape(schema) for name, schema in schemas.items()}, kinds)

    def misfits(self, group: str, kind: str, body: Json) -> Iterator[tuple[Path, str]]:
        return self._misfits({"named": self.kinds.get((group, kind))}, body, (), kind)

    def _misfits(self, shape: Json, value: Any, path: Path, kind: str) -> Iterator[tuple[Path, str]]:
        shape = self.shapes.get(shape["named"], {}) if "named" in shape else shape
        # A field that holds any JSON, such as a RawExtension, is published as an object without properties.
        is_known = "type" in shape and (shape["type"] != "object" or len(shape) > 1)
        if is_known and value is not None and type(value) not in _TYPES[shape["type"]]:
            yield path, f"must be of type {shape['type']}"
            return
        for step, each in parts_of(value):
            if (inner := shape.get("fields", {}).get(step, shape.get("each"))) is not None:
                yield from self._misfits(inner, each, (*path, step), kind)
            elif "fields" in shape:
                yield (*path, step), f"is not a field of {kind}"


def kind_fault(catalogue: Catalogue, kinds: Kinds, template: Template) -> Fault:
    """Say why a template's kind is not among `kinds`."""
    field, kind = f"{template.field}.object.kind", quote(template.kind_key)
    if served := next((each for each in catalogue.served if kind_key(each.resource) == template.kind_key), None):
        lacking = f"does not support {', '.join(sorted(NEEDED_VERBS - served.verbs))}"
        return Fault(field, f"{kind} {lacking if served.resource.namespaced else 'is not namespaced'}")
    by_kind = {each.kind.lower(): each for each in reversed(list(kinds.values()))}
    near = [by_kind[each] for each in get_close_matches(template.kind.lower()[:63], by_kind, 1, cutoff=0.8)]
    advice = f"did you mean {near[0].kind} of {near[0].api_version}?" if near else "install its CRD first"
    return Fault(field, f"{kind} is not a kind that this cluster serves: {advice}")


def content_faults(schemas: Schemas, template: Template) -> Iterator[Fault]:
    place = f"{template.field}.object"
    for path, problem in schemas.misfits(template.group, template.kind, template.body):
        yield Fault(spell(place, path), problem)
    # Hedgerow's own write of a policy is not checked, so its form is checked here, for a made-up namespace.
    if template.kind_key == kind_key(NAMESPACE_POLICIES):
        if template.name != keys.POLICY_NAME:
            yield Fault(f"{place}.metadata.name", f"must be {quote(keys.POLICY_NAME)}")
        with suppress(RenderError):
            spec = render(template.body.get("spec"), Values(["a"] * 64, {}, {}))
            policy = Policy.read({"metadata": {"namespace": "a"}, "spec": spec if isinstance(spec, dict) else {}})
            found = [*(each.faults for each in policy.levels.values()), policy.rules.faults if policy.rules else ()]
            yield from (Fault(f"{place}.{field}", problem) for faults in found for field, problem in faults)
