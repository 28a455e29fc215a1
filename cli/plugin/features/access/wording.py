"""How both commands show a subject, a binding and what an answer leaves out."""

from collections.abc import Sequence

from cli.plugin.render.grouping import section
from shared.api.resource import Json
from shared.forest.copies.bindings import Holder
from shared.forest.features.access.bindings import BUILT_IN, Binding

CAVEAT = "Only RBAC is counted. Other authorisers, such as a cloud's IAM, may allow more, and admission may refuse."


def subject_text(holder: Holder) -> str:
    return "/".join(filter(None, (holder.kind, holder.namespace, holder.name)))


def subject_document(holder: Holder) -> Json:
    return {field: value for field, value in holder._asdict().items() if value}


def binding_cells(binding: Binding) -> list[str]:
    """Give the role, the binding and its origin."""
    if binding == BUILT_IN:
        return ["<every right>", "<built in>", str(binding.origin)]
    return ["/".join(binding.role), f"{binding.kind}/{binding.name}", str(binding.origin)]


def binding_document(binding: Binding) -> Json:
    role = dict(zip(("kind", "name"), binding.role, strict=True))
    named = {"role": role, "binding": {"kind": binding.kind, "name": binding.name}}
    return (dict.fromkeys(named) if binding == BUILT_IN else named) | {"origin": binding.origin._asdict()}


def closing(unseen: Sequence[str]) -> list[str]:
    return [*([""] if unseen else []), *section("Not seen", unseen), "", CAVEAT]
