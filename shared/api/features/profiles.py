"""The NamespaceProfile resource."""

from enum import StrEnum
from typing import Annotated

from pydantic import ConfigDict, Field, WithJsonSchema

from shared.api import keys
from shared.api.known_keys import KnownKey
from shared.api.models import Model
from shared.api.policies import NamespaceName, PolicyCondition
from shared.api.resource import ANCHORS, NAMESPACES, Json, Resource

PROFILES = Resource(keys.POLICY_GROUP, keys.POLICY_VERSION, "namespaceprofiles", "NamespaceProfile", namespaced=False)
USE = "use"  # The RBAC verb that lets somebody choose a profile.
PROFILE_CHOICE = KnownKey(keys.PROFILES, ANCHORS), KnownKey(keys.PROFILES, NAMESPACES)

MOST_OBJECTS = 100
MOST_KEYS = 64
MOST_SPEC_BYTES = 256 << 10
MOST_NESTING = 32
MOST_CHOSEN = 16

_OPEN = {"x-kubernetes-preserve-unknown-fields": True}


def _keep_unknown_keys(schema: Json) -> None:
    schema.pop("additionalProperties")
    schema |= _OPEN


# The API server would drop a misspelled key, and a `match` without it could then cover every namespace.
class _Exact(Model):
    model_config = ConfigDict(extra="forbid", populate_by_name=False, json_schema_extra=_keep_unknown_keys)


class Mode(StrEnum):
    SYNC = "Sync"
    CREATE_ONCE = "CreateOnce"
    MERGE = "Merge"


class OnConflict(StrEnum):
    REPORT = "Report"
    REPLACE = "Replace"


class Match(_Exact):
    subtrees: list[NamespaceName] | None = Field(
        None, min_length=1, max_length=1000, description="The namespace is one of these, or lies below one."
    )
    name_pattern: str | None = Field(
        None, min_length=1, max_length=1024, description="An RE2 pattern that matches its whole name."
    )
    depth: int | None = Field(None, ge=0, description="It has exactly so many ancestors. A root has 0.")
    selector: str | None = Field(
        None, max_length=4096, description="A label selector such as `env=prod`. It does not see profiles' own labels."
    )


class Entry(_Exact):
    mode: Mode = Field(
        Mode.SYNC,
        description="Sync, the default, keeps and guards the object. CreateOnce leaves it to the tenant. "
        "Merge adds its fields to an object that somebody else owns.",
    )
    on_conflict: OnConflict = Field(
        OnConflict.REPORT,
        description="What becomes of the namespace's own object, or for Merge its own value: "
        "Report, the default, leaves it alone.",
    )
    object: Annotated[Json, WithJsonSchema({"type": "object", **_OPEN})] = Field(
        description="A manifest of any namespaced kind. Its strings and keys may hold variables."
    )


class ProfileSpec(_Exact):
    match: Match | None = Field(
        None, description="All that is given must hold. Without it, the profile applies only where it is chosen."
    )
    labels: dict[str, str] = Field({}, max_length=MOST_KEYS, description="Labels for the Namespace.")
    annotations: dict[str, str] = Field({}, max_length=MOST_KEYS, description="Annotations for the Namespace.")
    objects: list[Entry] = Field([], max_length=MOST_OBJECTS, description="The objects to put in the namespace.")


class NamespaceProblem(Model):
    namespace: str = Field(description="Where a part of the profile is not in place.")
    reason: str = Field(description="The cause, as one word for programs.")
    message: str = Field(description="The cause, for people.")


class ProfileStatus(Model):
    matched: int | None = Field(None, ge=0, description="How many namespaces the profile applies to.")
    ready: int | None = Field(None, ge=0, description="How many of them have all of it.")
    problems: list[NamespaceProblem] = Field([], description="The first 20 failures and clashes, by namespace.")
    conditions: list[PolicyCondition] = Field([], description="Ready, and any present problems.")


class NamespaceProfile(Model):
    """Gives labels, annotations and objects to each namespace that it matches, or that has chosen it."""

    spec: ProfileSpec
    status: ProfileStatus = Field(default_factory=lambda: ProfileStatus.model_validate({}))
