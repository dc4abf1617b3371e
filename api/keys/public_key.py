"""What every kind of public key offers."""

import base64
import binascii
from datetime import datetime


class PublicKey:
    name: str
    """Whose it is, as far as the key itself says. It may be empty."""
    fingerprints: frozenset[str]
    """As the key's own tool prints them. An OpenPGP key has one more for each subkey."""
    keyring = b""
    """An OpenPGP key as `gpgv` reads it."""

    def is_revoked(self, fingerprint: str) -> bool:
        return False

    def objection(self, fingerprint: str, now: datetime) -> str | None:
        """Why its signatures do not count now, such as `expired on 2020-01-02`.

        The time in a signature is not asked, since whoever has stolen an old key can write any.
        """
        return None


def decode_base64(text: str) -> bytes:
    """Line breaks may be anywhere, or may have become spaces, as in a folded YAML string."""
    try:
        return base64.b64decode("".join(text.split()), validate=True)
    except (binascii.Error, ValueError):
        raise ValueError("must be a whole public key, but its base64 is damaged or cut short") from None
