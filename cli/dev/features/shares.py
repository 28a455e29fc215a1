"""The demo's share: one team's CA certificate, without its key, in another team's namespace."""

from base64 import b64encode

from cli.dev.demo import ROOT, TEAM, Part, add
from cli.install.apply.waiting import wait_until
from shared.api import keys
from shared.api.features.shares import SHARES
from shared.api.resource import NAMESPACE_POLICIES, SECRETS
from shared.kube.client import Client

_SENDER, _NAME = "search-prod", "search-ca"


async def _build(admin: Client) -> None:
    async def is_delivered() -> bool:
        conditions = (await admin.get(SHARES, _NAME, _SENDER)).get("status", {}).get("conditions", ())
        return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)

    if await admin.find(SHARES, _NAME, _SENDER):
        return  # It is from an earlier start, and the consent may have been edited since.
    data = {key: b64encode(b"only-a-demo").decode() for key in ("ca.crt", "tls.crt", "tls.key")}
    await add(admin, SECRETS, "search-tls", _SENDER, type="kubernetes.io/tls", data=data)
    await admin.patch(NAMESPACE_POLICIES, keys.POLICY_NAME, ROOT, {"spec": {"sharing": {"acceptFrom": [_SENDER]}}})
    spec = {
        "source": {"kind": SECRETS.kind, "name": "search-tls"},
        "to": {"namespaces": [f"{TEAM}-prod"]},
        "keys": ["ca.crt"],
    }
    await add(admin, SHARES, _NAME, _SENDER, spec=spec | {"as": _NAME})
    await wait_until(is_delivered, f"the demo's share is not ready. `kubectl describe shares -n {_SENDER}` says why")


SHARE_DEMO = Part(_build, f"  # One team shares its CA certificate with another.\n  kubectl get shares -n {_SENDER}\n")
