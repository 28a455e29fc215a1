"""The CEL tests by which the API server sorts requests into those that a tree depends on, and the rest."""

import json
from collections.abc import Iterable

from shared.api import keys, unpropagated
from shared.forest.rules import Patterns, Rules

_SIDES = ("object", "oldObject")
_NAMESPACE_CONTROLLER = "system:serviceaccount:kube-system:namespace-controller"

NOT_TEARDOWN = f"request.userInfo.username != '{_NAMESPACE_CONTROLLER}' || request.operation != 'DELETE'"


def _literal(value: str | list[str]) -> str:
    # JSON's string escapes are a subset of CEL's, as long as surrogate pairs are avoided.
    return json.dumps(value, ensure_ascii=False)


def _any(tests: Iterable[str]) -> str:
    return "(" + (" || ".join(tests) or "false") + ")"


def _matches(text: str, patterns: Patterns) -> list[str]:
    return [f"{text}.matches({_literal(f'^(?:{pattern})$')})" for pattern in patterns.texts]


def _map(side: str, field: str) -> str:
    return f"(has({side}.metadata.{field}) ? {side}.metadata.{field} : {{}})"


def _has_key(side: str, field: str, test: str) -> str:
    return f"{_map(side, field)}.exists(k, {test})"


def _changes(field: str) -> str:
    return f"{_map('object', field)} != {_map('oldObject', field)}"


def _changes_key(field: str, test: str) -> str:
    new, old = _map("object", field), _map("oldObject", field)
    return _any(
        [
            f"{new}.exists(k, (!(k in {old}) || {old}[k] != {new}[k]) && {test})",
            f"{old}.exists(k, !(k in {new}) && {test})",
        ]
    )


def _by_operation(create: str, update: str, delete: str) -> str:
    return f"(request.operation == 'CREATE' ? {create} : request.operation == 'UPDATE' ? {update} : {delete})"


def not_from(users: Iterable[str]) -> str:
    return f"!(request.userInfo.username in {_literal(sorted(users))})"


def namespace_is_managed(rules: Rules) -> str:
    # A mutating webhook is called before a generated name has been chosen.
    new_name = "has(object.metadata.name) ? object.metadata.name : ''"
    name = f"(request.operation == 'DELETE' ? oldObject.metadata.name : {new_name})"
    test = f"!({name} in {_literal(sorted(rules.excluded_namespaces))})"
    return f"({test} && {_any(_matches(name, rules.included_namespaces))})" if rules.included_namespaces else test


def namespace_request_matters() -> str:
    """Leave out updates that no rule looks at, such as those that empty a namespace of its finalizers."""
    return _any(["request.operation != 'UPDATE'", _changes("labels"), _changes("annotations")])


def namespace_request_touches_tree(rules: Rules) -> str:
    """True if a request changes hierarchy or managed metadata, relabels a tree's member, or deletes a part of one."""
    own_label = f"object.metadata.name + '{keys.TREE_SUFFIX}'"
    label = _any(
        [
            f"k.contains('{keys.TREE_SUFFIX}')",
            f"k in {_literal([keys.INCLUDED, keys.HAS_CHILDREN])}",
            *_matches("k", rules.managed_labels),
        ]
    )
    annotation = _any(
        [f"k in {_literal([keys.SUBNAMESPACE_OF, keys.EXTERNAL_MANAGER])}", *_matches("k", rules.managed_annotations)]
    )
    # These two are what every root carries, so an unrelated namespace may be created with them.
    ordinary = _any(
        [
            f"(k == {own_label} && object.metadata.labels[k] == '0')",
            f"(k == '{keys.INCLUDED}' && object.metadata.labels[k] == 'true')",
        ]
    )
    is_parent = _has_key("oldObject", "labels", f"k == '{keys.HAS_CHILDREN}'")
    is_subnamespace = _has_key("oldObject", "annotations", f"k == '{keys.SUBNAMESPACE_OF}'")
    is_child = _has_key("oldObject", "labels", f"k.endsWith('{keys.TREE_SUFFIX}') && k != {own_label}")
    relabels_member = f"({_changes('labels')} && {_any([is_parent, is_subnamespace, is_child])})"
    return _by_operation(
        _any([_has_key("object", "labels", f"{label} && !{ordinary}"), _has_key("object", "annotations", annotation)]),
        _any([relabels_member, _changes_key("labels", label), _changes_key("annotations", annotation)]),
        _any([is_parent, is_subnamespace]),
    )


def source_request_matters() -> str:
    """Only a source's name and metadata decide where it goes, so an edit of its content needs no review."""
    finalizers = [f"(has({side}.metadata.finalizers) ? {side}.metadata.finalizers : [])" for side in _SIDES]
    return _any(["request.operation == 'CREATE'", _changes("labels"), _changes("annotations"), " != ".join(finalizers)])


def source_never_propagates(rules: Rules) -> str:
    core = "request.resource.group == '' && request.resource.resource"
    harmless = _literal(list(unpropagated.HARMLESS_FINALIZERS))
    return _any(
        [
            f"({core} == 'configmaps' && object.metadata.name in {_literal(list(unpropagated.CONFIG_MAP_NAMES))})",
            f"({core} == 'secrets' && has(object.type) && object.type in {_literal(list(unpropagated.SECRET_TYPES))})",
            f"(has(object.metadata.finalizers) && object.metadata.finalizers.exists(f, !(f in {harmless})))",
            _has_key(
                "object",
                "annotations",
                f"k == '{keys.OPENSHIFT_DESCRIPTION}' || "
                f"(k == '{keys.NONE}' && object.metadata.annotations[k] == 'true')",
            ),
            *(
                _has_key("object", "labels", f"k == {_literal(key)} && object.metadata.labels[k] == {_literal(value)}")
                for key, value in sorted(rules.nopropagation_labels)
            ),
        ]
    )
