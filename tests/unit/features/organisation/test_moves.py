"""An anchor that moves in Git while the controller is slow, on the imitation of Kubernetes."""

import pytest

from tests.support.api import refused
from tests.support.kinds import ANCHOR, HNC, NAMESPACE, SUBNAMESPACE_OF
from tests.support.organisation import Plugin, text_of
from tests.support.tenants.in_memory import memory_site
from tests.support.tenants.terms import Setting

pytestmark = pytest.mark.all_features


def test_the_prune_of_a_plain_anchor_waits_until_its_subnamespace_has_moved(capsys):
    with memory_site(Setting(strict=False, managed_security=False)) as site:
        Plugin(site, capsys).apply(text_of({"top": {"children": {"a": {"children": {"app": {}}}, "b": {}}}}))
        git = site.operator
        uid = git.get(NAMESPACE, "app")["metadata"]["uid"]
        site._processes["controller"].cancel()
        site._start("controller", delay=5)

        git.create(ANCHOR, "app", "b", annotations={f"{HNC}/movable": "true"})
        with refused(409, 'is being moved to "b"'):
            git.delete(ANCHOR, "app", "a")
        site.sleep(10)
        git.delete(ANCHOR, "app", "a")
        site.sleep(5)
        kept = git.get(NAMESPACE, "app")["metadata"]
        assert (kept["uid"], kept["annotations"][SUBNAMESPACE_OF], kept.get("deletionTimestamp")) == (uid, "b", None)
