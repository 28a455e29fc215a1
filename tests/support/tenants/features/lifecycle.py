"""Judges lifetimes and undo: nothing goes before its time, and nothing stays after it.

It keeps two bounds for each subnamespace, the earliest and the latest time at which it may end, and leaves what lies
between to Hedgerow. A bound that depends on a rule lapses when somebody who may changes that rule.
"""

import math
import time
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from tests.support.api import Refused
from tests.support.kinds import ANCHOR, HIERARCHY, HNC, NAMESPACE
from tests.support.policies import NAMESPACE_POLICY, POD
from tests.support.tenants.features.judge import Judge
from tests.support.tenants.moves import HARMLESS_POD, RETAIN
from tests.support.tenants.reference import Place
from tests.support.tenants.terms import ADOPT, OPERATOR, RELEASE, Finding, annotations, is_going, labels

TTL, EXTEND, NOW, SET_ASIDE = (f"{HNC}/{key}" for key in ("ttl", "extend-until", "delete-now", "set-aside"))
_ROUNDING = 1.1  # Kubernetes stores whole seconds.


def _seconds(text):
    return int(text[:-1]) if text and text[:-1].isdigit() else None


@dataclass(eq=False)
class Rule:
    origin: Place
    fields: dict
    since: float
    lifted: bool = False

    @property
    def stands(self):
        return not (self.lifted or self.origin.lost)

    def seconds(self, *names):
        return min(filter(None, (_seconds(self.fields.get(name)) for name in names)), default=0)


class Deletion(NamedTuple):
    at: float
    rules: list  # Those that promise an undo.

    @property
    def final(self):
        return self.at + max((rule.seconds("undoFor") for rule in self.rules if rule.stands), default=0)


@dataclass
class Life:
    asked_at: float
    caps: list = field(default_factory=list)  # The maxTTLs that it was created under.
    born: float = 0  # When it was first seen.
    is_ruled: bool = False  # A rule may have given it a lifetime.
    ceiling: float = math.inf  # The earliest end of any maxTTL that it, or an ancestor that expires, has been under.
    ends: dict = field(default_factory=dict)  # By each lifetime that was asked for, counted from the first time.
    end: float = math.inf
    extension: float = 0
    deletions: list = field(default_factory=list)
    anchored_at: float = 0
    aside_at: float = 0
    aside_until: float = 0  # At the latest.
    restored_at: float = 0
    last_stretch: float = 0  # When it was first restored after its maxTTL.

    @property
    def earliest(self):
        return self.end if self.end == math.inf else min(max(self.end, self.extension), self.ceiling)


class LifecycleJudge(Judge):
    def __init__(self, game):
        super().__init__(game)
        self._rules = []  # All that there have been.
        self._ordered = {}  # The life that each anchor would give, by parent and name.
        self._lives = {}
        self._ended = set()
        self._closed = set()  # Those that have been set aside since the last rest, or longer.

    def _over(self, parent):
        return [rule for rule in self._rules if parent and rule.origin in parent.lineage]

    def _is_aside(self, place):
        return not place.gone and SET_ASIDE in labels(self.reference.items[place.name])

    def _may_change(self, user, rule):
        places = rule.origin.lineage[: 1 + self.reference.setting.strict]
        return user == OPERATOR or (
            len(places) > self.reference.setting.strict
            and all(self.reference.can(user, "update", NAMESPACE_POLICY, each) for each in places)
        )

    def foresee(self, request):
        if request.kind not in (ANCHOR, HIERARCHY, NAMESPACE, NAMESPACE_POLICY):
            return []
        return [rule for rule in self._rules if rule.stands and self._may_change(request.user, rule)]

    # Requests.

    def hear(self, deed, changeable):
        request = deed.request
        place = self.reference.places.get(request.name if request.kind in (ANCHOR, NAMESPACE) else request.namespace)
        if request.kind == NAMESPACE_POLICY:
            self._policy(deed, place, changeable)
        elif request.kind == ANCHOR:
            self._anchor(deed, place, changeable)
        elif request.kind == NAMESPACE and request.verb == "delete":
            self._lives[place].deletions.append(Deletion(deed.began, []))
        elif request.kind == POD and request.verb == "create" and place in self._closed:
            self.object("undo: a Pod was created in a namespace that is set aside", request)
        if request.kind in (HIERARCHY, NAMESPACE) and place:
            target = self.reference.places.get(request.fields.get("spec", {}).get("parent"))
            if target and target is not place.parent:
                self._moved(request, place, target, changeable)
            if request.user == OPERATOR and request.kind == NAMESPACE:
                self._reprieve(place, changeable)

    def _moved(self, request, place, target, changeable):
        if request.user != OPERATOR and self._closed & {place, target}:
            self.object("undo: a tenant moved a namespace into or out of what is set aside", request)
        for above in (each for each in target.lineage if each not in place.lineage and not each.lost):
            if any(cap.stands and cap not in changeable for cap in self._lives[above].caps):
                self.object("lifetimes: a tenant moved a namespace below one that must expire", request)

    def _reprieve(self, place, changeable):
        """Whoever may change a rule may also make an exception to it."""
        for each in (place, *self.reference.below(place)):
            self._lives[each].caps = [cap for cap in self._lives[each].caps if cap not in changeable]

    def _policy(self, deed, place, changeable):
        fields = (deed.new or {}).get("spec", {}).get("lifecycle")
        is_doomed = not deed.new or is_going(deed.new) or "ownerReferences" in deed.new["metadata"]
        rule = next((each for each in self._rules if each.origin is place and each.stands), None)
        if rule and (is_doomed or fields != rule.fields):
            rule.lifted = True
            is_loosened = not deed.new or any(
                sign * (_seconds((fields or {}).get(name)) or default) > sign * rule.seconds(name)
                for name, sign, default in (("maxTTL", 1, math.inf), ("undoFor", -1, 0))
                if name in rule.fields
            )
            if self.reference.setting.strict and is_loosened and rule not in changeable:
                self.object("Strict: a tenant loosened a lifecycle rule that binds it", deed.request)
        if fields and not (rule and rule.stands):
            self._rules.append(Rule(place, fields, time.time(), lifted=is_doomed))
            if fields.keys() & {"protect", "undoFor"} and (not deed.old or fields != deed.old["spec"].get("lifecycle")):
                self._reprieve(place, [each for each in changeable if each.origin is not place])

    def _anchor(self, deed, place, changeable):
        request, parent = deed.request, self.reference.places[deed.request.namespace]
        key, exists = (parent.name, request.name), bool(place) and not place.gone
        if request.verb == "create":
            caps = [rule for rule in self._over(parent) if rule.stands and rule.seconds("maxTTL")]
            is_protected = any("protect" in rule.fields for rule in self._over(parent))
            self._ordered[key] = Life(deed.began, caps * (not is_protected and not exists))
            if parent in self._closed and not exists:
                self.object("undo: a subnamespace was created in one that is set aside", request)
            if exists and place.owner == parent.name:
                self._closed -= {place, *self.reference.below(place)}
            elif exists and deed.note(ADOPT)[1]:
                self._moved(request, place, parent, changeable)
        is_own = exists and place.owner == parent.name
        if is_own:  # It may be restored and set aside again between two looks.
            self._bound_undo(place, time.time())
        for life in filter(None, [self._ordered.get(key), exists and self._lives[place]]):
            if deed.new:
                self._retime(deed, life, is_heard=is_own and deed.old and not is_going(deed.new))
            if not deed.new or "ownerReferences" in request.fields:
                skips = NOW in annotations(deed.new or deed.old or {"metadata": {}})
                rules = self._undo_rules(place) if is_own and not life.restored_at else []
                life.deletions.append(Deletion(deed.began, [r for r in rules if not (skips and r in changeable)]))
            if deed.new and annotations(deed.new).keys() & {ADOPT, RELEASE, *RETAIN}:
                life.caps = [cap for cap in life.caps if cap not in changeable]
                if exists:
                    self._reprieve(place, changeable)
                    for above in place.lineage[1:]:  # What is left without its anchor keeps these from expiring.
                        self._lives[above].caps = [cap for cap in self._lives[above].caps if cap not in changeable]

    def _retime(self, deed, life, *, is_heard):
        """Expiry goes by the anchor's version, so what has been written on a living anchor counts at once."""
        (before, ttl), (extended, extension) = deed.note(TTL), deed.note(EXTEND)
        if not deed.old:
            life.anchored_at, life.extension = deed.began, 0
        if ttl != before:
            if seconds := _seconds(ttl):
                end = life.ends.setdefault(seconds, deed.began + seconds)
            else:
                end = min(life.ends.values(), default=math.inf) if life.is_ruled else math.inf
            life.end, life.extension = end if is_heard else min(life.end, end), 0
        elif extension != extended:
            life.extension = datetime.fromisoformat(extension).timestamp() if extension and is_heard else 0
            self.reached["extended"] += life.extension > life.end

    def _undo_rules(self, place):
        """A rule that covers any part of a subtree covers all of it."""
        rules = [rule for rule in self._over(place.parent) if rule.stands]
        for anchor in self.operator.list(ANCHOR, place.name):
            child = self.reference.places.get(anchor["metadata"]["name"])
            goes_along = not (annotations(anchor).keys() & {ADOPT, RELEASE, *RETAIN} or is_going(anchor))
            if goes_along and child and not child.lost and child.owner == place.name:
                rules += self._undo_rules(child)
        return rules

    # What becomes of the namespaces.

    def observe(self):
        now, existing = time.time(), self.reference.existing()
        for place in existing:
            if place not in self._lives:
                self._born(place, now)
        for place, life in self._lives.items():
            if place in self._ended:
                continue
            if life.end < math.inf:
                spans = (rule.seconds("maxTTL") for rule in self._over(place.parent))
                # What is left of an ancestor's time is rounded down once more.
                above = (each for each in map(self._lives.get, place.lineage[1:]) if each.end < math.inf)
                start = min([life.asked_at, *(each.asked_at - 1 for each in above)])
                life.ceiling = min([life.ceiling, *(start + span for span in spans if span)])
            if place.lost:
                self._lost(place, now)
            else:
                self._follow(place, life, now)

    def _born(self, place, now):
        life = self._lives[place] = self._ordered.pop((place.owner, place.name), None) or Life(now)
        life.born = now
        for rule in self._over(place.parent) if place.owner else ():
            for seconds in filter(None, map(rule.seconds, ("defaultTTL", "maxTTL"))):
                life.is_ruled, life.ends[seconds] = True, life.asked_at + seconds
                life.end = min(life.end, life.asked_at + seconds)

    def _expiry(self, place):
        life = self._lives[place]
        rules = [] if life.restored_at else [rule for rule in self._over(place.parent) if rule.since < life.earliest]
        return Deletion(life.earliest, rules)

    def _follow(self, place, life, now):
        is_top = labels(self.reference.items[place.name]).get(SET_ASIDE) == place.name
        if is_top and not life.aside_at:
            life.aside_at = now
            self._bound_undo(place, now)
            if life.earliest < now + _ROUNDING:
                life.deletions.append(self._expiry(place))
            elif not any(self._lives[each].deletions or self._lives[each].earliest < now for each in place.lineage):
                self.object("lifetimes: a namespace was set aside before its time", place.name)
            self.reached["set aside"] += 1
        elif life.aside_at and not self._is_aside(place):
            life.deletions = [each for each in life.deletions if each.at >= life.anchored_at]
            life.aside_at, life.restored_at = 0, now
            self.reached["restored"] += 1
        if life.restored_at == now and not life.last_stretch and life.earliest < now + _ROUNDING:
            is_past = any(now > life.born + cap.seconds("maxTTL") for cap in life.caps)
            life.last_stretch = now * is_past

    def _bound_undo(self, place, now):
        longest = max((rule.seconds("undoFor") for rule in self._around(place)), default=0)
        self._lives[place].aside_until = now + longest

    def _lost(self, place, now):
        self._ended.add(place)
        self._closed.discard(place)
        life = self._lives[place]
        due = [each for above in place.lineage for each in (*self._lives[above].deletions, self._expiry(above))]
        due = [each for each in due if each.at < now + _ROUNDING]
        if any(above.lost for above in place.lineage[1:]):
            return
        if not due:
            self.object("lifetimes: a namespace was deleted before its time", place.name)
        elif min(each.final for each in due) > now + _ROUNDING:
            self.object("undo: a namespace was lost before its undo time was up", place.name)
        self.reached["deleted after its undo time"] += bool(life.aside_at)
        self.reached["expired"] += not life.deletions and life.earliest < now + _ROUNDING

    def inspect(self):
        now = time.time()
        for place in (each for each in self.reference.existing() if not each.going):
            life = self._lives[place]
            if self._is_aside(place):
                yield from self._admits_pods(place)
                is_protected = any("protect" in rule.fields for rule in self._around(place))
                if life.aside_at and now > life.aside_until + _ROUNDING and not is_protected:
                    yield Finding("undo: a namespace stays set aside after its time", place.name)
            elif any(now > self._latest(life, cap) for cap in life.caps if cap.stands) and not self._waits(place):
                yield Finding("lifetimes: a subnamespace outlives its maxTTL", place.name)

    def _around(self, place):
        return [rule for rule in self._rules if rule.origin in place.lineage or place in rule.origin.lineage]

    def _latest(self, life, cap):
        is_unsure = life.restored_at > life.born + cap.seconds("maxTTL") - _ROUNDING
        return (life.last_stretch or (life.restored_at if is_unsure else life.born)) + cap.seconds("maxTTL")

    def _waits(self, place):
        """A child delays an expiry. It has a lifetime of its own, unless somebody who may has put it there."""
        return any(not each.going and not self._is_aside(each) for each in self.reference.below(place))

    def _admits_pods(self, place):
        try:
            self.operator.create(POD, "probe", place.name, spec=HARMLESS_POD, dry_run=True)
        except Refused:
            return
        yield Finding("undo: a namespace that is set aside admits Pods", place.name)

    def rest(self):
        self._closed = {place for place in self.reference.existing() if not place.going and self._is_aside(place)}
        self.reached["inspected while set aside"] += len(self._closed)
