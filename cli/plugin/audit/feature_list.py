"""What the features add to `report`."""

from cli.plugin.audit.survey import Reporter
from cli.plugin.features.access.owners import report_owners
from cli.plugin.features.history.report import report_history
from cli.plugin.features.lifecycle.report import report_lifetimes
from cli.plugin.features.profiles.report import report_profiles
from cli.plugin.features.quotas.budgets import report_budgets

REPORTERS: tuple[Reporter, ...] = (
    report_owners,  # access
    report_budgets,  # quotas
    report_lifetimes,  # lifecycle
    report_history,  # history
    report_profiles,  # profiles
)
