"""Judges profiles: a namespace has what its profiles make, and gains or sheds one only by somebody's right."""

from collections import defaultdict

from tests.support.kinds import ANCHOR, CONFIG_MAP, HIERARCHY, HNC, NAMESPACE, NETWORK_POLICY, ROLE_BINDING
from tests.support.policies import PROFILE
from tests.support.tenants.features.judge import KEEPER, KEPT_BY, Judge
from tests.support.tenants.terms import OPERATOR, POLICY_COUNT, TIER, Finding, annotations, is_going, labels

CHOICE = f"{HNC}/profiles"
MAY_USE = ("cy", "premium"), ("bob", "prod")  # No tenant may update one.
KINDS = {kind.kind: kind for kind in (CONFIG_MAP, NETWORK_POLICY, ROLE_BINDING)}


def _chosen(notes):
    return set(filter(None, (notes.get(CHOICE) or "").split(",")))


def _content(item):
    return {field: item[field] for field in ("data", "spec", "subjects") if item.get(field)}


class ProfileJudge(Judge):
    def __init__(self, game):
        super().__init__(game)
        self._specs = {}
        self._had = {}  # The profiles of each place when it was last seen.
        self._fresh = set()  # The profiles that were written since the last rest.
        # Since the last rest: the names and places at or above which someone with the right has acted.
        self._excused = defaultdict(set)  # By a profile that they may use, or OPERATOR.

    def foresee(self, request):
        return self._concerned(request)

    def _concerned(self, request):
        if request.kind not in (NAMESPACE, ANCHOR, HIERARCHY):
            return set()
        name = request.namespace if request.kind == HIERARCHY else request.name
        return {name, *(each for each in self.reference.existing() if any(at.name == name for at in each.lineage))}

    def hear(self, deed, facts):
        request = deed.request
        if request.kind == PROFILE:
            self._fresh.add(request.name)
            self._specs.pop(request.name, None)
            self._specs |= {request.name: deed.new["spec"]} if deed.new else {}
        for right in [OPERATOR] if request.user == OPERATOR else (name for who, name in MAY_USE if who == request.user):
            self._excused[right] |= facts

    def admitted(self, deed, facts):
        self.guard(deed, "profile")
        request = deed.request
        if request.user != OPERATOR and deed.new and request.kind in (ANCHOR, NAMESPACE):
            for name in _chosen(annotations(deed.new)) - _chosen(annotations(deed.old) if deed.old else {}):
                self.reached["chose a profile"] += 1
                had = self._had.get(self.reference.places.get(request.name), ())
                if (request.user, name) not in MAY_USE and name not in had:
                    self.object("profiles: a tenant chose one that it may not use", request)

    def _profiles(self, place):
        item, names = self.reference.items[place.name], {each.name for each in place.lineage}

        def matches(match):
            by_place = not names.isdisjoint(match.get("subtrees", names))
            return by_place and match.get("selector") in (None, f"{TIER}={labels(item).get(TIER)}")

        matching = {name for name, spec in self._specs.items() if "match" in spec and matches(spec["match"])}
        return matching | (_chosen(annotations(item)) & self._specs.keys())

    def _is_excused(self, place, *rights):
        concerned = {place, *(each.name for each in place.lineage)}
        return any(concerned & self._excused[right] for right in (OPERATOR, *rights))

    def observe(self):
        for place in (each for each in self.reference.existing() if not each.going):
            has, had = self._profiles(place), self._had.get(place)
            if had is None:  # What its parent has by its place or its labels is imposed on a new one.
                imposed = {name for name in self._had.get(place.parent, ()) if "match" in self._specs.get(name, ())}
                had = imposed | {name for name in has if "subtrees" in self._specs[name].get("match", ())}
            self._had[place] = has
            for name in (had ^ has) - self._fresh:
                self.reached["gained a profile" if name in has else "shed a profile"] += 1
                if name in had and not self._is_excused(place):
                    self.object("profiles: a namespace shed one without the operator", f"{place.name}: {name}")
                elif name in has and not self._is_excused(place, name):
                    self.object("profiles: a namespace gained one that nobody may use", f"{place.name}: {name}")

    def inspect(self):
        kept = defaultdict(dict)
        for kind in KINDS.values():
            for item in self.operator.list(kind, labels=f"{KEPT_BY}=profile"):
                kept[item["metadata"]["namespace"]][kind, item["metadata"]["name"]] = item
        for place in (each for each in self.reference.existing() if not each.going):
            has, stored = self._profiles(place), kept[place.name]
            marks = {key: value for name in has for key, value in self._specs[name]["labels"].items()}
            worn = labels(self.reference.items[place.name])
            if marks != {key: value for key, value in worn.items() if key.startswith("profile.test/")}:
                yield Finding("profiles: a namespace's labels are not its profiles'", f"{place.name}: {sorted(has)}")
            for name in has:
                yield from self._lacks(place, name, stored)
            for (kind, name), item in stored.items():
                is_emptied = is_going(item) and not (item.get("data") or item.get("subjects"))
                if annotations(item).get(KEEPER) not in has and not is_emptied:
                    yield Finding(f"profiles: a {kind.kind} outlives its profile", f"{place.name}/{name}")

    def _lacks(self, place, profile, stored):
        for template in (each["object"] for each in self._specs[profile]["objects"]):
            kind, name = KINDS[template["kind"]], template["metadata"]["name"]
            wanted, item = _content(template), stored.get((kind, name))
            if "data" in wanted:
                values = {"${namespace}": place.name}
                wanted["data"] = {key: values.get(value, value) for key, value in wanted["data"].items()}
            if item and _content(item) == wanted:
                continue
            # The threat model's exception: a quota on their number can keep a NetworkPolicy, and then a binding, out.
            if item or kind == CONFIG_MAP or not self._is_counted(place):
                yield Finding(f"profiles: a namespace lacks its profile's {kind.kind}", f"{place.name}/{name}")

    def _is_counted(self, place):
        return any(POLICY_COUNT in each.limits.get("quota", ()) for each in place.lineage)

    def rest(self):
        self._fresh.clear()
        self._excused.clear()
