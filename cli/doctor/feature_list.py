"""What the features add to the doctor's checks."""

from collections.abc import Callable, Collection, Iterable

from cli.doctor.estate import Estate
from cli.doctor.facts import Finding
from cli.doctor.features.history import stalled_history
from cli.doctor.features.lifecycle import overdue_deletions
from cli.doctor.features.mesh import mesh_values
from cli.doctor.features.profiles import missing_profiles
from cli.doctor.features.quotas import held_quotas, needed_ledgers, quota_limits, remaining_usage, uncovered_usage
from cli.doctor.features.shares import idle_sharing
from cli.doctor.features.trust import trust_values
from shared.api.features.baselines import BASELINES
from shared.api.features.history import HISTORY_OF
from shared.api.features.profiles import PROFILES
from shared.api.features.shares import SHARES
from shared.api.features.trust.models import CERT_INJECTIONS
from shared.api.resource import Json, Resource
from shared.forest.policy.restrictions import Limit
from shared.forest.records import Namespace
from shared.forest.tree import Forest
from shared.live.features.quotas.ledgers import QUOTA_LEDGERS
from shared.live.ledger import MOVES, NAMES
from shared.live.ledger_faults import LedgerKind
from shared.settings import Settings

# The check `policies` reports each object of these kinds that is not Ready.
POLICY_KINDS: tuple[Resource, ...] = (
    BASELINES,  # baselines
    PROFILES,  # profiles
    CERT_INJECTIONS,  # trust
    SHARES,  # shares
)

# The chart's values, as the controller's flags and the running accounts show them. `rights` checks what they grant.
RUNNING_VALUES: tuple[Callable[[Settings, Collection[str]], Json], ...] = (
    trust_values,  # trust
    mesh_values,  # mesh
)

# The kinds of ledger, and the names of those that must exist.
LEDGERS: tuple[LedgerKind, ...] = (
    MOVES,
    NAMES,
    QUOTA_LEDGERS,  # quotas
)
NEEDED_LEDGERS: tuple[Callable[[Estate], Iterable[str]], ...] = (
    needed_ledgers,  # quotas
)

# The labels of ConfigMaps in Hedgerow's namespace that can be many and large, and that no check reads.
BULKY: tuple[str, ...] = (
    HISTORY_OF,  # history
)

# Findings of the check `holds`.
HOLDS: tuple[Callable[[Estate], Iterable[Finding]], ...] = (
    held_quotas,  # quotas
    uncovered_usage,  # quotas
    missing_profiles,  # profiles
    overdue_deletions,  # lifecycle
    idle_sharing,  # shares
    stalled_history,  # history
)

# The limits on a namespace, which a root's admin might drop, and a stuck namespace still counts against.
LIMITS: tuple[Callable[[Estate], Callable[[Forest, str], Iterable[Limit]]], ...] = (
    quota_limits,  # quotas
)

# Details about a namespace that is stuck terminating.
STUCK_DETAILS: tuple[Callable[[Namespace], list[str]], ...] = (
    remaining_usage,  # quotas
)
