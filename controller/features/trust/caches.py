"""The watches behind registry trust, and the certificates read from Secrets."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

from certs.errors import CertificateError
from shared.api.features.trust.models import (
    CERT_INJECTIONS,
    DAEMON_SETS,
    HARBOR_CLUSTERS,
    INJECTION_ENABLED,
    INJECTION_LABEL,
    NODES,
)
from shared.api.names import is_dns_subdomain, quote
from shared.api.resource import CONFIG_MAPS, EVENTS, PODS, SECRETS, Json, Resource
from shared.forest.conditions import Problem
from shared.forest.features.trust.grants import Authorities, Injection, generator_of
from shared.forest.features.trust.nodes import Complaint, Node
from shared.forest.features.trust.rollout import AgentPod, Surroundings
from shared.forest.features.trust.sources import Registry, is_generated_secret, read_registry
from shared.forest.features.trust.sweeps import departure
from shared.kube.client import EVERYTHING, Client, Query
from shared.kube.errors import KubeError
from shared.kube.runtime.informer import Informer, Stamp
from shared.kube.runtime.watches import Member, Watches

UNREADABLE = "SecretUnreadable"

_METADATA = Query(metadata_only=True)
_LABELLED = Query(labels=f"{INJECTION_LABEL}={INJECTION_ENABLED}")


class _Secret(NamedTuple):
    uid: str
    version: str
    registry: Registry | None
    generated_by: str

    @classmethod
    def read(cls, item: Json) -> Self:
        generated_by = generator_of(item["metadata"]) if is_generated_secret(item["metadata"]["name"]) else ""
        return cls(*Stamp.read(item), read_registry(SECRETS, item), generated_by)


class TrustCaches(Watches):
    def __init__(
        self,
        watching: Client,
        reading: Client,
        agent_namespace: str,
        wake: Callable[[], None],
        wake_sources: Callable[[str], None],
    ) -> None:
        super().__init__(watching)
        self._reading = reading
        self._wake = wake
        self._wake_sources = wake_sources
        self._authorities: dict[tuple[str, str], tuple[str, Authorities]] = {}  # With the Secret's version.
        self._namespaces_with_sources: set[str] = set()
        read_harbor = partial(read_registry, HARBOR_CLUSTERS)
        self.harbors = Informer(
            watching, HARBOR_CLUSTERS, _LABELLED, read_harbor, self._on_harbor, on_state=self.review, optional=True
        )
        self.injections = self.watch(CERT_INJECTIONS, EVERYTHING, Injection.read, self._on_injection, optional=True)
        # By metadata: the body of a Secret is read only if a granted object names it.
        self.secrets = self.watch(SECRETS, _METADATA, _Secret.read, self._on_secret)
        self.pods = self.watch(PODS, Query(agent_namespace), AgentPod.read, self._on_pod)
        self.departed: list[AgentPod] = []  # Pods that ran and are going, until their nodes are on record.
        self._nodes = self.watch(NODES, EVERYTHING, Node.read, self._on_node)
        warnings = Query(agent_namespace, fields="type=Warning")
        self._complaints = self.watch(EVENTS, warnings, Complaint.read, lambda *_: wake())
        for kind in (CONFIG_MAPS, DAEMON_SETS):
            self.watch(kind, _METADATA._replace(namespace=agent_namespace), Stamp.read, lambda *_: wake())

    def disconnect(self) -> None:
        super().disconnect()
        self.harbors.disconnect()  # It is a member only while its CRD exists.

    def _counts_as_current(self, member: Member) -> bool:
        return member.current or member is self.harbors

    def surroundings(self) -> Surroundings:
        complaints = sorted(self._complaints.values(), key=lambda each: each.time)
        return Surroundings(dict(self._nodes.within("")), {each.subject: each for each in complaints})

    def registries_in(self, namespace: str) -> list[Registry]:
        labelled = (stamp.registry for stamp in self.secrets.within(namespace).values())
        return [*self.harbors.within(namespace).values(), *filter(None, labelled)]

    def generated_in(self, namespace: str) -> list[tuple[Resource, str, str]]:
        """Give the kind and name of each generated object, and its source's UID."""
        injections, secrets = self.injections.within(namespace), self.secrets.within(namespace)
        return [
            *((CERT_INJECTIONS, name, each.generated_by) for name, each in injections.items() if each.generated_by),
            *((SECRETS, name, each.generated_by) for name, each in secrets.items() if each.generated_by),
        ]

    async def authorities(self, namespace: str, name: str) -> Authorities:
        """Give a Secret's certificates, or why it has none. Each version is read once."""
        if not is_dns_subdomain(name):  # The API server would answer with an error, which would be retried for ever.
            return _authorities_of(name, None)
        stamp, known = self.secrets.get(namespace, name), self._authorities.get((namespace, name))
        version = stamp.version if stamp else ""
        if known and known[0] == version:
            return known[1]
        try:
            found = _authorities_of(name, await self._reading.find(SECRETS, name, namespace))
        except KubeError as error:
            return Problem("", UNREADABLE, f"Could not read Secret {quote(name)}: {error}")
        # An absence is kept only if the watch agrees, since it would otherwise never say when that ends.
        if stamp or isinstance(found, Problem):
            self._authorities[namespace, name] = version, found
        return found

    def _on_pod(self, _namespace: str, _name: str, old: AgentPod | None, new: AgentPod | None) -> None:
        if pod := departure(old, new):
            self.departed.append(pod)
        self._wake()

    def _on_node(self, _namespace: str, _name: str, old: Node | None, new: Node | None) -> None:
        if not (old and new and old._replace(version=new.version) == new):  # Most changes are heartbeats.
            self._wake()

    def _on_injection(self, namespace: str, _: str, old: Injection | None, new: Injection | None) -> None:
        if old and not (new and new.secret == old.secret):
            self._authorities.pop((namespace, old.secret), None)
        self._wake()
        if namespace in self._namespaces_with_sources or (new and new.generated_by):
            self._wake_sources(namespace)

    def _on_secret(self, namespace: str, name: str, old: _Secret | None, new: _Secret | None) -> None:
        self._authorities.pop((namespace, name), None)
        if any(injection.secret == name for injection in self.injections.within(namespace).values()):
            self._wake()
        if new and new.registry:
            self._namespaces_with_sources.add(namespace)
        if namespace in self._namespaces_with_sources or (new and new.generated_by):
            self._wake_sources(namespace)

    def _on_harbor(self, namespace: str, *_: object) -> None:
        self._namespaces_with_sources.add(namespace)
        self._wake_sources(namespace)


def _authorities_of(name: str, secret: Json | None) -> Authorities:
    if not secret:
        return Problem("", "SecretMissing", f"There is no Secret {quote(name)} in this namespace")
    from certs.node_agent.authorities import authorities_in  # It loads cryptography, which costs megabytes.

    try:
        return authorities_in(secret.get("data") or {})
    except CertificateError as error:
        return Problem("", "SecretInvalid", f"Secret {quote(name)} cannot be used: {error}")
