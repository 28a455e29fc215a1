"""Which nodes may hold Hedgerow's files. A node loses its Pod when it is deselected, so that has to be on record."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from shared.api.features.trust.bundle import REMOVE_FAILED, Bundle
from shared.api.features.trust.models import is_plain_path
from shared.api.names import is_dns_subdomain
from shared.forest.features.trust.node_agent import bundle_name
from shared.forest.features.trust.nodes import Node
from shared.forest.features.trust.rollout import AgentPod

Holders = dict[str, tuple[str, ...]]  # The directories, by node.


def write_holders(holders: Holders) -> str:
    groups = defaultdict(list)
    for node, directories in sorted(holders.items()):
        groups[directories].append(node)
    return json.dumps([{"directories": directories, "nodes": nodes} for directories, nodes in groups.items()])


def read_holders(text: str) -> Holders:
    """A damaged record reads as empty, and is then made again from the Pods."""
    try:
        found = {node: tuple(group["directories"]) for group in json.loads(text) for node in group["nodes"]}
        return {
            node: paths for node, paths in found.items() if is_dns_subdomain(node) and all(map(is_plain_path, paths))
        }
    except (ValueError, LookupError, TypeError, RecursionError):
        return {}


def departure(old: AgentPod | None, new: AgentPod | None) -> AgentPod | None:
    """Give a Pod that has run, at the one change that shows both this and that it is going."""
    if not old or (old.has_run and old.leaving) or (new and new.uid == old.uid and not new.leaving):
        return None
    return next((pod for pod in (old, new) if pod and pod.uid == old.uid and pod.has_run), None)


def holders_now(
    recorded: Holders,
    departed: Iterable[AgentPod],
    pods: Collection[AgentPod],
    nodes: Collection[str],
    shipped: Bundle | None,
) -> Holders:
    """Add the nodes on which an agent has run, and drop those that `pods` show to be clean or that no longer exist.

    A Pod that is going counts only once, among the `departed`. It can outlast its bundle, and on a dead node it stays
    for good, so it would put the node back on record after it was cleaned or given up on.
    """
    ran = [*departed, *(pod for pod in pods if not pod.leaving)]
    empty = bundle_name(shipped) if shipped and not shipped.shares else None
    holders = dict(recorded)
    for pod in sorted(ran, key=lambda each: each.created) if shipped else ():
        if pod.has_run and pod.bundle not in ("", empty):
            holders[pod.node] = pod.directories
    with_agent = {pod.node for pod in pods if pod.bundle}
    for pod in pods:
        swept = not pod.bundle and pod.node not in with_agent and {*holders.get(pod.node, ())} <= {*pod.directories}
        if (swept or pod.bundle == empty) and pod.report and not (pod.report.cut or leftover(pod)):
            holders.pop(pod.node, None)
    return {node: paths for node, paths in holders.items() if node in nodes or node in with_agent}


def leftover(pod: AgentPod) -> str:
    problems = pod.report.problems if pod.report else ()
    return next((each.detail for each in problems if each.reason == REMOVE_FAILED), "")


def deselected(holders: Holders, nodes: Mapping[str, Node], bundle: Bundle | None) -> Holders:
    """Give the holders that the agent will not come to again."""
    return {
        name: paths
        for name, paths in holders.items()
        if name in nodes and not (bundle and nodes[name].matches(bundle.placement.node_selector))
    }
