import json
import random

from cli.plugin.features.proxy import edits
from cli.plugin.features.proxy.edits import Wanted
from cli.plugin.hierarchy.anchors import new_anchor
from shared.api import keys
from shared.api.features.proxy import TOOL_NOTES

INHERITED = {("labels", "team"): "payments", ("annotations", keys.SUBNAMESPACE_OF): "p"}


def shown(anchor, **options):
    """Give what a client reads once the controller has acted."""
    namespace = edits.with_pairs(edits.sketch(anchor), edits.declared(anchor) | INHERITED)
    return Wanted.read(edits.view(namespace, anchor, **options))


def test_a_client_reads_back_what_it_wrote_and_terraform_nothing_more():
    rng, anchor = random.Random(1), new_anchor("n", "p")
    pool = [("labels", key) for key in ("name", "tier", keys.APP_MANAGED_BY)]
    pool += [("annotations", key) for key in ("note", keys.LAST_APPLIED, keys.TTL)]
    for _ in range(200):
        pairs = {key: rng.choice(["n", "", "1h"]) for key in rng.sample(pool, rng.randint(0, len(pool)))}
        wanted = Wanted.read(edits.with_pairs({"metadata": {"name": "n"}}, pairs))
        anchor = edits.edited(anchor, edits.difference(shown(anchor), wanted, anchor, replaces=True))
        assert (shown(anchor).pairs, shown(anchor, only_stated=True).pairs) == (pairs | INHERITED, pairs)


def test_a_redeployment_keeps_an_extended_lifetime():
    annotations = {keys.TTL: "1h", keys.EXTEND_UNTIL: "2031-01-01T00:00:00Z"}
    anchor = new_anchor("n", "p", {"metadata": {"annotations": annotations}})
    wanted = Wanted.read({"metadata": {"name": "n", "annotations": {keys.TTL: "1h"}}})
    assert edits.difference(shown(anchor, only_stated=True), wanted, anchor, replaces=True) == {}


def test_forged_or_damaged_notes_show_nothing():
    for notes in (json.dumps({"labels": {"team": "search", "name": "other"}}), "{", "[]", '{"appliers": 7}'):
        anchor = new_anchor("n", "p", {"metadata": {"annotations": {TOOL_NOTES: notes}}})
        assert shown(anchor).pairs == INHERITED
