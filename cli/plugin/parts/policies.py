"""The NamespacePolicies and the ClusterPolicy."""

from collections.abc import Iterable

from cli.plugin.parts.part import Part
from shared.api import keys
from shared.api.feature_list import ClusterPolicySpec, PolicySpec
from shared.api.policies import Fault
from shared.api.resource import CLUSTER_POLICIES, NAMESPACE_POLICIES, Json
from shared.forest.policy.tree_rules import read_rules


class _PolicyPart(Part):
    def faults(self, namespace: str, entry: Json) -> Iterable[Fault]:
        if faults := list(super().faults(namespace, entry)):
            return faults
        rules = read_rules({"metadata": {"namespace": namespace} if namespace else {}, "spec": entry})
        return [Fault(field.removeprefix("spec"), problem) for field, problem in (rules.faults if rules else ())]


POLICY_PART = _PolicyPart(
    "policy", NAMESPACE_POLICIES, PolicySpec, "The spec of its NamespacePolicy.", only_name=keys.POLICY_NAME
)
CLUSTER_POLICY_PART = _PolicyPart(
    "clusterPolicy", CLUSTER_POLICIES, ClusterPolicySpec, "The ClusterPolicy's spec.", keys.CLUSTER_POLICY_NAME
)
