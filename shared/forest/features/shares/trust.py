"""Who is meant by a name or a label, and who accepts shares from whom.

A tenant's Share cannot reserve a name against other trees, so each name is bound to the UID that it had when it was
written. Admission keeps those bindings, the pins, in an annotation.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache

from shared.api import keys
from shared.api.features.shares import RENEW, TRUSTED, Reflector, Sharing
from shared.forest.metadata.declarations import is_left_to_tenants
from shared.forest.policy.losses import is_strict
from shared.forest.policy.policies import CLUSTER, Policies, Policy, inherit, isolation_of
from shared.forest.records import Namespace
from shared.forest.tree import Forest

Pins = Mapping[str, str]  # By a namespace's name.


@lru_cache(maxsize=4096)
def pin_of(uid: str) -> str:
    """Stand for a UID without telling it, since an anchor needs no more than that to ask for an adoption."""
    return hashlib.blake2b(uid.encode(), digest_size=8).hexdigest()


@lru_cache(maxsize=256)
def read_pins(text: str) -> Pins:
    return {name: pin for name, _, pin in (entry.partition("=") for entry in text.split(",")) if pin}


def to_pin(names: Iterable[str], named_before: Iterable[str], asked: str) -> set[str]:
    """Give the names that a write binds afresh. Applying the same manifest again binds none."""
    return set(names) if asked.strip().lower() == RENEW else set(names).difference(named_before)


def next_pins(names: Iterable[str], before: Pins, fresh: Mapping[str, str]) -> str:
    """Spell the annotation. `fresh` has the UID of each name that is bound afresh, or nothing if it is not taken."""
    pins = {name: fresh[name] and pin_of(fresh[name]) if name in fresh else before.get(name) for name in names}
    return ",".join(f"{name}={pin}" for name, pin in sorted(pins.items()) if pin)


def is_named_by_operator(namespace: Namespace) -> bool:
    return not namespace.owner and keys.RELEASED_FROM not in namespace.annotations


def is_meant(pins: Pins, namespace: Namespace) -> bool:
    """Say whether this is the namespace that its name was written for. A name that was free waits for an operator's."""
    pin = pins.get(namespace.name)
    return pin == pin_of(namespace.uid) if pin else is_named_by_operator(namespace)


def namesakes(names: Iterable[str], pins: Pins, forest: Forest) -> list[str]:
    """Give the names that now belong to a namespace which was not meant."""
    return sorted({name for name in names if name in forest.namespaces and not is_meant(pins, forest.namespaces[name])})


def pins_in(policy: Policy) -> Pins:
    return read_pins(policy.annotations.get(TRUSTED, ""))


def named_in(policy: Policy | None) -> list[str]:
    level, reflector = (policy.levels.get(Sharing), policy.setting(Reflector)) if policy else (None, None)
    accepted = level.settings.accept_from if level and level.settings else ()
    return [*accepted, *(reflector.trusted_namespaces if reflector else ())]


def sharing_naming(policy: Policy, namespace: str) -> str:
    return "a namespace that is trusted for sharing" if namespace in named_in(policy) else ""


def reflector_of(policies: Policies) -> Reflector | None:
    """Give Reflector's settings while its annotations are in force."""
    reflector = policies[CLUSTER].setting(Reflector) if CLUSTER in policies else None
    return reflector if reflector and reflector.enabled else None


def consents(policies: Policies, lineage: Sequence[str]) -> list[tuple[Policy, Sharing | None]]:
    """Give the sections that count for a namespace: all from the cluster's down to a lock. None is an invalid one."""
    inherited = inherit(Sharing, policies, lineage)
    levels = [*inherited.above, inherited.winner] if inherited.winner else []
    return [(policies[level.origin], level.settings) for level in levels]


class Receiver:
    """A namespace that exists, as a share sees it. Make a new one after any `await`."""

    def __init__(self, forest: Forest, policies: Policies, name: str) -> None:
        self.forest = forest
        self.policies = policies
        self.name = name
        self.namespace = forest.namespaces[name]

    @cached_property
    def lineage(self) -> list[str]:
        """A halt takes nothing away that a living ancestor still allows."""
        return [name for name in self.forest.last_known_lineage(self.name) if name in self.forest.namespaces]

    @cached_property
    def _consents(self) -> list[tuple[Policy, Sharing | None]]:
        return consents(self.policies, self.lineage)

    @cached_property
    def senders(self) -> set[str]:
        """Name at least those whom it accepts, so that nobody else's offers cost it anything."""
        return set(self.lineage).union(*(sharing.accept_from for _, sharing in self._consents if sharing))

    @property
    def takes_new(self) -> bool:
        return not (self.namespace.terminating or self.forest.lineage(self.name).halt)

    def accepts(self, origin: str) -> bool | None:
        """Say whether shares from a namespace may arrive here, or None if an invalid section hides the answer."""
        if origin in self.lineage:
            return True
        sender = self.forest.namespaces.get(origin)
        for policy, sharing in self._consents:
            if sender and sharing and origin in sharing.accept_from and is_meant(pins_in(policy), sender):
                return True
        return None if any(sharing is None for _, sharing in self._consents) else False

    def is_vouched_for(self, name: str) -> bool:
        """Say whether an operator lets Reflector's patterns and selectors match a namespace."""
        reflector, namespace = reflector_of(self.policies), self.forest.namespaces.get(name)
        listed = reflector is not None and name in reflector.trusted_namespaces
        return listed and namespace is not None and is_meant(pins_in(self.policies[CLUSTER]), namespace)


def is_tenants_label(forest: Forest, cluster: Policy | None, key: str) -> bool:
    """Say whether a tenant could put a label on its namespace, or take it off."""
    if forest.offers_label(key):
        return True
    if not forest.scope.manages_label(key):
        return False
    return not is_strict(forest, cluster) or is_left_to_tenants(isolation_of(cluster), key)
