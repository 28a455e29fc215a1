"""How far the node agent has come on each node."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

from shared.api.features.trust.bundle import REMOVE_FAILED, Bundle, HostProblem, Report
from shared.api.names import quote
from shared.api.resource import Json
from shared.forest.conditions import Problem
from shared.forest.features.trust.node_agent import SKIP_SWEEP, bundle_in, bundle_name, nodes_in, written_by
from shared.forest.features.trust.nodes import FAILED_MOUNT, Complaint, Node, condition, why_not_read, why_stuck

RERUN = "run the agent again with kubectl rollout restart"

_PULL_ADVICE = "; nodes must be able to pull nodeAgent.image without these CAs, with nodeAgent.pullSecrets if need be"
_ADVICE = {
    "ErrImagePull": _PULL_ADVICE,
    "ImagePullBackOff": _PULL_ADVICE,
    FAILED_MOUNT: '; set a directory that nodes cannot have to "" in registryTrust.directories',
    "FailedCreate": "; its namespace must admit Pods that run as root with hostPath volumes",
}


class AgentPod(NamedTuple):
    uid: str
    version: str
    bundle: str  # Nothing for a Pod of the sweeper.
    node: str
    report: Report | None  # None unless it is Ready.
    stuck: Problem | None = None
    directories: tuple[str, ...] = ()
    has_run: bool = False
    leaving: bool = False
    created: str = ""

    @classmethod
    def read(cls, item: Json) -> Self:
        metadata, spec, status = item["metadata"], item["spec"], item.get("status") or {}
        ready, leaving = condition(item, "Ready").get("status") == "True", "deletionTimestamp" in metadata
        sync: Json = next((each for each in status.get("initContainerStatuses") or () if each["name"] == "sync"), {})
        state = sync.get("state", {})
        report = Report.read(state.get("terminated", {}).get("message", "")) if ready and not leaving else None
        # The kubelet gives this reason even to a container that never started, once its Pod is deleted.
        has_ended = "terminated" in state and state["terminated"].get("reason") != "ContainerStatusUnknown"
        has_run = bool(has_ended or "running" in state or sync.get("lastState"))
        node = spec.get("nodeName") or min(nodes_in(spec), default="")
        identity = metadata["uid"], metadata["resourceVersion"], bundle_in(spec), node
        return cls(
            *identity, report, why_stuck(item), written_by(spec), has_run, leaving, metadata["creationTimestamp"]
        )


class Surroundings(NamedTuple):
    nodes: Mapping[str, Node] = {}
    complaints: Mapping[str, Complaint] = {}  # The latest about each object, by its UID.


def on_nodes(problems: Mapping[str, Problem]) -> Problem | None:
    """Give the problem of the first node, and count the others."""
    if not problems:
        return None
    node, more = min(problems), f" (and on {len(problems) - 1} more)" if len(problems) > 1 else ""
    return problems[node]._replace(message=f"On node {quote(node)}{more}: {problems[node].message}")


def stuck_nodes(waiting: Iterable[str], pods: Iterable[AgentPod], around: Surroundings) -> dict[str, Problem]:
    """Say why a Pod does not run, for each node on which that is known."""
    found = {}
    for pod in pods:
        complaint = around.complaints.get(pod.uid) if not pod.has_run else None
        if not (pod.report or pod.leaving) and (why := pod.stuck or (complaint and complaint.problem)):
            found[pod.node] = _advised("the agent's Pod does not run", why)
    for name in waiting:
        if name in around.nodes and not around.nodes[name].ready:
            found[name] = Problem("", "NodeNotReady", "the node is not Ready, so the agent cannot run")
    return found


def refusal(daemon_set: Json | None, pods: Iterable[AgentPod], around: Surroundings) -> Problem | None:
    """Say why a DaemonSet lacks Pods. An Event outlives its cause, so one that is older than a Pod does not count."""
    complaint = around.complaints.get(daemon_set["metadata"]["uid"]) if daemon_set else None
    if not daemon_set or not complaint:
        return None
    created, desired = [pod.created for pod in pods], (daemon_set.get("status") or {}).get("desiredNumberScheduled", 0)
    if created and (len(created) >= desired or complaint.time < max(created)):
        return None
    return _advised("The agent's Pod cannot be created", complaint.problem)


def _advised(what: str, why: Problem) -> Problem:
    return why._replace(message=f"{what}: {why.reason}: {why.message}{_ADVICE.get(why.reason, '')}")


def is_waived(daemon_set: Json | None) -> bool:
    """Say whether an operator has given up on the nodes that have yet to be swept."""
    return bool(daemon_set and daemon_set["metadata"].get("annotations", {}).get(SKIP_SWEEP) == "true")


class Rollout:
    """How far a bundle has come. `failure` is what keeps the controller from sending it."""

    def __init__(
        self,
        stored: Json | None,
        bundle: Bundle | None,
        pods: Iterable[AgentPod],
        failure: str = "",
        around: Surroundings = Surroundings(),  # noqa: B008
    ) -> None:
        self.daemon_set, self.failure = stored, failure
        status = (stored.get("status") or {}) if stored else {}
        name, digest = (bundle_name(bundle), bundle.digest) if bundle else (None, None)
        selector, pods = bundle.placement.node_selector if bundle else {}, list(pods)
        selected = {key: node for key, node in around.nodes.items() if node.matches(selector)}
        self.desired: int = status.get("desiredNumberScheduled", 0)
        self.reports = {pod.node: pod.report for pod in pods if pod.report and pod.report.bundle == digest}
        self.observed = bool(
            stored
            and bundle_in(stored["spec"]["template"]["spec"]) == name
            and status.get("observedGeneration") == stored["metadata"]["generation"]
        )
        counts = status.get("updatedNumberScheduled", 0), status.get("numberReady", 0), len(self.reports)
        self.complete = self.observed and min(counts) >= self.desired
        self.cut = {node: report for node, report in self.reports.items() if report.cut}
        current = (pod for pod in pods if pod.bundle == name)
        self.stuck = stuck_nodes(selected.keys() - self.reports.keys(), current, around)
        self.refusal = refusal(stored, (pod for pod in pods if pod.bundle), around)
        self.unread: dict[str, Problem] = {}
        self.problems: dict[str, list[tuple[str, HostProblem]]] = defaultdict(list)
        for key, report in sorted(self.reports.items()):
            node = around.nodes.get(key)
            if node and bundle and (why := why_not_read(node, bundle.placement, report.containerd)):
                message = f"{quote(node.runtime_version)} does not get the CA: {why}. Then {RERUN}"
                self.unread[key] = Problem("", "DirectoryNotRead", message)
            for problem in report.problems:
                if problem.concerns(node.runtime if node else ""):
                    self.problems[problem.host].append((key, problem))

    @property
    def leftovers(self) -> list[tuple[str, HostProblem]]:
        """List the nodes that could not remove a file."""
        return [each for each in self.problems.get("", ()) if each[1].reason == REMOVE_FAILED]

    @property
    def unmountable(self) -> bool:
        """Say whether no node at all can mount the directories."""
        return 0 < self.desired <= sum(each.reason == FAILED_MOUNT for each in self.stuck.values())

    @property
    def hindrance(self) -> Problem | None:
        """Say why it is not complete, if that is more than a matter of time."""
        return None if self.complete else self.refusal or on_nodes(self.stuck)
