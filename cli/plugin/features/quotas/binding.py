"""The text of `hrq --inherited`: every limit that binds a namespace, as far as the caller can see."""

from collections.abc import Sequence

from cli.plugin.features.quotas.limits import UNKNOWN, Limit, caveats, limits_of, scope_text
from cli.plugin.render.layout import table
from shared.api import keys
from shared.api.quantity import show, show_all
from shared.api.resource import Json
from shared.forest.features.quotas.model import Generated, Quota

_HEADER = ("QUOTA", "NAMESPACE", "SCOPE", "RESOURCE", "USED", "HARD", "LEFT", "TIGHTEST")
_SYNONYMS = {resource: f"requests.{resource}" for resource in ("cpu", "memory", "ephemeral-storage")}


def describe_binding(
    namespace: str, quotas: Sequence[Quota], hidden: Sequence[str], resource_quotas: Sequence[Json] | None
) -> list[str]:
    """`quotas` run from the root down, less those in the `hidden` namespaces. `resource_quotas` is None if hidden."""
    limits = _limits(quotas, resource_quotas)
    notes = caveats(quotas)
    if hidden and (limits or resource_quotas is None):
        notes.append(f"You may not read the quotas of: {', '.join(hidden)}. They may leave less than is shown here.")
        if resource_quotas is None:
            notes.append(f"Nor may you read the ResourceQuotas of {namespace}, which hold the smallest limits.")
    if any(limit.partial for limit in limits):
        notes.append(f"In rows with >=, HARD is the lowest limit that applies, and USED counts only {namespace}.")
    if not limits:
        lines = [f"No {'visible ' if resource_quotas is None and hidden else ''}quota limits namespace {namespace}"]
    else:
        lines = table([_HEADER, *([*_cells(limit), "*" if _is_tightest(limit, limits) else ""] for limit in limits)], 3)
    return [*lines, "", *notes] if notes else lines


def _allowances(resource_quotas: Sequence[Json] | None) -> list[Json]:
    generated = filter(None, map(Generated.read, resource_quotas or ()))
    return [{"scope": scope_text(each.scope), "allowed": show_all(each.allowance)} for each in generated]


def describe_allowances(allowances: Sequence[Json]) -> list[str]:
    lines = []
    for each in allowances:
        listed = ", ".join(f"{resource}: {amount}" for resource, amount in each["allowed"].items())
        scope = f" in scope {each['scope']}" if each["scope"] else ""
        lines.append(f"Allowed even while Hedgerow is down{scope}: {listed or 'nothing'}")
    return lines


def binding_document(
    namespace: str, quotas: Sequence[Quota], hidden: Sequence[str], resource_quotas: Sequence[Json] | None
) -> Json:
    limits = _limits(quotas, resource_quotas)
    rows = [limit.document() | {"tightest": _is_tightest(limit, limits)} for limit in limits]
    document = {"namespace": namespace, "limits": rows, "hidden": hidden, "notes": caveats(quotas)}
    return document | {"allowances": _allowances(resource_quotas)}


def _limits(quotas: Sequence[Quota], resource_quotas: Sequence[Json] | None) -> list[Limit]:
    inferred = [limit for item in resource_quotas or () for limit in _unexplained(item, quotas)]
    return [*inferred, *(limit for quota in quotas for limit in limits_of(quota))]


def _unexplained(item: Json, quotas: Sequence[Quota]) -> list[Limit]:
    """Give the limits in a generated ResourceQuota that must come from a quota which was not read."""
    if not (generated := Generated.read(item)):
        return []
    labels = item["metadata"]["labels"]
    name, holder = labels.get(keys.QUOTA_NAME, UNKNOWN), labels.get(keys.QUOTA_NAMESPACE, UNKNOWN)
    behind = [quota.hard for quota in quotas if quota.generated_name == item["metadata"]["name"]]
    return [
        Limit(name, holder, scope_text(generated.scope), resource, hard, generated.used.get(resource, 0), partial=True)
        for resource, hard in sorted(generated.hard.items())
        if not any(resource in seen and seen[resource] <= hard for seen in behind)
    ]


def _is_tightest(limit: Limit, limits: Sequence[Limit]) -> bool:
    """Say whether it has the least room of the limits that apply to the same objects."""
    rivals = (
        other.left
        for other in limits
        if other.scope in ("", limit.scope)
        and _SYNONYMS.get(other.resource, other.resource) == _SYNONYMS.get(limit.resource, limit.resource)
    )
    return limit.left is not None and all(left is None or limit.left <= left for left in rivals)


def _cells(limit: Limit) -> list[str]:
    used = left = UNKNOWN
    if limit.used is not None:
        room = limit.hard - limit.used
        used, left = show(limit.used, limit.resource), show(max(room, 0), limit.resource)
        if limit.partial:
            used, left = f">={used}", f"<={left}" if room > 0 else left
        elif room < 0:
            left = f"0 (over by {show(-room, limit.resource)})"
    hard = show(limit.hard, limit.resource)
    return [limit.quota, limit.namespace, limit.scope or "<none>", limit.resource, used, hard, left]
