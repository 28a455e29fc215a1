"""The plugin's entry point: arguments in, exit code out."""

import gc
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from cli.plugin.commands import PROGRAM, hns
from cli.plugin.render.terminal import warn
from cli.plugin.runtime.command import SeveralErrors
from cli.plugin.runtime.pflag import command_named, normalise


def main() -> NoReturn:
    # Most of a run is spent importing, and collecting those objects only adds to it.
    gc.set_threshold(200_000)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")  # Trees need it, whatever the locale says.
    code = run(sys.argv[1:])
    # Every line has been flushed and every connection closed, so taking the modules apart would only cost time.
    os._exit(code)


def run(arguments: Sequence[str]) -> int:
    """Run one command. Failures exit 1, usage errors included, as HNC's scripts expect, unless it says otherwise."""
    try:
        code = hns.main(normalise(hns, arguments), PROGRAM, standalone_mode=False)
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else PROGRAM
        warn(f"Error: {error.format_message()}", f"Run '{command} --help' for usage.")
    except SeveralErrors as error:
        warn(*(f"Error: {line}" for line in error.lines))
    except click.ClickException as error:
        warn(f"Error: {error.format_message()}")
    except OSError as error:  # Click has already dealt with a broken pipe, quietly.
        warn(f"Error: cannot write the output: {error.strerror}")
    except click.Abort:
        return 130
    else:
        return int(code or 0)
    return int(getattr(command_named(hns, arguments), "failure_code", 1))
