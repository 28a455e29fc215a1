"""Who is bound to which role, and where each binding came from."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

from shared.api import keys
from shared.api.resource import CLUSTER_ROLE_BINDINGS, ROLE_BINDINGS, ROLES, SERVICE_ACCOUNTS, Json
from shared.forest.copies.bindings import Grant, Holder
from shared.forest.feature_list import CLAIMANTS
from shared.forest.features.access.rules import EVERYTHING, Right, Role, Rules, allows, names_allowed

USER, GROUP, ACCOUNT = "User", "Group", SERVICE_ACCOUNTS.kind
CLUSTER = ""  # In place of a namespace.
_ACCOUNT_USER, _ACCOUNTS = "system:serviceaccount:", "system:serviceaccounts"
_UNAUTHENTICATED = Holder(GROUP, "system:unauthenticated")

RoleRef = tuple[str, str]  # The kind and the name.
Identity = frozenset[Holder]


class Origin(NamedTuple):
    kind: str  # here, ancestor, cluster, or the word for a policy that keeps the binding, such as baseline.
    name: str = ""

    def __str__(self) -> str:
        return f"{self.kind} {self.name}".rstrip()


HERE, FROM_CLUSTER = Origin("here"), Origin("cluster")


class Binding(NamedTuple):
    namespace: str
    name: str
    role: RoleRef
    holders: frozenset[Holder]
    origin: Origin

    @classmethod
    def read(cls, item: Json) -> Self:
        metadata, grant = item["metadata"], Grant.read(item)
        return cls(metadata.get("namespace", CLUSTER), metadata["name"], grant.role, grant.holders, _origin(metadata))

    @property
    def kind(self) -> str:
        return (ROLE_BINDINGS if self.namespace else CLUSTER_ROLE_BINDINGS).kind


# The API server lets this group do anything before it asks RBAC, so deleting its ClusterRoleBinding changes nothing.
BUILT_IN = Binding(CLUSTER, "", ("", ""), frozenset({Holder(GROUP, "system:masters")}), FROM_CLUSTER)


def _origin(metadata: Json) -> Origin:
    if not metadata.get("namespace"):
        return FROM_CLUSTER
    labels = metadata.get("labels") or {}
    if ancestor := labels.get(keys.INHERITED_FROM):
        return Origin("ancestor", ancestor)
    for claimant in CLAIMANTS:
        # One that asks to propagate is not kept from being a source, but still is the policy's.
        if claimant.keeps(ROLE_BINDINGS, metadata) or labels.get(keys.KEPT_BY) == claimant.rank.word:
            return Origin(claimant.rank.word, claimant.keeper_of(metadata))
    return HERE


def account_of(holder: Holder) -> Holder | None:
    """Give the ServiceAccount that a subject stands for, in either of its spellings."""
    if holder.kind == ACCOUNT:
        return holder
    parts = holder.name.removeprefix(_ACCOUNT_USER).split(":")
    is_account = holder.kind == USER and holder.name.startswith(_ACCOUNT_USER) and len(parts) == 2 and all(parts)
    return Holder(ACCOUNT, parts[1], parts[0]) if is_account else None


def identity(holder: Holder, groups: Iterable[str] = ()) -> Identity:
    """Give every subject by which a binding reaches someone: their own, and the groups that Kubernetes adds."""
    subjects = {holder, *(Holder(GROUP, group) for group in groups)}
    if account := account_of(holder):
        user = Holder(USER, f"{_ACCOUNT_USER}{account.namespace}:{account.name}")
        subjects |= {account, user, Holder(GROUP, f"{_ACCOUNTS}:{account.namespace}")}
    if any(each.kind == GROUP and each.name.startswith(f"{_ACCOUNTS}:") for each in subjects):
        subjects.add(Holder(GROUP, _ACCOUNTS))
    is_anonymous = holder == Holder(USER, "system:anonymous") or _UNAUTHENTICATED in subjects
    return frozenset({*subjects, _UNAUTHENTICATED if is_anonymous else Holder(GROUP, "system:authenticated")})


class Holding(NamedTuple):
    holder: Holder
    binding: Binding
    only_names: tuple[str, ...] = ()  # The right is limited to these objects.


class Rbac:
    """The roles and bindings that were read."""

    def __init__(self, roles: Iterable[Json], bindings: Iterable[Json]) -> None:
        self.roles: dict[tuple[str, str], Role] = {
            (item["metadata"].get("namespace", CLUSTER), item["metadata"]["name"]): Role.read(item) for item in roles
        }
        self.bindings = [BUILT_IN, *map(Binding.read, bindings)]
        self._by_holder: dict[Holder, list[Binding]] = defaultdict(list)
        for binding in self.bindings:
            for holder in binding.holders:
                self._by_holder[holder].append(binding)

    def role(self, reference: RoleRef, namespace: str) -> Role | None:
        if reference == BUILT_IN.role:
            return Role(EVERYTHING)
        return self.roles.get((namespace if reference[0] == ROLES.kind else CLUSTER, reference[1]))

    def rules(self, binding: Binding) -> Rules:
        """A binding to a role that does not exist gives nothing."""
        role = self.role(binding.role, binding.namespace)
        return role.rules if role else ()

    def holdings(self, who: Identity) -> Iterator[Holding]:
        return (Holding(holder, binding) for holder in who for binding in self._by_holder.get(holder, ()))

    def bindings_of(self, who: Identity, namespace: str) -> list[Binding]:
        return [each.binding for each in self.holdings(who) if each.binding.namespace in (CLUSTER, namespace)]

    def rules_of(self, who: Identity, namespace: str) -> Rules:
        return tuple(rule for binding in self.bindings_of(who, namespace) for rule in self.rules(binding))

    def who_can(self, right: Right, namespace: str) -> list[Holding]:
        """If the right names no object, also give those who have it for some objects only."""
        found = []
        for binding in self.bindings:
            if binding.namespace not in (CLUSTER, namespace):
                continue
            rules = self.rules(binding)
            if allows(rules, right):
                found += [Holding(holder, binding) for holder in sorted(binding.holders)]
            elif not right.name and (names := names_allowed(rules, right)):
                found += [Holding(holder, binding, tuple(names)) for holder in sorted(binding.holders)]
        return found
