"""Read the keys in `decryption.secretRef`, under the names that Flux gives them."""

import base64
import re
from contextlib import suppress
from dataclasses import dataclass, field

from forestay.api.clouds import Provider
from forestay.api.limits import Limits
from forestay.api.reasons import Reason
from forestay.api.source import Decryption
from forestay.api.text import decode_text
from forestay.delivery.clouds.static_keys import StaticKey
from forestay.delivery.failures import Retryable, Stalled
from forestay.delivery.render.job import Job
from forestay.kube.yaml_reader import YamlError, read_documents

VAULT_TOKEN = "sops.vault-token"
CLOUD_KEYS: dict[Provider, str] = {"aws": "sops.aws-kms", "gcp": "sops.gcp-kms", "azure": "sops.azure-kv"}
# An identity of any other form would have sops start a plugin.
_AGE_KEY = re.compile(r"^\s*(AGE-SECRET-KEY-(?:PQ-)?1[0-9A-Z]+)\s*$", re.MULTILINE)
_PGP_BLOCK = re.compile(r"-----BEGIN PGP PRIVATE KEY BLOCK-----(.*?)-----END", re.DOTALL)
_BASE64_LINE = re.compile(r"[A-Za-z0-9+/]+={0,2}|=")


@dataclass(repr=False)
class Keys:
    age: str = ""
    pgp: bytes = b""
    """A keyring, which sops reads without GnuPG."""
    vault_token: str = ""
    ca: bytes = b""
    clouds: dict[Provider, StaticKey] = field(default_factory=dict)


async def read_keys(job: Job, decryption: Decryption) -> Keys:
    order, keys = job.order, Keys()
    if not decryption.secret_ref:
        return keys
    name = f"Secret {order.scope}/{decryption.secret_ref.name}"
    if (data := await order.read("Secret", decryption.secret_ref.name)) is None:
        message = f"{name} does not exist; create it, or correct decryption.secretRef"
        raise Retryable(Reason.REFERENCE_NOT_FOUND, message)
    for key, value in sorted(data.items()):
        try:
            _add(keys, key, value)
        except ValueError as error:
            raise Stalled(Reason.DECRYPTION_FAILED, f"{name}: {key} {error}") from None
    for provider, key in CLOUD_KEYS.items():
        if key in data:
            label = f"{key} of {name}"
            keys.clouds[provider] = StaticKey(label, await job.run(_fields_in, data[key], label))
    if decryption.vault_address and not keys.vault_token:
        raise Stalled(Reason.DECRYPTION_FAILED, f"{name} has no {VAULT_TOKEN} for decryption.vaultAddress")
    if not (keys.age or keys.pgp or keys.vault_token or keys.clouds or decryption.provider):
        message = (
            f"{name} has no key named *.agekey, *.asc, {', '.join(CLOUD_KEYS.values())} or {VAULT_TOKEN}"
        )
        raise Stalled(Reason.DECRYPTION_FAILED, message)
    return keys


def _fields_in(data: bytes, label: str, limits: Limits) -> dict[str, str]:
    with suppress(YamlError):
        match read_documents(data, limits):
            case [(_, dict(fields))]:
                return {key: str(value) for key, value in fields.items() if value is not None}
    raise Stalled(Reason.DECRYPTION_FAILED, f"{label} must be one mapping, in YAML or JSON")


def _add(keys: Keys, name: str, value: bytes) -> None:
    text = decode_text(value)
    if name.endswith(".agekey"):
        if not (identities := _AGE_KEY.findall(text)):
            raise ValueError("has no line that starts with AGE-SECRET-KEY-1")
        keys.age += "".join(f"{each}\n" for each in identities)
    elif name.endswith(".asc"):
        if not (blocks := _PGP_BLOCK.findall(text)):
            raise ValueError("has no private key; export it with `gpg --export-secret-keys --armor`")
        for block in blocks:  # its headers and its checksum are on lines of another form
            lines = filter(_BASE64_LINE.fullmatch, map(str.strip, block.splitlines()))
            try:
                keys.pgp += base64.b64decode("".join(lines))
            except ValueError:
                raise ValueError("is damaged; export the key again") from None
    elif name == VAULT_TOKEN:
        if not re.fullmatch("[!-~]+", text.strip()):
            raise ValueError("must hold only the token: one word, in ASCII")
        keys.vault_token = text.strip()
    elif name == "ca.crt":
        keys.ca = value
