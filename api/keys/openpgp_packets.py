"""The keys and signatures of OpenPGP version 4, as RFC 9580 lays them out. What is malformed is a ValueError.

Sequoia refuses what was signed before a key was last renewed, which gpg and Git accept. And gpg is a program,
where the API must read a key on a write.
"""

import hashlib
from collections.abc import Iterator
from io import BytesIO

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa
from cryptography.hazmat.primitives.asymmetric.utils import encode_dss_signature

CREATED, LIFETIME, KEY_LIFETIME, ISSUER_ID, IS_PRIMARY_USER, KEY_FLAGS, ISSUER = 2, 3, 9, 16, 25, 27, 33
"""The subpackets of a signature."""

_RSA, _RSA_FOR_SIGNING, _ECDSA, _EDDSA = 1, 3, 19, 22
_HASHES = {2: hashes.SHA1(), 8: hashes.SHA256(), 9: hashes.SHA384(), 10: hashes.SHA512(), 11: hashes.SHA224()}
_CURVES = {
    "2a8648ce3d030107": ec.SECP256R1(),
    "2b81040022": ec.SECP384R1(),
    "2b81040023": ec.SECP521R1(),
    "2b2403030208010107": ec.BrainpoolP256R1(),
    "2b240303020801010b": ec.BrainpoolP384R1(),
    "2b240303020801010d": ec.BrainpoolP512R1(),
}
_ED25519 = "2b06010401da470f01"
_FEWEST_RSA_BITS = 2048


class Reader(BytesIO):
    def take(self, count: int) -> bytes:
        if len(data := self.read(count)) != count:
            raise ValueError("cut short")
        return data

    def number(self, size: int = 1) -> int:
        return int.from_bytes(self.take(size))

    def integer(self) -> bytes:
        """A multiprecision integer."""
        return self.take((self.number(2) + 7) // 8)

    def length(self) -> int:
        first = self.number()
        if first < 192:
            return first
        return self.number(4) if first == 255 else ((first - 192) << 8) + self.number() + 192


def packets(data: bytes) -> Iterator[tuple[int, bytes]]:
    """The type and body of each."""
    reader = Reader(data)
    while reader.tell() < len(data):
        head = reader.number()
        if not head & 0x80 or head & 0x43 == 0x03:
            raise ValueError("not a packet of a known length")
        if head & 0x40:
            yield head & 0x3F, reader.take(reader.length())
        else:
            yield head >> 2 & 0x0F, reader.take(reader.number(1 << (head & 3)))


class Signature:
    def __init__(self, body: bytes) -> None:
        reader = Reader(body)
        version, self.type, self.algorithm, hash_id = reader.take(4)
        if version != 4:
            raise ValueError("not of version 4")
        self.hash = _HASHES.get(hash_id)
        self.fields, self.critical = _subpackets(reader.take(reader.number(2)))
        """Only those that are signed."""
        self.trailer = body[: reader.tell()] + b"\x04\xff" + reader.tell().to_bytes(4)
        hints = _subpackets(reader.take(reader.number(2)))[0] | self.fields
        self.issuer = (hints.get(ISSUER, b"")[1:] or hints.get(ISSUER_ID, b"")).hex().upper()[:64]
        reader.take(2)
        self.values = reader.read()

    def number(self, field: int) -> int:
        """0 if it is absent."""
        return int.from_bytes(self.fields.get(field, b"")[:4])


class Key:
    def __init__(self, body: bytes) -> None:
        reader = Reader(body)
        version, self.created, algorithm = reader.number(), reader.number(4), reader.number()
        self.as_signed = b"\x99" + (len(body) & 0xFFFF).to_bytes(2) + body
        self.fingerprint = hashlib.sha1(self.as_signed, usedforsecurity=False).hexdigest().upper()
        self._key = _public_key(algorithm, reader) if version == 4 else None
        self.is_supported = self._key is not None

    def made(self, signature: Signature, data: bytes) -> bool:
        if not signature.hash or not self.fingerprint.endswith(signature.issuer):
            return False
        key, signed, values = self._key, data + signature.trailer, Reader(signature.values)
        try:
            if isinstance(key, rsa.RSAPublicKey) and signature.algorithm in (_RSA, _RSA_FOR_SIGNING):
                value = values.integer().rjust((key.key_size + 7) // 8, b"\0")
                key.verify(value, signed, padding.PKCS1v15(), signature.hash)
            elif isinstance(key, ec.EllipticCurvePublicKey) and signature.algorithm == _ECDSA:
                pair = encode_dss_signature(
                    int.from_bytes(values.integer()), int.from_bytes(values.integer())
                )
                key.verify(pair, signed, ec.ECDSA(signature.hash))
            elif isinstance(key, ed25519.Ed25519PublicKey) and signature.algorithm == _EDDSA:
                pair = values.integer().rjust(32, b"\0") + values.integer().rjust(32, b"\0")
                key.verify(pair, hashlib.new(signature.hash.name, signed).digest())
            else:
                return False
        except (InvalidSignature, UnsupportedAlgorithm, ValueError):
            return False
        return True


def _public_key(
    algorithm: int, reader: Reader
) -> rsa.RSAPublicKey | ec.EllipticCurvePublicKey | ed25519.Ed25519PublicKey | None:
    if algorithm in (_RSA, _RSA_FOR_SIGNING):
        modulus, exponent = int.from_bytes(reader.integer()), int.from_bytes(reader.integer())
        is_strong = modulus.bit_length() >= _FEWEST_RSA_BITS
        return rsa.RSAPublicNumbers(exponent, modulus).public_key() if is_strong else None
    if algorithm not in (_ECDSA, _EDDSA):
        return None
    curve, point = reader.take(reader.number()).hex(), reader.integer()
    if (algorithm, curve) == (_EDDSA, _ED25519):
        return ed25519.Ed25519PublicKey.from_public_bytes(point[1:])
    if algorithm == _ECDSA and curve in _CURVES:
        return ec.EllipticCurvePublicKey.from_encoded_point(_CURVES[curve], point)
    return None


def _subpackets(data: bytes) -> tuple[dict[int, bytes], set[int]]:
    """Their bodies by type, and the types that are marked as critical."""
    reader, fields, critical = Reader(data), {}, set()
    while reader.tell() < len(data):
        subpacket = Reader(reader.take(reader.length()))
        head = subpacket.number()
        fields[head & 0x7F] = subpacket.read()
        if head & 0x80:
            critical.add(head & 0x7F)
    return fields, critical
