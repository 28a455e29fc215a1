"""Takes the steps of a plan with the caller's rights. Each reads what is stored first, so it can be taken twice."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from itertools import groupby

import click

from cli.plugin.features.organisation.cluster import Cluster
from cli.plugin.features.organisation.file import File
from cli.plugin.features.organisation.model import Address, Node
from cli.plugin.features.organisation.plan import STAND_BY, Phase, Step, Verb, entry_for
from cli.plugin.features.organisation.writes import Write, node_writes, object_write, with_metadata
from cli.plugin.hierarchy import reorganise
from cli.plugin.hierarchy.anchors import readiness
from cli.plugin.hierarchy.settings import update
from cli.plugin.render.terminal import say
from cli.plugin.runtime.session import Session, attempting, for_each
from shared.api import keys
from shared.api.names import quote
from shared.api.resource import ANCHORS, HIERARCHIES, NAMESPACES, Json, Resource
from shared.kube.errors import ApiError

_POLL_SECONDS = 0.1
_ATTEMPTS = 50
_AT_ONCE = 8
_DONE = {Verb.CREATE: "Created", Verb.MOVE: "Moved", Verb.CHANGE: "Changed", Verb.DELETE: "Deleted"}


def is_denial(error: click.ClickException) -> bool:
    """Tell a webhook's refusal, which depends on the state of the trees, from a missing right or a failure."""
    cause = error.__cause__
    return isinstance(cause, ApiError) and cause.code < 500 and cause.message.startswith("admission ")


class Taker:
    def __init__(self, session: Session, file: File, cluster: Cluster, timeout: float, *, quotas: bool = True) -> None:
        self.file = file
        self.cluster = cluster
        self.done = 0
        self._session = session
        self._client = session.client
        self._timeout = timeout
        self._awaits_limits = quotas  # With hierarchical quotas off, nothing would ever report on one.
        self._placed: set[str] = set()  # The caller's rights in these may still be on their way.

    async def take_all(self, steps: Sequence[Step]) -> None:
        """A step that admission refuses is tried again once others have been taken, which may have made room."""
        for _, phase in groupby(steps, lambda step: step.rank[0]):
            left = list(phase)
            while left:
                before, (left, denials) = len(left), await self._take_possible(left)
                if len(left) == before:
                    raise denials[0]

    async def _take_possible(self, steps: list[Step]) -> tuple[list[Step], list[click.ClickException]]:
        left: list[Step] = []
        denials: list[click.ClickException] = []

        async def attempt(step: Step) -> None:
            try:
                with attempting(f"{step.verb} {step.subject}"):
                    await self._take(step, dry_run=False)
            except click.ClickException as error:
                if not is_denial(error):
                    raise
                left.append(step)
                denials.append(error)
            else:
                self.done += 1
                say(f"{_DONE[step.verb]} {step.subject}{f': {step.detail}' if step.detail else ''}")

        for _, same in groupby(steps, lambda step: step.rank):
            held = {step: self._must_wait(step, left) for step in same}
            left += filter(held.__getitem__, held)
            ready = [step for step in held if not held[step]]
            await for_each(attempt, ready, 1 if ready and ready[0].verb is Verb.MOVE else _AT_ONCE)
        return left, denials

    def _must_wait(self, step: Step, left: Sequence[Step]) -> bool:
        if not left:
            return False
        if step.rank[0] is Phase.PRUNE_NAMESPACES:  # With cascading allowed, it would take the refused one along.
            return any(step.namespace in self.cluster.organisation.lineage(each.namespace) for each in left)
        if step.rank[0] is not Phase.TREE_AND_LIMITS:
            return True
        above = {"", *self.file.lineage(step.namespace)[1:]} - {step.namespace}
        return any(each.namespace in above or (each.namespace == step.namespace and not each.address) for each in left)

    async def rehearse(self, step: Step) -> None:
        """Send a step as a dry run, if the namespaces that it needs exist already."""
        present, name = self.cluster.organisation.nodes, step.namespace
        needed = name if step.address or step.verb is Verb.DELETE else self.file.nodes[name].parent
        if needed in self.file.nodes and needed not in present:
            return
        with attempting(f"{step.verb} {step.subject}"):
            await self._take(step, dry_run=True)

    async def _take(self, step: Step, *, dry_run: bool) -> None:
        if step.verb is Verb.DELETE:
            await self._delete(step, dry_run)
        elif step.address:
            await self._put_object(step.address, entry_for(step, step.address, self.file, self.cluster), dry_run)
        elif step.verb is Verb.MOVE:
            await (self._rehearse_move if dry_run else self._move)(self.file.nodes[step.namespace])
        else:
            await self._put_namespace(self.file.nodes[step.namespace], dry_run)

    async def _put_namespace(self, node: Node, dry_run: bool) -> None:
        old = self.cluster.organisation.nodes.get(node.name)
        if dry_run and old and (old.parent, old.is_full) != (node.parent, node.is_full):
            return
        if old and node.own_labels:  # One that a profile hides for now must not be written over it.
            beneath = self.cluster.labels_beneath(node.name)
            node = node._replace(own_labels=dict(node.own_labels.items() - beneath.items()))
        for write in node_writes(node):
            if write.resource == HIERARCHIES and not old and (dry_run or not (node.is_full or node.cascade)):
                return
            await self._put(write, dry_run)
            if not dry_run and not (old and old.has_anchor):
                self._placed.add(node.name)
                if write.resource == ANCHORS:
                    await self._await_anchor(node)

    async def _await_anchor(self, node: Node) -> None:
        async def lacks() -> str:
            state = readiness(await self._client.find(ANCHORS, node.name, node.parent))
            return "" if state.ready else f"{state.message} ({state.reason})"

        await self._wait(f"subnamespace {quote(node.name)}", lacks)

    async def _move(self, node: Node) -> None:
        """The steps of `move`, `adopt` and `release` resume by themselves, and never leave it without a parent."""
        travel = partial(reorganise.travel, self._session, timeout=self._timeout, quiet=True)
        old = self.cluster.organisation.nodes[node.name]
        if not node.is_full:
            await travel("adopt" if old.is_full else "move", node.name, node.parent)
        else:
            await travel("release", node.name, "")
            await update(self._client, node.name, parent=node.parent, cascade=None)
        self._placed.update(self.file.subtrees([node.name]))

    async def _rehearse_move(self, node: Node) -> None:
        old = self.cluster.organisation.nodes[node.name]
        verb = "release" if node.is_full else "adopt" if old.is_full else "move"
        await reorganise.check(self._client, *await reorganise.plan(self._client, verb, node.name, node.parent))
        if old.is_full:
            await update(self._client, node.name, parent=node.parent, cascade=None, dry_run=True)

    async def _put_object(self, address: Address, entry: Json, dry_run: bool) -> None:
        part, namespace, name = address
        old = self.cluster.organisation.objects.get(address)
        write = object_write(address, entry)

        def guarded(item: Json) -> Json:
            if "uid" in item["metadata"] and (keeper := part.keeper(item)):
                raise click.ClickException(f"{address} is not the file's to write, since {keeper}")
            return write.change(item)

        async def lacks() -> str:
            is_in_force = part.is_in_force(await self._client.get(part.resource, name, namespace))
            return "" if is_in_force else "it is not in force; check that Hedgerow's controller is running"

        if old is not None and part.must_replace(old, entry):
            await self._replace(address, write, dry_run)
            return
        stored = await self._put(write._replace(change=guarded), dry_run)
        if self._awaits_limits and not dry_run and not part.is_in_force(stored):
            await self._wait(str(address), lacks)

    async def _replace(self, address: Address, write: Write, dry_run: bool) -> None:
        """A binding's role cannot be changed. A second one keeps its subjects, who may be the caller, from a gap."""
        stand_by = write._replace(name=write.name[:240] + STAND_BY)
        await self._put(stand_by, dry_run)
        if dry_run:
            return
        held = self._stored(write.resource, write.name, write.namespace)
        kept = {field: held.get(field) for field in ("labels", "annotations")}
        await self._remove(write.resource, write.name, write.namespace, held["uid"], dry_run)
        self._placed.add(address.namespace)
        await self._put(write._replace(change=lambda item: write.change(with_metadata(item, **kept))), dry_run)
        await self._remove(write.resource, stand_by.name, write.namespace, "", dry_run)

    async def _put(self, write: Write, dry_run: bool) -> Json:
        for attempts_left in reversed(range(_ATTEMPTS)):
            try:
                stored = await self._find(write)
                item = write.change(stored or write.blank)
                is_needless = write.resource == HIERARCHIES and "spec" not in item
                if item == stored or is_needless:
                    return item
                send = self._client.replace if stored else self._client.create
                return await send(write.resource, item, dry_run=dry_run)
            except ApiError as error:
                is_early = error.code == 403 and write.namespace in self._placed and "admission " not in error.message
                if not attempts_left or not (is_early or (error.stale and error.reason != "NotFound")):
                    raise
            await asyncio.sleep(_POLL_SECONDS)
        raise AssertionError

    async def _find(self, write: Write) -> Json | None:
        stored = await self._client.find(write.resource, write.name, write.namespace)
        if stored and "deletionTimestamp" in stored["metadata"]:
            subject = f"{write.resource.kind} {quote(write.name)}"
            raise click.ClickException(f"{subject} is being deleted; wait until it has gone")
        return stored

    async def _delete(self, step: Step, dry_run: bool) -> None:
        """The UID is that of the object which was shown, so a later one of the same name is safe."""
        if step.address:
            place = step.address.part.resource, step.address.name, step.namespace
        elif (node := self.cluster.organisation.nodes[step.namespace]).has_anchor:
            place = ANCHORS, node.name, node.parent
        else:
            place = NAMESPACES, node.name, ""
        if step.address or not dry_run or self._is_rehearsable(step.namespace):
            await self._remove(*place, self._stored(*place)["uid"], dry_run)

    def _is_rehearsable(self, name: str) -> bool:
        present = self.cluster.organisation
        return present.nodes[name].has_anchor or name not in present.children

    def _stored(self, resource: Resource, name: str, namespace: str) -> Json:
        metadata: Json = self.cluster.snapshot.objects[resource.name][namespace, name]["metadata"]
        return metadata

    async def _remove(self, resource: Resource, name: str, namespace: str, uid: str, dry_run: bool) -> None:
        """A namespace's children have just been deleted, and are in the way until the controller has acted."""
        for attempts_left in reversed(range(_ATTEMPTS)):
            try:
                await self._client.delete(resource, name, namespace, uid=uid, dry_run=dry_run)
            except ApiError as error:
                has_children = error.has_cause(keys.CAUSE_HAS_CHILDREN) or (
                    resource == NAMESPACES and error.code == 403 and name in self.cluster.organisation.children
                )
                if has_children and attempts_left and not dry_run:
                    await asyncio.sleep(self._timeout / _ATTEMPTS or 1)
                    continue
                if error.code != 404:
                    raise
            return

    async def _wait(self, subject: str, lacks: Callable[[], Awaitable[str]]) -> None:
        why = "the API server has not answered"
        try:
            async with asyncio.timeout(self._timeout or None):
                while why := await lacks():  # noqa: ASYNC110
                    await asyncio.sleep(_POLL_SECONDS)
        except TimeoutError:
            raise click.ClickException(f"{subject} is not ready after {self._timeout:g}s: {why}") from None
