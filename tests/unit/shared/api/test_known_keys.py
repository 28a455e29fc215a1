import pytest

from shared.api import keys
from shared.api.feature_list import KEYS
from shared.api.known_keys import advice
from shared.api.resource import ANCHORS, NAMESPACES, SECRETS


@pytest.mark.parametrize(
    ("kind", "field", "key", "ending"),
    [
        (NAMESPACES, "annotations", "hnc.x-k8s.io/Parent", f"nearest known key is {keys.PARENT}"),
        (NAMESPACES, "annotations", "HNC.x-k8s.io/subnamespace_of", f"nearest known key is {keys.SUBNAMESPACE_OF}"),
        (NAMESPACES, "annotations", "hnc.x-k8s.io/adpot", f"{keys.ADOPT}, as an annotation on the SubnamespaceAnchor"),
        (NAMESPACES, "labels", "hnc.x-k8s.io/parnt", f"{keys.PARENT}, as an annotation on the Namespace"),
        (NAMESPACES, "annotations", keys.NONE, "set it as an annotation on the object that propagates"),
        (ANCHORS, "annotations", keys.FORMER_PARENT, f"{keys.PARENT}, as an annotation on the Namespace"),
        (SECRETS, "labels", keys.ENFORCE, "set it as an annotation on the object that propagates"),
        (SECRETS, "annotations", keys.PROTECT, "set it as an annotation on the Namespace"),
        (SECRETS, "annotations", "hnc.x-k8s.io/none", f"nearest known key is {keys.NONE}"),
    ],
)
def test_a_key_that_does_nothing_is_named_with_the_way_out(kind, field, key, ending):
    (said,) = advice(KEYS, kind.name, field, [key])
    assert key in said
    assert said.endswith(ending)


def test_keys_that_work_and_other_peoples_keys_get_no_advice():
    assert not list(advice(KEYS, NAMESPACES.name, "labels", [keys.tree_label("a"), keys.INCLUDED, "a.test/parent"]))
    assert not list(advice(KEYS, NAMESPACES.name, "annotations", [keys.ANCESTRY, "hnc.x-k8s.io/Protect"]))
    assert not list(advice(KEYS, ANCHORS.name, "annotations", ["hnc.x-k8s.io/deletionPolicy"]))
    for known in KEYS:
        resource = (known.carrier and known.carrier.name) or SECRETS.name
        assert not list(advice(KEYS, resource, known.field, [known.key]))
