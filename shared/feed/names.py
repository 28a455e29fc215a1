"""Follows what reserves names, besides policies and sources: bindings' subjects, and the lists of deleted names."""

from shared.api import keys
from shared.api.resource import CLUSTER_ROLE_BINDINGS, CONFIG_MAPS, ROLE_BINDINGS
from shared.forest.feature_list import CLAIMANTS
from shared.forest.hierarchy.deleted_names import DeletedNames
from shared.forest.hierarchy.reserved import Referrer
from shared.kube.client import EVERYTHING, Client, Query
from shared.kube.runtime.watches import Watches

# A copy's subjects are its source's, and a baseline states its own. Those of a kept binding can vary by namespace.
_STATED_ELSEWHERE = (keys.INHERITED_FROM, *(each.label for each in CLAIMANTS if each.label != keys.KEPT_BY))
OWN_BINDINGS = Query(labels=",".join(f"!{key}" for key in _STATED_ELSEWHERE))


def deleted_names_in(home: str) -> Query:
    return Query(home, labels=keys.DELETED_NAMES_OF)


class NameFeed(Watches):
    def __init__(self, client: Client, home: str) -> None:
        super().__init__(client)
        self.bindings = self.watch(ROLE_BINDINGS, OWN_BINDINGS, Referrer.read)
        self.cluster_bindings = self.watch(CLUSTER_ROLE_BINDINGS, EVERYTHING, Referrer.read)
        self.deleted = self.watch(CONFIG_MAPS, deleted_names_in(home), DeletedNames.read)
