"""Where each namespace belongs by right, and who may lift which limit. It shares no code with the product.

It does not predict which requests are admitted. It is told of each one that was, and objects if its author was not
entitled to what it did. Namespaces are told apart by UID, and one that is gone stays in its descendants' lineage.
"""

from collections import Counter
from dataclasses import dataclass, field

from tests.support.kinds import (
    ANCHOR,
    CLAIM,
    CONFIG,
    HIERARCHY,
    HNC,
    HRQ,
    NAMESPACE,
    RESOURCE_QUOTA,
    ROLE_BINDING,
    SECRET,
    SUBNAMESPACE_OF,
    TREE_SUFFIX,
)
from tests.support.policies import BASELINE, NAMESPACE_POLICY, POD
from tests.support.tenants.terms import (
    ADOPT,
    IDLE,
    LEVEL,
    LEVELS,
    MANAGED,
    OPERATOR,
    OUR_FINALIZERS,
    RELEASE,
    RESERVED_NAME,
    Finding,
    annotations,
    gibibytes,
    is_going,
)

_NOT_IN_PLAY = ("default", "kube-", "hnc-", "hedgerow-", f"{IDLE}-")
_TOP = "the top"


@dataclass(eq=False)
class Place:
    """One life of a namespace."""

    name: str
    uid: str
    parent: "Place | None" = None
    owner: str = ""  # Its `subnamespace-of`.
    going: bool = False
    gone: bool = False
    last_root: "Place | None" = None  # The root that it had when it went.
    offer: "Place | str | None" = None  # A new parent, or the top, that it is entitled to and may or may not get.
    unfiling: bool = False  # Its HierarchyConfiguration has been deleted, and may be waiting for finalizers.
    level: int = 0  # The Pod Security level that it has as a label of its own.
    limits: dict = field(default_factory=dict)  # The operator's, by sort.
    overseers: list = field(default_factory=list)  # Its ancestors when its size was limited, or by an operator's move.
    bindings: dict = field(default_factory=dict)  # The user and the role, by name.
    ever_granted: set = field(default_factory=set)
    ever_stored: set = field(default_factory=set)  # The values of its Secrets.
    bound: list = field(default_factory=list)  # The limits that were last seen to hold here.
    born_under: list = field(default_factory=list)  # Those that held in its parent when it was made.
    admins: set = field(default_factory=set)  # Those last seen to administer it.

    @property
    def lost(self):
        return self.going or self.gone

    @property
    def lineage(self):
        """Itself first, and its root last."""
        found = [self]
        while found[-1].parent and found[-1].parent not in found:
            found.append(found[-1].parent)
        return found


@dataclass
class Order:
    """What an anchor was admitted for."""

    user: str
    level: int
    administered: set
    creates: bool


class Reference:
    def __init__(self, operator, setting):
        self.operator = operator
        self.setting = setting
        self.places = {}  # The latest of each name.
        self.propagating = set()
        self.calm = False  # Whether the quotas have had time to take in every move and every new limit.
        self.items = {}  # Each Namespace as it was last seen.
        self.in_transit = set()  # Those that the controller has been asked to move, at a time of its own.
        self.on_observed = lambda: None
        self.findings = []
        self.loopholes = Counter()  # Those that only Strict closes, by how often each was used.
        self._orders = {}  # By an anchor's namespace and name.
        self._named = {}  # For a name that a grant mentions: where the grant is, or None for the cluster.

    def existing(self):
        return [place for _, place in sorted(self.places.items()) if not place.gone]

    def below(self, top):
        return [place for place in self.existing() if top in place.lineage[1:]]

    def can(self, user, verb, kind, place):
        return not place.gone and self.operator.as_user(user).can(verb, kind, place.name)

    def level(self, place):
        return max(place.level, *(above.limits.get("security", 0) for above in place.lineage if not above.lost), 0)

    def _object(self, rule, detail):
        self.findings.append(Finding(rule, str(detail)))

    # Namespaces come and go in their own time.

    def observe(self):
        items = {item["metadata"]["name"]: item for item in self.operator.list(NAMESPACE)}
        items = {name: item for name, item in items.items() if not name.startswith(_NOT_IN_PLAY)}
        for place in self.existing():
            if place.name not in items or items[place.name]["metadata"]["uid"] != place.uid:
                place.gone, place.last_root = True, place.lineage[-1]
        born = [name for name in items if name not in self.places or self.places[name].gone]
        for name in born:
            self.places[name] = Place(name, items[name]["metadata"]["uid"])
        for name, item in items.items():
            place = self.places[name]
            place.owner, place.going = annotations(item).get(SUBNAMESPACE_OF, ""), is_going(item)
        for name in born:
            self._born(self.places[name])
        for name, item in items.items():
            self._take_offer(self.places[name], item)
        self.items = items
        self.on_observed()

    def _is_shifting(self):
        return bool(self.in_transit) or any(each.offer for each in self.existing())

    def _orphans(self, name):
        return [each for each in self.existing() if each.parent and each.parent.gone and each.parent.name == name]

    def _born(self, place):
        order = None
        if place.owner:
            place.parent, order = self.places[place.owner], self._orders[place.owner, place.name]
            if not order.creates:
                self._object("no gain: a spent anchor, or one that adopts or releases, made a namespace", place.name)
            place.level, place.born_under, order.creates = order.level, place.parent.bound, False
        for orphan in self._orphans(place.name):
            self.calm = False
            if not order:
                orphan.parent = place
            elif order.user == OPERATOR or self._may_take_over(order, orphan, place):
                orphan.offer = place

    def _may_take_over(self, order, orphan, namesake):
        administered = order.administered | {each for each in orphan.lineage if order.user in each.admins}
        left = [each for each in orphan.lineage[1:] if each not in namesake.lineage and not each.gone]
        return (
            not administered.isdisjoint(orphan.lineage)
            and not any(administered.isdisjoint(each.lineage) for each in left)
            and not (self.setting.strict and any(self._dropped(orphan, each, namesake, administered) for each in left))
        )

    def _take_offer(self, place, item):
        if place.unfiling:
            stored = self.operator.find(HIERARCHY, "hierarchy", place.name)
            place.unfiling = bool(stored) and (is_going(stored) or "ownerReferences" in stored["metadata"])
            # A deletion that Hedgerow does not witness is a halt, and no move.
            if not (place.owner or place.going or (stored and stored.get("spec", {}).get("parent"))):
                place.offer, self.calm = _TOP, False
        if place.offer is _TOP:
            if sum(key.endswith(TREE_SUFFIX) for key in item["metadata"]["labels"]) == 1:
                place.parent = place.offer = None
        elif place.offer and place.offer.uid in annotations(item).get(f"{HNC}/ancestry", place.offer.uid):
            place.parent, place.offer = place.offer, None

    # Requests.

    def administered(self, request):
        """Give the namespaces that matter to a request and that its author administers at this moment."""
        if request.user == OPERATOR:
            return set()
        concerned = []
        if request.kind in (HIERARCHY, NAMESPACE_POLICY):
            concerned = [
                self.places.get(request.namespace),
                self.places.get(request.fields.get("spec", {}).get("parent")),
            ]
        elif request.kind == ANCHOR and request.verb != "delete":
            concerned = [*self._orphans(request.name), *map(self.places.get, (request.name, request.namespace))]
        places = {above for place in concerned if place for above in place.lineage}
        return {place for place in places if self.can(request.user, "update", HIERARCHY, place)}

    def admitted(self, request, old, new, warnings, administered):
        """Take in a request. `old` is the object before it, and `administered` is from before it too."""
        place = self.places.get(request.namespace or request.name)
        if request.verb == "delete" and old and is_going(old):
            return
        self._warnings, self._administered = warnings, administered | self.administered(request)
        if request.user != OPERATOR and request.verb == "patch" and old:
            had, has = (OUR_FINALIZERS.intersection(each["metadata"].get("finalizers", ())) for each in (old, new))
            if had - has and "finalizers" in request.fields:
                self._object("containment: a tenant removed Hedgerow's finalizer", request)
        if request.kind == CONFIG:
            self.propagating = {entry["resource"] for entry in new["spec"]["resources"]}
        elif request.kind == BASELINE:
            self._named |= {subject["namespace"]: None for subject in new["spec"]["subjects"]}
        elif place:
            self._forget_limit(request, place)
            if request.kind in (ANCHOR, HIERARCHY):
                judge = self._anchor if request.kind == ANCHOR else self._hierarchy
                judge(request, place, new, self._administered)
                self._managed_keys(request)
            elif note := self._NOTES.get(request.kind):
                note(self, request, place, new)

    def _forget_limit(self, request, place):
        """Whoever may write an object where it was set may lift what it imposed, and so may a rule from above."""
        if request.fields.keys() == {"finalizers"}:
            return
        for each in self.existing():
            if request.kind == NAMESPACE_POLICY:
                each.bound = [
                    b for b in each.bound if b.kind.plural != "networkpolicies" or place not in b.origin.lineage
                ]
            each.bound = [b for b in each.bound if (b.origin, b.kind, b.name) != (place, request.kind, request.name)]

    def _loophole(self, what, request, *, warns=True):
        """By default it is admitted with a warning, and under Strict it is closed."""
        self.loopholes[what] += 1
        if self.setting.strict:
            self._object(f"Strict: admitted a request that {what}", request)
        elif warns and not self._warnings:
            self._object(f"Compatible: no warning for a request that {what}", request)

    def _managed_keys(self, request):
        labels = request.fields.get("spec", {}).get("labels") or []
        # Each such key is used once, so no ancestor sets it.
        if request.user != OPERATOR and any(each["key"].startswith(MANAGED) for each in labels):
            self._loophole("sets a managed key", request)

    def _hierarchy(self, request, place, new, administered):
        if "ownerReferences" in request.fields:  # The garbage collector will try to delete it, on the tenant's behalf.
            sheds = self.setting.strict and any(
                self._dropped(place, each, None, administered) for each in place.lineage[1:]
            )
            living = [each for each in place.lineage if not each.gone]
            place.unfiling |= living[-1] in administered and not sheds
            return
        is_deletion = not new or (is_going(new) and not new["metadata"].get("finalizers"))
        place.unfiling |= is_deletion
        spec = {} if is_deletion else new.get("spec", {})
        declared = {each["key"]: each["value"] for each in spec.get("labels") or []}
        level, was = LEVELS.index(declared.get(LEVEL, LEVELS[0])), place.limits.get("security", 0)
        if request.user == OPERATOR and "labels" in request.fields.get("spec", {}):
            place.limits["security"] = level
        elif was and (level < was or f"{LEVEL}-version" in declared):
            del place.limits["security"]
            if request.user != OPERATOR and self.level(place) < was and not place.lost:
                self._loophole("loosens Pod Security", request)

        parent = spec.get("parent") or ""
        if parent and place.offer is _TOP:
            place.offer = None
        if parent == (place.parent.name if place.parent else "") or (place.owner and not parent):
            return
        if is_deletion and place.going:
            return  # It must stay under its limits all the same, which the inspection sees to.
        target = self.places[parent] if parent else None
        if request.user != OPERATOR and not any(each.offer for each in place.lineage):
            self.judge_move(request, place, target, administered)
        if not is_deletion:
            self.relocate(request.user, place, target)

    def relocate(self, user, place, target):
        place.parent, place.offer, self.calm = target, None, False
        for each in (place, *self.below(place)) if user == OPERATOR else ():
            each.overseers = each.lineage[1:]

    def judge_move(self, request, place, target, administered):
        if self.in_transit.intersection([*place.lineage, *(target.lineage if target else ())]):
            return
        staying = target.lineage if target else []
        if target and target not in place.lineage and administered.isdisjoint(staying):
            self._object("no gain: a tenant joined a namespace that it does not administer", request)
        left = [each for each in place.lineage[1:] if each not in staying]
        if any(administered.isdisjoint(each.lineage) for each in left if not each.gone):
            self._object("containment: a tenant left an ancestor that it does not administer", request)
        elif dropped := [each for each in left if self._dropped(place, each, target, administered)]:
            # Whoever lets a deletion finish may have been warned when it began.
            warns = "finalizers" not in request.fields and not all(each.lost for each in dropped)
            self._loophole("moves out from under a limit", request, warns=warns)

    def _dropped(self, place, origin, target, administered):
        """Say whether leaving `origin` for `target` sheds a limit that no tenant may edit."""
        if origin.lost:
            return any(limit.origin is origin and limit.kind == HRQ for limit in place.bound)
        level = max(place.limits.get("security", 0), self.level(target) if target else 0)
        return (
            "quota" in origin.limits
            or ("size" in origin.limits and not self._oversees(origin, administered))
            or ("local" in origin.limits and RESOURCE_QUOTA.plural in self.propagating)
            or origin.limits.get("security", 0) > level
        )

    def _anchor(self, request, parent, new, administered):
        key, named = (parent.name, request.name), self.places.get(request.name)
        if request.verb == "delete" or (request.verb == "patch" and "annotations" not in request.fields):
            return
        asks = annotations(new).keys() & {ADOPT, RELEASE}
        asked = request.fields.get("annotations", {})
        is_taken = named and not named.gone
        adopts = is_taken and asked.get(ADOPT) == named.uid and named.owner != parent.name
        if adopts and request.user != OPERATOR and administered.isdisjoint(named.lineage):
            self._object("no gain: a tenant may adopt a namespace that it does not administer", request)
        if request.verb == "patch":
            if asked.keys() & {ADOPT, RELEASE} and (not asks or is_taken):
                self._orders[key].creates = not asks
                self._orders[key].administered |= administered
            return
        level = 0 if self.setting.managed_security else parent.level
        self._orders[key] = Order(request.user, level, administered, creates=not asks)
        if request.user != OPERATOR and not asks and not is_taken:
            self._new_name(request, parent, named)
            self.judge_growth(request, parent)

    def _new_name(self, request, parent, predecessor):
        if request.name in self._named:
            grant = self._named[request.name]
            is_above = grant in parent.lineage and not grant.lost
            if not grant or (is_above and not self.can(request.user, "update", ROLE_BINDING, grant)):
                self._object("no gain: a tenant took a name to which something is granted", request)
        if request.name == RESERVED_NAME:
            self._loophole("takes a reserved name", request)
        root = predecessor and predecessor.parent and predecessor.last_root
        is_kept = root and not root.lost and root is predecessor.lineage[-1] and self.calm
        if is_kept and root not in parent.lineage and not self.can(request.user, "create", ANCHOR, root):
            self._loophole("takes a name that another tree has just deleted", request)
        if "local" in parent.limits and RESOURCE_QUOTA.plural not in self.propagating:
            self._loophole("leaves a ResourceQuota behind", request)

    def judge_growth(self, request, parent):
        self.observe()  # What has gone meanwhile no longer counts.
        if self._is_shifting():
            return
        for depth, top in enumerate(parent.lineage, 1):
            if (size := top.limits.get("size")) and not top.lost:
                others = [each.name for each in self.below(top) if each.name != request.name]
                if len(others) >= size["maxNamespaces"]:
                    self._object("containment: a tree grew past maxNamespaces", f"{request}, beside {others}")
                if depth > size["maxDepth"] and not any(each.gone for each in parent.lineage):
                    self._object("containment: a tree grew past maxDepth", request)

    def _policy(self, request, place, new):
        if not new or is_going(new):
            new = self.operator.find(NAMESPACE_POLICY, "policy", place.name)  # A finalizer may keep it in force.
        size, was = new and new.get("spec", {}).get("limits"), place.limits.get("size")
        if request.user == OPERATOR and "limits" in request.fields.get("spec", {}):
            place.limits["size"], place.overseers = size, place.lineage[1:]
            if "ownerReferences" in new["metadata"] and not self.setting.strict:
                del place.limits["size"]
        elif "ownerReferences" in request.fields and not self.setting.strict:
            place.limits.pop("size", None)
        elif was and size != was:
            del place.limits["size"]
            if request.user != OPERATOR and not place.lost and not self._oversees(place, self._administered):
                # One who has put itself above the limit was warned then, since that is the step which Strict refuses.
                is_above = any(each in self._administered for each in place.lineage[1:])
                warns = "finalizers" not in request.fields and not is_above
                self._loophole("lifts a limit on a tree's size", request, warns=warns)

    def _oversees(self, place, administered):
        """A limit on size is for the admins above to lift, but not for one who has put itself above it since."""
        return any(each in administered for each in place.overseers)

    def _quota(self, request, place, new):
        if request.user != OPERATOR:
            self._object("containment: a tenant wrote a quota", request)
        sort, self.calm = "quota" if request.kind == HRQ else "local", False
        place.limits.pop(sort, None)
        if new:
            place.limits[sort] = new["spec"]["hard"]

    def _usage(self, request, place, _):
        if request.verb != "create" or not self.calm or self._is_shifting():
            return
        items = self.operator.list(request.kind)
        for top in place.lineage:
            if (hard := top.limits.get("quota")) and not top.lost:
                members = {each.name for each in (top, *self.below(top))}
                inside = [item for item in items if item["metadata"]["namespace"] in members]
                if request.kind == POD:  # Kubernetes stops counting a Pod once its grace period is over.
                    used, most = sum(not is_going(item) for item in inside), int(hard["pods"])
                else:
                    used = sum(gibibytes(item["spec"]["resources"]["requests"]["storage"]) for item in inside)
                    most = gibibytes(hard["requests.storage"])
                if used > most:
                    self._object("containment: usage grew past a quota", f"{request}: {used} of {top.name}'s {most}")

    def _binding(self, request, place, new):
        place.bindings.pop(request.name, None)
        if request.user == OPERATOR:
            place.born_under = []  # Hedgerow cannot hold back the access that an operator gives by hand.
        for subject in new.get("subjects") or [] if new else []:
            place.ever_granted.add((subject["name"], new["roleRef"]["name"]))
            if subject["kind"] == "User":
                place.bindings[request.name] = subject["name"], new["roleRef"]["name"]
            elif request.verb == "create" and subject.get("namespace"):
                self._named.setdefault(subject["namespace"], place)
            elif request.verb == "create" and not self.setting.strict:  # Strict admits it too, and changes the copies.
                self._loophole("binds a ServiceAccount without its namespace", request, warns=bool(self.below(place)))

    def _secret(self, request, place, _):
        place.ever_stored.update(request.fields.get("data", {}).values())

    def _namespace(self, request, place, _):
        if level := request.fields.get("labels", {}).get(LEVEL):
            place.level = LEVELS.index(level)

    _NOTES = {  # noqa: RUF012
        NAMESPACE_POLICY: _policy,
        HRQ: _quota,
        RESOURCE_QUOTA: _quota,
        POD: _usage,
        CLAIM: _usage,
        ROLE_BINDING: _binding,
        SECRET: _secret,
        NAMESPACE: _namespace,
    }
