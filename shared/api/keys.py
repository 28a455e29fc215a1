"""Every label, annotation, finalizer and fixed name. Most are HNC's, which users' manifests depend on."""

GROUP = "hnc.x-k8s.io"
VERSION = "v1alpha2"

HIERARCHY_NAME = "hierarchy"
CONFIG_NAME = "config"

# On namespaces.
TREE_SUFFIX = f".tree.{GROUP}/depth"
INCLUDED = f"{GROUP}/included-namespace"
HAS_CHILDREN = f"{GROUP}/has-children"
SUBNAMESPACE_OF = f"{GROUP}/subnamespace-of"
PARENT = f"{GROUP}/parent"  # Places a new namespace, and has no effect after that.
PENDING_PARENT = f"{GROUP}/pending-parent"  # Its parent until its HierarchyConfiguration has been created.
EXTERNAL_MANAGER = f"{GROUP}/managed-by"
NAMESPACE_NAME = "kubernetes.io/metadata.name"
INHERITED_METADATA = f"{GROUP}/inherited-metadata"
HAS_RULES = f"{GROUP}/has-rules"
PROTECT = f"{GROUP}/protect"
RELEASED_FROM = f"{GROUP}/released-from"
ANCESTRY = f"{GROUP}/ancestry"
METADATA_ORIGINS = f"{GROUP}/metadata-origins"
INITIAL_POD_SECURITY = f"{GROUP}/pod-security-at-birth"
POD_SECURITY_WAIVED = f"{GROUP}/pod-security-waived"
REMAINING_USAGE = f"{GROUP}/remaining-usage"
FORMER_PARENT = f"{GROUP}/former-parent"
STANDALONE = f"{GROUP}/standalone"  # An operator's word that it is meant to be outside its former tree.
LIFETIME = f"{GROUP}/lifetime"
# As an annotation, on a subnamespace whose deletion can still be undone. As a label, on all that would go with it.
SET_ASIDE = f"{GROUP}/set-aside"

# On anchors. The last two hold the UID of the namespace that they ask about.
DELETION_POLICY = f"{GROUP}/deletion-policy"
ADOPT = f"{GROUP}/adopt"
RELEASE = f"{GROUP}/release"

# On anchors. The first lets a new one take its subnamespace over from another parent. Admission then adds the second.
MOVABLE = f"{GROUP}/movable"
MOVE_REQUEST = f"{GROUP}/move-request"

# On anchors: how long the subnamespace lives, a later end that was asked for, and that its deletion is not to wait.
TTL = f"{GROUP}/ttl"
EXTEND_UNTIL = f"{GROUP}/extend-until"
DELETE_NOW = f"{GROUP}/delete-now"
# On an anchor, just before the controller deletes it at the end of its lifetime.
EXPIRED = f"{GROUP}/expired"
# On an anchor whose namespace was taken from it. It never creates another.
DETACHED = f"{GROUP}/detached"

# On an anchor in a dry run, so it is never stored.
ASK_SETTINGS = f"{GROUP}/ask-settings"

# On a blank HierarchyConfiguration, just before the controller removes it for a restored one.
MAKING_WAY = f"{GROUP}/making-way"

# On whatever Velero restores.
VELERO_RESTORE = "velero.io/restore-name"
VELERO_BACKUP = "velero.io/backup-name"

# On copies.
INHERITED_FROM = f"{GROUP}/inherited-from"
INHERITED_SECRETS = f"{GROUP}/inherited-secrets"  # On a ServiceAccount: the entries that came from its source.
APP_MANAGED_BY = "app.kubernetes.io/managed-by"

# On the objects that Hedgerow keeps for a claimant, such as a profile.
KEPT_BY = f"{GROUP}/kept-by"
KEEPER = f"{GROUP}/keeper"
KEPT_DIGEST = f"{GROUP}/kept-digest"

# The profiles that were chosen, on an anchor or a Namespace.
PROFILES = f"{GROUP}/profiles"
# On a Namespace: what profiles have done there, and then "KEY,...;KEY,...": the keys that they set, and that they read.
PROFILE_STATE = f"{GROUP}/profile-state"
PROFILE_KEYS = f"{GROUP}/profile-keys"
PROFILE_RECORDS = (PROFILE_STATE, PROFILE_KEYS)
MERGED = f"{GROUP}/merged"  # On an object: the fields that profiles have added to it.

# On sources.
SELECT = f"propagate.{GROUP}/select"
TREE_SELECT = f"propagate.{GROUP}/treeSelect"
NONE = f"propagate.{GROUP}/none"
ALL = f"propagate.{GROUP}/all"
SELECTORS = (SELECT, TREE_SELECT, NONE, ALL)
ENFORCE = f"{GROUP}/enforce"
KEEP_PROPAGATING = f"{GROUP}/keep-propagating"  # Finalizers do not stop this source.
BIND_CHECK = f"{GROUP}/bind-check"  # On a binding to a Role: whether its author may bind that name.
OPENSHIFT_DESCRIPTION = "openshift.io/description"
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"

# On generated ResourceQuotas.
GENERATED_QUOTA = f"{GROUP}/hrq"
QUOTA_NAME = f"{GROUP}/hrq-name"
QUOTA_NAMESPACE = f"{GROUP}/hrq-namespace"
NEW_SCOPED_NAMING = f"{GROUP}/new-scoped-rq"
HELD_LIMITS = f"{GROUP}/held-limits"
ALLOWANCE = f"{GROUP}/allowance"
SINGLETON_QUOTA = f"hrq.{GROUP}"

# On ledgers.
KINDS_ANNOUNCED = f"{GROUP}/kinds-announced"
WAY_ASKED = f"{GROUP}/way-asked"
LEDGER_OF = f"{GROUP}/quota-ledger-of"
DELETED_NAMES_OF = f"{GROUP}/deleted-names-of"
RECOUNT_ASKED = f"{GROUP}/recount-asked"

HIERARCHY_FINALIZER = f"{GROUP}/hasSubnamespace"
ANCHOR_FINALIZER = GROUP

# The reasons in a refusal's `details.causes` that the plugin acts on.
CAUSE_HAS_CHILDREN = "SubnamespaceHasChildren"
CAUSE_NAME_TERMINATING = "NameHeldByTerminatingNamespace"

EVENT_COMPONENT = GROUP
API_SERVER_USER = "system:apiserver"

# The policies.
POLICY_GROUP = "policy.hedgerow.dev"
POLICY_VERSION = "v1alpha1"
POLICY_NAME = "policy"
CLUSTER_POLICY_NAME = "cluster"
GENERATOR = "hedgerow"  # The value of APP_MANAGED_BY on what a policy generates.
RULED_KINDS = f"{POLICY_GROUP}/ruled-kinds"  # The kinds over which a policy's propagation rules have a say.


# The installation.
INSTALLED = f"{GROUP}/installed-in"
VALIDATING_CONFIGURATION = "hnc-validating-webhook-configuration"
MUTATING_CONFIGURATION = "hnc-mutating-webhook-configuration"
WEBHOOK_SERVICE = "hnc-webhook-service"
CERTIFICATE_SECRET = "hnc-webhook-server-cert"
MOVES_LEDGER = "hedgerow-moves"
COUNTS_ALLOWANCES = f"{GROUP}/counts-allowances"  # On a webhook Pod. Those of earlier releases count only usage.

# An RBAC permission with no object behind it: who may act as an external hierarchy manager.
EXTERNAL_VERB = "manage"
EXTERNAL_RESOURCE = "externalnamespaces"


def tree_label(namespace: str) -> str:
    return namespace + TREE_SUFFIX


def is_tree_label(key: str) -> bool:
    return key.endswith(TREE_SUFFIX)


def is_inheritable(key: str) -> bool:
    return not is_hnc_key(key) and key not in (NAMESPACE_NAME, LAST_APPLIED)


def is_hnc_key(key: str) -> bool:
    """Say whether a label or annotation is bookkeeping. The plain suffix test is HNC's, and decides what is copied."""
    prefix, slash, _ = key.partition("/")
    return bool(slash) and prefix.endswith(GROUP)
