"""The features that have watches of their own in every process, the webhook's included."""

from collections.abc import Callable

from shared.feed import Feed
from shared.feed.features.quotas import QuotaFeed
from shared.feed.features.shares import ShareFeed
from shared.kube.runtime.watches import Watches
from shared.settings import Settings


def feature_feeds(settings: Settings) -> list[Callable[[Feed], Watches]]:
    return [
        *([QuotaFeed] if settings.enable_hrq else []),  # quotas
        ShareFeed,  # shares
    ]
