"""The real reservations, granter and take-backs, interleaved at random at each request to a small API server.

Every process has a cache of any age, and may be killed between two requests or with one on its way.
"""

import asyncio
import copy
import random
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from controller.features.quotas.demand import Demand
from controller.features.quotas.granting import Grant, Granter
from shared.api import keys
from shared.api.quantity import ONE
from shared.api.resource import QUOTAS
from shared.feed import Feed
from shared.feed.features.quotas import QuotaFeed
from shared.forest.features.quotas.grants import Member, Pool, plan_allowances
from shared.forest.features.quotas.horizons import Horizon
from shared.forest.features.quotas.model import Generated, Quotas
from shared.forest.features.quotas.tightenings import Base, Limit, Tightening, of_move, of_quota
from shared.forest.features.quotas.usage import PENDING_SECONDS, Charge
from shared.kube.clock import clock
from shared.kube.errors import ApiError
from shared.kube.runtime.queue import Stale
from shared.live.features.quotas.allowances import Allowances
from shared.live.features.quotas.ledgers import QUOTA_LEDGERS
from shared.live.ledger_faults import sound_data
from tests.support.forests import SCOPE
from tests.support.imitation.store import merged
from tests.support.quotas import SINGLETON, allowance_of, model, quota
from webhook.features.quotas.reservations import Claim, QuotaReservations

LEDGER = "hedgerow-quota-n0"


def pods(count):
    return {"pods": count * ONE}


class Server:
    """It stands in for the client. A request takes effect, and is answered, when the test says so."""

    def __init__(self, names):
        self.version = 0
        self.under_way = []
        self.world = None
        self.items = {LEDGER: {"metadata": {"name": LEDGER, "resourceVersion": "0"}, "data": {"rows": "[]"}}}
        self.history = {name: [] for name in names}
        for name in names:
            metadata = {"name": SINGLETON, "namespace": name, "uid": name, "labels": {keys.GENERATED_QUOTA: "true"}}
            self.store(name, {"metadata": metadata | {"annotations": {"a": ""}}, "status": {"used": {"pods": "0"}}})

    def store(self, key, item):
        self.version += 1
        self.items[key] = merged(item, {"metadata": {"resourceVersion": str(self.version)}})
        self.history.get(key, []).append(self.items[key])
        return self.items[key]

    def _send(self, effect):
        answer = asyncio.get_running_loop().create_future()

        def deliver(settle, result):
            self.under_way.append(lambda: answer.done() or settle(result))

        def arrive():
            try:
                deliver(answer.set_result, copy.deepcopy(effect()))
            except ApiError as error:
                deliver(answer.set_exception, error)

        self.under_way.append(arrive)
        return answer

    async def find(self, _, name, namespace):
        return await self._send(lambda: self.items.get(name if namespace == "home" else namespace))

    async def list(self, _, query):
        return await self._send(lambda: [self.items[name] for name in self.history if query.namespace in ("", name)])

    async def find_all(self, resource, query):
        def quotas(name=query.namespace):
            hard = {"pods": self.world.limits.get(name)}
            return [{"metadata": {"namespace": name, "name": "q"}, "spec": {"hard": hard}}] if hard["pods"] else []

        return await self._send(quotas if resource is QUOTAS else list)

    async def patch(self, _, name, __, patch):
        return await self._send(lambda: self.store(name, merged(self.items[name], patch)))

    async def replace(self, _, body):
        def swap():
            name = body["metadata"]["name"]
            if body["metadata"]["resourceVersion"] != self.items[name]["metadata"]["resourceVersion"]:
                raise ApiError({"code": 409, "reason": "Conflict"})
            return self.store(name, body)

        return await self._send(swap)

    async def request(self, _, path, *, body, **__):
        def swap():
            item = self.items[name := path.split("/")[4]]
            if item["metadata"]["annotations"].get(keys.ALLOWANCE) != body[1]["value"]:
                raise ApiError({"code": 422})
            return self.store(name, merged(item, {"metadata": {"annotations": {keys.ALLOWANCE: body[2]["value"]}}}))

        return await self._send(swap)


class Process:
    def __init__(self, world):
        self.world, self.seen, self.tasks = world, dict.fromkeys(world.parents, 0), set()
        self.model = Quotas(world.forest, {}, {})
        self.catch_up()
        cache = SimpleNamespace(write=lambda _, __, call: call)
        feed = SimpleNamespace(model=self.model, generated=cache, reaches=self.reaches)
        self.allowances = Allowances(world.server, "home", feed)
        self.reservations = QuotaReservations(world.server, "home", feed)
        self.granter = Granter(self.allowances, self.model, Demand())

    async def reaches(self, horizon, _):
        """A watch that has come so far has reported every earlier write."""
        history = self.world.server.history if horizon.generated else {}
        unseen = (item for name, items in history.items() for item in items[self.seen[name] + 1 :])
        return all(int(item["metadata"]["resourceVersion"]) > horizon.generated for item in unseen)

    def see(self, name, position):
        self.seen[name] = position
        record = Generated.read(self.world.server.history[name][position])
        self.model.generated[name] = {SINGLETON: replace(record, hard=pods(99))}

    def see_limits(self):
        self.model.quotas.update({name: {"q": quota(name, pods=most)} for name, most in self.world.limits.items()})

    def catch_up(self):
        self.see_limits()
        for name, versions in self.world.server.history.items():
            self.see(name, len(versions) - 1)

    def start(self, work):
        self.tasks.add(asyncio.ensure_future(work))

    async def grant(self):
        found = {name: own[SINGLETON] for name, own in self.model.generated.items()}
        pools = [Pool(own["q"].hard, self.model.members(name)) for name, own in self.model.quotas.items()]
        members = {name: Member(each.used, each.allowance, each.used) for name, each in found.items()}
        plan = plan_allowances(pools, members, "pods")
        due = [Grant((n, SINGLETON), each, {"pods": plan[n]} if plan.get(n) else {}) for n, each in found.items()]
        await self.granter.apply("n0", [each for each in due if each.allowance != each.found.allowance])


class World:
    def __init__(self, seed):
        self.random = pick = random.Random(seed)
        self.parents = {"n0": None} | {f"n{n}": f"n{pick.randrange(n)}" for n in range(1, 5)}
        self.limits = {"n0": pick.randint(20, 40), pick.choice(["n1", "n2"]): pick.randint(6, 20)}
        self.forest = model("; ".join(f"{up} > {name}" for name, up in self.parents.items() if up)).forest
        self.server = Server(self.parents)
        self.server.world = self
        self.controller, *self.replicas = (Process(self) for _ in range(3))
        self.tighter = None  # The limits that are being admitted.
        self.unasked = 0

    def is_below(self, name, top):
        return name == top or (name is not None and self.is_below(self.parents[name], top))

    def used(self, name):
        return int(self.server.items[name]["status"]["used"]["pods"])

    def allowed(self, name):
        return int(allowance_of(self.server.items[name]).get("pods", 0))

    def room(self, name):
        def total(top):
            return sum(self.used(each) for each in self.parents if self.is_below(each, top))

        return min(most - total(top) for top, most in self.limits.items() if self.is_below(name, top))

    async def charge(self, name, extra):
        """As the API server does it: the match condition, the webhook, and then a versioned update."""
        old, used, limits = self.server.items[name], self.used(name) + extra, self.limits
        if asks := used > self.allowed(name):
            replica = self.random.choice(self.replicas)
            if await replica.reservations.book(Claim(Charge(name, SINGLETON, Generated.read(old), pods(used)))):
                return False
        await self.server.find(None, SINGLETON, name)
        if self.server.items[name] is not old:
            return False
        # One that was admitted under earlier limits may still be stored, as with any quota.
        assert extra <= self.room(name) or (asks and limits is not self.limits)
        self.unasked += not asks
        self.server.store(name, merged(old, {"status": {"used": {"pods": str(used)}}}))
        return True

    async def lower(self, top):
        replica, most = self.random.choice(self.replicas), max(1, self.limits[top] - self.random.randint(1, 9))
        if change := of_quota(replica.model, quota(top, pods=self.limits[top]), quota(top, pods=most)):
            await replica.allowances.prepare_for(change)
            await self.server.find(None, SINGLETON, top)
            self.limits = self.limits | {top: most}

    async def step(self):
        pick, server, controller = self.random, self.server, self.controller
        name, roll = pick.choice(list(self.parents)), pick.random()
        if roll < 0.6:
            if server.under_way:
                server.under_way.pop(pick.randrange(len(server.under_way)))()
        elif roll < 0.67:
            self.replicas[0].start(self.charge(name, pick.choice([1, 1, 2, 5])))
        elif roll < 0.7:
            server.store(name, merged(server.items[name], {"status": {"used": {"pods": str(self.used(name) // 2)}}}))
        elif roll < 0.76:
            if all(task.done() for task in controller.tasks):
                controller.start(controller.grant())
        elif roll < 0.762:
            for task in controller.tasks:
                task.cancel()
        elif roll < 0.766:
            if not self.tighter or self.tighter.done():
                self.tighter = asyncio.ensure_future(self.lower(pick.choice(list(self.limits))))
                self.replicas[0].tasks.add(self.tighter)
        elif roll < 0.77:
            pick.choice([controller, controller, *self.replicas]).see_limits()
        else:
            process = pick.choice([controller, controller, *self.replicas])
            process.see(name, pick.randrange(process.seen[name], len(server.history[name])))
        for _ in range(3):
            await asyncio.sleep(0)

    async def run(self, work):
        await self.finish(task := asyncio.ensure_future(work))
        return task.result()

    async def finish(self, *tasks):
        while not all(task.done() for task in tasks):
            while self.server.under_way:
                self.server.under_way.pop(0)()
            await asyncio.sleep(0)
        for task in (each for each in tasks if not each.cancelled()):
            if task.exception() and not isinstance(task.exception(), ApiError | Stale):
                task.result()


async def play(seed):
    world = World(seed)
    for _ in range(1500):
        await world.step()
    await world.finish(*world.controller.tasks, *world.replicas[0].tasks)

    # With the controller gone, whatever it left half done, one namespace still gets all that is left.
    name = world.random.choice(list(world.parents))
    for each in world.parents:  # Whatever was admitted and never stored is given up.
        world.server.store(each, world.server.items[each])
    for replica in world.replicas:
        replica.catch_up()
    if (room := world.room(name)) > 0:
        # As the API server does. The note of a limit that was never stored can cost a charge its own allowance.
        for _ in range(4):
            if await world.run(world.charge(name, room)):
                break
        assert world.room(name) == 0
    return world.unasked


@pytest.fixture
def always_folding(monkeypatch):
    monkeypatch.setattr("shared.live.features.quotas.ledgers.LONG", 0)


@pytest.mark.parametrize("folds", [False, True])
@pytest.mark.parametrize("first", range(0, 30, 10))
def test_no_order_of_charges_grants_take_backs_and_crashes_passes_a_limit(first, folds, monkeypatch, request):
    if folds:
        request.getfixturevalue("always_folding")
    monkeypatch.setattr("webhook.runtime.batcher.random.uniform", lambda *_: 0)  # So that a seed fixes the order.
    assert sum(asyncio.run(play(seed)) for seed in range(first, first + 10)) > 50


def test_a_charge_between_admitting_a_lower_limit_and_storing_it_takes_back_for_that_limit():
    async def scene():
        world = World(0)
        world.limits = {"n0": 40}
        replica, _ = world.replicas
        for process in (world.controller, *world.replicas):
            process.model.quotas.clear()
            process.catch_up()
        change = of_quota(replica.model, quota("n0", pods=40), quota("n0", pods=21))
        for work in (world.controller.grant(), replica.allowances.prepare_for(change), world.charge("n1", 9)):
            await world.finish(asyncio.ensure_future(work))
        return world.used("n1"), sum(max(world.used(name), world.allowed(name)) for name in world.parents)

    assert asyncio.run(scene()) == (9, 21)


def test_a_flood_of_notes_stops_grants_only_in_the_subtree_that_it_comes_from():
    async def scene():
        world = World(0)
        ledgers = world.controller.allowances.ledgers
        for most in range(12):
            hard = {f"requests.example.test/{'x' * 60}{number}": most for number in range(100)}
            change = Tightening("n4", f"q{most}", "digest", (Limit("n4", SINGLETON, hard),), at=clock.now())
            await world.finish(asyncio.ensure_future(ledgers.note_tightening(world.controller.model, "n0", change)))
        await world.finish(asyncio.ensure_future(world.controller.grant()))
        return [name for name in world.parents if world.allowed(name)], len(world.server.items[LEDGER]["data"])

    granted, notes = asyncio.run(scene())
    assert (granted, notes < 12) == (["n0", "n1", "n2", "n3"], True)


def test_no_grant_is_written_without_its_row_however_large_the_rows_are():
    async def scene():
        world = World(0)
        world.server = Server(names := [f"n{number}" for number in range(20)])
        world.forest, world.limits = model("; ".join(f"n0 > {name}" for name in names[1:])).forest, {"n0": 400}
        used = {f"requests.{'x' * 240}.test/{number}": "0" for number in range(250)}
        for name in names:
            world.server.store(name, merged(world.server.items[name], {"status": {"used": used}}))
        controller = Process(world)
        await world.finish(asyncio.ensure_future(controller.grant()))
        await world.finish(page := asyncio.ensure_future(controller.allowances.ledgers.read("n0")))
        return {name for name in names if world.allowed(name)}, {name for name, _ in page.result().rows}

    granted, noted = asyncio.run(scene())
    assert granted
    assert granted == noted


def test_the_row_of_a_larger_allowance_that_was_taken_back_does_not_stop_a_smaller_grant():
    async def scene():
        world = World(0)

        async def grant_under(most):
            world.limits = {"n0": most}
            for _ in range(3):
                world.controller.model.quotas.clear()
                world.controller.catch_up()
                await world.finish(asyncio.ensure_future(world.controller.grant()))
            return [world.allowed(name) for name in ("n1", "n2")]

        for name in ("n1", "n2"):
            world.server.store(name, merged(world.server.items[name], {"status": {"used": {"pods": "2"}}}))
        return [await grant_under(most) for most in (44, 3, 8)]

    assert asyncio.run(scene()) == [[8, 8], [0, 0], [4, 4]]


def test_a_replica_that_has_not_heard_of_a_lower_limit_admits_nothing_by_the_old_one():
    async def scene():
        world = World(0)
        run = world.run
        change = of_quota(world.controller.model, quota("n0", pods=world.limits["n0"]), quota("n0", pods=3))
        await run(world.controller.allowances.prepare_for(change))
        before = await run(world.charge("n0", 4))  # It may never be stored, so the note alone refuses nothing.
        world.limits = world.limits | {"n0": 3}
        world.controller.catch_up()
        await run(world.controller.grant())  # This drops the note.
        return before, [await run(world.charge("n0", 1)) for _ in range(4)]

    assert asyncio.run(scene()) == (True, [False] * 4)


@pytest.mark.parametrize(("age", "granted"), [(0, False), (PENDING_SECONDS, True)])
def test_a_move_that_was_never_stored_stops_grants_only_while_it_still_could_be(age, granted):
    async def scene():
        world = World(0)
        change = Tightening("x", "", "n0", (Limit("n0", SINGLETON, pods(20)),), Base("u", 0), clock.now() - age)
        noting = world.controller.allowances.ledgers.note_tightening(world.controller.model, "n0", change)
        for work in (noting, world.controller.grant()):
            await world.finish(asyncio.ensure_future(work))
        return bool(world.allowed("n0"))

    assert asyncio.run(scene()) == granted


def test_a_subtree_that_floods_the_ledger_evicts_no_row_and_stops_nobody_else():
    async def scene():
        world = World(0)
        hogs = [f"h{number}" for number in range(12)]
        world.server = Server(["n0", "team", "early", "late", "idle", "hog", *hogs])
        below = "; ".join(f"hog > {name}" for name in hogs)
        world.forest = model(f"n0 > team > early; team > late; team > idle; team > hog; {below}").forest
        world.limits = {"n0": 400}
        process = Process(world)

        async def book(name, used):
            charge = Charge(name, SINGLETON, Generated.read(world.server.items[name]), pods(1) | used)
            await world.finish(task := asyncio.ensure_future(process.reservations.book(Claim(charge))))
            return task.result() is None

        assert await book("early", {})
        large = {f"requests.{'x' * 240}.test/{number}": ONE for number in range(400)}
        admitted = [name for name in hogs if await book(name, large)]
        assert 0 < len(admitted) < len(hogs)
        assert await book("late", {})
        await world.finish(asyncio.ensure_future(process.grant()))
        assert world.allowed("idle")
        await world.finish(page := asyncio.ensure_future(process.allowances.ledgers.read("n0")))
        assert {"early", "late", *admitted} <= {name for name, _ in page.result().rows}

        # Deleting its namespaces does not leave their rows to crowd out the others.
        for name in admitted:
            world.forest.put_namespace(name, None)
            del world.server.items[name], world.server.history[name]
        again = [name for name in hogs if name not in admitted and await book(name, large)]
        assert len(again) == len(admitted)
        assert not any(f'"{name}"' in world.server.items[LEDGER]["data"]["rows"] for name in admitted)

    asyncio.run(scene())


def flat_world(count, most):
    world = World(0)
    world.parents = {"n0": None} | {f"n{number}": "n0" for number in range(1, count)}
    world.server, world.limits = Server(world.parents), {"n0": most}
    world.server.world = world
    world.forest = model("; ".join(f"n0 > {name}" for name in world.parents if name != "n0")).forest
    world.controller, *world.replicas = (Process(world) for _ in range(2))
    return world


async def noted(world):
    return {name for name, _ in (await world.run(world.controller.allowances.ledgers.read("n0"))).rows}


def allow_nothing(world, name):
    """Show that allowances are on."""
    annotations = {keys.ALLOWANCE: f"{name};0;secrets=1"}
    world.server.store(name, merged(world.server.items[name], {"metadata": {"annotations": annotations}}))


async def with_a_folded_row():
    """Give a world in which 9 of 10 are used, and a replica that has seen none of that."""
    world = flat_world(4, 10)
    allow_nothing(world, "n0")
    [current], lagging = world.replicas, Process(world)
    assert await world.run(world.charge("n1", 8))
    current.catch_up()
    assert await world.run(world.charge("n2", 1))
    return world, lagging


@pytest.fixture
def small_ledger(monkeypatch):
    """It has room for about 200 rows, as the real one has for 5,000."""
    for name, size in {"room.ROWS_ROOM": 25_000, "room._KEPT_FOR_CHARGES": 2_000, "room.CROWDED": 20_000}.items():
        monkeypatch.setattr(f"shared.forest.features.quotas.{name}", size)
    monkeypatch.setattr("shared.live.features.quotas.ledgers.LONG", 4_000)
    monkeypatch.setattr("shared.live.features.quotas.ledgers.CROWDED", 20_000)


@pytest.mark.usefixtures("small_ledger")
@pytest.mark.parametrize("is_new", [False, True])
def test_more_namespaces_than_a_ledger_has_rows_get_allowances_and_go_beyond_them_at_once(is_new, monkeypatch):
    monkeypatch.setattr("shared.live.features.quotas.ledgers.recover", AsyncMock(return_value={}))

    async def scene():
        world = flat_world(400, 2400)
        for _ in range(5):
            await world.run(world.controller.grant())
            world.controller.catch_up()
        assert {world.allowed(name) for name in world.parents} == {3}
        if is_new:
            world.server.store(LEDGER, world.server.items[LEDGER] | {"data": {}})
        [replica] = world.replicas
        replica.catch_up()
        for name in world.parents:
            assert await world.run(world.charge(name, 4)), name
            replica.see(name, len(world.server.history[name]) - 1)

    asyncio.run(scene())


@pytest.mark.usefixtures("always_folding")
def test_a_replica_that_lacks_the_figure_of_a_folded_row_decides_nothing():
    async def scene():
        world, lagging = await with_a_folded_row()
        assert await noted(world) == {"n2"}

        world.replicas = [lagging]
        assert not await world.run(world.charge("n3", 5))
        change = of_quota(lagging.model, quota("n0", pods=10), quota("n0", pods=9))
        with pytest.raises(Stale):
            await world.run(lagging.allowances.prepare_for(change))
        with pytest.raises(Stale):
            await world.run(lagging.granter.apply("n0", []))
        lagging.catch_up()
        assert await world.run(world.charge("n3", 1))

    asyncio.run(scene())


@pytest.mark.usefixtures("always_folding")
def test_no_row_is_folded_while_replicas_of_an_earlier_release_may_read_the_ledger():
    async def scene():
        world = flat_world(3, 10)
        junk = {"metadata": {"annotations": {keys.ALLOWANCE: "junk"}}}
        world.server.store("n0", merged(world.server.items["n0"], junk))
        for name in ("n1", "n2"):
            assert await world.run(world.charge(name, 1))
            world.replicas[0].catch_up()
        return await noted(world)

    assert asyncio.run(scene()) == {"n1", "n2"}


@pytest.mark.usefixtures("always_folding")
def test_a_pending_row_is_not_folded_on_the_word_of_a_cache_that_is_older_than_its_base():
    async def scene():
        world = flat_world(3, 10)
        allow_nothing(world, "n0")
        [replica] = world.replicas
        replica.catch_up()
        base = Generated.read(world.server.store("n1", world.server.items["n1"]))
        assert not await world.run(replica.reservations.book(Claim(Charge("n1", SINGLETON, base, pods(8)))))
        return [await world.run(world.charge("n2", extra)) for extra in (3, 2)]

    assert asyncio.run(scene()) == [False, True]


def test_the_note_of_a_stored_move_leaves_its_versions_in_the_horizon():
    async def scene():
        world = flat_world(3, 10)
        ledgers = world.controller.allowances.ledgers
        world.forest.put_hierarchy("n1", replace(world.forest.hierarchies["n1"], version="77"))
        change = Tightening("n1", "", "n0", (Limit("n0", SINGLETON, pods(10)),), at=clock.now())
        await world.run(ledgers.note_tightening(world.controller.model, "n0", change))
        await world.run(world.controller.grant())
        assert await world.run(world.charge("n2", 5))  # This writes the whole ledger anew.
        page = await world.run(ledgers.read("n0"))
        return page.tightenings, page.horizon.namespaces, page.horizon.hierarchies

    assert asyncio.run(scene()) == ({}, 1, 77)


def test_a_limit_below_the_usage_takes_back_an_allowance_that_the_cache_lacks_and_the_row_does_not_show():
    async def scene():
        world = flat_world(2, 5)
        assert await world.run(world.charge("n1", 5))
        [replica] = world.replicas
        for process in (world.controller, replica):
            process.catch_up()
        await world.run(world.controller.grant())
        assert world.allowed("n1") == 5
        assert not await world.run(world.charge("n0", 1))  # This settles the row.
        change = of_quota(replica.model, quota("n0", pods=5), quota("n0", pods=1))
        await world.run(replica.allowances.prepare_for(change))
        return world.allowed("n1")

    assert asyncio.run(scene()) == 0


@pytest.mark.usefixtures("always_folding")
@pytest.mark.parametrize(
    ("damage", "is_repaired"),
    [({"horizon": "?"}, False), ({"rows": None, "horizon": None}, False), ({"rows": "?", "horizon": None}, True)],
)
def test_a_damaged_horizon_is_read_as_it_was(damage, is_repaired, monkeypatch):
    async def scene():
        world, lagging = await with_a_folded_row()
        sound = world.server.items[LEDGER]

        async def earlier_versions(*_):
            yield sound

        monkeypatch.setattr("shared.live.ledger_faults.earlier_versions", earlier_versions)
        damaged = world.server.store(LEDGER, merged(sound, {"data": damage}))
        if is_repaired:
            world.server.store(LEDGER, damaged | {"data": await sound_data(None, QUOTA_LEDGERS, damaged)})
        world.replicas = [lagging]
        return await world.run(world.charge("n3", 5))

    assert not asyncio.run(scene())


def test_what_a_namespace_used_in_another_tree_counts_on_a_replica_that_has_seen_only_its_move():
    async def scene():
        world = flat_world(3, 10)
        world.forest, world.limits = model("n0 > n1; n2").forest, {"n0": 10, "n2": 60}
        world.server.store(name := "hedgerow-quota-n2", {"metadata": {"name": name}, "data": {"rows": "[]"}})
        admitting, lagging = world.replicas = [Process(world), Process(world)]
        assert await world.run(world.charge("n2", 8))
        await world.run(admitting.allowances.prepare_for(of_move(admitting.model, "n2", "n0", [quota("n0", pods=10)])))
        world.parents["n2"], lagging.model.forest, world.replicas = "n0", model("n0 > n1; n0 > n2").forest, [lagging]
        assert not await world.run(world.charge("n1", 5))
        lagging.catch_up()
        assert await world.run(world.charge("n1", 2))
        assert (await world.run(lagging.allowances.ledgers.read("n0"))).horizon.namespaces

    asyncio.run(scene())


@pytest.mark.parametrize("behind", [None, *Horizon._fields[:3]])
def test_each_watch_must_reach_its_part_of_a_horizon(behind):
    feed = QuotaFeed(Feed(None, SCOPE, with_copies=False))
    caches = feed.generated, feed._structure.namespaces, feed._structure.hierarchies
    for field, cache in zip(Horizon._fields, caches, strict=False):
        cache.current = True
        cache._apply("BOOKMARK", {"metadata": {"resourceVersion": "6" if field == behind else "7"}})
    assert asyncio.run(feed.reaches(Horizon(7, 7, 7), 0)) == (behind is None)
