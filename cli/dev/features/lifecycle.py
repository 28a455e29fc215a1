"""The demo's preview environment, which expires, and whose deletion can be undone."""

from cli.dev.demo import Part
from shared.kube.client import Client

_AS_LEAD = "-n search --as search-lead"
_RULE = '{"spec":{"lifecycle":{"maxTTL":"2w","undoFor":"72h"}}}'
_COMMANDS = f"""\
  # Let that team's new subnamespaces live for two weeks at most, and make their deletion undoable.
  kubectl patch namespacepolicy policy -n search --type merge -p '{_RULE}'

  # Create a preview that expires. Delete it by mistake, and bring it back with all that it held.
  kubectl hns create search-preview --ttl 3d --wait {_AS_LEAD}
  kubectl delete subns search-preview {_AS_LEAD}
  kubectl hns tree search --as search-lead
  kubectl hns restore search-preview {_AS_LEAD}
"""


async def _build(_: Client) -> None:
    """The rule is left to the reader, since it would keep whatever else they delete in that team."""


LIFECYCLE_DEMO = Part(_build, _COMMANDS)
