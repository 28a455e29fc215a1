"""Turns the facts into the one document behind every format, and decides what needs attention."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from cli.plugin.audit.survey import Entry, Survey
from cli.plugin.render.layout import age
from shared.api import keys
from shared.api.lifetimes import spell_time
from shared.api.resource import Json

# The most urgent first.
CONCERNS = {
    "overBudget": "Over budget",
    "halted": "Halted",
    "expiring": "About to expire",
    "idle": "Idle",
    "nearBudget": "Nearly at budget",
    "problem": "Other problems",
    "setAside": "Set aside",
}
_NEARLY = 90  # Percent.
_SOON = timedelta(days=3)
_HALTED = "ActivitiesHalted"


def document(survey: Survey, now: datetime, title: str, idle_days: int) -> Json:
    """The namespaces are in the order drawn, so `depth` alone gives the tree, also where a parent is missing."""
    above = _drawn_parents(survey)
    idle = _idle(survey, above, _spell(now - timedelta(days=idle_days)))
    depths, rows, soon = {"": -1}, [], _spell(now + _SOON)
    for name, entry in survey.entries.items():
        node = survey.nodes[name]
        depths[name] = depths[above[name]] + 1
        concerns = dict(_concerns(entry, now, soon, is_idle=name in idle))
        labels = node.metadata.get("labels") or {}
        rows.append(
            {
                "name": name,
                "parent": node.parent,
                "depth": depths[name],
                "subnamespace": node.subnamespace,
                "attention": [{"kind": kind, "detail": concerns[kind]} for kind in CONCERNS if kind in concerns],
                "owners": entry.owners,
                "budgets": entry.budgets,
                "uses": entry.uses,
                "profiles": entry.profiles,
                "expiresAt": entry.expires_at,
                "setAsideUntil": entry.set_aside_until,
                "problems": entry.problems,
                "createdAt": node.metadata.get("creationTimestamp"),
                "lastActivity": entry.last_activity,
                "history": entry.history,
                "labels": {key: value for key, value in labels.items() if keys.is_inheritable(key)},
            }
        )
    heading = {"title": title, "generatedAt": _spell(now), "idleDays": idle_days, "roots": list(survey.tops)}
    return heading | {"namespaces": rows, "unseen": sorted(survey.unseen)}


def _spell(moment: datetime) -> str:
    return spell_time(moment.timestamp())


def _drawn_parents(survey: Survey) -> dict[str, str]:
    listed_by, above = dict.fromkeys(survey.tops, ""), {}
    for name in survey.entries:
        above[name] = listed_by[name]
        for child in (*survey.nodes[name].children, *survey.nodes[name].wards):
            listed_by.setdefault(child, name)
    return above


def _idle(survey: Survey, above: dict[str, str], since: str) -> set[str]:
    """A namespace that only holds a team's roles is in use for as long as any below it is."""
    active = set()
    for name, entry in reversed(survey.entries.items()):
        is_unknown = entry.has_unread_activity or any(each not in survey.nodes for each in survey.nodes[name].children)
        if name in active or is_unknown or entry.last_activity > since:
            active |= {name, above[name]}
    managed = (name for name in survey.entries if keys.INCLUDED in (survey.nodes[name].metadata.get("labels") or ()))
    return {name for name in managed if name not in active and not survey.entries[name].set_aside_until}


def _concerns(entry: Entry, now: datetime, soon: str, *, is_idle: bool) -> Iterator[tuple[str, str]]:
    def until(time: str) -> float:
        return (datetime.fromisoformat(time) - now).total_seconds()

    tightest = max(entry.budgets or (), key=lambda each: each["percent"] or 0, default=None)
    if tightest and (percent := tightest["percent"] or 0) >= _NEARLY:
        yield "overBudget" if percent > 100 else "nearBudget", "{resource}: {used} of {hard}".format_map(tightest)
    for problem in reversed(entry.problems):  # So the first of each kind has the last word.
        yield "halted" if problem["type"] == _HALTED else "problem", problem["message"]
    if entry.set_aside_until:
        yield "setAside", f"can be restored for {age(until(entry.set_aside_until))}"
    elif entry.expires_at and entry.expires_at <= soon:
        left = until(entry.expires_at)
        yield "expiring", f"expires in {age(left)}" if left > 0 else f"was due to expire {age(-left)} ago"
    if is_idle:
        yield "idle", "no activity here or below"
