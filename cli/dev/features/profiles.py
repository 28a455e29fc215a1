"""The demo's profile, which gives every team's prod namespace a label and a ConfigMap that names its team."""

from cli.dev.demo import ROOT, TEAM, Part, add
from cli.install.apply.waiting import wait_until
from shared.api.features.profiles import PROFILES
from shared.kube.client import Client

_NAME = "acme-prod"
_ABOUT = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "about"}, "data": {"team": "${path[1]}"}}
_SPEC = {
    "match": {"subtrees": [ROOT], "namePattern": ".*-prod"},
    "labels": {"acme.example/stage": "prod"},
    "objects": [{"object": _ABOUT}],
}
_COMMANDS = f"""\
  # A profile gives each team's prod namespace a ConfigMap with that team's name.
  kubectl get configmap about -n {TEAM}-prod -o jsonpath='{{.data}}'
"""


async def _build(admin: Client) -> None:
    async def is_in_place() -> bool:
        status = (await admin.get(PROFILES, _NAME)).get("status", {})
        return bool(status.get("ready") and status["ready"] == status["matched"])

    if await add(admin, PROFILES, _NAME, spec=_SPEC):
        hint = f"the demo's profile is not in place. `kubectl describe namespaceprofile {_NAME}` says why"
        await wait_until(is_in_place, hint)


PROFILE_DEMO = Part(_build, _COMMANDS)
