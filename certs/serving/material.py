"""The contents of the certificate Secret, and how new ones are made. Names and encodings are those HNC reads."""

import ipaddress
from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple, Self, TypeVar

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from certs.errors import CertificateError
from shared.api.names import is_dns_label, quote

AUTHORITY_LIFE = timedelta(days=3650)
SERVING_LIFE = timedelta(days=365)
BACKDATE = timedelta(hours=1)  # Absorbs clock skew between us and the API servers.

PrivateKey = rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey
_E = TypeVar("_E", bound=x509.ExtensionType)

_AUTHORITY_NAME = x509.Name(
    [x509.NameAttribute(NameOID.ORGANIZATION_NAME, "hnc"), x509.NameAttribute(NameOID.COMMON_NAME, "hnc-ca")]
)


class Pair(NamedTuple):
    certificate: x509.Certificate
    key: PrivateKey


class Material(NamedTuple):
    authority: Pair | None = None  # The CA that signs from now on.
    outgoing: tuple[x509.Certificate, ...] = ()  # Earlier CAs, trusted while a replica may still depend on them.
    serving: Pair | None = None

    @classmethod
    def from_data(cls, data: Mapping[str, str]) -> Self:
        """Read a Secret's `data`. Whatever is damaged counts as absent."""
        trusted = read_certificates(data.get("ca.crt", ""))
        authority = _pair([ca for ca in trusted if _can_sign(ca)], data.get("ca.key", ""))
        outgoing = tuple(ca for ca in trusted if not authority or ca != authority.certificate)
        return cls(authority, outgoing, _pair(read_certificates(data.get("tls.crt", ""))[:1], data.get("tls.key", "")))

    def to_data(self) -> dict[str, str]:
        data = {"ca.crt": self.bundle}
        if self.authority:
            data["ca.key"] = _write_key(self.authority.key)
        if self.serving:
            data |= {
                "tls.crt": _write_certificates([self.serving.certificate]),
                "tls.key": _write_key(self.serving.key),
            }
        return data

    @property
    def trusted(self) -> tuple[x509.Certificate, ...]:
        return (self.authority.certificate, *self.outgoing) if self.authority else self.outgoing

    @property
    def bundle(self) -> str:
        """The value of `caBundle`."""
        return _write_certificates(self.trusted)


def new_authority(now: datetime, life: timedelta = AUTHORITY_LIFE) -> Pair:
    # RSA, because HNC can read no other CA key, and a cluster may be handed back to it.
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    certificate = (
        _draft(_AUTHORITY_NAME, _AUTHORITY_NAME, key, now, life, signs_certificates=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
    return Pair(certificate, key)


def new_serving(authority: Pair, hosts: Iterable[str], now: datetime, life: timedelta = SERVING_LIFE) -> Pair:
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "hedgerow-webhook")])
    draft = (
        _draft(subject, authority.certificate.subject, key, now, life, signs_certificates=False)
        .add_extension(x509.SubjectAlternativeName(map(_general_name, sorted(hosts))), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
    )
    # During an overlap two CAs have the same name, and this tells them apart.
    if identifier := _extension(authority.certificate, x509.SubjectKeyIdentifier):
        named = x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(identifier)
        draft = draft.add_extension(named, critical=False)
    return Pair(draft.sign(authority.key, hashes.SHA256()), key)


def canonical_host(host: str) -> str:
    """Spell a DNS name or an IP address as `hosts_of` will."""
    try:
        return str(ipaddress.ip_address(host))
    except ValueError:
        if not all(is_dns_label(part) for part in host.lower().split(".")):
            raise CertificateError(f"cannot certify {quote(host)}: it is no DNS name or IP address") from None
        return host.lower()


def hosts_of(certificate: x509.Certificate) -> frozenset[str]:
    names = _extension(certificate, x509.SubjectAlternativeName) or ()
    return frozenset(str(name.value).lower() for name in names if isinstance(name, x509.DNSName | x509.IPAddress))


def is_issued_by(certificate: x509.Certificate, authority: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(authority)
    except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
        return False
    return True


def read_certificates(encoded: str) -> list[x509.Certificate]:
    """Read PEM in base64, as a Secret and a `caBundle` hold it."""
    try:
        return x509.load_pem_x509_certificates(b64decode(encoded))
    except (ValueError, x509.InvalidVersion):
        return []


def _pair(candidates: Iterable[x509.Certificate], encoded_key: str) -> Pair | None:
    try:
        key = _read_key(encoded_key)
        if isinstance(key, PrivateKey):
            return next((Pair(each, key) for each in candidates if each.public_key() == key.public_key()), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        pass
    return None


@lru_cache(maxsize=4)
def _read_key(encoded: str) -> object:
    """Checking an RSA key takes tens of milliseconds, and the Secret is read far more often than it changes."""
    return serialization.load_pem_private_key(b64decode(encoded), password=None)


def _can_sign(certificate: x509.Certificate) -> bool:
    constraints = _extension(certificate, x509.BasicConstraints)
    return constraints is not None and constraints.ca


def _extension(certificate: x509.Certificate, kind: type[_E]) -> _E | None:
    try:
        return certificate.extensions.get_extension_for_class(kind).value
    except (ValueError, x509.ExtensionNotFound, x509.DuplicateExtension, x509.UnsupportedGeneralNameType):
        return None


def _draft(
    subject: x509.Name, issuer: x509.Name, key: PrivateKey, now: datetime, life: timedelta, *, signs_certificates: bool
) -> x509.CertificateBuilder:
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=signs_certificates,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        crl_sign=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - BACKDATE)
        .not_valid_after(now + life)
        .add_extension(x509.BasicConstraints(ca=signs_certificates, path_length=None), critical=True)
        .add_extension(usage, critical=True)
    )


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _write_certificates(certificates: Iterable[x509.Certificate]) -> str:
    return b64encode(b"".join(each.public_bytes(serialization.Encoding.PEM) for each in certificates)).decode()


def _write_key(key: PrivateKey) -> str:
    pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    )
    return b64encode(pem).decode()
