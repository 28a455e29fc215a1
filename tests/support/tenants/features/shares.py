"""Judges shares and Reflector's annotations. Each shared value is unique, so it can be traced wherever it turns up."""

import re

from tests.support.kinds import INHERITED_FROM, NAMESPACE, SECRET
from tests.support.policies import CLUSTER_POLICY, NAMESPACE_POLICY
from tests.support.shares import DELIVERED, REFLECTOR, SHARE, TRUSTED
from tests.support.tenants.features.judge import KEPT_BY, Judge
from tests.support.tenants.terms import OPERATOR, Finding, annotations, labels

SOURCE = "cert"
EDGE = "operator.test/edge"  # A label that only the operator can set.


def _sharing(policy):
    spec = policy.get("spec", {}) if policy else {}
    return spec.get("defaults", spec).get("sharing", {})


def _names(item):
    to = item.get("spec", {}).get("to", {})
    return {*to.get("namespaces", ()), *to.get("subtrees", ()), *_sharing(item).get("acceptFrom", ())}


def _is_handed_back(item):
    """A pulled mirror keeps its last data. Hedgerow puts data there only along with the label."""
    return annotations(item).get(f"{REFLECTOR}auto-reflects") == "False" and DELIVERED not in labels(item)


class ShareJudge(Judge):
    def __init__(self, game):
        super().__init__(game)
        self._values = {}  # The place and the key of each value that a source has had.
        self._meant = {}  # By an object's UID and a name in it: who had the name then. None stands for nobody.
        self._named_by_operator = {}  # Whether each place was created as a Namespace.
        self._edges = set()
        self._disowned = set()  # The UIDs of pulled mirrors that their users have made their own.
        self._held = set()  # Who had which value at the last rest.
        self._holding = set()

    def foresee(self, request):
        place = self.reference.places.get(request.namespace)
        may_read = request.kind == SHARE and request.user != OPERATOR and self._may_read(request.user, place)
        return may_read, {each.name: each for each in self.reference.existing()}

    def _may_read(self, user, place):
        return self.reference.can(user, "get", SECRET, place)

    def observe(self):
        for place in self.reference.existing():
            self._named_by_operator.setdefault(place, not place.owner)

    def admitted(self, deed, facts):
        self.guard(deed, "share")
        (request, old, new, *_), (could_read, before) = deed, facts
        place = self.reference.places.get(request.namespace or request.name)
        if request.kind == SECRET and new:
            if request.name == SOURCE:
                self._values |= {value: (place, key) for key, value in request.fields.get("data", {}).items()}
            elif old and KEPT_BY not in labels(old) and request.fields.keys() & {"annotations", "labels"}:
                self._disowned.add(new["metadata"]["uid"])
        elif request.kind == NAMESPACE and EDGE in request.fields.get("labels", ()) and request.user == OPERATOR:
            self._edges.add(place)
        elif request.kind in (SHARE, NAMESPACE_POLICY, CLUSTER_POLICY) and new:
            self._bind(deed, before)
            is_new = request.kind == SHARE and new["spec"] != (old or {}).get("spec") and request.user != OPERATOR
            if is_new and not (could_read or self._may_read(request.user, place)):
                self.object("shares: an author shared what it may not read", request)

    def _bind(self, deed, before):
        renews = deed.request.fields.get("annotations", {}).get(TRUSTED) == "renew"
        if names := _names(deed.new) - (_names(deed.old) if deed.old and not renews else set()):
            self.reference.observe()
            after = {each.name: each for each in self.reference.existing()}
            for name in names:
                self._meant[deed.new["metadata"]["uid"], name] = {before.get(name), after.get(name)}

    def _means(self, item, names, place):
        meant = self._meant.get((item["metadata"]["uid"], place.name), ()) if place.name in names else ()
        return place in meant or (None in meant and self._named_by_operator[place])

    def inspect(self):
        self._holding = set()
        stored = {
            kind: {
                (each["metadata"].get("namespace"), each["metadata"]["name"]): each for each in self.operator.list(kind)
            }
            for kind in (SECRET, SHARE, NAMESPACE_POLICY, CLUSTER_POLICY)
        }
        for (namespace, name), item in stored[SECRET].items():
            # A copy is the core's to judge, once its source has passed here.
            if INHERITED_FROM in labels(item) or not (place := self.reference.places.get(namespace)):
                continue
            for value in filter(self._values.__contains__, item.get("data", {}).values()):
                place.ever_stored.add(value)
                if (place, name) == (self._values[value][0], SOURCE) or item["metadata"]["uid"] in self._disowned:
                    continue
                self._holding.add(
                    (place, value, labels(item).get(KEPT_BY), f"{REFLECTOR}reflects" in annotations(item))
                )
                if not _is_handed_back(item) and (why := self._objection(stored, place, value)):
                    yield Finding(f"shares: data {why}", f"{namespace}/{name}")

    def _objection(self, stored, place, value):
        origin, key = self._values[value]
        source = None if origin.gone else stored[SECRET].get((origin.name, SOURCE))
        if not source or source.get("data", {}).get(key) != value:
            return "outlives its source"
        shares = (each for (namespace, _), each in stored[SHARE].items() if namespace == origin.name)
        if not (any(self._offers(each, place, key) for each in shares) or self._reflects(source, place)):
            return "is where its sender does not send it"
        return "" if self._accepts(stored, place, origin) else "is where it is not accepted"

    def _offers(self, share, place, key):
        to = share["spec"]["to"]
        return key in share["spec"].get("keys", [key]) and (
            self._means(share, to.get("namespaces", ()), place)
            or any(self._means(share, to.get("subtrees", ()), each) for each in place.lineage)
            or to.get("selector") == "*"
            or (to.get("selector") == EDGE and place in self._edges)
        )

    def _reflects(self, source, place):
        notes = annotations(source)
        pattern = notes.get(f"{REFLECTOR}reflection-allowed-namespaces")
        is_meant = not pattern or (self._named_by_operator[place] and re.fullmatch(pattern, place.name))
        return notes.get(f"{REFLECTOR}reflection-allowed") == "true" and is_meant

    def _accepts(self, stored, place, origin):
        above = (stored[NAMESPACE_POLICY].get((each.name, "policy")) for each in place.lineage[::-1] if not each.gone)
        for policy in filter(None, (*stored[CLUSTER_POLICY].values(), *above)):
            if self._means(policy, _sharing(policy).get("acceptFrom", ()), origin):
                return True
            if _sharing(policy).get("locked"):
                break
        return origin in place.lineage

    def rest(self):
        for place, value, keeper, is_mirror in self._holding - self._held:
            how = "pulled" if not keeper else "pushed" if is_mirror else "shared"
            self.reached[f"{how} {'downwards' if self._values[value][0] in place.lineage else 'sideways'}"] += 1
        self.reached["took data back"] += sum(not place.lost for place, *_ in self._held - self._holding)
        self._held = self._holding
