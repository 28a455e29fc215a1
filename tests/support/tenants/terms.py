"""The words that the moves and the reference share."""

from typing import NamedTuple

from tests.support.kinds import HNC, Kind

OPERATOR = "operator"
TENANTS = ("ann", "bob", "cy")
NEIGHBOUR = "neighbour"  # A user who does no harm, and the root of a tree in which nobody else has rights.
ROBOT = "robot"  # A ServiceAccount that bindings name without its namespace.
IDLE = "idle"  # Begins the names of the namespaces that only make a site crowded.
RESERVED_NAME = "mesh-system"

ADOPT, RELEASE, ENFORCE = f"{HNC}/adopt", f"{HNC}/release", f"{HNC}/enforce"
OUR_FINALIZERS = {HNC, f"{HNC}/hasSubnamespace"}
MANAGED = "managed.test/"
TIER = "tenant.test/tier"  # A managed label that tenants may set even under Strict.
LEVEL = "pod-security.kubernetes.io/enforce"
LEVELS = ("privileged", "baseline", "restricted")
POLICY_COUNT = "count/networkpolicies.networking.k8s.io"
VAULT = Kind("example.test/v1", "Vault", "vaults")  # Only the operator's Roles give a right to these.


class Setting(NamedTuple):
    strict: bool
    managed_security: bool  # Whether the Pod Security labels are managed keys.
    crowded: bool = False  # Whether a real site has so many idle namespaces that admission uses markers.

    @classmethod
    def of(cls, seed):
        return cls(strict=seed % 2 == 0, managed_security=seed % 4 >= 2, crowded=2 <= seed % 8 < 6)

    @property
    def mode(self):
        return "Strict" if self.strict else "Compatible"

    @property
    def managed_labels(self):
        return [r"managed\.test/.*", r"tenant\.test/.*", *[r"pod-security\.kubernetes\.io/.*"] * self.managed_security]


class Request(NamedTuple):
    user: str
    verb: str
    kind: Kind
    name: str
    namespace: str
    fields: dict

    def __str__(self):
        place = "/".join(filter(None, (self.namespace, self.name)))
        return f"{self.user}: {self.verb} {self.kind.kind} {place} {self.fields or ''}".rstrip()


class Finding(NamedTuple):
    rule: str  # The same for all findings of one sort.
    detail: str

    def __str__(self):
        return f"{self.rule}: {self.detail}"


def pod(**security):
    return {"containers": [{"name": "main", "image": "none.test/none", "securityContext": security}]}


def claim(gibibytes):
    return {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": f"{gibibytes}Gi"}}}


def gibibytes(quantity):
    return int(quantity.removesuffix("Gi"))


def is_going(item):
    return "deletionTimestamp" in item["metadata"]


def annotations(item):
    return item["metadata"].get("annotations") or {}


def labels(item):
    return item["metadata"].get("labels") or {}
