"""Gathers the granted CertInjections into one bundle, has it rolled out, and keeps their statuses true."""

import asyncio
import logging
from functools import partial
from http import HTTPStatus
from itertools import count

from controller.features.trust.caches import UNREADABLE, TrustCaches
from controller.features.trust.node_agent import AgentWriter, Deployed, read_deployed
from controller.features.trust.sources import Generator
from controller.features.trust.sweeper import Sweeper
from controller.policy.reconciler import PolicyReconciler
from controller.runtime.failures import Obstacle, is_transient
from controller.runtime.reconciler import Context
from shared.api.features.trust.bundle import REMOVE_FAILED, Bundle
from shared.api.features.trust.models import CERT_INJECTIONS, DAEMON_SETS, HARBOR_CLUSTERS, RegistryTrust
from shared.api.names import quote
from shared.api.resource import CLUSTER_POLICIES, Json
from shared.feed.structure import Placement, live_definition
from shared.forest.conditions import Problem
from shared.forest.features.trust import node_agent
from shared.forest.features.trust.grants import (
    Authorities,
    Injection,
    Standing,
    Verdict,
    granted_subtrees,
    judge,
    only_where_written,
    plan_bundle,
    standing_of,
    trust_of,
)
from shared.forest.features.trust.node_agent import NodeAgent, bundle_name
from shared.forest.features.trust.rollout import Rollout, is_waived
from shared.forest.features.trust.sources import is_owned
from shared.forest.features.trust.status import expiry_warning, injection_status, is_ours, is_ready
from shared.forest.policy.policies import CLUSTER, NO_FINDINGS, Findings, missing_subtrees
from shared.kube.client import path_of
from shared.kube.differences import differences, fingerprint
from shared.kube.errors import ApiError, KubeError
from shared.kube.runtime.events import Subject, timestamp
from shared.kube.runtime.queue import Stale, WorkQueue, backoff
from shared.kube.runtime.tasks import run_all
from shared.kube.runtime.watches import all_current
from shared.kube.runtime.writes import Write
from shared.live.policies import read_policy

log = logging.getLogger(__name__)

_BATCH_SECONDS = 1.0
_EXPIRY_SECONDS = 3600.0
_CRD_SECONDS = 1.0
_READS_AT_ONCE = 16
_UPSTREAM_PREFIX = "cert-injection-ds-"

Key = tuple[str, str]


class TrustReconciler(PolicyReconciler[str]):
    """Its watches run from when registry trust is turned on until it is off and the nodes are clean."""

    name = "bundle for"
    policy = "trust"
    workers = 1

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._agent = context.settings.of(NodeAgent)
        self._reports: WorkQueue[Key] = self._side_queue(
            "CertInjection", partial(self._measured, self._report), 8, lambda key: key[0]
        )
        self._sources = self._side_queue("registries in", partial(self._measured, self._generate), 4, self._forest.root)
        self._active = asyncio.Event()
        self._reset()
        self._subscribe(self._policies.policy_changed, self._on_policy)
        self._subscribe(self._feed.structure.placement_changed, self._on_placement)

    def _reset(self) -> None:
        self._caches = TrustCaches(
            self._feed.client, self._client, self._agent.namespace, self.check, self._sources.add
        )
        self._writer = AgentWriter(self._client, self._writes, self._agent)
        self._sweeper = Sweeper(self._client, self._writes, self._events, self._agent, self._caches)
        self._sweep_failure = ""
        self._verdicts: dict[str, Verdict] = {}
        self._rollout = Rollout(None, None, ())
        self._migrated: set[str] = set()

    async def run(self) -> None:
        await run_all(super().run(), self._resume_sweep(), self._follow_harbor_crd())

    def check(self) -> None:
        self.queue.add_after("nodes", _BATCH_SECONDS)

    def check_all(self) -> None:
        if self._trust():
            self._activate()
        if self._active.is_set():
            self.check()
            for namespace in self._caches.secrets.items.keys() | self._caches.harbors.items.keys():
                if self._caches.registries_in(namespace):
                    self._sources.add(namespace)

    def findings(self, origin: str) -> Findings:
        if origin != CLUSTER:
            return NO_FINDINGS
        missing = missing_subtrees(granted_subtrees(self._trust()), self._forest)
        failure = self._caches.failure or self._rollout.failure or self._sweep_failure
        return Findings(remarks=tuple(missing), failure=failure)

    def _trust(self) -> RegistryTrust | None:
        return trust_of(self._policies.by_origin.get(CLUSTER))

    def _on_policy(self, origin: str, _: bool) -> None:
        if origin == CLUSTER:
            self.check_all()

    def _on_placement(self, placement: Placement) -> None:
        if not self._caches.injections.items.keys().isdisjoint(placement.members):
            self.check()
        if not granted_subtrees(self._trust()).isdisjoint(placement.members):
            self._statuses.check(CLUSTER)

    def _on_watch_state(self) -> None:
        self.check()
        self._statuses.check(CLUSTER)

    def _activate(self) -> None:
        self._active.set()
        self._watches.start(self._caches)

    def _deactivate(self) -> None:
        self._active.clear()
        self._watches.stop(self._caches)
        self._reset()
        self.check_all()  # It may have been turned on again during this turn.

    async def _resume_sweep(self) -> None:
        """The policy may have been removed while no controller ran, and the nodes must still be swept."""
        for failures in count(1):
            if self._active.is_set() or self._agent.namespace not in self._forest.namespaces:
                return
            try:
                if any(await read_deployed(self._client, self._agent.namespace)):
                    self._activate()
                return
            except KubeError as error:
                if isinstance(error, ApiError) and error.code == HTTPStatus.FORBIDDEN:
                    return  # This installation has no node agent.
                log.warning("cannot look for the node agent, and will keep trying: %s", error)
            await asyncio.sleep(backoff(failures))

    async def _follow_harbor_crd(self) -> None:
        """Most clusters lack it. Asking the feed's own list of CRDs costs the API server nothing."""
        while await self._active.wait():
            is_served = self._feed.structure.defines(HARBOR_CLUSTERS) or self._caches.harbors.items
            (self._caches.start if is_served else self._caches.pause)(self._caches.harbors)
            await asyncio.sleep(_CRD_SECONDS)

    def _settings(self) -> RegistryTrust | None:
        """Raise Stale while the settings or the objects cannot be relied on."""
        if not self._caches.current:
            raise Stale("a watch is not current")
        if not all(map(self._feed.structure.defines, (CLUSTER_POLICIES, CERT_INJECTIONS))):
            raise Stale("a CRD is absent or being deleted")
        policy = self._policies.by_origin.get(CLUSTER)
        if policy and policy.faults_in(RegistryTrust):
            raise Stale("registryTrust is invalid")
        return trust_of(policy)

    async def reconcile(self, _: str) -> None:
        if not self._active.is_set():
            return
        self.queue.add_after("nodes", _EXPIRY_SECONDS)
        trust, injections = self._settings(), self._caches.injections.values()
        secrets = await self._read_secrets(trust, injections)
        deployed = await read_deployed(self._client, self._agent.namespace)
        shipped = await self._writer.shipped(deployed)

        def authorities_of(injection: Injection) -> Authorities:
            if injection.uid not in secrets:
                raise Stale("the hierarchy has changed")
            return secrets[injection.uid]

        verdicts = judge(trust, self._forest, injections, authorities_of, shipped)
        was_sound = self._writer.is_sound(deployed.daemon_set, shipped)
        bundle = self._plan(trust, verdicts, deployed, shipped, was_sound=was_sound)
        await self._confirm_removals(verdicts, shipped)
        await self._roll_out(bundle, deployed, verdicts)
        if bundle and not was_sound:
            self.check()  # It may have been complete all along, and nothing else would say so.
        held = await self._sweep(deployed, shipped, bundle)
        if not (trust or bundle or held):
            if len(self._reports):
                raise Stale("statuses have yet to be written")
            self._deactivate()
        if unread := [each for each in secrets.values() if isinstance(each, Problem) and each.reason == UNREADABLE]:
            raise Obstacle(unread[0].message)

    def _plan(
        self,
        trust: RegistryTrust | None,
        verdicts: dict[str, Verdict],
        deployed: Deployed,
        shipped: Bundle | None,
        *,
        was_sound: bool,
    ) -> Bundle | None:
        before = Rollout(deployed.daemon_set, shipped, self._caches.pods.values(), around=self._caches.surroundings())
        swept = is_waived(deployed.daemon_set) or (was_sound and before.complete and not before.leftovers)
        if shipped and before.unmountable and not swept:
            holders = self._sweeper.holders(deployed, shipped)
            left = only_where_written(shipped, {path for paths in holders.values() for path in paths})
            if left.placement.retired:
                shipped = left
            # The last CA is still followed by an empty bundle, in case a node has just managed to mount it.
            elif (afresh := plan_bundle(trust, verdicts, None, swept=False)) or not shipped.shares:
                return afresh
        return plan_bundle(trust, verdicts, shipped, swept=swept)

    async def _read_secrets(self, trust: RegistryTrust | None, injections: list[Injection]) -> dict[str, Authorities]:
        """Give the certificates of each CertInjection that is granted, by its UID."""
        granted = [each for each in injections if standing_of(trust, self._forest, each)[0] is Standing.GRANTED]
        turns = asyncio.Semaphore(_READS_AT_ONCE)

        async def read(key: Key) -> tuple[Key, Authorities]:
            async with turns:
                return key, await self._caches.authorities(*key)

        found = dict(await asyncio.gather(*map(read, {(each.namespace, each.secret) for each in granted})))
        return {each.uid: found[each.namespace, each.secret] for each in granted}

    async def _confirm_removals(self, verdicts: dict[str, Verdict], shipped: Bundle | None) -> None:
        """Pulls fail once a CA has gone, and the watches are not ordered, so decide again on live state."""
        standings = {uid: verdict.standing for uid, verdict in verdicts.items()}
        shares = shipped.shares if shipped else {}
        if not (losing := [uid for uid in shares if standings.get(uid, Standing.REFUSED) is Standing.REFUSED]):
            return
        judged = [verdicts[uid].injection for uid in losing if uid in verdicts]
        live = self._context.live_forest()
        policy, _ = await asyncio.gather(
            read_policy(self._client, CLUSTER), live.read(*(each.namespace for each in judged))
        )
        # Read last, so that these show whether a CRD took its objects along.
        kinds = await asyncio.gather(
            *(live_definition(self._client, kind) for kind in (CLUSTER_POLICIES, CERT_INJECTIONS))
        )
        if not all(kinds) or (policy and policy.faults_in(RegistryTrust)):
            raise Stale("a CRD is being deleted, or registryTrust is invalid")
        trust = trust_of(policy)
        if any(standing_of(trust, live.forest, each)[0] is not Standing.REFUSED for each in judged):
            raise Stale("the policy or the hierarchy has changed")

    async def _roll_out(self, bundle: Bundle | None, deployed: Deployed, verdicts: dict[str, Verdict]) -> None:
        try:
            stored = await self._writer.ship(bundle, deployed) if bundle else None
            if not bundle:
                await self._writer.withdraw(deployed)
        except KubeError as error:
            # A missing namespace is answered like a lost race.
            if not is_transient(error) or self._agent.namespace not in self._forest.namespaces:
                failure = f"Could not update the node agent in {quote(self._agent.namespace)}: {error}"
                self._publish(verdicts, Rollout(deployed.daemon_set, bundle, self._caches.pods.values(), failure))
            raise
        pods = self._caches.pods.values()
        self._publish(verdicts, Rollout(stored, bundle, pods, around=self._caches.surroundings()))
        self._managed.set(len(bundle.shares) if bundle else 0)
        if bundle and stored:
            subject = Subject(DAEMON_SETS, self._agent.namespace, node_agent.NAME, stored["metadata"]["uid"])
            for node, problem in self._rollout.leftovers[:1]:
                message = f"Node {quote(node)} may still trust a withdrawn CA: {problem.detail}"
                self._events.warn(subject, REMOVE_FAILED, message, standing=True)
            if not bundle.shares and (why := self._rollout.hindrance):  # No CertInjection is left to say so.
                message = f"Nodes may still trust a withdrawn CA. {why.message}"
                self._events.warn(subject, REMOVE_FAILED, message, topic="pods", standing=True)
            await self._writer.collect(deployed, {bundle_name(bundle), *(pod.bundle for pod in pods)})

    async def _sweep(self, deployed: Deployed, shipped: Bundle | None, bundle: Bundle | None) -> bool:
        before = self._sweep_failure
        try:
            held = await self._sweeper.reconcile(deployed, shipped, bundle)
            self._sweep_failure = ""
        except KubeError as error:
            if not is_transient(error):
                self._sweep_failure = f"Could not record or clean the nodes that hold CAs: {error}"
            raise
        finally:
            if self._sweep_failure != before:
                self._statuses.check(CLUSTER)
        return held

    def _publish(self, verdicts: dict[str, Verdict], rollout: Rollout) -> None:
        failure_changed = rollout.failure != self._rollout.failure
        self._verdicts, self._rollout = verdicts, rollout
        self._migrated.intersection_update(verdicts)
        if failure_changed:
            self._statuses.check(CLUSTER)
        now = timestamp()
        for uid, verdict in verdicts.items():
            injection = verdict.injection
            if not self._may_report(injection):
                continue
            if warning := expiry_warning(verdict, now):
                self._warn(injection, f"Certificate{warning.reason}", warning.message)
            status = injection_status(verdict, rollout, now)
            if status != injection.status or (is_ready(status) and uid not in self._migrated):
                self._reports.add((injection.namespace, injection.name))

    def _may_report(self, injection: Injection) -> bool:
        """Once trust is off, only what we said ourselves is taken back."""
        namespace = self._forest.namespaces.get(injection.namespace)
        return bool(namespace and not namespace.terminating and (self._trust() or is_ours(injection.status)))

    async def _report(self, key: Key) -> None:
        injection = self._caches.injections.get(*key)
        verdict = self._verdicts.get(injection.uid) if injection else None
        if not injection or not verdict or verdict.injection.generation != injection.generation:
            return
        status = injection_status(verdict._replace(injection=injection), self._rollout, timestamp())
        if status != injection.status:
            metadata = {"namespace": injection.namespace, "name": injection.name, "resourceVersion": injection.version}
            body = CERT_INJECTIONS.type_meta | {"metadata": metadata, "status": status}
            await self._write_status(injection, body)
        if is_ready(status) and injection.uid not in self._migrated:
            await self._remove_upstream(injection)
            self._migrated.add(injection.uid)

    async def _write_status(self, injection: Injection, body: Json) -> None:
        key, wanted = (injection.namespace, injection.name), {"status": body["status"]}

        async def call(dry_run: bool) -> Json:
            path, params = path_of(CERT_INJECTIONS, *key, "status"), {"dryRun": "All"} if dry_run else None
            request = self._client.request("PUT", path, params=params, body=body)
            return await (request if dry_run else self._caches.injections.write(*key, request))

        write = Write(
            Subject(CERT_INJECTIONS, *key, injection.uid), (injection.uid, fingerprint(wanted)), injection.version
        )
        await self._writes.send(write, call, partial(differences, wanted))

    async def _remove_upstream(self, injection: Injection) -> None:
        name = _UPSTREAM_PREFIX + injection.name
        try:
            item = await self._client.find(DAEMON_SETS, name, injection.namespace, metadata_only=True)
            if item and is_owned(item, injection.uid):
                await self._client.delete(DAEMON_SETS, name, injection.namespace, uid=item["metadata"]["uid"])
        except KubeError as error:
            if not is_transient(error):
                self._warn(injection, "CannotRemoveInjector", f"Could not delete DaemonSet {quote(name)}: {error}")
            raise

    async def _generate(self, namespace: str) -> None:
        await all_current(self._needs)
        if not self._active.is_set() or not self._settings() or not self._forest.scope.governs(namespace):
            return
        if namespace not in self._forest.namespaces:
            if self._caches.registries_in(namespace):
                raise Stale("its namespace is not known yet")
        elif not self._forest.namespaces[namespace].terminating:
            await Generator(self._client, self._writes, self._events, self._caches).reconcile(namespace)

    def _warn(self, injection: Injection, reason: str, message: str) -> None:
        subject = Subject(CERT_INJECTIONS, injection.namespace, injection.name, injection.uid)
        self._events.warn(subject, reason, message, standing=True)
