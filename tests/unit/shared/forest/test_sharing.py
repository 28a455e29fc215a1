"""Records share the values that thousands of them have in common."""

import orjson

from shared.api import keys
from shared.api.resource import CONFIG_MAPS
from shared.forest.copies.plans import Copy
from shared.forest.records import Anchor
from shared.forest.sharing import pooled


def decoded(name, **fields):
    metadata = {"name": name, "namespace": "team", "uid": name, "resourceVersion": "1"}
    metadata |= {"labels": {keys.INHERITED_FROM: "org"}, "creationTimestamp": "2026-01-01T00:00:00Z"}
    return orjson.loads(orjson.dumps({"metadata": metadata, **fields}))


def test_copies_of_one_source_share_a_digest():
    one, other = (Copy.read(CONFIG_MAPS, decoded(name, data={"a": "b"})) for name in "ab")
    assert one.digest is other.digest


def test_anchors_share_what_they_have_in_common():
    conditions = [{"type": "Ready", "message": "It is ready", "observedGeneration": 2}]
    one, other = (Anchor.read(decoded(name, status={"conditions": conditions})) for name in "ab")
    assert one.conditions == tuple(conditions)
    assert one.conditions[0]["message"] is other.conditions[0]["message"]
    assert one.created is other.created
    assert one.declared is other.declared


def test_a_long_value_is_not_remembered():
    one, other = orjson.loads(orjson.dumps(["x" * 1000] * 2))
    assert pooled(one) is not pooled(other)
