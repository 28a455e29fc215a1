"""The tools besides HNC that `hedgerow migrate --from` knows. Each prints a plan, and writes nothing."""

from argparse import Namespace
from collections.abc import Awaitable, Callable

from cli.migrate.features.shares import plan_from_reflector
from shared.kube.client import Client

MIGRATIONS: dict[str, Callable[[Client, Namespace, Callable[[str], None]], Awaitable[None]]] = {
    "reflector": plan_from_reflector,  # shares
}
