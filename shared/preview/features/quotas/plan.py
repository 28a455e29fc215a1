"""The ResourceQuotas and the status that the controller would write for hierarchical quotas."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from shared.api import keys
from shared.api.names import quote_all
from shared.api.quantity import show_all
from shared.api.resource import QUOTAS, RESOURCE_QUOTAS, Json
from shared.forest.features.quotas.model import Generated, Quota, Quotas
from shared.forest.tree import Forest
from shared.preview.changes import Change, Verb
from shared.preview.feature import Feature, Planned
from shared.preview.snapshot import Place, Snapshot


def quotas_of(snapshot: Snapshot, forest: Forest) -> Quotas:
    quotas: dict[str, dict[str, Quota]] = defaultdict(dict)
    generated: dict[str, dict[str, Generated]] = defaultdict(dict)
    for quota in map(Quota.read, snapshot.items(QUOTAS)):
        quotas[quota.namespace][quota.name] = quota
    for (namespace, name), item in snapshot.objects.get(RESOURCE_QUOTAS.name, {}).items():
        if record := Generated.read(item):
            generated[namespace][name] = record
    return Quotas(forest, quotas, generated)


def _plan(planned: Planned) -> Iterator[Change]:
    snapshot, forest, names, has_quotas = planned
    if not has_quotas:
        return
    model = quotas_of(snapshot, forest)
    for namespace in names:
        if not snapshot.knows(QUOTAS, forest.last_known_lineage(namespace)) or forest.namespaces[namespace].terminating:
            continue
        if snapshot.knows(RESOURCE_QUOTAS, [namespace]):
            yield from _generated(snapshot, model, namespace)
        members = model.members(namespace) if namespace in model.quotas else []
        if snapshot.knows(RESOURCE_QUOTAS, members) and all(map(snapshot.knows_children, members)):
            for name, quota in sorted(model.quotas.get(namespace, {}).items()):
                if model.status(quota) != (quota.status or {}):
                    yield Change(Verb.UPDATE, QUOTAS, namespace, name, "status", bookkeeping=True)


def _generated(snapshot: Snapshot, model: Quotas, namespace: str) -> Iterator[Change]:
    for name, wanted in model.plan(namespace).write.items():
        verb = Verb.UPDATE if snapshot.get(RESOURCE_QUOTAS, name, namespace) else Verb.CREATE
        limits = [f"{resource}={amount}" for resource, amount in show_all(wanted.hard).items()]
        yield Change(verb, RESOURCE_QUOTAS, namespace, name, f"limit to {quote_all(limits)}")
    for name in sorted(model.generated.get(namespace, {}).keys() - model.wanted(namespace).keys()):
        yield Change(Verb.DELETE, RESOURCE_QUOTAS, namespace, name, "no hierarchical quota needs it")


def _infer(snapshot: Snapshot, hidden: set[str], lineages: Mapping[str, list[str]]) -> dict[Place, Json]:
    """The ResourceQuotas just below a hidden namespace hold its limits, or tighter ones."""
    quotas = {}
    for (namespace, name), item in snapshot.objects.get(RESOURCE_QUOTAS.name, {}).items():
        labels, parent = item["metadata"].get("labels") or {}, [*lineages.get(namespace, [""]), ""][1]
        home, own = labels.get(keys.QUOTA_NAMESPACE, parent), labels.get(keys.QUOTA_NAME, name)
        if keys.GENERATED_QUOTA in labels and parent in hidden and home in hidden:
            quotas[home, own] = {"metadata": {"namespace": home, "name": own}, "spec": item["spec"]}
    return quotas


QUOTA_PREVIEW = Feature(_plan, reads=(QUOTAS, RESOURCE_QUOTAS), infers=((QUOTAS, _infer),))
