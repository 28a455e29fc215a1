"""The part of `report` about owners: the admins who were appointed nearest to each namespace."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from cli.plugin.audit.survey import Survey
from cli.plugin.features.access.wording import subject_document
from cli.plugin.render.grouping import grouped, some
from cli.plugin.runtime.session import for_each
from shared.api import keys
from shared.api.resource import CLUSTER_ROLES, RBAC_GROUP, ROLE_BINDINGS, ROLES, Json
from shared.forest.copies import selectors
from shared.forest.copies.selectors import Selection
from shared.forest.feature_list import CLAIMANTS
from shared.forest.features.access.bindings import Binding, Rbac
from shared.forest.features.access.rules import Right, allows
from shared.forest.ownership import Rank
from shared.kube.client import Query

_MOST_OWNERS = 50  # Each descendant repeats them, so one huge binding could swell the whole report.
_ADMINISTER = Right("create", RBAC_GROUP, ROLE_BINDINGS.plural)
_ADMIN_ROLES = [(CLUSTER_ROLES.kind, name) for name in ("admin", "cluster-admin")]
# Copies far outnumber their sources, and a baseline's subjects are in every namespace without owning any.
_LEFT_OUT = (keys.INHERITED_FROM, *(each.label for each in CLAIMANTS if each.rank is Rank.BASELINE))
_SOURCES = Query(labels=",".join(f"!{label}" for label in _LEFT_OUT))
_COPIES = Query(labels=keys.INHERITED_FROM)


class _Appointment(NamedTuple):
    origin: str
    owners: list[Json]
    selection: Selection

    def reaches(self, labels: Mapping[str, str]) -> bool:
        return not self.selection.nowhere and all(each.met_by(labels) for each in self.selection.requirements)


async def report_owners(survey: Survey) -> None:
    heirs = [top for top in survey.tops if survey.nodes[top].parent]
    sources, roles, cluster_roles, copies = await asyncio.gather(
        survey.read(ROLE_BINDINGS, _SOURCES),
        survey.read(ROLES, _SOURCES),
        survey.list_in("", CLUSTER_ROLES),
        for_each(lambda top: survey.list_in(top, ROLE_BINDINGS, _COPIES), heirs),
    )
    rbac = Rbac([*(cluster_roles or ()), *(item for items in roles.values() for item in items)], ())
    inherited = {top: _appointments(rbac, items or ()) for top, items in zip(heirs, copies, strict=True)}
    passed_down: dict[str, list[_Appointment]] = {}
    crowded = []
    for name, entry in survey.entries.items():  # Parents come first.
        node = survey.nodes[name]
        labels = node.metadata.get("labels") or {}
        own = _appointments(rbac, sources.get(name, ()))
        above = [each for each in passed_down.get(node.parent, ()) if each.reaches(labels)] + inherited.get(name, [])
        passed_down[name] = own + passed_down.get(node.parent, []) + inherited.get(name, [])
        if name in sources:
            owners = (owner for each in own or _nearest(above, labels) for owner in each.owners)
            entry.owners = list({tuple(owner.values()): owner for owner in islice(owners, _MOST_OWNERS)}.values())
            if next(owners, None):
                crowded.append(name)
    if crowded:
        survey.unseen.append(f"Only the first {_MOST_OWNERS} owners are listed for {some(crowded)}")


def _nearest(appointments: Sequence[_Appointment], labels: Mapping[str, str]) -> list[_Appointment]:
    """In a halted namespace, an ancestor may have no tree label."""
    by_origin = grouped((each.origin, each) for each in appointments)
    depths = {origin: labels.get(keys.tree_label(origin), "unknown").zfill(8) for origin in by_origin}
    return by_origin[min(depths, key=depths.__getitem__)] if depths else []


def _appointments(rbac: Rbac, items: Sequence[Json]) -> list[_Appointment]:
    found = []
    for item in items:
        binding = Binding.read(item)
        origin = binding.origin.name if binding.origin.kind == "ancestor" else binding.namespace
        role = rbac.role(binding.role, origin)
        if binding.holders and (allows(role.rules, _ADMINISTER) if role else binding.role in _ADMIN_ROLES):
            selection = Selection(nowhere=True)
            if not any(each.keeps(ROLE_BINDINGS, item["metadata"]) for each in CLAIMANTS):
                with suppress(selectors.SelectorError):
                    selection = selectors.parse(item["metadata"].get("annotations") or {})
            owners = [subject_document(holder) | {"from": origin} for holder in sorted(binding.holders)]
            found.append(_Appointment(origin, owners, selection))
    return found
