"""One test's view of a control plane: the client of api.py as a cluster admin, plus helpers for trees.

Helpers that take a `short` name make it unique to the test and return the full one. Those that build something
wait until Hedgerow has acted on it, unless given `wait=False`.
"""

import os
import secrets
import ssl
from contextlib import contextmanager, suppress

import httpx

from bench.harness.process import SCRIPTS
from tests.support.api import Api, Refused
from tests.support.audit import Audit
from tests.support.kinds import (
    ADMISSION_POLICY,
    ADMISSION_POLICY_BINDING,
    ANCHOR,
    CLUSTER_ROLE,
    CLUSTER_ROLE_BINDING,
    CONFIG,
    CRD,
    EVENT,
    HEDGEROW_USER,
    HIERARCHY,
    HNC,
    INHERITED_FROM,
    MUTATING,
    NAMESPACE,
    ROLE_BINDING,
    SUBNAMESPACE_OF,
    TREE_SUFFIX,
    VALIDATING,
    WEBHOOK_CONFIGURATIONS,
    Kind,
    binding,
    pairs,
)
from tests.support.policies import BASELINE, NAMESPACE_POLICY, PROFILE
from tests.support.purge import Etcd
from tests.support.waiting import eventually
from tests.support.warm.processes import run

_CLUSTER_WIDE = (
    PROFILE,
    BASELINE,
    ADMISSION_POLICY_BINDING,
    ADMISSION_POLICY,
    CLUSTER_ROLE_BINDING,
    CLUSTER_ROLE,
    CRD,
    MUTATING,
    VALIDATING,
)


def _spec(fields):
    return {key: pairs(value) if isinstance(value, dict) else value for key, value in fields.items()}


class Cluster(Api):
    def __init__(self, plane, hedgerow):
        trust = ssl.create_default_context(cafile=plane.folder / "ca.crt")
        headers = {"Authorization": f"Bearer {plane.admin_token}"}
        # With limits, httpx closes idle connections that another thread is just about to use.
        unlimited = httpx.Limits(max_connections=None, max_keepalive_connections=None, keepalive_expiry=None)
        super().__init__(
            httpx.Client(
                base_url=plane.server, verify=trust, headers=headers, timeout=60, limits=unlimited, trust_env=False
            )
        )
        self.plane = plane
        self.hedgerow = hedgerow
        self.prefix = f"t{secrets.token_hex(3)}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._http.close()

    def name(self, short):
        """Give this test's name for a namespace, a user or a cluster-wide object. A full name is left as it is."""
        return short if short.startswith(self.prefix) else f"{self.prefix}-{short}"

    # Building trees.

    def namespace(self, short, parent=None, *, wait=True, **metadata):
        """Create a full namespace, with any `labels` and `annotations` of its own."""
        name = self.name(short)
        self.create(NAMESPACE, name, **metadata)
        if parent:
            self.set_parent(name, parent, wait=wait)
        return name

    def subnamespace(self, short, parent, *, wait=True, **spec):
        """Create an anchor, with managed `labels` and `annotations` as dicts, and wait until it is Ok."""
        name = self.name(short)
        self.create(ANCHOR, name, parent, **({"spec": _spec(spec)} if spec else {}))
        if wait:
            eventually(lambda: self.anchor_state(name, parent), equals="Ok")
        return name

    def set_hierarchy(self, namespace, **spec):
        """Set `parent`, `allowCascadingDeletion`, or managed `labels` and `annotations` as dicts. Does not wait."""
        if not self.find(HIERARCHY, "hierarchy", namespace):
            try:
                return self.create(HIERARCHY, "hierarchy", namespace, spec=_spec(spec))
            except Refused as error:
                if error.reason != "AlreadyExists":
                    raise
        return self.patch(HIERARCHY, "hierarchy", namespace, spec=_spec(spec))

    def set_parent(self, namespace, parent, *, wait=True):
        """Move a namespace, to the top if `parent` is None, and wait for its tree labels."""
        self.set_hierarchy(namespace, parent=parent)
        if wait:
            eventually(lambda: self.ancestors(namespace)[:1], equals=[parent] if parent else [])

    def tenant(self, short, namespace="", role="admin"):
        """Bind a new user to a ClusterRole, in a namespace or everywhere, and give a client that acts as them."""
        user = self.name(short)
        kind = ROLE_BINDING if namespace else CLUSTER_ROLE_BINDING
        self.create(kind, f"{user}-{role}", namespace, **binding(user, role))
        client = self.as_user(user)
        rule = eventually(lambda: self.get(CLUSTER_ROLE, role)["rules"])[0]
        granted = Kind(f"{rule['apiGroups'][0]}/v1", "", rule["resources"][0])
        eventually(lambda: client.can(rule["verbs"][0], granted, namespace))
        return client

    def set_mode(self, kind, mode, *, wait=True):
        """List a kind in the HNCConfiguration, or with None drop it, and wait for status and webhook rules."""
        listed = self.get(CONFIG, "config").get("spec", {}).get("resources", [])
        entries = [
            entry for entry in listed if (entry.get("group", ""), entry["resource"]) != (kind.group, kind.plural)
        ]
        entries += [{"group": kind.group, "resource": kind.plural, "mode": mode}] if mode else []
        self.patch(CONFIG, "config", spec={"resources": entries})
        if wait:
            eventually(lambda: self.modes().get(kind.plural), equals=mode)
            eventually(lambda: kind.plural in self.guarded(), equals=mode in ("Propagate", "AllowPropagate"))

    def custom_kind(self, kind="Widget", **version):
        """Give a namespaced kind of this test's own, with a CRD that keeps any field, and any `subresources`."""
        custom = Kind(f"{self.prefix}.example.test/v1", kind, f"{kind.lower()}s")
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        spec = {
            "group": custom.group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": custom.plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema, **version}],
        }
        self.create(CRD, f"{custom.plural}.{custom.group}", spec=spec)
        eventually(lambda: self.list(custom), equals=[])
        return custom

    # Reading state.

    def labels(self, namespace):
        return self.get(NAMESPACE, namespace)["metadata"].get("labels", {})

    def annotations(self, namespace):
        return self.get(NAMESPACE, namespace)["metadata"].get("annotations", {})

    def depths(self, namespace):
        """Give the tree labels as {ancestor or self: depth}."""
        labels = self.labels(namespace)
        return {key.removesuffix(TREE_SUFFIX): int(labels[key]) for key in labels if key.endswith(TREE_SUFFIX)}

    def ancestors(self, namespace):
        """Name them by the tree labels, the parent first."""
        depths = self.depths(namespace)
        return sorted(depths.keys() - {namespace}, key=depths.get)

    def hierarchy(self, namespace):
        """Give the HierarchyConfiguration, with `spec` and `status` present even if it is not."""
        return {"spec": {}, "status": {}} | (self.find(HIERARCHY, "hierarchy", namespace) or {})

    def children(self, namespace):
        return self.hierarchy(namespace)["status"].get("children", [])

    def conditions(self, namespace):
        """Give a namespace's conditions as a set of (type, reason)."""
        return {(item["type"], item["reason"]) for item in self.hierarchy(namespace)["status"].get("conditions", [])}

    def anchor_state(self, name, parent):
        return self.get(ANCHOR, name, parent).get("status", {}).get("status")

    def inherited_from(self, kind, name, namespace):
        """Name the namespace that a copy came from. None if the object is absent, or is not a copy."""
        found = self.find(kind, name, namespace)
        return found and found["metadata"].get("labels", {}).get(INHERITED_FROM)

    def wait_for_copy(self, kind, name, namespace):
        eventually(lambda: self.inherited_from(kind, name, namespace))
        return self.get(kind, name, namespace)

    def wait_until_gone(self, kind, name, namespace=""):
        """Kubernetes itself takes five seconds over a namespace; `is_going` answers sooner."""
        eventually(lambda: self.find(kind, name, namespace), equals=None, timeout=60)

    def is_going(self, namespace):
        found = self.find(NAMESPACE, namespace)
        return not found or "deletionTimestamp" in found["metadata"]

    def events(self, namespace):
        """List the Events that Hedgerow has recorded there."""
        return self.list(EVENT, namespace, fields=f"source={HNC}")

    def modes(self):
        """Give {resource: mode} from the HNCConfiguration's status."""
        entries = self.get(CONFIG, "config").get("status", {}).get("resources", [])
        return {entry["resource"]: entry.get("mode") for entry in entries}

    def guarded(self):
        """Name the resources whose copies the webhook configuration guards."""
        webhooks = self.get(VALIDATING, WEBHOOK_CONFIGURATIONS[VALIDATING])["webhooks"]
        rules = next(webhook for webhook in webhooks if webhook["name"] == f"objects.{HNC}").get("rules", [])
        return {resource for rule in rules for resource in rule["resources"]}

    def audit(self):
        """Start listening for writes. Earlier tests' namespaces are still being deleted, so filter by `about`."""
        return Audit(self.plane.audit_log)

    # Going round admission.

    @property
    def unchecked(self):
        """A client that admission never sees, for storing what it would refuse. The audit log counts it as admin."""
        return self.as_user(HEDGEROW_USER, "system:masters")

    @contextmanager
    def webhooks_off(self):
        """Remove both webhook configurations for the length of the block."""
        saved = {}
        for kind, name in WEBHOOK_CONFIGURATIONS.items():
            saved[kind] = self.get(kind, name)
            self.delete(kind, name)
        eventually(lambda: not self.webhooks_in_force())
        try:
            yield
        finally:
            for kind, name in WEBHOOK_CONFIGURATIONS.items():
                self.create(kind, name, webhooks=saved[kind]["webhooks"])
            eventually(lambda: self.webhooks_in_force())

    def webhooks_in_force(self):
        try:
            self.create(ANCHOR, "not.a.namespace", "default", dry_run=True)
        except Refused as error:
            if "webhook" not in error.message:
                raise
            return True
        return False

    # Programs.

    def kubectl(self, *arguments, check=True, stdin=None):
        """Run kubectl as the admin, and give the CompletedProcess. Pass `--as` for anyone else."""
        return self._run([self.plane.binaries.kubectl, *arguments], check, stdin)

    def hns(self, *arguments, check=True, stdin=None):
        """Run the plugin likewise."""
        return self._run([SCRIPTS / "kubectl-hns", *arguments], check, stdin)

    def _run(self, command, check, stdin):
        __tracebackhide__ = True
        environment = os.environ | {
            "KUBECONFIG": str(self.plane.kubeconfig),
            "KUBECACHEDIR": str(self.plane.folder / "kubectl-cache"),
            "PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}",
        }
        result = run(command, env=environment, stdin=stdin or "", timeout=120)
        assert "Traceback" not in result.stderr
        assert not (check and result.returncode), result.stdout + result.stderr
        return result

    def _served(self, kind):
        """Like `names`, but a product without some feature does not serve that feature's kinds."""
        try:
            return [item["name"] for item in self.metadata(kind)]
        except Refused as error:
            if error.code != 404:
                raise
            return []

    def remove_own_objects(self):
        """Delete the namespaces and cluster-wide objects that bear this test's prefix."""
        namespaces = [item for item in self.metadata(NAMESPACE) if self.prefix in item["name"]]
        # Parents go first, or their anchors would bring the children back.
        namespaces.sort(key=lambda item: (SUBNAMESPACE_OF in item.get("annotations", {}), len(item["labels"])))
        doomed = [(NAMESPACE, item["name"]) for item in namespaces]
        doomed += [(kind, name) for kind in _CLUSTER_WIDE for name in self._served(kind) if self.prefix in name]
        # A policy keeps watches open, so it does not wait for its namespace.
        doomed += [(NAMESPACE_POLICY, "policy", item["metadata"]["namespace"]) for item in self.list(NAMESPACE_POLICY)]
        for address in doomed:
            with suppress(Refused):
                self.unchecked.delete(*address)
        if namespaces:
            going = {item["name"] for item in self.metadata(NAMESPACE) if "deletionTimestamp" in item}
            with Etcd(self.plane) as etcd:
                etcd.purge({name for name in going if self.prefix in name})
