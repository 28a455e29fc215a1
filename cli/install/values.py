"""The chart's values. They generate values.schema.json and values.yaml, where a field's docstring is its comment."""

from importlib.metadata import version
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from shared.forest.scope import OBJECT_PREFIX

VERSION = version("hedgerow")
IMAGE_REPOSITORY = "hedgerow"  # A release puts its own here.
DEFAULT_NAMESPACE = "hnc-system"
EVERYBODY = [{"apiGroup": "rbac.authorization.k8s.io", "kind": "Group", "name": "system:authenticated"}]

# Without control characters and line separators, Go and Python write a string as the same JSON.
PRINTABLE = "[^\\x00-\\x1f\\x7f-\\x9f\u2028\u2029\ufffe\uffff]"

Text = Annotated[str, Field(pattern=f"^{PRINTABLE}*$", max_length=4096)]
_NO_EQUALS = PRINTABLE.replace("^", "^=")
Label = Annotated[str, Field(pattern=f"^{_NO_EQUALS}+={_NO_EQUALS}*$", max_length=4096)]
ObjectPattern = Annotated[str, Field(pattern=f"{OBJECT_PREFIX}{PRINTABLE}+$", max_length=4096)]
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


class Workload(Section):
    replicas: Count = 2
    # There is no CPU limit, since throttling a webhook slows everybody's writes.
    resources: dict[str, Any] = {"requests": {"cpu": "100m", "memory": "150Mi"}, "limits": {"memory": "512Mi"}}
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


class Image(Section):
    repository: Annotated[str, Field(pattern=r"^[A-Za-z0-9][-A-Za-z0-9._:/]*$")] = IMAGE_REPOSITORY
    tag: Annotated[str, Field(pattern=r"^([A-Za-z0-9_][-A-Za-z0-9._]*)?$")] = ""
    """If empty, the chart's own version."""
    digest: Annotated[str, Field(pattern="^(sha256:[0-9a-f]{64})?$")] = ""
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] = "IfNotPresent"
    pull_secrets: list[Text] = []


class Quotas(Section):
    enabled: bool = True
    sync_interval: Duration = "1m"
    failure_policy: Literal["Fail", "Ignore"] = "Fail"
    """While no webhook answers, Fail refuses what passes a namespace's allowance, and Ignore lets it by."""


class Kind(Section):
    group: Annotated[str, Field(pattern=r"^([a-z0-9][-a-z0-9.]*|\*)?$")]
    resource: Annotated[str, Field(pattern=r"^([a-z0-9][-a-z0-9]*|\*)$")]


class Rights(Section):
    kinds: list[Kind] = [
        Kind(group="", resource="configmaps"),
        Kind(group="", resource="limitranges"),
        Kind(group="", resource="resourcequotas"),
        Kind(group="", resource="secrets"),
        Kind(group="", resource="serviceaccounts"),
        Kind(group="networking.k8s.io", resource="networkpolicies"),
    ]
    """What may be propagated, shared or made by a profile, besides Roles and RoleBindings."""
    all_kinds: bool = False
    """Grant every kind instead, as HNC does."""
    tokens: bool = True
    """Grant what token invalidation needs: reading workloads, and reading and patching Secrets."""
    user_roles: bool = True
    """Install hnc-admin, hnc-edit, hnc-view and the other ClusterRoles for people."""
    open_shift: bool = False
    """Grant the SecurityContextConstraints that the node agent, and Pods on the host's network, need there."""
    rancher_projects: bool = False
    """Let Hedgerow put namespaces into any Rancher project, for when field.cattle.io/projectId is managed."""


class Ports(Section):
    metrics: Port = 8080
    health: Port = 8081


class WebhookPorts(Ports):
    admission: Port = 9443
    """A private GKE cluster's API server reaches only 443 and 10250, unless a firewall rule lets more through."""
    service: Port = 443


class Controller(Workload):
    ports: Ports = Ports()


class Callers(Section):
    ca_config_map: Annotated[str, Field(pattern="^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$", max_length=253)] = ""
    """A ConfigMap in Hedgerow's namespace whose ca.crt vouches for callers. If empty, anyone may call."""
    names: list[Text] = []
    """The names that a caller's certificate may have. If empty, any."""


class Webhook(Workload):
    host_network: bool = False
    """For an API server that cannot reach Pods, as on EKS with another CNI. The ports are then the node's."""
    ports: WebhookPorts = WebhookPorts()
    shutdown_delay_seconds: Annotated[int, Field(ge=0, le=600)] = 5
    """How long a stopping replica still answers."""
    client_certificates: Callers = Callers()
    """Set this only once every API server shows a certificate to webhooks."""


class ResourceList(Workload):
    enabled: bool = False
    """While it is registered and no replica answers, no namespace in the cluster can finish being deleted."""
    host_network: bool = False
    port: Port = 7443
    """A private GKE cluster's API server reaches only 443 and 10250, unless a firewall rule lets more through."""
    health_port: Port = 8082
    subjects: list[dict[str, str]] = EVERYBODY
    """Who may ask, as in a ClusterRoleBinding. Some GKE clusters refuse system:authenticated."""


class MeshReceiver(Workload):
    enabled: bool = False
    replicas: Count = 1
    priority_class_name: Text = ""
    ports: Ports = Ports()


class Mesh(Section):
    enabled: bool = True
    """Grant what mesh scoping needs: writing Sidecars, and reading Pods, Services and ServiceEntries."""
    receiver: MeshReceiver = MeshReceiver()
    """Receives Envoy's access logs on port 8082, which the modes Observe and Learn need."""


class CertManager(Section):
    enabled: bool = False
    issuer_ref: dict[str, str] = {}
    """If empty, a self-signed Issuer is created. Any other must put its CA into the Secret's ca.crt."""
    secret_name: Annotated[str, Field(pattern=r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$")] = "webhook-server-cert"
    """Where the webhook's certificate is kept. No other Certificate may write to that Secret."""


class NetworkPolicy(Section):
    enabled: bool = False
    admission_from: list[dict[str, Any]] = []
    """The API servers, as peers such as {ipBlock: {cidr: 10.0.0.0/28}}. If empty, anyone."""
    metrics_from: list[dict[str, Any]] = []
    """Who may scrape, likewise."""


class ServiceMonitor(Section):
    enabled: bool = False
    interval: Duration = "30s"
    labels: dict[str, str] = {}


class PrometheusRule(Section):
    enabled: bool = False
    labels: dict[str, str] = {}


class SeLinuxOptions(Section):
    user: Text = ""
    role: Text = ""
    type: Text = ""
    level: Text = ""


class NodeAgent(Section):
    enabled: bool = True
    """Grant what registry trust needs. Nothing runs on nodes until a granted CertInjection exists."""
    namespace: Name = "hedgerow-nodes"
    """For the agent alone, since it allows privileged Pods. It is never managed."""
    create_namespace: bool = True
    image: Text = ""
    """If empty, Hedgerow's own. Nodes must be able to pull it without the CAs that it installs."""
    pull_secrets: list[Text] = []
    """Secrets in the agent's namespace."""
    se_linux_options: SeLinuxOptions = SeLinuxOptions()
    """For the container that writes to the node, as in {type: spc_t}."""


class Switch(Section):
    enabled: bool = True


class Values(Section):
    namespace: Name = DEFAULT_NAMESPACE
    """Where Hedgerow runs, whichever namespace holds Helm's release. It is always excluded."""
    create_namespace: bool = True
    """Include that Namespace, with its Pod Security label. Helm leaves it out when it holds the release."""
    image: Image = Image()

    hnc_exclude_namespaces: list[Text] = ["kube-system", "kube-public", "hnc-system", "kube-node-lease"]
    """Exact names to leave unmanaged."""
    included_namespace_regex: Text = ".*"
    """Manage only namespaces whose whole name matches. All patterns are RE2."""
    managed_namespace_labels: list[Text] = []
    """Patterns of namespace label keys that are inherited."""
    managed_namespace_annotations: list[Text] = []
    unpropagated_labels: list[Text] = []
    """Keys to leave off copies. One that ends in a slash stands for every key with that prefix."""
    unpropagated_annotations: list[Text] = []
    strip_ownership_marks: bool = True
    """Leave the marks of deployment tools and replicators off copies. HNC copies them."""
    nopropagation_labels: list[Label] = ["cattle.io/creator=norman"]
    """Objects with such a key=value are never copied."""
    nopropagation_names: list[ObjectPattern] = []
    """Nor are those that match a resource/pattern, such as configmaps/corp-ca or secrets/registry-.*."""
    hrq: Quotas = Quotas()
    """Hierarchical resource quotas."""

    controller_users: list[Text] = []
    """Users to exempt from admission, besides Hedgerow's own accounts."""
    leader_election_id: Annotated[str, Field(pattern="^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$", max_length=253)] = (
        "controller-leader-election-helper"
    )
    apiserver_qps_throttle: Count = 0
    """The controller's requests a second, or 0 for no limit."""
    max_reconciles: Count = 0
    """Namespaces reconciled at once, or 0 for the default."""
    stall_timeout: Duration = "2m"
    """How long work may stand still before the liveness probe fails: at least 3s, or "0" for ever."""
    debug_logs: bool = False
    suppress_object_tags: bool = True

    rbac: Rights = Rights()
    manager: Controller = Controller()
    """The controller. One replica leads, and the others stand by with warm caches."""
    webhook: Webhook = Webhook()
    resource_list: ResourceList = ResourceList()
    """The aggregated API that lists and watches a subtree, and a tenant's own namespaces."""
    ha: dict[str, Any] = {}
    """Accepted from HNC's chart, and ignored: admission always has replicas of its own."""
    node_agent: NodeAgent = NodeAgent()
    """Puts private registries' CAs on nodes."""
    mesh: Mesh = Mesh()
    """Scoping of Istio's proxies. Nothing happens until a policy has a mesh section."""

    crds: Switch = Switch()
    """Turn this off to apply the CRDs some other way. Uninstalling never deletes them."""
    disruption_budget: Switch = Switch()
    flow_schema: Switch = Switch()
    """Keeps admission's reads and the Lease from queueing behind bulk writes."""
    cert_manager: CertManager = CertManager()
    """Without cert-manager, Hedgerow issues and renews its own certificates."""
    network_policy: NetworkPolicy = NetworkPolicy()
    service_monitor: ServiceMonitor = ServiceMonitor()
    """For the Prometheus operator."""
    prometheus_rule: PrometheusRule = PrometheusRule()
    """The alerts, likewise."""
