"""The annotations that users write on an anchor."""

from shared.api import keys
from shared.api.known_keys import KnownKey
from shared.api.resource import ANCHORS

LIFECYCLE_KEYS = (
    KnownKey(keys.TTL, ANCHORS, any_case=True, guesses=("lifetime", "expires", "time-to-live")),
    KnownKey(keys.EXTEND_UNTIL, ANCHORS),
    KnownKey(keys.DELETE_NOW, ANCHORS),
)
