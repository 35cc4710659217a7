"""Agreeing on a mask's key with each other site: X25519, signed with the site's identity, then HKDF."""

import datetime
import hashlib
import json
from dataclasses import dataclass

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, x25519
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from fedwright.api.messages.protocol import Advert, Change
from fedwright.privacy.secure_aggregation.masks import KEY_BYTES, Mask
from fedwright.transport.certificates import Credentials, Identity

_SIGNATURE = ec.ECDSA(hashes.SHA256())


@dataclass(frozen=True)
class Occasion:
    """What a key is for. A signature holds for nothing else."""

    uid: str
    run: int
    round: int
    model: str
    """A checksum of what the round started from."""

    def statement(self, *facts: object) -> bytes:
        parts = ["fedwright masking 2", self.uid, self.run, self.round, self.model, *facts]
        return json.dumps(parts, default=Change.model_dump).encode()


class RoundKey:
    """A site's fresh key. It is never stored."""

    def __init__(
        self, occasion: Occasion, site: str, images: int, credentials: Credentials, change: Change | None = None
    ) -> None:
        self.occasion, self._site, self._ca = occasion, site, x509.load_pem_x509_certificate(credentials.ca)
        self._private = x25519.X25519PrivateKey.generate()
        identity = serialization.load_pem_private_key(credentials.key, None)
        assert isinstance(identity, ec.EllipticCurvePrivateKey)
        key = self._private.public_key().public_bytes_raw().hex()
        signature = identity.sign(occasion.statement(site, images, change, key), _SIGNATURE).hex()
        self.advert = Advert(
            images=images, change=change, key=key, signature=signature, certificate=credentials.certificate.decode()
        )

    def masks(self, adverts: dict[str, Advert]) -> list[Mask]:
        """One for each other site, which gets the same with the other sign. Raises ValueError for a false advert."""
        listed = [(site, each.images, each.change, each.key) for site, each in sorted(adverts.items())]
        context = hashlib.sha256(self.occasion.statement(listed)).digest()
        masks = []
        for site, advert in adverts.items():
            if site != self._site:
                self._verify(site, advert)
                secret = self._private.exchange(x25519.X25519PublicKey.from_public_bytes(bytes.fromhex(advert.key)))
                masks.append(Mask(HKDF(hashes.SHA256(), KEY_BYTES, None, context).derive(secret), self._site < site))
        return masks

    def _verify(self, site: str, advert: Advert) -> None:
        try:
            certificate = x509.load_pem_x509_certificate(advert.certificate.encode())
            certificate.verify_directly_issued_by(self._ca)
            names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
            signer = certificate.public_key()
            if [name.value for name in names] != [Identity(self.occasion.uid, "site", site).uri]:
                raise ValueError("the certificate is another's")
            if certificate.not_valid_after_utc < datetime.datetime.now(datetime.UTC):
                raise ValueError("the certificate has expired")
            if not isinstance(signer, ec.EllipticCurvePublicKey):
                raise ValueError("the certificate holds no ECDSA key")
            statement = self.occasion.statement(site, advert.images, advert.change, advert.key)
            signer.verify(bytes.fromhex(advert.signature), statement, _SIGNATURE)
        except (InvalidSignature, x509.ExtensionNotFound, TypeError, ValueError) as error:
            why = str(error) or "a signature is wrong, or is for another round or model"
            raise ValueError(f"the key of site {site} is not that site's: {why}") from error
