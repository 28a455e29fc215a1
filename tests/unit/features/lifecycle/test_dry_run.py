"""The preview of a deletion, for a subnamespace that has a lifetime."""

import pytest

from shared.api.catalogue import Catalogue
from shared.api.resource import ANCHORS, HIERARCHIES, NAMESPACES
from shared.forest.scope import Scope
from shared.preview.changes import Verb
from shared.preview.planning import plan
from shared.preview.snapshot import Snapshot, place_of
from tests.support.kinds import ANCHOR, HIERARCHY, HNC, NAMESPACE
from tests.support.tenants.in_memory import memory_site
from tests.support.tenants.terms import Setting

pytestmark = pytest.mark.all_features


def test_deleting_a_retaining_anchor_with_a_lifetime_and_a_child_is_shown_to_delete_nothing():
    with memory_site(Setting(strict=False, managed_security=False)) as site:
        api = site.operator
        api.create(NAMESPACE, "top")
        api.create(ANCHOR, "preview", "top", annotations={f"{HNC}/ttl": "1d", f"{HNC}/deletion-policy": "Retain"})
        site.sleep(2)
        api.create(ANCHOR, "child", "preview")
        site.sleep(2)
        kinds = {NAMESPACES: NAMESPACE, ANCHORS: ANCHOR, HIERARCHIES: HIERARCHY}
        objects = {each.name: {place_of(item): item for item in api.list(kind)} for each, kind in kinds.items()}
    deleted = Snapshot(Catalogue(()), objects).without_object(ANCHORS, "preview", "top")
    changes = plan(deleted, Scope(), quotas=False)
    assert not [each for each in changes if each.resource == NAMESPACES and each.verb is Verb.DELETE]
