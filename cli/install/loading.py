"""Read `--values FILE` and `--set KEY=VALUE` as Helm does, and check the result."""

import re
import sys
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from cli.install.errors import InstallError
from cli.install.values import Values
from shared.api import keys
from shared.api.names import quote
from shared.api.resource import Json
from shared.forest.scope import Patterns

LARGEST_FILE = 1 << 20
_MOST_NODES = 100_000
_ASSIGNMENT = re.compile(r"((?:\\.|[^\\=,])+)=(?:\{((?:\\.|[^\\}])*)\}|((?:\\.|[^\\,])*))(?:,|\Z)", re.DOTALL)


class _Loader(yaml.SafeLoader):
    """A date is text, as it is for Helm."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def values_from(*layers: Json) -> Values:
    """Lay each over the defaults: maps are merged, lists are replaced, and null removes a key from a map."""
    defaults = Values().model_dump(mode="json")
    merged = defaults
    for layer in layers:
        merged = overlay(merged, layer)
    merged = {key: value for key, value in merged.items() if key != "global"}
    try:
        values = Values.model_validate(_without_nulls(merged, Values()), by_name=False)
    except ValidationError as error:
        problems = [_explain(problem, defaults) for problem in error.errors()[:10]]
        raise InstallError("these values cannot be used:\n  " + "\n  ".join(problems)) from None
    _check_patterns(values)
    return values


def overlay(base: Json, layer: Json) -> Json:
    return base | {
        key: overlay(base[key], value) if isinstance(value, dict) and isinstance(base.get(key), dict) else value
        for key, value in layer.items()
    }


def _without_nulls(given: Any, default: object) -> Any:
    """A null stays where a value is required, so that it is refused."""
    if not isinstance(given, dict):
        return given
    fields = getattr(type(default), "model_fields", {})
    known = {field.alias: getattr(default, name) for name, field in fields.items()}
    return {key: _without_nulls(value, known.get(key)) for key, value in given.items() if value is not None or known}


def _explain(problem: Any, defaults: Any) -> str:
    *above, last = problem["loc"]
    path = quote(".".join(map(str, problem["loc"])))
    if problem["type"] == "string_pattern_mismatch":
        return f"{path}: {quote(problem['input'], 80)} does not match {quote(problem['ctx']['pattern'])}"
    if problem["type"] != "extra_forbidden":
        return f"{path}: {problem['msg']}"
    for key in above:
        defaults = defaults.get(key, {}) if isinstance(defaults, dict) else {}
    hint = "".join(f"; did you mean {near}?" for near in get_close_matches(str(last), defaults, n=1))
    return f"{path}: there is no such value{hint}"


def _check_patterns(values: Values) -> None:
    for key, texts in (
        ("includedNamespaceRegex", [values.included_namespace_regex]),
        ("managedNamespaceLabels", values.managed_namespace_labels),
        ("managedNamespaceAnnotations", values.managed_namespace_annotations),
        ("nopropagationNames", values.nopropagation_names),
    ):
        for text in texts:
            try:
                matches_own = Patterns([text]).match(keys.GROUP)
            except ValueError as error:
                raise InstallError(f"{key}: {error}") from None
            if matches_own and key.startswith("managed"):
                raise InstallError(f"{key}: {quote(text)} is too broad, as it matches {quote(keys.GROUP)}")


def read_documents(name: str) -> list[Any]:
    """Read a YAML file, or standard input for `-`."""
    try:
        with sys.stdin.buffer if name == "-" else Path(name).open("rb") as file:
            text = file.read(LARGEST_FILE + 1)
        if len(text) > LARGEST_FILE:
            raise InstallError(f"{quote(name)} is larger than {LARGEST_FILE >> 20} MiB")
        documents = [document for document in yaml.load_all(text, _Loader) if document is not None]
    except OSError as error:
        raise InstallError(f"cannot read {quote(name)}: {error.strerror}") from None
    except RecursionError:
        raise InstallError(f"{quote(name)} is nested too deeply") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InstallError(f"{quote(name)} is not YAML: {quote(' '.join(str(error).split()))}") from None
    _check_size(name, documents)
    return documents


def read_file(name: str) -> Json:
    """Read a values file."""
    layer: Json = {}
    for document in read_documents(name):
        if not isinstance(document, dict):
            raise InstallError(f"{quote(name)} must hold a map of values, as the chart's values.yaml does")
        layer = overlay(layer, document)
    return layer


def _check_size(name: str, documents: list[Any]) -> None:
    """Aliases can make a small file endless."""
    waiting: list[tuple[Any, int]] = [(each, 0) for each in documents]
    for node, depth in waiting:
        if len(waiting) > _MOST_NODES or depth > 50:
            raise InstallError(f"{quote(name)} has more than {_MOST_NODES} values, or more than 50 levels")
        if isinstance(node, dict | list):
            waiting += [(child, depth + 1) for child in (node.values() if isinstance(node, dict) else node)]


def read_assignments(texts: Iterable[str], *, as_text: bool = False) -> Iterator[Json]:
    r"""Read `a.b=1,c={x,y}`. A backslash takes the meaning from a dot, a comma, a brace or itself."""
    for text in texts:
        position = 0
        while position < len(text):
            if not (found := _ASSIGNMENT.match(text, position)):
                raise InstallError(f"--set: {quote(text)} is not of the form key=value or key={{a,b}}")
            position, (path, listed, single) = found.end(), found.groups()
            if "[" in path or path.count(".") > 50:
                raise InstallError(
                    f"--set: cannot set {quote(path)}; give a whole list as key={{a,b}}, or use --values"
                )
            if listed is None:
                value: Any = _typed(single, as_text)
            else:
                value = [_typed(item, as_text) for item in _split(listed, ",")]
            for key in reversed(_split(path, ".")):
                value = {_typed(key, as_text=True): value}
            if not isinstance(value, dict):
                raise InstallError(f"--set: {quote(text)} names no value")
            yield value


def _split(text: str, separator: str) -> list[str]:
    return re.findall(rf"(?:\\.|[^\\{separator}])+", text, re.DOTALL)


def _typed(escaped: str, as_text: bool) -> Any:
    text = re.sub(r"\\(.)", r"\1", escaped, flags=re.DOTALL)
    if as_text:
        return text
    if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text):
        return int(text)
    return {"true": True, "false": False, "null": None}.get(text.lower(), text)
