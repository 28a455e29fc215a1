"""Requests that the scenarios share, each as a path and a body."""

from bench.bare import Json

HNC = "/apis/hnc.x-k8s.io/v1alpha2"


def namespace(name: str) -> tuple[str, Json]:
    return "/api/v1/namespaces", {"metadata": {"name": name}}


def anchor(name: str, parent: str) -> tuple[str, Json]:
    body = {"apiVersion": "hnc.x-k8s.io/v1alpha2", "kind": "SubnamespaceAnchor", "metadata": {"name": name}}
    return f"{HNC}/namespaces/{parent}/subnamespaceanchors", body


def is_ok(item: Json) -> bool:
    return item.get("status", {}).get("status") == "Ok"
