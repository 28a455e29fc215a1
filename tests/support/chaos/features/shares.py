"""Shares, Reflector's pushed mirrors, and the consent to both. Only full namespaces are named, as those never go."""

from typing import ClassVar, NamedTuple

from tests.support.chaos.features.feature import Feature
from tests.support.chaos.reference import Policy
from tests.support.kinds import HNC, SECRET
from tests.support.policies import CLUSTER_POLICY, NAMESPACE_POLICY
from tests.support.shares import DELIVERED, SHARE, encoded, reflection, share_spec


class Source(NamedTuple):
    data: dict
    is_pushed: bool


class Shares(Feature):
    weights: ClassVar = {"set_shared_source": 3, "set_share": 3, "set_consent": 3}

    def __init__(self):
        self.sources = {}  # By namespace.
        self.shares = {}  # The subtrees that the Share in each namespace is sent to.

    def prepare(self, cluster):
        write = cluster.patch if cluster.find(CLUSTER_POLICY, "cluster") else cluster.create
        write(CLUSTER_POLICY, "cluster", spec={"reflector": {"enabled": True}})

    def _senders(self, driver, draft):
        """They are few, so that a source, a Share and a consent often meet."""
        return sorted(draft.parents.keys() - driver.subnamespaces)[:2]

    def set_shared_source(self, driver, draft):
        cluster, random, sender = driver.cluster, driver.random, driver.pick(self._senders(driver, draft))
        if sender in self.sources and random.random() < 0.2:
            del self.sources[sender]
            return lambda: cluster.delete(SECRET, f"cert-{sender}", sender)
        write = cluster.patch if sender in self.sources else cluster.create
        data = encoded({key: str(random.random()) for key in ("public", "private")})
        source = self.sources[sender] = Source(data, is_pushed=random.random() < 0.6)
        notes = {key: value if source.is_pushed else "false" for key, value in reflection(pushed=True).items()}
        notes[f"propagate.{HNC}/none"] = "true"
        return lambda: write(SECRET, f"cert-{sender}", sender, data=data, annotations=notes)

    def set_share(self, driver, draft):
        cluster, sender = driver.cluster, driver.pick(self._senders(driver, draft))
        if sender in self.shares and driver.random.random() < 0.2:
            del self.shares[sender]
            return lambda: cluster.delete(SHARE, "offer", sender)
        write = cluster.patch if sender in self.shares else cluster.create
        to = self.shares[sender] = sorted({driver.pick(draft.parents.keys() - driver.subnamespaces) for _ in range(4)})
        spec = share_spec(f"cert-{sender}", keys=["public"], name=f"from-{sender}", subtrees=to)
        return lambda: write(SHARE, "offer", sender, spec=spec)

    def set_consent(self, driver, draft):
        cluster, namespace = driver.cluster, driver.pick(set(filter(None, draft.parents.values())) or draft.parents)
        write = cluster.patch if namespace in draft.policies else cluster.create
        senders = [each for each in self._senders(driver, draft) if driver.random.random() < 0.7]
        draft.policies[namespace] = draft.policies.get(namespace, Policy())._replace(accepts=tuple(senders))
        spec = {"sharing": {"acceptFrom": senders} if senders else None}
        return lambda: write(NAMESPACE_POLICY, "policy", namespace, spec=spec)

    def wanted(self, model):
        wanted = {}
        for namespace in model.parents:
            lineage = set(model.lineage(namespace))
            accepted = lineage.union(*(model.policies[each].accepts for each in lineage & model.policies.keys()))
            for sender in accepted & self.sources.keys():
                data, is_pushed = self.sources[sender]
                if lineage.intersection(self.shares.get(sender, ())):
                    wanted[namespace, SECRET, f"from-{sender}"] = {"public": data["public"]}
                if is_pushed and namespace != sender:
                    wanted[namespace, SECRET, f"cert-{sender}"] = data
        return wanted

    def stored(self, cluster):
        items = ((each["metadata"], each) for each in cluster.list(SECRET, labels=DELIVERED))
        return {(at["namespace"], SECRET, at["name"]): (each.get("data"), at["uid"]) for at, each in items}
