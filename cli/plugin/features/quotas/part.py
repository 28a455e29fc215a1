"""Hierarchical quotas in the organisation's file."""

from collections.abc import Iterable

from cli.plugin.parts.part import Part, suggestion
from shared.api.features.quotas import QuotaSpec
from shared.api.names import quote
from shared.api.policies import Fault
from shared.api.quantity import amounts
from shared.api.resource import QUOTAS, Json
from shared.forest.features.quotas.model import Quota

_COMPUTE = ("cpu", "memory", "ephemeral-storage")
# The API server refuses any other name without a prefix, but cannot be asked about a namespace that is yet to come.
_STANDARD = (
    *(f"{prefix}{name}" for prefix in ("", "requests.", "limits.") for name in _COMPUTE),
    *("requests.storage", "pods", "services", "services.nodeports", "services.loadbalancers", "secrets"),
    *("configmaps", "persistentvolumeclaims", "replicationcontrollers", "resourcequotas"),
)


def _read(entry: Json) -> Quota:
    return Quota.read({"metadata": {}, "spec": entry})


class _QuotaPart(Part):
    def meaning(self, entry: Json) -> object:
        return _read(entry)

    def faults(self, namespace: str, entry: Json) -> Iterable[Fault]:
        yield from (Fault(f".hard.{resource}", cause) for resource, cause in _read(entry).flaws)
        for name in entry.get("hard", ()):
            if name not in _STANDARD and "/" not in name and not name.startswith(("hugepages-", "requests.hugepages-")):
                yield Fault(f".hard.{name}", f"{quote(name)} is not a resource of a quota{suggestion(name, _STANDARD)}")

    def is_in_force(self, item: Json) -> bool:
        return amounts((item.get("status") or {}).get("hard")) == Quota.read(item).hard


QUOTA_PART = _QuotaPart("quotas", QUOTAS, QuotaSpec, "The specs of its HierarchicalResourceQuotas, by name.")
