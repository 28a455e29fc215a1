"""Which Secrets the copy of a ServiceAccount lists."""

import json
import tracemalloc
from collections import defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shared.api import keys
from shared.api.models import Mode
from shared.api.resource import SECRETS, SERVICE_ACCOUNTS
from shared.forest.copies.bodies import BodyCache
from shared.forest.copies.content import content_of, new_copy, overlay, same_copy
from shared.forest.copies.planner import CopyPlanner
from shared.forest.copies.plans import Action, Copy, Objects
from shared.forest.copies.sources import Destination, Source, Sources, clashes
from shared.forest.ownership import Claims
from tests.support.copies import NONE, TREE_SELECT
from tests.support.forests import SCOPE, grow

ABOVE, BELOW = "ci-dockercfg-x7k2p", "ci-dockercfg-b4n9q"
REFERENCE = "openshift.io/internal-registry-pull-secret-ref"


def lists(secrets=(), pull=()):
    named = {"secrets": secrets, "imagePullSecrets": pull}
    return {field: [{"name": name} for name in names] for field, names in named.items() if names}


def lists_of(item):
    return {field: item[field] for field in ("secrets", "imagePullSecrets") if field in item}


class World:
    """The account `ci` is in p, and `stored` is its copy in c."""

    def __init__(self):
        self.forest, self.stored = grow("r > p > m > c"), None
        kinds = (SECRETS, SERVICE_ACCOUNTS)
        self.kinds = {kind.name: Objects(Sources(kind, Mode.PROPAGATE), defaultdict(dict)) for kind in kinds}
        self.planner = CopyPlanner(self.forest, self.kinds.get, lambda: False, Claims())
        self.destination = Destination.of(self.forest, self.forest.lineage("c"))

    def source(self, kind, name, namespace="p", annotations=None, **body):
        item = body | {"metadata": {"name": name, "namespace": namespace, "annotations": annotations}}
        source = Source.read(kind, item, SCOPE)
        source.content = content_of(kind, item, SCOPE)
        self.kinds[kind.name].sources.put(namespace, name, source)

    def store(self, item):
        self.stored = item | {"metadata": item["metadata"] | {"uid": "1", "resourceVersion": "1"}}
        self.kinds[SERVICE_ACCOUNTS.name].copies["c"]["ci"] = Copy.read(SERVICE_ACCOUNTS, self.stored)

    def step(self):
        return self.planner.plan_one(self.destination, (SERVICE_ACCOUNTS.name, "ci"))

    def settle(self):
        if step := self.step():
            made = new_copy(SERVICE_ACCOUNTS, step.content, "p", "c", "ci")
            self.store(overlay(SERVICE_ACCOUNTS, made, self.stored) if self.stored else made)
        assert self.step() is None
        return lists_of(self.stored)


def test_a_copy_lists_the_secrets_that_arrive_and_every_ordinary_pull_secret():
    world = World()
    for name, home in (("git", "p"), ("higher", "r"), ("lower", "m"), ("ci-dockercfg-nexus", "p")):
        world.source(SECRETS, name, home)
    world.source(SECRETS, "local", annotations={NONE: "true"})
    world.source(SECRETS, "elsewhere", annotations={TREE_SELECT: "!c"})
    world.source(SECRETS, "ci-token-x7k2p", type="kubernetes.io/service-account-token")
    secrets = ["higher", "lower", "local", "elsewhere", "absent", "ci-token-x7k2p", ABOVE, "git"]
    pull = [ABOVE, "absent", "ci-dockercfg-nexus", "other-dockercfg-x7k2p"]
    world.source(SERVICE_ACCOUNTS, "ci", annotations={REFERENCE: ABOVE}, **lists(secrets, pull))
    assert world.settle() == lists(["higher", "git"], pull[1:])
    assert REFERENCE not in world.stored["metadata"]["annotations"]


def test_a_secret_that_comes_or_goes_has_its_accounts_planned_again():
    world = World()
    world.source(SERVICE_ACCOUNTS, "ci", **lists(["git"]))
    assert world.settle() == {}
    world.source(SECRETS, "git")
    steps = world.planner.plan(world.destination, [(SECRETS.name, "git")])
    assert {step.key for step in steps} == {(SECRETS.name, "git"), (SERVICE_ACCOUNTS.name, "ci")}
    assert world.settle() == lists(["git"])
    world.kinds[SECRETS.name].sources.put("p", "git", None)
    assert world.settle() == {}


@pytest.mark.parametrize("absent", [[f"s{n}" for n in range(10_000)], ["s" * 500_000]], ids=["many", "long"])
def test_a_large_list_is_evicted_with_its_body_and_read_again_for_a_plan(absent):
    world = World()
    world.source(SECRETS, "git")
    world.source(SERVICE_ACCOUNTS, "ci", **lists([*absent, "git"]))
    assert world.settle() == lists(["git"])

    stored = json.dumps(lists([*absent, "git"]))
    tracemalloc.start()
    world.source(SERVICE_ACCOUNTS, "ci", **json.loads(stored))
    BodyCache(0).keep("ci", world.kinds[SERVICE_ACCOUNTS.name].sources.get("p", "ci").content.bodies)
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 100_000
    steps = world.planner.plan(world.destination, [(SECRETS.name, "git")])
    assert [step.action for step in steps if step.name == "ci"] == [Action.FETCH]


def test_while_secrets_are_unknown_no_entry_comes_or_goes():
    world = World()
    world.source(SECRETS, "git")
    world.source(SERVICE_ACCOUNTS, "ci", **lists(["git", "absent"]))
    world.settle()
    del world.kinds[SECRETS.name]
    assert world.step() is None


def test_the_platform_may_add_its_entries_and_nobody_may_touch_inherited_ones():
    world = World()
    world.source(SECRETS, "git")
    world.source(SERVICE_ACCOUNTS, "ci", **lists(["git"], ["registry"]))
    world.settle()
    copy, metadata = world.stored, world.stored["metadata"]
    noted = {"metadata": metadata | {"annotations": metadata["annotations"] | {REFERENCE: BELOW}}}
    assert same_copy(SERVICE_ACCOUNTS, copy, copy | noted | lists([BELOW, "git", "mine"], ["registry", BELOW]))
    for change in (
        lists(["mine"]),
        lists(pull=[BELOW]),
        lists(pull=["registry", "mine"]),
        {"secrets": [], "metadata": metadata | {"annotations": {}}},
    ):
        assert not same_copy(SERVICE_ACCOUNTS, copy, copy | change)


def test_a_record_on_a_source_counts_for_nothing():
    world = World()
    world.source(SERVICE_ACCOUNTS, "ci", annotations={keys.INHERITED_SECRETS: ABOVE}, **lists([ABOVE], [ABOVE]))
    assert world.settle() == {}


NAMES = st.lists(st.sampled_from(["a", "b", "absent", ABOVE]), max_size=4)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(NAMES, NAMES), min_size=1, max_size=3))
def test_one_write_follows_any_edit_and_keeps_the_copys_own_entries(versions):
    world = World()
    for name in "ab":
        world.source(SECRETS, name)
    world.source(SERVICE_ACCOUNTS, "ci")
    world.settle()
    world.store(world.stored | lists(["mine", BELOW], [BELOW]))
    assert world.step() is None
    for secrets, pull in versions:
        world.source(SERVICE_ACCOUNTS, "ci", **lists(secrets, pull))
        inherited = [name for name in secrets if name in ("a", "b")], [name for name in pull if name != ABOVE]
        assert world.settle() == lists([*inherited[0], "mine", BELOW], [*inherited[1], BELOW])


def test_a_long_names_pull_secret_is_recognised():
    name = "a" * 60
    account = {"metadata": {"name": name}} | lists(pull=[f"{name[:38]}-0123abcd-dockercfg-x7k2p"])
    assert lists_of(content_of(SERVICE_ACCOUNTS, account, SCOPE).projection) == {}


@pytest.mark.parametrize(
    ("name", "own", "is_clash"),
    [
        ("default", {}, False),
        ("default", lists(["default-dockercfg-b4n9q"], ["default-dockercfg-b4n9q"]), False),
        ("builder", lists(pull=["builder-dockercfg-b4n9q"]) | {"annotations": {REFERENCE: "x"}}, False),
        ("builder", lists(pull=["builder-dockercfg-b4n9q", "mine"]), True),
        ("builder", {}, True),
        ("ci", lists(pull=[BELOW]), True),
    ],
)
def test_only_an_unedited_account_that_the_cluster_made_may_be_replaced(name, own, is_clash):
    world = World()
    world.source(SERVICE_ACCOUNTS, name)
    world.source(SERVICE_ACCOUNTS, name, "c", **own)
    assert any(clashes(world.forest, [world.kinds[SERVICE_ACCOUNTS.name].sources], ["c"])) is is_clash
