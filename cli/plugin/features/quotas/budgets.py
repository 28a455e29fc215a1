"""The part of `report` about quotas: each namespace's limits, and what it uses."""

import asyncio

from cli.plugin.audit.survey import Survey
from cli.plugin.features.quotas.limits import Limit, caveats, limits_of, scope_text
from shared.api import keys
from shared.api.quantity import amounts, show, show_all
from shared.api.resource import QUOTAS, RESOURCE_QUOTAS, Json
from shared.forest.features.quotas.model import Quota


async def report_budgets(survey: Survey) -> None:
    hierarchical, ordinary = await asyncio.gather(survey.read(QUOTAS), survey.read(RESOURCE_QUOTAS))
    for name, entry in survey.entries.items():
        if name not in hierarchical and name not in ordinary:
            continue
        quotas = [Quota.read(item) for item in hierarchical.get(name, ())]
        entry.budgets = [_budget(limit, "subtree") for quota in quotas for limit in limits_of(quota)]
        for caveat in caveats(quotas):
            entry.add_problem("Quota", "NotInForce", caveat)
        for item in ordinary.get(name, ()):
            metadata, spec, used = item["metadata"], item["spec"], amounts((item.get("status") or {}).get("used"))
            if metadata["name"] == keys.SINGLETON_QUOTA:
                entry.uses = show_all({resource: amount for resource, amount in used.items() if amount})
            elif keys.GENERATED_QUOTA not in (metadata.get("labels") or ()):
                scope = ", ".join(filter(None, [*spec.get("scopes", ()), scope_text(spec.get("scopeSelector"))]))
                entry.budgets += [
                    _budget(Limit(metadata["name"], name, scope, resource, hard, used.get(resource)), "namespace")
                    for resource, hard in sorted(amounts(spec.get("hard")).items())
                ]


def _budget(limit: Limit, covers: str) -> Json:
    """`percent` is rounded so that it is 100 only if nothing is left, and more only if the limit is exceeded."""
    quota, _, scope, resource, hard, used, _ = limit
    percent = None
    if used is not None and hard:
        percent = max(101, used * 100 // hard) if used > hard else used * 100 // hard
    elif used is not None:
        percent = 101 if used else 0
    figures = {"used": None if used is None else show(used, resource), "hard": show(hard, resource), "percent": percent}
    return {"quota": quota, "covers": covers, "scope": scope, "resource": resource, **figures}
