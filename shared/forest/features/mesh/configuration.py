"""What mesh scoping remembers of the Istio configuration that decides where a proxy connects, and what it logs."""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple, Self

from shared.api.features.mesh import istio
from shared.api.resource import SERVICES, Json
from shared.forest.features.mesh.packed import packed
from shared.forest.features.mesh.records import Labels, labels_of

# Stands for the cluster's domain in a name that was stated in short, since a policy can change the domain.
DOMAIN = "$"
EVERYONE = frozenset({"*"})

_WORD = re.compile(r"\|?[\w.-]+", re.ASCII)
_LONGEST_NAME = 255
_MOST_LOGGING = 100  # A Telemetry's entries and their providers, together.


def service_name(name: str, namespace: str, domain: str = DOMAIN) -> str:
    return f"{name}.{namespace}.svc.{domain}"


def _identity(item: Json) -> tuple[str, str]:
    return item["metadata"]["uid"], item["metadata"]["resourceVersion"]


def _qualified(host: str, namespace: str) -> str:
    if host.startswith("*"):  # A Sidecar cannot list `*-eu.example.com`, but `*.example.com` matches it.
        return "*" + "".join(host.partition(".")[1:])
    return host if "." in host else service_name(host, namespace)


def _backend_host(backend: Json, home: str) -> str:
    name: str = backend["name"]
    return name if backend.get("kind") == "Hostname" else service_name(name, backend.get("namespace") or home)


class Route(NamedTuple):
    """A VirtualService, or a route of the Gateway API, that applies to sidecars."""

    uid: str
    version: str
    hosts: frozenset[str]  # A ServiceEntry that is the route's parent is `namespace/name`. A delegate has none.
    export_to: Collection[str]
    destinations: Collection[str]
    delegates: frozenset[tuple[str, str]] = frozenset()
    takes_port_80: bool = False  # Even for a host that has no such port, as a VirtualService for HTTP does.
    oversized: bool = False  # Its names are not kept, so it may apply to any host.

    @classmethod
    def read(cls, item: Json) -> Self | None:
        home, spec = item["metadata"]["namespace"], item.get("spec") or {}
        rules = [rule for kind in ("http", "tls", "tcp") for rule in spec.get(kind) or ()]
        matched = (name for rule in rules for match in rule.get("match") or () for name in match.get("gateways") or ())
        if spec.get("hosts") and "mesh" not in {*(spec.get("gateways") or ["mesh"]), *matched}:
            return None
        weighted = (each for rule in rules for field in ("route", "mirrors") for each in rule.get(field) or ())
        targets = [*(each.get("destination") for each in weighted), *(rule.get("mirror") for rule in rules)]
        delegates = filter(None, (rule.get("delegate") for rule in rules))
        return cls(
            *_identity(item),
            frozenset(_qualified(host, home) for host in spec.get("hosts") or () if len(host) <= _LONGEST_NAME),
            packed(spec.get("exportTo") or ()),
            packed(_qualified(each["host"], home) for each in targets if each and each.get("host")),
            frozenset((each.get("namespace") or home, each.get("name", "")) for each in delegates),
            bool(spec.get("http")),
        )._bounded()

    def _bounded(self) -> Self:
        if len(self.hosts) + len(self.destinations) + len(self.delegates) <= istio.MOST_NAMES_IN_OBJECT:
            return self
        return type(self)(self.uid, self.version, EVERYONE, self.export_to, frozenset(), oversized=True)

    @classmethod
    def read_gateway_api(cls, item: Json) -> Self | None:
        home, spec = item["metadata"]["namespace"], item.get("spec") or {}
        hosts, produces = set(), False
        for parent in spec.get("parentRefs") or ():
            kind, namespace = parent.get("kind"), parent.get("namespace") or home
            if kind in (SERVICES.kind, istio.SERVICE_ENTRIES.kind):
                name = parent["name"]
                hosts.add(service_name(name, namespace) if kind == SERVICES.kind else f"{namespace}/{name}")
                produces |= namespace == home
        if not hosts:
            return None
        rules = spec.get("rules") or ()
        backends = [backend for rule in rules for backend in rule.get("backendRefs") or ()]
        filters = (each for owner in (*rules, *backends) for each in owner.get("filters") or ())
        backends += [each["requestMirror"]["backendRef"] for each in filters if each.get("requestMirror")]
        destinations = packed(_backend_host(each, home) for each in backends)
        # A route for another namespace's Service applies only to the callers beside the route.
        export_to = frozenset(() if produces else ["."])
        return cls(*_identity(item), frozenset(hosts), export_to, destinations)._bounded()


def _texts(value: object) -> Iterator[str]:
    found = [value]
    for each in found:
        if isinstance(each, str):
            yield each
        elif isinstance(each, dict | list):
            found.extend(each.values() if isinstance(each, dict) else each)


def _names_in(value: object) -> frozenset[str]:
    """Find whatever may be a host, in a cluster's name, a URL or a script. Only names that exist will count."""
    words = {word for text in _texts(value) for word in _WORD.findall(text) if "." in word or "|" in word}
    likeliest = sorted((word[0] != "|", ".svc" not in word, word) for word in words if len(word) <= _LONGEST_NAME)
    return frozenset(word.lstrip("|") for *_, word in likeliest[: istio.MOST_NAMES_IN_OBJECT])


class Callouts(NamedTuple):
    """The hosts that an object may make Envoy call by itself. No access log shows such a call."""

    uid: str
    version: str
    names: Collection[str]

    @classmethod
    def read_filter(cls, item: Json) -> Self:
        patches = (item.get("spec") or {}).get("configPatches") or ()
        added = [each.get("patch") for each in patches if (each.get("match") or {}).get("context") != "GATEWAY"]
        declared = (item["metadata"].get("annotations") or {}).get(istio.REFERENCED_SERVICES)
        return cls(*_identity(item), packed(_names_in([added, declared])))

    @classmethod
    def read_plugin(cls, item: Json) -> Self:
        return cls(*_identity(item), packed(_names_in(item.get("spec"))))

    @classmethod
    def read_authentication(cls, item: Json) -> Self:
        rules = (item.get("spec") or {}).get("jwtRules") or ()
        addresses = [rule.get("jwksUri") or rule.get("jwks_uri") for rule in rules]
        return cls(*_identity(item), packed(_names_in(addresses)))


class Logging(NamedTuple):
    """An entry of a Telemetry's `accessLogging`."""

    providers: tuple[str, ...]
    outbound: bool
    disabled: bool
    filtered: bool


class Telemetry(NamedTuple):
    uid: str
    version: str
    created: str
    selector: Labels
    logging: tuple[Logging, ...]
    oversized: bool  # Its entries are not kept.

    @classmethod
    def read(cls, item: Json) -> Self | None:
        spec = item.get("spec") or {}
        if spec.get("targetRef") or spec.get("targetRefs"):  # Those are for gateways and waypoints.
            return None
        entries = spec.get("accessLogging") or ()
        oversized = sum(1 + len(each.get("providers") or ()) for each in entries) > _MOST_LOGGING
        logging = tuple(
            Logging(
                tuple(provider["name"].lower() for provider in each.get("providers") or ()),
                (each.get("match") or {}).get("mode") != "SERVER",
                bool(each.get("disabled")),
                bool((each.get("filter") or {}).get("expression")),
            )
            for each in (() if oversized else entries)
        )
        selector = labels_of((spec.get("selector") or {}).get("matchLabels"))
        return cls(*_identity(item), item["metadata"]["creationTimestamp"], selector, logging, oversized)


class Provider(NamedTuple):
    name: str
    kind: str  # Its field, in lower case and without underscores.
    service: str  # As `host` or `namespace/host`.
    port: str


def _fields(stated: Any) -> Json:
    """Protobuf takes `rootNamespace` and `root_namespace` alike."""
    return {key.replace("_", "").lower(): value for key, value in (stated or {}).items()}


def _providers(stated: Iterable[Json]) -> Iterator[Provider]:
    for provider in stated:
        for kind, settings in _fields(provider).items():
            if isinstance(settings, dict) and settings.get("service"):
                name, port = str(provider.get("name", "")).lower(), str(settings.get("port", ""))
                yield Provider(name, kind, settings["service"].strip(), port)


class MeshConfig(NamedTuple):
    """The key `mesh` of a ConfigMap beside istiod: that of one revision, or one that revisions share."""

    uid: str
    version: str
    revision: str
    fault: str = ""
    root_namespace: str = ""
    providers: tuple[Provider, ...] = ()
    addresses: frozenset[str] = frozenset()  # Of the tracers and collectors that proxies start with.
    default_logging: tuple[str, ...] = ()
    log_service: str = ""  # Gets the access logs where no provider is chosen.
    service_export: frozenset[str] = EVERYONE
    route_export: frozenset[str] = EVERYONE
    selective: bool = False  # Whether istiod ignores some namespaces.
    captures_dns: bool = False

    @classmethod
    def read(cls, item: Json) -> Self | None:
        import yaml  # Every server loads this module, and few meet a mesh.

        metadata, text = item["metadata"], (item.get("data") or {}).get("mesh")
        if text is None:
            return None
        usual = istio.DEFAULT_REVISION if metadata["name"] == istio.MESH_CONFIG else ""
        blank = cls(*_identity(item), (metadata.get("labels") or {}).get(istio.REVISION, usual))
        try:
            return blank._stating(_fields(yaml.safe_load(text)))
        except (yaml.YAMLError, AttributeError, TypeError, ValueError) as error:
            if metadata["name"].partition("-")[0] != istio.MESH_CONFIG:
                return None  # Some other program's.
            mark = getattr(error, "problem_mark", None)
            return blank._replace(fault=f"is not YAML at line {mark.line + 1}" if mark else "is not a MeshConfig")

    def _stating(self, mesh: Json) -> Self:
        proxy = _fields(mesh.get("defaultconfig"))
        collectors = [proxy.get(field) for field in ("tracing", "envoyaccesslogservice", "envoymetricsservice")]
        log_service = _fields(collectors[1]).get("address", "") if mesh.get("enableenvoyaccesslogservice") else ""
        return self._replace(
            root_namespace=str(mesh.get("rootnamespace") or ""),
            providers=tuple(_providers(mesh.get("extensionproviders") or ())),
            addresses=_names_in(collectors),
            default_logging=tuple(map(str.lower, _fields(mesh.get("defaultproviders")).get("accesslogging") or ())),
            log_service=str(log_service),
            service_export=frozenset(mesh.get("defaultserviceexportto") or EVERYONE),
            route_export=frozenset(mesh.get("defaultvirtualserviceexportto") or EVERYONE),
            selective=bool(mesh.get("discoveryselectors")),
            captures_dns=str((proxy.get("proxymetadata") or {}).get("ISTIO_META_DNS_CAPTURE")).lower() == "true",
        )
