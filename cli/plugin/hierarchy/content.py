"""What the flags of `create` put into an anchor."""

from collections.abc import Mapping, Sequence

import click

from cli.plugin.feature_list import CREATE_FLAGS
from shared.api import keys
from shared.api.names import is_qualified_name, quote
from shared.api.resource import Json


def anchor_content(labels: Sequence[str], annotations: Sequence[str], flags: Mapping[str, object]) -> Json:
    """Hedgerow's own annotations are for the anchor. All else is for the namespace, and so goes in the spec."""
    given = _pairs("--annotation", annotations)
    own = {key: given.pop(key) for key in list(given) if keys.is_hnc_key(key.lower())}
    for flag in CREATE_FLAGS:
        if (value := flags[flag.name.replace("-", "_")]) not in (None, ()):
            try:
                added = flag.annotations(value)
            except ValueError as error:
                raise click.BadParameter(str(error), param_hint=f"'--{flag.name}'") from None
            if twice := added.keys() & own.keys():
                raise click.UsageError(f"--{flag.name} and --annotation both set {min(twice)}; give only one.")
            own |= added
    managed = {"labels": _pairs("--label", labels), "annotations": given}
    spec = {field: [{"key": k, "value": v} for k, v in pairs.items()] for field, pairs in managed.items() if pairs}
    return {"spec": spec, "metadata": {"annotations": own} if own else {}}


def _pairs(flag: str, texts: Sequence[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts:
        key, equals, value = (part.strip() for part in text.partition("="))
        if not equals or not is_qualified_name(key):
            raise click.BadParameter(f"{quote(text, 80)} is not KEY=VALUE with a valid key", param_hint=f"'{flag}'")
        if pairs.setdefault(key, value) != value:
            raise click.BadParameter(f"{quote(key)} is given two values", param_hint=f"'{flag}'")
    return pairs
