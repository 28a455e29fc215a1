"""Random operations on trees and on every policy that a control plane without nodes can show."""

import copy
from collections import Counter

from tests.support.chaos.features.feature_list import FEATURES
from tests.support.chaos.neighbour import OVERRIDDEN, stored_colour, stored_limit
from tests.support.chaos.patience import PATIENCE_SECONDS, attempt, insist
from tests.support.chaos.reference import Baseline, Governed, Policy
from tests.support.driver import COLOUR, Driver
from tests.support.kinds import HRQ, INHERITED_FROM, ROLE_BINDING, SECRET, SERVICE_ACCOUNT
from tests.support.policies import (
    ACCOUNT_NAME,
    BASELINE,
    BASELINE_LABEL,
    NAMESPACE_POLICY,
    PLACEHOLDER,
    SKIP,
    TOKEN_TYPE,
    stored_token,
)
from tests.support.quotas import hard_in
from tests.support.waiting import eventually, passes


class PatientDriver(Driver):
    """Repeats a request until it is stored, and keeps track of the objects that have been right all along.

    It expects the `neighbour` to be at work.
    """

    def __init__(self, cluster, seed):
        super().__init__(cluster, seed)
        self.model = Governed(FEATURES)
        self.untouched = {}  # The origin and UID of each object that Hedgerow keeps, by namespace, kind and name.
        self.compared = Counter()  # By the name of the feature, or as "copy".
        self.feature_weights = {
            self._operation(feature, name): weight for feature in FEATURES for name, weight in feature.weights.items()
        }
        for feature in self.model.features.values():
            feature.prepare(cluster)

    def _operation(self, feature, name):
        def operation(draft):
            return getattr(draft.features[feature], name)(self, draft)

        operation.__name__ = name
        return operation

    def weights(self):
        own = {self.set_quota: 3, self.set_policy: 4, self.set_baseline: 2, self.add_token: 2}
        return super().weights() | own | self.feature_weights

    def add_subnamespace(self, draft):
        super().add_subnamespace(draft)
        name, parent = list(draft.parents.items())[-1]
        return lambda: self.cluster.subnamespace(name, parent, wait=False)

    def remove_subnamespace(self, draft):
        request = super().remove_subnamespace(draft)
        for name in self.model.parents.keys() - draft.parents.keys():
            draft.forget(name)
        return request

    def set_quota(self, draft):
        namespace = self.pick(draft.parents)
        if namespace in draft.quotas and self.random.random() < 0.4:
            del draft.quotas[namespace]
            return lambda: self.cluster.delete(HRQ, "budget", namespace)
        write = self.cluster.patch if namespace in draft.quotas else self.cluster.create
        pods = draft.quotas[namespace] = self.random.randint(10, 99)
        return lambda: write(HRQ, "budget", namespace, spec={"hard": {"pods": str(pods)}})

    def set_policy(self, draft):
        namespace = self.pick(draft.parents)
        if namespace in draft.policies and self.random.random() < 0.4:
            del draft.policies[namespace]
            return lambda: self.cluster.delete(NAMESPACE_POLICY, "policy", namespace)
        write = self.cluster.patch if namespace in draft.policies else self.cluster.create
        mode = self.random.choice(["Invalidate", "Invalidate", "Disabled", None])
        accepts = draft.policies.get(namespace, Policy()).accepts
        policy = draft.policies[namespace] = Policy(mode, self.random.random() < 0.5, accepts)
        spec = {
            "tokens": mode and {"mode": mode, "unusedFor": "0s"},
            "propagation": {"resources": [{"resource": "secrets", "none": True}]} if policy.keeps_secrets else None,
        }
        return lambda: write(NAMESPACE_POLICY, "policy", namespace, spec=spec)

    def set_baseline(self, draft):
        name = self.cluster.name(self.random.choice(["auditors", "support"]))
        if name in draft.baselines and self.random.random() < 0.2:
            del draft.baselines[name]
            return lambda: self.cluster.delete(BASELINE, name)
        write = self.cluster.patch if name in draft.baselines else self.cluster.create
        subtree = self.pick(draft.parents.keys() - self.subnamespaces)
        baseline = draft.baselines[name] = Baseline(subtree, self.random.choice(["reader-1", "reader-2"]))
        spec = {"clusterRole": "view", "subjects": [{"kind": "User", "name": baseline.user}], "subtrees": [subtree]}
        return lambda: write(BASELINE, name, spec=spec)

    def add_token(self, draft):
        key = namespace, name = self.pick(draft.parents), f"token-{self.random.randrange(10**9)}"
        exempt = draft.tokens[key] = self.random.random() < 0.25
        account = {"automountServiceAccountToken": False, "labels": {SKIP: "true"} if exempt else {}}

        def request():
            insist(lambda: self.cluster.create(SERVICE_ACCOUNT, name, namespace, **account))
            insist(
                lambda: self.cluster.create(SECRET, name, namespace, type=TOKEN_TYPE, annotations={ACCOUNT_NAME: name})
            )

        return request

    def send(self, request, draft):
        if draft.is_allowed():
            wanted = {key: origin for key, (origin, _) in draft.copies().items()}
            wanted |= {(namespace, ROLE_BINDING, name): name for namespace, name in draft.bindings()}
            wanted |= {key: feature for feature, part in draft.features.items() for key in part.wanted(draft)}
            self.untouched = {key: was for key, was in self.untouched.items() if wanted.get(key) == was[0]}
            draft.exposed |= draft.doomed_tokens()
            insist(request)
        elif draft.has_cycle():  # Other refusals fail open in a childless namespace, which the reference does not know.
            assert not attempt(request), "a move that closes a cycle was stored"

    def check(self):
        super().check()
        model = self.model
        bound = {key: [each["name"] for each in item["subjects"]] for key, item in self._bindings().items()}
        assert bound == {key: [user] for key, user in model.bindings().items()}
        off = {key for key in model.tokens if stored_token(self.cluster, key[1], key[0]) == PLACEHOLDER}
        assert model.doomed_tokens() <= off <= model.exposed
        for part in model.features.values():
            assert {key: content for key, (content, _) in self._kept(part).items()} == part.wanted(model)
            part.check(self.cluster, model)

    def _kept(self, part):
        return {key: each for key, each in part.stored(self.cluster).items() if key[0] in self.model.parents}

    def check_metadata(self, namespace):
        colour, conditions = self.model.colour(namespace), self.cluster.conditions(namespace)
        assert self.cluster.labels(namespace).get(COLOUR) == stored_colour(colour)
        pods = self.model.pod_limit(namespace)
        assert hard_in(self.cluster, namespace) == (pods and {"pods": str(stored_limit(pods))})
        if stored_colour(colour) != colour:
            assert conditions == {OVERRIDDEN}
        else:  # A tightened quota may be reported too.
            assert conditions <= ({OVERRIDDEN} if pods and stored_limit(pods) != pods else set())

    def _bindings(self):
        items = self.cluster.list(ROLE_BINDING, labels=BASELINE_LABEL)
        found = {(item["metadata"]["namespace"], item["metadata"]["name"]): item for item in items}
        return {key: item for key, item in found.items() if key[0] in self.model.parents}

    def settle(self):
        """Wait until the cluster equals the reference, and check that nothing was made anew without need."""
        eventually(passes(self.check), timeout=PATIENCE_SECONDS)
        copies = {key: each for key, each in self.stored().items() if INHERITED_FROM in each.get("labels", {})}
        now = {key: (each["labels"][INHERITED_FROM], each["uid"]) for key, each in copies.items()}
        for (namespace, name), item in self._bindings().items():
            now[namespace, ROLE_BINDING, name] = name, item["metadata"]["uid"]
        for feature, part in self.model.features.items():
            now |= {key: (feature, uid) for key, (_, uid) in self._kept(part).items()}
        assert {key: now.get(key) for key in self.untouched} == self.untouched
        self.compared.update(origin.__name__ if origin in FEATURES else "copy" for origin, _ in self.untouched.values())
        self.untouched = now

    def remember(self):
        """Give a function that takes the reference back to this moment, as a restore takes the cluster."""
        saved = copy.deepcopy((self.model, self.subnamespaces, self.bereaved, self.untouched))

        def recall():
            self.model, self.subnamespaces, self.bereaved, self.untouched = saved

        return recall
