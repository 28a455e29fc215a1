"""The list of reconcilers. Each may use those above it, and signals reach them in this order."""

from typing import Any

from controller.census import Census
from controller.config.configuration import ConfigReconciler
from controller.config.installation import InstallationReconciler
from controller.copies.propagation import PropagationReconciler
from controller.copies.sources import SourceReconciler
from controller.features.baselines.reconciler import BaselineReconciler
from controller.features.history.publisher import HistoryPublisher
from controller.features.history.recorder import HistoryRecorder
from controller.features.lifecycle.expiry import ExpiryReconciler
from controller.features.lifecycle.undo import UndoReconciler
from controller.features.mesh.reconciler import MeshReconciler
from controller.features.organisation import AnchorMoveReconciler
from controller.features.profiles.reconciler import ProfileReconciler
from controller.features.quotas.allowances import AllowanceReconciler
from controller.features.quotas.ledgers import LedgerReconciler
from controller.features.quotas.limits import LimitReconciler
from controller.features.quotas.remains import RemainsReconciler
from controller.features.quotas.status import QuotaStatusReconciler
from controller.features.quotas.switch import AllowanceSwitch
from controller.features.shares.reconciler import ShareReconciler
from controller.features.tokens.reconciler import TokenReconciler
from controller.features.trust.reconciler import TrustReconciler
from controller.hierarchy.anchors import AnchorReconciler
from controller.hierarchy.deleted_names import DeletedNameReconciler
from controller.hierarchy.namespaces import HierarchyReconciler
from controller.hierarchy.placeholders import PlaceholderReconciler
from controller.ledgers.keeper import LedgerKeeper
from controller.markers import MarkerReconciler
from controller.policy.marks import MarkReconciler
from controller.policy.status import PolicyStatusReconciler
from controller.runtime.reconciler import Reconciler

RECONCILERS: tuple[type[Reconciler[Any]], ...] = (
    LedgerKeeper,
    MarkerReconciler,
    MarkReconciler,
    PlaceholderReconciler,
    HierarchyReconciler,
    SourceReconciler,
    PropagationReconciler,
    AnchorReconciler,
    DeletedNameReconciler,
    InstallationReconciler,
    ConfigReconciler,
    PolicyStatusReconciler,
    Census,
    BaselineReconciler,  # baselines
    ExpiryReconciler,  # lifecycle
    UndoReconciler,  # lifecycle
    ProfileReconciler,  # profiles
    TokenReconciler,  # tokens
    MeshReconciler,  # mesh
    TrustReconciler,  # trust
    ShareReconciler,  # shares
    LedgerReconciler,  # quotas
    QuotaStatusReconciler,  # quotas
    RemainsReconciler,  # quotas
    LimitReconciler,  # quotas
    AllowanceSwitch,  # quotas
    AllowanceReconciler,  # quotas
    AnchorMoveReconciler,  # organisation
    HistoryPublisher,  # history
    HistoryRecorder,  # history
)
