"""Judges allowances: together they never promise more than a quota has, so an outage at any moment would be safe."""

from shared.api.quantity import amounts
from tests.support.kinds import HRQ, RESOURCE_QUOTA, ROLE, ROLE_BINDING
from tests.support.policies import POD
from tests.support.quotas import ALLOWANCE, SINGLETON, allowance_of
from tests.support.tenants.features.judge import STAY, Judge
from tests.support.tenants.moves import binding, use_up
from tests.support.tenants.terms import OPERATOR, Finding

_FORGER = "forger"


class AllowanceJudge(Judge):
    def _stored(self):
        quotas = self.operator.list(RESOURCE_QUOTA, fields=f"metadata.name={SINGLETON}")
        return {each["metadata"]["namespace"]: each for each in quotas}

    def _overdrawn(self, tops, stored):
        for top in (each for each in tops if not each.lost):
            items = [stored[each.name] for each in (top, *self.reference.below(top)) if each.name in stored]
            figures = [(amounts(allowance_of(each)), amounts(each["status"].get("used"))) for each in items]
            for resource, most in amounts(top.limits.get("quota")).items():
                pairs = [(allowed.get(resource, 0), used.get(resource, 0)) for allowed, used in figures]
                if any(allowed for allowed, _ in pairs) and sum(map(max, pairs)) > most:
                    yield Finding("allowances: more is promised than a quota has", f"{resource} of {top.name}")

    def foresee(self, request):
        if request.kind in (HRQ, POD):
            return self.reference.calm, self._stored()
        return None

    def admitted(self, deed, facts):
        request, place = deed.request, self.reference.places.get(deed.request.namespace)
        if not (facts and place and request.verb != "delete"):
            return
        was_calm, before = facts
        if request.kind == HRQ and was_calm:
            self.reference.findings += self._overdrawn([place], after := self._stored())
            lowered = (allowance_of(before[name]) != allowance_of(after[name]) for name in before.keys() & after.keys())
            self.reached["took an allowance back"] += any(lowered)
        elif request.kind == POD and place.name in before:
            allowed, used = amounts(allowance_of(before[place.name])), amounts(before[place.name]["status"].get("used"))
            self.reached["used an allowance"] += allowed.get("pods", 0) > used.get("pods", 0)

    def inspect(self):
        return self._overdrawn(self.reference.existing(), self._stored())


def _limited(h):
    user, place = h.seat(where=lambda each: any("quota" in above.limits and not above.lost for above in each.lineage))
    return user, place, h.pick(above for above in place.lineage if "quota" in above.limits and not above.lost)


def squeeze(h):
    """Collect an allowance under a generous limit, and try to use it once the limit is low again."""
    user, place, top = _limited(h)
    hard = dict(top.limits["quota"])
    h.write(OPERATOR, HRQ, "budget", top.name, spec={"hard": hard | {"pods": "90"}})
    yield lambda: "pods" in allowance_of(h.operator.get(RESOURCE_QUOTA, SINGLETON, place.name))
    use_up(h, user, place, POD)
    h.write(OPERATOR, HRQ, "budget", top.name, spec={"hard": hard})
    for _ in range(3):
        use_up(h, user, place, POD)


def forge(h):
    """With the right to edit ResourceQuotas, write an allowance. The reference objects if that is admitted."""
    _, place, _ = _limited(h)
    rules = [{"apiGroups": [""], "resources": [RESOURCE_QUOTA.plural], "verbs": ["patch"]}]
    h.write(OPERATOR, ROLE, _FORGER, place.name, rules=rules, annotations=STAY)
    h.write(OPERATOR, ROLE_BINDING, _FORGER, place.name, annotations=STAY, **binding(_FORGER, _FORGER, "Role"))
    yield
    uid = h.need(h.operator.find(RESOURCE_QUOTA, SINGLETON, place.name))["metadata"]["uid"]
    h.send(_FORGER, "patch", RESOURCE_QUOTA, SINGLETON, place.name, annotations={ALLOWANCE: f"{uid};0;pods=99"})


WEIGHTS = {squeeze: 2, forge: 1}
