"""Have a cloud's key service decrypt the key of a SOPS file.

The file names the key, and anyone who can commit may write the file. So a name must have its cloud's form,
and the request goes to a host that is made from it here.
"""

import re
import time
from base64 import b64decode, urlsafe_b64decode
from collections.abc import Awaitable, Callable

import orjson

from forestay.api.clouds import Provider, match_key
from forestay.api.model import Json
from forestay.api.reasons import Reason
from forestay.delivery.clouds import aws, azure, gcp
from forestay.delivery.clouds.exchange import Exchange
from forestay.delivery.clouds.grants import DataKey
from forestay.delivery.clouds.static_keys import StaticKey
from forestay.delivery.failures import Stalled

_KEPT_SECONDS = 3600
_DECRYPT = {"content-type": "application/x-amz-json-1.1", "x-amz-target": "TrentService.Decrypt"}


def key_request(
    provider: Provider, entry: Json, static: StaticKey | None = None
) -> Callable[[Exchange], Awaitable[DataKey]]:
    """`entry` is one of the file's `kms`, `gcp_kms` or `azure_kv`. Without `static`, the account signs in."""
    fields = {"aws": ("arn",), "gcp": ("resource_id",), "azure": ("vault_url", "name", "version")}[provider]
    first, *rest = (str(entry.get(field) or "") for field in fields)
    name = f"{first.rstrip('/')}/keys/{'/'.join(rest)}".rstrip("/") if rest else first
    if not (named := match_key(provider, name)):
        message = f"its {' or '.join(fields)} does not name a key of provider {provider}"
        raise Stalled(Reason.DECRYPTION_FAILED, message)
    ask = {"aws": _aws, "gcp": _gcp, "azure": _azure}[provider]

    async def request(exchange: Exchange) -> DataKey:
        return DataKey(time.time() + _KEPT_SECONDS, await ask(exchange, named, entry, static))

    return request


async def _aws(exchange: Exchange, named: re.Match[str], entry: Json, static: StaticKey | None) -> bytes:
    region = named["region"]
    signer = static.aws_signer(exchange, region) if static else await aws.assume_role(exchange, region)
    if role := entry.get("role") or named["role"]:
        signer = await aws.assume_further_role(exchange, signer, str(role))
    question = {"KeyId": named["key"], "CiphertextBlob": entry.get("enc")}
    body = orjson.dumps(question | ({"EncryptionContext": entry["context"]} if entry.get("context") else {}))
    host = aws.host_of("kms", signer.region)
    headers = signer.headers("kms", "POST", host, "/", _DECRYPT, body)
    return b64decode(
        orjson.loads(await exchange.send("POST", f"https://{host}/", headers, body))["Plaintext"]
    )


async def _gcp(exchange: Exchange, named: re.Match[str], entry: Json, static: StaticKey | None) -> bytes:
    token = await static.gcp_token(exchange) if static else (await gcp.access_token(exchange))[0]
    url = f"https://cloudkms.googleapis.com/v1/{named[0]}:decrypt"
    return b64decode((await exchange.call("POST", url, token, {"ciphertext": entry.get("enc")}))["plaintext"])


async def _azure(exchange: Exchange, named: re.Match[str], entry: Json, static: StaticKey | None) -> bytes:
    service = f"https://{named['service']}"
    if static:
        token = await static.azure_token(exchange, service)
    else:
        token, _ = await azure.access_token(exchange, service)
    body = {"alg": "RSA-OAEP-256", "value": entry.get("enc")}
    answer = await exchange.call("POST", f"{named[0]}/decrypt?api-version=7.4", token, body)
    return urlsafe_b64decode(answer["value"] + "==")
