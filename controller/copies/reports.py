"""Tells people what happened to a copy: on the copy, on its source, and in the metrics."""

import logging
import re
from functools import cache

from controller.runtime import metrics
from shared.api.names import quote
from shared.api.resource import SECRETS, Resource
from shared.forest.copies.bindings import why_withheld
from shared.forest.copies.plans import Action, Step
from shared.forest.copies.sources import is_default_account
from shared.forest.ownership import Claimant
from shared.kube.runtime.events import Recorder, Subject

log = logging.getLogger(__name__)

_THIRD_PARTY_TEXT = re.compile(r'(denied (?:the )?request\b|failed calling webhook "[^"]*").*', re.DOTALL)


def cause_of(resource: Resource, error: Exception) -> str:
    """Describe a failed write. What another webhook or policy says about a Secret may quote its data."""
    if resource.name == SECRETS.name:
        return _THIRD_PARTY_TEXT.sub(r"\1 (its message is withheld, as it may quote the Secret)", str(error))
    return str(error)


def _source(step: Step) -> Subject:
    return Subject(step.resource, step.origin, step.name, step.source.uid if step.source else "")


def _copy(namespace: str, step: Step) -> Subject:
    return Subject(step.resource, namespace, step.name, step.existing.uid if step.existing else "")


class CopyReports:
    def __init__(self, events: Recorder, *, label_by_kind: bool) -> None:
        self._events = events
        self._label_by_kind = label_by_kind
        # Finding a series by its labels takes longer than counting in it.
        self._checks = cache(lambda kind: metrics.OBJECT_RECONCILES.labels(self._label(kind)))
        self._writes = cache(lambda kind: metrics.OBJECT_WRITES.labels(self._label(kind)))
        if not label_by_kind:  # The one series of each is then there from the start.
            for gauge in (metrics.OBJECT_RECONCILES, metrics.OBJECT_WRITES, metrics.OBJECT_OVERWRITES):
                gauge.labels("")

    def checked(self, resource: Resource) -> None:
        self._checks(resource).inc()

    def written(self, namespace: str, step: Step) -> None:
        self._writes(step.resource).inc()
        is_enforced = step.source and step.source.reach.enforced
        if step.action is Action.OVERWRITE and (is_enforced or not is_default_account(step.resource, step.name)):
            metrics.OBJECT_OVERWRITES.labels(self._label(step.resource)).inc()
            message = f"This object was replaced by a copy of the one in ancestor namespace {quote(step.origin)}"
            self._events.warn(_copy(namespace, step), "ObjectOverwritten", message)
            log.warning("%s %s/%s: %s", step.resource.kind, namespace, step.name, message)
            if is_enforced:
                message = f"This enforced source replaced {step.resource.kind} {quote(step.name)} in {quote(namespace)}"
                self._events.warn(_source(step), "ObjectReplaced", message, topic=namespace)
        if step.withholds and step.source and step.source.content:
            why = why_withheld(step.source.content.projection)
            message = f"The copy in {quote(namespace)} has no subjects, since {why}"
            self._events.warn(_source(step), "SubjectsWithheld", message, topic=namespace)

    def failed(self, namespace: str, step: Step, error: Exception, previous: str) -> str:
        """Report a failure, and give the message for the namespace's anchor."""
        cause = cause_of(step.resource, error)
        action = "write" if step.source else "remove"
        # Scripts match the openings of these two messages.
        on_copy = f"Could not {action} from source namespace {quote(step.origin)}: {cause}"
        self._events.warn(_copy(namespace, step), "CannotUpdateObject", on_copy)
        if step.source:
            on_source = f"Could not write to destination namespace {quote(namespace)}: {cause}"
            self._events.warn(_source(step), "CannotPropagateObject", on_source, topic=namespace)
        message = f"Could not {action} {step.resource.kind} {quote(step.name)} from {quote(step.origin)}: {cause}"
        if message != previous:
            log.warning("in namespace %s: %s", namespace, message)
        return message

    def displaced(self, namespace: str, step: Step, claimant: Claimant) -> None:
        """Report that a claimant has the name that a copy would take."""
        if step.source:
            cause = f"a {claimant.kind.kind} keeps its own {step.resource.kind} of this name there; rename this one"
            message = f"Could not write to destination namespace {quote(namespace)}: {cause}"
            self._events.warn(_source(step), "CannotPropagateObject", message, topic=namespace, standing=True)

    def _label(self, resource: Resource) -> str:
        return f"{resource.kind}.{resource.group}".rstrip(".") if self._label_by_kind else ""
