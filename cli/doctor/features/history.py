"""The doctor's finding on a history that is not being written."""

from collections.abc import Iterator

from cli.doctor.estate import Estate
from cli.doctor.facts import Finding, warning
from shared.api.features.history import LAST_SEEN, LINES
from shared.api.names import quote_all
from shared.forest.features.history.states import seconds
from shared.forest.features.history.timeline import KNOWN
from shared.kube.clock import clock

_USUAL_DELAY = 600


def stalled_history(estate: Estate) -> Iterator[Finding]:
    if estate.config_maps is None:
        return
    pages = (item for item in estate.config_maps if LAST_SEEN in (item["metadata"].get("labels") or ()))
    seen = {each.state.uid for page in pages for each in KNOWN.read_all((page.get("data") or {}).get(LINES, ""))}
    namespaces, due = (estate.forest.namespaces[name] for name in estate.living), clock.now() - _USUAL_DELAY
    if missed := [each.name for each in namespaces if each.uid not in seen and seconds(each.created) < due]:
        problem = f"the history has not taken in {quote_all(missed, 3)}, so changes are not being recorded"
        advice = "check that the controller runs and can write ConfigMaps in its namespace; its log has the cause"
        yield warning("HistoryBehind", problem, advice)
