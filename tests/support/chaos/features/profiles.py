"""Profiles that match by place, with a label, an object that they keep and one that they merge into."""

from typing import ClassVar, NamedTuple

from tests.support.chaos.features.feature import Feature
from tests.support.kinds import CONFIG_MAP, NAMESPACE, SERVICE_ACCOUNT
from tests.support.policies import PROFILE
from tests.support.profiles import KEPT_BY, entry

_LABEL = "profile.test/"


class Profile(NamedTuple):
    subtree: str
    depth: int | None
    edition: str


class Profiles(Feature):
    weights: ClassVar = {"set_profile": 3}

    def __init__(self):
        self.profiles = {}

    def set_profile(self, driver, draft):
        cluster, random = driver.cluster, driver.random
        name = cluster.name(random.choice(["landing", "prod"]))
        if name in self.profiles and random.random() < 0.2:
            del self.profiles[name]
            return lambda: cluster.delete(PROFILE, name)
        write = cluster.patch if name in self.profiles else cluster.create
        subtree = driver.pick(draft.parents.keys() - driver.subnamespaces)
        if name in self.profiles and random.random() < 0.5:
            subtree = self.profiles[name].subtree
        profile = self.profiles[name] = Profile(subtree, random.choice([None, None, 1]), str(random.randrange(1000)))
        spec = {
            "match": {"subtrees": [subtree], "depth": profile.depth},
            "labels": {_LABEL + name: profile.edition},
            "objects": [
                entry(CONFIG_MAP, name, data={"about": "${namespace} in ${root}", "edition": profile.edition}),
                entry(SERVICE_ACCOUNT, "default", "Merge", imagePullSecrets=[{"name": name}]),
            ],
        }
        return lambda: write(PROFILE, name, spec=spec)

    def _of(self, model, namespace):
        lineage = model.lineage(namespace)
        return {
            name: each.edition
            for name, each in self.profiles.items()
            if each.subtree in lineage and each.depth in (None, len(lineage) - 1)
        }

    def wanted(self, model):
        return {
            (namespace, CONFIG_MAP, name): {
                "about": f"{namespace} in {model.lineage(namespace)[-1]}",
                "edition": edition,
            }
            for namespace in model.parents
            for name, edition in self._of(model, namespace).items()
        }

    def stored(self, cluster):
        items = ((each["metadata"], each) for each in cluster.list(CONFIG_MAP, labels=f"{KEPT_BY}=profile"))
        return {(at["namespace"], CONFIG_MAP, at["name"]): (each.get("data"), at["uid"]) for at, each in items}

    def check(self, cluster, model):
        labels = {each["name"]: each["labels"] for each in cluster.metadata(NAMESPACE)}
        accounts = cluster.list(SERVICE_ACCOUNT, fields="metadata.name=default")
        merged = {each["metadata"]["namespace"]: each.get("imagePullSecrets", []) for each in accounts}
        for namespace in model.parents:
            worn = {key.removeprefix(_LABEL): value for key, value in labels[namespace].items() if _LABEL in key}
            assert worn == self._of(model, namespace), namespace
            assert sorted(each["name"] for each in merged.get(namespace, ())) == sorted(worn), namespace
