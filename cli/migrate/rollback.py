"""From Hedgerow back to HNC, from a finished takeover or from any point of an interrupted one."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from certs.serving.rotation import bundles_of, with_bundle
from cli.install.apply import removal
from cli.install.apply.rollout import HOOKS, WEBHOOK_KINDS, resolve, title, wait_for
from cli.install.apply.waiting import wait_until
from cli.install.core.resource_list import HNC_EXTENSION, OPEN_DOOR
from cli.install.core.servers import CONTROLLER
from cli.install.core.workloads import APP, selector
from cli.install.errors import InstallError
from cli.install.kinds import DEPLOYMENTS
from cli.migrate.record import CERTIFICATE_KINDS, NAME, Record
from cli.migrate.steps import Step, refuse_if_helm_manages, scale, wait_for_pods_to_go
from shared.api import keys
from shared.api.names import quote
from shared.api.resource import CLUSTER_ROLE_BINDINGS, NAMESPACES, SECRETS, Json, Resource
from shared.kube.client import Client, Query
from shared.kube.errors import ApiError
from shared.preview.changes import NOTES

# HNC would let these go stale, and a later takeover would trust them. The exception explains labels that stay.
_PERISHABLE = NOTES - {keys.INITIAL_POD_SECURITY}


@dataclass(frozen=True)
class Rollback:
    client: Client
    namespace: str
    record: Record
    seconds: float
    extension: str = HNC_EXTENSION  # The Deployment behind HNC's list API.

    def steps(self) -> list[Step]:
        return [
            Step("Stopping Hedgerow's controller", self._stop_controller),
            Step("Starting HNC", self._start_hnc),
            Step("Restoring HNC's webhook configurations", self._restore_configurations),
            Step("Restoring HNC's Services", self._restore_the_rest),
            Step("Removing Hedgerow", self._remove_hedgerow),
            Step("Taking Hedgerow's bookkeeping off the namespaces", self._unlabel),
            Step("Deleting the record", partial(self.client.delete, SECRETS, NAME, self.namespace)),
        ]

    async def _added(self, *kinds: str) -> removal.Found:
        """Find what HNC did not have: all of it, or these kinds."""
        return [
            (resource, item)
            for resource, item in await removal.installed(self.client, self.namespace)
            if title(item) not in self.record.objects and resource.kind not in CERTIFICATE_KINDS
            if resource.kind in kinds or not kinds
        ]

    async def _stop_controller(self) -> None:
        # Checked before anything is stopped, so that the cluster is never left without a controller.
        for name in self.record.replicas:
            if not await self.client.find(DEPLOYMENTS, name, self.namespace, metadata_only=True):
                raise InstallError(f"HNC's Deployment {quote(name)} has been deleted; create it again with 0 replicas")
        labels = selector(CONTROLLER)
        found = [pair for pair in await self._added(DEPLOYMENTS.kind) if labels.items() <= _labels(pair[1]).items()]
        for _, item in found:
            refuse_if_helm_manages(item)
        await removal.remove(self.client, found)
        await wait_for_pods_to_go(self.client, self.namespace, labels, self.seconds)

    async def _start_hnc(self) -> None:
        bindings = await self._added(CLUSTER_ROLE_BINDINGS.kind)
        await removal.remove(self.client, [pair for pair in bindings if title(pair[1]) == OPEN_DOOR])
        # One that was found stopped is started all the same, since its webhooks are about to need it.
        counts = [(name, count or 1) for name, count in self.record.replicas.items() if name != self.extension]
        scaled = [await scale(self.client, self.namespace, name, count) for name, count in counts]
        await wait_for(self.client, scaled, self.seconds)

    async def _restore_configurations(self) -> None:
        # These come first, since Hedgerow serves HNC's paths while HNC does not serve all of Hedgerow's.
        await self._restore([item for item in self.record.objects.values() if item["kind"] in WEBHOOK_KINDS])
        await removal.remove(self.client, await self._added(*HOOKS))

    async def _restore_the_rest(self) -> None:
        await self._restore([item for item in self.record.objects.values() if item["kind"] not in WEBHOOK_KINDS])
        if self.extension in self.record.replicas:  # Only now does it have its rights again.
            await scale(self.client, self.namespace, self.extension, self.record.replicas[self.extension])

    async def _restore(self, items: list[Json]) -> None:
        for resource, item in await resolve(self.client, items):
            await self._persist(title(item), partial(self._put, resource, item))

    async def _put(self, resource: Resource, item: Json) -> None:
        stored = await self.client.find(resource, item["metadata"]["name"], item["metadata"].get("namespace", ""))
        if not stored:
            await self.client.create(resource, item)
            return
        # The CA may have been renewed since.
        if resource.kind in WEBHOOK_KINDS and (bundle := max(bundles_of(stored), default="")):
            item = with_bundle(item, bundle)
        metadata = stored["metadata"] | {"labels": None, "annotations": None} | item["metadata"]
        await self.client.replace(resource, item | {"metadata": metadata})

    async def _remove_hedgerow(self) -> None:
        await removal.remove(self.client, await self._added(DEPLOYMENTS.kind))
        await wait_for_pods_to_go(self.client, self.namespace, APP, self.seconds)  # They need their rights until then.
        await removal.remove(self.client, [*await self._added(), *await removal.ledgers(self.client, self.namespace)])
        await self._persist("the markers", partial(removal.remove_markers, self.client, self.namespace))

    async def _unlabel(self) -> None:
        async def unlabel() -> None:
            patch = {"metadata": {"labels": {keys.HAS_CHILDREN: None}, "annotations": dict.fromkeys(_PERISHABLE)}}
            for item in await self.client.list(NAMESPACES, Query(metadata_only=True)):
                annotations = item["metadata"].get("annotations") or ()
                if keys.HAS_CHILDREN in _labels(item) or _PERISHABLE.intersection(annotations):
                    await self.client.patch(NAMESPACES, item["metadata"]["name"], "", patch)

        await self._persist("the namespaces", unlabel)

    async def _persist(self, subject: str, write: Callable[[], Awaitable[None]]) -> None:
        """Write again after a lost race, or a call to a webhook Pod that has just gone."""

        async def written() -> bool:
            try:
                await write()
            except ApiError as error:
                if not error.stale and "failed calling webhook" not in error.message:
                    raise
                return False
            return True

        await wait_until(written, f"cannot update {subject}; does HNC's webhook answer?", self.seconds)


def _labels(item: Json) -> dict[str, str]:
    return item["metadata"].get("labels") or {}
