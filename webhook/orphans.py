"""An orphan keeps what it inherited and may make itself a root, so leaving one behind needs the root's consent."""

from http import HTTPStatus

from shared.api.cel import COLLECTORS
from shared.api.names import quote, quote_all
from shared.forest.moves import stranded
from shared.survey import Survey
from webhook.context import Context
from webhook.review import Denial, Request


async def check_orphaning(context: Context, request: Request, survey: Survey, name: str) -> None:
    """Check the deletion of a namespace, which has been surveyed."""
    root = await _unconsenting_root(context, request, survey, name)
    if root and (orphans := stranded(survey.forest, name)):
        raise _denial(request, f"delete {quote(name)}", orphans, root, "give them another parent or an anchor first")


async def check_stopping_cascade(context: Context, request: Request, name: str, action: str) -> None:
    """Check a write in `name` that could leave a cascading deletion half done."""
    survey = context.survey()
    await survey.read(name)
    if root := await _unconsenting_root(context, request, survey, name):
        forest = survey.forest
        going = (
            member
            for member in forest.subtree(name)
            if forest.namespaces[member].terminating
            or ((anchor := forest.anchor(forest.owner(member), member)) and anchor.terminating)
        )
        if children := sorted(child for member in going for child in survey.living(forest.children(member))):
            raise _denial(request, action, children, root, "wait until the deletion has finished")


async def _unconsenting_root(context: Context, request: Request, survey: Survey, name: str) -> str:
    """Give the root above a namespace unless the requester administers it. Only then is the subtree surveyed."""
    above = survey.forest.pedigree(name)[1:]
    # The garbage collector may write anything, but it deletes for whoever gave the object an owner.
    collects = not request.new and request.user_info.username in COLLECTORS
    if not above or (not collects and await context.administers(request.user_info, above[-1])):
        return ""
    await survey.read_subtree(name)
    await survey.read_anchors_in([above[0], *filter(survey.forest.children, survey.forest.subtree(name))])
    return above[-1]


def _denial(request: Request, action: str, orphans: list[str], root: str, advice: str) -> Denial:
    return Denial(
        HTTPStatus.FORBIDDEN,
        f"cannot {action}: that could cut {quote_all(orphans)} off from {quote(root)}, "
        f"which user {quote(request.user_info.username)} does not administer; {advice}",
    )
