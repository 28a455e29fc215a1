"""The objects, access and metadata that a namespace has from its ancestors.

They are read from the namespace itself, so a tenant sees them without any access to the ancestors.
"""

from collections.abc import Iterator

from cli.plugin.dry_run.visibility import ask_settings
from cli.plugin.explain.subject import Part, Subject
from cli.plugin.hierarchy.copy_failures import failing_copies
from cli.plugin.render.grouping import grouped, section, some
from cli.plugin.runtime.session import for_each, if_allowed
from shared.api import keys
from shared.api.names import quote
from shared.api.resource import CONFIGS, ROLE_BINDINGS, Json
from shared.forest.copies.bindings import Grant, Holder
from shared.forest.copies.kinds import resolve
from shared.forest.feature_list import kept_by
from shared.forest.metadata.inheritance import recorded
from shared.forest.metadata.origins import managed_origins
from shared.forest.records import Config
from shared.kube.client import Query
from shared.kube.discovery import Discovery

_NONE = ["None"]
_SHOWN_ERRORS = 5


async def objects(subject: Subject) -> Part:
    client = subject.client
    config, knows_kinds = await if_allowed(client.find(CONFIGS, keys.CONFIG_NAME))
    if not knows_kinds and (told := await ask_settings(client, [subject.name])):
        config, knows_kinds = {"metadata": {"name": keys.CONFIG_NAME}, "spec": {"resources": told.modes}}, True
    listed = resolve(Config.read(config).entries if config else (), await Discovery(client).read(), {})
    kinds = sorted((each.resource for each in listed.kinds.values()), key=lambda each: each.kind)
    query = Query(subject.name, keys.INHERITED_FROM, metadata_only=True)
    lists = await for_each(lambda kind: if_allowed(client.find_all(kind, query)), kinds)
    copies = [
        {"kind": kind.kind, "group": kind.group, "name": item["metadata"]["name"], "from": _origin(item)}
        for kind, (items, _) in zip(kinds, lists, strict=True)
        for item in items or ()
    ]
    unseen = [kind.name for kind, (_, allowed) in zip(kinds, lists, strict=True) if not allowed]
    unseen += [] if knows_kinds else ["any kinds besides Roles and RoleBindings"]
    lines = [*object_lines(copies, subject.lineage), *([f"Not seen: {', '.join(unseen)}"] if unseen else [])]
    if failing := (await failing_copies(client, [subject.name])).get(subject.name, []):
        names = some(sorted(f"{each['kind']}/{each['name']}" for each in failing))
        causes = grouped((each["message"], f"{each['kind']}/{each['name']}") for each in failing)
        errors = [f"  {some(sorted(alike))}: {message}" for message, alike in causes.items()]
        heading = f"Failing: {names}; see the Events in `kubectl hns describe {subject.name}`"
        lines[:0] = [heading, *errors[:_SHOWN_ERRORS]]
    fields = {"objects": copies, "unseen": unseen, "failingCopies": failing}
    return Part(section("Inherited objects", lines or _NONE), fields)


def _origin(item: Json) -> str:
    return str((item["metadata"].get("labels") or {}).get(keys.INHERITED_FROM, ""))


def object_lines(copies: list[Json], lineage: list[str]) -> Iterator[str]:
    """Give a line for each ancestor and kind, from the root down."""
    heights = {name: height for height, name in enumerate(lineage)}
    ordered = sorted(copies, key=lambda each: -heights.get(each["from"], len(lineage)))
    for (origin, kind), names in grouped(((each["from"], each["kind"]), each["name"]) for each in ordered).items():
        yield f"{kind} {some(names)}, from {quote(origin)}"


def _grantor(binding: Json) -> str:
    """Name the ancestor that a RoleBinding is copied from, or the cluster-wide object that keeps it, as KIND/NAME."""
    keeper = kept_by(ROLE_BINDINGS, binding["metadata"])
    return f"{keeper.kind.kind}/{keeper.keeper_of(binding['metadata'])}" if keeper else _origin(binding)


def access(subject: Subject) -> Part:
    if subject.bindings is None:
        return Part(section("Inherited access", ["Not seen: you may not list its RoleBindings"]), {"access": None})
    grants = [(item, Grant.read(item)) for item in subject.bindings if _grantor(item)]
    entries: list[Json] = [
        {"subject": holder._asdict(), "role": dict(zip(("kind", "name"), grant.role, strict=True))}
        | {"binding": item["metadata"]["name"], "from": _grantor(item)}
        for item, grant in grants
        for holder in sorted(grant.holders)
    ]
    holders = grouped(((*each["role"].values(), each["from"]), Holder(**each["subject"])) for each in entries)
    lines = [
        f"{kind} {quote(role)} for {some(list(dict.fromkeys(map(str, alike))), quoted=False)}, from {quote(origin)}"
        for (kind, role, origin), alike in holders.items()
    ]
    return Part(section("Inherited access", lines or _NONE), {"access": entries})


def metadata(subject: Subject) -> Part:
    namespace = subject.forest.namespaces[subject.name]
    origins = managed_origins(namespace, subject.lineage)
    origins |= {key: given.origin for key, given in recorded(namespace).items()}
    entries = [
        {"type": field.removesuffix("s"), "key": key, "value": getattr(namespace, field)[key], "from": origin}
        for (field, key), origin in sorted(origins.items())
        if origin != subject.name and key in getattr(namespace, field)
    ]
    lines = grouped(
        (each["type"], f"{each['key']}: {quote(each['value'], 80)}, from {quote(each['from'])}") for each in entries
    )
    labels, annotations = lines.get("label", _NONE), lines.get("annotation", [])
    return Part(
        [*section("Inherited labels", labels), *section("Inherited annotations", annotations)], {"metadata": entries}
    )
