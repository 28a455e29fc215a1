"""Reads the right or the subject that was typed."""

from collections.abc import Collection
from difflib import get_close_matches

import click

from shared.api.catalogue import Catalogue
from shared.api.names import is_dns_label, quote
from shared.api.resource import CLUSTER_ROLES, NAMESPACES
from shared.forest.copies.bindings import Holder
from shared.forest.features.access.bindings import ACCOUNT, CLUSTER, GROUP, USER, Rbac, account_of
from shared.forest.features.access.rules import ANY, Right, spell

_ON_ONE_OBJECT = ("get", "update", "patch", "delete")
_VERBS = (*_ON_ONE_OBJECT, "list", "watch", "create", "deletecollection", "bind", "escalate", "impersonate", "use", ANY)
_URL_VERBS = ("head", "post", "put", "options")
# RBAC knows these cluster-scoped resources, though the API server does not serve them.
_VIRTUAL = {
    "users": "",
    "groups": "",
    "uids": "authentication.k8s.io",
    "userextras": "authentication.k8s.io",
    "signers": "certificates.k8s.io",
}
_KINDS = {"user": USER, "group": GROUP, "serviceaccount": ACCOUNT, "sa": ACCOUNT}


def read_right(
    catalogue: Catalogue, verb: str, typed: str, subresource: str | None, namespace: str
) -> tuple[Right, str]:
    """Give the right, and the namespace in which the API server would ask for it."""
    verb = verb.lower()
    if typed.startswith("/"):
        return Right(verb, url=typed), CLUSTER
    kind, _, name = typed.partition("/")
    resource, _, group = kind.lower().partition(".")
    parts: Collection[str] = ()
    if entry := catalogue.find_typed(kind):
        resource, group, parts = entry.resource.plural, entry.resource.group, entry.subresources
    elif resource == ANY:
        group, parts = group or ANY, [name]
    elif resource in _VIRTUAL and group in ("", _VIRTUAL[resource]):
        group, namespace = _VIRTUAL[resource], CLUSTER
    if subresource is None and name in parts:
        subresource, name = name, ""
    right = Right(verb, group, resource, (subresource or "").strip(), name)
    if not entry or entry.resource.namespaced:
        return right, namespace
    if entry.resource == NAMESPACES and verb in _ON_ONE_OBJECT:  # A request for a namespace is made inside it.
        return right._replace(name=name or namespace), name or namespace
    is_for_namespace = verb == "bind" and entry.resource == CLUSTER_ROLES
    return right, namespace if is_for_namespace else CLUSTER


def check_known(right: Right, catalogue: Catalogue, rbac: Rbac) -> None:
    """A misspelt right is held only through wildcards, and that short list would pass for the answer."""
    rules = [rule for role in rbac.roles.values() for rule in role.rules]
    verbs = {*_VERBS, *(_URL_VERBS if right.url else ()), *(verb for rule in rules for verb in rule.verbs)}
    if right.verb not in verbs:
        raise click.ClickException(
            f"no role that you can see has the verb {quote(right.verb)}{_near(right.verb, verbs)}"
        )
    if right.url or right.resource == ANY:
        return
    resources = {spell(group, resource) for resource, group in _VIRTUAL.items()}
    resources |= {each.resource.name for each in catalogue.served}
    resources |= {spell(g, path.partition("/")[0]) for rule in rules for g in rule.groups for path in rule.resources}
    if (name := spell(right.group, right.resource)) not in resources:
        raise click.ClickException(f"the cluster has no resource {quote(name)}{_near(name, resources)}")


def _near(word: str, known: Collection[str]) -> str:
    return "".join(f"; did you mean {quote(each)}?" for each in get_close_matches(word, known, 1))


def read_subject(typed: str, namespace: str) -> Holder:
    """A user's own name may hold a slash, as an OIDC issuer's URL does, so only a known kind is split off."""
    prefix, slash, name = typed.partition("/")
    if not slash or not (kind := _KINDS.get(prefix.lower().removesuffix("s"))):
        kind, name = USER, typed
    if kind == ACCOUNT:
        home, _, name = name.replace(":", "/").rpartition("/")
        if not is_dns_label(home or namespace) or not name:
            raise click.ClickException(f"{quote(typed)} is not a ServiceAccount; write serviceaccount/NAMESPACE/NAME")
        return Holder(ACCOUNT, name, home or namespace)
    if not name:
        raise click.ClickException(f"{quote(typed)} has no name after the slash")
    return account_of(Holder(kind, name)) or Holder(kind, name)
