"""A profile's spec, checked and compiled. A variable is refused wherever its value could gain somebody a right."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import orjson

from shared.api import keys
from shared.api.features.profiles import MOST_NESTING, MOST_SPEC_BYTES, Entry, Match, Mode, OnConflict, ProfileSpec
from shared.api.names import is_label_value, is_qualified_name, quote
from shared.api.policies import Fault, parse
from shared.api.resource import (
    ANCHORS,
    HIERARCHIES,
    NAMESPACE_POLICIES,
    QUOTAS,
    RBAC_GROUP,
    ROLE_BINDINGS,
    ROLES,
    Json,
)
from shared.forest.copies import selectors
from shared.forest.copies.selectors import Requirement
from shared.forest.features.profiles.variables import MOST_USES, Variable, variables_in
from shared.forest.kept import STEERING
from shared.forest.metadata import pod_security
from shared.forest.ownership import ANY_NAME, asks_to_propagate, kind_key
from shared.forest.policy.left_behind import RESTRICTING
from shared.forest.scope import Patterns

Path = tuple[str | int, ...]

_OWN_GROUPS = (keys.GROUP, keys.POLICY_GROUP)
_SUBTREE_LIMITS = frozenset(map(kind_key, (QUOTAS, NAMESPACE_POLICIES)))
_LIMITS = _SUBTREE_LIMITS.union(map(kind_key, RESTRICTING))
MOST_FAULTS = 20
_READS_CHILDREN = f"may not read the label {keys.HAS_CHILDREN}, which a tenant changes by adding or deleting a child"


class Template(NamedTuple):
    field: str  # Its place in the spec.
    mode: Mode
    replaces: bool
    group: str
    version: str
    kind: str
    name: str  # Before its variables are replaced.
    body: Json
    variables: frozenset[Variable]

    @property
    def kind_key(self) -> str:
        return f"{self.kind}.{self.group}" if self.group else self.kind

    @property
    def fixed_name(self) -> str:
        return ANY_NAME if "${" in self.name else self.name

    @property
    def is_limit(self) -> bool:
        enforced = keys.ENFORCE in (self.body["metadata"].get("annotations") or ())
        return self.mode is not Mode.MERGE and (self.kind_key in _LIMITS or (enforced and self.group != RBAC_GROUP))

    @property
    def limits_subtree(self) -> bool:
        return self.is_limit and (self.kind_key in _SUBTREE_LIMITS or asks_to_propagate(self.body["metadata"]))

    @property
    def is_binding(self) -> bool:
        return self.kind_key == kind_key(ROLE_BINDINGS)

    def __str__(self) -> str:
        return f"{self.kind} {quote(self.name)}"


@dataclass(frozen=True, eq=False)
class Recipe:
    match: Match | None
    pattern: Patterns
    requirements: Sequence[Requirement]
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    templates: Sequence[Template]
    variables: frozenset[Variable]
    limit_inputs: frozenset[Variable]  # The labels and annotations on which its limits depend.
    access_inputs: frozenset[Variable]  # Those on which its RoleBindings do.
    kept_kinds: frozenset[str]
    merge_targets: frozenset[tuple[str, str]]  # Each kind with a name, or with ANY_NAME.


# A status update or a live read brings the same spec again.
_compiled: WeakValueDictionary[bytes, Recipe] = WeakValueDictionary()


def compile_spec(spec: object) -> tuple[Recipe | None, tuple[Fault, ...]]:
    try:
        text = orjson.dumps(spec, option=orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError:
        return None, (Fault("spec", f"is nested more than {MOST_NESTING} levels deep, or is not JSON"),)
    if len(text) > MOST_SPEC_BYTES:
        return None, (Fault("spec", f"is larger than {MOST_SPEC_BYTES >> 10} KiB: split the profile"),)
    if recipe := _compiled.get(key := hashlib.blake2b(text, digest_size=16).digest()):
        return recipe, ()
    parsed, faults = parse(ProfileSpec, spec, "spec")
    if not parsed:
        return None, tuple(
            Fault(field, why.replace("Extra inputs are not permitted", "is not known")) for field, why in faults
        )
    compiler = _Compiler()
    recipe = compiler.recipe(parsed)
    if compiler.faults:
        return None, tuple(dict.fromkeys(compiler.faults))[:MOST_FAULTS]
    return _compiled.setdefault(key, recipe), ()


def spell(field: str, path: Path) -> str:
    steps = (f".{step}" if isinstance(step, str) and step.isalnum() else f"[{str(step)[:320]}]" for step in path)
    return field + "".join(steps)


def key_problem(field: str, key: str, value: str | None) -> str:
    """Say what is wrong with a label or an annotation. The value is None while it has variables."""
    if not is_qualified_name(key):
        return f"{quote(key)} is not a valid key"
    if not keys.is_inheritable(key) or key.startswith(f"{keys.POLICY_GROUP}/"):
        return f"{quote(key)} is a key that only Hedgerow or Kubernetes sets"
    if field == "labels" and value is not None and not is_label_value(value):
        return f"{quote(value, 80)} is not a valid value for label {quote(key)}"
    return ""


def parts_of(value: Any) -> Iterable[tuple[str | int, Any]]:
    return value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()


def _texts(value: Any, path: Path = ()) -> Iterator[tuple[Path, str, bool]]:
    """Give each string and key with its path, and whether it is a key."""
    if len(path) > MOST_NESTING:
        raise RecursionError
    if isinstance(value, str):
        yield path, value, False
    for step, each in parts_of(value):
        if isinstance(step, str):
            yield (*path, step), step, True
        yield from _texts(each, (*path, step))


class _Compiler:
    def __init__(self) -> None:
        self.faults: list[Fault] = []

    def recipe(self, spec: ProfileSpec) -> Recipe:
        pattern, requirements = self._match(spec.match)
        own = {*self._namespace_keys("labels", spec.labels), *self._namespace_keys("annotations", spec.annotations)}
        entries = ((f"spec.objects[{place}]", entry) for place, entry in enumerate(spec.objects))
        templates = [each for field, entry in entries if (each := self._template(field, entry, spec.match))]
        seen: dict[tuple[str, str], Template] = {}
        for each in templates:
            if (first := seen.setdefault((each.kind_key, each.name), each)) is not each:
                self._refuse(each.field, f"{each} is also in {first.field}")

        def inputs(chosen: Iterator[Template]) -> frozenset[Variable]:
            return frozenset(variable for each in chosen for variable in each.variables if variable.is_metadata)

        return Recipe(
            spec.match,
            pattern,
            requirements,
            spec.labels,
            spec.annotations,
            templates,
            frozenset(own).union(*(each.variables for each in templates)),
            inputs(each for each in templates if each.is_limit),
            inputs(each for each in templates if each.is_binding),
            frozenset(each.kind_key for each in templates if each.mode is Mode.SYNC),
            frozenset((each.kind_key, each.fixed_name) for each in templates if each.mode is Mode.MERGE),
        )

    def _refuse(self, field: str, problem: str) -> None:
        self.faults.append(Fault(field, problem))

    def _variables(self, field: str, text: str) -> list[Variable]:
        try:
            variables = list(variables_in(text))
        except ValueError as error:
            self._refuse(field, str(error))
            return []
        if ("labels", keys.HAS_CHILDREN) in variables:
            self._refuse(field, _READS_CHILDREN)
        return variables

    def _match(self, match: Match | None) -> tuple[Patterns, Sequence[Requirement]]:
        pattern, requirements = Patterns(), selectors.Selection().requirements
        try:
            pattern = Patterns([match.name_pattern.strip()] if match and match.name_pattern else ())
        except ValueError as error:
            self._refuse("spec.match.namePattern", str(error))
        if match and match.selector is not None:
            try:
                if not (requirements := selectors.parse({keys.SELECT: match.selector}).requirements):
                    self._refuse("spec.match.selector", "is blank: leave it out")
                elif any(each.key == keys.HAS_CHILDREN for each in requirements):
                    self._refuse("spec.match.selector", _READS_CHILDREN)
            except selectors.SelectorError as error:
                self._refuse("spec.match.selector", error.problem)
        return pattern, requirements

    def _namespace_keys(self, field: str, pairs: Mapping[str, str]) -> Iterator[Variable]:
        for key, value in pairs.items():
            place = spell(f"spec.{field}", (key,))
            in_key, in_value = self._variables(place, key), self._variables(place, value)
            yield from (*in_key, *in_value)
            if any(each.is_metadata for each in in_key):
                self._refuse(place, "a key of the Namespace may not come from a label or an annotation")
            elif not in_key and (problem := key_problem(field, key, None if in_value else value)):
                self._refuse(place, problem)
            elif len(in_value) > 3 or len(value) > 4096:
                self._refuse(place, "may have at most 4,096 characters and three variables")
            elif field == "labels" and key in pod_security.KEYS:
                if pod_security.rank(key, value) < 0:
                    self._refuse(place, f"{quote(value, 80)} is not a Pod Security level or version, written out")
                elif key.removesuffix("-version") not in pairs:
                    self._refuse(place, "a Pod Security version needs its level in the same profile")

    def _template(self, field: str, entry: Entry, match: Match | None) -> Template | None:
        body, place, before = entry.object, f"{field}.object", len(self.faults)
        metadata = given if isinstance(given := body.get("metadata"), dict) else {}
        named = {"apiVersion": body.get("apiVersion"), "kind": body.get("kind"), "metadata.name": metadata.get("name")}
        for key, value in named.items():
            if not (isinstance(value, str) and value):
                self._refuse(f"{place}.{key}", "is required, and must be a string")
        if len(self.faults) > before:
            return None
        self._metadata(f"{place}.metadata", metadata)
        if len(self.faults) > before:
            return None
        group, _, version = body["apiVersion"].rpartition("/")
        body = {key: value for key, value in body.items() if key != "status"}
        body["metadata"] = {key: metadata[key] for key in ("labels", "annotations") if metadata.get(key)}
        replaces = entry.on_conflict is OnConflict.REPLACE
        template = Template(
            field, entry.mode, replaces, group, version, body["kind"], metadata["name"], body, frozenset()
        )
        try:
            used = list(self._uses(template))
        except RecursionError:
            self._refuse(place, f"is nested more than {MOST_NESTING} levels deep")
            return None
        if len(used) > MOST_USES:
            self._refuse(place, f"uses variables more than {MOST_USES} times")
        if problem := _mode_problem(template, match):
            self._refuse(field, problem)
        return template._replace(variables=frozenset(used))

    def _metadata(self, place: str, metadata: Json) -> None:
        for key, value in metadata.items():
            is_idle = value is None or (key, value) == ("namespace", "${namespace}")
            if key not in ("name", "labels", "annotations") and not is_idle:
                self._refuse(spell(place, (key,)), "cannot be set: give only a name, labels and annotations")
        for field in ("labels", "annotations"):
            pairs = metadata.get(field) or {}
            if not isinstance(pairs, dict) or not all(isinstance(value, str) for value in pairs.values()):
                self._refuse(f"{place}.{field}", "must be a map of strings")
                return
            for key, value in pairs.items():
                is_exempt = "${" in key or (field == "annotations" and key in STEERING)
                if not is_exempt and (problem := key_problem(field, key, None if "${" in value else value)):
                    self._refuse(spell(place, (field, key)), problem)
        fixed = {key: value for key, value in (metadata.get("annotations") or {}).items() if "${" not in value}
        try:
            selectors.parse(fixed)
        except selectors.SelectorError as error:
            self._refuse(f"{place}.annotations", str(error))
        if "${" not in (name := metadata["name"]) and not is_name(name):
            self._refuse(f"{place}.name", f"{quote(name, 80)} cannot be the name of an object")

    def _uses(self, template: Template) -> Iterator[Variable]:
        texts = [(("metadata", "name"), template.name, False), *_texts(template.body)]
        for path, text, is_key in texts:
            place = spell(f"{template.field}.object", path)
            for variable in self._variables(place, text) if "${" in text else ():
                if why := _misuse(template, path, variable, is_key=is_key):
                    self._refuse(place, f"{variable} cannot be used here, since {why}")
                yield variable


def is_name(text: str) -> bool:
    return text not in ("", ".", "..") and len(text) <= 253 and not any(each in text for each in "/%")


def _misuse(template: Template, path: Path, variable: Variable, *, is_key: bool) -> str:
    if path[0] in ("apiVersion", "kind"):
        return "a profile's kinds must be known when it is written"
    if is_key and len(path) == 1:
        return "it would choose a field of the object"
    if path[0] == "roleRef" and template.is_binding and (is_key or path[1:] != ("name",)):
        return "only the name of a role may vary"
    if not variable.is_metadata:
        return ""
    if path == ("metadata", "name"):
        return "whoever sets that key could choose which object is displaced"
    if (path[0], template.kind_key) in (("roleRef", kind_key(ROLE_BINDINGS)), ("rules", kind_key(ROLES))):
        return "whoever sets that key could choose the rights that are granted"
    if template.group in _OWN_GROUPS and template.kind_key != kind_key(QUOTAS):
        return f"whoever sets that key could write a {template.kind} that nobody checks"
    return "whoever sets that key could choose where it propagates" if path[-1] in STEERING else ""


def _mode_problem(template: Template, match: Match | None) -> str:
    if template.kind_key == kind_key(HIERARCHIES):
        return "a HierarchyConfiguration says where a namespace is, which decides its profiles; leave it out"
    if template.mode is Mode.CREATE_ONCE and template.replaces:
        return "CreateOnce never replaces an object: leave out onConflict"
    if template.mode is Mode.MERGE and (template.group in _OWN_GROUPS or asks_to_propagate(template.body["metadata"])):
        return "Merge cannot change Hedgerow's own kinds, or where an object propagates: use Sync or CreateOnce"
    if template.kind_key != kind_key(ANCHORS):
        return ""
    if template.mode is not Mode.CREATE_ONCE:
        return "an anchor needs mode CreateOnce, so that no change to a profile can delete a namespace"
    return (
        "an anchor needs match.depth, or each new subnamespace could get one too"
        if match and match.depth is None
        else ""
    )
