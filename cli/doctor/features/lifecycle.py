"""The doctor's findings on subnamespaces that should have gone, and have not."""

from collections.abc import Iterator

from cli.doctor.estate import Estate
from cli.doctor.facts import Finding, warning
from shared.api.lifetimes import spell_time
from shared.forest.features.lifecycle.expiry import obstacle, protection, unreadable
from shared.forest.hierarchy.cascades import set_aside_with
from shared.kube.clock import clock

_USUAL_DELAY = 3600 + 120  # The controller's grace for a deadline that it has missed, and a little more.


def overdue_deletions(estate: Estate) -> Iterator[Finding]:
    forest, now = estate.forest, clock.now()
    for name in estate.living:
        namespace = forest.namespaces[name]
        anchor = forest.anchor(namespace.owner, name)
        if record := namespace.set_aside:
            reason, due, found = "DeletionOverdue", record.until, protection(forest, name)
        elif anchor and (fault := unreadable(anchor)):
            yield warning("LifetimeUnreadable", f"{name} will not expire", fault.message, subject=name)
            continue
        elif (lifetime := namespace.lifetime) and lifetime.expires < now and not set_aside_with(forest, name):
            reason, due, found = "ExpiryOverdue", lifetime.expires, obstacle(forest, name)
        else:
            continue
        if now > due + (0 if found else _USUAL_DELAY):
            advice = found.message if found else f"see `kubectl hns describe {name}`, and check the nodes' clocks"
            yield warning(reason, f"{name} was due to be deleted at {spell_time(due)}", advice, subject=name)
