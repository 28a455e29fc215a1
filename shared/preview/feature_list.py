"""The features whose writes a preview shows."""

from shared.preview.feature import Feature
from shared.preview.features.baselines import BASELINE_PREVIEW
from shared.preview.features.profiles import PROFILE_PREVIEW
from shared.preview.features.quotas.plan import QUOTA_PREVIEW

FEATURES: tuple[Feature, ...] = (
    QUOTA_PREVIEW,  # quotas
    BASELINE_PREVIEW,  # baselines
    PROFILE_PREVIEW,  # profiles
)
