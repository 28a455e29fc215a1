"""The doctor notices a history that is not being written."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from cli.doctor.features.history import stalled_history
from shared.api.features.history import LAST_SEEN, LINES
from shared.api.lifetimes import spell_time
from shared.forest.features.history.states import sight_namespace
from shared.forest.features.history.timeline import KNOWN, Known
from shared.kube.clock import clock
from tests.support.forests import grow


@pytest.mark.parametrize(("age", "seen", "found"), [(3600, "a", True), (3600, "ab", False), (0, "a", False)])
def test_an_old_namespace_that_the_history_has_never_seen_is_reported(age, seen, found):
    forest = grow("a > b")
    for name in "ab":
        created = spell_time(int(clock.now()) - age)
        forest.namespaces[name] = replace(forest.namespaces[name], uid=f"uid-{name}", created=created)
    lines = KNOWN.spell_all(Known(sight_namespace(forest, name, 0, live=True).state) for name in seen)
    page = {"metadata": {"labels": {LAST_SEEN: "true"}}, "data": {LINES: lines}}
    findings = stalled_history(SimpleNamespace(forest=forest, living="ab", config_maps=[page, {"metadata": {}}]))
    assert [(each.reason, 'in "b",' in each.problem) for each in findings] == [("HistoryBehind", True)] * found
