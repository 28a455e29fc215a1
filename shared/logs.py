"""Logs as JSON lines, with the field names that HNC's log pipelines already parse."""

import json
import logging
import sys
from datetime import UTC, datetime
from typing import TextIO

_OWN_PACKAGES = ("certs", "cli", "controller", "resourcelist", "shared", "webhook")
_LEVELS = {logging.WARNING: "warn", logging.CRITICAL: "fatal"}


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "level": _LEVELS.get(record.levelno) or record.levelname.lower(),
            "ts": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            "logger": record.name,
            "msg": record.getMessage(),
        }
        line |= getattr(record, "fields", {})  # Given as `extra={"fields": ...}`.
        if record.exc_info:
            line["stacktrace"] = self.formatException(record.exc_info)
        return json.dumps(line, separators=(",", ":"))


class WithheldError(Exception):
    """Stands in the log for an error whose own words could quote a Secret."""


def withheld(error: Exception) -> WithheldError:
    """Keep an error's type and traceback, and leave out its message and its causes."""
    stand_in = WithheldError(f"{type(error).__name__}, whose message is left out as it could quote a Secret")
    return stand_in.with_traceback(error.__traceback__)


def configure(debug: bool, stream: TextIO = sys.stderr) -> None:
    handler = logging.StreamHandler(stream)
    handler.setFormatter(_JsonLines())
    # Libraries stay at warnings even with `debug`, because their debug output can hold tokens and request bodies.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for package in _OWN_PACKAGES:
        logging.getLogger(package).setLevel(logging.DEBUG if debug else logging.INFO)
