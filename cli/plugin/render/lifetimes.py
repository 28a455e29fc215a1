"""Says when a namespace expires or is deleted, from its metadata alone, so that showing it costs no request."""

from shared.api import keys
from shared.api.lifetimes import Lifetime, SetAside, spell_span, spell_time, time_in
from shared.api.resource import Json
from shared.kube.clock import clock


def fate_of(namespace: Json) -> Json:
    """Give the fields for -o json, or nothing for a namespace that is here to stay."""
    metadata = namespace["metadata"]
    annotations = metadata.get("annotations") or {}
    if "deletionTimestamp" in metadata:
        return {}
    if record := SetAside.read(annotations, metadata.get("uid", "")):
        return {"setAsideWith": metadata["name"], "setAsideUntil": spell_time(record.until)}
    if top := (metadata.get("labels") or {}).get(keys.SET_ASIDE):
        return {"setAsideWith": top}
    lifetime = Lifetime.read(annotations, metadata.get("creationTimestamp") or "")
    return {"expiresAt": spell_time(lifetime.expires)} if lifetime else {}


def in_words(fate: Json) -> str:
    if until := fate.get("setAsideUntil"):
        left = time_in(until) - clock.now()
        return f"set aside, {spell_span(left, 2)} left" if left > 0 else "set aside, due for deletion"
    if top := fate.get("setAsideWith"):
        return f"set aside with {top}"
    if not (end := fate.get("expiresAt")):
        return ""
    left = time_in(end) - clock.now()
    return f"expires in {spell_span(left, 2)}" if left > 0 else f"expired {spell_span(-left, 2)} ago"


def describe_fate(fate: Json) -> list[str]:
    moment = fate.get("setAsideUntil") or fate.get("expiresAt")
    return [f"  Lifetime: {in_words(fate)}{f' ({moment})' if moment else ''}"] if fate else []
