"""The CEL match conditions by which the API server tells the requests that a tree depends on from the rest.

The Helm chart has to reproduce every expression that depends on a flag, so those are kept few.
cli/install/core/admission.py lists them.
"""

import json
import re
from collections.abc import Iterable, Sequence

from shared.api import keys, unpropagated
from shared.api.feature_list import SECTIONS
from shared.api.names import is_dns_label, is_label_value, is_qualified_name
from shared.api.resource import CLUSTER_POLICIES
from shared.forest.copies.bindings import NOT_ALLOWED
from shared.forest.copies.generated_fields import ANNOTATION_PREFIXES
from shared.forest.scope import Patterns, Scope

_SIDES = ("object", "oldObject")
NAMESPACE_CONTROLLER = "system:serviceaccount:kube-system:namespace-controller"
# A mutating webhook is called before a generated name has been chosen.
_NEW_NAME = "has(object.metadata.name) ? object.metadata.name : ''"
NAME = f"(request.operation == 'DELETE' ? oldObject.metadata.name : {_NEW_NAME})"
_STRUCTURAL = f"(k.contains('{keys.TREE_SUFFIX}') || k in ['{keys.INCLUDED}', '{keys.HAS_CHILDREN}'])"
_PLACING = [keys.SUBNAMESPACE_OF, keys.EXTERNAL_MANAGER, keys.INHERITED_METADATA, keys.HAS_RULES, keys.ANCESTRY]
_PLACING += [keys.PARENT, keys.PENDING_PARENT, keys.LIFETIME, keys.SET_ASIDE]
_ESCAPE = re.compile(r"\\Q(.*?)(?:\\E|\Z)|\\.", re.DOTALL)

# Without --use-service-account-credentials, the namespace controller and the garbage collector have the same user name.
# Only the namespace controller deletes whole collections, and those requests have no name.
_NOT_TEARDOWN = (
    f"request.operation != 'DELETE' || !(request.userInfo.username == '{NAMESPACE_CONTROLLER}' "
    "|| (request.userInfo.username == 'system:kube-controller-manager' && (!has(request.name) || request.name == '')) "
    "|| (request.resource.resource == 'namespaces' && request.resource.group == '' "
    "&& has(oldObject.metadata.deletionTimestamp)))"
)
NOT_TEARDOWN = {"not-teardown": _NOT_TEARDOWN}
COLLECTORS = ("system:serviceaccount:kube-system:generic-garbage-collector", "system:kube-controller-manager")
CHANGES_SPEC = (
    "request.operation == 'CREATE' || !has(object.spec) || !has(oldObject.spec) || object.spec != oldObject.spec"
)
_HAD_RULES = (
    "has(oldObject.spec) && (has(oldObject.spec.propagation) || has(oldObject.spec.inherit) "
    "|| has(oldObject.spec.inheritable) || (has(oldObject.spec.defaults) "
    "&& (has(oldObject.spec.defaults.propagation) || has(oldObject.spec.defaults.inherit))))"
)
_SECTIONS = (f"oldObject.spec.{section.key}" for section in SECTIONS)
_LOCKS = "".join(f" || (has({each}) && has({each}.locked) && {each}.locked)" for each in _SECTIONS)
_HAD_LIMITS = f"has(oldObject.spec) && (has(oldObject.spec.limits) || has(oldObject.spec.lifecycle){_LOCKS})"
# Deleting a policy can reroute objects or lift a limit. Adding an owner lets the garbage collector delete it.
CHANGES_POLICY = (
    f"request.operation == 'DELETE' ? (({_HAD_RULES}) || ({_HAD_LIMITS})) "
    f": ({CHANGES_SPEC} || (has(object.metadata.ownerReferences) && "
    "(!has(oldObject.metadata.ownerReferences) "
    "|| object.metadata.ownerReferences != oldObject.metadata.ownerReferences)))"
)
_REMITS = (f"{side}.metadata.?annotations[?'{keys.RULED_KINDS}']" for side in _SIDES)
CHANGES_PROPAGATION = f"has(object.spec) && has(object.spec.propagation) && ({CHANGES_SPEC} || {' != '.join(_REMITS)})"


def _literal(value: str | list[str]) -> str:
    # JSON's string escapes are a subset of CEL's, as long as surrogate pairs are avoided.
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def listed(texts: Iterable[str]) -> str:
    return _literal(sorted(texts))


def _any(tests: Iterable[str]) -> str:
    return "(" + (" || ".join(tests) or "false") + ")"


def anchored(pattern: str) -> str:
    """Rewrite an RE2 pattern so that it matches whole strings in Go."""

    def respell(escape: re.Match[str]) -> str:
        # An open \Q would swallow the closing bracket. Go has no \C, for any byte, but names and keys are ASCII.
        if escape[1] is not None:
            return rf"\Q{escape[1]}\E"
        return "(?s:.)" if escape[0] == r"\C" else escape[0]

    return f"^(?:{_ESCAPE.sub(respell, pattern)})$"


def matches(text: str, patterns: Patterns) -> str:
    return _any(f"{text}.matches({_literal(anchored(pattern))})" for pattern in patterns.texts)


def _is_managed_key(patterns: Patterns, never: str) -> str:
    hnc_key = _literal(f"^[^/]*{re.escape(keys.GROUP)}/")
    return f"({matches('k', patterns)} && k != '{never}' && !k.matches({hnc_key}))"


def _map(side: str, field: str) -> str:
    return f"(has({side}.metadata.{field}) ? {side}.metadata.{field} : {{}})"


LABELS = _map("object", "labels")


def _has_key(side: str, field: str, test: str) -> str:
    return f"{_map(side, field)}.exists(k, {test})"


def has(side: str, field: str, key: str, *values: str) -> str:
    """Test for a key, with one of `values` if any are given."""
    present = f"{_literal(key)} in {_map(side, field)}"
    accepted = f" && {side}.metadata.{field}[{_literal(key)}] in {_literal(list(values))}" if values else ""
    return f"({present}{accepted})"


def _changes(field: str) -> str:
    return f"{_map('object', field)} != {_map('oldObject', field)}"


def _sets_key(field: str, test: str) -> str:
    new, old = _map("object", field), _map("oldObject", field)
    return f"{new}.exists(k, (!(k in {old}) || {old}[k] != {new}[k]) && {test})"


def _drops_key(field: str, test: str) -> str:
    return _has_key("oldObject", field, f"!(k in {_map('object', field)}) && {test}")


def _changes_key(field: str, test: str) -> str:
    return _any([_sets_key(field, test), _drops_key(field, test)])


def _by_operation(create: str, update: str, delete: str) -> str:
    return f"(request.operation == 'CREATE' ? {create} : request.operation == 'UPDATE' ? {update} : {delete})"


def not_from(users: Iterable[str]) -> str:
    return f"!(request.userInfo.username in {listed(users)})"


def excluded_names(scope: Scope) -> list[str]:
    """Leave out invalid namespace names, since the API server would reject a selector that contains one."""
    return sorted(filter(is_dns_label, scope.excluded_namespaces))


def namespace_is_managed(scope: Scope) -> str:
    return f"({_not_excluded(scope)} && {name_is_included(scope)})"


def is_named(name: str) -> str:
    return f"{NAME} == '{name}'"


def new_root_matters(scope: Scope) -> str:
    """Leave out what mending an outage can take: the installation's namespaces, and one that an operator insists on."""
    placed = [has("object", "annotations", key) for key in (keys.PARENT, keys.SUBNAMESPACE_OF)]
    policies = f"authorizer.group('{keys.POLICY_GROUP}').resource('{CLUSTER_POLICIES.plural}')"
    insists = f"({has('object', 'annotations', keys.STANDALONE, 'true')} && {policies}.check('update').allowed())"
    return f"!{_any([*placed, is_named(scope.node_agents), insists])}"


def name_is_included(scope: Scope) -> str:
    return matches(NAME, scope.included_namespaces) if scope.included_namespaces else "true"


def _not_excluded(scope: Scope) -> str:
    return f"!({NAME} in {listed(excluded_names(scope))})"


def lacks_metadata(scope: Scope) -> str:
    """True for a new namespace, and for an update that leaves out a key which may be Hedgerow's."""
    ours = f"k.contains('{keys.GROUP}/') || {has('oldObject', 'annotations', keys.INHERITED_METADATA)}"
    fields = (("labels", scope.managed_labels), ("annotations", scope.managed_annotations))
    drops = (_drops_key(field, f"({ours} || {matches('k', managed)})") for field, managed in fields)
    return _any(["request.operation == 'CREATE'", f"!{has('object', 'labels', keys.INCLUDED)}", *drops])


def namespace_request_matters() -> str:
    """Skip updates that no check looks at, such as the removal of a namespace's finalizers."""
    return _any(["request.operation != 'UPDATE'", _changes("labels"), _changes("annotations")])


def namespace_request_touches_tree(scope: Scope) -> str:
    """True if a request changes hierarchy or managed metadata, relabels a tree's member, or deletes a part of one.

    Deleting a protected namespace counts too.
    """
    # The controller never removes a tree label from an unmanaged namespace, so none may be added during an outage.
    forges = _by_operation(_has_key("object", "labels", _STRUCTURAL), _sets_key("labels", _STRUCTURAL), "false")
    included = name_is_included(scope)
    return f"({_not_excluded(scope)} && ({included} ? {_touches_managed_namespace(scope)} : {forges}))"


def _touches_managed_namespace(scope: Scope) -> str:
    own_label = f"object.metadata.name + '{keys.TREE_SUFFIX}'"
    label = _any([_STRUCTURAL, _is_managed_key(scope.managed_labels, keys.NAMESPACE_NAME)])
    annotation = _any(
        [
            f"k in {_literal(_PLACING)}",
            _is_managed_key(scope.managed_annotations, keys.LAST_APPLIED),
        ]
    )
    # Every root has these two labels, so an unrelated namespace may be created with them.
    ordinary = _any(
        [
            f"(k == {own_label} && object.metadata.labels[k] == '0')",
            f"(k == '{keys.INCLUDED}' && object.metadata.labels[k] == 'true')",
        ]
    )
    is_parent = has("oldObject", "labels", keys.HAS_CHILDREN)
    is_subnamespace = has("oldObject", "annotations", keys.SUBNAMESPACE_OF)
    is_child = _has_key("oldObject", "labels", f"k.endsWith('{keys.TREE_SUFFIX}') && k != {own_label}")
    is_recorded = has("oldObject", "annotations", keys.ANCESTRY)  # An orphan has no other sign of its tree.
    relabels_member = f"({_changes('labels')} && {_any([is_parent, is_subnamespace, is_child, is_recorded])})"
    annotates_heir = f"({_changes('annotations')} && {has('oldObject', 'annotations', keys.INHERITED_METADATA)})"
    # Outside any tree it may lose them too, and is then like one that was created during the outage.
    relabels = [
        _sets_key("labels", label),
        _drops_key("labels", f"{label} && !(k in [{own_label}, '{keys.INCLUDED}'])"),
    ]
    return _by_operation(
        _any([_has_key("object", "labels", f"{label} && !{ordinary}"), _has_key("object", "annotations", annotation)]),
        _any([relabels_member, annotates_heir, *relabels, _changes_key("annotations", annotation)]),
        _any([is_parent, is_subnamespace, _has_key("oldObject", "annotations", f"k.lowerAscii() == '{keys.PROTECT}'")]),
    )


def source_request_matters() -> str:
    """Only a source's name and metadata decide where it goes, so an edit of its content needs no review."""
    finalizers = [f"(has({side}.metadata.finalizers) ? {side}.metadata.finalizers : [])" for side in _SIDES]
    return _any(["request.operation == 'CREATE'", _changes("labels"), _changes("annotations"), " != ".join(finalizers)])


def changes_metadata() -> str:
    return _any([_changes("labels"), _changes("annotations")])


def _changes_more_than_status() -> str:
    # Kubernetes' own controllers write some annotations and finalizers along with the status.
    generated = _any(
        f"({_is_kind(kind)} && {listed(prefixes)}.exists(p, k.startsWith(p)))"
        for kind, prefixes in ANNOTATION_PREFIXES.items()
    )
    gains_finalizer = (
        "(has(object.metadata.finalizers) && object.metadata.finalizers.exists(f, "
        "!has(oldObject.metadata.finalizers) || !(f in oldObject.metadata.finalizers)) "
        "&& !request.userInfo.username.matches('^system:(serviceaccount:kube-system:|[a-z]+-controller-manager$)'))"
    )
    return _any(
        [
            "request.subResource != 'status'",
            _changes("labels"),
            _changes_key("annotations", f"!{generated}"),
            gains_finalizer,
        ]
    )


def kept_request_matters() -> str:
    return f"!has(request.subResource) || request.subResource == '' || {_changes_more_than_status()}"


def subresource_request_matters() -> str:
    """True if a subresource is a way to change a copy, or Hedgerow's keys. A real status write never needs Hedgerow."""
    on_copy = _changes_more_than_status()
    on_source = _any(_changes_key(field, f"k.contains('{keys.GROUP}/')") for field in ("labels", "annotations"))
    is_copy = has("oldObject", "labels", keys.INHERITED_FROM)
    return (
        f"has(request.subResource) && !(request.subResource in ['', 'scale']) && ({is_copy} ? {on_copy} : {on_source})"
    )


def binding_request_matters() -> str:
    """True for a new or changed binding that names a Role, or a ServiceAccount without its namespace."""
    new, old = (f"(has({side}.subjects) ? {side}.subjects : [])" for side in _SIDES)
    bare = f"{new}.exists(s, s.kind == 'ServiceAccount' && !('namespace' in s))"
    changes = _any(["request.operation == 'CREATE'", f"{new} != {old}", changes_metadata()])
    return f"(object.roleRef.kind == 'Role' || {bare}) && {changes}"


def claims_bind_right() -> str:
    """True if a request sets the annotation that says its author may bind the Role. That must fail closed."""
    test = f"k == '{keys.BIND_CHECK}' && object.metadata.annotations[k] != '{NOT_ALLOWED}'"
    return _by_operation(_has_key("object", "annotations", test), _sets_key("annotations", test), "false")


def _is_kind(name: str) -> str:
    resource, _, group = name.partition(".")
    return f"request.resource.resource == '{resource}' && request.resource.group == '{group}'"


def _has_mark(marks: Sequence[unpropagated.Mark]) -> str:
    """Any annotation of Hedgerow's may be an opt-in, so a source with one is taken to propagate."""

    def test(mark: unpropagated.Mark) -> str:
        return f"object.metadata.?{mark.field}[?'{mark.key}'].orValue('false') != 'false'"

    is_steered = _has_key("object", "annotations", f"k.contains('{keys.GROUP}/') && k != '{keys.BIND_CHECK}'")
    others = _any(test(mark) for mark in marks if not mark.is_credential)
    return _any([*(test(mark) for mark in marks if mark.is_credential), f"({others} && !{is_steered})"])


def source_never_propagates(scope: Scope) -> str:
    kinds = "[request.resource.resource, request.resource.resource + '.' + request.resource.group]"
    spellings = f"(request.resource.group == '' ? [request.resource.resource] : {kinds})"
    harmless = _literal(list(unpropagated.HARMLESS_FINALIZERS))
    return _any(
        [
            *(f"({_is_kind(kind)} && object.metadata.name in {listed(ns)})" for kind, ns in unpropagated.NAMES.items()),
            *(f"({_is_kind(kind)} && {_has_mark(marks)})" for kind, marks in unpropagated.MARKS.items()),
            f"({_is_kind('secrets')} && has(object.type) && object.type in {listed(unpropagated.SECRET_TYPES)})",
            f"(has(object.metadata.finalizers) && object.metadata.finalizers.exists(f, !(f in {harmless})) "
            f"&& !{has('object', 'annotations', keys.KEEP_PROPAGATING, 'true')})",
            # A terminating source gets no new copies, and its finalizers must be removable during an outage.
            "has(object.metadata.deletionTimestamp)",
            has("object", "annotations", keys.OPENSHIFT_DESCRIPTION),
            has("object", "annotations", keys.NONE, "1", "t", "T", "true", "True", "TRUE"),
            has_nopropagation_label(scope),
            f"{spellings}.map(r, r + '/' + object.metadata.name).exists(k, {matches('k', scope.nopropagation_names)})",
        ]
    )


def has_nopropagation_label(scope: Scope) -> str:
    return _any(
        has("object", "labels", key, value)
        for key, value in sorted(scope.nopropagation_labels, key="=".join)
        if is_qualified_name(key) and is_label_value(value)
    )
