"""One certificate authority, and the identities that it signs."""

import datetime
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

Role = Literal["server", "site", "operator"]

AUTHORITY_LIFETIME = datetime.timedelta(days=3650)
LIFETIME = datetime.timedelta(days=365)
_CLOCK_SKEW = datetime.timedelta(hours=1)
_FILES = {"ca": "ca.crt", "certificate": "tls.crt", "key": "tls.key"}


def server_name(uid: str) -> str:
    """The TLS name of an experiment's server, whatever address it is reached at."""
    return f"{uid}.experiment.fedwright.internal"


@dataclass(frozen=True)
class Identity:
    """Who a certificate speaks for. Every identity holds for one experiment only."""

    uid: str
    role: Role
    site: str = ""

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
        _builder(name, name, key, AUTHORITY_LIFETIME)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(x509.KeyUsage(False, False, False, False, False, True, True, False, False), critical=True)
        .sign(key, hashes.SHA256())
        .public_bytes(serialization.Encoding.PEM)
    )
    return Credentials(certificate, certificate, _pem(key))


def issue(authority: Credentials, identity: Identity, lifetime: datetime.timedelta = LIFETIME) -> Credentials:
    """A new key and its certificate. Only a server's can accept connections, and only the others can make them."""
    signer = serialization.load_pem_private_key(authority.key, None)
    assert isinstance(signer, ec.EllipticCurvePrivateKey)
    key = ec.generate_private_key(ec.SECP256R1())
    serves = identity.role == "server"
    name = x509.DNSName(server_name(identity.uid)) if serves else x509.UniformResourceIdentifier(identity.uri)
    usage = ExtendedKeyUsageOID.SERVER_AUTH if serves else ExtendedKeyUsageOID.CLIENT_AUTH
    issuer = x509.load_pem_x509_certificate(authority.certificate).subject
    certificate = (
        _builder(_name(f"fedwright {identity.role}"), issuer, key, lifetime)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.SubjectAlternativeName([name]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([usage]), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
        .sign(signer, hashes.SHA256())
    )
    return Credentials(authority.certificate, certificate.public_bytes(serialization.Encoding.PEM), _pem(key))


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _builder(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey, lifetime: datetime.timedelta
) -> x509.CertificateBuilder:
    now = datetime.datetime.now(datetime.UTC)
    return x509.CertificateBuilder(
        issuer, subject, key.public_key(), x509.random_serial_number(), now - _CLOCK_SKEW, now + lifetime
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)


def _pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
