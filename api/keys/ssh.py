"""SSH keys, and the signatures that `ssh-keygen -Y sign` makes for Git. See PROTOCOL.sshsig in OpenSSH."""

import base64
import hashlib
import re
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from io import BytesIO

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa
from cryptography.hazmat.primitives.asymmetric.utils import encode_dss_signature
from cryptography.hazmat.primitives.serialization import load_ssh_public_key

from forestay.api.keys.public_key import PublicKey, decode_base64

LINE = re.compile(r"(?P<before>.*?)(?<!\S)(?:ssh|ecdsa|sk)-\S+\s+(?P<key>AAAA\S+)(?P<comment>.*)")
"""A line of a `.pub` file or of `allowed_signers`."""

_SIGNATURE = re.compile(rb"-----BEGIN SSH SIGNATURE-----(.*)-----END SSH SIGNATURE-----\s*", re.DOTALL)
_MAGIC = b"SSHSIG"
_NAMESPACE = b"git"
_OPTION = re.compile(
    r'(?<![^\s,])(cert-authority\b|namespaces|valid-after|valid-before)(?:="?([^"\s]*)"?)?,?', re.I
)
_RSA_HASHES = {b"rsa-sha2-256": hashes.SHA256(), b"rsa-sha2-512": hashes.SHA512()}
_CURVE_HASHES = {256: hashes.SHA256(), 384: hashes.SHA384(), 521: hashes.SHA512()}


class SshKey(PublicKey):
    def __init__(self, encoded: str, comment: str = "", before: str = "") -> None:
        """`before` has the principals and options of a line of `allowed_signers`."""
        self._blob = decode_base64(encoded)
        try:
            self._type = _read(BytesIO(self._blob))
            if b"-cert-" in self._type or self._type == b"ssh-dss":
                raise UnsupportedAlgorithm("")
            self._key = load_ssh_public_key(self._type + b" " + base64.b64encode(self._blob))
        except UnsupportedAlgorithm:
            raise ValueError("must be an Ed25519, ECDSA or RSA key, and not an SSH certificate") from None
        except ValueError:
            raise ValueError("must be a whole public key, but this SSH key is damaged or cut short") from None
        options = {name.lower(): value for name, value in _OPTION.findall(before)}
        if "cert-authority" in options:
            raise ValueError("must be the key that signs: SSH certificate authorities are not supported")
        namespaces = options.get("namespaces", "git").split(",")
        if "!git" in namespaces or not any(fnmatchcase("git", each) for each in namespaces):
            raise ValueError("must have git among its namespaces, or it could verify no commit")
        self._not_before, self._not_after = (
            _time(options.get(f"valid-{end}")) for end in ("after", "before")
        )
        self.name = _OPTION.sub("", before).strip().strip('"') or comment.strip()
        self.fingerprints = frozenset([_fingerprint(self._blob)])

    def verify(self, message: bytes, signature: bytes) -> str | None:
        try:
            blob, namespace, reserved, hash_name, inner = _fields(signature)
            if (blob, namespace) != (self._blob, _NAMESPACE) or hash_name not in (b"sha256", b"sha512"):
                return None
            digest = hashlib.new(hash_name.decode(), message).digest()
            parts = (len(each).to_bytes(4) + each for each in (namespace, reserved, hash_name, digest))
            self._verify(_MAGIC + b"".join(parts), BytesIO(inner))
        except (ValueError, InvalidSignature):
            return None
        return _fingerprint(self._blob)

    def objection(self, fingerprint: str, now: datetime) -> str | None:
        if self._not_after and now > self._not_after:
            return f"expired on {self._not_after:%Y-%m-%d}"
        if self._not_before and now < self._not_before:
            return f"is not valid before {self._not_before:%Y-%m-%d}"
        return None

    def _verify(self, signed: bytes, inner: BytesIO) -> None:
        algorithm, raw, key = _read(inner), _read(inner), self._key
        if self._type.startswith(b"sk-"):  # a hardware key also signs its application, flags and counter
            blob = BytesIO(self._blob)
            *_, application = (_read(blob) for _ in range(4 if b"ecdsa" in self._type else 3))
            signed = hashlib.sha256(application).digest() + inner.read(5) + hashlib.sha256(signed).digest()
        if isinstance(key, rsa.RSAPublicKey) and algorithm in _RSA_HASHES:
            key.verify(
                raw.rjust((key.key_size + 7) // 8, b"\0"), signed, padding.PKCS1v15(), _RSA_HASHES[algorithm]
            )
        elif isinstance(key, ed25519.Ed25519PublicKey) and algorithm == self._type:
            key.verify(raw, signed)
        elif isinstance(key, ec.EllipticCurvePublicKey) and algorithm == self._type:
            numbers = BytesIO(raw)
            pair = encode_dss_signature(int.from_bytes(_read(numbers)), int.from_bytes(_read(numbers)))
            key.verify(pair, signed, ec.ECDSA(_CURVE_HASHES[key.key_size]))
        else:
            raise InvalidSignature


def claimed_signer(signature: bytes) -> str | None:
    """The fingerprint that a signature names, which proves nothing. None if it is not an SSH signature."""
    try:
        return _fingerprint(_fields(signature)[0])
    except ValueError:
        return None


def _fields(signature: bytes) -> list[bytes]:
    armoured = _SIGNATURE.fullmatch(signature)
    data = BytesIO(decode_base64(armoured[1].decode()) if armoured else b"")
    if data.read(10) != _MAGIC + (1).to_bytes(4):
        raise ValueError("not an SSH signature")
    return [_read(data) for _ in range(5)]


def _read(data: BytesIO) -> bytes:
    """One string of SSH's wire format."""
    head = data.read(4)
    if len(head) < 4 or len(value := data.read(size := int.from_bytes(head))) < size:
        raise ValueError("cut short")
    return value


def _fingerprint(blob: bytes) -> str:
    return "SHA256:" + base64.b64encode(hashlib.sha256(blob).digest()).decode().rstrip("=")


def _time(text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        if not re.fullmatch(r"[0-9]{8}([0-9]{4}([0-9]{2})?)?Z?", text):
            raise ValueError
        return datetime.strptime(text.removesuffix("Z").ljust(14, "0"), "%Y%m%d%H%M%S").replace(tzinfo=UTC)
    except ValueError:
        raise ValueError("must give valid-after and valid-before as YYYYMMDD or YYYYMMDDHHMMSS") from None
