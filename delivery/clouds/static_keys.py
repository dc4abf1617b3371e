"""Sign in to a cloud's key service with a long-lived key, in the forms that Flux reads from a Secret.

The clouds' own libraries let such a file name further files and servers, or the identity of the pod. Here it
gives only the key, which goes to its cloud's public sign-in host.
"""

import asyncio
import re
import time
import uuid
from base64 import urlsafe_b64encode
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

import orjson
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from forestay.api.model import Json
from forestay.api.reasons import Reason
from forestay.delivery.clouds.exchange import Exchange
from forestay.delivery.clouds.signature import Signer
from forestay.delivery.failures import Stalled

_GOOGLE = "https://oauth2.googleapis.com/token"
_ENTRA = "https://login.microsoftonline.com"
_ASSERTION_SECONDS = 600
_WORD = r"[!-~]+"


@dataclass(repr=False)
class StaticKey:
    """It lasts for one render, whose files share the tokens."""

    name: str
    """What messages call it."""
    fields: Mapping[str, str]
    _tokens: dict[str, str] = field(default_factory=dict)

    def aws_signer(self, exchange: Exchange, region: str) -> Signer:
        key_id, secret = self._field("aws_access_key_id"), self._field("aws_secret_access_key")
        session = self._field("aws_session_token") if self.fields.get("aws_session_token") else ""
        for text in filter(None, (secret, session)):
            exchange.secret(text)
        return Signer(key_id, secret, session, region, datetime.now(UTC))

    async def gcp_token(self, exchange: Exchange) -> str:
        if _GOOGLE not in self._tokens:
            self._tokens[_GOOGLE] = await _token(exchange, _GOOGLE, await self._gcp_form(exchange))
        return exchange.secret(self._tokens[_GOOGLE])

    async def _gcp_form(self, exchange: Exchange) -> dict[str, str]:
        if self.fields.get("type") == "authorized_user":
            names = ("client_id", "client_secret", "refresh_token")
            return {"grant_type": "refresh_token"} | {key: exchange.secret(self._field(key)) for key in names}
        if self.fields.get("type") != "service_account":
            raise self._unfit("must be a service account's key; for federation, set decryption.provider")
        claims = {"iss": self._field("client_email"), "scope": "https://www.googleapis.com/auth/cloudkms"}
        header = {"kid": self.fields["private_key_id"]} if self.fields.get("private_key_id") else {}
        assertion = await self._signed(header, claims | {"aud": _GOOGLE}, "private_key")
        grant = "urn:ietf:params:oauth:grant-type:jwt-bearer"
        return {"grant_type": grant, "assertion": exchange.secret(assertion)}

    async def azure_token(self, exchange: Exchange, resource: str) -> str:
        if resource not in self._tokens:
            url, form = await self._azure_form(exchange)
            form |= {"grant_type": "client_credentials", "scope": f"{resource}/.default"}
            self._tokens[resource] = await _token(exchange, url, form)
        return exchange.secret(self._tokens[resource])

    async def _azure_form(self, exchange: Exchange) -> tuple[str, dict[str, str]]:
        fields = self.fields
        if (fields.get("authorityHost") or _ENTRA).rstrip("/") != _ENTRA:
            raise self._unfit(f"may have no authorityHost but {_ENTRA}")
        if not any(map(fields.get, ("clientSecret", "clientCertificate", "password"))):
            raise self._unfit("holds no secret; in place of a managed identity, set decryption.provider")
        is_from_az = not (fields.get("clientSecret") or fields.get("clientCertificate"))
        tenant, client, secret = (
            ("tenant", "appId", "password") if is_from_az else ("tenantId", "clientId", "clientSecret")
        )
        url = f"{_ENTRA}/{self._field(tenant, '[A-Za-z0-9][-A-Za-z0-9.]*')}/oauth2/v2.0/token"
        form = {"client_id": self._field(client)}
        if fields.get(secret):
            return url, form | {"client_secret": exchange.secret(self._field(secret))}
        claims = {"aud": url, "iss": form["client_id"], "sub": form["client_id"], "jti": str(uuid.uuid4())}
        assertion = await self._signed(self._certificate_header(), claims, "clientCertificate")
        kind = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
        return url, form | {"client_assertion_type": kind, "client_assertion": exchange.secret(assertion)}

    def _certificate_header(self) -> Json:
        try:
            chain = x509.load_pem_x509_certificates(self.fields["clientCertificate"].encode())
        except ValueError:
            raise self._unfit("needs a certificate and its key, in PEM, in clientCertificate") from None
        header: Json = {"x5t": _encoded(chain[0].fingerprint(hashes.SHA1()))}
        if self.fields.get("clientCertificateSendChain", "").lower() == "true":
            texts = (each.public_bytes(serialization.Encoding.PEM).decode() for each in chain)
            header["x5c"] = ["".join(text.splitlines()[1:-1]) for text in texts]
        return header

    async def _signed(self, header: Json, claims: Json, key_field: str) -> str:
        pem, now = self.fields.get(key_field, "").encode(), int(time.time())
        password = self.fields.get(f"{key_field}Password", "").encode() if b"ENCRYPTED" in pem else None
        try:
            key = await asyncio.to_thread(serialization.load_pem_private_key, pem, password)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, rsa.RSAPrivateKey):
            raise self._unfit(f"has no private RSA key in {key_field} that can be read")
        parts = (
            header | {"alg": "RS256", "typ": "JWT"},
            claims | {"iat": now, "exp": now + _ASSERTION_SECONDS},
        )
        text = ".".join(_encoded(orjson.dumps(part)) for part in parts)
        return f"{text}.{_encoded(key.sign(text.encode(), padding.PKCS1v15(), hashes.SHA256()))}"

    def _field(self, key: str, pattern: str = _WORD) -> str:
        if not re.fullmatch(pattern, value := self.fields.get(key, "").strip()):
            raise self._unfit(f"has no valid {key}")
        return value

    def _unfit(self, problem: str) -> Stalled:
        return Stalled(Reason.DECRYPTION_FAILED, f"{self.name} {problem}")


async def _token(exchange: Exchange, url: str, form: Mapping[str, str]) -> str:
    return exchange.secret(orjson.loads(await exchange.post_form(url, form))["access_token"])


def _encoded(data: bytes) -> str:
    return urlsafe_b64encode(data).decode().rstrip("=")
