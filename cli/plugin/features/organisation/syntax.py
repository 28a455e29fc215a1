"""The file's YAML. Reading keeps each value's line and spelling, so that `no` or `0123` never passes for another."""

import re
from collections.abc import Container, Iterable, Iterator
from typing import Any, NamedTuple

import click
import yaml

from cli.plugin.runtime.command import SeveralErrors
from shared.api.names import quote
from shared.api.resource import Json

MOST_BYTES = 8 << 20
MOST_DEPTH = 256  # Each level of namespaces takes two.
MOST_ALIASES = 10_000
MOST_VALUES = 500_000  # This and the size count an alias as all that it stands for.
_WIDTH = 100

# What some reader of YAML 1.1 or 1.2 takes for a null, a boolean, a number, a date or a merge.
NOT_TEXT = re.compile(
    r"(?i:|~|null|y|n|yes|no|on|off|true|false|<<|=|[-+]?\.(?:inf|nan)"
    r"|[-+]?(?:0x[0-9a-f_]+|0o[0-7_]+|0b[01_]+|(?:[0-9][0-9_]*(?::[0-9]+)*(?:\.[0-9_]*)?|\.[0-9_]+)(?:e[-+]?[0-9]+)?)"
    r"|[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}(?:[t ]+[0-9].*)?)"
)


class Mistake(NamedTuple):
    line: int
    problem: str


class FileError(SeveralErrors):
    """Mistakes, in the form that editors and CI systems link to."""

    def __init__(self, source: str, mistakes: Iterable[Mistake]) -> None:
        super().__init__([f"{source}:{line}: {problem}" for line, problem in sorted(set(mistakes))])


class Value(NamedTuple):
    line: int
    content: Any  # Text, a list of values, or a dict that gives a key's own value and then the one that it has.
    is_plain: bool = False  # Text without quotes.
    depth: int = 0


class _StopError(Exception):
    pass


def load(data: bytes, source: str) -> Value:
    if len(data) > MOST_BYTES:
        raise click.ClickException(f"{source} is larger than {MOST_BYTES >> 20} MiB; give each tree a file of its own")
    composer = _Composer(yaml.parse(data, yaml.CSafeLoader))
    try:
        value = composer.document()
    except _StopError as error:
        raise FileError(source, [Mistake(composer.line, str(error))]) from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else composer.line
        began = f", {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        raise FileError(source, [Mistake(line, f"this is not YAML: {error.problem}{began}")]) from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise FileError(source, [Mistake(line, f"this is not text in UTF-8: {error.reason}")]) from None
    if composer.mistakes:
        raise FileError(source, composer.mistakes)
    return value


class _Composer:
    """PyYAML's own lets a later key replace an earlier one in silence, and has no limits."""

    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._anchors: dict[str, tuple[Value, int, int]] = {}
        self._values = self._characters = self._aliases = 0
        self.line = 1
        self.mistakes: list[Mistake] = []

    def document(self) -> Value:
        next(self._events)
        if isinstance(next(self._events), yaml.StreamEndEvent):
            raise _StopError("the file is empty; `kubectl hns export` prints one to start from")
        value = self._value(next(self._events), 0)
        next(self._events)
        if not isinstance(event := next(self._events), yaml.StreamEndEvent):
            self.line = event.start_mark.line + 1
            raise _StopError("a second document begins here, and the file must have only one")
        return value

    def _value(self, event: Any, depth: int) -> Value:
        self.line = line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            return self._alias(str(event.anchor), depth)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise _StopError(f"the tag {quote(event.tag)} has no meaning here; leave it out")
        values, characters = self._values, self._characters
        if isinstance(event, yaml.ScalarEvent):
            self._count(1, len(event.value), depth)
            value = Value(line, event.value, not event.style and not event.tag)
        else:
            self._count(1, 0, depth)
            members = []
            while not isinstance(inner := next(self._events), yaml.CollectionEndEvent):
                members.append(self._value(inner, depth + 1))
            content = members if isinstance(event, yaml.SequenceStartEvent) else self._mapping(members)
            value = Value(line, content, depth=1 + max((each.depth for each in members), default=0))
        if event.anchor:
            self._anchors[event.anchor] = value, self._values - values, self._characters - characters
        return value

    def _alias(self, name: str, depth: int) -> Value:
        if name not in self._anchors:
            raise _StopError(f"the alias {quote(name)} refers to nothing that ends before it")
        self._aliases += 1
        if self._aliases > MOST_ALIASES:
            raise _StopError(f"the file has more than {MOST_ALIASES:,} aliases")
        value, values, characters = self._anchors[name]
        self._count(values, characters, depth + value.depth)
        return value

    def _count(self, values: int, characters: int, depth: int) -> None:
        self._values += values
        self._characters += characters
        if depth > MOST_DEPTH:
            raise _StopError(f"this is nested more than {MOST_DEPTH} levels deep")
        if self._values > MOST_VALUES or self._characters > MOST_BYTES:
            raise _StopError(f"with its aliases, the file has over {MOST_VALUES:,} values or {MOST_BYTES >> 20} MiB")

    def _mapping(self, members: list[Value]) -> dict[str, tuple[Value, Value]]:
        own: dict[str, tuple[Value, Value]] = {}
        merged: dict[str, tuple[Value, Value]] = {}
        for key, value in zip(members[::2], members[1::2], strict=True):
            if not isinstance(key.content, str):
                self.mistakes.append(Mistake(key.line, "a key must be text; if this has { or [ in it, add quotes"))
            elif key.content == "<<" and key.is_plain:
                for each in value.content if isinstance(value.content, list) else [value]:
                    if isinstance(each.content, dict):
                        merged = each.content | merged
                    else:
                        self.mistakes.append(Mistake(key.line, "only a mapping can be merged with <<"))
            elif key.content in own:
                first = own[key.content][0].line
                self.mistakes.append(Mistake(key.line, f"{quote(key.content)} is given twice, first on line {first}"))
            else:
                own[key.content] = key, value
        return merged | own if merged else own


def line_of(value: Value, field: str) -> int:
    """Give the line of a field such as `.subjects[0].name`, or of the nearest thing above it that is there."""
    if isinstance(value.content, dict):
        starts = (key for key in value.content if f"{field}.".replace("[", ".[").startswith(f".{key}."))
        if (key := max(starts, key=len, default=None)) is not None:
            own, inner = value.content[key]
            return line_of(inner, rest) if (rest := field[len(key) + 1 :]) else int(own.line)
    elif isinstance(value.content, list) and (index := re.match(r"\[([0-9]+)\]", field)):
        return line_of(value.content[int(index[1])], field[index.end() :])
    return value.line


def dump(document: Json, listed: Container[str]) -> str:
    """Put whatever is short on one line, except what the keys in `listed` hold, which gets a line for each member."""
    is_printable = True

    def node_of(value: object, is_listed: bool = False) -> tuple[yaml.Node, int]:
        """Give the width that it would have on one line too."""
        nonlocal is_printable
        if isinstance(value, str):
            is_printable = is_printable and value.replace("\n", "").isprintable()
            style = '"' if NOT_TEXT.fullmatch(value) or "\n" in value or "?" in value else None
            return yaml.ScalarNode("tag:yaml.org,2002:str", value, style=style), len(value)
        if isinstance(value, dict):
            pairs = [(node_of(key), node_of(inner, key in listed)) for key, inner in value.items()]
            width = 2 + _WIDTH * is_listed + sum(key[1] + inner[1] + 4 for key, inner in pairs)
            members = [(key[0], inner[0]) for key, inner in pairs]
            return yaml.MappingNode("tag:yaml.org,2002:map", members, flow_style=width < _WIDTH), width
        if isinstance(value, list):
            items = [node_of(each) for each in value]
            width = 2 + sum(each[1] + 2 for each in items)
            nodes = [each[0] for each in items]
            return yaml.SequenceNode("tag:yaml.org,2002:seq", nodes, flow_style=width < _WIDTH), width
        return yaml.representer.SafeRepresenter().represent_data(value), len(str(value))

    root = node_of(document, is_listed=True)[0]
    return str(yaml.serialize(root, Dumper=yaml.CSafeDumper, width=1 << 20, allow_unicode=is_printable))
