"""Finds and merges kubeconfig files as kubectl does, and picks one cluster and one user from them.

The `kubernetes` package's reader is not used here. It lets the last file's current-context win where kubectl
takes the first, quotes whole user entries in its errors, tokens included, and is slow to import.
"""

import base64
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

from shared.api.names import quote, quote_all
from shared.api.resource import Json
from shared.kube.errors import ConfigError

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")

_T = TypeVar("_T")
_SECTIONS = ("cluster", "user", "context")

# A flag also displaces the settings that would otherwise outrank or contradict it.
_DISPLACED = {
    "certificate-authority": ("certificate-authority-data", "insecure-skip-tls-verify"),
    "insecure-skip-tls-verify": ("certificate-authority", "certificate-authority-data"),
    "server": ("tls-server-name",),
    "client-certificate": ("client-certificate-data",),
    "client-key": ("client-key-data",),
    "token": ("tokenFile",),
}


@dataclass(frozen=True)
class Overrides:
    """kubectl's connection flags. An empty value leaves the kubeconfig's setting as it is."""

    context: str = ""
    cluster: str = ""
    user: str = ""
    namespace: str = ""
    server: str = ""
    tls_server_name: str = ""
    certificate_authority: str = ""
    insecure_skip_tls_verify: bool = False
    client_certificate: str = ""
    client_key: str = ""
    token: str = field(default="", repr=False)
    username: str = ""
    password: str = field(default="", repr=False)
    as_user: str = ""
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()


@dataclass(frozen=True)
class Entry:
    """One mapping from a kubeconfig. Its readers check types, and their errors name a field but never its value."""

    where: str
    fields: Json = field(default_factory=dict, repr=False)
    file: Path | None = None
    name: str = ""

    def error(self, problem: str) -> ConfigError:
        return ConfigError(f"{self.where}: {problem}")

    def text(self, key: str) -> str:
        return self._typed(key, str, "text; put its value in quotes").strip()

    def flag(self, key: str) -> bool:
        return self._typed(key, bool, "true or false")

    def texts(self, key: str) -> list[str]:
        values = self._typed(key, list, "a list")
        if not all(isinstance(value, str) for value in values):
            raise self.error(f"each item of {key} must be text; put it in quotes")
        return list(values)

    def child(self, key: str) -> "Entry":
        return Entry(f"{self.where}, {key}", self._typed(key, dict, "a mapping"), self.file, self.name)

    def children(self, key: str) -> list["Entry"]:
        items = self._typed(key, list, "a list")
        if not all(isinstance(item, dict) for item in items):
            raise self.error(f"each item of {key} must be a mapping")
        return [Entry(f"{self.where}, {key}[{index}]", item, self.file) for index, item in enumerate(items)]

    def path(self, key: str) -> Path:
        """A relative path starts from the kubeconfig that holds it."""
        return (self.file.parent if self.file else Path()) / self.text(key)

    def read(self, key: str) -> bytes:
        """Give the content of `<key>-data`, or else of the file that `key` names, or else nothing."""
        if data := self.text(f"{key}-data"):
            try:
                return base64.b64decode("".join(data.split()), validate=True)
            except ValueError:
                raise self.error(f"{key}-data is not valid base64") from None
        if not self.text(key):
            return b""
        path = self.path(key)
        try:
            content = path.read_bytes().removeprefix(b"\xef\xbb\xbf").strip()
        except (OSError, ValueError) as error:
            if len(self.text(key)) > 200 or self.text(key).startswith(("-----", "LS0t", "eyJ")):
                raise self.error(f"{key} must name a file, but seems to hold a file's content") from None
            raise self.error(f"cannot read {key} {quote(str(path))}: {_cause(error)}") from None
        if not content:
            raise self.error(f"{key} {quote(str(path))} is empty")
        return content

    def overridden(self, flags: Json) -> "Entry":
        given = {key: value for key, value in flags.items() if value}
        if not given:
            return self
        displaced = {other for key in given for other in _DISPLACED.get(key, ())}
        kept = {key: value for key, value in self.fields.items() if key not in displaced}
        where = f"{self.where} with the flags given" if self.fields else "the flags given"
        return Entry(where, kept | given, self.file, self.name)

    def _typed(self, key: str, kind: type[_T], description: str) -> _T:
        value = self.fields.get(key)
        if value is None:
            return kind()
        if not isinstance(value, kind):
            raise self.error(f"{key} must be {description}")
        return value


class Profile(NamedTuple):
    cluster: Entry
    user: Entry
    namespace: str


def load_profile(kubeconfig: Path | None, overrides: Overrides, *, prefer_in_cluster: bool) -> Profile:
    """Take the first of: the given file, the files in $KUBECONFIG, the Pod's account, ~/.kube/config.

    Without `prefer_in_cluster` the order is kubectl's, in which the Pod's account is the last resort.
    """
    if kubeconfig is not None:
        return _with_flags(_select([_read(kubeconfig)], overrides), overrides)
    listed = [Path(path.strip()) for path in os.environ.get("KUBECONFIG", "").split(os.pathsep) if path.strip()]
    paths = listed or [Path("~/.kube/config")]
    # A mistyped $KUBECONFIG must not turn a server's work onto the cluster that it happens to run in.
    pod = None if overrides.context or (listed and prefer_in_cluster) else _in_cluster()
    if pod and prefer_in_cluster:
        return _with_flags(pod, overrides)
    if files := [_read(path) for path in paths if os.path.exists(_expand(path))]:  # noqa: PTH110 (it never raises)
        return _with_flags(_select(files, overrides), overrides)
    if overrides.server and not overrides.context:
        return _with_flags(Profile(Entry("the flags given"), Entry("the flags given"), ""), overrides)
    if pod:
        return _with_flags(pod, overrides)
    raise ConfigError(
        f"found no kubeconfig at {quote_all([str(path) for path in paths])}; "
        "name an existing file with --kubeconfig or $KUBECONFIG"
    )


def _in_cluster() -> Profile | None:
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT")
    if not (host and port and os.path.exists(SERVICE_ACCOUNT / "token")):  # noqa: PTH110
        return None
    where = "the Pod's service account"
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    cluster = Entry(where, {"server": server, "certificate-authority": str(SERVICE_ACCOUNT / "ca.crt")})
    try:
        namespace = os.environ.get("POD_NAMESPACE") or (SERVICE_ACCOUNT / "namespace").read_text().strip()
    except OSError:
        namespace = ""
    return Profile(cluster, Entry(where, {"tokenFile": str(SERVICE_ACCOUNT / "token")}), namespace)


def _read(path: Path) -> Entry:
    import yaml  # A Pod has no kubeconfig, and is spared the megabyte.

    path = _expand(path)
    file = Entry(f"kubeconfig {quote(str(path))}")
    try:
        # Given bytes, the parser finds the encoding from a byte order mark.
        document = yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except OSError as error:
        raise file.error(f"cannot read it: {_cause(error)}") from None
    except yaml.MarkedYAMLError as error:
        # The error's own text quotes the line, which may hold a credential.
        problem = re.sub(r""" ?(['"]).{3,}\1""", "", error.problem or "")
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise file.error(f"not valid YAML{line}: {problem}") from None
    except yaml.YAMLError:
        raise file.error("not valid YAML: it holds bytes that are not UTF-8 text") from None
    except (ValueError, LookupError, AttributeError, RecursionError):
        raise file.error("not valid YAML: a value cannot be read as the date, number or tag it looks like") from None
    if document is not None and not (isinstance(document, dict) and document.get("kind") in (None, "", "Config")):
        raise file.error("not a kubeconfig, which is a mapping of kind Config with clusters, users and contexts")
    return Entry(file.where, document or {}, path.absolute())


def _select(files: list[Entry], overrides: Overrides) -> Profile:
    """Merge `files`, of which the first to set a name or the current context wins, and follow the context."""
    merged = Entry(files[0].where if len(files) == 1 else f"kubeconfigs {quote_all([str(f.file) for f in files])}")
    known: dict[str, dict[str, Entry]] = {section: {} for section in _SECTIONS}
    for file in reversed(files):
        for section in _SECTIONS:
            known[section] |= _named(file, section)

    def find(section: str, name: str) -> Entry:
        if name and name not in known[section]:
            choices = quote_all(sorted(known[section])) or "none"
            raise merged.error(f"there is no {section} {quote(name)}; the {section}s are: {choices}")
        return known[section][name] if name else merged

    current = overrides.context or next((name for file in files if (name := file.text("current-context"))), "")
    context = find("context", current)
    cluster = overrides.cluster or context.text("cluster")
    if not cluster and not overrides.server:
        if current:
            raise context.error("it names no cluster")
        if not known["context"]:
            raise merged.error("it has no contexts, so it names no cluster")
        raise merged.error("no current-context is set; choose one with `kubectl config use-context`")
    user = overrides.user or context.text("user")
    return Profile(find("cluster", cluster), find("user", user), context.text("namespace"))


def _named(file: Entry, section: str) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    for item in file.children(f"{section}s"):
        name = item.text("name")
        if name in entries:
            raise file.error(f"two {section}s are named {quote(name)}; rename or remove one")
        entries[name] = Entry(f"{file.where}, {section} {quote(name)}", item.child(section).fields, file.file, name)
    return entries


def _with_flags(profile: Profile, flags: Overrides) -> Profile:
    cluster = {
        "server": flags.server,
        "tls-server-name": flags.tls_server_name,
        "certificate-authority": _from_here(flags.certificate_authority),
        "insecure-skip-tls-verify": flags.insecure_skip_tls_verify,
    }
    user = {
        "client-certificate": _from_here(flags.client_certificate),
        "client-key": _from_here(flags.client_key),
        "token": flags.token,
        "username": flags.username,
        "password": flags.password,
        "as": flags.as_user,
        "as-uid": flags.as_uid,
        "as-groups": list(flags.as_groups),
    }
    namespace = flags.namespace or profile.namespace or "default"
    return Profile(profile.cluster.overridden(cluster), profile.user.overridden(user), namespace)


def _from_here(path: str) -> str:
    return path and str(Path(path).absolute())


def _expand(path: Path) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path's version raises for an account with no home)


def _cause(error: OSError | ValueError) -> str:
    return (error.strerror or "unknown error").lower() if isinstance(error, OSError) else "it is not a valid path"
