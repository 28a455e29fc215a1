"""An anchor that moves to another parent, as a GitOps tool moves it: by a create and a prune, in either order."""

import time

import pytest

from tests.support.api import refused
from tests.support.kinds import ANCHOR, CONFIG_MAP, HNC, NAMESPACE, SUBNAMESPACE_OF
from tests.support.policies import NAMESPACE_POLICY
from tests.support.waiting import eventually, stays

RENDERED = {f"{HNC}/movable": "true", f"{HNC}/deletion-policy": "Retain"}
ADOPT, REQUEST = f"{HNC}/adopt", f"{HNC}/move-request"


@pytest.fixture
def org(cluster):
    top = cluster.namespace("top")
    old, new = cluster.namespace("old", top), cluster.namespace("new", top)
    cluster.create(ANCHOR, app := cluster.name("app"), old, annotations=RENDERED)
    eventually(lambda: cluster.anchor_state(app, old), equals="Ok")
    return top, old, new, app


def uid(cluster, name):
    return cluster.get(NAMESPACE, name)["metadata"]["uid"]


def test_an_anchor_moves_in_either_order_and_keeps_its_namespace(cluster, org):
    top, old, new, app = org
    git, before = cluster.tenant("git", top), uid(cluster, app)
    cluster.create(CONFIG_MAP, "data", app)
    cluster.create(CONFIG_MAP, "of-new", new)
    leaf = cluster.subnamespace("leaf", app)
    eventually(lambda: all(git.can("create", ANCHOR, each) for each in (old, new, app, leaf)))

    git.create(ANCHOR, app, new, annotations=RENDERED)
    git.delete(ANCHOR, app, old)
    eventually(lambda: cluster.anchor_state(app, new), equals="Ok")
    eventually(lambda: cluster.ancestors(leaf), equals=[app, new, top])
    cluster.wait_for_copy(CONFIG_MAP, "of-new", leaf)
    eventually(lambda: cluster.get(ANCHOR, app, new)["metadata"]["annotations"], equals=RENDERED)
    cluster.wait_until_gone(ANCHOR, app, old)

    git.delete(ANCHOR, app, new)
    cluster.wait_until_gone(ANCHOR, app, new)
    assert cluster.ancestors(app) == [new, top]
    git.create(ANCHOR, app, old, annotations=RENDERED)
    eventually(lambda: cluster.anchor_state(app, old), equals="Ok")
    eventually(lambda: cluster.ancestors(leaf), equals=[app, old, top])

    # A parent and its child change places, with no wait between the two writes.
    git.create(ANCHOR, leaf, old, annotations=RENDERED)
    eventually(lambda: git.create(ANCHOR, app, leaf, annotations=RENDERED))
    eventually(lambda: cluster.ancestors(app), equals=[leaf, old, top])
    assert uid(cluster, app) == before
    assert cluster.find(CONFIG_MAP, "data", app)


def test_a_plain_anchor_that_is_pruned_as_soon_as_a_movable_one_is_created_deletes_nothing(cluster, org):
    _, old, new, _ = org
    plain = cluster.subnamespace("plain", old)
    before = uid(cluster, plain)
    cluster.create(ANCHOR, plain, new, annotations=RENDERED)
    eventually(lambda: cluster.delete(ANCHOR, plain, old) or True)
    eventually(lambda: cluster.anchor_state(plain, new), equals="Ok")
    assert uid(cluster, plain) == before


def test_it_takes_the_consents_and_checks_of_a_move(cluster, org):
    top, old, new, app = org
    neighbour = cluster.tenant("neighbour", new)
    with refused(403, "does not administer"):
        neighbour.create(ANCHOR, app, new, annotations=RENDERED)
    with refused(409, "already exists, and names"):  # It does not learn whose it is.
        neighbour.create(ANCHOR, app, new)
    both = cluster.tenant("neighbour", old)
    eventually(lambda: both.can("create", ANCHOR, app))
    with refused(403, f'does not administer "{top}"'):
        both.create(ANCHOR, app, new, annotations=RENDERED)
    with refused(409, f'already exists in "{old}"', f'{HNC}/movable: "true"'):
        cluster.create(ANCHOR, app, new)
    leaf = cluster.subnamespace("leaf", app)
    with refused(409, "cycle"):
        cluster.create(ANCHOR, app, leaf, annotations=RENDERED)
    with refused(409, "already exists"):  # A full namespace is never taken this way.
        cluster.create(ANCHOR, old, new, annotations=RENDERED)
    cluster.create(NAMESPACE_POLICY, "policy", new, spec={"limits": {"maxNamespaces": 1}})
    with refused(403):
        cluster.create(ANCHOR, app, new, annotations=RENDERED)
    cluster.delete(NAMESPACE_POLICY, "policy", new)

    # An adoption that an operator has begun is no way to a move by somebody else.
    cluster.create(ANCHOR, app, new, annotations={ADOPT: uid(cluster, app)})
    with refused(403, "does not administer"):
        both.patch(ANCHOR, app, new, annotations={REQUEST: f"{int(time.time())} {old} *"})
    assert cluster.annotations(app)[SUBNAMESPACE_OF] == old


def test_a_request_that_has_lapsed_moves_nothing_until_the_anchor_is_applied_again(cluster, org):
    _, old, new, app = org
    lapsed = {ADOPT: uid(cluster, app), REQUEST: f"{int(time.time()) - 600} {old} *"}
    cluster.unchecked.create(ANCHOR, app, new, annotations=RENDERED | lapsed)
    eventually(lambda: any(each["reason"] == "MoveFailed" for each in cluster.events(new)))
    stays(lambda: cluster.annotations(app)[SUBNAMESPACE_OF], equals=old, seconds=0.3)
    cluster.patch(ANCHOR, app, new, annotations=RENDERED)
    eventually(lambda: cluster.anchor_state(app, new), equals="Ok")
