"""The features that join the driver's random operations."""

from tests.support.chaos.features.placement import Placement
from tests.support.chaos.features.profiles import Profiles
from tests.support.chaos.features.shares import Shares

FEATURES = (Placement, Profiles, Shares)
