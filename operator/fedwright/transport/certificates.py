"""One certificate authority, and the identities that it signs."""

import datetime
import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

Role = Literal["server", "site", "operator", "hub", "member"]

MEMBERSHIP_NAME, ENROLMENT_NAME = "hub.fedwright.internal", "enrol.fedwright.internal"
"""The TLS names of the hub's operator, for members and for those who are not yet."""

AUTHORITY_LIFETIME = datetime.timedelta(days=3650)
LIFETIME = datetime.timedelta(days=365)
_CLOCK_SKEW = datetime.timedelta(hours=1)
_FILES = {"ca": "ca.crt", "certificate": "tls.crt", "key": "tls.key"}


def server_name(uid: str, namespace: str | None = None) -> str:
    """The TLS name of an experiment's server, whatever address it is reached at. Members add its namespace."""
    return ".".join(filter(None, [uid, namespace, "experiment.fedwright.internal"]))


@dataclass(frozen=True)
class Identity:
    """Who a certificate speaks for. `uid` is one experiment's, or for a member that FederatedMember's."""

    uid: str
    role: Role
    site: str = ""
    namespace: str | None = None
    """Of a server that members dial."""
    enrolment: str | None = None
    """Of a site at a member: the `fingerprint` of the member's key, so that it is void once that key is."""

    @property
    def host_names(self) -> list[str]:
        """Empty for an identity that only makes connections."""
        if self.role == "server":
            return sorted({server_name(self.uid), server_name(self.uid, self.namespace)})
        return [MEMBERSHIP_NAME, ENROLMENT_NAME] if self.role == "hub" else []

    @property
    def uri(self) -> str:
        return f"fedwright://{self.uid}/{self.role}/{self.site}"


@dataclass(frozen=True)
class Credentials:
    """PEM files, under the names that a Kubernetes TLS Secret gives them."""

    ca: bytes
    certificate: bytes
    key: bytes

    def files(self) -> dict[str, bytes]:
        return {name: getattr(self, field) for field, name in _FILES.items()}

    @classmethod
    def from_files(cls, files: dict[str, bytes]) -> Self:
        return cls(**{field: files[name] for field, name in _FILES.items()})

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls.from_files({name: (folder / name).read_bytes() for name in _FILES.values()})

    def write(self, folder: Path) -> Path:
        folder.mkdir(mode=0o700, parents=True)
        for name, data in self.files().items():
            (folder / name).write_bytes(data)
        return folder


def create_authority() -> Credentials:
    key = ec.generate_private_key(ec.SECP256R1())
    name = _name("fedwright authority")
    certificate = (
        _builder(name, name, key.public_key(), AUTHORITY_LIFETIME)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(x509.KeyUsage(False, False, False, False, False, True, True, False, False), critical=True)
        .sign(key, hashes.SHA256())
        .public_bytes(serialization.Encoding.PEM)
    )
    return Credentials(certificate, certificate, _pem(key))


def issue(authority: Credentials, identity: Identity, lifetime: datetime.timedelta = LIFETIME) -> Credentials:
    """A new key and its certificate."""
    key = ec.generate_private_key(ec.SECP256R1())
    return Credentials(authority.certificate, certify(authority, identity, key.public_key(), lifetime), _pem(key))


def certify(
    authority: Credentials, identity: Identity, key: ec.EllipticCurvePublicKey, lifetime: datetime.timedelta = LIFETIME
) -> bytes:
    """A certificate that can either accept connections or make them, never both."""
    signer = serialization.load_pem_private_key(authority.key, None)
    assert isinstance(signer, ec.EllipticCurvePrivateKey)
    hosts: list[x509.GeneralName] = [x509.DNSName(name) for name in identity.host_names]
    names = hosts or [x509.UniformResourceIdentifier(identity.uri)]
    usage = ExtendedKeyUsageOID.SERVER_AUTH if hosts else ExtendedKeyUsageOID.CLIENT_AUTH
    issuer = x509.load_pem_x509_certificate(authority.certificate).subject
    certificate = (
        _builder(_name(identity.enrolment or f"fedwright {identity.role}"), issuer, key, lifetime)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.ExtendedKeyUsage([usage]), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
        .sign(signer, hashes.SHA256())
    )
    return certificate.public_bytes(serialization.Encoding.PEM)


def new_key() -> bytes:
    return _pem(ec.generate_private_key(ec.SECP256R1()))


def signing_request(key: bytes) -> bytes:
    """It only proves that the key is held. The signer decides whom the certificate names."""
    private = serialization.load_pem_private_key(key, None)
    assert isinstance(private, ec.EllipticCurvePrivateKey)
    request = x509.CertificateSigningRequestBuilder(_name("fedwright")).sign(private, hashes.SHA256())
    return request.public_bytes(serialization.Encoding.PEM)


def requested_key(csr: bytes) -> ec.EllipticCurvePublicKey:
    """Raises ValueError unless its sender holds this P-256 key."""
    try:
        request = x509.load_pem_x509_csr(csr)
        key = request.public_key()
        if isinstance(key, ec.EllipticCurvePublicKey) and key.curve.name == "secp256r1" and request.is_signature_valid:
            return key
    except (UnsupportedAlgorithm, x509.InvalidVersion):
        pass
    raise ValueError("it is not a signed request for a P-256 key")


def certified_key(certificate: bytes) -> ec.EllipticCurvePublicKey:
    key = x509.load_pem_x509_certificate(certificate).public_key()
    if not isinstance(key, ec.EllipticCurvePublicKey):
        raise ValueError("it is not a certificate for a P-256 key")
    return key


def fingerprint(key: ec.EllipticCurvePublicKey) -> str:
    encoded = key.public_bytes(serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
    return hashlib.sha256(encoded).hexdigest()


def expiry(certificate: bytes) -> datetime.datetime:
    return x509.load_pem_x509_certificate(certificate).not_valid_after_utc


def is_due(certificate: bytes) -> bool:
    """Whether to renew it: half of `LIFETIME` is left, which bridges a long outage."""
    return expiry(certificate) - datetime.datetime.now(datetime.UTC) < LIFETIME / 2


def renewals(since: datetime.datetime, now: datetime.datetime) -> int:
    """How often a certificate that was first needed at `since` has had to be replaced."""
    return max(0, (now - since) // (LIFETIME / 2))


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _builder(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePublicKey, lifetime: datetime.timedelta
) -> x509.CertificateBuilder:
    now = datetime.datetime.now(datetime.UTC)
    return x509.CertificateBuilder(
        issuer, subject, key, x509.random_serial_number(), now - _CLOCK_SKEW, now + lifetime
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)


def _pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
