"""Reads the ledgers, and tries as a dry run whether Hedgerow's own account may write each."""

from collections.abc import Sequence
from typing import NamedTuple

import orjson

from cli.plugin.runtime.session import for_each
from shared.api.resource import CONFIG_MAPS, Json
from shared.kube.client import JSON, Client, path_of
from shared.kube.errors import ApiError
from shared.live.ledger import NAMES
from shared.live.ledger_faults import LedgerKind


class Ledger(NamedTuple):
    kind: LedgerKind
    item: Json
    refusal: str = ""  # Of a write that changes nothing.
    untried: str = ""  # Why the caller could not try one.


async def read_ledgers(
    client: Client, items: Sequence[Json], kinds: Sequence[LedgerKind], *, webhook: str, controller: str
) -> list[Ledger]:
    """`webhook` and `controller` are user names, or empty where no such process is installed."""

    async def try_write(ledger: Ledger) -> Ledger:
        if not (user := controller if ledger.kind is NAMES else webhook):
            return ledger
        try:
            await _rewrite(client, ledger, user)
        except ApiError as error:
            if is_about_caller(error.message, user):
                return ledger._replace(untried=error.message)
            return ledger._replace(refusal="" if error.stale else error.message)
        return ledger

    found = [Ledger(kind, item) for item in items for kind in kinds if _is_ledger(kind, item["metadata"])]
    return list(await for_each(try_write, found))


def is_about_caller(refusal: str, user: str) -> bool:
    """A proxy may forbid impersonation in its own words, and a kubeconfig's own impersonation wins over ours."""
    return "impersonat" in refusal.lower() or ('forbidden: User "' in refusal and f'User "{user}"' not in refusal)


def _is_ledger(kind: LedgerKind, metadata: Json) -> bool:
    return kind.names(metadata["name"]) and (not kind.on_demand or kind.label in (metadata.get("labels") or ()))


async def _rewrite(client: Client, ledger: Ledger, user: str) -> None:
    """Use the verb that Hedgerow does. It replaces a feature's ledgers, and patches the others."""
    metadata = {key: value for key, value in ledger.item["metadata"].items() if key != "resourceVersion"}
    method, form, body = "PATCH", "application/merge-patch+json", dict[str, object]()
    if ledger.kind.on_demand:
        method, form, body = "PUT", JSON, ledger.item | {"metadata": metadata}
    path, headers = path_of(CONFIG_MAPS, metadata["namespace"], metadata["name"]), {"Impersonate-User": user}
    await client.send(method, path, {"dryRun": "All"}, headers | {"Content-Type": form}, orjson.dumps(body))
