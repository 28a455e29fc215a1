"""Where a request's note waits, and when it is withdrawn."""

import asyncio
from collections import defaultdict
from functools import cache
from types import SimpleNamespace

import pytest

from shared.api.features.history import REQUEST_PAGES
from shared.api.resource import ANCHORS
from shared.forest.features.history.notes import NOTES, Note, is_unstored, read_notes
from shared.forest.features.history.pages import ROOM, SHARES, busy_page, is_full, room_made
from shared.forest.features.history.states import State
from webhook.features.history import refusals, verdicts
from webhook.features.history.ledger import Ledger
from webhook.runtime import Denial, Request
from webhook.runtime.context import Route

NOW = 1_000_000.0


def creation(number, *branch):
    return Note(branch[-1], NOW + number / 100, None, State(ANCHORS.kind, branch[-2], f"n{number}", "u"), branch)


class Pages:
    """Writes of the busy pages hang until they are let through."""

    def __init__(self):
        self.data, self.let_through = defaultdict(dict), asyncio.Event()

    async def get(self, _kind, name, _home):
        return {"data": self.data[name]}

    async def patch(self, _kind, name, _home, patch):
        if name != REQUEST_PAGES[0]:
            await self.let_through.wait()
        self.data[name] = {key: line for key, line in (self.data[name] | patch["data"]).items() if line}
        return {"data": self.data[name]}


@pytest.mark.parametrize("neighbour", [("other", "bo"), ("corp", "calm", "bo")])
def test_a_flood_neither_delays_nor_pushes_out_a_neighbours_note(neighbour):
    async def run():
        ledger = Ledger(pages := Pages(), "home")
        flood = asyncio.gather(*(ledger.add(creation(n, "corp", "noisy", f"sa{n % 99}")) for n in range(1100)))
        await asyncio.sleep(0)
        await asyncio.wait_for(ledger.add(note := creation(0, *neighbour)), 10)
        assert not flood.done()
        pages.let_through.set()
        await flood
        assert note.key in pages.data[REQUEST_PAGES[0]]
        assert sum(map(len, pages.data[REQUEST_PAGES[0]].values())) <= SHARES[-1]
        left = read_notes(pages.data[busy_page(creation(0, "corp", "al"))]).values()
        assert [each.branch for each in left if each.is_loss] == [("corp", "noisy")]

    asyncio.run(run())


def test_a_full_page_keeps_a_neighbours_notes_and_the_deletion_of_something_old():
    precious = [creation(0, "b", "bo"), Note("al", NOW, State(ANCHORS.kind, "a", "y", "u", 10), None, ("a", "al"))]
    page = {note.key: NOTES.spell(note) for note in (*precious, *(creation(n, "a", "al") for n in range(2000)))}
    left = {key: line for key, line in (page | room_made(page, NOW)).items() if line}
    assert (is_full(page), is_full(left)) == (True, False)
    assert all(note.key in left for note in precious)
    assert sum(map(len, left.values())) < ROOM
    assert [note.branch for note in read_notes(left).values() if note.is_loss] == [("a",)]


def item(uid="u", version="5", **metadata):
    return {"metadata": {"name": "x", "namespace": "a", "uid": uid, "resourceVersion": version} | metadata}


@pytest.mark.parametrize(
    ("old", "new", "stored", "expected"),
    [
        pytest.param(None, item(), None, True, id="creation"),
        pytest.param(None, item(), item("other"), True, id="creation-of-a-successor"),
        pytest.param(None, item(), item(), False, id="created"),
        pytest.param(item(), item(), item(), True, id="update"),
        pytest.param(item(), item(), item(version="6"), False, id="updated"),
        pytest.param(item(), item(), None, False, id="update-of-nothing"),
        pytest.param(item(), None, item(version="6"), True, id="deletion"),
        pytest.param(item(), None, item(deletionTimestamp="now"), False, id="being-deleted"),
        pytest.param(item(), None, item("other"), False, id="deleted-and-replaced"),
    ],
)
def test_a_note_is_taken_only_while_its_change_lies_ahead(old, new, stored, expected):
    assert is_unstored(ANCHORS.kind, old, new, stored) is expected


@pytest.mark.parametrize(
    ("is_here", "answers", "unstored", "dry_runs", "is_withdrawn"),
    [
        pytest.param(True, [True], [], 0, False, id="admitted-here"),
        pytest.param(False, [], [False], 0, False, id="admitted-by-another-replica"),
        pytest.param(True, [False, False], [True, True], 1, True, id="refused-here"),
        pytest.param(False, [False], [True, True], 1, True, id="refused-by-another-replica"),
        pytest.param(True, [False, True], [True], 1, False, id="only-a-forged-twin-was-refused"),
        pytest.param(False, [False], [True, False], 1, False, id="refused-because-it-was-stored"),
    ],
)
def test_only_a_request_that_seems_refused_is_checked_again(
    monkeypatch, is_here, answers, unstored, dry_runs, is_withdrawn
):
    answers, reads, calls, withdrawn = list(answers), [], [], []

    async def check(_context, request):
        calls.append(bool(request.dry_run))
        await asyncio.sleep(0)
        if not answers.pop(0):
            raise Denial.forbidden("no")

    async def is_unstored():
        reads.append(True)
        return unstored[len(reads) - 1]

    async def withdraw():
        withdrawn.append(True)

    validators = {(ANCHORS.name, "DELETE"): check}
    monkeypatch.setattr(refusals, "_STORING_SECONDS", 0)
    context, target = SimpleNamespace(singleton=cache(lambda make: make())), {"group": ANCHORS.group}
    review = {"uid": "1", "operation": "DELETE", "resource": target | {"resource": ANCHORS.plural}, "oldObject": item()}

    async def run():
        (route,) = verdicts.sharing_verdicts([Route(None, check)], validators)
        real = [route.handle(context, Request.model_validate(review))] if is_here else []
        witness = refusals.Refusals(context, validators).follow(Request.model_validate(review), is_unstored, withdraw)
        await asyncio.gather(*real, witness, return_exceptions=True)
        assert bool(withdrawn) == (is_here and is_withdrawn), "the note must be gone before this replica refuses"
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    asyncio.run(run())
    assert (sum(calls), bool(withdrawn), answers, len(reads)) == (dry_runs, is_withdrawn, [], len(unstored))
