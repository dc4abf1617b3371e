"""AWS Signature Version 4. botocore has it, but is large and looks for the pod's own credentials."""

import hashlib
import hmac
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from urllib.parse import quote, urlencode

_ALGORITHM = "AWS4-HMAC-SHA256"
_STAMP = "%Y%m%dT%H%M%SZ"


@dataclass(frozen=True, repr=False)
class Signer:
    """Paths must need no escaping, and the names of headers must be in lower case."""

    key_id: str
    secret: str
    session_token: str
    region: str
    now: datetime

    def headers(
        self, service: str, method: str, host: str, path: str, given: Mapping[str, str], body: bytes
    ) -> dict[str, str]:
        stamp = self.now.strftime(_STAMP)
        headers = {**given, "host": host, "x-amz-date": stamp}
        headers |= {"x-amz-security-token": self.session_token} if self.session_token else {}
        signature = self._sign(service, stamp, _canonical(method, path, "", headers, _digest(body)))
        parts = f"Credential={self.key_id}/{self._scope(service)}, SignedHeaders={_names(headers)}"
        return headers | {"authorization": f"{_ALGORITHM} {parts}, Signature={signature}"}

    def url(self, service: str, host: str, params: Mapping[str, str], given: Mapping[str, str]) -> str:
        """A GET of `/` that anyone can make who sends the `given` headers."""
        stamp, headers = self.now.strftime(_STAMP), {**given, "host": host}
        signed = {
            **params,
            "X-Amz-Algorithm": _ALGORITHM,
            "X-Amz-Credential": f"{self.key_id}/{self._scope(service)}",
            "X-Amz-Date": stamp,
            "X-Amz-Expires": "60",
            "X-Amz-Security-Token": self.session_token,
            "X-Amz-SignedHeaders": _names(headers),
        }
        query = urlencode(sorted(signed.items()), quote_via=quote)
        signature = self._sign(service, stamp, _canonical("GET", "/", query, headers, _digest(b"")))
        return f"https://{host}/?{query}&X-Amz-Signature={signature}"

    def git_password(self, host: str, path: str) -> str:
        """CodeCommit's variant has no digest of a body, and signs its time without the final Z."""
        stamp = self.now.strftime(_STAMP)
        return stamp + self._sign("codecommit", stamp[:-1], _canonical("GIT", path, "", {"host": host}, ""))

    def _scope(self, service: str) -> str:
        return f"{self.now:%Y%m%d}/{self.region}/{service}/aws4_request"

    def _sign(self, service: str, stamp: str, request: str) -> str:
        scope, key = self._scope(service), f"AWS4{self.secret}".encode()
        for part in (*scope.split("/"), "\n".join([_ALGORITHM, stamp, scope, _digest(request.encode())])):
            key = hmac.digest(key, part.encode(), "sha256")
        return key.hex()


def _canonical(method: str, path: str, query: str, headers: Mapping[str, str], digest: str) -> str:
    lines = "".join(f"{name}:{value}\n" for name, value in sorted(headers.items()))
    return "\n".join([method, path, query, lines, _names(headers), digest])


def _names(headers: Mapping[str, str]) -> str:
    return ";".join(sorted(headers))


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
