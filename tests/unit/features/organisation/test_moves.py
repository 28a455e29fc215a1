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


def test_the_prune_of_a_plain_anchor_deletes_nothing_after_its_move_has_lapsed(capsys):
    with memory_site(Setting(strict=False, managed_security=False)) as site:
        children = {"a": {"children": {"app": {}, "spare": {}}}, "b": {}}
        Plugin(site, capsys).apply(text_of({"top": {"children": children}}))
        git, movable = site.operator, {f"{HNC}/movable": "true"}
        uid = git.get(NAMESPACE, "app")["metadata"]["uid"]
        site._processes["controller"].cancel()
        site._start("controller", delay=60)
        for name in ("app", "spare"):
            git.create(ANCHOR, name, "b", annotations=movable)
        site.sleep(70)

        with refused(409, 'the anchor in "b" again'):
            git.delete(ANCHOR, "app", "a")
        git.patch(ANCHOR, "app", "b", annotations=movable)
        git.delete(ANCHOR, "spare", "b")
        site.sleep(5)
        for name in ("app", "spare"):
            git.delete(ANCHOR, name, "a")
        site.sleep(5)
        kept = git.get(NAMESPACE, "app")["metadata"]
        assert (kept["uid"], kept["annotations"][SUBNAMESPACE_OF], kept.get("deletionTimestamp")) == (uid, "b", None)
        assert "deletionTimestamp" in git.get(NAMESPACE, "spare")["metadata"]
