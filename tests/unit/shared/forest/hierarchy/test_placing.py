import pytest

from shared.api import keys
from shared.forest.hierarchy.placing import began_in_tree, with_pending_parent
from shared.forest.hierarchy.plans import plan_namespace
from shared.forest.metadata.wanted import initial_metadata
from shared.forest.records import Hierarchy, Namespace
from tests.support.forests import grow

ASKS, PENDING = {keys.PARENT: "p"}, {keys.PENDING_PARENT: "p"}


@pytest.mark.parametrize(
    ("labels", "annotations", "stored"),
    [
        pytest.param({}, ASKS, ASKS | PENDING, id="new"),
        pytest.param({}, ASKS | {keys.PENDING_PARENT: "q"}, ASKS | PENDING, id="forged-marker"),
        pytest.param({}, PENDING, {}, id="marker-alone"),
        pytest.param({keys.tree_label("p"): "1"}, ASKS | PENDING, ASKS | PENDING, id="reviewed-again"),
        pytest.param({keys.tree_label("n"): "0"}, ASKS, ASKS | PENDING, id="annotated-by-a-later-webhook"),
        pytest.param({keys.tree_label("q"): "1"}, ASKS, {}, id="backup-of-a-child"),
        pytest.param({}, ASKS | {keys.FORMER_PARENT: "p"}, {keys.FORMER_PARENT: "p"}, id="backup-of-one-that-left"),
    ],
)
def test_only_a_really_new_namespace_is_placed(labels, annotations, stored):
    assert with_pending_parent(Namespace("n", labels, annotations)).annotations == stored


def test_the_marker_goes_only_once_the_hierarchy_has_taken_over():
    forest = grow("p")
    born = initial_metadata(forest, Namespace("n", {}, ASKS | PENDING))
    forest.put_namespace("n", Namespace("n", *born, uid="n", version="1"))
    plan = plan_namespace(forest, "n", "now")
    assert (plan.problems, plan.labels, plan.annotations) == ([], {}, {})
    assert plan.hierarchy == {"spec": {"parent": "p"}}
    assert (began_in_tree(forest, "n"), began_in_tree(forest, "p")) == (True, False)

    forest.put_hierarchy("n", Hierarchy("p"))
    assert plan_namespace(forest, "n", "now").annotations == {keys.PENDING_PARENT: None}


def test_an_annotation_that_admission_never_saw_places_nothing():
    forest = grow("p")
    forest.put_namespace("n", Namespace("n", {}, ASKS, uid="n", version="1"))
    assert forest.parent("n") == ""
