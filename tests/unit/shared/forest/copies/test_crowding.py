"""Where a quota on the number of objects would keep a new restriction out."""

import pytest

from shared.api.models import Mode
from shared.api.resource import Resource
from shared.forest.copies.crowding import newly_reaches, without_room
from shared.forest.copies.sources import Source, Sources
from tests.support.copies import TREE_SELECT
from tests.support.forests import SCOPE, grow

PODS = Resource("", "v1", "pods", "Pod")
TREE = "p > a > b; p > c"


def source(selector=""):
    return Source.read(PODS, {"metadata": {"annotations": {TREE_SELECT: selector}}}, SCOPE)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        pytest.param(None, source(), {"a", "b"}, id="all-but-where-it-replaces-one"),
        pytest.param(None, source("!b"), {"a"}, id="obeys-its-selector"),
        pytest.param(source("!b"), source(), {"b"}, id="only-where-it-is-new"),
    ],
)
def test_a_source_needs_room_where_it_adds_an_object(old, new, expected):
    sources = Sources(PODS, Mode.PROPAGATE)
    sources.put("c", "x", source())
    forest = grow(TREE)
    names = (*forest.namespaces, "deleted-meanwhile")
    assert {name for name in names if newly_reaches(forest, sources, "p", "x", old, new, name)} == expected


@pytest.mark.parametrize(
    ("namespace", "key", "used", "expected"),
    [
        pytest.param("a", "count/pods", "2", ["a"], id="full"),
        pytest.param("a", "pods", "2", ["a"], id="by-its-short-name"),
        pytest.param("a", "count/pods", "1", [], id="room-for-one"),
        pytest.param("a", "count/secrets", "2", [], id="of-another-kind"),
        pytest.param("c", "count/pods", "2", [], id="elsewhere"),
    ],
)
def test_a_resource_quota_needs_room_for_one(namespace, key, used, expected):
    plain = {"metadata": {"namespace": namespace}, "status": {"hard": {key: "2"}, "used": {key: used}}}
    assert without_room(PODS, {"a", "b"}, [plain]) == expected
