"""Which records follow from what was seen, and whose name they bear."""

import json
from dataclasses import replace

import pytest

from shared.api import keys
from shared.api.lifetimes import spell_time
from shared.forest.features.history.attribution import Asker, Evidence
from shared.forest.features.history.notes import NOTES, Note, note_of
from shared.forest.features.history.states import MORE, Sighting, State, object_state
from shared.forest.features.history.timeline import IN_HASTE, KNOWN, LATE, Known, Timeline
from tests.support.forests import grow

NOW = 1_000_000.0
KIND = "NamespacePolicy"


def namespace(name, parent="", version=1, **fields):
    fields |= {"parent": parent, "subnamespace": "true"} if parent else {}
    return State("Namespace", name, name, f"uid-{name}", 10, version, fields, above=parent and f"uid-{parent}")


def policy(version, depth):
    metadata = {"name": "policy", "namespace": "a", "uid": "p", "resourceVersion": str(version)}
    return {"metadata": metadata, "spec": {"limits": {"maxDepth": depth}}}


def edit(user, at, old, new):
    return note_of(user, at, KIND, old, new, ("a",))


def anchor(parent, name, **fields):
    return State("SubnamespaceAnchor", parent, name, f"anchor-{name}", 10, 1, fields)


class History:
    """Keeps what was last seen as text, as it is kept across restarts."""

    def __init__(self, *states):
        self.known = {state.uid: Known(state) for state in states}

    def see(self, *sightings, notes=()):
        evidence = Evidence({each.key: each for each in notes}, grow("a"))
        timeline = Timeline(self.known, 100, evidence)
        list(timeline.steps(sightings))
        left = (each for uid, each in (self.known | timeline.updates).items() if uid not in timeline.gone)
        self.known = {each.state.uid: each for each in KNOWN.read_all(KNOWN.spell_all(left))}
        self.entries = [change.entry for change in timeline.changes]
        return [f"{each.action} {each.name} {each.who}" for each in self.entries]


@pytest.mark.parametrize(
    ("notes", "who"),
    [
        pytest.param([edit("al", NOW, policy(5, 1), policy(5, 2))], "al", id="the-request"),
        pytest.param([], "unknown", id="no-request"),
        pytest.param([edit("al", NOW, policy(5, 1), policy(5, 3))], "unknown", id="another-change"),
        pytest.param([edit("al", NOW - 500, policy(5, 1), policy(5, 2))], "unknown", id="long-ago"),
        pytest.param(
            [edit("al", NOW - 1, policy(4, 1), policy(4, 2)), edit("bo", NOW - 2, policy(5, 1), policy(5, 2))],
            "bo",
            id="of-an-older-version",
        ),
        pytest.param(
            [edit("al", NOW - 20, policy(5, 1), policy(5, 2)), edit("bo", NOW, policy(5, 1), policy(5, 2))],
            "al or bo",
            id="the-later-of-two-is-not-preferred",
        ),
        pytest.param(
            [edit("al", NOW - 1, policy(5, 1), policy(5, 2)), edit("bo", NOW, policy(5, 1), policy(5, 2))],
            "al or bo",
            id="two-at-once",
        ),
    ],
)
def test_a_change_bears_the_name_of_whoever_asked_for_exactly_it(notes, who):
    history = History(namespace("a"), object_state(KIND, policy(3, 1)))
    assert history.see(Sighting(object_state(KIND, policy(6, 2)), NOW), notes=notes) == [f"Changed policy {who}"]


def test_a_request_that_was_not_stored_makes_no_record():
    history = History(namespace("a"), stored := object_state(KIND, policy(3, 1)))
    notes = [edit("al", NOW, policy(3, 1), policy(3, 2)), edit("al", NOW, policy(3, 1), None)]
    assert history.see(Sighting(stored, NOW, live=False), notes=notes) == []


@pytest.mark.parametrize("version", [2, 4, 10**9])
@pytest.mark.parametrize("going", [False, True])
def test_a_forged_note_invents_no_change_while_the_controller_watches(version, going):
    history = History(namespace("a"), object_state(KIND, policy(3, 1)))
    forged = Note("framed", NOW, replace(object_state(KIND, policy(version, 66)), going=going))
    notes = [forged, edit("al", NOW, policy(5, 1), policy(5, 2))]
    assert history.see(Sighting(object_state(KIND, policy(6, 2)), NOW), notes=notes) == ["Changed policy al"]
    assert (history.entries[0].before, history.entries[0].after) == ({"limits.maxDepth": "1"}, {"limits.maxDepth": "2"})
    assert history.see(Sighting(object_state(KIND, policy(7, 3)), NOW)) == ["Changed policy unknown"]


def test_a_forged_note_hides_no_later_change_even_after_an_outage():
    history, born = History(namespace("a"), stored := object_state(KIND, policy(3, 1))), namespace("b", "a", 4)
    notes = [
        Note("framed", NOW, object_state(KIND, policy(10**9, 1))),
        Note("framed", NOW, replace(stored, going=True)),
        Note("framed", NOW, None, replace(born, version=10**9)),
    ]
    history.see(*(Sighting(each, NOW, live=False) for each in (replace(stored, version=4), born)), notes=notes)
    changed = object_state(KIND, policy(7, 3))
    later = Sighting(changed, NOW), Sighting(namespace("b", "a", 8, keptUntil="1"), NOW)
    assert history.see(*later) == ["Changed policy unknown", "SetAside b unknown"]
    assert history.see(Sighting(changed, NOW, gone=True)) == ["Deleted policy unknown"]


def test_what_is_older_than_the_history_is_taken_as_it_is():
    old, new = namespace("a"), replace(namespace("b", "a"), created=101)
    assert History().see(Sighting(old, NOW, live=False), Sighting(new, NOW, live=False)) == ["Created b unknown"]


def test_a_cache_that_is_behind_undoes_nothing():
    history = History(namespace("a"), namespace("b"), namespace("c", "b", version=9))
    assert history.see(Sighting(namespace("c", "a", version=8), NOW, live=False)) == []


def test_an_object_that_goes_with_its_namespace_has_no_record_of_its_own():
    history = History(namespace("a"), stored := object_state(KIND, policy(3, 1)))
    gone = (Sighting(each, NOW, live=False, gone=True) for each in (stored, namespace("a")))
    assert history.see(*gone) == ["Deleted a unknown"]
    assert history.entries[0].cause == LATE
    assert not history.known


def test_an_object_that_a_finalizer_keeps_cannot_be_changed_unseen():
    def kept(version, depth):
        item = policy(version, depth)
        return item | {"metadata": item["metadata"] | {"deletionTimestamp": "2030-01-01T00:00:00Z"}}

    history = History(namespace("a"), object_state(KIND, policy(3, 1)))
    notes = [edit("al", NOW, policy(3, 1), None), edit("bo", NOW, kept(4, 1), kept(4, 2))]
    seen = [Sighting(object_state(KIND, each), NOW) for each in (kept(4, 1), kept(5, 2))]
    assert history.see(*seen, notes=notes) == ["Deleted policy al", "Changed policy bo"]
    assert history.see(replace(seen[-1], gone=True)) == []


def test_an_expiry_names_whoever_last_set_the_lifetime_also_below():
    history, short = History(namespace("a")), namespace("b", "a", expiresAt="1")
    creation = Note("al", NOW, None, anchor("a", "b", **{keys.TTL: "1h"}))
    seen = Sighting(short, NOW, anchor="anchor-b"), Sighting(replace(namespace("c", "b"), created=200), NOW)
    assert history.see(*seen, notes=[creation]) == ["Created b al", "Created c unknown"]

    longer = namespace("b", "a", 2, expiresAt="2")
    extension = Note("bo", NOW, creation.new, anchor("a", "b", **{keys.TTL: "2h"}))
    assert history.see(Sighting(longer, NOW, anchor="anchor-b"), notes=[extension]) == ["Changed b bo"]

    going = (Sighting(replace(each, going=True), NOW, expired="uid-b") for each in (namespace("c", "b"), longer))
    assert history.see(*going) == ["Deleted c bo", "Expired b bo"]


def test_a_deletion_that_could_be_undone_names_whoever_asked_days_before():
    history = History(namespace("a"), namespace("b", "a"), namespace("c", "b"))
    aside = Sighting(namespace("b", "a", 2, keptUntil="1"), NOW)
    assert history.see(aside, notes=[Note("al", NOW, anchor("a", "b"))]) == ["SetAside b al"]
    back = Sighting(namespace("b", "a", 3), NOW, anchor="anchor-b")
    assert history.see(back, notes=[Note("bo", NOW, None, anchor("a", "b"))]) == ["Restored b bo"]
    aside = Sighting(namespace("b", "a", 4, keptUntil="2"), NOW)
    assert history.see(aside, notes=[Note("cy", NOW, anchor("a", "b"))]) == ["SetAside b cy"]
    going = (Sighting(replace(each, going=True), 2 * NOW) for each in (aside.state, namespace("c", "b")))
    assert history.see(*going) == ["Deleted b cy", "Deleted c cy"]


@pytest.mark.parametrize(("annotations", "cause"), [({}, ""), ({keys.DELETE_NOW: "true"}, IN_HASTE)])
def test_a_restoration_says_if_it_is_only_the_way_to_delete_at_once(annotations, cause):
    history = History(namespace("a"), namespace("b", "a", keptUntil="1"))
    metadata = {"name": "b", "namespace": "a", "uid": "anchor-b", "annotations": annotations}
    note = note_of("al", NOW, "SubnamespaceAnchor", None, {"metadata": metadata}, ("a",))
    assert history.see(Sighting(namespace("b", "a", 2), NOW, anchor="anchor-b"), notes=[note]) == ["Restored b al"]
    assert history.entries[0].cause == cause


def test_a_secret_within_a_spec_is_only_named():
    def item(password):
        metadata = {"name": "key", "annotations": {"copy": password}}
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"p": password}}
        return policy(1, 1) | {"spec": {"objects": [{"object": secret}]}}

    note = edit("al", NOW, item("swordfish"), item("hunter2"))
    assert note.old.fields == {"objects[0].object.kind": "Secret", "objects[0].object.name": "key"}
    assert "swordfish" not in NOTES.spell(note)
    assert "hunter2" not in NOTES.spell(note)


def test_a_huge_or_deep_spec_takes_bounded_room():
    deep = json.loads('{"a":' * 400 + "1" + "}" * 400)
    spec = {"deep": deep, "wide": {str(number): "\x1b" * 5000 for number in range(500)}}
    fields = object_state(KIND, policy(1, 1) | {"spec": spec}).fields
    assert MORE in fields
    assert len(json.dumps(fields)) < 8300


def chain():
    return History(namespace("a"), namespace("b", "a"), namespace("c", "b"), namespace("d", "a"))


def going(state, **fields):
    return Sighting(replace(state, going=True, version=9), NOW, **fields)


SUB = namespace("c", "b")
FULL = replace(SUB, fields={"parent": "b"}, version=2)
MOVED = namespace("c", "d", 2)


@pytest.mark.parametrize(
    ("seen", "real", "forged"),
    [
        pytest.param(going(SUB), (anchor("b", "c"), None), (SUB, None), id="deletion"),
        pytest.param(going(SUB, doomed=True), (anchor("a", "b"), None), (SUB, None), id="cascade"),
        pytest.param(going(SUB, live=False), (anchor("a", "b"), None), (anchor("b", "c"), None), id="late-cascade"),
        pytest.param(
            Sighting(FULL, NOW),
            (anchor("b", "c"), anchor("b", "c", **{keys.RELEASE: "uid-c"})),
            (SUB, FULL),
            id="release",
        ),
        pytest.param(
            Sighting(FULL, NOW),
            (anchor("b", "c", **{keys.DELETION_POLICY: "retain"}), None),
            (None, anchor("b", "c", **{keys.RELEASE: "uid-c"})),
            id="release-by-deletion",
        ),
        pytest.param(
            Sighting(MOVED, NOW, anchor="anchor-c"),
            (None, anchor("d", "c", **{keys.ADOPT: "uid-c"})),
            (SUB, MOVED),
            id="move-by-anchor",
        ),
    ],
)
@pytest.mark.parametrize("delay", [-30, 0, 30])
def test_a_forged_note_never_takes_the_place_of_the_real_one(seen, real, forged, delay):
    notes = [Note("al", NOW - 40, *real), Note("framed", NOW - 40 + delay, *forged)]
    assert [each.split(" ", 2)[2] for each in chain().see(seen, notes=notes[:1])] == ["al"]
    assert [each.split(" ", 2)[2] for each in chain().see(seen, notes=notes)] == ["al or framed"]


def test_whoever_deletes_a_parent_later_is_not_named_for_its_child():
    notes = [Note("al", NOW - 1, anchor("b", "c")), Note("bo", NOW, anchor("a", "b"))]
    assert chain().see(going(SUB), going(namespace("b", "a")), notes=notes) == ["Deleted c al", "Deleted b bo"]


@pytest.mark.parametrize(
    ("fields", "expired", "who"),
    [
        pytest.param({}, "uid-b", "al or bo", id="expired"),
        pytest.param({"keptUntil": spell_time(NOW)}, "", "al or bo", id="its-time-is-up"),
        pytest.param({"keptUntil": spell_time(NOW + 600)}, "", "bo", id="before-its-time"),
    ],
)
def test_a_note_does_not_take_the_place_of_a_deadline(fields, expired, who):
    history = History(namespace("a"), state := namespace("b", "a", **fields))
    history.known[state.uid] = Known(state, timed_by=Asker("al", at=1), ended_by=Asker("al", at=1))
    history.see(going(state, expired=expired), notes=[Note("bo", NOW, state)])
    assert history.entries[0].who == who


def test_an_object_that_goes_with_its_namespace_is_not_laid_on_a_note_alone():
    history = History(namespace("a"), stored := object_state(KIND, policy(3, 1)))
    seen = Sighting(stored, NOW, gone=True, doomed=True)
    assert history.see(seen, notes=[edit("al", NOW, policy(3, 1), None)]) == ["Deleted policy al or unknown"]


def test_the_creation_of_what_came_and_went_unseen_cannot_be_claimed_afterwards():
    brief = replace(namespace("e"), created=200)
    notes = [Note("al", NOW - 9, brief), Note("framed", NOW, None, replace(brief, fields={"parent": "a"}))]
    assert chain().see(Sighting(brief, NOW, live=False, gone=True), notes=notes) == [
        "Created e unknown",
        "Deleted e al",
    ]


def test_a_crowd_of_names_does_not_pass_for_all_of_them():
    (line,) = chain().see(going(SUB), notes=[Note(user, NOW, SUB) for user in (*"abcdefghijk", "real")])
    assert line == "Deleted c a or b or c or d or e or f or g or h or unknown"


@pytest.mark.parametrize(("lost", "who"), [(("a", "b"), "framed or unknown"), (("a", "d"), "framed")])
def test_where_notes_were_pushed_out_the_one_that_is_left_is_not_taken_for_the_only_one(lost, who):
    notes = [Note("framed", NOW, SUB, None, ("a", "b", "c", "framed")), Note("", NOW, branch=lost)]
    assert chain().see(going(SUB), notes=notes) == [f"Deleted c {who}"]
