"""The part of `report` about expiry and deletions that can be undone. Both are recorded on the Namespace."""

from cli.plugin.audit.survey import Survey
from shared.api import keys
from shared.api.lifetimes import Lifetime, SetAside, spell_time


async def report_lifetimes(survey: Survey) -> None:
    for name, entry in survey.entries.items():
        own = survey.nodes[name].metadata
        if lifetime := Lifetime.read(own.get("annotations") or {}, own.get("creationTimestamp", "")):
            entry.expires_at = spell_time(lifetime.expires)
        # Only the top of a subtree that is set aside has the record, and a label on each member names that.
        top = survey.nodes.get((own.get("labels") or {}).get(keys.SET_ASIDE, name), survey.nodes[name]).metadata
        if aside := SetAside.read(top.get("annotations") or {}, top.get("uid", "")):
            entry.set_aside_until = spell_time(aside.until)
