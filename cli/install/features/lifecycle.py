"""The right that expiry needs."""

from cli.install.core.account import right
from cli.install.feature import Feature
from shared.api.resource import ANCHORS

LIFECYCLE_FEATURE = Feature("lifecycle", controller_rights=lambda _: [right(["delete"], ANCHORS)])
