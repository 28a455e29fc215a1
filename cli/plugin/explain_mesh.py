"""The mesh's part of `explain`."""

from shared.api import istio
from shared.api.names import quote
from shared.api.policies import Mesh, MeshMode
from shared.forest.mesh import inherit_mesh, istio_of, scope_of
from shared.forest.policies import OVERRIDDEN, READY, Level, Policies, describe_origin
from shared.forest.sidecars import ISTIO_MISSING
from shared.forest.tree import Forest


def explain_mesh(policies: Policies, forest: Forest, name: str) -> list[str]:
    """Give nothing where no valid section applies, which is told as for any other policy."""
    winner, above, overridden = inherit_mesh(policies, forest, forest.lineage(name).names)
    if name == istio_of(policies).root_namespace:
        return ["Mesh: Disabled, since this is Istio's root namespace"]
    if not winner or not winner.settings or not (scope := scope_of(policies, forest, name)):
        return []

    def source(level: Level[Mesh]) -> str:
        is_stated = level.origin in policies and Mesh in policies[level.origin].levels
        return describe_origin(level.origin) if is_stated else f"the label {istio.FENCE_LABEL} on {quote(level.origin)}"

    details = []
    if scope.mode in (MeshMode.STATIC, MeshMode.LEARN):
        details += [
            f"reach: {scope.reach}",
            f"extraHosts: {', '.join(sorted(scope.extra_hosts)) or 'none'}",
            f"outboundTrafficPolicy: {scope.settings.outbound_traffic_policy or 'as the mesh has it'}",
        ]
    if scope.mode.records:
        details.append(f"learnWithin: {scope.settings.learn_within}")
    details.append(f"From: {source(winner)}{', locked' if winner.locked else ''}")
    details += [f"Replaces: {source(level)}" for level in above]
    details += [f"Overrides: {source(level)}" for level in overridden]
    stated = policies.get(winner.origin)
    for each in stated.status.get("conditions", ()) if stated else ():
        if each["type"] in (OVERRIDDEN, ISTIO_MISSING):
            details.append(f"{each['type']}: {each['message']}")
        else:
            own = (line for line in each["message"].split(". ") if line.startswith(f"In {quote(name)}"))
            details += [f"{each['type']}: {line}" for line in own if each["type"] != READY]
    return [f"Mesh: {scope.mode}", *(f"  {line}" for line in details)]
