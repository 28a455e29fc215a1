"""RoleBindings, as the file spells them: `payments-admins: {clusterRole: admin, groups: [payments]}`."""

from collections.abc import Iterable
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from cli.plugin.parts.part import Part
from shared.api import keys
from shared.api.models import Model
from shared.api.names import is_dns_label, is_dns_subdomain
from shared.api.policies import Fault, requiring
from shared.api.resource import CLUSTER_ROLES, RBAC_GROUP, ROLE_BINDINGS, Json, Resource
from shared.forest.copies import selectors

_ROLES = {"clusterRole": "ClusterRole", "role": "Role"}
_SUBJECTS = {"users": "User", "groups": "Group", "serviceAccounts": "ServiceAccount"}
_PROPAGATION = {key.partition("/")[2]: key for key in (*keys.SELECTORS, keys.ENFORCE)}


def _is_path_segment(text: str) -> bool:
    return 0 < len(text) <= 253 and text not in (".", "..") and "/" not in text and "%" not in text


def _is_account(text: str) -> bool:
    namespace, slash, name = text.rpartition("/")
    return is_dns_subdomain(name) and (not slash or is_dns_label(namespace))


_Role = Annotated[str, AfterValidator(requiring(_is_path_segment, "cannot be the name of a role"))]
_Account = Annotated[str, AfterValidator(requiring(_is_account, "is not a ServiceAccount; write NAMESPACE/NAME"))]
_Name = Annotated[str, Field(min_length=1)]


class BindingPropagation(Model):
    select: str | None = Field(None, description="A label selector for the descendants that get it.")
    tree_select: str | None = Field(None, description="The subtrees that get it, or with ! those that do not.")
    none: str | None = Field(None, description='With "true", it stays in this namespace.')
    all: str | None = Field(None, description='With "true", it goes to every descendant.')
    enforce: str | None = Field(None, description='With "true", it replaces a descendant\'s own of that name.')


class Access(Model):
    cluster_role: _Role | None = Field(None, description="The ClusterRole to grant. Give either this or role.")
    role: _Role | None = Field(None, description="A Role of this namespace, which the file does not define.")
    users: list[_Name] = Field([], description="The users who get it.")
    groups: list[_Name] = Field([], description="The groups that get it.")
    service_accounts: list[_Account] = Field([], description="The accounts that get it, as NAMESPACE/NAME.")
    propagate: BindingPropagation | None = Field(None, description="The annotations that say where it is copied.")

    @model_validator(mode="after")
    def _check_role(self) -> Self:
        if bool(self.cluster_role) == bool(self.role):
            raise ValueError("give exactly one of clusterRole and role")
        return self


class _AccessPart(Part):
    def entry_of(self, item: Json) -> Json:
        role, annotations = item["roleRef"], item["metadata"].get("annotations") or {}
        entry: Json = {key: role["name"] for key, kind in _ROLES.items() if kind == role["kind"]}
        for key, kind in _SUBJECTS.items():
            if names := [_spelled(each) for each in item.get("subjects") or () if each["kind"] == kind]:
                entry[key] = names
        propagate = {word: annotations[key] for word, key in _PROPAGATION.items() if key in annotations}
        return entry | {"propagate": propagate} if propagate else entry

    def written(self, item: Json, entry: Json) -> Json:
        held = item["metadata"].get("annotations") or {}
        annotations = {key: value for key, value in held.items() if key not in _PROPAGATION.values()}
        annotations |= _annotations(entry)
        role = next({"kind": kind, "name": entry[key]} for key, kind in _ROLES.items() if key in entry)
        return item | {
            "metadata": item["metadata"] | ({} if annotations == held else {"annotations": annotations}),
            "roleRef": {"apiGroup": RBAC_GROUP} | role,
            "subjects": [_subject(kind, name) for key, kind in _SUBJECTS.items() for name in entry.get(key, ())],
        }

    def meaning(self, entry: Json) -> object:
        return {key: set(value) if key in _SUBJECTS else value for key, value in entry.items() if value}

    def is_name(self, name: str) -> bool:
        return _is_path_segment(name)

    def faults(self, namespace: str, entry: Json) -> Iterable[Fault]:
        yield from super().faults(namespace, entry)
        try:
            selectors.parse(selectors.given(_annotations(entry)))
        except ValueError as error:
            yield Fault(".propagate", str(error))

    def references(self, entry: Json) -> Iterable[tuple[Resource, str]]:
        return [(CLUSTER_ROLES, entry["clusterRole"])] if "clusterRole" in entry else []

    def must_replace(self, old: Json, new: Json) -> bool:
        return any(old.get(key) != new.get(key) for key in _ROLES)

    def keeper(self, item: Json) -> str:
        return "it is the cluster's own" if item["metadata"]["name"].startswith("system:") else super().keeper(item)


def _annotations(entry: Json) -> dict[str, str]:
    return {_PROPAGATION[word]: value for word, value in entry.get("propagate", {}).items()}


def _spelled(subject: Json) -> str:
    home = subject.get("namespace") if subject["kind"] == "ServiceAccount" else ""
    return f"{home}/{subject['name']}" if home else str(subject["name"])


def _subject(kind: str, text: str) -> Json:
    if kind != "ServiceAccount":
        return {"apiGroup": RBAC_GROUP, "kind": kind, "name": text}
    namespace, _, name = text.rpartition("/")
    return {"kind": kind, "name": name} | ({"namespace": namespace} if namespace else {})


ACCESS_PART = _AccessPart("access", ROLE_BINDINGS, Access, "Its own RoleBindings, by name.", grants=True)
