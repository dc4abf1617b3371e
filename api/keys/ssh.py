"""SSH keys, from `.pub` files and `allowed_signers`."""

import base64
import hashlib
import re
from datetime import UTC, datetime
from fnmatch import fnmatchcase

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_ssh_public_key

from forestay.api.keys.public_key import PublicKey, decode_base64

LINE = re.compile(r"(?P<before>.*?)(?<!\S)(?:ssh|ecdsa|sk)-\S+\s+(?P<key>AAAA\S+)(?P<comment>.*)")
"""A line of a `.pub` file or of `allowed_signers`."""

_OPTION = re.compile(
    r'(?<![^\s,])(cert-authority\b|namespaces|valid-after|valid-before)(?:="?([^"\s]*)"?)?,?', re.I
)


class SshKey(PublicKey):
    def __init__(self, encoded: str, comment: str = "", before: str = "") -> None:
        """`before` has the principals and options of a line of `allowed_signers`."""
        blob = decode_base64(encoded)
        kind = blob[4 : 4 + int.from_bytes(blob[:4])]
        try:
            if len(blob) <= 4 + len(kind):
                raise ValueError
            if b"-cert-" in kind or kind == b"ssh-dss":
                raise UnsupportedAlgorithm("")
            load_ssh_public_key(kind + b" " + base64.b64encode(blob))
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
        self.fingerprints = frozenset([_fingerprint(blob)])

    def objection(self, fingerprint: str, now: datetime) -> str | None:
        if self._not_after and now > self._not_after:
            return f"expired on {self._not_after:%Y-%m-%d}"
        if self._not_before and now < self._not_before:
            return f"is not valid before {self._not_before:%Y-%m-%d}"
        return None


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
