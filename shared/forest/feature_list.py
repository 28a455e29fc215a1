"""What the features add to the forest's decisions."""

from collections.abc import Callable
from functools import partial  # profiles

from shared.api.resource import Json, Resource
from shared.forest.features.baselines.coverage import Baseline
from shared.forest.features.mesh.settings import mesh_naming
from shared.forest.features.profiles.matching import Profile
from shared.forest.features.profiles.metadata import with_profiles
from shared.forest.features.shares.offers import StoredShare
from shared.forest.features.shares.trust import sharing_naming
from shared.forest.features.trust.grants import grant_naming
from shared.forest.ownership import Claimant, Claims
from shared.forest.policy.policies import Policy
from shared.forest.tree import Overlay

CLAIMANTS: tuple[type[Claimant], ...] = (
    Baseline,  # baselines
    Profile,  # profiles
)

# These keep objects too, but come after copies. They displace nothing, so the core neither watches nor lists them.
_LATER_CLAIMANTS: tuple[type[Claimant], ...] = (
    StoredShare,  # shares
)
KEEPERS = (*CLAIMANTS, *_LATER_CLAIMANTS)

# Each says what in a policy refers to a namespace by name, which reserves that name, or gives nothing.
POLICY_REFERENCES: tuple[Callable[[Policy, str], str], ...] = (
    grant_naming,  # trust
    mesh_naming,  # mesh
    sharing_naming,  # shares
)


def overlays(claims: Claims) -> list[Overlay]:
    """Give what the features make of a namespace's labels and annotations."""
    return [
        partial(with_profiles, claims),  # profiles
    ]


def kept_by(resource: Resource, metadata: Json) -> type[Claimant] | None:
    """Give the kind of claimant that keeps an object, which then is no source."""
    return next((each for each in KEEPERS if each.keeps(resource, metadata)), None)
