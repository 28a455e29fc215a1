"""Why an object is or is not in a namespace. The controller's functions decide, and this describes the result."""

from typing import NamedTuple

from shared.api import keys
from shared.api.models import Mode
from shared.api.names import quote, quote_all
from shared.api.resource import CLUSTER_POLICIES, NAMESPACE_POLICIES, NAMESPACES, Resource
from shared.forest.conditions import ACTIVITIES_HALTED, namespace_problems
from shared.forest.copies import selectors
from shared.forest.copies.bindings import why_withheld
from shared.forest.copies.holds import describe_hold
from shared.forest.copies.kinds import ENFORCED, Kind
from shared.forest.copies.plans import Action, Copy, plan_copy
from shared.forest.copies.selectors import Requirement
from shared.forest.copies.sources import Destination, Source, Stop, mark_against
from shared.forest.feature_list import kept_by
from shared.forest.ownership import Claimant
from shared.forest.policy.policies import describe_origin
from shared.forest.policy.remits import is_unheeded
from shared.forest.policy.tree_rules import PROPAGATION, Ruling, is_enforced, ruling
from shared.forest.scope import Scope
from shared.preview.planning import copy_planner, objects_of, rests_on_unread
from shared.preview.snapshot import Snapshot

ARRIVED, PENDING, CONFLICT, UNSEEN = "Arrived", "Pending", "Conflict", "Unseen"


class Verdict(NamedTuple):
    origin: str
    namespace: str
    reason: str
    message: str


class Provenance:
    """The objects of one kind and name."""

    def __init__(self, snapshot: Snapshot, scope: Scope, resource: Resource, name: str, mode: Mode) -> None:
        self.forest = snapshot.forest(scope)
        kind = Kind(resource, mode, ("", ""))
        self.sources, self._copies = objects_of(snapshot, kind, scope)
        self._planner = copy_planner(snapshot, self.forest, {resource.name: kind, **ENFORCED})
        self._snapshot, self._resource, self._name = snapshot, resource, name

    def halt(self, namespace: str) -> str:
        """Say why a part of what a namespace inherits is held or withheld, if that is so."""
        forest = self.forest
        if not forest.frozen(lineage := forest.lineage(namespace)):
            return ""
        # Where the tree goes on out of sight, only the controller's own report can be trusted.
        if not self._snapshot.knows(NAMESPACES, [forest.parent(lineage.top)]):
            stored = forest.hierarchies[namespace].conditions if namespace in forest.hierarchies else ()
            found = [(each["reason"], each["message"]) for each in stored if each["type"] == ACTIVITIES_HALTED]
        else:
            found = [each[1:] for each in namespace_problems(forest, lineage) if each.type == ACTIVITIES_HALTED]
        if found:
            return "{1} ({0})".format(*found[0])
        return "an ancestor is being deleted, or cannot be read" if lineage.halt else describe_hold(forest, lineage)

    def is_held(self, namespace: str) -> bool:
        """Say whether a namespace's copy stays as it is, whatever becomes of the sources below its origin."""
        destination, copy = Destination.of(self.forest, self.forest.lineage(namespace)), self._copy_in(namespace)
        if not destination.hold or not copy:
            return False
        winner = self.sources.winner(destination, self._name, copy.origin)
        return destination.hold.keeps(copy.origin, winner[0] if winner else "")

    def _copy_in(self, namespace: str) -> Copy | None:
        return self._copies[namespace].get(self._name)

    def verdict(self, origin: str, namespace: str) -> Verdict:
        """Judge the source in `origin` for one of its descendants."""
        return Verdict(origin, namespace, *self._judge(origin, namespace))

    def is_enforced_in(self, namespace: str) -> bool:
        source = self.sources.get(namespace, self._name)
        return bool(source and source.reach.enforced)

    def unheeded_rules(self, namespace: str) -> list[str]:
        """Name the namespaces whose propagation rules mention this kind, but do not apply to it."""
        levels = self.forest.rules_over(self.forest.lineage(namespace).names)
        return [level.origin for level in levels if is_unheeded(level, self._resource)]

    def is_leaving(self, namespace: str) -> bool:
        """Say whether a namespace holds a copy that the controller would delete."""
        lineage = self.forest.lineage(namespace)
        if self.sources.mode is Mode.IGNORE:
            return False
        if self.sources.mode is Mode.ALLOW_PROPAGATE and not self._knows_rules(namespace):
            return False
        step = plan_copy(self.sources, Destination.of(self.forest, lineage), self._name, self._copy_in(namespace))
        return bool(step and not step.source and self._snapshot.knows(self._resource, lineage.names))

    def _judge(self, origin: str, namespace: str) -> tuple[str, str]:
        if self.is_held(namespace):
            return "Held", f"the copy stays as it is: {self.halt(namespace)}"
        source, copy = self.sources.by_namespace[origin][self._name], self._copy_in(namespace)
        destination, held = Destination.of(self.forest, self.forest.lineage(namespace)), copy.origin if copy else ""
        stop = self.sources.stop(destination, origin, source, held)
        sure = source.reach.enforced or self._knows_rules(origin)
        if not sure and (stop is Stop.RULE_UNKNOWN or (stop is Stop.NOT_OPTED_IN and held == origin)):
            return UNSEEN, "that depends on propagation rules which you may not read"
        if stop:
            return stop.value, self._describe(stop, origin, source, destination)
        winner, _ = self.sources.winner(destination, self._name, held) or (origin, source)
        above = destination.ancestors[: destination.ancestors.index(origin)]
        if held in above and not self._snapshot.knows(self._resource, [held]):
            winner = held
        if winner != origin:
            return "HigherSource", f"the one in {quote(winner)} is higher, and wins"
        if claim := self._claim(namespace):
            kind, name = claim
            return kind.reason, f"the {kind.kind.kind} {quote(name)} holds this name there; rename the source"
        if not self._snapshot.knows(self._resource, [namespace]):
            return UNSEEN, "it is due there, but you may not look"
        step = self._planner.plan_one(destination, (self._resource.name, self._name))
        if step and rests_on_unread(self._snapshot, step, [namespace, *destination.ancestors]):
            return UNSEEN, "there is a copy, but what it should hold depends on Roles or a policy that you may not read"
        if not step and copy and copy.role and not copy.seal and source.content and source.content.emptied:
            return "SubjectsWithheld", f"the copy has no subjects, since {why_withheld(source.content.projection)}"
        if not step and destination.hold and destination.hold.withholds(self._resource):
            state = "the copy is up to date and follows its source, but no new one would be" if copy else "no copy is"
            return "Halted", f"{state} made there: {self.halt(namespace)}"
        match step and step.action:
            case None:
                return ARRIVED, "the copy is up to date"
            case Action.OVERWRITE if source.reach.enforced:
                return CONFLICT, "the source is enforced, so the namespace's own object of this name is to be replaced"
            case Action.OVERWRITE:
                return CONFLICT, "the namespace has an object of its own by this name, which is due to be overwritten"
            case Action.UPDATE if copy and copy.terminating:
                return "Blocked", "an outdated copy is being deleted, and its finalizers keep the name taken"
            case Action.UPDATE:
                return PENDING, "the copy differs: it is yet to be updated, or another webhook alters it"
        unless = "" if sure else ", unless a rule that you may not read withholds it"
        return PENDING, f"the copy has not been written, but is due{unless}"

    def _knows_rules(self, origin: str) -> bool:
        knows, levels = self._snapshot.knows, self.forest.lineage(origin).names
        return is_enforced(self._resource) or (knows(CLUSTER_POLICIES) and knows(NAMESPACE_POLICIES, levels))

    def _claim(self, namespace: str) -> tuple[type[Claimant], str] | None:
        """Give the kind and name of the claimant. Where that cannot be read, the object that it keeps tells."""
        snapshot, resource, name = self._snapshot, self._resource, self._name
        if claimant := snapshot.claims.first(self.forest, resource, namespace, name):
            return type(claimant), claimant.key
        held = snapshot.get(resource, name, namespace)
        if not held or not (kind := kept_by(resource, held["metadata"])):
            return None
        keeper = kind.keeper_of(held["metadata"])
        return None if keeper in snapshot.claims.of(kind) else (kind, keeper)

    def _describe(self, stop: Stop, origin: str, source: Source, destination: Destination) -> str:
        resource, mode, reach = self._resource, self.sources.mode, source.reach
        item = self._snapshot.objects[resource.name][origin, self._name]
        levels = self.forest.rules_over(self.forest.lineage(origin).names)
        match stop:
            case Stop.MODE:
                state = f"are in mode {mode}" if resource.name in self._snapshot.resolution.kinds else "are not listed"
                return f"{resource.name} {state} in the HNCConfiguration; see `kubectl hns config set-resource`"
            case Stop.NOT_OPTED_IN:
                return f'{resource.name} are in mode {mode}, and it has not opted in, as with {keys.ALL}: "true"'
            case Stop.NOWHERE:
                mark = mark_against(resource, item["metadata"], self.forest.scope) or f"annotation {keys.NONE}"
                return f"an object with the {mark} never propagates"
            case Stop.TYPE:
                return f"a Secret of type {item['type']} never propagates"
            case Stop.WITHDRAWN:
                return "it has been deleted, and its copies do not wait for its finalizers"
            case Stop.FINALIZER:
                held = quote_all([*reach.finalizers])
                advice = f'if copies of it are safe, give it the annotation {keys.KEEP_PROPAGATING}: "true"'
                return f"an object with finalizers does not start to propagate, and it has {held}; {advice}"
            case Stop.BAD_SELECTOR:
                return f"its {reach.error}"
            case Stop.TREE_RULE:
                level = next(each for each in levels if ruling([each], resource, reach.labels) is Ruling.WITHHELD)
                return f"the propagation rules of {describe_origin(level.origin)} withhold it"
            case Stop.RULE_UNKNOWN:
                level = next(each for each in levels if PROPAGATION in each.unknown)
                return f"the propagation rules of {describe_origin(level.origin)} are invalid or lost"
            case Stop.SELECTOR:
                given = selectors.given(item["metadata"]["annotations"])
                unmet = next(each for each in reach.selection.requirements if not each.met_by(destination.labels))
                key = next(key for key in given if unmet in selectors.parse({key: given[key]}).requirements)
                return f"its annotation {key} is {quote(given[key])}, and {_why_unmet(unmet, destination)}"


def _why_unmet(requirement: Requirement, destination: Destination) -> str:
    key, value = requirement.key, destination.labels.get(requirement.key)
    if keys.is_tree_label(key) and requirement.values is None:
        top = quote(key.removesuffix(keys.TREE_SUFFIX))
        return f"the namespace is {'outside' if value is None else 'in'} the subtree of {top}"
    return f"the namespace has no label {key}" if value is None else f"the namespace has the label {key}={value}"
