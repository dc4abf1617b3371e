"""The PEM keys of cosign."""

import hashlib
from contextlib import suppress

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa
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
        if not isinstance(key, ec.EllipticCurvePublicKey | rsa.RSAPublicKey | ed25519.Ed25519PublicKey):
            raise ValueError("must be an ECDSA, RSA or Ed25519 key")
        encoded = key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
        self._key = key
        self._fingerprint = f"cosign:{hashlib.sha256(encoded).hexdigest()}"
        self.name, self.fingerprints = "", frozenset([self._fingerprint])

    def verify(self, message: bytes, signature: bytes) -> str | None:
        """The key's fingerprint if it made the signature, and else None."""
        for algorithm in _HASHES:
            with suppress(InvalidSignature, ValueError):
                self._verify(message, signature, algorithm)
                return self._fingerprint
        return None

    def _verify(self, message: bytes, signature: bytes, algorithm: hashes.HashAlgorithm) -> None:
        if isinstance(self._key, ec.EllipticCurvePublicKey):
            self._key.verify(signature, message, ec.ECDSA(algorithm))
        elif isinstance(self._key, rsa.RSAPublicKey):
            self._key.verify(signature, message, padding.PKCS1v15(), algorithm)
        elif isinstance(algorithm, hashes.SHA512):
            _verify_prehashed(self._key, message, signature)
        else:
            self._key.verify(signature, message)


def _verify_prehashed(key: ed25519.Ed25519PublicKey, message: bytes, signature: bytes) -> None:
    """cosign signs with Ed25519ph as well as with Ed25519, and `cryptography` has only the latter."""
    from nacl import bindings, exceptions

    state = bindings.crypto_sign_ed25519ph_state()
    bindings.crypto_sign_ed25519ph_update(state, message)
    try:
        bindings.crypto_sign_ed25519ph_final_verify(state, signature, key.public_bytes_raw())
    except exceptions.CryptoError:
        raise InvalidSignature from None
