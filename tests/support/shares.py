"""The Share kind, Reflector's annotations, and builders for both."""

from base64 import b64decode, b64encode

from tests.support.kinds import HNC, SECRET, Kind
from tests.support.policies import NAMESPACE_POLICY, POLICY, conditions
from tests.support.waiting import eventually

SHARE = Kind(f"{POLICY}/v1alpha1", "Share", "shares")
TRUSTED = f"{POLICY}/trusted"
DELIVERED = f"{HNC}/delivered"
REFLECTOR = "reflector.v1.k8s.emberstack.com/"


def encoded(values):
    return {key: b64encode(value.encode()).decode() for key, value in values.items()}


def content(api, name, namespace):
    """Give a Secret's data as text, or None if there is no such Secret."""
    found = api.find(SECRET, name, namespace)
    return found and {key: b64decode(value or "").decode() for key, value in found.get("data", {}).items()}


def share_spec(source, kind="Secret", *, keys=None, name=None, **to):
    optional = ({"keys": keys} if keys else {}) | ({"as": name} if name else {})
    return {"source": {"kind": kind, "name": source}, "to": to, **optional}


def accept(api, namespace, *senders):
    write = api.patch if api.find(NAMESPACE_POLICY, "policy", namespace) else api.create
    write(NAMESPACE_POLICY, "policy", namespace, spec={"sharing": {"acceptFrom": list(senders)}})


def await_status(api, name, namespace, reason, *, delivered=0, refused=0, clashing=0):
    """Wait until a Share has these counts, and Ready has this reason."""

    def summary():
        share = api.get(SHARE, name, namespace)
        return conditions(share)["Ready"][1], *(share["status"][key] for key in ("delivered", "refused", "clashing"))

    eventually(summary, equals=(reason, delivered, refused, clashing))


def reflection(*, pushed=False, **more):
    """Give a source's annotations. `allowed_namespaces` stands for `reflection-allowed-namespaces`."""
    given = {"allowed": "true", **({"auto_enabled": "true"} if pushed else {}), **more}
    return {f"{REFLECTOR}reflection-{key.replace('_', '-')}": value for key, value in given.items()}


def mirror_of(source, *, pushed=False):
    return {f"{REFLECTOR}reflects": source} | ({f"{REFLECTOR}auto-reflects": "True"} if pushed else {})
