"""What a Share's status should say. It counts namespaces, and names only those that its own spec names."""

from collections import Counter
from typing import NamedTuple

from shared.api.features.shares import RENEW, TRUSTED
from shared.api.names import quote, quote_all
from shared.api.resource import Json
from shared.forest.conditions import Problem
from shared.forest.features.shares.offers import Offer, Ref, StoredShare, Targeted
from shared.forest.features.shares.plans import Outcome
from shared.forest.features.shares.supplies import Supply
from shared.forest.features.shares.trust import is_tenants_label, named_in, namesakes, pins_in
from shared.forest.policy.policies import OUT_OF_SYNC, READY, Policy, invalidity, policy_conditions
from shared.forest.tree import Forest

NAMESAKE = "NamespaceNotTrusted"
LEFT_ALONE = "MirrorsLeftAlone"
HOW_TO_RENEW = f"If that is intended, set the annotation {TRUSTED}={RENEW} here"
HOW_TO_VOUCH = "Use a Share, or ask an operator to add to spec.reflector.trustedNamespaces of the ClusterPolicy"


class Observed(NamedTuple):
    supply: Supply
    outcomes: Counter[Outcome]
    failed: int = 0


def unknown_status(share: StoredShare, failure: str, now: str) -> Json:
    """Say that a Share is invalid, or that Hedgerow cannot act on it."""
    problem = invalidity(share.faults) if share.faults else Problem(READY, OUT_OF_SYNC, failure)
    return {"conditions": policy_conditions(problem, [problem], [], share.generation, share.status, now)}


def share_status(share: StoredShare, forest: Forest, cluster: Policy | None, observed: Observed, now: str) -> Json:
    outcomes, obstacles = observed.outcomes, []
    if share.offer and share.targets:
        obstacles += _of_source(share.offer, observed.supply, forest)
        obstacles += _of_targets(share.targets, forest, cluster)
        obstacles += _of_outcomes(share.offer, observed)
    ready = Problem(READY, "Delivered", "Every target holds the source's present content")
    return {
        "delivered": outcomes[Outcome.DELIVERED],
        "refused": outcomes[Outcome.NOT_ACCEPTED] + outcomes[Outcome.NOT_TRUSTED],
        "clashing": outcomes[Outcome.CLASHING],
        "conditions": policy_conditions(ready, obstacles, [], share.generation, share.status, now),
    }


def _problem(reason: str, message: str) -> Problem:
    return Problem(reason, reason, message)


def _of_source(offer: Offer, supply: Supply, forest: Forest) -> list[Problem]:
    source, home = f"{offer.source.kind} {quote(offer.source.name)}", offer.source.namespace
    if not forest.scope.governs(home):
        return [_problem("Unmanaged", f"Nothing is shared from here, since {forest.scope.why_ungoverned(home)}")]
    if supply.barred:
        return [_problem("NeverShared", f"{source} cannot be shared, since {supply.barred}")]
    if not supply.body:
        return [_problem("SourceMissing", f"There is no {source} in this namespace")]
    if supply.missing_keys:
        return [
            _problem("KeyMissing", f"{source} has no key {quote_all([*supply.missing_keys])}, so no new target gets it")
        ]
    return []


def _of_targets(targets: Targeted, forest: Forest, cluster: Policy | None) -> list[Problem]:
    present = sorted(targets.names & forest.namespaces.keys())
    problems = namesake_problems([name for name in present if not targets.means(forest, name)])
    if claimable := [each.key for each in targets.selector or () if is_tenants_label(forest, cluster, each.key)]:
        message = f"Tenants can set {quote_all(claimable)}, so the selector adds no new target"
        problems.append(_problem("LabelNotTrusted", message))
    if missing := sorted(targets.names - forest.namespaces.keys()):
        problems.append(_problem("TargetMissing", f"There is no namespace {quote_all(missing)}"))
    if unmanaged := sorted(name for name in targets.names if not forest.scope.governs(name)):
        problems.append(_problem("TargetUnmanaged", f"Hedgerow delivers nothing to {quote_all(unmanaged)}"))
    return problems


def _of_outcomes(offer: Offer, observed: Observed) -> list[Problem]:
    outcomes, wanted = observed.outcomes, f"{offer.source.kind} {quote(offer.name)}"
    consent = f"spec.sharing.acceptFrom: [{offer.source.namespace}] in a NamespacePolicy at or above them"
    consent += f". If one lists that already, look for the condition {NAMESAKE} or Overridden in its status"
    found = (
        (observed.failed, "WriteFailed", f"could not be written to. An Event on {wanted} in each says why"),
        (outcomes[Outcome.NOT_ACCEPTED], "NotAccepted", f"do not accept it. They need {consent}"),
        (outcomes[Outcome.CLASHING], "Clash", f"have another {wanted}, which stays. Remove that, or set spec.as"),
        (outcomes[Outcome.WITHHELD], "Withheld", "wait for a missing key, a halted tree or an invalid policy"),
        (outcomes[Outcome.DUE], "Progressing", "have yet to be brought up to date"),
    )
    return [_problem(reason, f"{count} target(s) {text}") for count, reason, text in found if count]


def namesake_problems(names: list[str]) -> list[Problem]:
    message = f"{quote_all(names)} was created after it was named here, and is not trusted. {HOW_TO_RENEW}"
    return [_problem(NAMESAKE, message)] if names else []


def lapsed_consents(policy: Policy, forest: Forest) -> list[Problem]:
    return namesake_problems(namesakes(named_in(policy), pins_in(policy), forest))


def mirrors_left_alone(paths: list[str]) -> list[Problem]:
    message = f"{len(paths)} mirror(s) of Reflector's are not kept up to date: {quote_all(sorted(paths))}"
    return [_problem(LEFT_ALONE, message)] if paths else []


def why_left_alone(source: Ref, outcome: Outcome | None) -> str:
    """A source that does not exist reads like one that does not allow it, so that nobody can probe for names."""
    if outcome is Outcome.NOT_ACCEPTED:
        return f"no policy at or above this namespace lists {quote(source.namespace)} in spec.sharing.acceptFrom"
    if outcome is Outcome.NOT_TRUSTED:
        return f"this namespace matches only by a name or label that a tenant could have chosen. {HOW_TO_VOUCH}"
    if outcome is Outcome.CLASHING:
        return "it is immutable"
    if outcome is Outcome.WITHHELD:
        return "the source's annotations or a policy are invalid, or the tree is halted"
    return f"there is no source {quote(source.path)} that may be shared and allows it"
