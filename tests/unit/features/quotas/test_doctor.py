"""What the doctor says of hierarchical quotas."""

import pytest

from shared.api import keys
from shared.api.quantity import amounts
from shared.api.resource import (
    QUOTAS,
    RESOURCE_QUOTAS,
)
from shared.forest.ancestry import Ancestor
from shared.forest.features.quotas.held_limits import Held
from tests.support.doctor import STRICT, assert_said, facts, item

BUDGET = item(QUOTAS, "budget", "p", spec={"hard": {"pods": "2"}})
HELD_QUOTA = item(
    RESOURCE_QUOTAS,
    keys.SINGLETON_QUOTA,
    "c",
    meta={
        "labels": {keys.GENERATED_QUOTA: "true"},
        "annotations": {keys.HELD_LIMITS: str(Held({Ancestor("p", "uid-p"): amounts({"pods": "2"})}))},
    },
    spec={"hard": {"pods": "2"}},
)


def in_use(allowance):
    meta = {"uid": "u", "labels": {keys.GENERATED_QUOTA: "true"}, "annotations": {keys.ALLOWANCE: allowance}}
    return item(RESOURCE_QUOTAS, keys.SINGLETON_QUOTA, "c", meta=meta, status={"used": {"pods": "2"}})


CASES = {
    "covered": (facts("p > c", BUDGET, STRICT, in_use("u;0;pods=2")), {}),
    "uncovered": (facts("p > c", BUDGET, STRICT, in_use("u;0;pods=1")), {"AllowanceMissing": '"c" may not replace'}),
    "held-quota": (facts("p > c", HELD_QUOTA, gone=["p"]), {"QuotaHeld": '"pods=2" still limits "c"'}),
    "stuck": (facts("p => c~", BUDGET, STRICT), {"TerminatingStillCounts": 'quota "budget" of "p"'}),
    "just-deleted": (facts("p => c~", BUDGET, STRICT, going_for=0), {}),
    "droppable": (facts("p > c", BUDGET), {"LimitsDroppable": 'admin of p can drop the hierarchical quota "budget"'}),
    "droppable-under-strict": (facts("p > c", BUDGET, STRICT), {}),
}


@pytest.mark.parametrize(("given", "expected"), CASES.values(), ids=CASES)
def test_what_is_said(given, expected):
    assert_said(given, expected)
