"""Warns of a label or annotation that looks like Hedgerow's and would do nothing, on any object under review."""

from itertools import islice

from shared.api.feature_list import KEYS
from shared.api.known_keys import advice
from webhook.runtime.review import Request

_MOST_WARNINGS = 5  # For each field. The API server cuts off a reply's warnings at 4 KiB.


def warn_of_keys(request: Request) -> None:
    """Only the keys that the request sets, so that a stored mistake does not nag everybody else."""
    for field in ("labels", "annotations") if request.new else ():
        stored = (request.old["metadata"].get(field) or {}) if request.old else {}
        fresh = (key for key, value in (request.metadata.get(field) or {}).items() if stored.get(key) != value)
        for warning in islice(advice(KEYS, request.resource.name, field, fresh), _MOST_WARNINGS):
            request.warn(warning)
