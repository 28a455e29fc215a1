"""A small synchronous Kubernetes client. Objects are plain dicts, addressed as (kind, name, namespace).

api.create(CONFIG_MAP, "settings", p, labels={"tier": "a"}, data={"k": "v"})
api.patch(CONFIG_MAP, "settings", p, data={"k": None})
with refused(403, "inherited", p):
    api.as_user("tenant").delete(CONFIG_MAP, "settings", c)
"""

import copy
import json
from contextlib import contextmanager

from tests.support.kinds import SELF_ACCESS_REVIEW

BUG = "because of a bug in Hedgerow"
_METADATA = {"labels", "annotations", "finalizers", "ownerReferences", "generateName"}
_RETRIES = 20


class Refused(Exception):  # noqa: N818
    """The API server's answer to a request that failed."""

    def __init__(self, response):
        is_status = response.headers.get("content-type") == "application/json"
        status = response.json() if is_status else {"message": response.text}
        self.code = response.status_code
        self.reason = status.get("reason", "")
        self.message = status.get("message", "")
        self.causes = status.get("details", {}).get("causes", [])
        super().__init__(f"{self.code} {self.reason}: {self.message}")


class Caught:
    error: Refused


@contextmanager
def refused(code, *words):
    """Assert that the block is refused with `code` and a message with all `words`. The result's `.error` has more."""
    __tracebackhide__ = True
    assert code != 500 or words, "say which failure is expected, since a bug in a rule gives 500 too"
    caught = Caught()
    try:
        yield caught
    except Refused as error:
        caught.error = error
    else:
        raise AssertionError(f"the request was accepted, and should have been refused with {code}")
    assert caught.error.code == code, caught.error
    for word in words:
        assert word in caught.error.message


def _path(kind, name="", namespace="", subresource=""):
    parts = ["apis" if kind.group else "api", kind.api_version, namespace and f"namespaces/{namespace}", kind.plural]
    return "/" + "/".join(filter(None, [*parts, name, subresource]))


def _body(fields):
    """Move `labels`, `annotations`, `finalizers` and the like into `metadata`."""
    metadata = fields.get("metadata", {}) | {key: fields[key] for key in fields.keys() & _METADATA}
    return {key: value for key, value in fields.items() if key not in _METADATA} | {"metadata": metadata}


def _dry(dry_run):
    return {"dryRun": "All"} if dry_run else {}


class Api:
    def __init__(self, http):
        self._http = http
        self._impersonation = []
        self.warnings = []  # Every Warning header received, oldest first.

    def as_user(self, user, *groups):
        """Give the same client, helpers included, acting as someone else."""
        other = copy.copy(self)
        other._impersonation = [("Impersonate-User", user), *(("Impersonate-Group", group) for group in groups)]
        other.warnings = []
        return other

    def request(self, method, path, body=None, *, params=None, headers=None):
        headers = [*self._impersonation, *(headers or {}).items()]
        response = self._http.request(method, path, json=body, params=params, headers=headers)
        # Kubernetes gives up on a charge if its own cache of a ResourceQuota lags, and leaves it to clients to retry.
        for _ in range(_RETRIES if method == "POST" else 0):
            if response.status_code == 409 and "cannot be fulfilled on resourcequotas" in response.text:
                response = self._http.request(method, path, json=body, params=params, headers=headers)
        self.warnings += response.headers.get_list("warning")
        # Not a Refused, so that no test which tolerates refusals can take it for one.
        assert not (response.status_code == 500 and BUG in response.text), response.text
        if response.is_error:
            raise Refused(response)
        return response.json()

    def get(self, kind, name, namespace="", *, subresource=""):
        return self.request("GET", _path(kind, name, namespace, subresource))

    def find(self, kind, name, namespace=""):
        """Like `get`, but None if there is no such object."""
        try:
            return self.get(kind, name, namespace)
        except Refused as error:
            if error.code != 404:
                raise
            return None

    def list(self, kind, namespace="", *, labels="", fields=""):
        params = {"labelSelector": labels, "fieldSelector": fields}
        return self.request("GET", _path(kind, namespace=namespace), params=params)["items"]

    def history(self, kind, name, since, namespace=""):
        """Give each version that an object, or with no name any object, has had after the version `since`."""
        params = {"watch": "true", "fieldSelector": name and f"metadata.name={name}", "resourceVersion": since}
        response = self._http.get(
            _path(kind, namespace=namespace), params=params | {"timeoutSeconds": 1}, headers=self._impersonation
        )
        return [json.loads(line)["object"] for line in response.raise_for_status().text.splitlines()]

    def names(self, kind, namespace="", *, labels=""):
        return sorted(item["metadata"]["name"] for item in self.list(kind, namespace, labels=labels))

    def metadata(self, kind):
        """List only the objects' metadata, which costs far less for CRDs and roles."""
        headers = {"Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"}
        return [item["metadata"] for item in self.request("GET", _path(kind), headers=headers)["items"] or []]

    def create(self, kind, name, namespace="", /, *, dry_run=False, **fields):
        body = {"apiVersion": kind.api_version, "kind": kind.kind} | _body(fields)
        body["metadata"]["name"] = name
        return self.request("POST", _path(kind, namespace=namespace), body, params=_dry(dry_run))

    def patch(self, kind, name, namespace="", /, *, subresource="", dry_run=False, **fields):
        """Send a merge patch, in which None removes a key."""
        path, headers = _path(kind, name, namespace, subresource), {"Content-Type": "application/merge-patch+json"}
        return self.request("PATCH", path, _body(fields), params=_dry(dry_run), headers=headers)

    def replace(self, kind, body, *, subresource="", dry_run=False):
        path = _path(kind, body["metadata"]["name"], body["metadata"].get("namespace", ""), subresource)
        return self.request("PUT", path, body, params=_dry(dry_run))

    def delete(self, kind, name, namespace="", *, cascade="Background", dry_run=False):
        """With an empty name, delete the whole collection."""
        options = {"propagationPolicy": cascade, "dryRun": ["All"] if dry_run else []}
        return self.request("DELETE", _path(kind, name, namespace), options)

    def can(self, verb, kind, namespace=""):
        attributes = {"verb": verb, "group": kind.group, "resource": kind.plural, "namespace": namespace}
        return self.create(SELF_ACCESS_REVIEW, "", spec={"resourceAttributes": attributes})["status"]["allowed"]
