"""`hrq --inherited`: reads the quotas of a namespace and its ancestors, as far as the caller's rights go."""

from cli.plugin.explain.subject import Part, Subject
from cli.plugin.features.quotas.binding import binding_document, describe_allowances, describe_binding
from cli.plugin.objects.overview import list_if_allowed
from cli.plugin.render.grouping import section
from cli.plugin.runtime.output import report
from cli.plugin.runtime.session import Session, attempting
from shared.api.keys import HIERARCHY_NAME
from shared.api.names import is_dns_label, quote
from shared.api.resource import HIERARCHIES, NAMESPACES, QUOTAS, RESOURCE_QUOTAS
from shared.forest.features.quotas.model import Quota
from shared.forest.records import Namespace
from shared.kube.client import Client
from shared.kube.errors import ApiError


async def show(session: Session, output: str) -> None:
    client, name = session
    with attempting(f"read namespace {quote(name)}"):
        levels = await _last_known_lineage(
            client, Namespace.read(await client.get(NAMESPACES, name, metadata_only=True))
        )
    with attempting(f"list the quotas that bind {quote(name)}"):
        lines, document = await _read(client, levels)
    if allowances := describe_allowances(document["allowances"]):
        lines = [*lines, "", *allowances]
    report(output, document, lines)


async def explain_quotas(subject: Subject) -> Part:
    try:
        lines, document = await _read(subject.client, subject.lineage)
    except ApiError as error:
        if error.code != 404:  # The quotas' CRD is optional.
            raise
        return Part([], {})
    return Part(section("Quotas", list(filter(None, lines))), {"quotas": document})


async def _read(client: Client, lineage: list[str]) -> Part:
    held = {level: await list_if_allowed(client, QUOTAS, level) for level in reversed(lineage)}
    resource_quotas = await list_if_allowed(client, RESOURCE_QUOTAS, lineage[0])
    quotas = [Quota.read(item) for items in held.values() for item in items or ()]
    facts = lineage[0], quotas, [level for level, items in held.items() if items is None], resource_quotas
    return Part(describe_binding(*facts), binding_document(*facts))


async def _last_known_lineage(client: Client, namespace: Namespace) -> list[str]:
    """Name a namespace and then its ancestors. Where the caller's rights end, the tree labels supply the rest."""
    names = [namespace.name]
    try:
        while is_dns_label(parent := await _parent(client, namespace)) and parent not in names:
            if not (found := await client.find(NAMESPACES, parent, metadata_only=True)):
                break
            namespace = Namespace.read(found)
            names.append(parent)
    except ApiError as error:
        if error.code != 403:
            raise
        depths = namespace.labelled_ancestors
        nearest_first = sorted(depths, key=lambda name: (len(depths[name]), depths[name]))
        names += [name for name in nearest_first if is_dns_label(name) and name not in names]
    return names


async def _parent(client: Client, namespace: Namespace) -> str:
    if namespace.manager or namespace.owner:
        return namespace.owner  # What lies above an external namespace is another system's, and holds no quotas.
    hierarchy = await client.find(HIERARCHIES, HIERARCHY_NAME, namespace.name)
    return (hierarchy.get("spec") or {}).get("parent", "") if hierarchy else namespace.labelled_parent
