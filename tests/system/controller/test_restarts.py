"""No start, crash or outage deletes or rewrites what was right."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.history import HISTORY
from tests.support.kinds import CONFIG, CONFIG_MAP, INHERITED_FROM, NAMESPACE, ROLE
from tests.support.waiting import eventually, passes, stays


def test_kills_write_nothing_and_a_restarted_api_server_is_caught_up_with(private_cluster):
    cluster = private_cluster
    root = cluster.namespace("p")
    for number in range(10):
        cluster.create(ROLE, f"role-{number}", root)
    with ThreadPoolExecutor(8) as pool:
        teams = [cluster.namespace(f"team{number}", root) for number in range(9)]
        list(pool.map(lambda n: cluster.subnamespace(f"leaf{n}", teams[n % 9], wait=False), range(60)))

    def versions():
        copies = [item["metadata"] for item in cluster.list(ROLE, labels=INHERITED_FROM)]
        return {(each["namespace"], each["name"]): (each["uid"], each["resourceVersion"]) for each in copies}

    def counted():
        entries = cluster.get(CONFIG, "config")["status"]["resources"]
        return next(entry["numPropagatedObjects"] for entry in entries if entry["resource"] == "roles")

    # More copies than one page of a list holds.
    eventually(counted, equals=690, timeout=180)
    cluster.kubectl("wait", "subns", "--all", "-A", "--for=condition=Ready", "--timeout=100s")

    def writes(audit):
        # The notes of requests that led to no change are cleared two minutes later, whatever else happens.
        return [each for each in audit.writes(history=True) if not each.name.startswith("hedgerow-requests")]

    def at_rest():
        audit = cluster.audit()
        stays(lambda: writes(audit), equals=[], seconds=3)

    def published():
        return {item["metadata"]["namespace"] for item in cluster.list(HISTORY)}

    eventually(lambda: published() >= {namespace for namespace, _ in versions()}, timeout=90)
    eventually(passes(at_rest))
    before, audit = versions(), cluster.audit()
    for _ in range(5):
        cluster.hedgerow.restart()
        stays(lambda: writes(audit), equals=[])
    assert versions() == before

    cluster.create(CONFIG_MAP, "edited", teams[0], data={"k": "old"})
    cluster.create(CONFIG_MAP, "deleted", teams[0])
    leaf = cluster.name("leaf0")
    for name in ("edited", "deleted"):
        cluster.wait_for_copy(CONFIG_MAP, name, leaf)
    cluster.plane.stop_api_server()
    cluster.plane.start_api_server()
    eventually(lambda: cluster.find(NAMESPACE, root))
    cluster.patch(CONFIG_MAP, "edited", teams[0], data={"k": "new"})
    cluster.delete(CONFIG_MAP, "deleted", teams[0])
    late = cluster.subnamespace("late", teams[0])
    assert cluster.get(CONFIG_MAP, "edited", late)["data"] == {"k": "new"}
    eventually(lambda: cluster.get(CONFIG_MAP, "edited", leaf)["data"], equals={"k": "new"})
    cluster.wait_until_gone(CONFIG_MAP, "deleted", leaf)
    assert before.items() <= versions().items()
