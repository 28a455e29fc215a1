"""A site without a control plane: Hedgerow's own webhook and controller, on the imitation of Kubernetes."""

import asyncio
import io
import itertools
import logging
import random
import time
from contextlib import aclosing, asynccontextmanager, contextmanager
from unittest.mock import patch
from urllib.parse import unquote

import httpx
import orjson

from cli.install.objects import crds, user_roles
from cli.serve import flags
from controller.manager import RECONCILERS
from controller.runtime.controller import Controller
from controller.runtime.reconciler import Context
from shared.admission.registration import configurations
from shared.feed import Feed
from shared.feed.feature_list import feature_feeds
from shared.kube.client import Client, Reply
from shared.kube.clock import clock
from shared.kube.errors import ApiError
from tests.support.api import Api, Refused
from tests.support.imitation import rbac
from tests.support.imitation.clock import skipping_runner
from tests.support.imitation.server import Server
from tests.support.imitation.store import StatusError
from tests.support.kinds import CONFIG, HEDGEROW_USER
from webhook.app import create_app

_REPLICAS = 3
_LATENCY = 0.002


def _trimmed(item, *, metadata_only):
    return {"metadata": item["metadata"]} if metadata_only else item


class _HedgerowClient(Client):
    def __init__(self, server):
        self._server = server
        self._slow_kinds = set()

    async def send(self, method, path, params, headers, body=None, **_):
        await asyncio.sleep(_LATENCY)
        try:
            if method != "GET":
                answer = await self._server.write(
                    HEDGEROW_USER, method, unquote(path), params or {}, orjson.loads(body)
                )
            else:
                answer = self._server.read(HEDGEROW_USER, unquote(path), params or {})
                partial = "PartialObjectMetadata" in headers["Accept"]
                if "items" in answer:
                    answer["items"] = [_trimmed(item, metadata_only=partial) for item in answer["items"]]
                else:
                    answer = _trimmed(answer, metadata_only=partial)
        except StatusError as error:
            raise ApiError(error.status) from None
        return Reply(200, {}, orjson.dumps(answer))

    @asynccontextmanager
    async def watch(self, resource, query, version, seconds):
        source = self._server.store.watch(resource.plural, int(version), query.namespace, query.labels, query.fields)
        async with aclosing(source):
            yield (
                {"type": sort, "object": orjson.loads(orjson.dumps(_trimmed(item, metadata_only=query.metadata_only)))}
                async for sort, item in source
            )


class _UserClient(Api):
    def __init__(self, server, loop, user):
        self._server, self._loop, self._user = server, loop, user
        self.warnings = server.warnings[user]

    def as_user(self, user):
        return _UserClient(self._server, self._loop, user)

    def can(self, verb, kind, namespace=""):
        return rbac.allows(self._server.store, self._user, verb, kind.group, kind.plural, namespace)

    def request(self, method, path, body=None, *, params=None, headers=None):
        try:
            if method == "GET":
                return self._server.read(self._user, path, params or {})
            return self._loop.run_until_complete(self._server.write(self._user, method, path, params or {}, body))
        except StatusError as error:
            raise Refused(httpx.Response(error.status["code"], json=error.status)) from None


class MemorySite:
    tick, quiet, patience, beat = 0.25, 1, 60, 4

    def __init__(self, loop, setting, log):
        self._loop, self._log = loop, log
        given = [f"--managed-namespace-label={key}" for key in setting.managed_labels]
        parsed = flags.parse(
            flags.manager_parser("hedgerow"), [*given, "--enable-hrq", "--excluded-namespace=hnc-system"]
        )
        self._settings = flags.settings_from(parsed)
        self._server = Server(crds(), self._review)
        self._client = _HedgerowClient(self._server)
        self.operator = _UserClient(self._server, loop, rbac.ADMIN)
        self._processes, self._feeds, self._apps = {}, {}, {}
        self._turns = itertools.cycle(f"webhook {number + 1}" for number in range(_REPLICAS))
        loop.run_until_complete(self._install())
        for name in ("controller", *itertools.islice(self._turns, _REPLICAS)):
            self._start(name)
        while not self.operator.find(CONFIG, "config"):
            self.sleep(self.tick)
        self.recover()

    async def _install(self):
        store = self._server.store
        store.add("namespaces", {"metadata": {"name": self._settings.namespace}})
        for role in rbac.built_in_roles(user_roles()):
            store.add("clusterroles", role)
        for item in configurations(self._settings.scope, [HEDGEROW_USER], lambda path: {"url": path}, quotas="Fail"):
            store.add(f"{item['kind'].lower()}s", item)

    def _start(self, name, delay=0):
        settings, reconciles = self._settings, name == "controller"
        feed = Feed(self._client, settings.scope, with_copies=reconciles, features=feature_feeds(settings))
        self._feeds[name] = feed
        if not reconciles:
            own_users = frozenset({HEDGEROW_USER})
            self._apps[name] = create_app(feed, self._client, namespace=settings.namespace, own_users=own_users)

        async def run():
            await asyncio.sleep(delay)
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(feed.run())
                if reconciles:
                    tasks.create_task(Controller(Context(feed, self._client, settings), RECONCILERS).run())

        self._processes[name] = self._loop.create_task(run())

    async def _review(self, path, review):
        transport = httpx.ASGITransport(self._apps[next(self._turns)])
        request = httpx.Request("POST", f"http://webhook.test{path}", content=orjson.dumps(review))
        return orjson.loads(await (await transport.handle_async_request(request)).aread())

    def now(self):
        return time.monotonic()

    def sleep(self, seconds):
        self._loop.run_until_complete(asyncio.sleep(seconds))
        for process in self._processes.values():
            if process.done():
                raise process.exception()

    def disturb(self, random):
        name = random.choice(["controller", f"webhook {random.randint(1, _REPLICAS)}"])
        self._processes[name].cancel()
        self._start(name, delay=random.uniform(0, 3) if name == "controller" else 0)
        return name

    def recover(self):
        while not all(feed.loaded.is_set() for feed in self._feeds.values()):
            self.sleep(self.tick)

    def log(self):
        return self._log.getvalue()


@contextmanager
def memory_site(setting):
    handler, state = logging.StreamHandler(io.StringIO()), random.getstate()
    logging.getLogger().addHandler(handler)
    random.seed(0)  # For Hedgerow's jitter.
    try:
        with skipping_runner() as runner, patch.object(clock, "_origin", time.time() - time.monotonic()):
            yield MemorySite(runner.get_loop(), setting, handler.stream)
    finally:
        logging.getLogger().removeHandler(handler)
        random.setstate(state)
