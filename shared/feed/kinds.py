"""Follows the HNCConfiguration and discovery, and starts and stops the watches of the kinds that they call for."""

import asyncio
import logging
import time
from contextlib import suppress

from shared.api import keys
from shared.api.catalogue import Catalogue
from shared.api.models import Mode
from shared.api.resource import CONFIGS
from shared.feed.tracked import KindEvents, Tracked
from shared.forest.copies.kinds import ENFORCED, Kind, Resolution, resolve
from shared.forest.records import Config
from shared.forest.scope import Scope
from shared.kube.client import Client, Query, named
from shared.kube.discovery import Discovery
from shared.kube.errors import KubeError
from shared.kube.runtime.tasks import run_all
from shared.kube.runtime.watches import Watches

log = logging.getLogger(__name__)

_REDISCOVER_SECONDS = 10.0
_CATALOGUE_LAG_SECONDS = 3.0  # Discovery follows a CRD only once that is established.


class KindFeed:
    def __init__(self, client: Client, scope: Scope, *, with_copies: bool) -> None:
        self.events = KindEvents()
        self.loaded = asyncio.Event()
        self.resolution = Resolution({}, {})
        self.catalogue: Catalogue | None = None
        self.tracked: dict[str, Tracked] = {}
        only_config = Query(fields=named(keys.CONFIG_NAME))
        self._watches = Watches(client)
        self.configs = self._watches.watch(CONFIGS, only_config, Config.read, self._on_config, optional=True)
        self._client = client
        self._scope = scope
        self._with_copies = with_copies
        self._discovery = Discovery(client)
        self._outdated = asyncio.Event()
        self._resolving = True
        self._alert_until = 0.0

    @property
    def config(self) -> Config | None:
        return self.configs.get("", keys.CONFIG_NAME)

    @property
    def current(self) -> bool:
        """Say whether `resolution` is that of the configuration as it stands."""
        return self.configs.current and not self._resolving

    async def read_live(self, client: Client) -> dict[str, Kind]:
        """Give the kinds in force, with every change that has been acknowledged."""
        item = await client.find(CONFIGS, keys.CONFIG_NAME)
        entries = Config.read(item).entries if item else ()
        if self.current and self.config and self.config.entries == entries:
            return self.resolution.kinds
        return resolve(entries, await self.read_catalogue(), self.resolution.kinds).kinds

    async def read_catalogue(self) -> Catalogue:
        return await self._discovery.read()

    def expect_new_catalogue(self) -> None:
        self._alert_until = time.monotonic() + _CATALOGUE_LAG_SECONDS
        self._outdated.set()

    async def run(self) -> None:
        await run_all(self._watches.run(), self._follow_discovery())

    async def _follow_discovery(self) -> None:
        await self.configs.synced.wait()
        while True:
            await self._rediscover()
            alert = self._resolving or time.monotonic() < self._alert_until
            with suppress(TimeoutError):
                async with asyncio.timeout(0.5 if alert else _REDISCOVER_SECONDS):
                    await self._outdated.wait()

    async def _rediscover(self) -> None:
        self._outdated.clear()
        before = self.catalogue
        try:
            self.catalogue = await self.read_catalogue()
        except KubeError as error:
            # A failed lookup is not an empty one, so the kinds stay as they are.
            log.log(logging.DEBUG if self.catalogue else logging.WARNING, "cannot read discovery: %s", error)
            return
        was_resolving, self._resolving = self._resolving, self._resolving and self._outdated.is_set()
        self._follow(self.catalogue)
        if self.catalogue != before:
            self.events.catalogue_changed.emit()
        if was_resolving:
            self._review_state()

    def _on_config(self, _: str, __: str, old: Config | None, new: Config | None) -> None:
        if (old.entries if old else ()) != (new.entries if new else ()):
            self._resolving = True
            self._outdated.set()
            if self.catalogue:  # A change to Ignore must not wait for discovery.
                self._follow(self.catalogue)
        self.events.config_changed.emit()

    def _follow(self, catalogue: Catalogue) -> None:
        resolution = resolve(self.config.entries if self.config else (), catalogue, self.resolution.kinds)
        if resolution == self.resolution:
            return
        self.resolution = resolution
        wanted = {name: kind for name, kind in resolution.kinds.items() if kind.mode is not Mode.IGNORE}
        for name, tracked in list(self.tracked.items()):
            if name not in wanted or wanted[name].resource != tracked.resource:
                self._watches.stop(tracked.source_watch, tracked.copies)
                del self.tracked[name]
                self.events.kind_changed.emit(tracked)
            elif tracked.sources.mode is not wanted[name].mode:
                tracked.sources.mode = wanted[name].mode
                self.events.kind_changed.emit(tracked)
        for name in wanted.keys() - self.tracked.keys():
            self._track(wanted[name])
        self.events.config_changed.emit()

    def _track(self, kind: Kind) -> None:
        tracked = Tracked(
            self._client, kind, self._scope, self.events, self._review_state, with_copies=self._with_copies
        )
        self.tracked[kind.resource.name] = tracked
        self._watches.start(*tracked.informers)

    def _review_state(self) -> None:
        # A kind that cannot be listed is reported and left alone, so that it does not keep the others waiting.
        if all(kind.loaded or (kind.failure and name not in ENFORCED) for name, kind in self.tracked.items()):
            self.loaded.set()
        self.events.config_changed.emit()
