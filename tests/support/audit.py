"""Read write requests back from the API server's audit log."""

import json
from typing import NamedTuple

from tests.support.kinds import HEDGEROW_USER

# Questions that are asked by POST, and store nothing.
_QUESTIONS = {"selfsubjectreviews", "selfsubjectaccessreviews", "subjectaccessreviews"}
# The history is written a moment after each change, and so during whatever a test does next.
_HISTORY = ("hedgerow-requests", "hedgerow-history-", "history.")


class Write(NamedTuple):
    verb: str
    resource: str
    namespace: str
    name: str
    code: int


class Audit:
    """Covers the requests made since it was created."""

    def __init__(self, log):
        self._log = log
        self._start = log.stat().st_size

    def writes(self, *resources, about="", user=HEDGEROW_USER, dry_runs=False, history=False):
        """List a user's writes, or with None everyone's, failed ones too: of these `resources`, `about` a name."""
        with self._log.open("rb") as log:
            log.seek(self._start)
            # The last piece is unfinished, and so may the first be.
            lines = [line for line in log.read().split(b"\n")[:-1] if line.startswith(b'{"kind":"Event"')]
        found = []
        for event in map(json.loads, lines):
            target = event.get("objectRef", {})
            resource, namespace, name = (target.get(field, "") for field in ("resource", "namespace", "name"))
            if (
                user in (None, event["user"].get("username"))
                and (resource in resources if resources else resource not in _QUESTIONS)
                and (about in namespace or about in name)
                and (history or not (resource == "namespacehistories" or name.startswith(_HISTORY)))
                and (dry_runs or "dryRun=" not in event["requestURI"])
            ):
                resource = "/".join(filter(None, [resource, target.get("subresource")]))
                found.append(Write(event["verb"], resource, namespace, name, event["responseStatus"]["code"]))
        return found
