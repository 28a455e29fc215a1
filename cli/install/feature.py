"""How a part of the product joins the installation. List it in `FEATURES` of objects.py, and its values in `Values`."""

from collections.abc import Callable
from typing import Any, NamedTuple

from cli.install.values import Values
from shared.api.resource import Json


def _nothing(_: Values) -> list[Any]:
    return []


class Feature(NamedTuple):
    """Each function also makes the chart, so it decides by the means of template.py rather than by `if`."""

    name: str  # Of its file among the chart's templates.
    objects: Callable[[Values], list[Json]] = _nothing
    controller_flags: Callable[[Values], list[str]] = _nothing
    webhook_flags: Callable[[Values], list[str]] = _nothing
    controller_rights: Callable[[Values], list[Json]] = _nothing  # Rules for its ClusterRole.
    webhook_rights: Callable[[Values], list[Json]] = _nothing
