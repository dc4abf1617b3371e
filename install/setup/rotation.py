"""When to replace an authority or a certificate. Pure.

An authority is replaced in three steps, so that at no moment does anyone show a certificate that another
does not trust yet, or no longer trusts: trust the new one too; sign with it; stop trusting the old one.
"""

import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from forestay.install.pki import Authority, Identity, expiry, renewal_time


class Subject(NamedTuple):
    secret: str
    name: str
    hosts: tuple[str, ...] = ()


@dataclass(frozen=True)
class Trust:
    signer: Authority | None = None
    incoming: Authority | None = None
    """Trusted, and not signing yet."""
    outgoing: bytes = b""
    """Certificates of authorities that are still trusted, and no longer sign."""

    @property
    def bundle(self) -> bytes:
        return b"".join(each.certificate for each in (self.signer, self.incoming) if each) + self.outgoing

    @property
    def is_changing(self) -> bool:
        return bool(self.incoming or self.outgoing)

    @property
    def step(self) -> str:
        return "trusting" if self.incoming else "signing" if self.outgoing else "steady"


def next_trust(
    trust: Trust, name: str, lifetime: timedelta, now: datetime, *, is_settled: bool, is_asked: bool
) -> Trust:
    """`is_settled` says that everyone has had the time to learn of `trust`."""
    signer, incoming, outgoing = trust.signer, trust.incoming, trust.outgoing
    has_expired = signer is not None and expiry(signer.certificate) <= now
    if incoming:
        if is_settled or has_expired:
            return Trust(incoming, None, outgoing + (signer.certificate if signer else b""))
        return trust
    if signer and not has_expired:
        if outgoing:
            return Trust(signer) if is_settled else trust
        if not is_asked and now < renewal_time(signer.certificate):
            return trust
    # Names differ, because some verifiers try only the first authority of a name.
    new = Authority.create(f"{name}-{secrets.token_hex(4)}", lifetime)
    return Trust(signer, new, outgoing) if signer or outgoing else Trust(new)


def renewal_reason(held: Identity | None, signer: Authority | None, now: datetime) -> str | None:
    """Why a certificate must be issued, if it must. Without a signer, only whether `held` still serves."""
    if held is None:
        return "there was none"
    try:
        certificate = x509.load_pem_x509_certificate(held.certificate)
        if load_pem_private_key(held.key, None).public_key() != certificate.public_key():
            return "its key did not match"
    except (ValueError, TypeError):
        return "it was damaged"
    if signer is None:
        return "it had expired" if expiry(held.certificate) <= now else None
    try:
        certificate.verify_directly_issued_by(x509.load_pem_x509_certificate(signer.certificate))
    except (ValueError, TypeError, InvalidSignature):
        return "another authority signs now"
    return "it was due" if renewal_time(held.certificate) <= now else None
