"""Baseline bindings in `explain`, and in the organisation's file."""

from collections.abc import Iterable

from cli.plugin.explain.subject import Part, Subject
from cli.plugin.parts import part
from cli.plugin.runtime.session import if_allowed
from shared.api.features.baselines import BASELINES, BaselineSpec
from shared.api.resource import CLUSTER_ROLES, Json, Resource
from shared.forest.features.baselines.coverage import Action, Baseline, Binding, coverage, grant_of, plan_binding
from shared.forest.tree import Forest
from shared.live.policies import read_claimants_of


async def explain_baselines(subject: Subject) -> Part:
    baselines, _ = await if_allowed(read_claimants_of(subject.client, Baseline))
    held = subject.bindings
    bindings = None if held is None else {item["metadata"]["name"]: Binding.read(item) for item in held}
    if baselines is not None:
        ordered = sorted(baselines, key=lambda baseline: baseline.name)
        entries = {each.name: _explain_baseline(each, subject.forest, subject.name, bindings) for each in ordered}
    elif bindings is not None:
        entries = {name: f"{binding.grant}; in place" for name, binding in sorted(bindings.items()) if binding.owner}
    else:
        unknown = "Baseline bindings: unknown, since you may list neither them nor this namespace's RoleBindings"
        return Part([unknown], {"baselines": None})
    lines = [f"- {baseline}: {state}" for baseline, state in entries.items()]
    return Part(["Baseline bindings:", *lines] if lines else ["No baseline bindings"], {"baselines": entries})


def _explain_baseline(baseline: Baseline, forest: Forest, name: str, bindings: dict[str, Binding] | None) -> str:
    if not baseline.spec:
        return "invalid, so nothing changes"
    if baseline.terminating:
        return "being deleted"
    covered, reason = coverage(baseline.spec, forest, name)
    if not covered:
        return f"{'frozen' if covered is None else 'not in scope'}, since {reason}"
    scope = f"{grant_of(baseline.spec)}, since {reason}"
    if bindings is None:
        return scope
    found = bindings.get(baseline.name)
    action = plan_binding(baseline, forest, name, found)
    if found and action is Action.CONFLICT:
        return f"{scope}; in conflict with a RoleBinding that binds {found.grant}"
    return f"{scope}; {'not in place yet' if action else 'in place'}"


class _BaselinePart(part.Part):
    def references(self, entry: Json) -> Iterable[tuple[Resource, str]]:
        return [(CLUSTER_ROLES, entry["clusterRole"])]


BASELINE_PART = _BaselinePart("baselines", BASELINES, BaselineSpec, "BaselineBindings' specs, by name.", grants=True)
