"""Hierarchical quotas: which bind a namespace, the ResourceQuotas that enforce them, and what a subtree uses."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

from shared.api import keys
from shared.api.quantity import ONE, Amounts, amounts, parse, show_all, summaries
from shared.api.resource import Json
from shared.forest.tree import Forest

_MILLI = ONE // 1000  # The API server rounds a ResourceQuota's limits up to this.


@dataclass(frozen=True, slots=True)
class Quota:
    """A HierarchicalResourceQuota."""

    namespace: str
    name: str
    hard: Amounts
    scope: Json | None = None
    flaws: tuple[tuple[str, str], ...] = ()  # The resources whose limits cannot be read, each with the cause.
    uid: str = ""
    version: str = ""
    status: Json | None = None

    @classmethod
    def read(cls, item: Json) -> Self:
        metadata, spec = item["metadata"], item.get("spec") or {}
        hard, flaws = {}, []
        for resource, value in (spec.get("hard") or {}).items():
            try:
                hard[resource] = -(-parse(value) // _MILLI) * _MILLI
            except ValueError as error:
                flaws.append((resource, str(error)))
        return cls(
            metadata.get("namespace", ""),
            metadata.get("name", ""),
            hard,
            _scope(spec),
            tuple(flaws),
            metadata.get("uid", ""),
            metadata.get("resourceVersion", ""),
            item.get("status"),
        )

    @property
    def generated_name(self) -> str:
        """The ResourceQuota that counts for it in each namespace. All unscoped quotas share one."""
        if not self.scope:
            return keys.SINGLETON_QUOTA
        digest = hashlib.md5(f"{self.namespace}/{self.name}".encode(), usedforsecurity=False).hexdigest()
        return f"{keys.SINGLETON_QUOTA}-{f'{self.namespace}-{self.name}'[:203].rstrip('.')}-{digest}"


@dataclass(frozen=True, slots=True)
class Generated:
    """A ResourceQuota of Hedgerow's. Kubernetes keeps its usage."""

    hard: Amounts
    used: Amounts
    scope: Json | None = None
    in_force: bool = True  # Kubernetes has counted for these limits. Until then it does not enforce them.
    uid: str = ""
    version: str = ""
    narrowed: bool = False  # Someone has made it anew with `spec.scopes`, which cannot be taken off again.

    @classmethod
    def read(cls, item: Json) -> Self | None:
        metadata, spec, status = item["metadata"], item.get("spec") or {}, item.get("status") or {}
        labels = metadata.get("labels") or {}
        if labels.get(keys.GENERATED_QUOTA) != "true" or keys.INHERITED_FROM in labels:
            return None
        hard = amounts(spec.get("hard"))
        in_force = amounts(status.get("hard")) == hard
        uid, version = metadata.get("uid", ""), metadata.get("resourceVersion", "")
        return cls(hard, amounts(status.get("used")), _scope(spec), in_force, uid, version, bool(spec.get("scopes")))


class Wanted(NamedTuple):
    hard: Amounts
    scope: Json | None
    labels: dict[str, str]
    annotations: dict[str, str]


class Plan(NamedTuple):
    write: dict[str, Wanted]
    delete: dict[str, Generated]
    settled: bool  # Every limit is there and in force.


class Quotas:
    """The quotas of a forest. Nothing is summed ahead, so every total follows the tree as it stands."""

    def __init__(
        self,
        forest: Forest,
        quotas: Mapping[str, Mapping[str, Quota]],
        generated: Mapping[str, Mapping[str, Generated]],
    ) -> None:
        self.forest = forest
        self.quotas = quotas
        self.generated = generated

    def binding(self, namespace: str, generated_name: str | None = None) -> list[Quota]:
        """Give the quotas that limit a namespace, from the root down: all, or those behind one ResourceQuota."""
        if not self.quotas:
            return []
        levels = (self.quotas.get(level, {}) for level in reversed(self.forest.pedigree(namespace)))
        found = (held[name] for held in levels for name in sorted(held))
        return [quota for quota in found if quota.hard and generated_name in (None, quota.generated_name)]

    def tops(self, namespace: str) -> list[str]:
        """Give the namespaces whose ledgers could cover this one: `top`, then those that were before it came."""
        return list(dict.fromkeys([self.top(namespace), *(quota.namespace for quota in self.binding(namespace))]))

    def top(self, namespace: str) -> str:
        """Give the highest namespace with a quota that binds this one. Its ledger covers its whole subtree."""
        holders = [quota.namespace for quota in self.binding(namespace)]
        if not holders:
            return ""
        # A cycle has no highest member, yet all below it must agree on one.
        above = self.forest.pedigree(holders[0])
        in_cycle = self.forest.last_known_parent(above[-1]) == holders[0]
        return min(set(holders).intersection(above)) if in_cycle else holders[0]

    def members(self, namespace: str) -> list[str]:
        """Give the namespaces that a quota in this one limits."""
        found = [namespace]
        for member in found:
            if children := self.forest.last_known_children(member):
                found += [child for child in children if child != namespace]
        return found

    def used_in(self, namespace: str, generated_name: str) -> Amounts:
        generated = self.generated.get(namespace, {}).get(generated_name)
        return generated.used if generated else {}

    def used(self, quota: Quota) -> Amounts:
        name = quota.generated_name
        return total((self.used_in(member, name) for member in self.members(quota.namespace)), quota.hard)

    def status(self, quota: Quota) -> Json:
        used = self.used(quota)
        requests, limits = summaries(used, quota.hard)
        status = {"hard": show_all(quota.hard), "used": show_all(used), "requestsSummary": requests}
        return {field: value for field, value in (status | {"limitsSummary": limits}).items() if value}

    def wanted(self, namespace: str) -> dict[str, Wanted]:
        """Give the ResourceQuotas that a namespace should hold. Each has the whole limit, not what is left of it."""
        wanted: dict[str, Wanted] = {}
        for quota in self.binding(namespace):
            hard = wanted.setdefault(quota.generated_name, _blank(quota)).hard
            hard |= {resource: min(limit, hard.get(resource, limit)) for resource, limit in quota.hard.items()}
        return wanted

    def plan(self, namespace: str) -> Plan:
        wanted, stored = self.wanted(namespace), self.generated.get(namespace, {})
        write = {
            name: due
            for name, due in wanted.items()
            if name not in stored
            or stored[name].narrowed
            or (stored[name].hard, stored[name].scope) != (due.hard, due.scope)
        }
        settled = not write and all(stored[name].in_force for name in wanted)
        # Whatever an unwanted one limited must be limited by its replacement first.
        return Plan(write, {name: old for name, old in stored.items() if settled and name not in wanted}, settled)


def total(usages: Iterable[Amounts], resources: Iterable[str]) -> Amounts:
    """Add up usage. What nobody has reported counts as zero."""
    sums = dict.fromkeys(resources, 0)
    for usage in usages:
        for resource in sums:
            sums[resource] += usage.get(resource, 0)
    return sums


def _blank(quota: Quota) -> Wanted:
    labels, annotations = {keys.GENERATED_QUOTA: "true"}, {keys.NONE: "true"}
    if quota.scope:
        labels |= {keys.QUOTA_NAMESPACE: quota.namespace, keys.QUOTA_NAME: quota.name[:63].rstrip("-.")}
        annotations[keys.NEW_SCOPED_NAMING] = "true"
    return Wanted({}, quota.scope, labels, annotations)


def _scope(spec: Json) -> Json | None:
    expressions = (spec.get("scopeSelector") or {}).get("matchExpressions") or ()
    # The API server drops an empty list of values, and the two forms must compare equal.
    kept = [{field: value for field, value in expression.items() if value != []} for expression in expressions]
    return {"matchExpressions": kept} if kept else None
