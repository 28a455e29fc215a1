"""One Hedgerow process: which parts run, in what order they start and stop, and what ends it."""

import asyncio
import logging
import os
from collections.abc import Coroutine
from contextlib import AsyncExitStack
from dataclasses import replace
from http import HTTPStatus
from typing import Any

from prometheus_client import REGISTRY, disable_created_metrics

from certs.errors import CertificateError
from certs.serving.certificate import ClientAuthorities, MountedCertificate, ServingCertificate
from cli.serve import probes
from cli.serve.allocator import trim_heap, tune_allocator
from cli.serve.collector import short_pauses
from cli.serve.imports import import_fastapi, lasting_objects
from cli.serve.metrics import ProcessMetrics
from cli.serve.signals import run_main_task
from cli.serve.watchdog import Watchdog
from controller.runtime.hnc_guard import HncGuard
from shared import logs
from shared.api.resource import SELF_REVIEWS, Json
from shared.feed import Feed
from shared.feed.feature_list import feature_feeds
from shared.kube.auth.connection import Connection, connect
from shared.kube.client import Client
from shared.kube.errors import ApiError, ConfigError, KubeError, Unreachable, Untrusted
from shared.kube.runtime.lease import Lease
from shared.live.hnc_releases import RANCHER_LABEL, RANCHERS, inherits_rancher_rule
from shared.settings import Settings, usual_certificate_dir
from webhook.http.server import Listener, ListenError

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.5
_POD_NAME = "authentication.kubernetes.io/pod-name"


class ServeError(Exception):
    """Why the process cannot go on, in words for its operator."""


def run_until_signalled(settings: Settings) -> int:
    """Serve, and give the exit status. The first SIGINT or SIGTERM stops in good order, and a second at once."""
    logs.configure(settings.debug_logs)
    stop = asyncio.Event()
    try:
        run_main_task(serve(settings, stop=stop), lambda task, _: task.cancel() if stop.is_set() else stop.set())
    except ServeError as error:
        log.critical("%s", error)
        return 1
    except Exception:
        log.critical("stopping after an internal error", exc_info=True)
        return 1
    return 0


async def serve(
    settings: Settings,
    *,
    ready: asyncio.Event | None = None,
    stop: asyncio.Event | None = None,
    installed: asyncio.Event | None = None,
) -> None:
    """Run until `stop` is set. If any part fails, stop the rest and raise: ServeError, unless the cause is a bug.

    `ready` is set once the forest is loaded and the webhook listens, with its CA published. The readiness probe also
    waits for `installed`, for a caller that registers the webhooks only then.
    """
    tune_allocator()
    asyncio.get_running_loop().set_exception_handler(_report_loop_error)
    try:
        async with AsyncExitStack() as resources, asyncio.TaskGroup() as tasks:
            await _Process(settings, resources, tasks, ready or asyncio.Event(), stop or asyncio.Event()).run(installed)
    except ExceptionGroup as failures:
        expected, bugs = failures.split((ServeError, KubeError, CertificateError, ListenError))
        if bugs:
            raise
        cause: BaseException | None = expected
        while isinstance(cause, ExceptionGroup):
            cause = cause.exceptions[0]
        raise ServeError(str(cause)) from None


def _report_loop_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    # When a call is cancelled just as its TLS handshake ends, uvloop writes to the socket that it has closed.
    if context["message"] == "Fatal error on SSL protocol" and "handler is closed" in str(context.get("exception")):
        log.debug("a connection was closed during its handshake")
    else:
        loop.default_exception_handler(context)


class _Process:
    """Parts that not every process has are imported only when wanted, because each costs megabytes."""

    def __init__(
        self,
        settings: Settings,
        resources: AsyncExitStack,
        tasks: asyncio.TaskGroup,
        ready: asyncio.Event,
        stop: asyncio.Event,
    ) -> None:
        self._settings = settings
        self._resources = resources
        self._tasks = tasks
        self._ready = ready
        self._stop = stop
        self._why_unready = "starting"
        self._watchdog = Watchdog(settings.stall_seconds)
        self._metrics = ProcessMetrics()
        self._parts: list[asyncio.Task[None]] = []
        self._controller: asyncio.Task[None] | None = None
        self._webhook: asyncio.Task[None] | None = None

    async def run(self, installed: asyncio.Event | None) -> None:
        starting = self._tasks.create_task(self._start(installed))
        await self._stop.wait()
        log.info("stopping")
        self._why_unready = "stopping"
        starting.cancel()
        # The Lease is handed over at once, while admission drains with its feed and certificate still current.
        if self._controller:
            self._controller.cancel()
        await asyncio.wait(filter(None, (starting, self._controller, self._webhook)))
        for part in self._parts:
            part.cancel()

    async def _start(self, installed: asyncio.Event | None) -> None:
        settings = self._settings
        connection = await connect(settings.kubeconfig)
        certificate = ServingCertificate()
        if settings.serve_webhooks and not settings.manage_certificates:
            # HNC's manifests mount a Secret there that is empty until the controller has filled it.
            patient = settings.certificate_dir == usual_certificate_dir()
            mounted = MountedCertificate(settings.certificate_dir, certificate, patient=patient)
            self._spawn("the certificate reloader", mounted.run())
        if settings.serve_webhooks and settings.client_ca_file:
            self._spawn("the client CA reloader", ClientAuthorities(settings.client_ca_file, certificate).run())
        admission = None
        if settings.serve_webhooks:
            admission = self._resources.enter_context(Listener("admission", settings.webhook_address))
        self._serve_probes()
        self._spawn("the heap trimmer", trim_heap())

        self._why_unready = "waiting for the API server"
        with lasting_objects():
            watches = await self._open(Client(connection))
        identity = await _own_identity(await self._open(Client(connection, timeout=5, retries=0)))
        user = identity["username"]
        log.info("connected to %s as %s", connection.server, user)

        # A Pod's token names it even on the node's network, where its host name does not.
        (pod,) = identity.get("extra", {}).get(_POD_NAME) or [os.environ.get("HOSTNAME", "")]
        settings = self._settings = await _with_built_in_rules(settings, watches, pod)
        feed = Feed(watches, settings.scope, with_copies=settings.reconcile, features=feature_feeds(settings))
        awaited = {"loading the forest": feed.loaded}
        hnc_guard = HncGuard(watches, settings.namespace, pod)
        if settings.manage_certificates:
            awaited |= self._manage_certificates(watches, certificate, hnc_guard)
        if settings.reconcile:
            self._spawn("the lookout for HNC", hnc_guard.run())
            await self._start_controller(connection, feed, hnc_guard)
        if admission:
            awaited["waiting for a certificate"] = certificate.loaded
            with lasting_objects():
                import_fastapi()
                from webhook.app import create_app
                from webhook.http.callers import screening
                from webhook.http.capacity import CALLS_PER_ADDRESS
                from webhook.runtime.shared_reads import SharingClient

            client = await self._open(SharingClient(connection, timeout=8, pool=2 * CALLS_PER_ADDRESS, retries=1))
            app = create_app(feed, client, namespace=settings.namespace, own_users=settings.controller_users | {user})
        self._resources.enter_context(short_pauses())
        self._spawn("the feed", feed.run())

        for stage, event in awaited.items():
            self._why_unready = stage
            await event.wait()
        if settings.reconcile:
            self._watchdog.follows_trees = feed.structure.caught_up.is_set
        if admission:
            # Until now connections were refused, so open webhooks have let other people's writes by without a wait.
            delay = settings.shutdown_delay_seconds
            protocol = screening(settings.client_names)
            serving = admission.serve(
                app, tls=certificate.context, stop=self._stop, drain_seconds=delay, protocol=protocol
            )
            self._webhook = self._spawn("the webhook", serving)
            await admission.listening.wait()
            log.info("serving admission on %s", admission.address)
        self._ready.set()
        if installed:
            self._why_unready = "registering the webhooks"
            await installed.wait()
        self._why_unready = ""
        log.info("ready")

    def _serve_probes(self) -> None:
        self._spawn("the watchdog", self._watchdog.run())
        self._metrics.flag("hedgerow_ready", "Whether the readiness probe succeeds", lambda: not self._readiness())
        self._metrics.flag("hedgerow_stalled", "Whether work stands still", lambda: self._watchdog.stall)
        disable_created_metrics()  # type: ignore[no-untyped-call]
        REGISTRY.register(self._metrics)
        self._resources.callback(REGISTRY.unregister, self._metrics)
        health = probes.health_app(self._readiness, self._watchdog.why_dead)
        # A kubelet waits one second, which a busy event loop under a CPU limit can miss.
        for purpose, address, app, serve_on in (
            ("health probes", self._settings.health_address, health, Listener.serve_apart),
            ("metrics", self._settings.metrics_address, probes.metrics_app(), Listener.serve),
        ):
            if address:
                listener = self._resources.enter_context(Listener(purpose, address))
                self._spawn(f"the server of {purpose}", serve_on(listener, app))
                log.info("serving %s on %s", purpose, listener.address)

    def _readiness(self) -> str:
        # Admission reads live when it must, so taking it out of its Service would only turn a stall into an outage.
        return self._why_unready or ("" if self._settings.serve_webhooks else self._watchdog.stall)

    def _manage_certificates(
        self, client: Client, certificate: ServingCertificate, hnc_guard: HncGuard
    ) -> dict[str, asyncio.Event]:
        with lasting_objects():
            from certs.serving.secret import Issuer, SecretCertificate

        settings, awaited = self._settings, {}
        if settings.reconcile:
            # Not under the Lease: it is safe without, and admission should not wait for an election.
            issuer = Issuer(client, settings.namespace, settings.extra_certificate_hosts)
            self._spawn("the certificate issuer", hnc_guard.issuing.while_off(issuer.run))
            # HNC's own rollout ends only once its successor is ready, and until then the CA is HNC's to publish.
            hnc_guard.issuing.on_wait = issuer.published.set
            awaited["publishing the CA"] = issuer.published
        if settings.serve_webhooks:
            self._spawn("the certificate reloader", SecretCertificate(client, settings.namespace, certificate).run())
        return awaited

    async def _start_controller(self, connection: Connection, feed: Feed, hnc_guard: HncGuard) -> None:
        with lasting_objects():
            from controller.manager import RECONCILERS
            from controller.runtime.controller import Controller
            from controller.runtime.reconciler import Context

        settings = self._settings
        lease = None
        if settings.leader_election:
            renewals = await self._open(Client(connection, timeout=4, retries=0))
            lease = Lease(renewals, settings.namespace, settings.leader_election_id)
        fence = lease.fence if lease else None
        writes = await self._open(Client(connection, pool=128, qps=settings.apiserver_qps, fence=fence))
        self._metrics.flag(
            "hedgerow_leader",
            "Whether this process reconciles",
            lambda: hnc_guard.reconciling.is_off and (not lease or lease.is_held),
        )

        async def reconcile() -> None:
            controller = Controller(Context(feed, writes, settings), RECONCILERS)
            if lease:
                await feed.loaded.wait()  # A replica that cannot load must not keep the Lease from one that can.
            await (lease.lead(controller.run) if lease else controller.run())

        self._controller = self._spawn("the controller", hnc_guard.reconciling.while_off(reconcile))

    async def _open(self, client: Client) -> Client:
        return await self._resources.enter_async_context(client)

    def _spawn(self, name: str, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        async def supervise() -> None:
            await work
            if not self._stop.is_set():
                raise ServeError(f"{name} ended unasked")

        task = self._tasks.create_task(supervise(), name=name)
        task.add_done_callback(lambda _: work.close())  # It may be cancelled before it has begun.
        self._parts.append(task)
        return task


async def _with_built_in_rules(settings: Settings, client: Client, pod: str) -> Settings:
    """After a change of image alone, no flag states what HNC 1.0 did by itself."""
    if not pod or settings.scope.nopropagation_labels:
        return settings
    while True:
        try:
            if await inherits_rancher_rule(client, settings.namespace, pod):
                break
            return settings
        except KubeError as error:
            log.warning("waiting for the API server: %s", error)
            await asyncio.sleep(4 * _RETRY_SECONDS)
    log.info("objects with %s are not copied, as in HNC 1.0; any --nopropagation-label replaces that rule", RANCHERS)
    scope = replace(settings.scope, nopropagation_labels=frozenset([RANCHER_LABEL]))
    return settings.model_copy(update={"scope": scope})


async def _own_identity(client: Client) -> Json:
    """Ask the API server who we are, and wait for it unless the credentials are what is wrong."""
    complaint = ""
    while True:
        try:
            review = await client.create(SELF_REVIEWS, SELF_REVIEWS.type_meta)
            return dict(review["status"]["userInfo"])
        except (Unreachable, ApiError) as error:
            code = error.code if isinstance(error, ApiError) else None
            if code == HTTPStatus.UNAUTHORIZED:
                raise ConfigError("the API server refused our credentials; check the kubeconfig's user") from None
            if code == HTTPStatus.NOT_FOUND:
                raise ConfigError("the server has no SelfSubjectReview; Kubernetes 1.30 or later is needed") from None
            if isinstance(error, Untrusted):
                raise ConfigError(f"{error}; check the kubeconfig's certificate authority") from None
            if str(error) != complaint:
                log.warning("waiting for the API server: %s", error)
                complaint = str(error)
        await asyncio.sleep(_RETRY_SECONDS)
