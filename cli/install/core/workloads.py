"""Deployments and Services, as every part of Hedgerow has them: restricted, probed and spread."""

from collections.abc import Mapping, Sequence

from cli.install.helm.template import both, choose, each, entries, fields_when, negate, optional, replace, when
from cli.install.kinds import DEPLOYMENTS, DISRUPTION_BUDGETS, manifest
from cli.install.values import VERSION, Values, Workload
from shared.api.resource import SERVICES, Json

APP = {"app.kubernetes.io/name": "hedgerow"}
USER_ID = 65532
# Behind a proxy, the log receiver would not see who calls, and the API server might not reach admission.
_OUTSIDE_THE_MESH = {"sidecar.istio.io/inject": "false", "istio.io/dataplane-mode": "none"}


def selector(component: str) -> dict[str, str]:
    # HNC's Services select by `control-plane`. Helm merges into a selector that it adopts, so that key must be set.
    return APP | {"app.kubernetes.io/component": component, "control-plane": f"hedgerow-{component}"}


def image(values: Values) -> str:
    chosen = values.image
    return (
        f"{chosen.repository}:{choose(chosen.tag, chosen.tag, VERSION)}{choose(chosen.digest, '@', '')}{chosen.digest}"
    )


def argument(text: str) -> str:
    """Keep a user's text as it is, where the kubelet would expand $(NAME) and halve $$."""
    return replace(text, "$", "$$")


def repeated(flag: str, texts: list[str]) -> list[str]:
    return each(texts, lambda text: f"{flag}={argument(text)}")


def deployment(
    values: Values,
    component: str,
    workload: Workload,
    *,
    account: str,
    arguments: Sequence[str],
    ports: Mapping[str, int],
    volumes: Sequence[Json] = (),
    mounts: Sequence[Json] = (),
    host_network: bool = False,
    grace_seconds: int = 30,
    marks: Sequence[str] = (),
) -> Json:
    """Run `hedgerow ARGUMENTS` as `hedgerow-COMPONENT`. A port named `healthz` is probed at /healthz and /readyz."""
    labels = selector(component)
    container = {
        "name": component,
        "image": image(values),
        "imagePullPolicy": values.image.image_pull_policy,
        "command": ["hedgerow"],
        "args": [*arguments, *each(workload.extra_args, argument)],
        "ports": [{"name": name, "containerPort": port, "protocol": "TCP"} for name, port in ports.items()],
        **(_PROBES if "healthz" in ports else {}),
        "resources": workload.resources,
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": True,
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}, *mounts],
    }
    spread = [
        {
            "topologyKey": key,
            "maxSkew": 1,
            "whenUnsatisfiable": "ScheduleAnyway",
            "labelSelector": {"matchLabels": labels},
            "matchLabelKeys": ["pod-template-hash"],
        }
        for key in ("kubernetes.io/hostname", "topology.kubernetes.io/zone")
    ]
    pull_secrets = values.image.pull_secrets
    pod = {
        "serviceAccountName": account,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": grace_seconds,
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        **fields_when(host_network, hostNetwork=True, dnsPolicy="ClusterFirstWithHostNet"),
        **fields_when(pull_secrets, imagePullSecrets=each(pull_secrets, lambda name: {"name": name})),
        **optional(
            priorityClassName=workload.priority_class_name,
            nodeSelector=workload.node_selector,
            tolerations=workload.tolerations,
            affinity=workload.affinity,
            topologySpreadConstraints=workload.topology_spread_constraints,
        ),
        **fields_when(negate(workload.topology_spread_constraints), topologySpreadConstraints=spread),
        "containers": [container],
        "volumes": [{"name": "tmp", "emptyDir": {"medium": "Memory", "sizeLimit": "16Mi"}}, *volumes],
    }
    pod_labels = entries(workload.pod_labels) | labels | _OUTSIDE_THE_MESH | dict.fromkeys(marks, "true")
    metadata = {"labels": pod_labels, **optional(annotations=workload.pod_annotations)}
    spec = {
        "replicas": workload.replicas,
        "selector": {"matchLabels": labels},
        # On the node's network, a further replica may find no node with its ports free.
        "strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": choose(host_network, 1, 0)}},
        "template": {"metadata": metadata, "spec": pod},
    }
    return manifest(DEPLOYMENTS, f"hedgerow-{component}", values.namespace, labels=labels, spec=spec)


def _probe(path: str, period: int, failures: int) -> Json:
    target = {"path": path, "port": "healthz"}
    return {"httpGet": target, "periodSeconds": period, "timeoutSeconds": 5, "failureThreshold": failures}


# Start-up does not wait for readiness, since a restart would only begin a slow first list again.
_PROBES = {
    "startupProbe": _probe("/healthz", 2, 60),
    "livenessProbe": _probe("/healthz", 10, 3),
    "readinessProbe": _probe("/readyz", 2, 2),
}


def disruption_budget(values: Values, component: str, workload: Workload) -> list[Json]:
    spec = {
        "selector": {"matchLabels": selector(component)},
        "maxUnavailable": 1,
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
    }
    budget = manifest(DISRUPTION_BUDGETS, f"hedgerow-{component}", values.namespace, spec=spec)
    return when(both(values.disruption_budget.enabled, workload.replicas > 1), budget)


def service(values: Values, name: str, component: str, ports: Mapping[str, int]) -> Json:
    """`ports` gives, for each named port of the Pods, the Service's number for it."""
    listed = [{"name": target, "port": port, "targetPort": target, "protocol": "TCP"} for target, port in ports.items()]
    labels = selector(component)
    return manifest(SERVICES, name, values.namespace, labels=labels, spec={"selector": labels, "ports": listed})
