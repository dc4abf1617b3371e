"""Trade a GitHub App's private key for an installation token, and keep that for half of its life."""

import base64
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from datetime import datetime

import orjson
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from forestay.api.reasons import Reason
from forestay.delivery.failures import Failure, Retryable
from forestay.delivery.sources.credentials import TOKEN
from forestay.delivery.sources.flights import Flights, Permit
from forestay.delivery.sources.github_app import GitHubApp
from forestay.delivery.sources.network import admit
from forestay.delivery.sources.programs import in_worker
from forestay.delivery.sources.web import Web, not_the_source, parse_json, read_document
from forestay.kube.objects import dig

_USER = "x-access-token"
_READ_ONLY = {"permissions": {"contents": "read"}}
# GitHub takes a signature that ends within ten minutes. A minute at each end allows for clocks that differ.
_SIGNED_FROM, _SIGNED_UNTIL = -60, 540
_REFUSALS = {
    401: "does not accept the App's ID and private key, or this machine's clock is wrong",
    403: "refuses the App, whose installation may be suspended",
    404: "knows no such installation of the App",
    422: "gives the App no token to read with; grant it the repository permission Contents",
}


@dataclass(repr=False)
class _Token:
    text: str
    renew_at: float


@asynccontextmanager
async def signed_in(web: Web, app: GitHubApp, tokens: Flights) -> AsyncIterator[Web]:
    """`web` with the App's token as its password. Only users of the same Secret share a token."""

    async def request(permit: Permit) -> _Token:
        return await _Api(app, replace(web, permit=permit, source=app.api)).new_token()

    token = await tokens.join(web.credentials.key, app.api, web.permit, request, math.inf)
    if token.renew_at <= time.time():
        token = await tokens.join(web.credentials.key, app.api, web.permit, request, 0)
    try:
        yield replace(web, credentials=replace(web.credentials, login=(_USER, token.text)))
    except Failure as failure:
        if failure.reason is Reason.AUTHENTICATION_FAILED:  # the token may have been revoked
            token.renew_at = 0
        raise


@dataclass
class _Api:
    app: GitHubApp
    web: Web

    async def new_token(self) -> _Token:
        app, web = self.app, self.web
        admit(app.api, web.permit, web.allow_local)
        # Checking an RSA key takes long, and longer for a larger key.
        signature = await in_worker(web.limits, _sign, app.issuer, app.private_key)
        if signature is None:
            problem = "has a githubAppPrivateKey that is not an RSA key in PEM form without a passphrase"
            raise Retryable(Reason.AUTHENTICATION_FAILED, f"{web.credentials.name} {problem}")
        installation = app.installation or await self._find_installation(signature)
        path = f"/app/installations/{installation}/access_tokens"
        answer = self._accepted(*await self._call(signature, path, _READ_ONLY))
        text = dig(answer, "token")
        try:
            expires_at = datetime.fromisoformat(dig(answer, "expires_at")).timestamp()
        except (TypeError, ValueError, OverflowError):
            raise not_the_source(app.api, "a token") from None
        if not isinstance(text, str) or not TOKEN.fullmatch(text):
            raise not_the_source(app.api, "a token")
        return _Token(text, (time.time() + expires_at) / 2)

    async def _find_installation(self, signature: str) -> str:
        for kind in ("orgs", "users"):
            status, answer = await self._call(signature, f"/{kind}/{self.app.owner}/installation")
            if status != 404:
                break
        if not isinstance(number := dig(self._accepted(status, answer), "id"), int):
            raise not_the_source(self.app.api, "an installation")
        return str(number)

    async def _call(self, signature: str, path: str, body: object = None) -> tuple[int, object]:
        """No redirect is followed, so the signature goes nowhere else."""
        headers = {"Accept": "application/vnd.github+json", "Authorization": f"Bearer {signature}"}
        method = "GET" if body is None else "POST"
        async with self.web.request(
            method, self.app.api + path, headers, body, known_as=self.app.api
        ) as response:
            return response.status, parse_json(await read_document(response, self.app.api))

    def _accepted(self, status: int, answer: object) -> object:
        if status in _REFUSALS:
            message = f"{self.app.api} {_REFUSALS[status]}; check {self.web.credentials.name}"
            raise Retryable(Reason.AUTHENTICATION_FAILED, message)
        if status not in (200, 201):
            raise Retryable(Reason.SOURCE_UNREACHABLE, f"{self.app.api} answered with HTTP {status}")
        return answer


def _sign(issuer: str, private_key: str) -> str | None:
    """A JSON Web Token that proves to be from the App, or None if the key is of no use."""
    now = int(time.time())
    claims = {"iss": issuer, "iat": now + _SIGNED_FROM, "exp": now + _SIGNED_UNTIL}
    signed = b".".join(_encoded(orjson.dumps(part)) for part in ({"alg": "RS256", "typ": "JWT"}, claims))
    try:
        key = serialization.load_pem_private_key(private_key.encode(), None)
        if not isinstance(key, rsa.RSAPrivateKey):
            return None
        return (signed + b"." + _encoded(key.sign(signed, padding.PKCS1v15(), hashes.SHA256()))).decode()
    except (ValueError, TypeError, UnsupportedAlgorithm):
        return None


def _encoded(data: bytes) -> bytes:
    return base64.urlsafe_b64encode(data).rstrip(b"=")
