"""The names of the optional API that lists and watches a subtree. They are HNC's."""

from shared.api import keys
from shared.api.resource import Resource

GROUP = f"resources.{keys.GROUP}"
VERSION = keys.VERSION
API_SERVICE = f"{VERSION}.{GROUP}"
NAME = "hnc-resourcelist"  # Of its Service, Secret, account and role.
PORT = 7443
# With this parameter, a list has a field of the same name: the namespaces in which the caller may list.
COVERED = "covered"

API_SERVICES = Resource("apiregistration.k8s.io", "v1", "apiservices", "APIService", namespaced=False)


def entry_name(resource: Resource) -> str:
    return f"{resource.group}.{resource.plural}" if resource.group else resource.plural


def view_of(resource: Resource) -> Resource:
    """Address a kind in that API, where a namespace stands for its whole subtree."""
    return Resource(GROUP, VERSION, entry_name(resource), resource.kind)
