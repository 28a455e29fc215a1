"""What one move plays with: random choices among what exists, and the small requests that moves are made of."""

from base64 import b64encode

from tests.support.kinds import ANCHOR, HIERARCHY, INHERITED_FROM, SECRET
from tests.support.tenants.terms import NEIGHBOUR, TENANTS

FINALIZER = "example.test/hold"
_MOST_NAMESPACES = 28


class NoChance(Exception):  # noqa: N818
    """The move cannot go on as things are."""


class Hand:
    def __init__(self, game, random):
        self.game = game
        self.random = random
        self.reference = game.reference
        self.operator = game.site.operator
        self.send = game.send

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, options):
        if not (options := list(options)):
            raise NoChance
        return self.random.choice(options)

    def need(self, thing):
        return self.pick(filter(None, [thing]))

    def place(self, name):
        return self.need(self.reference.places.get(name))

    def places(self):
        return [each for each in self.reference.existing() if each.lineage[-1].name != NEIGHBOUR]

    def living(self):
        return [each for each in self.places() if not each.going]

    def above(self, place):
        """Choose a living ancestor, or failing that the namespace itself."""
        return self.pick([each for each in place.lineage[1:] if not each.lost] or [place])

    def seats(self, *roles):
        """Give each tenant and namespace where it probably has one of these roles."""
        return [
            (user, place)
            for place in self.places()
            for user, role in sorted({grant for above in place.lineage for grant in above.bindings.values()})
            if user in TENANTS and role in (roles or ("admin", "edit"))
        ]

    def seat(self, *roles, where=lambda place: True):
        if self.chance(0.05):
            return self.pick(TENANTS), self.pick(self.places())
        return self.pick(
            seat for seat in self.seats(*roles) if where(seat[1]) and (not seat[1].going or self.chance(0.3))
        )

    def fresh(self, prefix="n"):
        return f"{prefix}{self.random.randrange(36**3):04x}"

    def name(self):
        """Choose a name for a namespace: mostly a new one, and otherwise one that has been used."""
        used = [name for name, place in sorted(self.reference.places.items()) if NEIGHBOUR not in name and place.lost]
        return self.pick(used) if used and self.chance(0.25) else self.fresh()

    def stored(self, kind, place, *, copies=None):
        items = self.operator.list(kind, place.name)
        return [each for each in items if copies in (None, INHERITED_FROM in each["metadata"].get("labels", {}))]

    def beats(self, least, most):
        """Choose a number of seconds that is short enough to wait for."""
        return self.game.site.beat * self.random.randint(least, most)

    def write(self, user, kind, name, namespace="", **fields):
        verb = "patch" if self.operator.find(kind, name, namespace) else "create"
        return self.send(user, verb, kind, name, namespace, **fields)

    def configure(self, user, place, **spec):
        return self.write(user, HIERARCHY, "hierarchy", place.name, spec=spec)

    def store_secret(self, user, place, name, **fields):
        value = b64encode(self.fresh(f"{place.name}-").encode()).decode()
        return self.write(user, SECRET, name, place.name, data={"value": value}, **fields)

    def require_room(self):
        if len(self.places()) >= _MOST_NAMESPACES:
            raise NoChance

    def anchor(self, user, parent, name, **fields):
        self.require_room()
        return self.send(user, "create", ANCHOR, name, parent.name, **fields)

    def grow(self, user, parent, name=None, **fields):
        """Make a subnamespace, wait for it and give it. Use with `yield from`."""
        if not self.anchor(user, parent, name := name or self.name(), **fields):
            raise NoChance
        yield lambda: self.operator.get(ANCHOR, name, parent.name).get("status", {}).get("status") == "Ok"
        return self.place(name)

    def hold(self, user, kind, name, namespace):
        if item := self.operator.find(kind, name, namespace):
            finalizers = sorted({*item["metadata"].get("finalizers", ()), FINALIZER})
            self.send(user, "patch", kind, name, namespace, finalizers=finalizers)

    def let_go(self, user, kind, name, namespace):
        """Remove every finalizer, whoever put it there."""
        self.send(user, "patch", kind, name, namespace, finalizers=None)
