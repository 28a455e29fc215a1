"""The base of the reconcilers that act on a policy."""

from collections.abc import Awaitable, Callable
from typing import ClassVar

from prometheus_client import Counter, Gauge, Histogram

from controller.policy.status import PolicyStatusReconciler
from controller.runtime.failures import Obstacle, is_transient
from controller.runtime.reconciler import Context, Q, Reconciler
from shared.api.resource import CLUSTER_POLICIES, NAMESPACE_POLICIES
from shared.feed.structure import live_definition
from shared.forest.policy.policies import NO_FINDINGS, Findings, Policies
from shared.forest.tree import Forest
from shared.kube.runtime.queue import K, Stale
from shared.live.policies import read_policies

_RECONCILES = Counter("hedgerow_policy_reconciles", "Reconciliations", ["policy"])
_ERRORS = Counter("hedgerow_policy_errors", "Reconciliations that failed, other than by losing a race", ["policy"])
_DURATION = Histogram("hedgerow_policy_reconcile_duration_seconds", "Time taken by a reconciliation", ["policy"])
_IN_FLIGHT = Gauge("hedgerow_policy_reconciles_in_flight", "Reconciliations under way", ["policy"])
_LAST_SUCCESS = Gauge("hedgerow_policy_last_success_timestamp_seconds", "When one last succeeded", ["policy"])
_MANAGED = Gauge("hedgerow_policy_managed_objects", "Objects that the policy keeps as they are", ["policy"])


class PolicyReconciler(Reconciler[K]):
    """Adds the policies' metrics, a say in their status, and live confirmation.

    A subclass starts what it acts on in `_watches` only while some policy needs it.
    """

    policy: ClassVar[str]  # The label of its metrics, which are exported as zero from the start.

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._policies = self._feed.policies
        self._needs.append(self._policies)
        self._statuses = context.get(PolicyStatusReconciler)
        self._statuses.reporters.append(self.findings)
        self._managed = _MANAGED.labels(self.policy)
        self._reconciles, self._errors = _RECONCILES.labels(self.policy), _ERRORS.labels(self.policy)
        self._in_flight, self._duration = _IN_FLIGHT.labels(self.policy), _DURATION.labels(self.policy)
        self._last_success = _LAST_SUCCESS.labels(self.policy)
        self._subscribe(self._feed.structure.own_crds_changed, self.check_all)

    def findings(self, origin: str) -> Findings:
        """Say what a policy object's status should report of this feature."""
        return NO_FINDINGS

    async def take_turn(self, key: K) -> None:
        await self._measured(super().take_turn, key)

    async def _measured(self, work: Callable[[Q], Awaitable[None]], key: Q) -> None:
        self._reconciles.inc()
        try:
            with self._in_flight.track_inprogress(), self._duration.time():
                await work(key)
        except Exception as error:
            self._errors.inc(not is_transient(error))
            raise
        self._last_success.set_to_current_time()

    async def _confirm_settings(
        self, namespace: str, cached: object, derive: Callable[[Policies, Forest, str], object]
    ) -> None:
        """Raise unless live state gives a namespace the same settings, since watches are not ordered."""
        live = self._context.live_forest()
        await live.read(namespace)
        policies = await read_policies(self._client, live.forest.lineage(namespace).names)
        if derive(policies, live.forest, namespace) != cached:
            raise Stale("the policy or the hierarchy has changed")
        # Deleting a CRD deletes every opt-out and lock with it, and nobody means anything else to change for that.
        if not all([await live_definition(self._client, kind) for kind in (NAMESPACE_POLICIES, CLUSTER_POLICIES)]):
            raise Obstacle("one of the policy CRDs is gone, or is being deleted")
