"""Who may vouch for which registry, and what therefore goes to the nodes."""

from collections.abc import Callable, Collection, Iterable, Mapping
from enum import Enum, auto
from typing import NamedTuple, Self

from shared.api import keys
from shared.api.features.trust import registries
from shared.api.features.trust.bundle import BUNDLE_LIMIT, Bundle, Certificate, Placement, Share
from shared.api.features.trust.models import Grant, RegistryTrust
from shared.api.names import is_dns_subdomain, quote
from shared.api.resource import Json
from shared.forest.conditions import ACTIVITIES_HALTED, Problem
from shared.forest.copies.holds import Hold
from shared.forest.policy.policies import Policy
from shared.forest.tree import Forest

NOT_GRANTED = "NotGranted"

# More than the quotes, commas and brackets round one entry of a bundle.
_PUNCTUATION = 16


class Injection(NamedTuple):
    """A CertInjection."""

    namespace: str
    name: str
    host: str
    secret: str
    uid: str = ""
    version: str = ""
    generation: int = 0
    created: str = ""
    status: Json = {}  # noqa: RUF012
    terminating: bool = False
    generated_by: str = ""

    @classmethod
    def read(cls, item: Json) -> Self:
        metadata, spec = item["metadata"], item.get("spec") or {}
        return cls(
            metadata.get("namespace", ""),
            metadata.get("name", ""),
            spec.get("externalDNS") or "",
            (spec.get("certSecret") or {}).get("name") or "",
            metadata.get("uid", ""),
            metadata.get("resourceVersion", ""),
            metadata.get("generation", 0),
            metadata.get("creationTimestamp", ""),
            item.get("status") or {},
            "deletionTimestamp" in metadata,
            generator_of(metadata),
        )


def generator_of(metadata: Json) -> str:
    """Give the UID of the source from which Hedgerow generated an object, or nothing."""
    if (metadata.get("labels") or {}).get(keys.APP_MANAGED_BY) != keys.GENERATOR:
        return ""
    return next((owner["uid"] for owner in metadata.get("ownerReferences") or () if owner.get("controller")), "")


def faults_of(injection: Injection) -> list[tuple[str, str]]:
    faults = []
    if not registries.is_host(injection.host):
        faults.append(("spec.externalDNS", registries.why_not_host(injection.host)))
    if not is_dns_subdomain(injection.secret):
        advice = f"{quote(injection.secret)} cannot be the name of a Secret; name the one that holds the CA"
        faults.append(("spec.certSecret.name", advice))
    return faults


def grants_over(trust: RegistryTrust, lineage: Iterable[str]) -> list[Grant]:
    names = {registries.ANY, *lineage}
    return [grant for grant in trust.grants if grant.subtree in names]


def trust_of(policy: Policy | None) -> RegistryTrust | None:
    return policy.setting(RegistryTrust) if policy else None


def grant_naming(policy: Policy, namespace: str) -> str:
    return "a registry grant" if namespace in granted_subtrees(trust_of(policy)) else ""


def granted_subtrees(trust: RegistryTrust | None) -> set[str]:
    return {grant.subtree for grant in trust.grants} - {registries.ANY} if trust else set()


class Standing(Enum):
    GRANTED = auto()
    FROZEN = auto()  # What it has on nodes stays, and nothing is added.
    REFUSED = auto()


def standing_of(trust: RegistryTrust | None, forest: Forest, injection: Injection) -> tuple[Standing, Problem | None]:
    """The one answer to "may this object vouch for its host?"."""
    name, host = injection.namespace, injection.host

    def refused(reason: str, message: str) -> tuple[Standing, Problem]:
        return Standing.REFUSED, Problem("", reason, message)

    if not trust:
        return refused(NOT_GRANTED, "The ClusterPolicy has no registryTrust")
    if not registries.is_host(host):
        return refused("InvalidHost", registries.why_not_host(host))
    if not forest.scope.governs(name):
        return refused(NOT_GRANTED, f"No grant applies in {quote(name)}, since {forest.scope.why_ungoverned(name)}")
    if injection.terminating or name not in forest.namespaces or forest.namespaces[name].terminating:
        return refused("Terminating", "It is being deleted, or its namespace is")
    subtrees = {grant.subtree for grant in trust.grants if any(registries.matches(each, host) for each in grant.hosts)}
    if subtrees & {registries.ANY, name}:
        return Standing.GRANTED, None
    lineage = forest.lineage(name)
    # Getting halted is no way to keep a grant: none is held that no ancestor, living or lost, could have.
    hold = Hold.of(forest, lineage)
    if subtrees and hold and not (hold.certain and hold.changes and subtrees.isdisjoint(hold.ancestors)):
        message = f"Nothing is added or removed for {quote(name)} until the hierarchy above it is repaired"
        return Standing.FROZEN, Problem("", ACTIVITIES_HALTED, message)
    if subtrees.intersection(lineage.names):
        return Standing.GRANTED, None
    return refused(
        NOT_GRANTED,
        f"No grant lets {quote(name)} vouch for {quote(host)}; "
        "ask an operator to add one to the ClusterPolicy's registryTrust",
    )


Authorities = tuple[Certificate, ...] | Problem  # What a Secret gave.


class Verdict(NamedTuple):
    injection: Injection
    standing: Standing
    obstacle: Problem | None  # Why it is not in force as it stands.
    authorities: Authorities | None  # None if its Secret was not looked at.
    certificates: tuple[Certificate, ...]  # What it has in the bundle.


def judge(
    trust: RegistryTrust | None,
    forest: Forest,
    injections: Iterable[Injection],
    authorities_of: Callable[[Injection], Authorities],
    shipped: Bundle | None,
) -> dict[str, Verdict]:
    """Decide on each CertInjection, by UID. The oldest get room in the bundle first."""
    verdicts = {}
    room = BUNDLE_LIMIT - len(Bundle(_placement(trust, shipped, swept=False)).text) if trust else 0
    included: set[Certificate] = set()
    for injection in sorted(injections, key=lambda each: (each.created, each.namespace, each.name)):
        standing, obstacle = standing_of(trust, forest, injection)
        authorities = authorities_of(injection) if standing is Standing.GRANTED else None
        share = shipped.shares.get(injection.uid) if shipped and standing is not Standing.REFUSED else None
        certificates = share.certificates if share and share.host == injection.host else ()
        if authorities and not isinstance(authorities, Problem):
            certificates = authorities
        if certificates and (size := _size(injection, certificates, included)) > room:
            message = f"Older CertInjections fill the {BUNDLE_LIMIT >> 10} KiB that nodes can be sent"
            obstacle, certificates = Problem("", "BundleFull", message), ()
        elif certificates:
            room -= size
            included.update(certificates)
        verdicts[injection.uid] = Verdict(injection, standing, obstacle, authorities, certificates)
    return verdicts


def _size(injection: Injection, certificates: tuple[Certificate, ...], included: set[Certificate]) -> int:
    listed = sum(len(each.fingerprint) + len('"",') for each in certificates)
    new = sum(sum(map(len, each)) + each.pem.count("\n") + _PUNCTUATION for each in set(certificates) - included)
    return len(injection.uid) + len(injection.host) + _PUNCTUATION + listed + new


def plan_bundle(
    trust: RegistryTrust | None, verdicts: Mapping[str, Verdict], shipped: Bundle | None, *, swept: bool
) -> Bundle | None:
    """Give what nodes should be sent, or None once no agent is needed. `swept` says that all have had `shipped`."""
    shares = {uid: Share(each.injection.host, each.certificates) for uid, each in verdicts.items() if each.certificates}
    if trust and shares:
        return Bundle(_placement(trust, shipped, swept=swept), shares)
    return Bundle(shipped.placement) if shipped and (shipped.shares or not swept) else None


def only_where_written(shipped: Bundle, written: Collection[str]) -> Bundle:
    """Give what is left to sweep of a bundle that no node can mount. A directory that was never used would block it."""
    used = {*shipped.placement.directories.values(), *shipped.placement.retired}.intersection(written)
    placement = shipped.placement._replace(directories={}, retired=tuple(sorted(used)), containerd_config=None)
    return Bundle(placement, shipped.shares)


def _placement(trust: RegistryTrust, shipped: Bundle | None, *, swept: bool) -> Placement:
    directories, used = trust.directories.by_runtime, set[str]()
    if shipped:
        used = {*shipped.placement.directories.values(), *(() if swept else shipped.placement.retired)}
    retired = tuple(sorted(used.difference(directories.values())))
    return Placement(directories, retired, trust.node_selector, trust.override_default_host, trust.containerd_config)
