"""The AdmissionReview that comes in, and the verdict that goes out."""

import base64
from collections.abc import Callable, Sequence
from http import HTTPStatus
from typing import Any, Literal, NamedTuple, Self, TypeVar

import orjson
from pydantic import BaseModel, Field, PrivateAttr, StrictInt, ValidationError, model_validator

from shared.admission.cel import COLLECTORS
from shared.api.models import Model
from shared.api.names import is_dns_label, quote
from shared.api.resource import NAMESPACES, Json

T = TypeVar("T")

_REASONS = {
    HTTPStatus.BAD_REQUEST: "BadRequest",
    HTTPStatus.FORBIDDEN: "Forbidden",
    HTTPStatus.CONFLICT: "Conflict",
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: "RequestEntityTooLarge",
    HTTPStatus.UNPROCESSABLE_ENTITY: "Invalid",
    HTTPStatus.TOO_MANY_REQUESTS: "TooManyRequests",
    HTTPStatus.INTERNAL_SERVER_ERROR: "InternalError",
    HTTPStatus.SERVICE_UNAVAILABLE: "ServiceUnavailable",
}
# A stored object's UID and version go into ledgers. Real ones have at most 36 characters.
_LONGEST_IDENTITY = 64


class User(Model):
    username: str = ""
    uid: str = ""
    groups: list[str] | None = None
    extra: dict[str, list[str]] | None = None


class Target(Model):
    group: str = ""
    resource: str = ""

    @property
    def name(self) -> str:
        """As in `Resource.name`."""
        return f"{self.resource}.{self.group}" if self.group else self.resource


class _Owner(BaseModel):
    api_version: str = Field("", alias="apiVersion")
    kind: str = ""
    name: str = ""
    uid: str = ""


class _Metadata(BaseModel):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    version: str = Field("", alias="resourceVersion")
    generation: StrictInt = 0
    created: str | None = Field(None, alias="creationTimestamp")
    deleted: str | None = Field(None, alias="deletionTimestamp")
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    finalizers: list[str] | None = None
    owner_references: list[_Owner] | None = Field(None, alias="ownerReferences")


class _Object(BaseModel):
    """The parts of any object that the checks rely on. The checks themselves get the plain dict."""

    metadata: _Metadata


class _Objects(Model):
    object: _Object | None
    old_object: _Object | None


class Request(Model):
    uid: str
    operation: Literal["CREATE", "UPDATE", "DELETE"]
    resource: Target = Target.model_validate({})
    sub_resource: str = ""
    namespace: str = ""
    user_info: User = User.model_validate({})
    dry_run: bool | None = None
    new: Json | None = Field(None, alias="object")
    old: Json | None = Field(None, alias="oldObject")
    _warnings: tuple[str, ...] = PrivateAttr(())
    _secret: str = PrivateAttr("")

    @model_validator(mode="after")
    def _check_objects(self) -> Self:
        _Objects.model_validate({"object": self.new, "oldObject": self.old})
        # For a Namespace this is its own name, which the API server checks only after the mutating webhooks.
        if self.namespace and not is_dns_label(self.namespace) and self.resource.resource != NAMESPACES.plural:
            raise ValueError(f"{quote(self.namespace, 80)} cannot be the name of a namespace")
        stored = self.old["metadata"] if self.old else {}
        if any(len(str(stored.get(field, ""))) > _LONGEST_IDENTITY for field in ("uid", "resourceVersion")):
            raise ValueError("the oldObject has a uid or resourceVersion that no stored object can have")
        # The checks infer the operation from which objects are present.
        for field, item, absent_on in (("object", self.new, "DELETE"), ("oldObject", self.old, "CREATE")):
            if (item is None) != (self.operation == absent_on):
                raise ValueError(f"{self.operation} needs {'an' if item is None else 'no'} {field}")
        return self

    @property
    def metadata(self) -> Json:
        """The metadata of the object as it would be or, for a deletion, as it is."""
        metadata: Json = (self.new or self.old or {}).get("metadata", {})
        return metadata

    @property
    def name(self) -> str:
        # The request's own name field is empty when a whole collection is deleted.
        return str(self.metadata.get("name", ""))

    @property
    def labels(self) -> dict[str, str]:
        return self.metadata.get("labels") or {}

    @property
    def annotations(self) -> dict[str, str]:
        return self.metadata.get("annotations") or {}

    @property
    def keeps_spec(self) -> bool:
        return bool(self.old and self.new and self.old.get("spec") == self.new.get("spec"))

    @property
    def secret(self) -> str:
        """The secret in the path that it was sent to, where the route has one. It is for the handler to check."""
        return self._secret

    def sent_with(self, secret: str) -> None:
        self._secret = secret

    @property
    def username(self) -> str:
        return self.user_info.username

    @property
    def is_from_collector(self) -> bool:
        """The garbage collector may write anything, but acts for whoever set an owner, so its rights prove nothing."""
        return self.username in COLLECTORS

    @property
    def gains_owner(self) -> bool:
        old, new = self.read(lambda item: {each.get("uid") for each in item["metadata"].get("ownerReferences") or ()})
        return bool(new and new - (old or set()))

    @property
    def added_finalizers(self) -> list[str]:
        old, new = self.read(lambda item: set(item["metadata"].get("finalizers") or ()))
        return sorted((new or set()) - (old or set()))

    def read(self, parse: Callable[[Json], T]) -> tuple[T | None, T | None]:
        """Parse the old and the new object. The request's namespace counts, whatever their metadata says."""
        old, new = (
            parse(item | {"metadata": item["metadata"] | {"namespace": self.namespace}}) if item else None
            for item in (self.old, self.new)
        )
        return old, new

    def annotate(self, key: str, value: str) -> "Approval":
        return Approval([{"op": "add", "path": "/metadata/annotations", "value": self.annotations | {key: value}}])

    def warn(self, message: str) -> None:
        """Tell the caller this, if the request is admitted."""
        if message not in self._warnings:
            self._warnings += (message,)

    def approve(self, approval: "Approval") -> "Approval":
        return approval._replace(warnings=[*approval.warnings, *self._warnings])


class Review(Model):
    request: Request


class Denial(Exception):  # noqa: N818
    """Says what was refused, why, and what to do next."""

    def __init__(self, code: HTTPStatus, message: str, *, reason: str = "", details: Json | None = None) -> None:
        super().__init__(message)
        self.status: Json = {"status": "Failure", "code": int(code), "reason": reason or _REASONS[code]}
        self.status |= {"message": message} | ({"details": details} if details else {})

    @classmethod
    def forbidden(cls, message: str) -> Self:
        return cls(HTTPStatus.FORBIDDEN, message)

    @classmethod
    def conflict(cls, message: str) -> Self:
        return cls(HTTPStatus.CONFLICT, message)

    def with_cause(self, reason: str) -> Self:
        """Add a reason that a program can act on, whatever the message says."""
        self.status.setdefault("details", {}).setdefault("causes", []).append({"reason": reason})
        return self

    @classmethod
    def invalid(cls, kind: str, name: str, causes: Sequence[tuple[str, str]]) -> Self:
        """Refuse some fields, each given with its explanation. These are what kubectl prints."""
        listed = [{"reason": "FieldValueInvalid", "field": field, "message": message} for field, message in causes]
        summary = "; ".join(f"{field}: {message}" for field, message in causes)
        details = {"kind": kind, "name": name, "causes": listed}
        return cls(HTTPStatus.UNPROCESSABLE_ENTITY, f"this {kind} is invalid: {summary}", details=details)

    @classmethod
    def overloaded(cls, message: str) -> Self:
        """Refuse for now. The API server turns the delay into a Retry-After, which kubectl and client-go obey."""
        return cls(HTTPStatus.TOO_MANY_REQUESTS, f"{message}; try again shortly", details={"retryAfterSeconds": 1})

    @classmethod
    def undecodable(cls, what: str, error: ValidationError) -> Self:
        # The input is left out, since it may be a Secret.
        errors = error.errors(include_input=False, include_url=False)[:5]
        faults = "; ".join(f"{'.'.join(map(str, each['loc'])) or 'body'}: {each['msg']}" for each in errors)
        return cls(HTTPStatus.BAD_REQUEST, f"cannot read the {what}: {faults}")


class Approval(NamedTuple):
    patch: Sequence[Json] = ()
    warnings: Sequence[str] = ()


def reply(uid: str, verdict: Approval | Denial) -> bytes:
    response: dict[str, Any] = {"uid": uid, "allowed": isinstance(verdict, Approval)}
    if isinstance(verdict, Denial):
        response["status"] = verdict.status
    else:
        if verdict.patch:
            response |= {"patchType": "JSONPatch", "patch": base64.b64encode(orjson.dumps(verdict.patch)).decode()}
        if verdict.warnings:
            response["warnings"] = list(verdict.warnings)
    return orjson.dumps({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
