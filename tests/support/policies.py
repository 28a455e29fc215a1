"""The policies' kinds and keys, builders for their objects, and a real static token."""

import ssl
from base64 import b64decode

import httpx

from tests.support.kinds import DEPLOYMENT, JOB, SECRET, SERVICE_ACCOUNT, Kind
from tests.support.waiting import eventually

POLICY = "policy.hedgerow.dev"
NAMESPACE_POLICY = Kind(f"{POLICY}/v1alpha1", "NamespacePolicy", "namespacepolicies")
CLUSTER_POLICY = Kind(f"{POLICY}/v1alpha1", "ClusterPolicy", "clusterpolicies")
BASELINE = Kind(f"{POLICY}/v1alpha1", "BaselineBinding", "baselinebindings")
PROFILE = Kind(f"{POLICY}/v1alpha1", "NamespaceProfile", "namespaceprofiles")
POD = Kind("v1", "Pod", "pods")

BASELINE_LABEL = f"{POLICY}/baseline"
INVALIDATED_AT = f"{POLICY}/invalidated-at"
TOKEN_TYPE = "kubernetes.io/service-account-token"
ACCOUNT_NAME = "kubernetes.io/service-account.name"
CONSIDER = "token-invalidator.resources.gardener.cloud/consider"
SKIP = "token-invalidator.resources.gardener.cloud/skip"
PURPOSE = "resources.gardener.cloud/purpose"
LAST_USED = "kubernetes.io/legacy-token-last-used"
INVALID_SINCE = "kubernetes.io/legacy-token-invalid-since"
TRACKING = "kube-apiserver-legacy-service-account-token-tracking"
PLACEHOLDER = "AAAA"

CONTAINER = {"name": "main", "image": "none.test/none"}


def conditions(item):
    """Give {type: (status, reason)} for the conditions that describe the object's present spec."""
    generation, listed = item["metadata"]["generation"], item.get("status", {}).get("conditions", [])
    return {
        each["type"]: (each["status"], each["reason"]) for each in listed if each["observedGeneration"] == generation
    }


def set_tokens(api, namespace, mode, **settings):
    """Write a namespace's tokens section, which by default ignores age, and wait until the controller has seen it."""
    spec = {"tokens": {"mode": mode, "unusedFor": "0s", **settings}}
    write = api.patch if api.find(NAMESPACE_POLICY, "policy", namespace) else api.create
    write(NAMESPACE_POLICY, "policy", namespace, spec=spec)
    eventually(lambda: conditions(api.get(NAMESPACE_POLICY, "policy", namespace)))


def static_token(api, name, namespace, *, automount=False, skip=None, **fields):
    """Create a ServiceAccount and a token Secret of one name, and give `data.token` once it is filled."""
    labels = {} if skip is None else {SKIP: skip}
    api.create(SERVICE_ACCOUNT, name, namespace, automountServiceAccountToken=automount, labels=labels)
    api.create(SECRET, name, namespace, type=TOKEN_TYPE, annotations={ACCOUNT_NAME: name}, **fields)
    return eventually(lambda: stored_token(api, name, namespace))


def stored_token(api, name, namespace):
    return api.get(SECRET, name, namespace).get("data", {}).get("token")


def authenticates(cluster, token, *, encoded=True):
    """Call the API server with a token, and tell a success from a 401."""
    trust = ssl.create_default_context(cafile=cluster.plane.folder / "ca.crt")
    headers = {"Authorization": f"Bearer {b64decode(token).decode() if encoded else token}"}
    code = httpx.get(f"{cluster.plane.server}/api", verify=trust, headers=headers, trust_env=False).status_code
    assert code in (200, 401)
    return code == 200


def _volume(**source):
    return {"volumes": [{"name": "v", **source}]}


def reference_forms(secret):
    """Give, by the name of each way to refer to a Secret, the part of a Pod's spec that does so."""
    by_name = {"secretRef": {"name": secret}}
    uses = {
        "env": {"env": [{"name": "T", "valueFrom": {"secretKeyRef": {"name": secret, "key": "token"}}}]},
        "env-from": {"envFrom": [{"secretRef": {"name": secret, "optional": True}}]},
    }
    forms = {
        "volume": _volume(secret={"secretName": secret, "optional": True}),
        "projected": _volume(projected={"sources": [{"configMap": {"name": "c"}}, {"secret": {"name": secret}}]}),
        "csi": _volume(csi={"driver": "d.test", "nodePublishSecretRef": {"name": secret}}),
        "azure-file": _volume(azureFile={"secretName": secret, "shareName": "s"}),
        "cephfs": _volume(cephfs={"monitors": ["m.test"], **by_name}),
        "cinder": _volume(cinder={"volumeID": "v", **by_name}),
        "flex": _volume(flexVolume={"driver": "d", **by_name}),
        "iscsi": _volume(iscsi={"targetPortal": "p.test", "iqn": "iqn.2001-04.test.x:y", "lun": 0, **by_name}),
        "rbd": _volume(rbd={"monitors": ["m.test"], "image": "i", **by_name}),
        "scale-io": _volume(scaleIO={"gateway": "g.test", "system": "s", "volumeName": "v", **by_name}),
        "storage-os": _volume(storageos={"volumeName": "v", **by_name}),
        "pull": {"imagePullSecrets": [{"name": secret}]},
    }
    for label, field in (("main", "containers"), ("init", "initContainers"), ("ephemeral", "ephemeralContainers")):
        forms |= {f"{label}-{way}": {field: [CONTAINER | {"name": label} | use]} for way, use in uses.items()}
    return forms


def workloads(secret):
    """Give, by kind, the spec of a workload that runs no Pod and whose template refers to a Secret."""
    pod = {"containers": [CONTAINER], **reference_forms(secret)["volume"]}
    labels = {"app": secret}
    template = {"metadata": {"labels": labels}, "spec": pod}
    selecting = {"selector": {"matchLabels": labels}, "template": template}
    job = {"suspend": True, "template": {"spec": pod | {"restartPolicy": "Never"}}}
    cron_job = {"schedule": "0 0 1 1 *", "suspend": True, "jobTemplate": {"spec": job}}
    return {
        DEPLOYMENT: selecting | {"replicas": 0},
        Kind("apps/v1", "StatefulSet", "statefulsets"): selecting | {"replicas": 0},
        Kind("apps/v1", "ReplicaSet", "replicasets"): selecting | {"replicas": 0},
        Kind("apps/v1", "DaemonSet", "daemonsets"): selecting,
        Kind("v1", "ReplicationController", "replicationcontrollers"): {"replicas": 0, "template": template},
        Kind("batch/v1", "CronJob", "cronjobs"): cron_job,
        JOB: job,
    }
