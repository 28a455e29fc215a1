"""The variables of a profile. They are replaced inside parsed strings and keys, so a value never adds structure."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from shared.api.names import is_qualified_name, quote

LONGEST_VALUE = 1024
MOST_USES = 1000

_USE = re.compile(r"\$\$\{|\$\{([^}]*)(\}?)")
_FORM = re.compile(r"(namespace|parent|root)|(path)\[\s*([0-9]{1,4})\s*\]|(labels|annotations)\[\s*(\S*?)\s*\]")
_KNOWN = "${namespace}, ${parent}, ${root}, ${path[N]}, ${labels[KEY]} or ${annotations[KEY]}, or $${ for a literal ${"


class RenderError(ValueError):
    """A profile cannot be applied to one namespace."""


class Variable(NamedTuple):
    name: str
    key: str = ""

    @property
    def is_metadata(self) -> bool:
        """Say whether it stands for a label or an annotation, whose value a tenant may be able to set."""
        return self.name in ("labels", "annotations")

    def __str__(self) -> str:
        return f"${{{self.name}[{self.key}]}}" if self.key else f"${{{self.name}}}"


class Values(NamedTuple):
    path: Sequence[str]  # From the root down to the namespace itself.
    labels: Mapping[str, str]
    annotations: Mapping[str, str]

    def get(self, variable: Variable) -> str | None:
        if variable.is_metadata:
            return (self.labels if variable.name == "labels" else self.annotations).get(variable.key)
        last = len(self.path) - 1
        place = int(variable.key) if variable.key else {"namespace": last, "parent": last - 1, "root": 0}[variable.name]
        return self.path[place] if 0 <= place <= last else None

    def require(self, variable: Variable) -> str:
        if (value := self.get(variable)) is None:
            lacking = f"{variable.name[:-1]} {quote(variable.key)}" if variable.is_metadata else "ancestor there"
            raise RenderError(f"{variable} has no value, since the namespace has no {lacking}")
        if len(value) > LONGEST_VALUE:
            raise RenderError(f"the value of {variable} is longer than {LONGEST_VALUE} characters")
        return value


@lru_cache(maxsize=1024)
def _variable(text: str) -> Variable:
    if not (form := _FORM.fullmatch(text.strip())):
        raise ValueError(f"{quote('${' + text + '}', 80)} is not a known variable: use {_KNOWN}")
    if form[4] and not is_qualified_name(form[5]):
        raise ValueError(f"{quote('${' + text + '}', 80)} does not name a valid key")
    return Variable(form[1] or form[2] or form[4], form[3] or form[5] or "")


def variables_in(text: str) -> Iterator[Variable]:
    """Raises ValueError for a variable that is not known."""
    for use in _USE.finditer(text):
        if use[1] is not None:
            if not use[2]:
                raise ValueError("a ${ is never closed: write $${ for a literal one")
            yield _variable(use[1][:400])


def fill(text: str, values: Values) -> str:
    """Replace the variables in one pass, so that no value is ever read as a variable."""
    if "${" not in text:
        return text
    return _USE.sub(lambda use: "${" if use[1] is None else values.require(_variable(use[1][:400])), text)


def render(value: Any, values: Values) -> Any:
    if isinstance(value, str):
        return fill(value, values)
    if isinstance(value, list):
        return [render(each, values) for each in value]
    if not isinstance(value, dict):
        return value
    rendered = {fill(key, values): render(each, values) for key, each in value.items()}
    if len(rendered) < len(value):
        raise RenderError("two keys of one map become the same once their variables are replaced")
    return rendered
