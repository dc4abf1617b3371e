"""OpenPGP keys: which of their subkeys may sign, and until when. Only what a key says of itself counts."""

import math
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from forestay.api.keys import openpgp_packets as fields
from forestay.api.keys.openpgp_packets import Key, Signature, packets
from forestay.api.keys.public_key import PublicKey, decode_base64

_SIGNATURE, _PRIMARY_KEY, _USER_ID, _SUBKEY, _USER_ATTRIBUTE = 2, 6, 13, 14, 17
_OF_BYTES, _OF_TEXT, _BINDING, _OF_THE_KEY, _REVOCATION, _SUBKEY_REVOCATION = (
    0x00,
    0x01,
    0x18,
    0x1F,
    0x20,
    0x28,
)
_CERTIFICATIONS = range(0x10, 0x14)
_MAY_SIGN = 0x02
_UNDERSTOOD = {fields.CREATED, fields.LIFETIME, fields.ISSUER_ID, fields.ISSUER}

# The data starts with a key's packet. Before it may be headers such as `Comment:`, and after it a checksum.
_KEY_DATA = re.compile(r"(?<!\S)([mx][A-Za-z0-9+/]{40}[^=]*={0,2}?)\s*(?:=[A-Za-z0-9+/]{4}\s*)?$")
_SIGNATURE_DATA = re.compile(
    rb"-----BEGIN PGP SIGNATURE-----\r?\n(?:[^\r\n]+\r?\n)*\r?\n((?:[A-Za-z0-9+/]+=*\r?\n)+)"
)


class _Part(NamedTuple):
    """A key, user ID or subkey, with the signatures that follow it."""

    type: int
    body: bytes
    key: Key | None
    signatures: list[Signature]


class _SigningKey(NamedTuple):
    key: Key
    expires: float
    is_revoked: bool


class OpenPgpKey(PublicKey):
    def __init__(self, parts: list[_Part]) -> None:
        if not (primary := parts[0].key) or not primary.is_supported:
            raise ValueError(
                "must be an OpenPGP key of version 4: Ed25519, ECDSA, or RSA of 2048 bits or more"
            )

        def own(part: _Part, types: Iterable[int], signed: bytes = b"") -> list[Signature]:
            """Those that the primary key made, the newest last."""
            valid = (
                each
                for each in part.signatures
                if each.type in types and primary.made(each, primary.as_signed + signed)
            )
            return sorted(valid, key=_created)

        users = [
            (found[-1], part.body)
            for part in parts
            if part.type == _USER_ID
            and (found := own(part, _CERTIFICATIONS, b"\xb4" + len(part.body).to_bytes(4) + part.body))
        ]
        about_itself = [*sorted((each for each, _ in users), key=_created), *own(parts[0], [_OF_THE_KEY])]
        if not about_itself:
            raise ValueError(
                "must be a whole public key, but this OpenPGP key lacks a valid signature of its own"
            )
        # A signature over the key alone overrides those over its user IDs, in what it mentions.
        lifetime, flags = (_deciding(about_itself, each) for each in (fields.KEY_LIFETIME, fields.KEY_FLAGS))
        expires, is_revoked = _end(primary, lifetime), bool(own(parts[0], [_REVOCATION]))
        keys = [_SigningKey(primary, expires, is_revoked)] if _may_sign(flags) else []
        for part, subkey in ((part, part.key) for part in parts[1:] if part.key):
            bindings = own(part, [_BINDING], subkey.as_signed)
            if bindings and subkey.is_supported and _may_sign(bindings[-1]):
                is_withdrawn = is_revoked or bool(own(part, [_SUBKEY_REVOCATION], subkey.as_signed))
                keys.append(_SigningKey(subkey, min(expires, _end(subkey, bindings[-1])), is_withdrawn))
        if not keys:
            raise ValueError("must be able to sign, but neither this OpenPGP key nor a subkey of it can")
        self._keys = {each.key.fingerprint: each for each in keys}
        main = max(users, key=lambda user: user[0].number(fields.IS_PRIMARY_USER), default=None)
        self.name = main[1].decode(errors="replace") if main else ""
        self.fingerprints = frozenset(self._keys)

    def verify(self, message: bytes, signature: bytes) -> str | None:
        parsed = _read_signature(signature)
        if not parsed or parsed.type not in (_OF_BYTES, _OF_TEXT) or parsed.critical - _UNDERSTOOD:
            return None
        lifetime = parsed.number(fields.LIFETIME)
        if (
            not parsed.hash
            or parsed.hash.name == "sha1"
            or (lifetime and _created(parsed) + lifetime < time.time())
        ):
            return None
        signed = re.sub(rb"\r?\n", b"\r\n", message) if parsed.type == _OF_TEXT else message
        return next((name for name, each in self._keys.items() if each.key.made(parsed, signed)), None)

    def objection(self, fingerprint: str, now: datetime) -> str | None:
        _, expires, is_revoked = self._keys[fingerprint]
        if is_revoked:
            return "was revoked"
        return (
            f"expired on {datetime.fromtimestamp(expires, UTC):%Y-%m-%d}"
            if now.timestamp() > expires
            else None
        )


def read_block(armoured: str) -> list[PublicKey]:
    """`gpg --export` puts all the keys that it is asked for in one block."""
    found = _KEY_DATA.search(armoured)
    keys: list[list[_Part]] = []
    try:
        for kind, body in packets(decode_base64(found[1]) if found else b""):
            if kind == _PRIMARY_KEY:
                keys.append([])
            if keys and kind in (_PRIMARY_KEY, _USER_ID, _SUBKEY, _USER_ATTRIBUTE):
                key = Key(body) if kind in (_PRIMARY_KEY, _SUBKEY) else None
                keys[-1].append(_Part(kind, body, key, []))
            elif keys and kind == _SIGNATURE:
                with suppress(ValueError):  # others may have certified it, in any version
                    keys[-1][-1].signatures.append(Signature(body))
    except ValueError:
        keys = []
    if not keys:
        raise ValueError("must be a whole public key, but this OpenPGP block is damaged or cut short")
    return [*map(OpenPgpKey, keys)]


def claimed_signer(signature: bytes) -> str | None:
    """The fingerprint that a signature names, which proves nothing. None if it is no OpenPGP signature."""
    return parsed.issuer if (parsed := _read_signature(signature)) else None


def _read_signature(armoured: bytes) -> Signature | None:
    """Git takes only a single signature, too."""
    with suppress(ValueError):
        found = _SIGNATURE_DATA.match(armoured)
        [(kind, body)] = packets(decode_base64(found[1].decode()) if found else b"")
        return Signature(body) if kind == _SIGNATURE else None
    return None


def _created(signature: Signature) -> int:
    return signature.number(fields.CREATED)


def _deciding(signatures: list[Signature], field: int) -> Signature:
    fitting = [each for each in signatures if each.type != _OF_THE_KEY or field in each.fields]
    return (fitting or signatures)[-1]


def _end(key: Key, signature: Signature) -> float:
    lifetime = signature.number(fields.KEY_LIFETIME)
    return key.created + lifetime if lifetime else math.inf


def _may_sign(signature: Signature) -> bool:
    flags = signature.fields.get(fields.KEY_FLAGS)
    return flags is None or bool(int.from_bytes(flags[:1]) & _MAY_SIGN)
