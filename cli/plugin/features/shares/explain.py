"""The parts of `explain` about what is shared with a namespace, and whose shares it accepts."""

from cli.plugin.explain.subject import Part, Subject
from cli.plugin.render.grouping import section
from cli.plugin.runtime.session import if_allowed
from shared.api.features.shares import Way
from shared.api.names import quote, quote_all
from shared.api.resource import Json
from shared.forest.features.shares.status import NAMESAKE
from shared.forest.features.shares.trust import consents
from shared.forest.policy.policies import describe_origin
from shared.live.features.shares import read_deliveries

_HOW = {Way.SHARE: "from Share", Way.PUSHED: "pushed from", Way.PULLED: "pulled from"}


async def explain_deliveries(subject: Subject) -> Part:
    held, _ = await if_allowed(read_deliveries(subject.client, subject.name))
    if held is None:
        return Part([], {"shared": None})
    entries: list[Json] = [
        {"kind": place.kind, "name": place.name, "way": each.way, "from": each.origin.path}
        for place, each in sorted(held.items())
        if each.way and each.origin and not each.terminating
    ]
    lines = [f"{each['kind']} {quote(each['name'])}, {_HOW[each['way']]} {quote(each['from'])}" for each in entries]
    return Part(section("Shared objects", lines), {"shared": entries})


def explain_sharing(subject: Subject) -> Part:
    lines, entries = [], list[Json]()
    for policy, sharing in consents(subject.policies, subject.lineage):
        origin, locked = describe_origin(policy.origin), bool(sharing and sharing.locked)
        accepted = (quote_all(sharing.accept_from) or "nobody") if sharing else "nobody, as the section is invalid"
        lines.append(f"  From {accepted}, by {origin}{', locked' if locked else ''}")
        lines += [f"  {each['message']}" for each in policy.status.get("conditions", ()) if each["type"] == NAMESAKE]
        entries.append({"acceptFrom": sharing and sharing.accept_from, "from": origin, "locked": locked})
    if not lines:
        heard = "no policy that you may read" if subject.hidden else "no policy"
        return Part([f"Sharing: Only from ancestors, since {heard} accepts others"], {"accepted": []})
    return Part(["Sharing: Accepted from ancestors, and", *lines], {"accepted": entries})
