"""Namespaces that are created with a parent, under requireParent, and subnamespaces that move by their anchors."""

from typing import ClassVar

from tests.support.chaos.features.feature import Feature
from tests.support.chaos.patience import attempt, await_that, insist
from tests.support.driver import COLOUR
from tests.support.kinds import ANCHOR, HIERARCHY, HNC, NAMESPACE, SUBNAMESPACE_OF, pairs
from tests.support.policies import CLUSTER_POLICY


class Placement(Feature):
    weights: ClassVar = {"add_child": 2, "move_anchor": 2}

    def prepare(self, cluster):
        write = cluster.patch if cluster.find(CLUSTER_POLICY, "cluster") else cluster.create
        write(CLUSTER_POLICY, "cluster", spec={"isolation": {"requireParent": {"roots": [cluster.name("n*")]}}})
        await_that(lambda: not attempt(lambda: cluster.create(NAMESPACE, "stray", dry_run=True)))

    def add_child(self, driver, draft):
        cluster, name, parent = driver.cluster, driver.new_name(), driver.pick(draft.parents)
        draft.parents[name] = parent

        def request():
            assert not attempt(lambda: cluster.create(NAMESPACE, cluster.name("stray"))), "a stray root was stored"
            insist(lambda: cluster.create(NAMESPACE, name, annotations={f"{HNC}/parent": parent}))
            await_that(lambda: cluster.get(HIERARCHY, "hierarchy", name))  # Later operations patch it.

        return request

    def move_anchor(self, driver, draft):
        cluster, name = driver.cluster, driver.pick(driver.subnamespaces & draft.parents.keys())
        if not name:
            return None
        former, colour = draft.parents[name], draft.colours.get(name)
        parent = draft.parents[name] = driver.pick(draft.parents.keys() - {former, name})
        spec = {"labels": pairs({COLOUR: colour} if colour else {})}

        def create():
            cluster.create(ANCHOR, name, parent, annotations={f"{HNC}/movable": "true"}, spec=spec)

        def sync():
            """Writing the anchor again renews an approval that has lapsed in an outage."""
            anchor = cluster.patch(ANCHOR, name, parent, annotations={f"{HNC}/movable": "true"})
            is_moved = cluster.annotations(name)[SUBNAMESPACE_OF] == parent
            return is_moved and f"{HNC}/adopt" not in anchor["metadata"]["annotations"]

        def request():
            await_that(lambda: cluster.anchor_state(name, former) == "Ok" and not cluster.find(ANCHOR, name, parent))
            if draft.has_cycle():
                return create()
            insist(create)
            await_that(sync)
            return insist(lambda: cluster.delete(ANCHOR, name, former))

        return request
