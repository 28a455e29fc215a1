"""The hierarchy's resources. The CRDs are generated from these models, and their text becomes `kubectl explain`."""

from enum import StrEnum

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel


class Mode(StrEnum):
    PROPAGATE = "Propagate"
    IGNORE = "Ignore"
    REMOVE = "Remove"
    ALLOW_PROPAGATE = "AllowPropagate"

    @property
    def propagates(self) -> bool:
        return self in (Mode.PROPAGATE, Mode.ALLOW_PROPAGATE)


class AnchorState(StrEnum):
    MISSING = "Missing"
    OK = "Ok"
    CONFLICT = "Conflict"
    FORBIDDEN = "Forbidden"


class Model(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, frozen=True, defer_build=True)


class Pair(Model):
    key: str = Field(description="Must match one of the patterns that the operator has declared managed.")
    value: str = Field(description="Set on the namespace and on all its descendants.")


class Condition(Model):
    type: str = Field(max_length=316, description="What the condition is about.")
    status: str = Field(json_schema_extra={"enum": ["True", "False", "Unknown"]}, description="Whether it holds.")
    reason: str = Field(min_length=1, max_length=1024, description="The cause, as one word for programs.")
    message: str = Field(max_length=32768, description="The cause, and what to do about it, for people.")
    last_transition_time: str = Field(json_schema_extra={"format": "date-time"}, description="When it last changed.")
    observed_generation: int | None = Field(
        None, ge=0, json_schema_extra={"format": "int64"}, description="Not set by Hedgerow."
    )


class HierarchySpec(Model):
    parent: str = Field("", description="The parent namespace. Absent or empty makes this namespace a root.")
    allow_cascading_deletion: bool = Field(
        False, description="Lets this namespace and its descendants be deleted along with their subnamespaces."
    )
    labels: list[Pair] = Field([], description="Managed labels for this namespace and its descendants.")
    annotations: list[Pair] = Field([], description="Managed annotations for this namespace and its descendants.")


class HierarchyStatus(Model):
    children: list[str] = Field([], description="The direct children, in alphabetical order.")
    conditions: list[Condition] = Field([], description="Present problems. A problem that has gone is removed.")


class HierarchyConfiguration(Model):
    """A namespace's place in the hierarchy. Each namespace has at most one, named `hierarchy`."""

    spec: HierarchySpec = Field(default_factory=lambda: HierarchySpec.model_validate({}))
    status: HierarchyStatus = Field(default_factory=lambda: HierarchyStatus.model_validate({}))


class AnchorSpec(Model):
    labels: list[Pair] = Field([], description="Managed labels for the subnamespace and its descendants.")
    annotations: list[Pair] = Field([], description="Managed annotations for the subnamespace and its descendants.")


class AnchorStatus(Model):
    status: str = Field(
        "",
        description="Ok once the subnamespace has its labels and inherited objects, and Missing until then. "
        "Conflict if another namespace has the name. Forbidden if the name is not managed.",
    )
    conditions: list[Condition] = Field([], description="Ready says whether the subnamespace is complete, or why not.")
    expires_at: str = Field("", description="When the subnamespace's lifetime ends, if it has one.")


class SubnamespaceAnchor(Model):
    """Asks for a child namespace of the same name, which lives as long as the anchor does."""

    spec: AnchorSpec = Field(default_factory=lambda: AnchorSpec.model_validate({}))
    status: AnchorStatus = Field(default_factory=lambda: AnchorStatus.model_validate({}))


class ResourceSpec(Model):
    resource: str = Field(description="The resource's plural name, such as `secrets`.")
    group: str = Field("", description="Its API group. Empty means the core group.")
    # A string rather than a Mode, so that a mode from a later release can be read, as Ignore.
    mode: str = Field(
        "",
        json_schema_extra={"enum": [mode.value for mode in Mode]},
        description="Propagate (the default) copies every object down the tree, and AllowPropagate only those that "
        "opt in. Remove deletes all copies. Ignore leaves everything as it is.",
    )


class ResourceStatus(Model):
    group: str = Field(description="The API group, as spelled in the spec.")
    version: str = Field(description="The version at which objects are read and written.")
    resource: str = Field(description="The resource, as spelled in the spec.")
    mode: str = Field("", description="The mode in force.")
    num_propagated_objects: int | None = Field(None, ge=0, description="How many copies exist.")
    num_source_objects: int | None = Field(None, ge=0, description="How many other objects exist.")


class ConfigSpec(Model):
    resources: list[ResourceSpec] = Field(
        [], description="The kinds to propagate, besides Roles and RoleBindings, which always are."
    )


class ConfigStatus(Model):
    resources: list[ResourceStatus] = Field([], description="Each kind in force, with its counts.")
    conditions: list[Condition] = Field([], description="Problems with this configuration or with any namespace.")


class HNCConfiguration(Model):
    """Says which kinds flow down the trees. The cluster has one, named `config`."""

    spec: ConfigSpec = Field(default_factory=lambda: ConfigSpec.model_validate({}))
    status: ConfigStatus = Field(default_factory=lambda: ConfigStatus.model_validate({}))
