"""The certificate that the webhook presents, which can be replaced while it serves."""

import asyncio
import logging
import os
import ssl
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from certs.errors import CertificateError

log = logging.getLogger(__name__)

_POLL_SECONDS = 1.0


class ServingCertificate:
    def __init__(self) -> None:
        self.loaded = asyncio.Event()
        self.chain = b""
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        # Each pair gets a context of its own, picked per handshake. Loading into a live one would break it on a
        # mismatched pair, and would keep the old certificate beside a new one with another type of key.
        self.context.sni_callback = self._pick
        self._current = self.context

    def load(self, chain: bytes, key: bytes) -> None:
        """Present this pair from the next handshake on. If it is unusable, raise and keep the last one."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            with _nameless_file(chain) as chain_path, _nameless_file(key) as key_path:
                context.load_cert_chain(chain_path, key_path, password=b"")  # With none, OpenSSL would prompt.
        except ssl.SSLError as error:
            cause = f" ({error.reason})" if error.reason else ""
            raise CertificateError(f"tls.crt and tls.key are not a matching, unencrypted PEM pair{cause}") from None
        self._current, self.chain = context, chain
        self.loaded.set()

    def _pick(self, connection: ssl.SSLSocket | ssl.SSLObject, _name: str | None, _context: object) -> None:
        connection.context = self._current


class MountedCertificate:
    """Follows the files that cert-manager or a Secret volume provides. They must be usable from the start."""

    def __init__(self, directory: Path, serving: ServingCertificate) -> None:
        self._directory = directory
        self._serving = serving
        self._pair: tuple[bytes, bytes] | None = None
        try:
            self._reload()
        except CertificateError as error:
            raise CertificateError(
                f"no serving certificate in {directory}: {error}; "
                "mount one there, name another folder with --cert-dir, or pass --enable-internal-cert-management"
            ) from None

    async def run(self) -> None:
        complaint = ""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                self._reload()
                complaint = ""
            except CertificateError as error:
                if str(error) != complaint:
                    log.warning("keeping the last certificate from %s: %s", self._directory, error)
                complaint = str(error)

    def _reload(self) -> None:
        pair = self._read("tls.crt"), self._read("tls.key")
        if pair != self._pair:
            self._serving.load(*pair)
            self._pair = pair
            log.info("loaded the serving certificate from %s", self._directory)

    def _read(self, name: str) -> bytes:
        try:
            return (self._directory / name).read_bytes()
        except OSError as error:
            raise CertificateError(f"cannot read {name}: {error.strerror}") from None


@contextmanager
def _nameless_file(content: bytes) -> Iterator[str]:
    """Give a path for `ssl`, which reads keys only from files, that leaves nothing behind however the process ends."""
    with os.fdopen(os.memfd_create("tls"), "w+b") if sys.platform == "linux" else tempfile.TemporaryFile() as file:
        file.write(content)
        file.seek(0)
        yield f"/dev/fd/{file.fileno()}"
