"""`access`: the roles that one subject has, where it has them, and what they allow."""

from collections.abc import Sequence

from cli.plugin.features.access import reading, wording
from cli.plugin.features.access.questions import read_subject
from cli.plugin.objects import subtree
from cli.plugin.objects.overview import list_visible
from cli.plugin.render.grouping import grouped, section, some
from cli.plugin.render.layout import table
from cli.plugin.runtime.output import report
from cli.plugin.runtime.session import Session, attempting, if_allowed
from shared.api.names import quote
from shared.api.resource import NAMESPACES, ROLE_BINDINGS, ROLES
from shared.forest.copies.bindings import Holder
from shared.forest.features.access.bindings import BUILT_IN, CLUSTER, GROUP, USER, Binding, identity
from shared.forest.features.access.rules import Rules, spell

_MEMBERSHIP = "Kubernetes does not know which groups a user is in. Name them with --group."


async def show(session: Session, typed: str, groups: Sequence[str], output: str, *, everywhere: bool) -> None:
    holder = read_subject(typed, session.namespace)
    view, unseen = await _read(session, everywhere=everywhere)
    holdings = sorted(
        view.rbac.holdings(identity(holder, groups)),
        key=lambda each: (
            each.holder.name.startswith("system:") and each.holder != holder,
            each.binding[:2],
            each.holder,
        ),
    )
    # Copies of one binding share a line.
    alike = grouped(
        ((through, binding.kind, binding.name, binding.role, binding.origin, _rules(view, binding)), binding)
        for through, binding, _ in holdings
    )
    grants = [(key[0], bindings[0], [each.namespace for each in bindings], key[-1]) for key, bindings in alike.items()]
    notes = [_MEMBERSHIP] if holder.kind == USER and not groups else []
    namesake = Holder(GROUP, holder.name)
    if holder.kind == USER and any(view.rbac.holdings(frozenset({namesake}))):
        notes.append(f"There is a group of this name too: kubectl hns access group/{holder.name}")
    document = {
        "subject": wording.subject_document(holder),
        "grants": [
            wording.binding_document(binding)
            | {
                "subject": wording.subject_document(through),
                "namespaces": places if binding.namespace else None,
                "rules": None if rules is None else [rule.document() for rule in rules],
            }
            for through, binding, places, rules in grants
        ],
        "unseen": unseen,
        "notes": [*notes, wording.CAVEAT],
    }
    rows = [
        [some(places, quoted=False) or "<everywhere>", *wording.binding_cells(binding), wording.subject_text(through)]
        for through, binding, places, _ in grants
    ]
    lines = [f"{holder} has no role that you can see"]
    if rows:
        lines = [f"Roles of {holder}:", *table([["NAMESPACES", "ROLE", "BINDING", "FROM", "AS"], *rows], gap=2)]
    for role, rules in dict.fromkeys((binding.role, rules) for _, binding, _, rules in grants if binding != BUILT_IN):
        if rules is not None:
            lines += [
                "",
                *section(
                    f"{role[0]} {quote(role[1])} allows", _rule_lines(rules) or ["nothing: it is empty or missing"]
                ),
            ]
    report(output, document, [*lines, *wording.closing(unseen), *notes])


async def _read(session: Session, *, everywhere: bool) -> tuple[reading.View, list[str]]:
    client, top = session
    names, unseen = None, []
    if everywhere:
        view = await reading.read(client, [CLUSTER])
        if not view.refused[ROLE_BINDINGS] and not view.refused[ROLES]:
            return view, view.unseen()
    with attempting("list namespaces"):
        if everywhere and (listed := await list_visible(client, NAMESPACES, metadata_only=True)):
            names = [item["metadata"]["name"] for item in listed]
            unseen.append("Only the namespaces that you may list were looked at")
        elif everywhere:
            unseen.append(
                f"You may not list namespaces, so only the subtree of {quote(top)} was looked at; -n names another"
            )
        else:
            await if_allowed(client.get(NAMESPACES, top, metadata_only=True))
        names = names or await subtree.members(client, top)
    view = await reading.read(client, names)
    return view, unseen + view.unseen()


def _rules(view: reading.View, binding: Binding) -> Rules | None:
    """Give None for a role that the caller may not read. A RoleBinding gives no right to a URL."""
    if view.hides(binding):
        return None
    return tuple(rule for rule in view.rbac.rules(binding) if not (rule.urls and binding.namespace))


def _rule_lines(rules: Rules) -> list[str]:
    """Give a line for each set of verbs."""
    verbs: dict[str, set[str]] = {}
    for rule in rules:
        only = f" named {some(rule.names)}" if rule.names else ""
        for thing in (*(spell(group, path) + only for group in rule.groups for path in rule.resources), *rule.urls):
            verbs.setdefault(thing, set()).update(rule.verbs)
    by_verbs = grouped((", ".join(sorted(each)), thing) for thing, each in verbs.items())
    return [f"{each}: {some(things, quoted=False)}" for each, things in sorted(by_verbs.items())]
