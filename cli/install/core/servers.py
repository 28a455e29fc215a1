"""The controller's and the webhook's Deployments, and how the values become their flags."""

from collections.abc import Sequence

from cli.install.core.account import ACCOUNT, WEBHOOK_ACCOUNT, user_name
from cli.install.core.workloads import argument, deployment, disruption_budget, repeated, service
from cli.install.helm.template import negate, plus, when
from cli.install.values import Ports, Values
from shared.api import keys
from shared.api.resource import Json

CONTROLLER, WEBHOOK = "controller", "webhook"
ADMISSION_PORT = "webhook-server"
_CERTIFICATE_DIR = "/var/run/hedgerow/tls"
_CLIENT_CA_DIR = "/var/run/hedgerow/client-ca"


def namespace_flags(values: Values) -> list[str]:
    return [
        f"--namespace={values.namespace}",
        f"--excluded-namespace={values.namespace}",
        *repeated("--excluded-namespace", values.hnc_exclude_namespaces),
        f"--included-namespace-regex={argument(values.included_namespace_regex)}",
    ]


def shared_flags(values: Values) -> list[str]:
    """Give the flags on which the controller and the webhook must agree."""
    return [
        *namespace_flags(values),
        *repeated("--managed-namespace-label", values.managed_namespace_labels),
        *repeated("--managed-namespace-annotation", values.managed_namespace_annotations),
        *repeated("--unpropagated-label", values.unpropagated_labels),
        *repeated("--unpropagated-annotation", values.unpropagated_annotations),
        *repeated("--nopropagation-label", values.nopropagation_labels),
        *repeated("--nopropagation-name", values.nopropagation_names),
        *when(values.strip_ownership_marks, "--strip-ownership-marks"),
        *when(values.hrq.enabled, "--enable-hrq"),
        *when(negate(values.cert_manager.enabled), "--enable-internal-cert-management"),
        f"--stall-timeout={values.stall_timeout}",
        *when(values.debug_logs, "--debug-logs"),
    ]


def listener_flags(ports: Ports) -> list[str]:
    return [f"--metrics-addr=:{ports.metrics}", f"--health-probe-bind-address=:{ports.health}"]


def controller(values: Values, more_flags: Sequence[str]) -> list[Json]:
    workload = values.manager
    arguments = [
        CONTROLLER,
        *shared_flags(values),
        *listener_flags(workload.ports),
        f"--leader-election-id={values.leader_election_id}",
        f"--hrq-sync-interval={values.hrq.sync_interval}",
        *when(values.apiserver_qps_throttle, f"--apiserver-qps-throttle={values.apiserver_qps_throttle}"),
        *when(values.max_reconciles, f"--max-reconciles={values.max_reconciles}"),
        *when(negate(values.suppress_object_tags), "--suppress-object-tags=false"),
        *more_flags,
    ]
    ports = {"metrics": workload.ports.metrics, "healthz": workload.ports.health}
    return [
        deployment(values, CONTROLLER, workload, account=ACCOUNT, arguments=arguments, ports=ports),
        *disruption_budget(values, CONTROLLER, workload),
    ]


def webhook(values: Values, more_flags: Sequence[str]) -> list[Json]:
    workload, mounted = values.webhook, values.cert_manager.enabled
    client_ca = workload.client_certificates.ca_config_map
    arguments = [
        WEBHOOK,
        *shared_flags(values),
        *listener_flags(workload.ports),
        f"--webhook-server-port={workload.ports.admission}",
        f"--shutdown-delay={workload.shutdown_delay_seconds}s",
        f"--controller-user={user_name(values.namespace)}",
        *repeated("--controller-user", values.controller_users),
        *when(mounted, f"--cert-dir={_CERTIFICATE_DIR}"),
        *when(client_ca, f"--webhook-client-ca-file={_CLIENT_CA_DIR}/ca.crt"),
        *repeated("--webhook-client-name", workload.client_certificates.names),
        *more_flags,
    ]
    ports = {
        ADMISSION_PORT: workload.ports.admission,
        "metrics": workload.ports.metrics,
        "healthz": workload.ports.health,
    }
    return [
        service(values, keys.WEBHOOK_SERVICE, WEBHOOK, {ADMISSION_PORT: workload.ports.service}),
        deployment(
            values,
            WEBHOOK,
            workload,
            account=WEBHOOK_ACCOUNT,
            arguments=arguments,
            ports=ports,
            volumes=[
                *when(mounted, {"name": "cert", "secret": {"secretName": values.cert_manager.secret_name}}),
                *when(client_ca, {"name": "client-ca", "configMap": {"name": client_ca}}),
            ],
            mounts=[
                *when(mounted, {"name": "cert", "mountPath": _CERTIFICATE_DIR, "readOnly": True}),
                *when(client_ca, {"name": "client-ca", "mountPath": _CLIENT_CA_DIR, "readOnly": True}),
            ],
            host_network=workload.host_network,
            grace_seconds=plus(workload.shutdown_delay_seconds, 25),
            marks=[keys.COUNTS_ALLOWANCES],
        ),
        *disruption_budget(values, WEBHOOK, workload),
    ]
