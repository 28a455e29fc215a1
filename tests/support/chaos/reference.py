"""The naive reference, with quotas, baseline bindings, tokens and a tree rule. It shares no code with the product."""

from typing import NamedTuple

from tests.support.kinds import SECRET
from tests.support.reference import Reference


class Policy(NamedTuple):
    tokens: str | None = None  # The mode.
    keeps_secrets: bool = False  # No Secret in this subtree propagates.
    accepts: tuple = ()  # The senders of shares.


class Baseline(NamedTuple):
    subtree: str
    user: str


class Governed(Reference):
    def __init__(self, features):
        super().__init__()
        self.features = {feature: feature() for feature in features}
        self.quotas = {}  # The limit on Pods, by namespace.
        self.policies = {}  # By namespace.
        self.baselines = {}  # By name.
        self.tokens = {}  # Whether it is exempt, by namespace and name.
        self.exposed = set()  # The tokens that were ever to be invalidated. Nothing here restores one.

    def forget(self, namespace):
        self.quotas.pop(namespace, None)
        self.policies.pop(namespace, None)
        self.tokens = {key: exempt for key, exempt in self.tokens.items() if key[0] != namespace}

    def _policies(self, namespace):
        return [self.policies[each] for each in self.lineage(namespace) if each in self.policies]

    def copies(self):
        return super().copies(lambda origin, kind: kind == SECRET and self._keeps_secrets(origin))

    def _keeps_secrets(self, namespace):
        return any(policy.keeps_secrets for policy in self._policies(namespace))

    def pod_limit(self, namespace):
        return min((self.quotas[each] for each in self.lineage(namespace) if each in self.quotas), default=None)

    def bindings(self):
        """Give the bound user, by namespace and name."""
        return {
            (namespace, name): baseline.user
            for name, baseline in self.baselines.items()
            for namespace in self.parents
            if baseline.subtree in self.lineage(namespace)
        }

    def doomed_tokens(self):
        def mode(namespace):
            return next((policy.tokens for policy in self._policies(namespace) if policy.tokens), None)

        return {key for key, exempt in self.tokens.items() if not exempt and mode(key[0]) == "Invalidate"}
