"""What one policy says of its tree, ready to be asked, and the one answer to "do the rules let this source go?"."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple, TypeVar

import orjson

from shared.api import keys
from shared.api.names import quote
from shared.api.policies import Fault, M, parse
from shared.api.resource import ROLE_BINDINGS, ROLES, Json, Resource
from shared.api.tree_rules import EVERY_OBJECT, Inherit, Inheritable, KindRule, Lifecycle, Limits, Propagation
from shared.forest.copies import selectors
from shared.forest.copies.selectors import Requirement
from shared.forest.scope import Patterns

T = TypeVar("T")

CLUSTER = ""  # The origin of the cluster's defaults. Any other origin is a namespace.

PROPAGATION, INHERIT, LIMITS, INHERITABLE = "propagation", "inherit", "limits", "inheritable"
LIFECYCLE = "lifecycle"
FIELDS = ("labels", "annotations")

_PLACEHOLDER = re.compile(r"\$\{([^}]*)\}")


class Ruling(Enum):
    AS_CONFIGURED = auto()
    OPTED_IN = auto()
    WITHHELD = auto()
    UNKNOWN = auto()  # A rule is invalid or lost. The source keeps the copies that it has, and gains none.


class KindFilter(NamedTuple):
    stated: KindRule
    only: tuple[Requirement, ...]
    opt_in: tuple[Requirement, ...] | None

    def covers(self, resource: Resource) -> bool:
        names = resource.plural, resource.kind.lower()
        return self.stated.resource in names and self.stated.group in ("", resource.group)


class Remit(NamedTuple):
    """The kinds over which a policy's propagation rules have a say: those that their author could patch."""

    everything: bool
    exceptions: frozenset[str] = frozenset()

    @classmethod
    def read(cls, text: str) -> "Remit":
        terms = set(text.split(",")) - {""}
        return cls("*" in terms, frozenset(term.removeprefix("-") for term in terms - {"*"}))

    def __str__(self) -> str:
        names = sorted(self.exceptions)
        return ",".join(["*", *(f"-{name}" for name in names)] if self.everything else names)

    def has(self, kind: str) -> bool:
        return self.everything != (kind in self.exceptions)


@dataclass(frozen=True, slots=True)
class TreeRules:
    origin: str
    stated: Json  # The sections, as they are stored.
    unknown: frozenset[str] = frozenset()  # Those that are invalid or lost.
    faults: tuple[Fault, ...] = field(default=(), compare=False)
    kinds: tuple[KindFilter, ...] = field(default=(), compare=False)
    only_listed: bool = field(default=False, compare=False)
    inherit: Inherit | None = field(default=None, compare=False)
    limits: Limits | None = field(default=None, compare=False)
    inheritable: Mapping[str, Patterns] = field(default_factory=dict, compare=False)
    remit: Remit | None = None  # The cluster's rules have none, and nor have those from before it was recorded.
    lifecycle: Lifecycle | None = field(default=None, compare=False)

    @property
    def lasting(self) -> list[str]:
        """Name the sections on which copies or labels depend, so that their loss must not pass for a removal."""
        return sorted({INHERIT if key == INHERITABLE else key for key in self.stated} - {LIMITS})

    @property
    def caps_size(self) -> bool:
        limits = self.limits
        return LIMITS in self.unknown or bool(limits and (limits.max_depth, limits.max_namespaces) != (None, None))

    def filters(self, resource: Resource) -> list[KindFilter] | None:
        """Give the entries for a kind, or None if it is stopped for having none."""
        return self.stated_filters(resource) if not self.remit or self.remit.has(resource.name) else []

    def stated_filters(self, resource: Resource) -> list[KindFilter] | None:
        found = [each for each in self.kinds if each.covers(resource)]
        return None if self.only_listed and not found else found


def is_enforced(resource: Resource) -> bool:
    return resource.name in (ROLES.name, ROLE_BINDINGS.name)


def ruling(levels: Iterable[TreeRules], resource: Resource, labels: Mapping[str, str]) -> Ruling:
    """Judge a source by the rules at and above its own namespace. Those below have no say, so they can shed nothing."""
    if is_enforced(resource):
        return Ruling.AS_CONFIGURED
    unknown = opted_in = False
    for level in levels:
        unknown |= PROPAGATION in level.unknown
        if (filters := level.filters(resource)) is None:
            return Ruling.WITHHELD
        for each in filters:
            if each.stated.none or not _met(each.only, labels):
                return Ruling.WITHHELD
            opted_in |= each.opt_in is not None and _met(each.opt_in, labels)
    return Ruling.UNKNOWN if unknown else Ruling.OPTED_IN if opted_in else Ruling.AS_CONFIGURED


def _met(requirements: Iterable[Requirement], labels: Mapping[str, str]) -> bool:
    return all(requirement.met_by(labels) for requirement in requirements)


def spell_pattern(pattern: str, parent: str, holder: str, wrap: str = "{}") -> str:
    """Put the names into a pattern. They hold only letters, digits and '-', none of which RE2 reads as an operator."""

    def name(found: re.Match[str]) -> str:
        if found[1] not in ("parent", "namespace"):
            raise ValueError(f"{quote(found[0])} is not known: use ${{parent}} or ${{namespace}}")
        return wrap.format(parent if found[1] == "parent" else holder)

    return _PLACEHOLDER.sub(name, pattern.strip())


@lru_cache(maxsize=32)
def name_pattern(pattern: str, parent: str, holder: str) -> Patterns:
    if not pattern.strip():
        raise ValueError("it is empty, which no name matches: leave it out, or set maxDepth to 0")
    return Patterns([spell_pattern(pattern, parent, holder, "(?:{})")])


def _protecting(pattern: str) -> Patterns:
    if not pattern.strip():
        raise ValueError("it is empty, which no name matches: leave it out")
    return name_pattern(pattern, "parent", "namespace")


def path_of(origin: str, section: str) -> str:
    return f"spec.{section}" if origin or section == INHERITABLE else f"spec.defaults.{section}"


def read_rules(item: Json) -> TreeRules | None:
    """Read a NamespacePolicy or the ClusterPolicy. Gives None if it has no rule for its tree."""
    origin, spec = item["metadata"].get("namespace", CLUSTER), item.get("spec") or {}
    sections = spec if origin else spec.get("defaults") or {}
    stated = {key: sections[key] for key in (PROPAGATION, INHERIT, LIMITS, LIFECYCLE) if sections.get(key)}
    if not origin and spec.get(INHERITABLE):
        stated[INHERITABLE] = spec[INHERITABLE]
    if not stated:
        return None
    rules = _compile(origin, orjson.dumps(stated))
    remit = (item["metadata"].get("annotations") or {}).get(keys.RULED_KINDS)
    return replace(rules, remit=Remit.read(remit)) if origin and PROPAGATION in stated and remit is not None else rules


@lru_cache(maxsize=1024)
def _compile(origin: str, text: bytes) -> TreeRules:
    reader = _Reader(origin, orjson.loads(text))
    propagation = reader.section(PROPAGATION, Propagation)
    kinds = tuple(reader.kind(place, rule) for place, rule in enumerate(propagation.resources if propagation else ()))
    inherit, limits = reader.section(INHERIT, Inherit), reader.section(LIMITS, Limits)
    if limits and limits.name_pattern is not None:
        reader.attempt(LIMITS, "namePattern", name_pattern, limits.name_pattern, "parent", "namespace")
    lifecycle = reader.section(LIFECYCLE, Lifecycle)
    if lifecycle and lifecycle.protect is not None:
        reader.attempt(LIFECYCLE, "protect", _protecting, lifecycle.protect)
    inheritable = {}
    if allowed := reader.section(INHERITABLE, Inheritable):
        for name in FIELDS:
            texts = [each.strip() for each in getattr(allowed, name)]
            inheritable[name] = reader.attempt(INHERITABLE, name, Patterns, texts) or Patterns()
    unknown = frozenset(INHERIT if section == INHERITABLE else section for section in reader.broken)
    return TreeRules(
        origin,
        reader.stated,
        unknown,
        tuple(reader.faults),
        () if PROPAGATION in unknown else kinds,
        PROPAGATION not in unknown and bool(propagation and propagation.only_listed),
        None if INHERIT in unknown else inherit,
        None if LIMITS in unknown else limits,
        inheritable,
        lifecycle=None if LIFECYCLE in unknown else lifecycle,
    )


class _Reader:
    """Gathers every fault, so that one refusal can list them all."""

    def __init__(self, origin: str, stated: Json) -> None:
        self.stated = stated
        self.faults: list[Fault] = []
        self.broken: set[str] = set()
        self._origin = origin

    def section(self, section: str, model: type[M]) -> M | None:
        if section not in self.stated:
            return None
        settings, faults = parse(model, self.stated[section], path_of(self._origin, section))
        if faults:
            self.faults += faults
            self.broken.add(section)
        return settings

    def attempt(self, section: str, name: str, read: Callable[..., T], *arguments: object) -> T | None:
        try:
            return read(*arguments)
        except ValueError as error:
            self.faults.append(Fault(f"{path_of(self._origin, section)}.{name}", str(error)))
            self.broken.add(section)
            return None

    def kind(self, place: int, rule: KindRule) -> KindFilter:
        spelling = {"resource": rule.resource.strip().lower(), "group": rule.group.strip().lower()}
        only, opt_in = (
            None if text is None else self.attempt(PROPAGATION, f"resources[{place}].{name}", _selector, text)
            for name, text in (("only", rule.only), ("optIn", rule.opt_in))
        )
        found = KindFilter(rule.model_copy(update=spelling), only or (), opt_in)
        self.attempt(PROPAGATION, f"resources[{place}].resource", _refuse_enforced, found)
        return found


def _refuse_enforced(entry: KindFilter) -> None:
    if entry.covers(ROLES) or entry.covers(ROLE_BINDINGS):
        raise ValueError("Roles and RoleBindings always propagate: leave the entry out, or name another group")


def _selector(text: str) -> tuple[Requirement, ...]:
    if text.strip() == EVERY_OBJECT:
        return ()
    if not text.strip():
        raise ValueError(f'it is empty: give a label selector, or "{EVERY_OBJECT}" for every object')
    try:
        return tuple(selectors.parse({keys.SELECT: text}).requirements)
    except selectors.SelectorError as error:
        raise ValueError(f"{quote(text, 80)} {error.problem}") from None
