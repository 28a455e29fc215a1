"""The webhook that turns a movable anchor, whose name is taken, into a request to move that subnamespace."""

from shared.admission.spec import WRITES, Options, Webhook, Webhooks, mutating, rules_for
from shared.api import keys
from shared.api.resource import ANCHORS


@mutating("/mutate-anchor-move")
def anchor_moves(_: Options) -> Webhooks:
    held = "object.metadata.annotations"
    may_move = f"'{keys.MOVE_REQUEST}' in {held} || (request.operation == 'CREATE' && '{keys.MOVABLE}' in {held})"
    yield Webhook(
        f"anchor-moves.{keys.GROUP}", rules_for(ANCHORS, WRITES), {"may-move": f"has({held}) && ({may_move})"}
    )
