"""The features that take part. Placement is first, since the other judges go by where a namespace is."""

from collections.abc import Callable
from typing import NamedTuple

from tests.support.tenants.features import allowances, lifecycle_moves, placement_moves, profile_moves, share_moves
from tests.support.tenants.features.lifecycle import LifecycleJudge
from tests.support.tenants.features.placement import PlacementJudge
from tests.support.tenants.features.profiles import ProfileJudge
from tests.support.tenants.features.shares import ShareJudge


class Feature(NamedTuple):
    judge: type
    moves: dict  # The weight of each.
    opening: Callable | None = None


FEATURES = (
    Feature(PlacementJudge, placement_moves.WEIGHTS, placement_moves.opening),
    Feature(ProfileJudge, profile_moves.WEIGHTS, profile_moves.opening),
    Feature(ShareJudge, share_moves.WEIGHTS, share_moves.opening),
    Feature(LifecycleJudge, lifecycle_moves.WEIGHTS),
    Feature(allowances.AllowanceJudge, allowances.WEIGHTS),
)
