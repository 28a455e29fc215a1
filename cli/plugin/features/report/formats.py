"""A report as a page, a spreadsheet or a few lines. Tenants write much of its text, which stays text in each."""

import csv
import hashlib
import html
import io
import json
import re
from base64 import b64encode
from collections.abc import Callable, Iterator
from importlib.resources import files
from string import Template
from typing import Any

from cli.plugin.features.report.document import CONCERNS
from cli.plugin.render.grouping import section
from cli.plugin.render.terminal import plain
from shared.api.resource import Json

# Where the list separator is a semicolon, a spreadsheet starts a new cell after one, even inside quotes.
_FORMULA = re.compile(r'(?:^|(?<=;))(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])')


def page(facts: Json) -> str:
    """The facts travel as JSON, which the script puts into the page only as text. Nothing else may load or run."""
    template, style, script = (
        (files(__package__) / "page" / name).read_text("utf-8") for name in ("report.html", "report.css", "report.js")
    )
    policy = (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; base-uri 'none'; "
        "form-action 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    )
    # Without a "<", nothing in the data can end its element.
    data = json.dumps(facts | {"concerns": CONCERNS}, separators=(",", ":")).replace("<", "\\u003c")
    title = html.escape(plain(facts["title"]))
    digest = html.escape("\n".join(map(plain, _attention(facts))))  # A mail program's preview runs no script.
    return Template(template).substitute(
        policy=policy, title=title, style=style, script=script, data=data, digest=digest
    )


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _owner(owner: Json) -> str:
    return f"{'/'.join(owner[key] for key in ('kind', 'namespace', 'name') if key in owner)} (from {owner['from']})"


def _budget(budget: Json) -> str:
    about = ", ".join(filter(None, (budget["quota"], budget["covers"], budget["scope"])))
    return f"{budget['resource']}: {budget['used'] or '?'} of {budget['hard']} ({about})"


def _change(change: Json) -> str:
    text = "{time} {action} {kind} {name} by {who}".format_map(change)
    return f"{text}: {change['change']}" if change["change"] else text


_ITEMS: dict[str, Callable[[Any], str]] = {
    "attention": lambda each: f"{CONCERNS[each['kind']]}: {each['detail']}",
    "owners": _owner,
    "budgets": _budget,
    "uses": ": ".join,
    "profiles": str,
    "problems": "{type} ({reason}): {message}".format_map,
    "history": _change,
    "labels": "=".join,
}


def spreadsheet(facts: Json) -> str:
    """One row for each namespace, with the JSON's fields as columns, and the fullest budget as a number to sort by."""
    text = io.StringIO()
    writer = csv.writer(text)
    for position, row in enumerate(facts["namespaces"]):
        fullest = max((each["percent"] or 0 for each in row["budgets"] or ()), default=None)
        cells = {field: _cell(field, value) for field, value in (row | {"budgetPercent": fullest}).items()}
        writer.writerows([cells, cells.values()] if position == 0 else [cells.values()])
    return text.getvalue()


def _cell(field: str, value: Any) -> str:
    if field not in _ITEMS:
        text = "" if value is None else json.dumps(value) if isinstance(value, bool) else str(value)
    elif value is None:
        text = "<not seen>"
    else:
        text = " | ".join(map(_ITEMS[field], value.items() if isinstance(value, dict) else value))
    return _FORMULA.sub("'", plain(text))


def summary(facts: Json) -> list[str]:
    return [*_attention(facts), "For the whole report, add: -o html > report.html"]


def _attention(facts: Json) -> Iterator[str]:
    rows = [row for row in facts["namespaces"] if row["attention"]]
    yield f"Namespaces that need attention: {len(rows)} of {len(facts['namespaces'])}"
    for kind, title in CONCERNS.items():
        found = [
            f"{row['name']}: {each['detail']}" for row in rows for each in row["attention"] if each["kind"] == kind
        ]
        yield from section(title, found)
