"""What the doctor checks of hierarchical quotas."""

from collections import defaultdict
from collections.abc import Iterator

from cli.doctor.estate import Estate
from cli.doctor.facts import Finding, warning
from shared.api.names import quote, quote_all
from shared.api.quantity import show_all
from shared.api.resource import QUOTAS, RESOURCE_QUOTAS
from shared.forest.features.quotas.model import Quotas
from shared.forest.features.quotas.remains import remains_of
from shared.forest.features.quotas.restrictions import QuotaLimits
from shared.forest.records import Namespace
from shared.live.features.quotas.ledgers import ledger_name
from shared.preview.features.quotas.plan import quotas_of


def _quotas(estate: Estate) -> Quotas:
    if not estate.has_quotas:
        return Quotas(estate.forest, {}, {})
    estate.need(QUOTAS, RESOURCE_QUOTAS)
    return quotas_of(estate.snapshot, estate.forest)


def quota_limits(estate: Estate) -> QuotaLimits:
    quotas = _quotas(estate)
    return QuotaLimits(quotas.quotas, quotas.generated)


def needed_ledgers(estate: Estate) -> list[str]:
    quotas = _quotas(estate)
    return [ledger_name(name) for name in estate.living if name in quotas.quotas and quotas.top(name) == name]


def remaining_usage(namespace: Namespace) -> list[str]:
    remains = (pair for used in (remains_of(namespace) or {}).values() for pair in show_all(used).items())
    used = sorted({f"{resource}={amount}" for resource, amount in remains if amount != "0"})
    return [f"it still uses {quote_all(used)}"] if used else []


def held_quotas(estate: Estate) -> Iterator[Finding]:
    limited: dict[tuple[str, str], list[str]] = defaultdict(list)
    quotas = _quotas(estate)
    for name in estate.living:
        for quota in quotas.held(name):
            limits = quote_all([f"{resource}={amount}" for resource, amount in sorted(show_all(quota.hard).items())])
            limited[quota.namespace, limits].append(name)
    for (origin, limits), names in sorted(limited.items()):
        problem = f"a hierarchical quota of {quote(origin)} was deleted, and {limits} still limits {quote_all(names)}"
        advice = "restore the quota, with its namespace or CRD, or have an operator give them another parent"
        yield warning("QuotaHeld", problem, advice)


def uncovered_usage(estate: Estate) -> Iterator[Finding]:
    stored = _quotas(estate).generated
    if names := [name for name in estate.living if not all(each.is_covered for each in stored.get(name, {}).values())]:
        problem = f"{quote_all(names)} may not replace what they use of a hierarchical quota without the webhook"
        advice = "raise any limit that is exceeded, and finish any upgrade; the controller then grants allowances"
        yield warning("AllowanceMissing", problem, advice)
