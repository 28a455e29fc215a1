"""What would follow from a plan: the cluster as its steps would leave it, put before the dry runs' forecast."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from cli.plugin.dry_run.report import Forecast, Proposal, configured_kinds, forecast
from cli.plugin.features.organisation.cluster import Cluster
from cli.plugin.features.organisation.file import File
from cli.plugin.features.organisation.model import Node
from cli.plugin.features.organisation.plan import Step, Verb
from cli.plugin.features.organisation.writes import Write, node_writes, object_write, with_metadata
from shared.api import keys
from shared.api.resource import ANCHORS, CLUSTER_POLICIES, NAMESPACE_POLICIES, NAMESPACES, Json, Resource
from shared.forest.hierarchy.transfers import Transfer, annotation_patch
from shared.forest.policy.lifecycle import undo_for
from shared.forest.records import Namespace
from shared.forest.scope import Scope
from shared.kube.client import Client
from shared.kube.discovery import Discovery
from shared.preview.disclosure import Disclosure
from shared.preview.effects import without_namespaces
from shared.preview.feature_list import FEATURES
from shared.preview.planning import patched
from shared.preview.reading import read_contents
from shared.preview.snapshot import PROPOSED, Snapshot

# Up to this many namespaces are read one by one. More take one list of the cluster for each kind.
_FEW_NAMESPACES = 24


async def consequences(
    client: Client, file: File, cluster: Cluster, steps: Sequence[Step], told: Disclosure | None
) -> Forecast:
    """Only the subtrees that a step is about are planned, so the work follows the size of the change."""
    present = cluster.organisation
    tops = {step.namespace for step in steps}
    for address in filter(None, (step.address for step in steps)):
        tops.update(*(address.part.reach(side.objects.get(address, {})) for side in (present, file)))
    affected = {*present.nodes, *file.nodes}
    if "" not in tops:
        affected &= {*present.subtrees(tops), *file.subtrees(tops)}
    ends = {above for name in affected for above in file.lineage(name)}
    involved = {above for name in ends for above in present.lineage(name)}
    involved.update(*(Namespace.read({"metadata": cluster.metadata(name)}).labelled_ancestors for name in file.tops))
    new = {step.namespace for step in steps if step.verb is Verb.CREATE and not cluster.metadata(step.namespace)} - {""}
    places = sorted(involved - new) or [min(new, default="")]  # A kind that is never asked for counts as unknown.
    is_wide = cluster.snapshot.scope is None and len(places) > _FEW_NAMESPACES
    kinds = await configured_kinds(client, told)
    if wide := [step for step in steps if not step.namespace]:  # A new profile may make kinds that no other does.
        proposed = replace(after(cluster.snapshot, file, cluster, wide), catalogue=await Discovery(client).read())
        kinds += [kind for each in FEATURES for kind in each.reads_for(proposed)]
    read = await read_contents(client, cluster.snapshot, [""] if is_wide else places, kinds, cluster.subtrees)
    # A tenant is refused whatever it asks of a namespace that does not exist.
    unread = {key: why for key, why in read.unread.items() if key[1] in ("", *involved) and key[1] not in new}
    snapshot = replace(within(read, involved), unread=unread, scope=frozenset(affected))
    proposal = Proposal(lambda now: after(now, file, cluster, steps), "", "", writes_objects=True)
    return await forecast(client, snapshot, told, proposal)


def within(snapshot: Snapshot, names: Collection[str]) -> Snapshot:
    def home(kind: str, namespace: str, name: str) -> str:
        return name if kind in (NAMESPACES.name, ANCHORS.name) else namespace

    objects = {
        kind: {place: item for place, item in held.items() if not (at := home(kind, *place)) or at in names}
        for kind, held in snapshot.objects.items()
    }
    return replace(snapshot, objects=objects)


def after(snapshot: Snapshot, file: File, cluster: Cluster, steps: Sequence[Step]) -> Snapshot:
    """Give the snapshot with the steps' own writes in it, before the controller has acted on any."""
    draft = _Draft(snapshot)
    for step in steps:
        if step.address and step.verb is Verb.DELETE:
            draft.delete(step.address.part.resource, step.namespace, step.address.name)
        elif step.address:
            draft.write(object_write(step.address, file.objects[step.address]))
        elif step.verb is not Verb.DELETE:
            node = file.nodes[step.namespace]
            if step.verb is Verb.MOVE:
                draft.transfer(cluster.organisation.nodes[node.name], node)
            for write in node_writes(node):
                draft.write(write)
    gone = {step.namespace for step in steps if step.verb is Verb.DELETE and not step.address}
    written = replace(snapshot, objects=draft.objects, repealed=frozenset(draft.repealed))
    if anchored := [node for name in gone if (node := cluster.organisation.nodes[name]).has_anchor]:
        forest = written.forest(Scope())
        for name in (node.name for node in anchored if undo_for(forest, node.parent)):
            gone.remove(name)
            draft.set_aside(name)
    return without_namespaces(written, gone)


class _Draft:
    def __init__(self, snapshot: Snapshot) -> None:
        self.objects = {kind: dict(held) for kind, held in snapshot.objects.items()}
        self.repealed = set(snapshot.repealed)

    def write(self, write: Write) -> None:
        held, place = self.objects.setdefault(write.resource.name, {}), (write.namespace, write.name)
        blank = with_metadata(write.blank, uid=PROPOSED)
        if write.resource == NAMESPACES:
            blank = with_metadata(blank, labels={keys.NAMESPACE_NAME: write.name})
        held[place] = write.change(held.get(place, blank))

    def delete(self, resource: Resource, namespace: str, name: str) -> None:
        """The garbage collector then deletes whatever a cluster-wide object owns."""
        uid = self.objects[resource.name].pop((namespace, name))["metadata"].get("uid")
        if resource in (NAMESPACE_POLICIES, CLUSTER_POLICIES):
            self.repealed.add(namespace)
        for kind, held in () if namespace else self.objects.items():
            self.objects[kind] = {place: item for place, item in held.items() if uid not in _owners(item)}

    def set_aside(self, name: str) -> None:
        item = self.objects[NAMESPACES.name]["", name]
        labels = item["metadata"]["labels"] | {keys.SET_ASIDE: name}
        self.objects[NAMESPACES.name]["", name] = with_metadata(item, labels=labels)

    def transfer(self, old: Node, new: Node) -> None:
        anchors, item = self.objects[ANCHORS.name], self.objects[NAMESPACES.name]["", new.name]
        anchor = anchors.pop((old.parent, old.name), None)
        if anchor and not new.is_full:
            anchors[new.parent, new.name] = with_metadata(anchor, namespace=new.parent)
        if not (old.is_full and new.is_full):
            patch = annotation_patch(*((old.parent, Transfer.RELEASE) if new.is_full else (new.parent, Transfer.ADOPT)))
            annotations = patched(item["metadata"].get("annotations") or {}, patch)
            self.objects[NAMESPACES.name]["", new.name] = with_metadata(item, annotations=annotations)


def _owners(item: Json) -> list[str]:
    return [each.get("uid") for each in item["metadata"].get("ownerReferences") or ()]
