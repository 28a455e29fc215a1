"""`who-can`: the subjects that have a right in a namespace, and those that could grant it to themselves."""

from collections.abc import Sequence

from cli.plugin.features.access import reading, wording
from cli.plugin.features.access.questions import check_known, read_right
from cli.plugin.render.grouping import some
from cli.plugin.render.layout import table
from cli.plugin.runtime.output import report
from cli.plugin.runtime.session import Session, attempting, for_each, if_allowed
from shared.api import keys
from shared.api.names import quote
from shared.api.resource import HIERARCHIES, NAMESPACES, RBAC_GROUP, ROLE_BINDINGS
from shared.forest.features.access.bindings import CLUSTER, Binding, Holding
from shared.forest.features.access.escalation import Escalation, escalations
from shared.forest.features.access.rules import Right
from shared.forest.records import Namespace
from shared.kube.client import Client
from shared.kube.discovery import Discovery

# What is worth knowing of a role that cannot be read, to tell who could hand out a right.
_GRANTING = [
    Right(verb, RBAC_GROUP, resource)
    for verb, resource in (
        ("create", "rolebindings"),
        ("create", "roles"),
        ("bind", "clusterroles"),
        ("escalate", "roles"),
    )
] + [Right("update", HIERARCHIES.group, HIERARCHIES.plural)]


async def show(
    session: Session, verb: str, typed: str, subresource: str | None, output: str, *, everywhere: bool
) -> None:
    client = session.client
    with attempting("read the cluster's kinds"):
        catalogue = await Discovery(client).read()
    right, namespace = read_right(catalogue, verb, typed, subresource, CLUSTER if everywhere else session.namespace)
    lineage, movable = await _place(client, namespace) if namespace else ([], False)
    view = await reading.read(client, lineage or ([namespace] if namespace else []))
    check_known(right, catalogue, view.rbac)
    unseen = view.unseen()
    if lineage is None:
        unseen.append(f"You may not read namespace {quote(namespace)}, so its ancestors are unknown")
    doubtful = await reading.review_hidden_roles(client, view, [right, *_GRANTING])
    holdings = view.rbac.who_can(right, namespace)
    confirmed, unknown = await _confirm(
        client, [each for each in doubtful if each.namespace in (CLUSTER, namespace)], right
    )
    unseen += [
        f"Whether {role[0]} {quote(role[1])} gives this right is unknown"
        for role in sorted({each.role for each in unknown})
    ]
    holdings = sorted(holdings + confirmed, key=lambda each: _distance(each.binding, lineage or ()))
    listed = {each.holder for each in confirmed}
    ways = [
        each
        for each in escalations(view.rbac, right, [namespace] if lineage is None else lineage, movable=movable)
        if each.holder not in listed
    ]
    notes = await reading.own_standing(client, right, namespace) if namespace in view.refused[ROLE_BINDINGS] else []
    document = {
        "right": right._asdict(),
        "namespace": namespace,
        "subjects": [
            {
                "subject": wording.subject_document(each.holder),
                **wording.binding_document(each.binding),
                "onlyNames": each.only_names,
            }
            for each in holdings
        ],
        "couldGrantThemselves": [
            {"subject": wording.subject_document(each.holder), "where": each.place._asdict(), "how": each.how}
            for each in ways
        ],
        "unseen": unseen,
        "notes": [*notes, wording.CAVEAT],
    }
    report(output, document, [*_lines(right, namespace, holdings, ways), *wording.closing(unseen), *notes])


async def _place(client: Client, name: str) -> tuple[list[str] | None, bool]:
    """Name the namespaces whose objects can reach this one, from the root down to itself, and say if it can move."""
    with attempting(f"read namespace {quote(name)}"):
        item, _ = await if_allowed(client.get(NAMESPACES, name, metadata_only=True))
    if not item:
        return None, False
    namespace = Namespace.read(item)
    # The tree labels end at a halt, as new copies do. Those that an external manager adds name no source of copies.
    labelled = {} if namespace.manager else namespace.labelled_ancestors
    recorded = [each.name for each in namespace.ancestry or ()]
    by_depth = sorted(labelled, key=lambda each: (len(labelled[each]), labelled[each]), reverse=True)
    movable = keys.INCLUDED in (item["metadata"].get("labels") or ()) and not namespace.manager
    return [*(each for each in recorded or by_depth if each in labelled), name], movable


async def _confirm(client: Client, bindings: Sequence[Binding], right: Right) -> tuple[list[Holding], list[Binding]]:
    """Where a role stays in doubt, still list those of its subjects whom the API server allows."""
    holdings = [Holding(holder, each) for each in bindings if each.namespace for holder in sorted(each.holders)]
    with attempting("ask for an access review"):
        verdicts = await for_each(
            lambda each: reading.ask(client, each.holder, right, each.binding.namespace), holdings
        )
    allowed = [each for each, status in zip(holdings, verdicts, strict=True) if status and status.get("allowed")]
    return allowed, [each for each in bindings if each.holders]


def _distance(binding: Binding, lineage: Sequence[str]) -> tuple[int, str]:
    """Put the namespace's own bindings first, then its ancestors', the policies' and the cluster's."""
    origin = binding.origin
    if origin.kind == "ancestor":
        return len(lineage) - 1 - lineage.index(origin.name) if origin.name in lineage else len(lineage), binding.name
    return 0 if origin.kind == "here" else len(lineage) + (1 if binding.namespace else 2), binding.name


def _lines(right: Right, namespace: str, holdings: Sequence[Holding], ways: Sequence[Escalation]) -> list[str]:
    what = f"{right} named {quote(right.name)}" if right.name else str(right)
    is_limited = any(each.only_names for each in holdings)
    rows = [["SUBJECT", "ROLE", "BINDING", "FROM", "ONLY" if is_limited else ""]]
    for holder, binding, names in holdings:
        rows.append([wording.subject_text(holder), *wording.binding_cells(binding), some(names, quoted=False)])
    lines = [f"Who can {what} {f'in {quote(namespace)}' if namespace else 'across the cluster'}:", *table(rows, gap=2)]
    if ways:
        rows = [[wording.subject_text(each.holder), str(each.place), each.how] for each in ways]
        lines += ["", "Who could grant themselves that right:", *table([["SUBJECT", "WHERE", "HOW"], *rows], gap=2)]
    return lines
