"""The CRD of shares. Hedgerow's rights to Secrets and ConfigMaps are those that it has for propagating them."""

from cli.install.core.account import WRITE, right
from cli.install.core.crds import column, crd, readiness_columns
from cli.install.feature import Feature
from shared.api.features.shares import SHARES, Share
from shared.api.resource import Json


def share_crds() -> list[Json]:
    source = column("Kind", ".spec.source.kind"), column("Source", ".spec.source.name")
    counts = (
        column(state.capitalize(), f".status.{state}", "integer") for state in ("delivered", "refused", "clashing")
    )
    return [crd(SHARES, Share, columns=[*source, *counts, *readiness_columns()])]


SHARE_FEATURE = Feature("shares", tenant_rights=(right([*WRITE, "deletecollection"], SHARES),))
