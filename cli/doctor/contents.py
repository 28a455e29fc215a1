"""Checks of what the controller reports on trees, copies and policies. No I/O.

Tenants can write some of what is read here, so it is always escaped, and only valid names reach a command.
"""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta

from cli.doctor.facts import MESSAGE_LENGTH, Facts, Finding, Unknown, conditions_of, known, warning
from cli.doctor.records import departed
from cli.install.apply.rollout import title
from cli.plugin.hierarchy.copy_failures import CopyFailure
from shared.api import keys
from shared.api.markers import marks_on
from shared.api.names import is_dns_label, quote, quote_all
from shared.api.resource import CONFIGS, Json
from shared.forest import conditions
from shared.forest.hierarchy.anchors import is_unready
from shared.forest.tree import Halt

_PATIENCE = timedelta(minutes=2)
_MOVE = "`kubectl hns set NAME --parent PARENT` moves it, and replaces the copies that it has kept"
_EXEMPT = "find the webhook, policy or controller that changes it, and exempt Hedgerow's writes or those fields"
_NAMESPACE_ADVICE: dict[str, str] = {
    conditions.WRITE_OVERRIDDEN: _EXEMPT,
    Halt.PARENT_MISSING: f"restore the parent with its objects, or choose another: {_MOVE}",
    Halt.ILLEGAL_PARENT: f"stop excluding the parent, or choose another: {_MOVE}",
    Halt.IN_CYCLE: f"give one member of the cycle a parent outside it: {_MOVE}",
    conditions.DELETING_CRD: "see the finding on CRDs",
    conditions.ANCHOR_MISSING: "create the anchor, or else release or delete the namespace",
    conditions.ANCESTRY_DAMAGED: f"as an operator, restore its parent or choose another: {_MOVE}",
}
_POLICY_ADVICE = {
    "Invalid": "correct the field that the message names",
    "Overridden": "remove the section, or lift the lock above it",
    "Unmanaged": "move it to a managed namespace, or delete it",
    "ActivitiesHalted": "see the findings on namespaces",
    "OutOfSync": "grant the right or install the CRD that the message names",
}


def _message(condition: Json) -> str:
    return quote(condition.get("message", ""), MESSAGE_LENGTH)[1:-1]  # It has quotation marks of its own.


def kinds(facts: Facts) -> Iterator[Finding]:
    if not (config := known(facts.config)):
        problem = f"there is no {CONFIGS.kind}, so no controller has begun to work"
        yield Finding("ConfigMissing", problem, "the controller creates it: fix the findings above")
    for kind, reason, advice in (
        (conditions.BAD_CONFIGURATION, "KindMisconfigured", "correct or remove the entry in spec.resources"),
        ("OutOfSync", "KindOutOfSync", "grant the right, or fix the server of that kind's API"),
    ):
        if condition := conditions_of(config).get(kind):
            yield Finding(reason, f"the {CONFIGS.kind} reports: {_message(condition)}", advice)


def namespaces(facts: Facts) -> Iterator[Finding]:
    for item in known(facts.hierarchies):
        name, parent = item["metadata"]["namespace"], (item.get("spec") or {}).get("parent", "")
        for kind, condition in conditions_of(item).items():
            reason = condition.get("reason", "")
            if reason == conditions.ANCESTOR_HALTED:
                continue  # The ancestor has the finding.
            if reason == conditions.ANCESTOR_TERMINATING:
                continue  # The check of holds has it, with what is held.
            state = "is halted with its subtree" if kind == conditions.ACTIVITIES_HALTED else "is misconfigured"
            advice = _NAMESPACE_ADVICE.get(reason, "correct its HierarchyConfiguration, or its anchor")
            lacks_anchor = reason == conditions.ANCHOR_MISSING and is_dns_label(parent)
            commands = (("kubectl", "hns", "create", name, "-n", parent),) if lacks_anchor else ()
            problem = f"namespace {name} {state}: {_message(condition)}"
            yield Finding(reason, problem, advice, commands, subject=name)
    # A namespace that has lost its HierarchyConfiguration has nowhere else to say so.
    summary = conditions_of(known(facts.config)).get(conditions.NAMESPACE_CONDITION, {}).get("message", "")
    if lost := re.search(rf'"{Halt.HIERARCHY_LOST}" affects ([^.]*)', summary):
        problem = f"the HierarchyConfiguration is lost, which halts {lost[1]}"
        yield Finding(Halt.HIERARCHY_LOST, problem, "restore it from a backup, or set the parent again")
    yield from _unready_anchors(facts)
    yield from departed(facts)


def _unready_anchors(facts: Facts) -> Iterator[Finding]:
    forest = known(facts.estate).forest
    for parent, held in sorted(forest.anchors.items()):
        for name, anchor in sorted(held.items()):
            if is_unready(forest, anchor) and _is_old(anchor.created, facts.now):
                ready = next((each for each in anchor.conditions if each.get("type") == "Ready"), None)
                problem = f"anchor {quote(name)} in namespace {parent} is not ready"
                problem += f": {_message(ready)}" if ready else ""
                advice = "remove the cause that its status gives, or delete the anchor"
                yield warning("AnchorNotReady", problem, advice, subject=f"{parent}/{name}")


def _is_old(since: str | None, now: datetime) -> bool:
    return bool(since and now - datetime.fromisoformat(since) > _PATIENCE)


def copies(facts: Facts) -> Iterator[Finding]:
    for event, _, _ in filter(CopyFailure.persists, known(facts.copy_failures)):
        namespace, name = event["metadata"]["namespace"], event["involvedObject"].get("name", "")
        problem = f"{event['involvedObject']['kind']} {quote(name)} in namespace {namespace}: {_message(event)}"
        advice = "remove the cause that the message gives; the copy follows within 10 s"
        # The error alone, without the source's namespace or a quota's figures.
        cause = re.sub(r"(?<==)[0-9][\w.]*", "", event["message"].partition(": ")[2])
        yield Finding("CopyFailing", problem, advice, subject=f"{namespace}/{name}", cause=cause)
    for event in known(known(facts.estate).overrides):
        namespace, name = event["metadata"]["namespace"], quote(event["involvedObject"].get("name", ""))[1:-1]
        problem = f"an Event in namespace {namespace} says: {_message(event)}"
        yield warning(conditions.WRITE_OVERRIDDEN, problem, _EXEMPT, subject=f"{namespace}/{name}")
    yield from _terminating_copies(facts)


def _terminating_copies(facts: Facts) -> Iterator[Finding]:
    estate = known(facts.estate)
    living = set(estate.living)
    for kind in estate.propagating.values():
        for metadata in (item["metadata"] for item in estate.snapshot.items(kind.resource)):
            namespace, name = metadata["namespace"], metadata["name"]
            is_copy = keys.INHERITED_FROM in (metadata.get("labels") or ())
            if is_copy and namespace in living and _is_old(metadata.get("deletionTimestamp"), facts.now):
                problem = (
                    f"the copy {kind.resource.kind} {quote(name)} in namespace {namespace} was deleted, and is kept "
                    f"by the finalizers {quote_all(metadata.get('finalizers') or [])}"
                )
                advice = "get the controller that owns them to finish, or remove them"
                yield warning("CopyTerminating", problem, advice, subject=f"{namespace}/{name}")
    estate.need_every_kind()


def policies(facts: Facts) -> Iterator[Finding]:
    for item in (item for listed in facts.policies if not isinstance(listed, Unknown) for item in listed):
        if item["metadata"].get("namespace") == facts.namespace and marks_on(item):
            continue
        subject = title(item).partition(" ")[2]
        if not (ready := conditions_of(item).get("Ready")):
            advice = "the controller has not seen it: fix the findings above"
            yield Finding("PolicyNotReady", f"{title(item)} has no status", advice, subject=subject)
        elif ready.get("status") != "True":
            advice = _POLICY_ADVICE.get(ready.get("reason", ""), "remove the cause that the message gives")
            problem = f"{title(item)} is not Ready ({ready.get('reason')}): {_message(ready)}"
            yield Finding("PolicyNotReady", problem, advice, subject=subject)
    for listed in facts.policies:
        known(listed)
