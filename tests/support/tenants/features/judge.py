"""What a feature's judge is told, and the checks that several of them make."""

from typing import NamedTuple

from tests.support.kinds import HNC
from tests.support.tenants.terms import OPERATOR, Finding, Request, annotations, is_going, labels

KEPT_BY, KEEPER = f"{HNC}/kept-by", f"{HNC}/keeper"
STAY = {f"propagate.{HNC}/none": "true"}


class Deed(NamedTuple):
    """A request that was admitted."""

    request: Request
    old: dict | None
    new: dict | None  # None after a deletion.
    began: float
    administered: set

    def note(self, key):
        """Give an annotation's value before and after."""
        return tuple(each and annotations(each).get(key) for each in (self.old, self.new))


class Judge:
    """Like the reference, it predicts nothing, and objects to what nobody was entitled to."""

    def __init__(self, game):
        self.reference = game.reference
        self.operator = game.site.operator
        self.reached = game.reached

    def foresee(self, request):
        """Give any facts from before a request. They are handed back if it is admitted."""

    def hear(self, deed, facts):
        """Take in a request before anyone looks at the namespaces again."""

    def admitted(self, deed, facts):
        """Judge a request, which the reference has taken in."""

    def observe(self):
        """The reference has just looked at the namespaces."""

    def inspect(self):
        """Give what is wrong at rest. It is asked again until that has passed, or patience has run out."""
        return ()

    def rest(self):
        """The inspection is over."""

    def object(self, rule, detail):
        self.reference.findings.append(Finding(rule, str(detail)))

    def guard(self, deed, keeper):
        """Object if a tenant has changed, deleted or forged an object that a profile or a share keeps."""
        request, old, new = deed.request, deed.old, deed.new
        was, is_now = (bool(each) and labels(each).get(KEPT_BY) == keeper for each in (old, new))
        place = self.reference.places.get(request.namespace)
        if request.user == OPERATOR or not place or place.lost or (old and is_going(old)):
            return
        if was and not new:
            self.object(f"{keeper}s: a tenant deleted a kept object", request)
        elif (was and _is_changed(request.fields, old)) or (is_now and KEPT_BY in request.fields.get("labels", ())):
            self.object(f"{keeper}s: a tenant changed or forged a kept object", request)


def _is_changed(patch, old):
    """Go by the patch, since the controller may have written meanwhile. Finalizers and owners are anybody's."""
    marks = (patch.get("labels", {}), labels(old)), (patch.get("annotations", {}), annotations(old))
    return any(
        any(stored.get(key) != value for key, value in asked.items())
        for asked, stored in (*marks, *((patch.get(field) or {}, old.get(field, {})) for field in ("data", "spec")))
    )
