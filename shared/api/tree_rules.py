"""The sections of a policy that add up along the tree: every ancestor's apply together."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from shared.api import keys
from shared.api.lifetimes import span_in
from shared.api.models import Model
from shared.api.names import is_qualified_name, quote

EVERY_OBJECT = "*"


def _key(text: str) -> str:
    key = text.strip()
    if not is_qualified_name(key):
        raise ValueError(f"{quote(text)} is not a valid key: use an optional DNS prefix, a slash and a short name")
    if not keys.is_inheritable(key):
        raise ValueError(f"{quote(key)} is kept by Kubernetes or Hedgerow, so leave it out")
    return key


def _span(text: str) -> str:
    span_in(text)
    return text


_Span = Annotated[str, Field(max_length=64), AfterValidator(_span)]
_Selector = Annotated[str, Field(max_length=1024)]
_Pattern = Annotated[str, Field(max_length=256)]
_Key = Annotated[str, Field(max_length=320), AfterValidator(_key)]


class KindRule(Model):
    resource: str = Field(min_length=1, max_length=253, description="The resource's plural name, such as `secrets`.")
    group: str = Field("", max_length=253, description="Its API group. Empty matches the name in any group.")
    only: _Selector | None = Field(
        None, description="A label selector, such as `share=true`. Objects that it does not match stay where they are."
    )
    opt_in: _Selector | None = Field(
        None, description="A label selector, or `*`. Under AllowPropagate, what it matches needs no annotation."
    )
    none: bool = Field(False, description="No object of this kind propagates.")

    @model_validator(mode="after")
    def _check_none(self) -> Self:
        if self.none and (self.only, self.opt_in) != (None, None):
            raise ValueError("none: true leaves nothing to select, so leave out either it or only and optIn")
        return self


class Propagation(Model):
    resources: list[KindRule] = Field([], max_length=64, description="The rule for each kind.")
    only_listed: bool = Field(False, description="Stops every other kind, except Roles and RoleBindings.")


class Inherit(Model):
    labels: list[_Key] = Field([], max_length=64, description="The keys of labels that descendants inherit.")
    annotations: list[_Key] = Field([], max_length=64, description="The keys of annotations that they inherit.")


class Inheritable(Model):
    labels: list[_Pattern] = Field([], max_length=64, description="RE2 patterns, each for whole keys of labels.")
    annotations: list[_Pattern] = Field([], max_length=64, description="The same for annotations.")


class Limits(Model):
    name_pattern: _Pattern | None = Field(
        None,
        description="An RE2 pattern for each subnamespace's whole name. ${parent} stands for the name of its parent, "
        "and ${namespace} for the one that sets the limit.",
    )
    max_depth: int | None = Field(None, ge=0, description="How many levels there may be below this namespace.")
    max_namespaces: int | None = Field(None, ge=0, description="How many namespaces there may be below it.")


class Lifecycle(Model):
    default_ttl: _Span | None = Field(
        None, alias="defaultTTL", description="The lifetime of a new subnamespace that asks for none, such as `3d`."
    )
    max_ttl: _Span | None = Field(
        None, alias="maxTTL", description="The longest that a new subnamespace may live, extensions included."
    )
    undo_for: _Span | None = Field(
        None, description="How long a deleted subnamespace is set aside, and can be restored, such as `72h`."
    )
    protect: _Pattern | None = Field(
        None,
        description="An RE2 pattern for the whole names of subnamespaces that may not be deleted. "
        "${parent} and ${namespace} work as in limits.namePattern.",
    )

    @model_validator(mode="after")
    def _check_default(self) -> Self:
        if self.default_ttl and self.max_ttl and span_in(self.default_ttl) > span_in(self.max_ttl):
            raise ValueError("defaultTTL is longer than maxTTL: shorten it, or leave it out")
        return self
