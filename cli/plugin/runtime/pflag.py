"""Reads a command line by the rules of Go's pflag and cobra, and respells it in the form that Click expects.

They differ from Click in that a flag may precede its subcommand, a switch may have a value (`--root=false`),
and a short flag may be followed by `=`.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import click

from shared.api.names import quote

_TRUTH = dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True) | dict.fromkeys(
    ("0", "f", "F", "false", "False", "FALSE"), False
)
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = re.compile(r"([0-9]{1,12}(?:\.[0-9]*)?|\.[0-9]+)(ns|us|µs|ms|s|m|h)")


class _Flag(NamedTuple):
    spelling: str
    value: str | None


class Duration(click.ParamType[float]):
    """A Go duration such as `1m30s`, or a whole number of seconds, as seconds."""

    name = "duration"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> float:
        text = value.strip()
        text += "s" if text.isdecimal() else ""
        if not text or _DURATION_PART.sub("", text):
            self.fail(f"{quote(value)} is not a duration such as 500ms, 30s or 2m", param, ctx)
        return sum(float(number) * _SECONDS[unit] for number, unit in _DURATION_PART.findall(text))


def normalise(root: click.Group, arguments: Sequence[str]) -> list[str]:
    """Give the subcommand's names, then its flags in their long form, then its operands."""
    for position, argument in enumerate(arguments, 1):
        if re.search(r"[\ud800-\udfff]", argument):
            raise click.UsageError(f"Argument {position} is not valid UTF-8.")
    flags, words = _split(arguments, _taking_values(root, arguments))
    command: click.Command = root
    path = []
    while words and isinstance(command, click.Group) and words[0] in command.commands:
        command = command.commands[words[0]]
        path.append(words.pop(0))
    if words and isinstance(command, click.Group):
        return [*path, "--", *words]  # The unknown subcommand is the error to report, rather than any of its flags.
    return [*path, *_respell(command, flags), *(["--", *words] if words else [])]


def command_named(root: click.Group, arguments: Sequence[str]) -> click.Command:
    """Give the subcommand that a line names, whatever else is wrong with it."""
    words = _split(arguments, _taking_values(root, arguments))[1]
    return root.commands.get(words[0], root) if words else root


def _options(command: click.Command) -> list[click.Option]:
    return [param for param in command.params if isinstance(param, click.Option)]


def _spellings(command: click.Command, *, switches: bool) -> Iterator[str]:
    for option in _options(command):
        yield from option.opts if option.is_flag == switches else ()
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            yield from _spellings(subcommand, switches=switches)


def _taking_values(root: click.Group, arguments: Sequence[str]) -> set[str]:
    """A flag may come before the subcommand is known, and `-f` is a switch of `set` but names the file of `apply`."""
    anywhere = set(_spellings(root, switches=False))
    for assumed in (anywhere.difference(_spellings(root, switches=True)), anywhere):
        if (words := _split(arguments, assumed)[1]) and words[0] in root.commands:
            return anywhere.difference(_spellings(root.commands[words[0]], switches=True))
    return anywhere


def _split(arguments: Sequence[str], with_values: set[str]) -> tuple[list[_Flag], list[str]]:
    flags: list[_Flag] = []
    words: list[str] = []
    rest = iter(arguments)
    for argument in rest:
        if argument == "--":
            words += rest
        elif argument.startswith("--"):
            spelling, equals, value = argument.partition("=")
            flags.append(_Flag(spelling, value if equals else next(rest, None) if spelling in with_values else None))
        elif argument.startswith("-") and argument != "-":
            flags += _shorthands(argument[1:], rest, with_values)
        else:
            words.append(argument)
    return flags, words


def _shorthands(letters: str, rest: Iterator[str], with_values: set[str]) -> Iterator[_Flag]:
    for index, letter in enumerate(letters):
        spelling, tail = f"-{letter}", letters[index + 1 :]
        if spelling in with_values or tail.startswith("="):
            yield _Flag(spelling, tail.removeprefix("=") if tail else next(rest, None))
            return
        yield _Flag(spelling, None)


def _respell(command: click.Command, flags: list[_Flag]) -> list[str]:
    options = {spelling: option for option in _options(command) for spelling in option.opts}
    switches: dict[str, bool] = {}
    values = []
    for spelling, value in flags:
        if (option := options.get(spelling)) is None:
            values.append(spelling)  # Click refuses it and suggests a near miss. Its value might be a token.
        elif option.is_flag:
            if value is not None and value not in _TRUTH:
                raise click.UsageError(f"{spelling} takes true or false, not {quote(value)}.")
            switches[max(option.opts, key=len)] = value is None or _TRUTH[value]
        elif value is None:
            raise click.UsageError(f"{spelling} needs a value.")
        else:
            values.append(f"{max(option.opts, key=len)}={value}")
    return values + [spelling for spelling, on in switches.items() if on]
