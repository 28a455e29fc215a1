"""The sections that features add to a dry run."""

from cli.plugin.dry_run.check import Check
from cli.plugin.features.lifecycle.reports import check_lifecycle
from cli.plugin.features.quotas.dry_run import check_quotas
from cli.plugin.features.shares.dry_run import check_shares

CHECKS: tuple[Check, ...] = (
    check_quotas,  # quotas
    check_lifecycle,  # lifecycle
    check_shares,  # shares
)
