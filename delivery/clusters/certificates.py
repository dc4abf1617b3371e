"""When a Cluster's client certificate stops working.

It is not renewed. That would take approving our own signing request, which Kubernetes refuses for the usual
group system:masters, and no certificate can be revoked. Nor is it traded for a token unasked, since that
would leave an administrator's account in the other cluster. So status tells of its end well ahead.
"""

from datetime import UTC, datetime
from typing import Literal, NamedTuple, Self

from cryptography import x509

from forestay.api.model import timestamp

_LONGEST_NOTICE_SECONDS = 30 * 24 * 3600


class Validity(NamedTuple):
    issued: float
    expires: float

    @classmethod
    def of(cls, pem: bytes) -> Self | None:
        """Of the first certificate, which is the client's own."""
        try:
            certificate = x509.load_pem_x509_certificate(pem)
        except (ValueError, x509.InvalidVersion):
            return None
        return cls(certificate.not_valid_before_utc.timestamp(), certificate.not_valid_after_utc.timestamp())

    @property
    def expires_at(self) -> str:
        return timestamp(datetime.fromtimestamp(self.expires, UTC))

    def is_near_its_end(self, now: float) -> bool:
        """Tools that replace certificates, such as Cluster API, have done so before the last third."""
        return self.expires - now < min((self.expires - self.issued) / 3, _LONGEST_NOTICE_SECONDS)

    def warning(self, verb: Literal["expires", "expired"]) -> str:
        return (
            f"the client certificate {verb} at {self.expires_at} and is not renewed; store a new one, "
            "or run `forestay cluster add`, whose token renews itself"
        )
