"""A change that leaves a quota less room: a new or lower limit, or a move under one.

Admission notes it in the ledger and takes back the allowances that would no longer fit, and only then admits it. The
note keeps the controller from granting them again until its own cache shows the change.
"""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import orjson

from shared.api.quantity import Amounts
from shared.forest.features.quotas.model import Quota, Quotas, total, version_number
from shared.forest.records import Hierarchy

# By now the change has been stored or given up, and a watch that silently stopped has been noticed.
TIGHTENING_SECONDS = 180


class Limit(NamedTuple):
    namespace: str
    generated_name: str
    hard: Amounts
    lost_uid: str | None = None  # For a lost quota: that of its namespace.

    @classmethod
    def of(cls, quota: Quota) -> Self:
        return cls(quota.namespace, quota.generated_name, quota.hard, quota.uid if quota.held_in else None)


class Base(NamedTuple):
    """What an update replaces. The API server stores the update on nothing else without asking again."""

    uid: str
    generation: int  # For a move: the HierarchyConfiguration's version, or 0 if the move creates it.
    digest: str = ""

    def is_outdated_by(self, found: Hierarchy | None) -> bool:
        return bool(found and found.uid == self.uid and version_number(found.version) > self.generation)


class Tightening(NamedTuple):
    namespace: str  # The quota's, or the one that moves.
    quota: str  # The quota's name, or nothing for a move.
    outcome: str  # A digest of the quota's spec, or the new parent.
    limits: tuple[Limit, ...]
    base: Base | None = None
    at: float = 0

    def is_pending(self, model: Quotas, now: float) -> bool:
        if abs(now - self.at) >= TIGHTENING_SECONDS:
            return False
        if not self.quota:
            parent, found = model.forest.parent(self.namespace), model.forest.hierarchies.get(self.namespace)
            if self.base and found and (found.uid, found.parent) == (self.base.uid, parent):
                return not self.base.is_outdated_by(found)
            return not self.outcome or parent != self.outcome
        stored = model.quotas.get(self.namespace, {}).get(self.quota)
        if stored and self.base and stored.uid == self.base.uid:
            return stored.generation <= self.base.generation or _digest(stored) == self.base.digest
        return not stored or _digest(stored) != self.outcome

    def is_like(self, other: "Tightening") -> bool:
        """Say whether both have the same subject and the same outcome."""
        return (self.namespace, self.quota, self.outcome) == (other.namespace, other.quota, other.outcome)

    def repeats(self, other: "Tightening") -> bool:
        return self._replace(at=other.at) == other

    @property
    def is_move(self) -> bool:
        """A stand-in is none, since it does not say what moves."""
        return bool(self.outcome and not self.quota)

    def concerns(self, model: Quotas) -> set[str]:
        """Name the namespaces whose allowances may not rise meanwhile."""
        sharers = (member for limit in self.limits for member in shared_by(model, limit, ()))
        return {*_subtree(model, self.namespace), *sharers}


def of_quota(model: Quotas, old: Quota | None, new: Quota) -> Tightening | None:
    before = old.hard if old and old.generated_name == new.generated_name else {}
    hard = {resource: most for resource, most in new.hard.items() if most < before.get(resource, most + 1)}
    if old and before and old.scope != new.scope:
        hard = dict.fromkeys(new.hard, -1)  # Nobody knows what the new scope holds, so nothing fits.
    limits = _counted(model, [Limit(new.namespace, new.generated_name, hard)], ())
    base = Base(old.uid, old.generation, _digest(old)) if old and old.generation else None
    return Tightening(new.namespace, new.name, _digest(new), limits, base) if limits else None


def of_move(
    model: Quotas, name: str, parent: str, gained: Iterable[Quota], base: Base | None = None
) -> Tightening | None:
    limits = _counted(model, map(Limit.of, gained), _subtree(model, name))
    return Tightening(name, "", parent, limits, base) if limits else None


def base_of_move(old: Hierarchy | None, new: Hierarchy) -> Base | None:
    if not old:
        return Base(new.uid, 0) if new.uid else None
    return Base(old.uid, version_number(old.version)) if version_number(old.version) else None


def is_looser(known: Iterable[Quota], live: Iterable[Quota], resources: set[str]) -> bool:
    """Say whether the known quotas lack a live one's limit on any of these resources, or have a higher one."""
    limits = {(quota.namespace, quota.name): quota.hard for quota in known if not quota.held_in}
    return any(
        limits.get((quota.namespace, quota.name), {}).get(resource, most + 1) > most
        for quota in live
        for resource, most in _only(quota.hard, resources).items()
    )


def shared_by(model: Quotas, limit: Limit, pending: Sequence[Tightening]) -> list[str]:
    """Give the namespaces that share a limit, and those that are on their way there."""
    held_in = "" if limit.lost_uid is None else limit.generated_name
    members = dict.fromkeys(model.limited_by(Quota(limit.namespace, "", {}, uid=limit.lost_uid or "", held_in=held_in)))
    for move in (each for each in pending if not each.quota):
        if move.outcome in members or limit in move.limits:
            members |= dict.fromkeys(_subtree(model, move.namespace))
    return list(members)


def overrun_by(model: Quotas, move: Tightening) -> Iterator[tuple[Limit, str]]:
    """Give the resources that a move is known to take beyond a limit, or further beyond it."""
    movers = _subtree(model, move.namespace)
    for limit in move.limits:
        brought, used = (
            total((model.used_in(name, limit.generated_name) for name in names), limit.hard)
            for names in (movers, shared_by(model, limit, [move]))
        )
        yield from ((limit, each) for each, most in sorted(limit.hard.items()) if brought[each] and used[each] > most)


def tops_concerned(model: Quotas, change: Tightening) -> set[str]:
    """Name the ledgers in which the allowances that a change concerns may have been granted."""
    ends = {change.namespace, *(limit.namespace for limit in change.limits)}
    below = (member for member in change.concerns(model) if member in model.quotas or model.holds_limits(member))
    return {top for name in (*ends, *below) for top in model.tops(name) if top}


def _subtree(model: Quotas, name: str) -> list[str]:
    """A namespace that is about to be created brings the orphans that wait for its name."""
    heads = [name] if model.forest.exists(name) else [name, *model.forest.children(name)]
    return [member for head in heads for member in model.members(head)]


def _counted(model: Quotas, limits: Iterable[Limit], arriving: Sequence[str]) -> tuple[Limit, ...]:
    """Keep the resources that some ResourceQuota counts, or that a quota calls for. No other has an allowance."""
    kept = []
    for limit in limits:
        members = [*shared_by(model, limit, ()), *arriving] if limit.hard else []
        stored = filter(None, (model.generated.get(member, {}).get(limit.generated_name) for member in members))
        counted = {resource for each in stored for resource in (*each.hard, *each.allowance)}
        # The cache may not have heard of those ResourceQuotas yet, while the ledger has their grants.
        above = (quota for head in (limit.namespace, *arriving[:1]) for quota in model.binding(head))
        below = (quota for member in members for quota in model.quotas.get(member, {}).values())
        counted.update(*(quota.hard for quota in (*above, *below) if quota.generated_name == limit.generated_name))
        if hard := _only(limit.hard, counted):
            kept.append(limit._replace(hard=hard))
    return tuple(kept)


def _only(values: Mapping[str, int], resources: set[str]) -> Amounts:
    return {resource: amount for resource, amount in values.items() if resource in resources}


def _digest(quota: Quota) -> str:
    spec = [{resource: str(most) for resource, most in quota.hard.items()}, quota.scope]
    return hashlib.sha256(orjson.dumps(spec, option=orjson.OPT_SORT_KEYS)).hexdigest()[:16]
