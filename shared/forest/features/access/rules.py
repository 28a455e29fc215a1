"""A right, and whether a role's rules give it. Names are compared exactly, as RBAC compares them."""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple, Self

from shared.api import keys
from shared.api.resource import Json

ANY = "*"
_FIELDS = ("verbs", "apiGroups", "resources", "resourceNames", "nonResourceURLs")


class Right(NamedTuple):
    """What a request asks for, less its namespace: either a resource or a `url`."""

    verb: str
    group: str = ""
    resource: str = ""
    subresource: str = ""
    name: str = ""
    url: str = ""

    def __str__(self) -> str:
        return f"{self.verb} {self.url or spell(self.group, self.path)}"

    @property
    def path(self) -> str:
        return f"{self.resource}/{self.subresource}" if self.subresource else self.resource


def spell(group: str, path: str) -> str:
    """Write a resource as kubectl does: `deployments.apps/scale`."""
    resource, slash, subresource = path.partition("/")
    return f"{resource}{'.' if group else ''}{group}{slash}{subresource}"


class Rule(NamedTuple):
    verbs: tuple[str, ...]
    groups: tuple[str, ...] = ()
    resources: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    urls: tuple[str, ...] = ()

    @classmethod
    def read(cls, rule: Json) -> Self:
        return cls(*(tuple(rule.get(field) or ()) for field in _FIELDS))

    @classmethod
    def of(cls, right: Right) -> Self:
        return cls((right.verb,), (right.group,), (right.path,), (right.name,) if right.name else ())

    def document(self) -> Json:
        return {field: values for field, values in zip(_FIELDS, self, strict=True) if values}

    def allows(self, right: Right) -> bool:
        return self.concerns(right) and (bool(right.url) or not self.names or right.name in self.names)

    def concerns(self, right: Right) -> bool:
        """Like `allows`, whatever object the request names."""
        if right.verb not in self.verbs and ANY not in self.verbs:
            return False
        if right.url:
            return any(right.url.startswith(u.rstrip(ANY)) if u.endswith(ANY) else u == right.url for u in self.urls)
        if right.group not in self.groups and ANY not in self.groups:
            return False
        # `*/scale` is a wildcard, and `pods/*` is not.
        spellings = (ANY, right.path, *([f"{ANY}/{right.subresource}"] if right.subresource else []))
        return any(each in self.resources for each in spellings)

    def rights(self) -> Iterator[Right]:
        for verb, group, path, name in product(self.verbs, self.groups, self.resources, self.names or ("",)):
            resource, _, subresource = path.partition("/")
            yield Right(verb, group, resource, subresource, name)
        yield from (Right(verb, url=url) for verb, url in product(self.verbs, self.urls))


Rules = tuple[Rule, ...]
EVERYTHING: Rules = (Rule((ANY,), (ANY,), (ANY,)), Rule((ANY,), urls=(ANY,)))


def allows(rules: Iterable[Rule], right: Right) -> bool:
    return any(rule.allows(right) for rule in rules)


def names_allowed(rules: Iterable[Rule], right: Right) -> list[str]:
    """Name the single objects for which rules give a right."""
    return sorted({name for rule in rules if rule.concerns(right) for name in rule.names})


def covers(held: Rules, wanted: Rules) -> bool:
    """Say whether someone may hand out rules without `bind` or `escalate`."""
    return all(allows(held, right) for rule in wanted if rule not in held for right in rule.rights())


class Role(NamedTuple):
    """A Role or a ClusterRole. An aggregated one's rules are those that Kubernetes has written into it."""

    rules: Rules
    home: str = ""  # The namespace of a Role, or of its source if it is a copy.
    aggregated: bool = False

    @classmethod
    def read(cls, item: Json) -> Self:
        metadata = item["metadata"]
        own = metadata.get("namespace", "")
        home = own and (metadata.get("labels") or {}).get(keys.INHERITED_FROM, own)
        return cls(tuple(map(Rule.read, item.get("rules") or ())), home, bool(item.get("aggregationRule")))
