"""What the chart's values are built from. A field's docstring becomes its comment in values.yaml."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from shared.api.resource import Json

# Without control characters and line separators, Go and Python write a string as the same JSON.
PRINTABLE = "[^\\x00-\\x1f\\x7f-\\x9f\u2028\u2029\ufffe\uffff]"

Text = Annotated[str, Field(pattern=f"^{PRINTABLE}*$", max_length=4096)]
Name = Annotated[str, Field(pattern="^[a-z0-9]([-a-z0-9]*[a-z0-9])?$", max_length=63)]
Port = Annotated[int, Field(ge=1, le=65535)]
Count = Annotated[int, Field(ge=0, le=999_999_999)]
Duration = Annotated[str, Field(pattern=r"^(0|(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|µs|ms|s|m|h))+)$", max_length=64)]


class Section(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        extra="forbid",
        frozen=True,
        strict=True,
        use_attribute_docstrings=True,
    )


def memory(request: str, limit: str, cpu: str = "100m") -> Json:
    """There is no CPU limit, since throttling a webhook slows everybody's writes."""
    return {"requests": {"cpu": cpu, "memory": request}, "limits": {"memory": limit}}


class Workload(Section):
    replicas: Count = 2
    resources: dict[str, Any] = memory("150Mi", "512Mi")
    priority_class_name: Text = ""
    """system-cluster-critical is a good choice, but GKE admits it only with a ResourceQuota for it."""
    node_selector: dict[str, str] = {}
    tolerations: list[dict[str, Any]] = []
    affinity: dict[str, Any] = {}
    topology_spread_constraints: list[dict[str, Any]] = []
    """If empty, replicas are spread over nodes and zones where that is possible."""
    pod_labels: dict[str, str] = {}
    pod_annotations: dict[str, str] = {}
    extra_args: list[Text] = []
    """Only for flags that have no value here, since the webhook configurations do not follow these."""
