"""Lists and watches that lag or fail must never cost an object."""

from controller.copies.sources import LARGE_WRITES_AT_ONCE
from tests.support.copies import SELECT, catch_up, events_on, family, holders, uid
from tests.support.kinds import CONFIG, CONFIG_MAP, INHERITED_FROM, LIMIT_RANGE, NAMESPACE, SECRET
from tests.support.waiting import eventually, stays

SOURCES = rf"\?labelSelector=!{INHERITED_FROM}"
COPIES = rf"\?labelSelector={INHERITED_FROM}"


def test_a_list_that_hangs_or_fails_deletes_nothing(cluster, proxy):
    p, c = family(cluster, "c")
    cluster.create(SECRET, "key", p)
    copy = cluster.wait_for_copy(SECRET, "key", c)
    audit = cluster.audit()

    def out_of_sync():
        conditions = cluster.get(CONFIG, "config")["status"].get("conditions", [])
        return [(each["reason"], "secrets" in each["message"]) for each in conditions if each["type"] == "OutOfSync"]

    with proxy.failing(f"GET /api/v1/secrets{SOURCES}", 500):
        with proxy.holding(f"GET /api/v1/secrets{SOURCES}") as hanging:
            cluster.hedgerow.restart(through=proxy, wait=False)
            eventually(lambda: hanging.hits and proxy.count(f"WATCH /api/v1/secrets{COPIES}"), timeout=120)
            stays(lambda: cluster.find(SECRET, "key", c), equals=copy, seconds=1)
        cluster.hedgerow.wait_until_ready()
        eventually(out_of_sync, equals=[("Unknown", True)])
        catch_up(cluster, p, c)
    eventually(out_of_sync, equals=[])

    with proxy.failing(r"GET /api/v1/secrets\?", 500) as relisting:
        proxy.expire_watches("secrets")
        eventually(lambda: relisting.hits > 4)
        catch_up(cluster, p, c)
    with proxy.failing(r"GET /apis?$", 503) as discovery:
        cluster.custom_kind()
        eventually(lambda: discovery.hits > 2)
        catch_up(cluster, p, c, kind=SECRET)
    assert cluster.get(SECRET, "key", c) == copy
    assert "delete" not in {write.verb for write in audit.writes(about=cluster.prefix)}

    # The same goes for a kind that is switched on while its copies are there already.
    cluster.create(LIMIT_RANGE, "limits", p)
    cluster.create(LIMIT_RANGE, "sourceless", c, labels={INHERITED_FROM: p})
    kept = cluster.create(LIMIT_RANGE, "limits", c, labels={INHERITED_FROM: p})
    with proxy.holding(f"GET /api/v1/limitranges{SOURCES}"):
        cluster.unchecked.set_mode(LIMIT_RANGE, "Propagate", wait=False)  # Admission would wait for the same list.
        eventually(lambda: proxy.count(f"WATCH /api/v1/limitranges{COPIES}"))
        catch_up(cluster, p, c)
        assert cluster.names(LIMIT_RANGE, c) == ["limits", "sourceless"]
    cluster.wait_until_gone(LIMIT_RANGE, "sourceless", c)
    assert uid(cluster.get(LIMIT_RANGE, "limits", c)) == uid(kept)


def test_a_lagging_watch_deletes_nothing(cluster, proxy):
    cluster.hedgerow.restart(through=proxy)
    p, c, *others = family(cluster, "c", "d", "e", "f")
    everywhere = [c, *others]

    def spread(name, **fields):
        cluster.create(SECRET, name, p, **fields)
        eventually(lambda: holders(cluster, SECRET, name, *everywhere), equals=everywhere)

    def reads(name):
        return proxy.count(f"GET /api/v1/namespaces/{p}/secrets/{name}$")

    # One read of a source serves all its copies, both to make them and to delete them.
    spread("shared")
    assert reads("shared") == 1
    cluster.delete(SECRET, "shared", p)
    eventually(lambda: holders(cluster, SECRET, "shared", *everywhere), equals=[])
    assert reads("shared") == 2

    # A copy is seen before its source, and a name is taken by an object that is not seen yet.
    with proxy.holding(f"WATCH /api/v1/secrets{SOURCES}"):
        cluster.create(SECRET, "early", p)
        early = cluster.unchecked.create(SECRET, "early", c, labels={INHERITED_FROM: p})
        eventually(lambda: reads("early") > 1)
    eventually(lambda: holders(cluster, SECRET, "early", *everywhere), equals=everywhere)
    assert uid(cluster.get(SECRET, "early", c)) == uid(early)

    # A user's object has taken the place of a copy, unseen.
    spread("replaced")
    with proxy.holding("WATCH /api/v1/secrets" + COPIES), proxy.holding(f"DELETE .*/{c}/secrets/replaced") as late:
        cluster.delete(SECRET, "replaced", p)
        eventually(lambda: late.hits)
        cluster.unchecked.delete(SECRET, "replaced", c)
        own = cluster.create(SECRET, "replaced", c)
        audit = cluster.audit()
    eventually(lambda: 409 in [write.code for write in audit.writes("secrets", about=c)])
    catch_up(cluster, p, c, kind=SECRET)
    assert cluster.get(SECRET, "replaced", c) == own

    # A name that is taken is tried again, and is no cause for an event.
    with proxy.holding(f"WATCH /api/v1/secrets{COPIES}"):
        cluster.unchecked.create(SECRET, "taken", c, labels={INHERITED_FROM: p})
        audit = cluster.audit()
        cluster.create(SECRET, "taken", p)
        eventually(lambda: [write.code for write in audit.writes("secrets", about=c)].count(409) > 1)
    assert not events_on(cluster, "taken", c, "CannotUpdateObject")

    # A namespace is labelled, and then a selector is made to ask for that label.
    spread("selective")
    selective = cluster.get(SECRET, "selective", c)
    with proxy.holding(r"WATCH /api/v1/namespaces\?"):
        cluster.patch(NAMESPACE, c, labels={"wants": "it"})
        cluster.patch(SECRET, "selective", p, annotations={SELECT: "wants=it"})
        eventually(lambda: holders(cluster, SECRET, "selective", *others), equals=[])
        catch_up(cluster, p, c)
    assert cluster.get(SECRET, "selective", c) == selective

    # A kind is set to Ignore so as to keep its copies, and then a source is deleted.
    spread("kept")
    with proxy.holding("WATCH .*/hncconfigurations"):
        cluster.set_mode(SECRET, "Ignore", wait=False)
        cluster.delete(SECRET, "kept", p)
        eventually(lambda: reads("kept") > 1)
        catch_up(cluster, p, *everywhere, kind=CONFIG_MAP)
    eventually(lambda: cluster.modes()["secrets"], equals="Ignore")
    assert holders(cluster, SECRET, "kept", *everywhere) == everywhere


def test_few_large_copies_are_in_flight_at_once_and_small_ones_go_past_them(cluster, proxy):
    p, *children = family(cluster, *(f"c{number}" for number in range(LARGE_WRITES_AT_ONCE + 2)))
    other = cluster.namespace("other")
    below_other = cluster.subnamespace("below", other)
    cluster.hedgerow.restart(through=proxy)
    with proxy.holding(f"POST /api/v1/namespaces/({'|'.join(children)})/configmaps") as held:
        cluster.create(CONFIG_MAP, "large", p, data={"payload": "x" * 200_000})
        eventually(lambda: held.hits, equals=LARGE_WRITES_AT_ONCE)
        cluster.create(CONFIG_MAP, "small", other)
        cluster.wait_for_copy(CONFIG_MAP, "small", below_other)
        assert held.hits == LARGE_WRITES_AT_ONCE
    for child in children:
        cluster.wait_for_copy(CONFIG_MAP, "large", child)
