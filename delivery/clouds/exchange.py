"""The requests of one sign-in. They follow no redirect, and what a cloud says is masked before it shows."""

import asyncio
import re
import ssl
from base64 import urlsafe_b64decode
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Self, TypeVar
from urllib.parse import urlencode
from xml.etree.ElementTree import ParseError

import aiohttp
import orjson

from forestay.api.reasons import Reason
from forestay.api.urls import parse_url, without_query
from forestay.delivery.clouds.accounts import Account
from forestay.delivery.failures import Failure, Retryable
from forestay.delivery.masking import mask
from forestay.delivery.sources.network import find_route
from forestay.delivery.sources.pauses import delay
from forestay.kube.objects import dig

Answer = TypeVar("Answer")

_TIMEOUT = aiohttp.ClientTimeout(total=20)
_LONGEST_ANSWER = 1024 * 1024
_LONGEST_COMPLAINT = 500
_WORD = re.compile(r"[!-~]+")
_COMPLAINTS = (("error_description",), ("error", "message"), ("message",), ("Message",))
# AWS sends these with HTTP 400, and its own libraries try again after each.
_AWS_OUTAGES = {
    "IDPCommunicationError",
    "LimitExceededException",
    "PriorRequestNotComplete",
    "RequestLimitExceeded",
    "RequestThrottled",
    "RequestThrottledException",
    "RequestTimeout",
    "RequestTimeoutException",
    "ThrottledException",
    "Throttling",
    "ThrottlingException",
    "TooManyRequestsException",
}


class Exchange:
    def __init__(self, holder: Account | str) -> None:
        self.holder = holder
        """Who signs in: a ServiceAccount, or the long-lived key of this name."""
        self.retry_after = 0.0
        """The seconds for which a cloud has asked to be left alone."""
        self._secrets: list[str] = []

    @property
    def account(self) -> Account:
        assert isinstance(self.holder, Account)
        return self.holder

    async def run(self, ask: Callable[[Self], Awaitable[Answer]]) -> Answer:
        try:
            return await ask(self)
        except (ValueError, LookupError, TypeError, AttributeError, ParseError):  # which may quote the answer
            message = f"the cloud's answer to {self.holder} is not in its documented form"
            raise Retryable(Reason.SOURCE_UNREACHABLE, message) from None

    def secret(self, value: object) -> str:
        """Take a token from an answer, and hide it from now on. Raises ValueError if it is none."""
        if not isinstance(value, str) or not _WORD.fullmatch(value):
            raise ValueError("not a token")
        self._secrets.append(value)
        return value

    async def assertion(self, audience: str) -> str:
        return self.secret(await self.account.token(audience))

    async def post_form(self, url: str, form: Mapping[str, str]) -> bytes:
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        return await self.send("POST", url, headers, urlencode(form).encode())

    async def call(self, method: str, url: str, token: str, body: object = None) -> Any:
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        return orjson.loads(await self.send(method, url, headers, orjson.dumps(body) if body else b""))

    async def send(self, method: str, url: str, headers: Mapping[str, str], body: bytes) -> bytes:
        location = parse_url(without_query(url))
        try:
            proxy = (await find_route(location, allow_local=False)).proxy
            connector = aiohttp.TCPConnector(ssl=await asyncio.to_thread(ssl.create_default_context))
            async with (
                aiohttp.ClientSession(connector=connector, timeout=_TIMEOUT, proxy=proxy) as session,
                session.request(
                    method, url, headers=headers, data=body or None, allow_redirects=False
                ) as response,
            ):
                answer = b""
                while len(answer) < _LONGEST_ANSWER and (chunk := await response.content.readany()):
                    answer += chunk
        except (aiohttp.ClientError, TimeoutError, Failure) as error:
            # aiohttp's own messages quote a proxy's password.
            cause = error.message if isinstance(error, Failure) else type(error).__name__
            raise Retryable(
                Reason.SOURCE_UNREACHABLE, f"{self.holder} cannot sign in at {location.host}: {cause}"
            ) from None
        if response.status == 200:
            return answer
        self.retry_after = delay(*(response.headers.get(name, "") for name in ("Retry-After", "Date"))) or 0
        refused = is_refusal(response.status, response.headers, answer)
        complaint = " ".join(mask(_complaint(answer), self._secrets).split())[:_LONGEST_COMPLAINT]
        raise Retryable(
            Reason.AUTHENTICATION_FAILED if refused else Reason.SOURCE_UNREACHABLE,
            f"{location.host} answered HTTP {response.status} to {self.holder}: {complaint}".rstrip(": "),
        )


def claims_of(token: str) -> Any:
    return orjson.loads(urlsafe_b64decode(token.split(".")[1] + "=="))


def is_refusal(status: int, headers: Mapping[str, str], answer: bytes) -> bool:
    """A refusal drops the token that the cloud gave before. Any other failure is an outage."""
    return 400 <= status < 500 and status != 429 and _aws_code(headers, answer) not in _AWS_OUTAGES


def _aws_code(headers: Mapping[str, str], answer: bytes) -> str:
    """STS names its error in XML, ECR in JSON and EKS in a header, as `[NAMESPACE#]CODE[:URL]`."""
    try:
        in_body = dig(orjson.loads(answer), "__type")
    except orjson.JSONDecodeError:
        found = re.search("<Code>([^<]*)</Code>", answer.decode(errors="replace"))
        in_body = found and found[1]
    return str(headers.get("x-amzn-ErrorType") or in_body or "").partition(":")[0].rpartition("#")[2]


def _complaint(answer: bytes) -> str:
    try:
        document = orjson.loads(answer)
    except orjson.JSONDecodeError:
        found = re.search("<Message>([^<]*)</Message>", answer.decode(errors="replace"))
        return found[1] if found else ""
    if isinstance(errors := dig(document, "errors"), list) and errors:
        document = errors[0]
    text = next((text for path in _COMPLAINTS if isinstance(text := dig(document, *path), str)), "")
    return text.partition("Trace ID:")[0]  # which differs each time, and would rewrite status
