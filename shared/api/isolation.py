"""The ClusterPolicy's say on how far tenants are trusted."""

from enum import StrEnum
from typing import Annotated

from pydantic import AfterValidator, Field

from shared.api.models import Model
from shared.api.names import is_dns_label, is_qualified_name, quote
from shared.api.policies import ClusterSetting

DEFAULT_RESERVED_NAMES = (
    "default",
    "kube-*",
    "openshift",
    "openshift-*",
    "gke-*",
    "gmp-*",
    "aks-*",
    "amazon-*",
    "cattle-*",
    "istio-*",
    "knative-*",
    "*-system",
    "argocd",
    "cert-manager",
    "external-dns",
    "external-secrets",
    "ingress-nginx",
    "kyverno",
    "linkerd",
    "monitoring",
    "tigera-operator",
    "vault",
    "velero",
)


class IsolationMode(StrEnum):
    COMPATIBLE = "Compatible"
    STRICT = "Strict"


def _name_pattern(text: str) -> str:
    if not is_dns_label((pattern := text.strip()).replace("*", "x")):
        raise ValueError(f'{quote(text)} is not the name of a namespace, in which "*" may stand for any characters')
    return pattern


def _key_pattern(text: str) -> str:
    if not is_qualified_name((pattern := text.strip()).replace("*", "x")):
        raise ValueError(f'{quote(text)} is not a label or annotation key, in which "*" may stand for any characters')
    return pattern


class RequireParent(Model):
    roots: list[Annotated[str, Field(max_length=63), AfterValidator(_name_pattern)]] = Field(
        [], max_length=256, description="The names that may be created as roots. A * stands for any characters."
    )


class Isolation(ClusterSetting):
    key = "isolation"

    mode: IsolationMode = Field(
        IsolationMode.COMPATIBLE,
        description="Strict refuses the ways round a limit that HNC allows. Compatible, the default, warns of them.",
    )
    tenant_keys: list[Annotated[str, Field(max_length=320), AfterValidator(_key_pattern)]] = Field(
        [],
        max_length=256,
        description="The managed labels and annotations that tenants may set. A * stands for any characters.",
    )
    reserved_names: list[Annotated[str, Field(max_length=63), AfterValidator(_name_pattern)]] = Field(
        list(DEFAULT_RESERVED_NAMES),
        max_length=256,
        description="Names that tenants may not give a subnamespace. A * stands for any characters. "
        "By default, those of Kubernetes, the large platforms and common add-ons.",
    )
    require_parent: RequireParent | None = Field(
        None, description="Refuses new namespaces outside any tree, except the roots that it lists."
    )

    @property
    def strict(self) -> bool:
        return self.mode is IsolationMode.STRICT
