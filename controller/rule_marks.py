"""Marks each namespace that has rules, so that losing them with their CRD is never taken for removing them.

The ClusterPolicy's mark is on Hedgerow's own namespace.
"""

from collections.abc import Callable

from shared.api import keys
from shared.api.resource import CLUSTER_POLICIES, NAMESPACE_POLICIES, NAMESPACES
from shared.feed import Feed
from shared.feed.structure import live_definition
from shared.forest.policies import describe_origin
from shared.forest.tree_rules import CLUSTER, Mark, TreeRules
from shared.kube.client import Client
from shared.kube.events import Recorder, Subject
from shared.kube.queue import Stale, WorkQueue
from shared.policy_survey import read_policy


class MarkReconciler:
    def __init__(self, feed: Feed, client: Client, events: Recorder, rules_changed: Callable[[str], None]) -> None:
        self.queue: WorkQueue[str] = WorkQueue("rules of", self._reconcile, feed.forest.root)
        self._feed = feed
        self._forest = feed.forest
        self._client = client
        self._events = events
        self._rules_changed = rules_changed
        self._in_force: dict[str, TreeRules] = {}

    def check_all(self) -> None:
        for origin in {*self._forest.tree_rules, *self._forest.rule_marks}:
            self.check(origin)

    def namespace_changed(self, name: str) -> None:
        origin = CLUSTER if name == self._forest.rules.home else name
        if self._forest.rules_at(origin) != self._in_force.get(origin) or self._lacks_mark(origin):
            self.check(origin)

    def check(self, origin: str) -> None:
        rules = self._forest.rules_at(origin)
        if rules != self._in_force.pop(origin, None):
            self._rules_changed(origin)
        if rules:
            self._in_force[origin] = rules
            self.queue.add(origin)

    def _lacks_mark(self, origin: str) -> bool:
        rules = self._forest.tree_rules.get(origin)
        return bool(rules and rules.lasting) and origin not in self._forest.rule_marks

    async def _reconcile(self, origin: str) -> None:
        await self._feed.policies.current.wait()
        namespace = self._forest.namespaces.get(origin or self._forest.rules.home)
        if not namespace or namespace.terminating:
            return
        stored, cached = self._forest.rule_marks.get(origin), self._forest.tree_rules.get(origin)
        if not stored and not (cached and cached.lasting):
            return
        policy = await read_policy(self._client, origin)
        # Read second, so that it shows whether the policy went because the CRD did.
        definition = await live_definition(self._client, NAMESPACE_POLICIES if origin else CLUSTER_POLICIES)
        scope = f"{definition.uid}/{namespace.uid}" if definition else ""
        if not scope or (stored and not policy and stored.scope != scope):
            message = (
                f"The rules of {describe_origin(origin)} are missing, and what depends on them is held as it is. Write "
                f"that policy again, even empty, or remove the annotation {keys.HAS_RULES} from this namespace"
            )
            subject = Subject(NAMESPACES, namespace.name, namespace.name, namespace.uid)
            self._events.warn(subject, "RulesLost", message, standing=True)
            return
        if (policy.rules if policy else None) != cached:
            raise Stale("the policy has changed")
        wanted = Mark(tuple(cached.lasting), scope) if cached and cached.lasting else None
        if wanted != stored:
            annotations = {keys.HAS_RULES: str(wanted) if wanted else None}
            patch = {"metadata": {"resourceVersion": namespace.version, "annotations": annotations}}
            call = self._client.patch(NAMESPACES, namespace.name, "", patch)
            await self._feed.structure.namespaces.write("", namespace.name, call)
