"""Reads the protobuf bodies that client-go sends for built-in kinds. Only the fields that the proxy uses are known."""

from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from google.protobuf.message import DecodeError

from shared.api.resource import Json

_MAGIC = b"k8s\0"
# Each message's fields, by their numbers in Kubernetes' generated.proto files. A * marks a repeated one.
_MESSAGES = {
    "Unknown": {1: "TypeMeta typeMeta", 2: "bytes raw"},
    "TypeMeta": {1: "string apiVersion", 2: "string kind"},
    "PartialObjectMetadata": {1: "ObjectMeta metadata"},
    "Namespace": {1: "ObjectMeta metadata", 2: "NamespaceSpec spec"},
    "NamespaceSpec": {1: "*string finalizers"},
    "ObjectMeta": {
        1: "string name",
        2: "string generateName",
        5: "string uid",
        6: "string resourceVersion",
        11: "*Entry labels",
        12: "*Entry annotations",
        13: "*OwnerReference ownerReferences",
        14: "*string finalizers",
    },
    "Entry": {1: "string key", 2: "string value"},
    "OwnerReference": {4: "string uid"},
    "DeleteOptions": {2: "Preconditions preconditions", 5: "*string dryRun"},
    "Preconditions": {1: "string uid", 2: "string resourceVersion"},
}


def _pool() -> descriptor_pool.DescriptorPool:
    file, field = descriptor_pb2.FileDescriptorProto(name="proxy", syntax="proto3"), descriptor_pb2.FieldDescriptorProto
    scalars = {"string": field.TYPE_STRING, "bytes": field.TYPE_BYTES}
    for message, fields in _MESSAGES.items():
        described = file.message_type.add(name=message)
        for number, text in fields.items():
            kind, name = text.removeprefix("*").split()
            label = field.LABEL_REPEATED if text.startswith("*") else field.LABEL_OPTIONAL
            typed = {"type": scalars[kind]} if kind in scalars else {"type": field.TYPE_MESSAGE, "type_name": kind}
            described.field.add(name=name, number=number, label=label, **typed)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


_POOL = _pool()


def decode(body: bytes, kind: str) -> Json:
    """Give the object as it would be in JSON, or raise ValueError."""
    outer, inner = (message_factory.GetMessageClass(_POOL.FindMessageTypeByName(each)) for each in ("Unknown", kind))
    if not body.startswith(_MAGIC):
        raise ValueError("it lacks the prefix of Kubernetes' protobuf")
    try:
        envelope = outer.FromString(body[len(_MAGIC) :])
        item: Json = json_format.MessageToDict(envelope.typeMeta) | json_format.MessageToDict(
            inner.FromString(envelope.raw)
        )
    except DecodeError as error:
        raise ValueError(str(error)) from None
    metadata = item.get("metadata", {})
    for field in metadata.keys() & {"labels", "annotations"}:
        metadata[field] = {entry.get("key", ""): entry.get("value", "") for entry in metadata[field]}
    return item
