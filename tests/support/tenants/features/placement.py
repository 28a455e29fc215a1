"""Judges the two ways into a tree that need no HierarchyConfiguration: `parent` on a Namespace, and movable anchors."""

from fnmatch import fnmatch

from tests.support.kinds import ANCHOR, HIERARCHY, HNC, NAMESPACE, TREE_SUFFIX
from tests.support.policies import CLUSTER_POLICY
from tests.support.tenants.features.judge import Judge
from tests.support.tenants.terms import ADOPT, OPERATOR, Finding, labels

PARENT, PENDING_PARENT = f"{HNC}/parent", f"{HNC}/pending-parent"
MOVABLE, MOVE_REQUEST = f"{HNC}/movable", f"{HNC}/move-request"
DEPLOYER = "deployer"  # May create and patch namespaces, as Argo CD may, and administers only some.


def _ancestry(item):
    return {key.removesuffix(TREE_SUFFIX) for key in labels(item) if key.endswith(TREE_SUFFIX)}


class PlacementJudge(Judge):
    def __init__(self, game):
        super().__init__(game)
        self._roots = self._roots_in_force = None  # The patterns of requireParent.
        self._placing = {}  # The parent of each Namespace that has been created, and not yet seen.
        self._placed = []  # Those that the deployer made or annotated.
        self._approved = {}  # Who asked for a move, by place and new parent.
        self._owners = {}

    def foresee(self, request):
        parent = self.reference.places.get(request.fields.get("annotations", {}).get(PARENT))
        return parent and self.reference.can(request.user, "update", HIERARCHY, parent)

    def hear(self, deed, facts):
        if deed.request.kind == NAMESPACE and deed.request.verb == "create":
            self._placing[deed.request.name] = self.reference.places.get(deed.note(PARENT)[1])

    def admitted(self, deed, facts):
        request = deed.request
        if request.kind == CLUSTER_POLICY:
            self._roots = deed.new["spec"]["isolation"].get("requireParent", {}).get("roots")
        elif request.kind == NAMESPACE and request.verb == "create":
            self._created(deed, administered_parent=facts)
        elif request.kind == NAMESPACE and request.user == DEPLOYER:
            self._placed.append(self.reference.places[request.name])
        elif request.kind == ANCHOR and deed.new:
            self._anchor(deed)

    def _created(self, deed, *, administered_parent):
        request, reference = deed.request, self.reference
        reference.observe()
        place = reference.places[request.name]
        self._placed += [place] * (request.user == DEPLOYER)
        if not deed.note(PARENT)[1]:
            if self._roots_in_force and not any(fnmatch(place.name, each) for each in self._roots_in_force):
                self.object("placement: a namespace was created outside any tree, against requireParent", request)
        elif not (parent := place.parent):
            self.object("placement: a namespace was created below a parent that does not exist", request)
        else:
            self.reached["placed by annotation"] += 1
            if not (administered_parent or reference.can(request.user, "update", HIERARCHY, parent)):
                self.object("placement: a namespace was created below a parent of somebody else's", request)
            if parent.name not in _ancestry(deed.new):
                self.object("placement: a namespace was outside its tree in its first version", request)
            reference.judge_growth(request, parent)

    def _anchor(self, deed):
        request, reference = deed.request, self.reference
        place, target = reference.places.get(request.name), reference.places[request.namespace]
        before, after = deed.note(MOVE_REQUEST)
        if not (after and after != before and place and deed.note(ADOPT)[1] == place.uid):
            return
        if place.owner not in ("", target.name):
            if request.user != OPERATOR and not any(each.offer for each in place.lineage):
                reference.judge_move(request, place, target, deed.administered | reference.administered(request))
            reference.in_transit.add(place)
        self._approved[place, target.name] = request.user

    def observe(self):
        reference = self.reference
        for place in reference.existing():
            if parent := self._placing.pop(place.name, None):
                place.parent, place.born_under = parent, parent.bound
                place.level, reference.calm = 0 if reference.setting.managed_security else parent.level, False
            former, self._owners[place] = self._owners.get(place), place.owner
            if former and place.owner not in ("", former, place.parent and place.parent.name):
                if not (user := self._approved.pop((place, place.owner), None)):
                    self.object("placement: a subnamespace changed its parent unasked", place.name)
                self.reached["moved by an anchor"] += 1
                reference.relocate(user, place, reference.places[place.owner])
                reference.in_transit.discard(place)

    def inspect(self):
        for place in self._placed:
            is_plain = not any(each.lost or each.offer or each.unfiling for each in place.lineage)
            if is_plain and _ancestry(self.reference.items[place.name]) != {each.name for each in place.lineage}:
                yield Finding("placement: an annotation put a namespace where it does not belong", place.name)

    def rest(self):
        self._roots_in_force = self._roots
        self.reference.in_transit.clear()
