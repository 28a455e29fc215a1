"""Live reads for the policies, where a decision must see every write acknowledged before it."""

import asyncio
from collections.abc import Collection, Iterable
from typing import TypeVar

from shared.api import keys
from shared.api.resource import CLUSTER_POLICIES, NAMESPACE_POLICIES, Json
from shared.forest.feature_list import CLAIMANTS
from shared.forest.ownership import Claimant
from shared.forest.policy.policies import CLUSTER, Policy, policy_address
from shared.forest.policy.tree_rules import TreeRules, read_rules
from shared.forest.tree import Forest
from shared.kube.client import Client, Query, named
from shared.kube.runtime.queue import Stale

C = TypeVar("C", bound=Claimant)


async def read_policy(client: Client, origin: str) -> Policy | None:
    item = await client.find(*policy_address(origin), origin)
    return Policy.read(item) if item else None


async def read_policies(client: Client, namespaces: Iterable[str]) -> dict[str, Policy]:
    """Read the policies of these namespaces, and the cluster's."""
    found = await asyncio.gather(*(read_policy(client, origin) for origin in (CLUSTER, *namespaces)))
    return {policy.origin: policy for policy in found if policy}


async def read_claimant(client: Client, kind: type[C], name: str, namespace: str = "") -> C | None:
    item = await client.find(kind.kind, name, namespace)
    return kind.read(item) if item else None


async def read_claimants_of(client: Client, kind: type[C]) -> list[C]:
    return [kind.read(item) for item in await client.find_all(kind.kind)]


async def read_claimants(client: Client) -> list[Claimant]:
    return [each for kind in CLAIMANTS for each in await read_claimants_of(client, kind)]


async def list_policies(client: Client) -> dict[str, Json]:
    """Give every policy, by origin."""
    items, cluster = await asyncio.gather(
        client.find_all(NAMESPACE_POLICIES, Query(fields=named(keys.POLICY_NAME))),
        client.find(CLUSTER_POLICIES, keys.CLUSTER_POLICY_NAME),
    )
    return {item["metadata"].get("namespace", CLUSTER): item for item in (cluster, *items) if item}


def rules_of(policies: Iterable[Json | None]) -> dict[str, TreeRules]:
    return {rules.origin: rules for item in policies if item and (rules := read_rules(item))}


async def read_cluster_rules(client: Client) -> dict[str, TreeRules]:
    return rules_of([await client.find(CLUSTER_POLICIES, keys.CLUSTER_POLICY_NAME)])


async def confirm_rules(client: Client, forest: Forest, namespaces: Collection[str]) -> None:
    """Raise Stale unless the cache has the present rules of these namespaces, and of the cluster."""
    live = await read_policies(client, namespaces)
    for origin in (CLUSTER, *namespaces):
        if (live[origin].rules if origin in live else None) != forest.tree_rules.get(origin):
            raise Stale("the rules of its tree have changed")
