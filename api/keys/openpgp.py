"""OpenPGP keys: which of their subkeys may sign, and until when.

Sequoia parses the text, and `gpgv` verifies. Sequoia's own verification would refuse a commit that is older
than the last renewal of its key. What a key says of itself is believed here, since an administrator wrote it
into a Policy. `gpgv` checks that a subkey belongs to its key.
"""

import re
from datetime import UTC, datetime
from typing import NamedTuple

from pysequoia.packet import Packet, PacketPile, PublicKeyAlgorithm, SignatureType, Tag

from forestay.api.keys.public_key import PublicKey, decode_base64

_COMPONENTS = (Tag.PublicKey, Tag.UserID, Tag.PublicSubkey, Tag.UserAttribute)
_CERTIFICATIONS = (
    SignatureType.GenericCertification,
    SignatureType.PersonaCertification,
    SignatureType.CasualCertification,
    SignatureType.PositiveCertification,
)
_REVOCATIONS = (SignatureType.KeyRevocation, SignatureType.SubkeyRevocation)
_FEWEST_RSA_BITS = 2048
_NEVER = datetime.max.replace(tzinfo=UTC)
_DAMAGED = "must be a whole public key, but this OpenPGP block is damaged or cut short"

# The data starts with a key's packet. Before it may be headers such as `Comment:`, and after it a checksum.
_KEY_DATA = re.compile(r"(?<!\S)([mx][A-Za-z0-9+/]{40}[^=]*={0,2}?)\s*(?:=[A-Za-z0-9+/]{4}\s*)?$")


class _Part(NamedTuple):
    """A key, user ID or subkey, with the signatures that follow it."""

    packet: Packet
    signatures: list[Packet]

    @property
    def is_revoked(self) -> bool:
        return any(each.signature_type in _REVOCATIONS for each in self.signatures)

    def newest(self, primary: Packet, *types: SignatureType) -> Packet | None:
        """Of the signatures of these types that the primary key made."""
        own = [
            each
            for each in self.signatures
            if each.signature_type in types
            and (each.issuer_key_id == primary.key_id or each.issuer_fingerprint == primary.fingerprint)
        ]
        return max(reversed(own), key=_created, default=None)


class _Validity(NamedTuple):
    expires: datetime
    is_revoked: bool


class OpenPgpKey(PublicKey):
    def __init__(self, parts: list[_Part]) -> None:
        first, primary = parts[0], parts[0].packet
        if not _is_supported(primary):
            raise ValueError(
                "must be an OpenPGP key of version 4: Ed25519, ECDSA, or RSA of 2048 bits or more"
            )
        users = [
            (found, name)
            for part in parts
            if (name := part.packet.user_id) is not None and (found := part.newest(primary, *_CERTIFICATIONS))
        ]
        if not users:
            raise ValueError("must be a whole public key, but this OpenPGP key lacks a signed user ID")
        # A signature over the key alone overrides those over its user IDs, in what it mentions.
        of_user = max((each for each, _ in users), key=_created)
        direct = first.newest(primary, SignatureType.DirectKey) or of_user
        expires = _end(primary, direct if direct.key_validity_period else of_user)
        self._keys = {}
        if _may_sign(direct if direct.key_flags else of_user):
            self._keys[_fingerprint(primary)] = _Validity(expires, first.is_revoked)
        for part in parts:
            binding = part.newest(primary, SignatureType.SubkeyBinding)
            if (
                part.packet.tag == Tag.PublicSubkey
                and binding
                and _may_sign(binding)
                and _is_supported(part.packet)
            ):
                end = min(expires, _end(part.packet, binding))
                self._keys[_fingerprint(part.packet)] = _Validity(end, first.is_revoked or part.is_revoked)
        if not self._keys:
            raise ValueError("must be able to sign, but neither this OpenPGP key nor a subkey of it can")
        self.name = max(users, key=lambda user: bool(user[0].primary_userid))[1]
        self.fingerprints = frozenset(self._keys)
        self.keyring = b"".join(bytes(each) for part in parts for each in (part.packet, *part.signatures))

    def is_revoked(self, fingerprint: str) -> bool:
        return self._keys[fingerprint].is_revoked

    def objection(self, fingerprint: str, now: datetime) -> str | None:
        expires = self._keys[fingerprint].expires
        return f"expired on {expires:%Y-%m-%d}" if now > expires else None


def read_block(armoured: str) -> list[PublicKey]:
    """`gpg --export` puts all the keys that it is asked for in one block."""
    found = _KEY_DATA.search(armoured)
    keys: list[list[_Part]] = []
    try:
        for packet in PacketPile.from_bytes(decode_base64(found[1]) if found else b""):
            if packet.tag == Tag.PublicKey:
                keys.append([])
            if keys and packet.tag in _COMPONENTS:
                keys[-1].append(_Part(packet, []))
            elif keys and packet.tag == Tag.Signature:
                keys[-1][-1].signatures.append(packet)
        if keys:
            return [*map(OpenPgpKey, keys)]
    except RuntimeError:  # Sequoia has no narrower type, and reports some damage only when a field is read
        pass
    raise ValueError(_DAMAGED)


def _is_supported(key: Packet) -> bool:
    if not key.fingerprint or key.body[0] != 4:
        return False
    if key.key_algorithm in (PublicKeyAlgorithm.RSAEncryptSign, PublicKeyAlgorithm.RSASign):
        return int.from_bytes(key.body[6:8]) >= _FEWEST_RSA_BITS  # Sequoia does not tell the modulus's length
    return key.key_algorithm in (PublicKeyAlgorithm.ECDSA, PublicKeyAlgorithm.EdDSA)


def _fingerprint(key: Packet) -> str:
    return str(key.fingerprint).upper()


def _created(signature: Packet) -> float:
    return signature.signature_created.timestamp() if signature.signature_created else 0


def _end(key: Packet, signature: Packet) -> datetime:
    lifetime = signature.key_validity_period
    return key.key_created + lifetime if lifetime and key.key_created else _NEVER


def _may_sign(signature: Packet) -> bool:
    return signature.key_flags is None or signature.key_flags.signing
