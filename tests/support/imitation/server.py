"""The path of a request through the API server."""

import json
from base64 import b64decode
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

from tests.support import kinds
from tests.support.imitation import rbac
from tests.support.imitation.store import StatusError, Store, labels_of, meets, merged, with_metadata
from tests.support.imitation.workers import Workers, amount, charge, counted_in, spell
from tests.support.kinds import HEDGEROW_USER, MUTATING, NAMESPACE, VALIDATING, Kind
from tests.support.policies import POD
from tests.support.quotas import allowance_of

_CLUSTER_WIDE = (NAMESPACE, kinds.CLUSTER_ROLE, kinds.CLUSTER_ROLE_BINDING, kinds.CRD, MUTATING, VALIDATING)
_NAMESPACED = (
    *(POD, kinds.CLAIM, kinds.CONFIG_MAP, kinds.SECRET, kinds.SERVICE, kinds.SERVICE_ACCOUNT, kinds.EVENT),
    *(kinds.LIMIT_RANGE, kinds.RESOURCE_QUOTA, kinds.NETWORK_POLICY, kinds.ROLE, kinds.ROLE_BINDING),
)
_VERBS = ["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"]
_SET_BY_SERVER = ("uid", "creationTimestamp", "deletionTimestamp", "generation", "resourceVersion")
_LEVEL = "pod-security.kubernetes.io/enforce"


class Call(NamedTuple):
    user: str
    kind: Kind
    namespace: str
    name: str
    subresource: str
    dry_run: bool


def _forbidden(message, **details):
    return StatusError(403, "Forbidden", message, **details)


def _tidy(item):
    """Go leaves out what is empty."""
    item = item | {"metadata": {key: value for key, value in item["metadata"].items() if value}}
    return {key: value for key, value in item.items() if value or key in ("spec", "status")}


def _patched(item, operations):
    item = json.loads(json.dumps(item))
    for operation in operations:
        *path, last = (part.replace("~1", "/").replace("~0", "~") for part in operation["path"].split("/")[1:])
        target = item
        for part in path:
            target = target[part]
        if operation["op"] == "test":
            if target.get(last) != operation["value"]:
                raise StatusError(422, "Invalid", "the server rejected our request due to an error in our request")
        elif operation["op"] == "remove":
            del target[last]
        else:
            target[last] = operation["value"]
    return item


def _is_within_allowance(old, new):
    """The one match condition that changes a verdict, and not only who is asked."""
    allowance, before = allowance_of(old), old["status"].get("used", {})
    changed = {key: used for key, used in new["status"].get("used", {}).items() if used != before.get(key)}
    return bool(allowance) and all(amount(used) <= amount(allowance.get(key, 0)) for key, used in changed.items())


def _selects(selector, labels):
    terms = (selector or {}).get("matchExpressions", ())
    return all(meets(labels, each["key"], each["operator"], each.get("values", ())) for each in terms)


def _content(item):
    return {key: value for key, value in item.items() if key not in ("metadata", "status")}


class Server:
    """`call_webhook` is given a path and an AdmissionReview, and answers with one."""

    def __init__(self, definitions, call_webhook):
        self.store = Store()
        self.warnings = defaultdict(list)  # By user.
        self._call_webhook = call_webhook
        self._kinds = {kind.plural: kind for kind in (*_CLUSTER_WIDE, *_NAMESPACED)}
        self._namespaced = [kind.plural for kind in _NAMESPACED]
        self._with_status = {"resourcequotas"}
        for definition in definitions:
            spec, (version,) = definition["spec"], definition["spec"]["versions"]
            plural = spec["names"]["plural"]
            self._kinds[plural] = Kind(f"{spec['group']}/{version['name']}", spec["names"]["kind"], plural)
            self._namespaced += [plural] * (spec["scope"] == "Namespaced")
            self._with_status |= {plural} if "status" in version.get("subresources", ()) else set()
            self.store.add(kinds.CRD.plural, definition)
        Workers(self.store, self._namespaced, self._collect)

    async def _collect(self, item, plural):
        path = "/api/v1/namespaces/{namespace}/{plural}/{name}".format(plural=plural, **item["metadata"])
        with suppress(StatusError):
            await self.write(rbac.COLLECTOR, "DELETE", path, {}, {"preconditions": {"uid": item["metadata"]["uid"]}})

    def _route(self, user, path, params):
        parts = path.split("/")[3 if path.startswith("/api/") else 4 :]
        namespace, (plural, name, subresource, *_) = "", [*parts, "", ""]
        if plural == "namespaces" and subresource not in ("", "status", "finalize"):
            namespace, (plural, name, subresource, *_) = name, [*parts[2:], "", ""]
        if plural not in self._kinds:
            raise StatusError(404, "NotFound", "the server could not find the requested resource")
        return Call(user, self._kinds[plural], namespace, name, subresource, "dryRun" in params)

    def _authorise(self, call, verb):
        if not rbac.allows(self.store, call.user, verb, call.kind.group, call.kind.plural, call.namespace):
            raise _forbidden(f"{call.user} cannot {verb} {call.kind.plural} in {call.namespace}")

    def _stored(self, call):
        if not (item := self.store.find(call.kind.plural, call.name, call.namespace)):
            raise StatusError(404, "NotFound", f'{call.kind.plural} "{call.name}" not found')
        return item

    def read(self, user, path, params):
        if path in ("/api", "/apis"):
            return {
                "items": [
                    self._discover(kind) for kind in self._kinds.values() if bool(kind.group) == (path == "/apis")
                ]
            }
        call = self._route(user, path, params)
        self._authorise(call, "get" if call.name else "list")
        if call.name:
            return self._stored(call)
        selectors = params.get("labelSelector", ""), params.get("fieldSelector", "")
        items = self.store.list(call.kind.plural, call.namespace, *selectors)
        return {"metadata": {"resourceVersion": str(self.store.version)}, "items": items}

    def _discover(self, kind):
        scope = "Namespaced" if kind.plural in self._namespaced else "Cluster"
        resource = {"resource": kind.plural, "responseKind": {"kind": kind.kind}, "scope": scope, "verbs": _VERBS}
        version = {"version": kind.api_version.rpartition("/")[2], "resources": [resource]}
        return {"metadata": {"name": kind.group}, "versions": [version]}

    async def write(self, user, method, path, params, body):
        if path.endswith("subjectaccessreviews"):
            attributes = body["spec"]["resourceAttributes"]
            asked = (attributes.get(key, "") for key in ("verb", "group", "resource", "namespace", "name"))
            return {"status": {"allowed": rbac.allows(self.store, body["spec"]["user"], *asked)}}
        call = self._route(user, path, params)
        self._authorise(call, {"POST": "create", "PUT": "update"}.get(method, method.lower()))
        if method == "POST":
            return await self._create(call, body)
        while True:  # Until nobody else has written the object during its admission.
            old = self._stored(call)
            method, stated = ("PUT", _patched(old, body)) if isinstance(body, list) else (method, body)
            expected = stated.get("preconditions") or stated.get("metadata", {})
            if any(expected.get(key) not in (None, "", old["metadata"][key]) for key in ("uid", "resourceVersion")):
                raise StatusError(409, "Conflict", "the object has been modified")
            new = (
                None
                if method == "DELETE"
                else self._updated(call, old, merged(old if method == "PATCH" else {}, stated))
            )
            new = await self._admit(call, old, new)
            if call.dry_run:
                return new or old
            if self._stored(call) is old:
                return self.store.put(call.kind.plural, old, new) if new else self.store.delete(call.kind.plural, old)

    async def _create(self, call, body):
        kind, metadata = call.kind, body["metadata"]
        call = call._replace(name=metadata.get("name") or f"{metadata['generateName']}{self.store.version}")
        self._require_namespace(call)
        new = merged({"apiVersion": kind.api_version, "kind": kind.kind}, body)
        new = with_metadata(new, name=call.name, namespace=call.namespace, **dict.fromkeys(_SET_BY_SERVER))
        if kind == NAMESPACE:
            own = {"kubernetes.io/metadata.name": call.name}
            new = merged(new, {"metadata": {"labels": own}, "spec": {"finalizers": ["kubernetes"]}})
        if kind.plural in self._with_status:
            new["status"] = {}
        if kind == POD:
            self._check_pod(call, new)
        new = await self._admit(call, None, _tidy(new))
        await self._charge(call, new)
        self._require_namespace(call)
        if self.store.find(kind.plural, call.name, call.namespace):
            raise StatusError(409, "AlreadyExists", f'{kind.plural} "{call.name}" already exists')
        return new if call.dry_run else self.store.add(kind.plural, new)

    def _require_namespace(self, call):
        if call.namespace:
            namespace = self._stored(call._replace(kind=NAMESPACE, name=call.namespace, namespace=""))
            if "deletionTimestamp" in namespace["metadata"]:
                raise _forbidden(f"{call.namespace} is being terminated", causes=[{"reason": "NamespaceTerminating"}])

    def _updated(self, call, old, new):
        if call.subresource:
            return old | {"status": new.get("status", {})}
        new = _tidy(with_metadata(new, **{key: old["metadata"].get(key) for key in _SET_BY_SERVER}))
        if call.kind.plural in self._with_status:
            new["status"] = old["status"]
        fixed = ["roleRef", *["data", "immutable"] * old.get("immutable", False)]
        if any(new.get(field) != old.get(field) for field in fixed):
            raise StatusError(422, "Invalid", "field is immutable", causes=[{"field": "data", "message": "immutable"}])
        had, has = (set(each["metadata"].get("finalizers", ())) for each in (old, new))
        if "deletionTimestamp" in old["metadata"] and has - had:
            raise StatusError(422, "Invalid", "no new finalizers can be added if the object is being deleted")
        return with_metadata(new, generation=old["metadata"]["generation"] + (_content(new) != _content(old)))

    def _check_pod(self, call, pod):
        labels = labels_of(self.store.find("namespaces", call.namespace))
        level, security = labels.get(_LEVEL, "privileged"), pod["spec"]["containers"][0]["securityContext"]
        needs_profile = level == "restricted" and labels.get(f"{_LEVEL}-version") != "v1.0"
        adds = level != "privileged" and "add" in security.get("capabilities", ())
        if adds or (needs_profile and "seccompProfile" not in security):
            raise _forbidden(f"violates PodSecurity {level}")

    async def _admit(self, call, old, new):
        if call.user == HEDGEROW_USER:
            return new
        if new and call.kind in (kinds.ROLE, kinds.ROLE_BINDING) and call.user != rbac.ADMIN:
            role = new if call.kind == kinds.ROLE else rbac.role_of(self.store, new)
            is_unchanged = old and _content(old) == _content(new)
            if not is_unchanged and not (role and rbac.holds(self.store, call.user, role, call.namespace)):
                raise _forbidden(f"{call.user} is attempting to grant RBAC permissions not currently held")
        operation = "CREATE" if not old else "UPDATE" if new else "DELETE"
        for configuration in (MUTATING, VALIDATING):
            hooks = (hook for each in self.store.list(configuration.plural) for hook in each["webhooks"])
            due = {hook["clientConfig"]["url"]: hook for hook in hooks if self._is_due(hook, call, operation, old, new)}
            due.pop("", None)  # The controller has yet to set its secret path.
            for path, hook in due.items():
                response = (await self._call_webhook(path, self._review(call, operation, old, new)))["response"]
                if not response["allowed"]:
                    status = response["status"]
                    message = f'admission webhook "{hook["name"]}" denied the request: {status["message"]}'
                    raise StatusError(status["code"], status["reason"], message)
                self.warnings[call.user] += response.get("warnings", [])
                if "patch" in response:
                    new = _patched(new, json.loads(b64decode(response["patch"])))
        return new

    def _is_due(self, hook, call, operation, old, new):
        resource = "/".join(filter(None, (call.kind.plural, call.subresource)))
        if not any(resource in rule["resources"] and operation in rule["operations"] for rule in hook.get("rules", ())):
            return False
        if hook["name"].startswith("resourcesquotasstatus.") and _is_within_allowance(old, new):
            return False
        namespace = (new or old) if call.kind == NAMESPACE else self.store.find("namespaces", call.namespace)
        return (not namespace or _selects(hook.get("namespaceSelector"), labels_of(namespace))) and any(
            _selects(hook.get("objectSelector"), labels_of(each)) for each in (old, new) if each
        )

    def _review(self, call, operation, old, new):
        request = {
            "uid": str(self.store.version),
            "operation": operation,
            "resource": {"group": call.kind.group, "resource": call.kind.plural},
            "subResource": call.subresource,
            "name": call.name,
            "namespace": call.name if call.kind == NAMESPACE else call.namespace,
            "userInfo": {"username": call.user, "groups": ["system:authenticated"]},
            "dryRun": call.dry_run,
        }
        return {"request": request | {"object": new, "oldObject": old}}

    async def _charge(self, call, item):
        """Check every quota of the namespace, and then raise their usage, which Hedgerow may refuse."""
        raised = {}
        for quota in self.store.list("resourcequotas", call.namespace) if call.namespace else ():
            name, hard, used = quota["metadata"]["name"], quota["status"].get("hard", {}), quota["status"].get("used")
            for key in (key for key in hard if counted_in(key) == call.kind.plural):
                if (total := amount(used[key]) + charge(key, item)) > amount(hard[key]):
                    raise _forbidden(f"exceeded quota: {name}, limited: {key}={hard[key]}")
                raised[name] = merged(raised.get(name, quota), {"status": {"used": {key: spell(total)}}})
        for name, quota in () if call.dry_run else raised.items():
            path = f"/api/v1/namespaces/{call.namespace}/resourcequotas/{name}/status"
            try:
                await self.write("system:apiserver", "PUT", path, {}, quota)
            except StatusError as error:
                if str(error).startswith("admission "):
                    raise
                return await self._charge(call, item)
        return None
