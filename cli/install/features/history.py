"""What the history needs installed."""

from cli.install.core.account import READ, cluster_role, right
from cli.install.core.crds import crd
from cli.install.feature import Feature
from shared.api.features.history import HISTORIES, REQUEST_PAGES, NamespaceHistory
from shared.api.resource import CONFIG_MAPS, Json


def history_crds() -> list[Json]:
    return [crd(HISTORIES, NamespaceHistory)]


HISTORY_FEATURE = Feature(
    "history",
    controller_rights=lambda _: [right(["create", "update", "delete"], HISTORIES)],
    webhook_home_rights=lambda _: [right(["get", "patch"], CONFIG_MAPS) | {"resourceNames": list(REQUEST_PAGES)}],
    # It shows the content of policies, which `edit` and `view` may not read.
    policy_admin_rights=(right(READ, HISTORIES),),
    user_roles=(cluster_role("hnc-history-reader", [right(READ, HISTORIES)]),),
)
