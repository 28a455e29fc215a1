"""The part of `report` about who changed what."""

from cli.plugin.audit.survey import Survey
from shared.api.features.history import HISTORIES
from shared.live.features.history import merged

_RECENT = 10


async def report_history(survey: Survey) -> None:
    found = await survey.read(HISTORIES)
    for name in found:
        survey.entries[name].history = []
    for change in reversed(merged(item for items in found.values() for item in items)):
        # What happened to a namespace that is gone shows in the nearest ancestor that remains.
        if not (name := next((each for each in reversed(change.path) if each in found), "")):
            continue
        entry = survey.entries[name]
        entry.saw_activity(change.time)
        if entry.history is not None and len(entry.history) < _RECENT:
            about = {"action": change.action, "kind": change.kind, "namespace": change.namespace, "name": change.name}
            entry.history.append({"time": change.time, **about, "who": change.who, "change": change.change})
