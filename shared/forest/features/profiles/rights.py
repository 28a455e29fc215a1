"""The rights that it takes to write a profile. Hedgerow's writes skip admission, so its demands are among them."""

from collections.abc import Iterator
from typing import NamedTuple

from shared.api import keys
from shared.api.features.profiles import Mode
from shared.api.names import quote
from shared.api.resource import (
    ANCHORS,
    CLUSTER_POLICIES,
    CLUSTER_ROLES,
    CONFIG_MAPS,
    NAMESPACES,
    ROLES,
    SECRETS,
    Resource,
)
from shared.forest.features.profiles.objects import Kinds
from shared.forest.features.profiles.recipes import Recipe, Template

_VERBS = {Mode.SYNC: ("create", "update", "delete"), Mode.CREATE_ONCE: ("create",), Mode.MERGE: ("update",)}


class Need(NamedTuple):
    """A right across the cluster, since a profile can come to match any namespace."""

    verb: str
    resource: Resource
    name: str = ""

    def __str__(self) -> str:
        what = f"{self.resource.kind} {quote(self.name)}" if self.name else self.resource.name
        return f"{self.verb} {what} across the cluster"


def needs(recipe: Recipe, kinds: Kinds) -> dict[Need, str]:
    """Give each right with the first field that calls for it. A kind that is not served needs none."""
    found = (
        {Need("update", NAMESPACES): "spec.labels and spec.annotations"} if recipe.labels or recipe.annotations else {}
    )
    for template in recipe.templates:
        for need in _needs(template, kinds[template.kind_key]) if template.kind_key in kinds else ():
            found.setdefault(need, template.field)
    return found


def _needs(template: Template, resource: Resource) -> Iterator[Need]:
    yield from (Need(verb, resource) for verb in _VERBS[template.mode])
    if template.is_binding:
        role = given if isinstance(given := template.body.get("roleRef"), dict) else {}
        name = given if isinstance(given := role.get("name"), str) and "${" not in given else ""
        kinds = [each for each in (ROLES, CLUSTER_ROLES) if each.kind == role.get("kind")]
        # A Merge that leaves the role out adds subjects to whichever role the binding has.
        yield from (Need("bind", kind, name if kinds else "") for kind in kinds or (ROLES, CLUSTER_ROLES))
    elif resource.name == ROLES.name:
        yield Need("escalate", ROLES, template.fixed_name)
    elif resource.name == ANCHORS.name:
        yield from (Need("create", NAMESPACES), Need("update", NAMESPACES))
    elif resource.group == keys.POLICY_GROUP:
        # These can lift a lock, grant consent or hand out a Secret.
        yield from (Need("update", CLUSTER_POLICIES), Need("get", SECRETS), Need("get", CONFIG_MAPS))
