"""Holds new subnamespaces to their trees' limits as a plan would leave them.

A dry run cannot: it sees neither the plan's other steps, nor a namespace or a policy that is yet to come.
"""

from collections.abc import Iterator, Sequence
from functools import cache

from cli.plugin.features.organisation.cluster import Cluster
from cli.plugin.features.organisation.consequences import after, within
from cli.plugin.features.organisation.file import File
from cli.plugin.features.organisation.model import Node
from cli.plugin.features.organisation.plan import Phase, Step, Verb
from shared.api import keys
from shared.api.resource import CLUSTER_POLICIES, NAMESPACE_POLICIES
from shared.forest.policy.limits import capped_above, misnomers, occupants, overrun
from shared.forest.policy.tree_rules import CLUSTER, LIMITS
from shared.forest.records import Namespace
from shared.forest.scope import Scope
from shared.forest.tree import Forest


def beyond_limits(file: File, cluster: Cluster, steps: Sequence[Step]) -> Iterator[tuple[Step, str]]:
    """Give each creation that admission would refuse, with the reason. What is pruned goes too late to make room."""
    first = [step for step in steps if step.rank[0] is Phase.TREE_AND_LIMITS]
    creations = (step for step in first if step.verb is Verb.CREATE and not step.address)
    new = {step: file.nodes[step.namespace] for step in creations if not cluster.metadata(step.namespace)}
    new = {step: node for step, node in new.items() if node.has_anchor}
    if not (forest := _limited_forest(file, cluster, first, list(new.values()))):
        return
    below = cache(lambda top: occupants(forest, top))
    for step, (name, parent, *_) in new.items():
        reasons = [str(each) for each in misnomers(forest, name, parent)]
        for top, level in capped_above(forest, parent, ()):
            reasons.append(overrun(level, top, depth=below(top).get(name, 0), size=len(below(top))))
        if why := next(filter(None, reasons), ""):
            yield step, why


def _limited_forest(file: File, cluster: Cluster, steps: Sequence[Step], new: list[Node]) -> Forest | None:
    """Give the subtrees that have limits and gain a subnamespace, as the steps would leave them."""
    present = cluster.organisation
    above = {name for node in new for end in file.lineage(node.parent) for name in (CLUSTER, *present.lineage(end))}
    limited = {
        address.namespace
        for side in (present, file)
        for address, entry in side.objects.items()
        if address.part.resource in (NAMESPACE_POLICIES, CLUSTER_POLICIES) and LIMITS in entry
    } & above
    if not limited:
        return None
    snapshot = after(cluster.snapshot, file, cluster, steps)
    if CLUSTER not in limited:
        # One that moves out needs its new ancestors, or it would seem to have lost its parent, and still count.
        members = {*above, *present.subtrees(limited), *file.subtrees(limited)}
        ends = {name for member in members for name in file.lineage(member)}
        snapshot = within(snapshot, {name for end in ends for name in present.lineage(end)})
    forest = snapshot.forest(Scope())
    for node in new:
        forest.put_namespace(node.name, Namespace(node.name, {}, {keys.SUBNAMESPACE_OF: node.parent}))
    return forest
