"""What `kubectl hns proxy` stores."""

from shared.api import keys
from shared.api.known_keys import KnownKey

TOOL_NOTES = f"{keys.GROUP}/tool-notes"  # On an anchor: what tools have noted on its Namespace for their own use.
TOOL_NOTES_KEY = KnownKey(TOOL_NOTES)
