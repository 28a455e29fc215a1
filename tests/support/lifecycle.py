"""The keys of lifetimes and undo, and helpers for their tests."""

from datetime import datetime

from tests.support.kinds import ANCHOR, HNC
from tests.support.policies import NAMESPACE_POLICY, conditions
from tests.support.waiting import eventually

TTL = f"{HNC}/ttl"
EXTEND_UNTIL = f"{HNC}/extend-until"
DELETE_NOW = f"{HNC}/delete-now"
LIFETIME = f"{HNC}/lifetime"
SET_ASIDE = f"{HNC}/set-aside"


def set_lifecycle(api, namespace, limits=None, **lifecycle):
    """Write a namespace's lifecycle rule, and wait until the controller has seen it."""
    write = api.patch if api.find(NAMESPACE_POLICY, "policy", namespace) else api.create
    write(NAMESPACE_POLICY, "policy", namespace, spec={"lifecycle": lifecycle, "limits": limits})
    eventually(lambda: conditions(api.get(NAMESPACE_POLICY, "policy", namespace)))


def expires_at(api, name, parent):
    shown = api.get(ANCHOR, name, parent).get("status", {}).get("expiresAt")
    return shown and datetime.fromisoformat(shown).timestamp()


def expiring(api, name, parent):
    """Give the reason of an anchor's Expiring condition, if it has one."""
    listed = api.get(ANCHOR, name, parent).get("status", {}).get("conditions", [])
    return next((each["reason"] for each in listed if each["type"] == "Expiring"), None)
