"""The controller's metrics. They keep HNC's names, and are gauges because HNC's were."""

from collections import Counter
from collections.abc import Mapping, Sequence

from prometheus_client import Gauge

from shared.forest.conditions import NAMESPACE_REASONS, Problem

_CONDITIONS = Gauge("hnc_namespace_conditions", "Namespaces with each problem", ["Condition", "Reason"])
HIERARCHY_RECONCILES = Gauge("hnc_reconcilers_hierconfig_total", "Namespace reconciliations")
HIERARCHY_WRITES = Gauge("hnc_reconcilers_hierconfig_hierconfig_writes_total", "HierarchyConfiguration writes")
NAMESPACE_WRITES = Gauge("hnc_reconcilers_hierconfig_namespace_writes_total", "Namespace writes")
OBJECT_RECONCILES = Gauge("hnc_reconcilers_object_total", "Object reconciliations", ["GroupKind"])
OBJECT_WRITES = Gauge("hnc_reconcilers_object_writes_total", "Writes and deletes of copies", ["GroupKind"])
OBJECT_OVERWRITES = Gauge("hnc_reconcilers_object_overwrites_total", "Users' objects replaced", ["GroupKind"])


def count_conditions(problems: Mapping[str, Sequence[Problem]]) -> None:
    counts = Counter(pair for own in problems.values() for pair in {(each.type, each.reason) for each in own})
    for pair in NAMESPACE_REASONS:
        _CONDITIONS.labels(*pair).set(counts[pair])
