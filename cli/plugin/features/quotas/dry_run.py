"""The quotas that a dry run's change would exceed."""

from collections.abc import Mapping

from cli.plugin.dry_run.check import Checked
from cli.plugin.objects.overview import list_if_allowed
from cli.plugin.render.grouping import grouped, section
from cli.plugin.runtime.session import for_each, if_allowed
from shared.api.names import quote, quote_all
from shared.api.quantity import show
from shared.api.resource import Json, Resource
from shared.kube.client import Client, Query
from shared.preview.effects import Effects
from shared.preview.features.quotas.budget import Budget, Holdings
from shared.preview.snapshot import Snapshot

_MOST_NAMESPACES = 16  # Beyond that, one list of the whole cluster costs less.


async def check_quotas(client: Client, snapshot: Snapshot, effects: Effects, hierarchical: bool) -> Checked:
    budget = Budget(snapshot, effects, hierarchical=hierarchical)
    kinds = {key: served.resource for key in budget.uncounted() if (served := snapshot.catalogue.find(*key[1:]))}
    holdings = await _read_holdings(client, kinds)
    lines, exceeded = [], []
    for each in budget.excesses(holdings):
        used, hard = show(each.used, each.resource), show(each.hard, each.resource)
        quota = f"{each.kind.kind} {quote(f'{each.namespace}/{each.name}')}"
        lines.append(f"{quota}: {each.resource} would need {used} of {hard}")
        exceeded.append(each._asdict() | {"kind": each.kind.kind, "hard": hard, "used": used})
    scoped = [
        f"what {quote_all(names)} would use of the scoped quota {quote(f'{quota.namespace}/{quota.name}')}"
        for quota, names in budget.joining
        if quota.scope and names
    ]
    unread = [(kind.name, key[0]) for key, kind in kinds.items() if key not in holdings]
    return Checked(section("Exceeded quotas", lines), {"exceeded": exceeded}, unread, scoped)


async def _read_holdings(client: Client, kinds: Mapping[tuple[str, str, str], Resource]) -> Holdings:
    holdings: dict[tuple[str, str, str], list[Json]] = {}
    for kind, wanted in grouped((kind, key) for key, kind in kinds.items()).items():
        if len(wanted) > _MOST_NAMESPACES and (everything := await list_if_allowed(client, kind)) is not None:
            held = grouped((item["metadata"].get("namespace"), item) for item in everything)
            holdings |= {key: held.get(key[0], []) for key in wanted}
    rest = [key for key in kinds if key not in holdings]
    lists = await for_each(lambda key: if_allowed(client.find_all(kinds[key], Query(key[0]))), rest)
    return holdings | {key: items for key, (items, _) in zip(rest, lists, strict=True) if items is not None}
