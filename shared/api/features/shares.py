"""The Share resource, the consent that receivers give, and Reflector's annotations."""

import re
from enum import StrEnum
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from shared.api import keys
from shared.api.models import Model
from shared.api.policies import ClusterSetting, PolicyCondition, Section, check_namespace_name, requiring
from shared.api.resource import CONFIG_MAPS, SECRETS, Resource

SHARES = Resource(keys.POLICY_GROUP, keys.POLICY_VERSION, "shares", "Share")
SHAREABLE = {kind.kind: kind for kind in (SECRETS, CONFIG_MAPS)}
MOST_SHARES = 100  # In one namespace.

# On delivered objects. Keys of this group are never copied, and a pulled mirror may propagate.
DELIVERED = f"{keys.GROUP}/delivered"

# On Shares and policies: which namespace each name in the spec stood for when it was written.
TRUSTED = f"{keys.POLICY_GROUP}/trusted"
RENEW = "renew"

REFLECTOR = "reflector.v1.k8s.emberstack.com/"
ALLOWED = f"{REFLECTOR}reflection-allowed"
ALLOWED_NAMESPACES = f"{ALLOWED}-namespaces"
AUTO_ENABLED = f"{REFLECTOR}reflection-auto-enabled"
AUTO_NAMESPACES = f"{REFLECTOR}reflection-auto-namespaces"
SELECTOR_SUFFIX = "-selector"
REFLECTS = f"{REFLECTOR}reflects"
AUTO_REFLECTS = f"{REFLECTOR}auto-reflects"
REFLECTED_VERSION = f"{REFLECTOR}reflected-version"
REFLECTED_AT = f"{REFLECTOR}reflected-at"


class Way(StrEnum):
    """The values of the label DELIVERED. A pulled mirror is its user's object, and the others are kept objects."""

    SHARE = "share"
    PUSHED = "pushed"
    PULLED = "pulled"


def _matching(pattern: str, problem: str) -> AfterValidator:
    check = requiring(lambda text: re.fullmatch(pattern, text) is not None, problem)
    return AfterValidator(lambda text: check(text.strip()))


_PART = "[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_Name = Annotated[
    str, Field(max_length=253), _matching(rf"{_PART}(?:\.{_PART})*", "cannot be the name of a Secret or ConfigMap")
]
_Key = Annotated[str, Field(max_length=253), _matching(r"[-._a-zA-Z0-9]+", "cannot be a key of a Secret or ConfigMap")]
_Namespace = Annotated[str, Field(max_length=80), AfterValidator(lambda text: check_namespace_name(text.strip()))]
_check_kind = requiring(SHAREABLE.__contains__, "cannot be shared: use Secret or ConfigMap")


class ShareSource(Model):
    kind: Annotated[str, AfterValidator(lambda text: _check_kind(text.strip()))] = Field(
        description="Secret or ConfigMap."
    )
    name: _Name = Field(description="Its name, in the Share's namespace. It need not exist yet.")


class Targets(Model):
    namespaces: list[_Namespace] = Field([], max_length=1024, description="These namespaces.")
    subtrees: list[_Namespace] = Field([], max_length=256, description="These namespaces and their descendants.")
    selector: str | None = Field(
        None, max_length=4096, description="A label selector for namespaces, such as `tier=edge`, or `*` for all."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.namespaces or self.subtrees or (self.selector or "").strip()):
            raise ValueError("give at least one of namespaces, subtrees and selector")
        return self


class ShareSpec(Model):
    source: ShareSource = Field(description="What to share.")
    to: Targets = Field(description="Who gets it, if they accept. The fields add up.")
    keys: list[_Key] | None = Field(None, min_length=1, max_length=256, description="Only these keys. By default, all.")
    as_: _Name | None = Field(None, alias="as", description="Its name where it arrives. By default, the source's.")


class ShareStatus(Model):
    delivered: int | None = Field(None, ge=0, description="How many targets hold the source's present content.")
    refused: int | None = Field(None, ge=0, description="How many do not accept it, or are not the ones it trusts.")
    clashing: int | None = Field(None, ge=0, description="How many have another object of that name.")
    conditions: list[PolicyCondition] = Field([], description="Ready, and any present problems.")


class Share(Model):
    """Keeps a Secret or ConfigMap of this namespace in other namespaces that accept it."""

    spec: ShareSpec
    status: ShareStatus = Field(default_factory=lambda: ShareStatus.model_validate({}))


class Sharing(Section):
    key = "sharing"

    accept_from: list[_Namespace] = Field(
        [],
        max_length=256,
        description="The namespaces whose shares may arrive here and below. Ancestors' lists add up.",
    )


class Reflector(ClusterSetting):
    key = "reflector"

    enabled: bool = Field(False, description="Acts on Reflector's annotations, and takes over its mirrors.")
    trusted_namespaces: list[_Namespace] = Field(
        [],
        max_length=1024,
        description="Patterns and selectors may match these, though a tenant could choose their names or labels.",
    )
