"""Kubernetes' label selector, as a field of a resource."""

from enum import StrEnum
from typing import Annotated, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from shared.api.models import Model
from shared.api.names import is_label_value, is_qualified_name
from shared.api.policies import requiring

_check_key = requiring(is_qualified_name, "is not a valid label key")
_Value = Annotated[str, AfterValidator(requiring(is_label_value, "is not a valid label value"))]


class Operator(StrEnum):
    IN = "In"
    NOT_IN = "NotIn"
    EXISTS = "Exists"
    DOES_NOT_EXIST = "DoesNotExist"


class Expression(Model):
    key: Annotated[str, AfterValidator(_check_key)] = Field(description="The label's key.")
    operator: Operator = Field(description="In, NotIn, Exists or DoesNotExist.")
    values: list[_Value] = Field([], max_length=256, description="Required of In and NotIn, and of nothing else.")

    @model_validator(mode="after")
    def _check_values(self) -> Self:
        if bool(self.values) != (self.operator in (Operator.IN, Operator.NOT_IN)):
            raise ValueError(f"{self.operator} {'takes no' if self.values else 'needs'} values")
        return self


class LabelSelector(Model):
    match_labels: dict[str, _Value] = Field({}, max_length=64, description="Labels that must all be there.")
    match_expressions: list[Expression] = Field([], max_length=64, description="Requirements that must all hold.")

    @field_validator("match_labels")
    @classmethod
    def _check_keys(cls, labels: dict[str, str]) -> dict[str, str]:
        return {_check_key(key): value for key, value in labels.items()}

    @property
    def terms(self) -> list[tuple[str, frozenset[str] | None, bool]]:
        """Give each requirement's key, its values if it has any, and whether it is negated."""
        negating = Operator.NOT_IN, Operator.DOES_NOT_EXIST
        return [
            *((key, frozenset({value}), False) for key, value in self.match_labels.items()),
            *((each.key, frozenset(each.values) or None, each.operator in negating) for each in self.match_expressions),
        ]
