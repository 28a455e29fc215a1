"""What the models of all policies share. The CRDs are generated from those models, which also validate the objects."""

from collections.abc import Callable
from typing import Annotated, ClassVar, NamedTuple, TypeVar

from pydantic import AfterValidator, Field, ValidationError

from shared.api.models import Condition, Model
from shared.api.names import is_dns_label, quote

M = TypeVar("M", bound=Model)


class Fault(NamedTuple):
    field: str
    problem: str


def parse(model: type[M], value: object, path: str) -> tuple[M | None, tuple[Fault, ...]]:
    """Give the model, or else what is wrong with each field below `path`."""
    try:
        return model.model_validate(value), ()
    except ValidationError as error:
        return None, tuple(
            Fault(
                path + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in each["loc"]),
                each["msg"].removeprefix("Value error, "),
            )
            for each in error.errors(include_input=False, include_url=False)[:20]
        )


def requiring(is_valid: Callable[[str], bool], problem: str) -> Callable[[str], str]:
    """Make a validator whose error is the quoted text and then `problem`."""

    def check(text: str) -> str:
        if not is_valid(text):
            raise ValueError(f"{quote(text)} {problem}")
        return text

    return check


check_namespace_name = requiring(is_dns_label, "cannot be the name of a namespace")
NamespaceName = Annotated[str, AfterValidator(check_namespace_name)]


class PolicyCondition(Condition):
    observed_generation: int | None = Field(
        None, ge=0, json_schema_extra={"format": "int64"}, description="The generation of the spec that it describes."
    )


class Section(Model):
    """One policy's settings, which are inherited whole."""

    key: ClassVar[str]  # Its field in a spec. Without a field `mode`, a subclass must explain itself.

    locked: bool = Field(False, description="Keeps descendants from having a section of their own.")


class ClusterSetting(Model):
    """A part of the ClusterPolicy's spec that holds for the whole cluster, and that no namespace can override."""

    key: ClassVar[str]  # Its field in the spec.


class PolicyStatus(Model):
    conditions: list[PolicyCondition] = Field([], description="Ready says whether the policy is in force, or why not.")
    rules: list[str] = Field([], description="The rules of the tree that apply here, the ancestors' included.")
    namespaces: int | None = Field(None, ge=0, description="How many there are below, while limits cap the size.")
    depth: int | None = Field(None, ge=0, description="How many levels there are below, while limits cap the size.")
