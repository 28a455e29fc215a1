"""The CustomResourceDefinitions, generated from the models."""

from collections.abc import Sequence

from pydantic import BaseModel

from cli.install.kinds import KEEP, manifest
from shared.api import keys, models
from shared.api.feature_list import SECTIONS, ClusterPolicy, NamespacePolicy
from shared.api.resource import (
    ANCHORS,
    CLUSTER_POLICIES,
    CONFIGS,
    CRDS,
    HIERARCHIES,
    NAMESPACE_POLICIES,
    Json,
    Resource,
)

_READY = '.status.conditions[?(@.type=="Ready")]'
_AGE = {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}


def hierarchy_crds() -> list[Json]:
    status = [column("Status", ".status.status"), *readiness_columns()]
    status.append(column("Expires", ".status.expiresAt") | {"priority": 1})
    return [
        crd(
            HIERARCHIES,
            models.HierarchyConfiguration,
            only_name=keys.HIERARCHY_NAME,
            columns=[column("Parent", ".spec.parent"), _AGE],
        ),
        crd(ANCHORS, models.SubnamespaceAnchor, short_name="subns", columns=status),
        crd(CONFIGS, models.HNCConfiguration, only_name=keys.CONFIG_NAME),
    ]


def policy_crds() -> list[Json]:
    return [
        crd(NAMESPACE_POLICIES, NamespacePolicy, only_name=keys.POLICY_NAME, columns=_policy_columns(".spec")),
        crd(
            CLUSTER_POLICIES,
            ClusterPolicy,
            only_name=keys.CLUSTER_POLICY_NAME,
            columns=_policy_columns(".spec.defaults"),
        ),
    ]


def _policy_columns(spec: str) -> list[Json]:
    moded = (section for section in SECTIONS if "mode" in section.model_fields)
    modes = (column(section.key.capitalize(), f"{spec}.{section.key}.mode") for section in moded)
    return [*modes, *readiness_columns()]


def readiness_columns() -> list[Json]:
    return [column("Ready", f"{_READY}.status"), column("Reason", f"{_READY}.reason"), _AGE]


def column(name: str, path: str, kind: str = "string") -> Json:
    return {"name": name, "type": kind, "jsonPath": path}


def crd(
    resource: Resource,
    model: type[BaseModel],
    *,
    only_name: str = "",
    short_name: str = "",
    columns: Sequence[Json] = (),
) -> Json:
    schema = structural_schema(model)
    name_rule = {"properties": {"name": {"type": "string", "enum": [only_name]}}} if only_name else {}
    schema["properties"] = {
        "apiVersion": {"type": "string"},
        "kind": {"type": "string"},
        "metadata": {"type": "object", **name_rule},
        **schema["properties"],
    }
    version = {"name": resource.version, "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    # HNC's kinds have no status subresource, and its clients write status with the object.
    if resource.group != keys.GROUP and "status" in schema["properties"]:
        version["subresources"] = {"status": {}}
    names = {
        "kind": resource.kind,
        "listKind": f"{resource.kind}List",
        "plural": resource.plural,
        "singular": resource.kind.lower(),
    }
    spec = {
        "group": resource.group,
        "scope": "Namespaced" if resource.namespaced else "Cluster",
        "names": names | ({"shortNames": [short_name]} if short_name else {}),
        "versions": [version | ({"additionalPrinterColumns": list(columns)} if columns else {})],
    }
    return manifest(CRDS, resource.name, annotations=KEEP, spec=spec)


def structural_schema(model: type[BaseModel], *, all_required: bool = False) -> Json:
    """Give a model's JSON Schema as Kubernetes wants it: with no references, nulls, titles or defaults."""
    generated = model.model_json_schema()

    def inline(node: Json) -> Json:
        own = {key: value for key, value in node.items() if key not in ("$defs", "$ref", "default", "title")}
        if "$ref" in node:
            return inline(generated["$defs"][node["$ref"].rpartition("/")[2]] | own)
        if {"type": "null"} in own.get("anyOf", ()):
            present, _ = own.pop("anyOf")
            return inline(present | own)
        if "properties" in own:
            own["properties"] = {name: inline(field) for name, field in own["properties"].items()}
            if all_required:
                own["required"] = list(own["properties"])
        nested = (key for key in ("items", "additionalProperties") if isinstance(own.get(key), dict))
        return own | {key: inline(own[key]) for key in nested}

    return inline(generated)
