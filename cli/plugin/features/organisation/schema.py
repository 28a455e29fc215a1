"""The file's JSON Schema, and the reading of YAML by it. Editors and the plugin so agree on what is valid."""

import re
from functools import cache
from typing import Any

from pydantic.json_schema import models_json_schema

from cli.plugin.features.organisation.syntax import NOT_TEXT, Mistake, Value
from cli.plugin.parts.feature_list import PARTS, SETTINGS
from cli.plugin.parts.part import Part, suggestion
from shared.api.names import quote
from shared.api.resource import Json

TYPE_META = {"apiVersion": "hedgerow.dev/v1alpha1", "kind": "Organisation"}

_NAME = {"type": "string", "pattern": "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$"}
_TEXT = {"type": "string"}
_PAIRS = {"type": "object", "additionalProperties": _TEXT}
_SWITCH = {"type": "boolean"}
_NAMESPACES = {"type": "object", "propertyNames": _NAME, "additionalProperties": {"$ref": "#/$defs/Namespace"}}
_OWN_KEYS: dict[str, tuple[Json, str]] = {
    "parent": (_NAME, "Only at the top: its parent, which the file does not describe. Without it, this is a root."),
    "full": (_SWITCH, "It is a full namespace, with no anchor. A root always is, and any other is a subnamespace."),
    "anchor": (_SWITCH, "With false, the file says nothing of this subnamespace's anchor, and leaves it as it is."),
    "labels": (_PAIRS, "Managed labels, for it and its descendants."),
    "annotations": (_PAIRS, "Managed annotations, for it and its descendants."),
    "ownLabels": (_PAIRS, "Labels of a full namespace alone. Any others that it has are left as they are."),
    "cascade": (_SWITCH, "Sets allowCascadingDeletion."),
    "retain": (_SWITCH, "The subnamespace outlives its anchor."),
}
_INTEGER = re.compile(r"-?(?:0|[1-9][0-9]{0,18})")
_FRACTION = re.compile(r"-?(?:0|[1-9][0-9]{0,18})(?:\.[0-9]{1,18})?(?:[eE][-+]?[0-9]{1,2})?")
_TRUTH = {spell(word): word == "true" for word in ("true", "false") for spell in (str, str.title, str.upper)}
_NULLS = ("", "~", "null", "Null", "NULL")
_WANTED = {
    "object": "keys with values",
    "array": "a list, such as [a, b]",
    "string": "text",
    "boolean": "true or false",
    "integer": "a whole number",
    "number": "a number",
}


@cache
def schema() -> Json:
    references, generated = models_json_schema([(part.model, "validation") for part in PARTS])
    parts: dict[Part, Json] = {}
    for part in PARTS:
        entry = references[part.model, "validation"]
        shape = entry if part.only_name else {"type": "object", "additionalProperties": entry}
        parts[part] = {part.key: shape | {"description": part.description}}
    own: Json = {key: shape | {"description": text} for key, (shape, text) in _OWN_KEYS.items()}
    for setting in SETTINGS:
        shape = {"type": "array", "items": _TEXT} if setting.names else _TEXT
        own[setting.key] = shape | {"description": setting.description}
    top: Json = {key: {"type": "string", "enum": [value]} for key, value in TYPE_META.items()}
    top["wholeCluster"] = _SWITCH | {"description": "Other trees and cluster-wide objects count as differences."}
    for part, field in parts.items():
        (own if part.resource.namespaced else top).update(field)
    own["children"] = _NAMESPACES | {"description": "Its children, by name."}
    top["namespaces"] = _NAMESPACES | {"description": "The tops of the trees that this file describes, by name."}
    definitions = generated["$defs"] | {"Namespace": {"type": ["object", "null"], "properties": own}}
    closed = {"additionalProperties": False}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A Hedgerow organisation",
        "type": "object",
        "properties": top,
        "required": [*TYPE_META, "namespaces"],
        **closed,
        "$defs": {name: closed | each if "properties" in each else each for name, each in definitions.items()},
    }


def convert(value: Value, mistakes: list[Mistake]) -> Json:
    """Give the file as plain data, which is of use only if no mistake was added."""
    document: Json = _Converter(mistakes).read(value, schema(), "")
    return document


class _Converter:
    def __init__(self, mistakes: list[Mistake]) -> None:
        self._mistakes = mistakes
        self._definitions = schema()["$defs"]

    def read(self, value: Value, shape: Json, subject: str) -> Any:
        shape, kinds = self._resolve(shape)
        content = value.content
        if isinstance(content, dict) and (not kinds or "object" in kinds):
            return self._mapping(value, shape, subject)
        if isinstance(content, list) and (not kinds or "array" in kinds):
            return [self.read(each, shape.get("items") or {}, subject) for each in content]
        if isinstance(content, str) and value.is_plain and content in _NULLS and kinds & {"object", "array"}:
            return self.read(Value(value.line, {} if "object" in kinds else []), shape, subject)
        if isinstance(content, str) and not kinds:
            return self._free(value, subject)
        if isinstance(content, str) and (scalar := self._scalar(value, shape, kinds)) is not None:
            return scalar
        wanted = " or ".join(words for kind, words in _WANTED.items() if kind in kinds)
        self._fail(value, f"{_named(subject)} takes {wanted}{_example(shape)}")
        return None

    def _resolve(self, shape: Json) -> tuple[Json, set[str]]:
        """Give a shape without references, and its types, which are none if it takes anything."""
        if "$ref" in shape:
            return self._resolve(self._definitions[shape["$ref"].rpartition("/")[2]])
        if "anyOf" in shape:
            choices = [self._resolve(each) for each in shape["anyOf"] if each.get("type") != "null"]
            return choices[0][0], {kind for _, kinds in choices for kind in kinds}
        kinds = shape.get("type", [])
        return shape, {kinds} if isinstance(kinds, str) else set(kinds)

    def _mapping(self, value: Value, shape: Json, subject: str) -> Json:
        known, others, read = shape.get("properties", {}), shape.get("additionalProperties", True), {}
        for name, (key, inner) in value.content.items():
            if name in known:
                read[name] = self.read(inner, known[name], name)
            elif others is False:
                self._fail(key, f"{quote(name)} is not a key of {_named(subject)}{suggestion(name, known)}")
            else:
                self._check_text(key)
                read[name] = self.read(inner, {} if others is True else others, name)
        if len(read) == len(value.content):  # Otherwise the missing key is probably the misspelled one.
            for name in (each for each in shape.get("required", ()) if each not in read):
                self._fail(value, f"{_named(subject)} lacks the key {quote(name)}")
        return read

    def _scalar(self, value: Value, shape: Json, kinds: set[str]) -> object:
        text: str = value.content
        if value.is_plain:
            if "boolean" in kinds and text in _TRUTH:
                return _TRUTH[text]
            if kinds & {"integer", "number"} and _INTEGER.fullmatch(text):
                return int(text)
            if ("number" in kinds or kinds >= {"integer", "string"}) and _FRACTION.fullmatch(text):
                return float(text) if "number" in kinds else text  # A quantity keeps its digits.
        if "string" not in kinds:
            return None
        if "enum" in shape and text not in shape["enum"]:
            self._fail(value, f"{quote(text)} is not allowed here{suggestion(text, shape['enum'])}")
        else:
            self._check_text(value)
        return text

    def _free(self, value: Value, subject: str) -> object:
        """Read a value of an embedded object. It may be a Secret's, so no message quotes it."""
        text = value.content
        if not (value.is_plain and NOT_TEXT.fullmatch(text)):
            return text
        if text in _TRUTH or text in _NULLS:
            return _TRUTH.get(text)
        if _INTEGER.fullmatch(text):
            return int(text)
        if "." in text and _FRACTION.fullmatch(text):
            return float(text)
        advice = "put it in quotes, or write a plain decimal number, true or false"
        self._fail(value, f"readers of YAML disagree on the value of {_named(subject)}; {advice}")
        return None

    def _check_text(self, value: Value) -> None:
        if value.is_plain and NOT_TEXT.fullmatch(text := value.content):
            problem = f"YAML does not read {text[:80]} as text" if text else "a value is missing"
            self._fail(value, f"{problem}; write it in quotes, as {quote(text, 80)}")

    def _fail(self, value: Value, problem: str) -> None:
        self._mistakes.append(Mistake(value.line, problem))


def _example(shape: Json) -> str:
    if "propertyNames" in shape:
        return ", such as {web: {}, data: {}}"
    return f"; its keys are {', '.join(shape['properties'])}" if "properties" in shape else ""


def _named(key: str) -> str:
    return quote(key) if key else "the file"
