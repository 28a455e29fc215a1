"""The CRD of profiles."""

from cli.install.core.crds import column, crd, readiness_columns
from shared.api.features.profiles import PROFILES, NamespaceProfile
from shared.api.resource import Json


def profile_crds() -> list[Json]:
    counts = column("Matched", ".status.matched", "integer"), column("In Place", ".status.ready", "integer")
    return [crd(PROFILES, NamespaceProfile, columns=[*counts, *readiness_columns()])]
