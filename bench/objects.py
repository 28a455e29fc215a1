"""Requests that the scenarios share, each as a path and a body."""

from collections.abc import Callable

from bench.bare import Json

HNC = "/apis/hnc.x-k8s.io/v1alpha2"
POLICY = "/apis/policy.hedgerow.dev/v1alpha1"
SOURCES = 10


def namespace(name: str) -> tuple[str, Json]:
    return "/api/v1/namespaces", {"metadata": {"name": name}}


def anchor(name: str, parent: str) -> tuple[str, Json]:
    body = {"apiVersion": "hnc.x-k8s.io/v1alpha2", "kind": "SubnamespaceAnchor", "metadata": {"name": name}}
    return f"{HNC}/namespaces/{parent}/subnamespaceanchors", body


def config_map(name: str, place: str) -> tuple[str, Json]:
    return f"/api/v1/namespaces/{place}/configmaps", {"metadata": {"name": name}, "data": {"payload": "x" * 1024}}


def config_maps(prefix: str, place: str, count: int = SOURCES) -> list[tuple[str, Json]]:
    return [config_map(f"{prefix}-{number}", place) for number in range(count)]


def is_ok(item: Json) -> bool:
    return bool(item.get("status", {}).get("status") == "Ok")


def is_named(prefix: str) -> Callable[[Json], bool]:
    return lambda item: item["metadata"]["name"].startswith(f"{prefix}-")
