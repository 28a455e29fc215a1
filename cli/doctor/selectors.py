"""Finds what a platform or a person has changed in the webhooks' selectors. No I/O."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from cli.doctor.facts import Finding, warning
from shared.admission.feature_list import MAY_STAND_DOWN
from shared.admission.registration import ANNOTATIONS
from shared.admission.spec import STOOD_DOWN
from shared.api import keys
from shared.api.names import quote_all
from shared.api.resource import Json
from shared.forest.scope import Scope

_FIELDS = ("namespaceSelector", "objectSelector")
# GKE Autopilot takes its own namespaces out of every webhook, and cannot be told not to.
_PLATFORMS_OWN = ("kube-", "gke-", "gmp-")


class _Term(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...]

    @property
    def excludes_names(self) -> bool:
        return (self.key, self.operator) == (keys.NAMESPACE_NAME, "NotIn")

    def __str__(self) -> str:
        return f"{self.key} {self.operator} {','.join(self.values)}".rstrip()


def _terms(selector: Json | None) -> set[_Term]:
    selector = selector or {}
    return {_Term(key, "In", (value,)) for key, value in selector.get("matchLabels", {}).items()} | {
        _Term(each["key"], each["operator"], tuple(sorted(each.get("values", ()))))
        for each in selector.get("matchExpressions", ())
    }


def _names(terms: set[_Term]) -> set[str]:
    return {name for term in terms if term.excludes_names for name in term.values}


def differences(found: Json, wanted: Json | None, scope: Scope | None, put_back: str) -> Iterator[Finding]:
    """`wanted` is None where the configuration is HNC's, and `scope` where the flags are not known."""
    expected = {hook["name"]: hook for hook in wanted["webhooks"]} if wanted else {}
    added: set[str] = set()
    lost: set[str] = set()
    skipped: set[str] = set()
    conditions: set[str] = set()
    patch = []
    for place, hook in enumerate(found.get("webhooks") or ()):
        if wanted and hook["name"] not in expected:
            continue
        conditions |= {each["name"] for each in hook.get("matchConditions", ())[bool(wanted) :]}
        for field in _FIELDS:
            terms = _terms(hook.get(field))
            if hook.get(field) == STOOD_DOWN and hook["name"] in MAY_STAND_DOWN:
                continue
            own = _terms(expected[hook["name"]].get(field)) if wanted else {t for t in terms if keys.is_hnc_key(t.key)}
            by_label = {term for term in terms - own if not term.excludes_names}
            added |= set(map(str, by_label))
            lost |= {str(term) for term in own - terms if not term.excludes_names}
            if scope:
                lost |= {f"not {name}" for name in _names(own) - _names(terms)}
                skipped |= set(filter(scope.manages, _names(terms) - _names(own)))
            if by_label:
                kept = {"matchExpressions": [term._asdict() for term in sorted(terms - by_label)]}
                patch += [
                    {"op": "test", "path": f"/webhooks/{place}/name", "value": hook["name"]},
                    {"op": "replace", "path": f"/webhooks/{place}/{field}", "value": kept},
                ]
    name = found["metadata"]["name"]
    if added:
        target = (found["kind"].lower(), name)
        commands = (
            ("kubectl", "annotate", "--overwrite", *target, *map("=".join, ANNOTATIONS.items())),
            ("kubectl", "patch", *target, "--type=json", f"--patch={json.dumps(patch, separators=(',', ':'))}"),
        )
        problem = f"{name} also selects by {quote_all(sorted(added), 5)}, so a label can turn admission off"
        yield Finding("SelectorNarrowed", problem, "stop what adds these terms, such as AKS, and remove them", commands)
    if skipped:
        problem = f"{name} leaves out {quote_all(sorted(skipped), 5)}, which Hedgerow manages"
        advice = f"add them to hncExcludeNamespaces, or {put_back}"
        is_expected = all(each.startswith(_PLATFORMS_OWN) for each in skipped)
        yield Finding("NamespaceUnguarded", problem, advice, fails=not is_expected)
    if lost:
        problem = f"{name} no longer selects by {quote_all(sorted(lost), 5)}, so an outage would block more writes"
        yield warning("SelectorWidened", problem, put_back)
    if conditions:
        problem = f"{name} has the added conditions {quote_all(sorted(conditions), 5)}, so some writes go unchecked"
        yield warning("ConditionAdded", problem, "remove them, and name any user to exempt in controllerUsers")
