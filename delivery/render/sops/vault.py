"""Have Vault's or OpenBao's transit engine decrypt a file's key."""

import base64
import re
import uuid

from forestay.api.model import Json
from forestay.api.reasons import Reason
from forestay.delivery.failures import Retryable, Stalled
from forestay.delivery.render.job import Job
from forestay.delivery.render.sops.keys import VAULT_TOKEN, Keys
from forestay.delivery.sources.credentials import ANONYMOUS, Credentials
from forestay.delivery.sources.fetcher import Remote
from forestay.delivery.sources.web import Web, parse_json, read_document
from forestay.kube.objects import dig

_NAME = r"[A-Za-z0-9_][-\w.@]*"


async def unwrap(job: Job, address: str, secret: str, keys: Keys, entry: Json) -> bytes:
    """The request goes to `address`, whichever the file names. The file chooses only the engine and key."""
    engine, name = str(entry.get("engine_path")).strip("/"), str(entry.get("key_name"))
    if not (re.fullmatch(f"{_NAME}(/{_NAME})*", engine, re.ASCII) and re.fullmatch(_NAME, name, re.ASCII)):
        raise Stalled(Reason.DECRYPTION_FAILED, "its engine_path or key_name for Vault is not a plain name")
    url = f"{address.rstrip('/')}/v1/{engine}/decrypt/{name}"
    server = job.fetcher.admit(url, "decryption.vaultAddress")
    trust = Credentials.from_secret(job.order.scope, secret, {"ca.crt": keys.ca}, server) if keys.ca else None

    async def ask(web: Web) -> bytes:
        headers, body = {"X-Vault-Token": keys.vault_token}, {"ciphertext": str(entry.get("enc"))}
        async with web.request("POST", url, headers, body) as response:
            if response.status in (401, 403):
                raise Retryable(Reason.AUTHENTICATION_FAILED, f"{url} refused the {VAULT_TOKEN}")
            if response.status != 200:
                reason = Reason.DECRYPTION_FAILED if response.status < 500 else Reason.SOURCE_UNREACHABLE
                raise Retryable(reason, f"{url} answered with HTTP {response.status}")
            answer = parse_json(await read_document(response, url))
        try:
            return base64.b64decode(dig(answer, "data", "plaintext"))
        except (TypeError, ValueError):
            raise Retryable(Reason.SOURCE_UNREACHABLE, f"{url} did not answer as Vault does") from None

    # No other render may share the answer, since it may have another token.
    return await Remote(job.fetcher, url, trust or ANONYMOUS).ask(("key", uuid.uuid4().hex), 0, ask)
