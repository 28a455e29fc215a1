"""What the doctor checks of shares, besides whether each is Ready."""

from collections.abc import Iterator

from cli.doctor.estate import Estate
from cli.doctor.facts import Finding, warning
from shared.api.features.shares import RENEW, TRUSTED
from shared.api.names import quote, quote_all
from shared.forest.features.shares.status import LEFT_ALONE, NAMESAKE
from shared.forest.features.shares.trust import named_in, namesakes, pins_in
from shared.forest.policy.policies import describe_origin


def idle_sharing(estate: Estate) -> Iterator[Finding]:
    for origin, policy in sorted(estate.policies.items()):
        if names := namesakes(named_in(policy), pins_in(policy), estate.forest):
            problem = f"{describe_origin(origin)} does not trust {quote_all(names)}, created after it was named there"
            yield warning(NAMESAKE, problem, f"if it should, annotate that policy with {TRUSTED}={RENEW}")
        for each in policy.status.get("conditions", ()):
            if each["type"] == LEFT_ALONE:
                advice = "`hedgerow migrate --from reflector` says why, and prints the consents that are missing"
                yield warning(LEFT_ALONE, quote(each["message"], 1200)[1:-1], advice)
