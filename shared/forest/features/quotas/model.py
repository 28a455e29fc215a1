"""Hierarchical quotas: which bind a namespace, the ResourceQuotas that enforce them, and what a subtree uses."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from shared.api import keys
from shared.api.quantity import Amounts, amounts, parse, show_all, summaries
from shared.api.resource import Json
from shared.forest.ancestry import Ancestor
from shared.forest.copies.holds import lost_ancestors
from shared.forest.features.quotas.allowances import MILLI, read_allowance
from shared.forest.features.quotas.held_limits import NO_CRD, NOTHING_HELD, Held, read_held, tightest, unexplained
from shared.forest.features.quotas.remains import remains_of
from shared.forest.tree import Forest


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
    held_in: str = ""  # For one that is lost: the ResourceQuota that keeps its limits. `uid` is then its namespace's.
    generation: int = 0  # A write of the status raises it too.

    @classmethod
    def read(cls, item: Json) -> Self:
        metadata, spec = item["metadata"], item.get("spec") or {}
        hard, flaws = {}, []
        for resource, value in (spec.get("hard") or {}).items():
            try:
                hard[resource] = -(-parse(value) // MILLI) * MILLI  # As the API server rounds a ResourceQuota's.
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
            generation=metadata.get("generation", 0),
        )

    @property
    def generated_name(self) -> str:
        """The ResourceQuota that counts for it in each namespace. All unscoped quotas share one."""
        if not self.scope:
            return keys.SINGLETON_QUOTA
        if self.held_in:
            return self.held_in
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
    created: str = ""
    source: tuple[str, str] = ("", "")  # The namespace and name of a scoped one's quota.
    held: Held = NOTHING_HELD
    allowance: Amounts = field(default_factory=dict)
    allowance_text: str | None = None
    is_annotated: bool = True

    @classmethod
    def read(cls, item: Json) -> Self | None:
        metadata, spec, status = item["metadata"], item.get("spec") or {}, item.get("status") or {}
        labels = metadata.get("labels") or {}
        if labels.get(keys.GENERATED_QUOTA) != "true" or keys.INHERITED_FROM in labels:
            return None
        hard = amounts(spec.get("hard"))
        in_force = amounts(status.get("hard")) == hard
        annotations = metadata.get("annotations") or {}
        text = annotations.get(keys.ALLOWANCE)
        return cls(
            hard,
            amounts(status.get("used")),
            _scope(spec),
            in_force,
            metadata.get("uid", ""),
            metadata.get("resourceVersion", ""),
            bool(spec.get("scopes")),
            metadata.get("creationTimestamp") or "",
            (labels.get(keys.QUOTA_NAMESPACE, ""), labels.get(keys.QUOTA_NAME, "")),
            read_held(annotations.get(keys.HELD_LIMITS, "")),
            read_allowance(text, metadata.get("uid", "")) if isinstance(text, str) else {},
            text,
            bool(annotations),
        )

    @property
    def promised(self) -> Amounts:
        """The most that it can come to use without a new entry in the ledger, so a stale record is still a bound."""
        return larger(self.used, self.allowance) if self.allowance else self.used

    @property
    def is_covered(self) -> bool:
        """Say whether all that it counts could be replaced without asking."""
        return all(amount <= self.allowance.get(resource, 0) for resource, amount in self.used.items())

    @property
    def limits(self) -> object:
        """All but its usage and its allowance, which change far more often."""
        return self.uid, self.hard, self.scope, self.in_force, self.narrowed, self.source, self.held


class Wanted(NamedTuple):
    hard: Amounts
    scope: Json | None
    labels: dict[str, str]
    annotations: dict[str, str]
    held: Held = NOTHING_HELD

    def unmet_in(self, stored: Generated | None) -> list[str]:
        """Name the fields in which a ResourceQuota differs from this."""
        if not stored:
            return ["metadata.labels"]
        resources = sorted(self.hard.keys() | stored.hard.keys())
        fields = {f"spec.hard[{each}]": self.hard.get(each) != stored.hard.get(each) for each in resources}
        fields |= {"spec.scopes": stored.narrowed, "spec.scopeSelector": stored.scope != self.scope}
        return [
            path for path, differs in (fields | {"metadata.annotations": stored.held != self.held}).items() if differs
        ]

    def is_counted_by(self, stored: Generated | None) -> bool:
        """Say whether every charge reaches admission, which judges it by the hierarchical quotas themselves."""
        if not stored or stored.narrowed:
            return False
        return stored.scope == self.scope and self.hard.keys() <= stored.hard.keys()

    def is_enforced_by(self, stored: Generated | None) -> bool:
        """A ResourceQuota that someone has tightened is enough."""
        if not (stored and stored.in_force and stored.held == self.held and self.is_counted_by(stored)):
            return False
        return all(stored.hard[resource] <= limit for resource, limit in self.hard.items())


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
        crd: Callable[[], str] = lambda: "",
    ) -> None:
        """`crd` says when the quotas' CRD was installed: `NO_CRD` if it is not, and nothing if that is unknown."""
        self.forest = forest
        self.quotas = quotas
        self.generated = generated
        self._crd = crd
        self._holders: set[str] = set()  # The namespaces that keep a record of some lost quota's limits.
        for namespace in generated:
            self.note_generated(namespace)

    def note_generated(self, namespace: str) -> None:
        if any(each.held.origins for each in self.generated.get(namespace, {}).values()):
            self._holders.add(namespace)
        else:
            self._holders.discard(namespace)

    def holds_limits(self, namespace: str) -> bool:
        return namespace in self._holders

    def binding(self, namespace: str, generated_name: str | None = None) -> list[Quota]:
        """Give the quotas that limit a namespace, from the root down: all, or those behind one ResourceQuota."""
        if not (self.quotas or self._holders):
            return []
        last_known_lineage = self.levels(namespace)
        found = self.stated(last_known_lineage)
        if self._holders and not self._holders.isdisjoint(last_known_lineage):
            places = {each.name: n for n, each in enumerate(self.forest.ancestry(self.forest.lineage(namespace)))}
            found = sorted([*found, *self.held(namespace)], key=lambda each: places.get(each.namespace, len(places)))
        return [quota for quota in found if generated_name in (None, quota.generated_name)]

    def levels(self, namespace: str) -> list[str]:
        """Give the last known lineage and, if that ends in a cycle, the ancestors that the cycle has cut off."""
        last_known_lineage = self.forest.last_known_lineage(namespace)
        if self.forest.may_have_wards and self.forest.above(last_known_lineage[-1]):
            return list(dict.fromkeys([*last_known_lineage, *self.forest.lineage(namespace).names]))
        return last_known_lineage

    def stated(self, last_known_lineage: Sequence[str]) -> list[Quota]:
        levels = (self.quotas.get(level, {}) for level in reversed(last_known_lineage))
        return [own[name] for own in levels for name in sorted(own) if own[name].hard]

    def held(self, namespace: str) -> list[Quota]:
        """Give the lost quotas that still limit a namespace, by its own ResourceQuotas and by those above it."""
        found: dict[tuple[Ancestor, str], Quota] = {}
        for name, stored, record in self._records(namespace, lost_ancestors(self.forest, namespace)):
            for origin, hard in record.limits.items():
                if hard:
                    hard = tightest([hard, found[origin, name].hard]) if (origin, name) in found else hard
                    own = Quota(origin.name, stored.source[1] or name, hard, stored.scope, uid=origin.uid, held_in=name)
                    found[origin, name] = own
        return list(found.values())

    def _records(self, namespace: str, lost: Sequence[Ancestor]) -> Iterator[tuple[str, Generated, Held]]:
        for level in reversed(self.levels(namespace)) if self.generated else ():
            for name, stored in self.generated.get(level, {}).items():
                if lost or stored.held is not NOTHING_HELD or self._outlived_crd(stored):
                    above = [each for each in lost if level == namespace or self._was_above(each, level)]
                    yield name, stored, self._record(level, name, above)

    def _was_above(self, lost: Ancestor, namespace: str) -> bool:
        return lost in (self.forest.recorded(namespace) if lost.uid else lost_ancestors(self.forest, namespace))

    def _outlived_crd(self, stored: Generated) -> bool:
        """Say whether quotas may have gone down with their CRD since a ResourceQuota's record was written."""
        crd = self._crd()
        return crd == NO_CRD or ("" < stored.created < crd and stored.held.crd not in (NO_CRD, crd))

    def _record(self, namespace: str, name: str, lost: Sequence[Ancestor]) -> Held:
        """Say what one ResourceQuota should keep. A limit that no standing quota explains was a lost one's."""
        stored = self.generated.get(namespace, {}).get(name)
        if not stored or namespace not in self.forest.namespaces:
            return Held({origin: {} for origin in lost}) if lost else NOTHING_HELD
        stated = [quota for quota in self.stated(self.levels(namespace)) if quota.generated_name == name]
        limits = {}
        for origin in lost:
            going = [quota.hard for quota in stated if quota.namespace == origin.name and self.forest.lives(origin)]
            limits[origin] = tightest([stored.held.limits.get(origin, {}), *going])
        known = [*(quota.hard for quota in stated), *limits.values()]
        own = Ancestor(namespace, self.forest.namespaces[namespace].uid)
        kept = stored.held.limits.get(own, {})
        suspects = (each for each in lost if not each.uid or stored.source[0] in ("", each.name))
        unrecorded = [each for each in suspects if each not in stored.held.limits]
        if unrecorded and (more := unexplained(stored.hard, [*known, kept])):
            limits[unrecorded[-1]] = tightest([limits[unrecorded[-1]], more])
            known.append(more)
        if (outlived := self._outlived_crd(stored)) and stored.source[0] in ("", namespace):
            upper = self.generated.get(self.forest.above(namespace), {}).get(name)
            kept = tightest([kept, unexplained(stored.hard, [*known, upper.hard if upper else {}])])
        crd = self._crd() or stored.held.crd
        # Whoever writes a quota here again has said what the limits are.
        restated = crd != NO_CRD and any(q.generated_name == name for q in self.quotas.get(namespace, {}).values())
        if kept and not restated:
            limits[own] = kept
        return Held(limits, crd if outlived or stored.held.crd else "")

    def tops(self, namespace: str) -> list[str]:
        """Give the namespaces whose ledgers could cover this one: `top`, then those that were before it came."""
        return list(dict.fromkeys([self.top(namespace), *(quota.namespace for quota in self.binding(namespace))]))

    def top(self, namespace: str) -> str:
        """Give the highest namespace with a quota that binds this one. Its ledger covers its whole subtree."""
        holders = [quota.namespace for quota in self.binding(namespace)]
        if not holders:
            return ""
        # A cycle has no highest member, yet all below it must agree on one.
        above = self.forest.last_known_lineage(holders[0])
        in_cycle = self.forest.last_known_parent(above[-1]) == holders[0]
        return min(set(holders).intersection(above)) if in_cycle else holders[0]

    def members(self, namespace: str) -> list[str]:
        """Give the namespaces that a quota in this one limits."""
        found = [namespace]
        for member in found:
            if children := self.forest.last_known_children(member):
                found += [child for child in children if child != namespace]
        if self.forest.may_have_wards:
            seen = set(found)
            for ward in [ward for member in found for ward in self.forest.wards(member) if ward not in seen]:
                found += [each for each in self.forest.subtree(ward) if each not in seen]
                seen.update(found)
        return found

    def limited_by(self, quota: Quota) -> list[str]:
        """Give the namespaces that share a quota. The survivors of a lost one go on sharing it."""
        if not quota.held_in:
            return self.members(quota.namespace)
        origin = Ancestor(quota.namespace, quota.uid)
        stored = ((holder, self.generated[holder].get(quota.held_in)) for holder in self._holders)
        tops = {holder for holder, own in stored if own and own.held.limits.get(origin)}
        found = dict.fromkeys(self.members(origin.name) if self.forest.lives(origin) else ())
        for top in sorted(tops):
            if top not in found and self._was_above(origin, top):
                found |= dict.fromkeys(self.members(top))
        return list(found)

    def covered_by(self, top: str) -> list[str]:
        """Give the namespaces whose charges go in the ledger of this name, which may be that of a lost namespace."""
        heads = [name for name in (top, *self._holders) if self.top(name) == top]
        return list(dict.fromkeys(member for head in heads for member in self.members(head)))

    def used_in(self, namespace: str, generated_name: str) -> Amounts:
        generated = self.generated.get(namespace, {}).get(generated_name)
        return self.with_remains(namespace, generated_name, generated.used if generated else {})

    def with_remains(self, namespace: str, generated_name: str, used: Amounts) -> Amounts:
        """Raise Kubernetes' figures to what is known to be left in a terminating namespace."""
        record = self.forest.namespaces.get(namespace)
        if record and record.terminating and (remains := remains_of(record)):
            return larger(used, remains.get(generated_name, {}))
        return used

    def most_in(self, namespace: str, generated_name: str) -> Amounts:
        """Give the whole limits of a terminating namespace for which nobody has figures: it may be using them up."""
        record = self.forest.namespaces.get(namespace)
        if record and record.terminating and remains_of(record) is None:
            return tightest(quota.hard for quota in self.binding(namespace, generated_name))
        return {}

    def used(self, quota: Quota) -> Amounts:
        name = quota.generated_name
        return total((self.used_in(member, name) for member in self.members(quota.namespace)), quota.hard)

    def status(self, quota: Quota) -> Json:
        used = self.used(quota)
        requests, limits = summaries(used, quota.hard)
        status = {"hard": show_all(quota.hard), "used": show_all(used), "requestsSummary": requests}
        return {key: value for key, value in (status | {"limitsSummary": limits}).items() if value}

    def wanted(self, namespace: str) -> dict[str, Wanted]:
        """Give the ResourceQuotas that a namespace should hold. Each has the whole limit, not what is left of it."""
        wanted: dict[str, Wanted] = {}
        if not (self.quotas or self.generated):
            return wanted
        for quota in (*self.stated(self.levels(namespace)), *self.held(namespace)):
            hard = wanted.setdefault(quota.generated_name, _blank(quota)).hard
            hard |= {resource: min(limit, hard.get(resource, limit)) for resource, limit in quota.hard.items()}
        lost = lost_ancestors(self.forest, namespace) if wanted else []
        return {name: due._replace(held=self._record(namespace, name, lost)) for name, due in wanted.items()}

    def plan(self, namespace: str) -> Plan:
        wanted, stored = self.wanted(namespace), self.generated.get(namespace, {})
        write = {
            name: due
            for name, due in wanted.items()
            if name not in stored
            or stored[name].narrowed
            or (stored[name].hard, stored[name].scope, stored[name].held) != (due.hard, due.scope, due.held)
        }
        settled = all(due.is_enforced_by(stored.get(name)) for name, due in wanted.items())
        # Whatever an unwanted one limited must be limited by its replacement first.
        return Plan(write, {name: old for name, old in stored.items() if settled and name not in wanted}, settled)


def total(usages: Iterable[Amounts], resources: Iterable[str]) -> Amounts:
    """Add up usage. What nobody has reported counts as zero."""
    listed = list(usages)
    return {resource: sum([usage.get(resource, 0) for usage in listed]) for resource in resources}


def larger(one: Amounts, other: Amounts) -> Amounts:
    return {resource: max(one.get(resource, 0), other.get(resource, 0)) for resource in one.keys() | other.keys()}


def version_number(version: str) -> int:
    """Give 0 for a resource version that cannot be compared."""
    return int(version) if version.isdecimal() and len(version) <= 20 else 0


def _blank(quota: Quota) -> Wanted:
    labels, annotations = {keys.GENERATED_QUOTA: "true"}, {keys.NONE: "true"}
    if quota.scope:
        labels |= {keys.QUOTA_NAMESPACE: quota.namespace, keys.QUOTA_NAME: quota.name[:63].rstrip("-.")}
        annotations[keys.NEW_SCOPED_NAMING] = "true"
    return Wanted({}, quota.scope, labels, annotations)


def _scope(spec: Json) -> Json | None:
    expressions = (spec.get("scopeSelector") or {}).get("matchExpressions") or ()
    # The API server drops an empty list of values, and the two forms must compare equal.
    kept = [{key: value for key, value in expression.items() if value != []} for expression in expressions]
    return {"matchExpressions": kept} if kept else None
