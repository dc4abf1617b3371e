"""The PEM keys of cosign."""

import hashlib
from contextlib import suppress

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_der_public_key

from forestay.api.keys.public_key import PublicKey, decode_base64

# A signature does not say which hash it used. That depends on cosign's version, and on the key's KMS.
_HASHES = (hashes.SHA256(), hashes.SHA384(), hashes.SHA512())


class CosignKey(PublicKey):
    def __init__(self, armoured: str) -> None:
        data = decode_base64(armoured)
        try:
            key = load_der_public_key(data)
        except (ValueError, UnsupportedAlgorithm):
            raise ValueError("must be a whole public key, but its PEM block cannot be read") from None
        if not isinstance(key, ec.EllipticCurvePublicKey | rsa.RSAPublicKey):
            # cosign 3 signs with the prehashed variant of Ed25519, which `cryptography` lacks.
            raise ValueError("must be an ECDSA key, as `cosign generate-key-pair` makes, or an RSA key")
        encoded = key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
        self._key = key
        self._fingerprint = f"cosign:{hashlib.sha256(encoded).hexdigest()}"
        self.name, self.fingerprints = "", frozenset([self._fingerprint])

    def verify(self, message: bytes, signature: bytes) -> str | None:
        for algorithm in _HASHES:
            with suppress(InvalidSignature, ValueError):
                self._verify(message, signature, algorithm)
                return self._fingerprint
        return None

    def _verify(self, message: bytes, signature: bytes, algorithm: hashes.HashAlgorithm) -> None:
        if isinstance(self._key, ec.EllipticCurvePublicKey):
            self._key.verify(signature, message, ec.ECDSA(algorithm))
        else:
            self._key.verify(signature, message, padding.PKCS1v15(), algorithm)
