"""Which records a tree keeps, and who sees them."""

import random
from collections import Counter

import pytest

from cli.plugin.features.history.listing import _row
from cli.plugin.render.layout import table
from shared.api.features.history import Entry
from shared.forest.features.history import records
from shared.forest.features.history.records import (
    ENDED_TREE_SECONDS,
    MOST_ENDED_TREES,
    MOST_RECORDS,
    RECORDS,
    ROOM,
    EndedTree,
    Record,
    concerning,
    forgotten,
    is_founded_in,
    published,
)
from shared.forest.features.history.retention import rank_of
from tests.support.forests import edit, grow


def record(path, at=0, since=None, **fields):
    names = tuple(path.split("/"))
    entry = Entry(f"{path}@{at}", f"{at:012}", "Changed", "Namespace", names[-1], path=names, **fields)
    return Record(entry, names, rank_of(at, at if since is None else since))


def kept(given):
    return RECORDS.read_all("\n".join(records.kept(list(map(RECORDS.spell, given)))))


def test_a_change_in_a_large_tree_parses_only_the_records_on_its_path(monkeypatch):
    root, *others = (f"{number:012x}" for number in range(1000))
    lines, parsed, read = [RECORDS.spell(record(f"{root}/{each}")) for each in others], [], RECORDS.read
    monkeypatch.setattr(RECORDS, "read", lambda line: parsed.append(line) or read(line))
    assert [each.marks for each in concerning(records.kept(lines), [others[7]])] == [(root, others[7])]
    assert parsed == [lines[7]]
    assert len(concerning(lines, [root])) == len(lines)


@pytest.mark.parametrize("seed", range(3))
def test_a_flood_pushes_out_neither_siblings_nor_its_own_deletion_of_something_old(seed):
    draw = random.Random(seed)
    quiet = [record(f"r/team{draw.randrange(30)}/n{draw.randrange(5)}", at) for at in range(600)]
    deletion = record("r/noisy/prod", 100_000, since=0)
    flood = [
        record(f"r/noisy/n{draw.randrange(10**seed * 30)}", 100_001 + at, after={"k": "v" * draw.randrange(900)})
        for at in range(2500)
    ]
    left = kept([*quiet, deletion, *flood])
    assert {each.key for each in left} >= {each.key for each in (*quiet, deletion, flood[-1])}
    assert len(RECORDS.spell_all(left)) <= ROOM
    assert len(left) <= MOST_RECORDS


def test_busy_siblings_share_evenly_and_each_keeps_its_newest():
    left = kept([record(f"r/{team}", at) for team, count in (("a", 1500), ("b", 3000)) for at in range(count)])
    assert Counter(each.entry.namespace for each in left) == {"a": MOST_RECORDS // 2, "b": MOST_RECORDS // 2}
    assert left[0].entry.id == "r/a@500"


def test_among_very_many_siblings_the_oldest_go():
    left = kept([record(f"r/n{at}", at) for at in range(MOST_RECORDS + 7)])
    assert [each.entry.id for each in left] == [f"r/n{at}@{at}" for at in range(7, MOST_RECORDS + 7)]


@pytest.mark.parametrize(
    ("now", "changes", "places"),
    [
        pytest.param("r > a > x", {}, {"x": "r/a/x"}, id="in-place"),
        pytest.param("r > a", {}, {"a": "r/a/x"}, id="deleted"),
        pytest.param("r > a > x", {"terminating": True}, {"a": "r/a/x"}, id="being-deleted"),
        pytest.param("r > a > x", {"uid": "another"}, {"a": "r/a/x"}, id="name-reused"),
        pytest.param("r > a; r > b > x", {}, {"a": "r/a/x", "x": "r/b/x"}, id="moved-within-the-tree"),
        pytest.param("r > a; s > x", {}, {"a": "r/a/x"}, id="moved-to-another-tree"),
        pytest.param("r; s > a > x", {}, {"r": "r/a/x"}, id="parent-moved-to-another-tree"),
        pytest.param("s > r > a > x", {}, {"x": "r/a/x"}, id="root-was-given-a-parent"),
        pytest.param("s > x", {"uid": "another"}, {"": "r/a/x"}, id="root-deleted"),
    ],
)
def test_a_record_is_published_where_it_happened(now, changes, places):
    forest = grow(now)
    for name in list(forest.namespaces):
        edit(forest, name, **{"uid": name} | (changes if name == "x" else {}))
    found = published([record("r/a/x", after={"parent": "a"})], forest)
    assert {name: "/".join(entry.path) for name, (entry,) in found.items()} == {
        name or forest.scope.home: path for name, path in places.items()
    }
    assert all(("a" in entry.path) == bool(entry.after) for (entry,) in found.values())


@pytest.mark.parametrize(
    ("changes", "stays"), [({}, True), ({"terminating": True}, False), ({"uid": "another"}, False)]
)
def test_only_a_living_root_keeps_its_own_records_without_another_look(changes, stays):
    before, after, own = grow("r"), grow("s > r"), [record("r"), record("r/gone", 1)]
    edit(before, "r", uid="r")
    edit(after, "r", **{"uid": "r"} | changes)
    assert is_founded_in("r", "r", after) == (published(own, after) == published(own, before)) == stays


def test_ended_trees_go_with_age_and_lone_namespaces_cannot_push_out_a_tree():
    lone = [EndedTree(False, 10 + at, f"lone{at}") for at in range(MOST_ENDED_TREES)]
    ended = [EndedTree(True, 5, "team"), EndedTree(True, -ENDED_TREE_SECONDS, "old"), *lone]
    assert forgotten(ended, 2000) == {"old", "lone0"}


def test_users_text_stays_on_its_line():
    (line,) = table([_row(record("r", user="eve\x1b[2J\nroot", after={"k": "a\r\x9b1mb"}).entry)])
    assert line.isprintable()
    assert "eve root" in line
