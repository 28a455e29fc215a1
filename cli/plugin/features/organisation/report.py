"""What `diff` prints: text, Markdown for a pull request, or data."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from cli.plugin.dry_run.report import Forecast, change_lines
from cli.plugin.features.organisation.plan import Plan, Step, Verb
from cli.plugin.render.grouping import section
from cli.plugin.render.terminal import plain
from shared.api import keys
from shared.api.resource import ANCHORS, HIERARCHIES, NAMESPACES, Json
from shared.preview.changes import Change, describe_patch
from shared.preview.effects import Effects

_SIGNS = {Verb.CREATE: "+", Verb.MOVE: ">", Verb.CHANGE: "~", Verb.DELETE: "-"}
_MOST_MARKDOWN = 60_000  # GitHub takes 65,536 characters in a comment.
_HEADING = re.compile(r"\S.*:")


def step_lines(title: str, steps: Sequence[Step]) -> list[str]:
    """Every step gets a line, however many there are, since these are what a reviewer approves."""
    lines = [f"  {_SIGNS[step.verb]} {step.subject}{f': {step.detail}' if step.detail else ''}" for step in steps]
    return [f"{title}:", *lines] if lines else []


def text(plan: Plan, found: Forecast | None, refused: Mapping[Step, str], *, prune: bool) -> list[str]:
    steps = plan.taken(prune=prune)
    extra = [*([] if prune else plan.extra), *plan.kept]
    counts = Counter(step.verb for step in steps)
    totals = [f"{counts[verb]} to {verb}" for verb in Verb if counts[verb]]
    totals += [f"{len(extra)} only in the cluster"] if extra else []
    return [
        f"{', '.join(totals)}." if totals else "No differences.",
        *section("Refused", list(refused.values())),
        *(line for verb in Verb for line in step_lines(verb.title(), [step for step in steps if step.verb is verb])),
        *step_lines("Only in the cluster", extra),
        *(section("Consequences", list(change_lines(_following(found.effects)))) if found else ()),
        *(found.lines if found else ()),
    ]


def _following(effects: Effects) -> list[Change]:
    """Leave out what the steps say already, and the tree labels that follow from them."""
    changes = [each for each in effects.changes if each.resource not in (NAMESPACES, ANCHORS, HIERARCHIES)]
    for change in (each for each in effects.changes if each.resource == NAMESPACES):
        parts = [
            part
            for field, patch in effects.metadata.get(change.name, {}).items()
            for part in describe_patch(field[:-1], {k: v for k, v in patch.items() if keys.is_inheritable(k)})
        ]
        changes += [change._replace(detail=", ".join(parts))] if parts else []
    return changes


def markdown(lines: Sequence[str]) -> list[str]:
    """Users' text goes only into fenced blocks, indented and on one line each, where nothing in it has any effect."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", "".join(map(plain, lines)))), default=0))
    shown, room, is_open = [f"**{lines[0]}**"], _MOST_MARKDOWN, False
    for number, line in enumerate(lines[1:], 1):
        if _HEADING.fullmatch(line):
            added = [*[fence] * is_open, "", f"#### {line[:-1]}", "", f"{fence}diff"]
            is_open = True
        else:
            added = [line[2:] if line[2:4] in ("+ ", "- ") else line]  # At the margin, a sign colours its line.
        shown += added
        if (room := room - sum(len(each) + 1 for each in added)) < 0:
            return [*shown, fence, "", f"{len(lines) - number - 1} more lines do not fit. `-o json` lists everything."]
    return [*shown, *[fence] * is_open]


def document(plan: Plan, found: Forecast | None, refused: Mapping[Step, str], *, prune: bool) -> Json:
    def entry(step: Step) -> Json:
        kind, name = (step.address.part.resource, step.address.name) if step.address else (NAMESPACES, step.namespace)
        place = {"kind": kind.kind, "namespace": step.namespace if step.address else "", "name": name}
        return place | {"detail": step.detail}

    steps = [{"verb": each.verb} | entry(each) | {"refusal": refused.get(each, "")} for each in plan.taken(prune=prune)]
    extra = [entry(each) | {"prunable": True} for each in ([] if prune else plan.extra)]
    empty: Json = {key: [] for key in ("changes", "access", "exceeded", "halted", "unseen")}
    forecast = {key: value for key, value in (found.document if found else empty).items() if key != "refusal"}
    own = {"steps": steps, "onlyInCluster": extra + [entry(each) | {"prunable": False} for each in plan.kept]}
    return own | forecast | {"admitted": not refused}
