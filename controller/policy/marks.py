"""Marks each namespace that has rules or locks, so that losing them with their CRD is never taken for removing them.

The ClusterPolicy's mark is on Hedgerow's own namespace.
"""

from controller.runtime.reconciler import Context, Reconciler
from shared.api import keys
from shared.api.resource import CLUSTER_POLICIES, NAMESPACE_POLICIES, NAMESPACES
from shared.feed.structure import live_definition
from shared.forest.policy.losses import ISOLATION, Trace, is_lost, lasting_sections, marked_namespace
from shared.forest.policy.policies import describe_origin
from shared.forest.policy.tree_rules import CLUSTER, LIFECYCLE, LIMITS, TreeRules
from shared.forest.records import Namespace
from shared.kube.runtime.events import Subject
from shared.kube.runtime.queue import Stale
from shared.kube.runtime.signals import Signal
from shared.live.policies import read_policy

_EFFECTS = {
    LIMITS: "Nothing can be added below it.",
    LIFECYCLE: "No subnamespace below it can be created or deleted.",
    ISOLATION: "Isolation stays Strict.",
}


class MarkReconciler(Reconciler[str]):
    name = "rules of"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.rules_changed = Signal[str]()  # The rules in force at this origin.
        self._needs = [self._feed.policies]
        self._in_force: dict[str, TreeRules] = {}
        self._subscribe(self._feed.structure.namespace_changed, self._on_namespace)
        self._subscribe(self._feed.policies.policy_changed, lambda origin, _: self.check(origin))

    def check_all(self) -> None:
        marked = (name for name, each in self._forest.namespaces.items() if keys.HAS_RULES in each.annotations)
        for origin in {*self._feed.policies.by_origin, *map(self._origin, marked)}:
            self.check(origin)

    def _on_namespace(self, name: str, _: bool) -> None:
        origin = self._origin(name)
        marked, due = self._traces(origin)
        if self._forest.rules_at(origin) != self._in_force.get(origin) or marked != due:
            self.check(origin)

    def check(self, origin: str) -> None:
        rules = self._forest.rules_at(origin)
        if rules != self._in_force.pop(origin, None):
            self.rules_changed.emit(origin)
        if rules:
            self._in_force[origin] = rules
        if rules or any(self._traces(origin)):
            self.queue.add(origin)

    def _origin(self, name: str) -> str:
        return CLUSTER if name == self._forest.scope.home else name

    def _traces(self, origin: str) -> tuple[frozenset[str], frozenset[str]]:
        """Give the sections that are marked, and those that should be."""
        policy = self._feed.policies.by_origin.get(origin)
        due = lasting_sections(policy if origin == CLUSTER or self._forest.scope.governs(origin) else None)
        return Trace.of(marked_namespace(self._forest, origin)).sections, due

    async def reconcile(self, origin: str) -> None:
        namespace = marked_namespace(self._forest, origin)
        if not namespace or namespace.terminating:
            return
        stored, (_, due) = namespace.annotations.get(keys.HAS_RULES), self._traces(origin)
        if stored is None and not due:
            return
        policy = await read_policy(self._client, origin)
        # Read second, so that it shows whether the policy went because the CRD did.
        definition = await live_definition(self._client, NAMESPACE_POLICIES if origin else CLUSTER_POLICIES)
        if not definition or is_lost(namespace, policy, definition.uid):
            self._report_loss(origin, namespace)
            return
        cached = self._forest.tree_rules.get(origin)
        if (policy.rules if policy else None) != cached or lasting_sections(policy) != due:
            raise Stale("the policy has changed")
        if (wanted := str(Trace(due, definition.uid, namespace.uid)) or None) != stored:
            patch = {"metadata": {"resourceVersion": namespace.version, "annotations": {keys.HAS_RULES: wanted}}}
            await self._writes.patch(self._feed.structure.namespaces, "", namespace.name, patch, part=self.name)

    def _report_loss(self, origin: str, namespace: Namespace) -> None:
        sections = Trace.of(namespace).sections
        effects = "".join(f" {effect}" for section, effect in _EFFECTS.items() if section in sections)
        message = (
            f"The rules of {describe_origin(origin)} are missing, and what depends on them is held as it is.{effects} "
            f"Write that policy again, even empty, or remove the annotation {keys.HAS_RULES} from this namespace"
        )
        subject = Subject(NAMESPACES, namespace.name, namespace.name, namespace.uid)
        self._events.warn(subject, "RulesLost", message, standing=True)
