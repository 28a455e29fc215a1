"""The checks of a file that need the cluster. They all come before the first write."""

from collections.abc import Iterator, Sequence

import click

from cli.plugin.features.organisation.cluster import Cluster
from cli.plugin.features.organisation.file import File, names_in
from cli.plugin.features.organisation.limits import beyond_limits
from cli.plugin.features.organisation.model import Address
from cli.plugin.features.organisation.plan import Step, Verb
from cli.plugin.features.organisation.steps import Taker, is_denial
from cli.plugin.features.organisation.syntax import Mistake
from cli.plugin.objects.overview import list_if_allowed
from cli.plugin.parts.feature_list import SETTINGS
from cli.plugin.parts.part import suggestion
from cli.plugin.render.grouping import grouped
from cli.plugin.runtime.session import attempting, for_each
from shared.api import keys
from shared.api.names import quote
from shared.api.resource import ANCHORS, HIERARCHIES, NAMESPACES, ROLE_BINDINGS, Json, Resource
from shared.forest.metadata.wanted import flaws
from shared.forest.records import Declared, Namespace
from shared.forest.scope import Scope
from shared.kube.client import Client
from shared.kube.errors import ApiError


def misfits(file: File, cluster: Cluster, steps: Sequence[Step], scope: Scope | None) -> Iterator[Mistake]:
    """Only what would be written is judged, so that whatever `export` finds can be applied."""
    snapshot, present = cluster.snapshot, cluster.organisation
    for step in steps:
        name = step.namespace
        if step.verb is Verb.DELETE:
            continue
        if address := step.address:
            kind = address.part.resource
            stored = snapshot.get(kind, address.name, name)
            if stored and (keeper := address.part.keeper(stored)):
                yield file.mistake(address, f"{address} is not the file's to write, since {keeper}")
            elif (not name or name in present.nodes) and not snapshot.knows(kind, [name]):
                yield file.mistake(address, f"cannot compare {address}: you may not list {kind.name} there")
            elif kind == ROLE_BINDINGS:
                yield from _shadowing(file, address)
        else:
            yield from _namespace_misfits(file, cluster, step, scope)


def _shadowing(file: File, address: Address) -> Iterator[Mistake]:
    """Admission would say so too, but only once one of the two had been written."""
    lower = (address._replace(namespace=name) for name in file.subtrees([address.namespace]))
    for own in filter(file.objects.__contains__, lower):
        for source in (own._replace(namespace=name) for name in file.lineage(own.namespace)[1:]):
            if source in file.objects and "propagate" not in file.objects[source]:
                yield file.mistake(own, f"{own} has the name of the one that {quote(source.namespace)} hands down")


def _namespace_misfits(file: File, cluster: Cluster, step: Step, scope: Scope | None) -> Iterator[Mistake]:
    node, present, metadata = file.nodes[name := step.namespace], cluster.organisation, cluster.metadata(step.namespace)
    if scope and not scope.manages(name):
        yield file.mistake(name, f"{quote(name)} is not managed, since {scope.why_unmanaged(name)}")
    elif "deletionTimestamp" in metadata:
        yield file.mistake(name, f"{quote(name)} is being deleted; wait until it has gone")
    elif cluster.is_set_aside(name) and (node.is_full or node.parent != _owner(metadata)):
        advice = f"restore it as a subnamespace of {quote(_owner(metadata))} first, and then move it"
        yield file.mistake(name, f"{quote(name)} has been deleted, and is set aside; {advice}")
    elif not (node.is_full or node.has_anchor) and step.verb is not Verb.CHANGE:
        why = f"it must be a subnamespace of {quote(node.parent)} already, and one that you may read"
        yield file.mistake(name, f"{quote(name)} has `anchor: false`, so {why}", ".anchor")
    elif metadata and not cluster.snapshot.knows(HIERARCHIES, [name]):
        yield file.mistake(name, f"cannot compare {quote(name)}: you may not read {HIERARCHIES.name} there")
    elif node.has_anchor and node.parent in present.nodes and not cluster.snapshot.knows(ANCHORS, [node.parent]):
        yield file.mistake(name, f"cannot compare {quote(name)}: you may not list {ANCHORS.name} in its parent")
    if node.parent and node.parent not in file.nodes and step.verb is not Verb.CHANGE:
        if inside := next((each for each in present.lineage(node.parent) if each in file.nodes), None):
            why = f"lies below {quote(inside)}, so the file must describe it"
            yield file.mistake(name, f"the parent {quote(node.parent)} {why}", ".parent")
        elif node.parent not in present.nodes and cluster.snapshot.knows(NAMESPACES, [node.parent]):
            near = suggestion(node.parent, present.nodes)
            yield file.mistake(name, f"the parent {quote(node.parent)} does not exist{near}", ".parent")
    if scope:
        for field, key, problem in flaws(scope, Declared(tuple(node.labels.items()), tuple(node.annotations.items()))):
            used = {each for other in present.nodes.values() for each in getattr(other, field)} - {key}
            yield file.mistake(name, f"{quote(key)} {problem}{suggestion(key, used)}", f".{field}.{key}")
        for key in filter(scope.manages_label, node.own_labels):
            yield file.mistake(name, f"{quote(key)} is a managed label, so put it in labels", f".ownLabels.{key}")


def _owner(metadata: Json) -> str:
    return Namespace.read({"metadata": metadata}).owner


async def dangling(client: Client, file: File, steps: Sequence[Step]) -> list[Mistake]:
    """Find the references to a ClusterRole or the like that does not exist, which the API server would accept."""
    references: list[tuple[Resource, tuple[str, str | Address, str]]] = []
    for step in (each for each in steps if each.verb is not Verb.DELETE):
        if address := step.address:
            references += [(kind, (name, address, "")) for kind, name in address.part.references(file.objects[address])]
        for setting in () if address else SETTINGS:
            names = names_in(file.nodes[step.namespace].settings.get(setting.key, ""))
            references += [
                (kind, (name, step.namespace, f".{setting.key}")) for name in names if (kind := setting.names)
            ]
    mistakes = []
    for kind, wanted in grouped(references).items():
        with attempting(f"list {kind.name}"):
            if (items := await list_if_allowed(client, kind, metadata_only=True)) is None:
                continue
        known = {item["metadata"]["name"] for item in items} | {a.name for a in file.objects if a.part.resource == kind}
        for name, subject, within in (each for each in wanted if each[0] not in known):
            problem = f"there is no {kind.kind} {quote(name)}{suggestion(name, sorted(known))}"
            mistakes.append(file.mistake(subject, problem, within))
    return mistakes


async def refusals(taker: Taker, steps: Sequence[Step], tried: Sequence[Step]) -> dict[Step, click.ClickException]:
    """Send dry runs of the `tried` steps, and give the refusals that are foreseen or that no step could lift."""
    clearing = [step for step in steps if _may_clear_the_way(step, taker.cluster)]

    async def refusal(step: Step) -> click.ClickException | None:
        try:
            await taker.rehearse(step)
        except click.ClickException as error:
            if not isinstance(cause := error.__cause__, ApiError):
                return error
            if cause.has_cause(keys.CAUSE_HAS_CHILDREN) or (
                is_denial(error) and _may_lift(taker, clearing, step, cause)
            ):
                return None
            return error
        return None

    answers = {step: error for step, error in zip(tried, await for_each(refusal, tried, 8), strict=True) if error}
    foreseen = beyond_limits(taker.file, taker.cluster, steps)
    return answers | {step: click.ClickException(f"cannot create {step.subject}: {why}") for step, why in foreseen}


def _may_clear_the_way(step: Step, cluster: Cluster) -> bool:
    if step.address:
        exists = not step.namespace or step.namespace in cluster.organisation.nodes
        return step.verb is Verb.DELETE or (exists and not step.address.part.grants)
    return step.verb is not Verb.CREATE


def _may_lift(taker: Taker, clearing: Sequence[Step], step: Step, denial: ApiError) -> bool:
    """Admission judges a dry run by the cluster as it is, which steps in the same trees are about to change."""
    if denial.code == 422 or (denial.code == 409 and step.verb is Verb.CREATE and not step.address):
        return False
    present = taker.cluster.organisation

    def ancestry(each: Step) -> set[str]:
        return {above for name in taker.file.lineage(each.namespace) for above in present.lineage(name)}

    own = ancestry(step)
    for other in clearing:
        if other == step or other.rank[0] > step.rank[0]:
            continue
        if not other.namespace or not step.namespace or other.namespace in own:
            return True
        if other.verb in (Verb.MOVE, Verb.DELETE) and own & ancestry(other):
            return True
    return False
