"""What `explain` and a dry run say about lifetimes, and about what is set aside."""

from cli.plugin.dry_run.check import Checked
from cli.plugin.explain.subject import Part, Subject
from cli.plugin.render.grouping import section
from cli.plugin.render.lifetimes import fate_of, in_words
from cli.plugin.runtime.session import require_namespace
from shared.api import keys
from shared.api.lifetimes import spell_span
from shared.api.names import quote
from shared.forest.policy.lifecycle import protector, undo_for
from shared.forest.policy.policies import describe_origin
from shared.forest.records import Namespace
from shared.kube.client import Client
from shared.preview.effects import Effects
from shared.preview.snapshot import Snapshot


async def explain_lifecycle(subject: Subject) -> Part:
    """Give nothing where the feature is unused. The rules themselves are listed with the tree's others."""
    forest, name = subject.forest, subject.name
    namespace, lines = forest.namespaces[name], []
    is_marked = keys.LIFETIME in namespace.annotations or keys.SET_ASIDE in namespace.labels
    document = fate_of(await require_namespace(subject.client, name)) if is_marked else {}
    if document:
        lines.append(in_words(document).capitalize())
    if (rule := protector(forest, name)) and rule.lifecycle:
        document["protectedBy"] = describe_origin(rule.origin)
        lines.append(f"Protected by {describe_origin(rule.origin)}")
    if undo := undo_for(forest, forest.owner(name)):
        document["undoFor"] = spell_span(undo.seconds)
        lines.append(f"A deletion can be undone for {document['undoFor']}, by {describe_origin(undo.origin)}")
    return Part(["Lifecycle:", *(f"  {line}" for line in lines)], {"lifecycle": document}) if lines else Part([], {})


async def check_lifecycle(_client: Client, _snapshot: Snapshot, effects: Effects, _quotas: bool) -> Checked:
    aside, lifetimes = [], {}
    for name, after in sorted(effects.after.namespaces.items()):
        before = effects.before.namespaces.get(name, Namespace(name, {}, {}))
        if keys.SET_ASIDE in after.labels and keys.SET_ASIDE not in before.labels:
            aside.append(name)
        if keys.LIFETIME not in before.annotations and (lifetime := after.lifetime):
            lifetimes[name] = spell_span(lifetime.span)
    lines = [
        *section("Lifetimes", [f"{quote(name)} expires after {span}" for name, span in lifetimes.items()]),
        *section("Set aside", [f"{quote(name)} keeps its data, and can be restored" for name in aside]),
    ]
    fields = {key: value for key, value in (("lifetimes", lifetimes), ("setAside", aside)) if value}
    return Checked(lines, fields, [], [])
