"""A copy that is stored as it was sent needs no second turn. Anything else that happens meanwhile gets one."""

import asyncio

import pytest

from controller.copies.propagation import PropagationReconciler
from shared.api.resource import CONFIG_MAPS
from shared.forest.copies.content import content_of
from shared.forest.copies.sources import Source
from tests.support.forests import SCOPE
from tests.unit.controller.test_deferred_checks import LAST, large_tree

SOURCE = {"metadata": {"name": "a", "namespace": "root", "uid": "source", "resourceVersion": "1"}, "data": {"k": "v"}}


class Creations:
    change = staticmethod(lambda _: None)

    async def create(self, _resource, body):
        body["metadata"] |= {"uid": "copy", "resourceVersion": "2"}
        self.change(body)
        return body


@pytest.mark.parametrize(
    ("change", "looks_again"),
    [
        pytest.param(lambda *_: None, False, id="stored-as-sent"),
        pytest.param(lambda _, body: body["data"].update(k="other"), True, id="altered-by-a-webhook"),
        pytest.param(
            lambda propagation, _: propagation.check(LAST, ("configmaps", "a")), True, id="outdated-meanwhile"
        ),
    ],
)
def test_only_an_unexpected_copy_gets_a_second_turn(change, looks_again):
    async def main():
        client = Creations()
        with large_tree(client) as (context, kind):
            source = Source.read(CONFIG_MAPS, SOURCE, SCOPE)
            source.content = content_of(CONFIG_MAPS, SOURCE, SCOPE)
            kind.sources.put("root", "a", source)
            kind.source_watch.current = True
            propagation = context.get(PropagationReconciler)
            client.change = lambda body: change(propagation, body)
            propagation._unchecked[LAST] = None
            await propagation.take_turn(LAST)
            assert kind.copies.get(LAST, "a")
            return LAST in propagation.queue

    assert asyncio.run(main()) == looks_again
