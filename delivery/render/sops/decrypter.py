"""Run sops on one file. Its text goes in and out through sockets, and nothing that sops says is shown."""

import asyncio
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from forestay.api.clouds import Provider
from forestay.api.model import Json
from forestay.api.reasons import Reason
from forestay.api.source import Decryption
from forestay.delivery.clouds.exchange import Exchange
from forestay.delivery.clouds.keys import key_request
from forestay.delivery.failures import Failure, Retryable, Stalled
from forestay.delivery.render.inputs import Sealed
from forestay.delivery.render.job import Job
from forestay.delivery.render.sops import vault
from forestay.delivery.render.sops.envelopes import Part, secrets_in, split
from forestay.delivery.render.sops.keys import CLOUD_KEYS, Keys
from forestay.delivery.render.sops.relay import KeyRelay
from forestay.delivery.sources.paths import printable
from forestay.delivery.sources.programs import run_offline

_NO_KEY_FITS = 128
_MOST_KEYS = 10
_NOBODY = "age1qqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqq5cu47z"
_SETTINGS = (
    *("lastmodified", "mac", "mac_only_encrypted", "shamir_threshold", "version"),
    *(f"{un}encrypted_{rule}" for un in ("", "un") for rule in ("suffix", "regex", "comment_regex")),
)
_LOCAL_FIELDS = {"age": ("recipient", "enc"), "pgp": ("fp", "created_at", "enc")}
_CLOUDS: dict[str, Provider] = {"kms": "aws", "gcp_kms": "gcp", "azure_kv": "azure"}
_NEEDS = {
    "age": "an age key in *.agekey",
    "pgp": "an OpenPGP key without a passphrase in *.asc",
    "hc_vault": "sops.vault-token with decryption.vaultAddress",
} | {kind: f"{CLOUD_KEYS[provider]} or provider: {provider}" for kind, provider in _CLOUDS.items()}


@dataclass(repr=False)
class Decrypter:
    job: Job
    settings: Decryption
    keys: Keys
    _home: Path | None = field(default=None, init=False)

    async def decrypt(self, file: Sealed) -> bytes:
        parts = await self.job.run(split, file)
        if not any(part.metadata for part in parts):  # the ciphertext is only some of its content
            return file.data
        try:
            texts = [
                await self._decrypt(each) if each.metadata else each.pieces[0].encode() for each in parts
            ]
        except Failure as failure:
            raise failure.reworded(f"cannot decrypt {printable(file.name)}: {failure.message}") from None
        return b"---\n".join(texts)

    async def _decrypt(self, part: Part) -> bytes:
        """Remote keys are asked for only if the Secret's own do not do, and while no worker is held."""
        assert part.metadata
        groups, failures = _groups(part.metadata), list[Failure]()
        text = await self._run(part, [None] * len(groups))
        if text is None and any(remote := [await self._remote_key(each, failures) for each in groups]):
            text = await self._run(part, remote)
        if text is None:
            raise failures[0] if failures else _no_key(part.metadata)
        self.job.secret_strings |= await self.job.run(secrets_in, part, text)
        return text

    async def _run(self, part: Part, remote: list[bytes | None]) -> bytes | None:
        """`remote` has an entry for each group of keys. Gives None if too few keys fit."""
        assert part.metadata
        job, relay = self.job, KeyRelay()
        if not (self.keys.age or self.keys.pgp or any(remote)):
            return None
        home = self._home = self._home or await self._make_home()
        command = ["sops", "decrypt", f"--input-type={part.format}", f"--output-type={part.format}"]
        environment = {"SOPS_AGE_KEY": self.keys.age, "GNUPGHOME": str(home), "VAULT_TOKEN": relay.token}
        async with relay.serving(), job.working():
            text = part.with_metadata(
                _safe(part.metadata, [relay.offer(key) if key else None for key in remote])
            )
            outcome = await run_offline(
                command, home, job.limits, stdin=text, port=relay.port, settings=environment
            )
        if outcome.code not in (0, _NO_KEY_FITS):
            message = "it was changed after it was encrypted; restore it, and edit it only with sops"
            raise Stalled(Reason.DECRYPTION_FAILED, message)
        return None if outcome.code else outcome.output

    async def _make_home(self) -> Path:
        home = await self.job.memory_folder()
        await asyncio.to_thread((home / "secring.gpg").write_bytes, self.keys.pgp)
        return home

    async def _remote_key(self, group: Json, failures: list[Failure]) -> bytes | None:
        """Any one key of a group will do."""
        address, secret = self.settings.vault_address, self.settings.secret_ref
        ways = [
            partial(self._ask_with_static_key, provider, entry)
            for kind, provider in _CLOUDS.items()
            if provider in self.keys.clouds
            for entry in _mappings(group.get(kind))
        ]
        ways += [
            partial(self._ask_cloud, entry)
            for kind, provider in _CLOUDS.items()
            if provider == self.settings.provider
            for entry in _mappings(group.get(kind))
        ]
        if address and secret:
            entries = _mappings(group.get("hc_vault"))
            ways += [
                partial(vault.unwrap, self.job, address, secret.name, self.keys, each) for each in entries
            ]
        for ask in ways[:_MOST_KEYS]:
            try:
                return await ask()
            except Failure as failure:
                failures.append(failure)
        return None

    async def _ask_with_static_key(self, provider: Provider, entry: Json) -> bytes:
        static = self.keys.clouds[provider]
        return (await Exchange(static.name).run(key_request(provider, entry, static))).key

    async def _ask_cloud(self, entry: Json) -> bytes:
        identity = self.settings.identity
        assert identity
        if self.job.clouds is None:
            message = f"it needs provider {identity.provider}, with which only the controllers can sign in"
            raise Retryable(Reason.AUTHENTICATION_FAILED, message)
        return await self.job.clouds.unwrap_key(self.job.order.scope, identity, entry)


def _safe(metadata: Json, relayed: list[Json | None]) -> Json:
    """New metadata, made only of fields that are known to lead nowhere."""
    safe = {key: metadata[key] for key in _SETTINGS if type(metadata.get(key)) in (str, int, bool)}
    groups = [_safe_group(*each) for each in zip(_groups(metadata), relayed, strict=True)]
    return safe | (groups[0] if len(groups) == 1 else {"key_groups": groups})


def _safe_group(group: Json, relayed: Json | None) -> Json:
    safe = {
        kind: [{key: str(entry.get(key)) for key in fields} for entry in entries]
        for kind, fields in _LOCAL_FIELDS.items()
        if (entries := _mappings(group.get(kind)))
    }
    if relayed:
        return {"hc_vault": [relayed]}
    # A group must stay, with a key that fits nothing, or sops would miscount the shares.
    return safe or {"age": [{"recipient": _NOBODY, "enc": "none"}]}


def _mappings(value: Any) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _groups(metadata: Json) -> list[Json]:
    return _mappings(metadata.get("key_groups"))[:_MOST_KEYS] or [metadata]


def _no_key(metadata: Json) -> Stalled:
    needs = [need for kind, need in _NEEDS.items() if any(each.get(kind) for each in _groups(metadata))]
    advice = f"it is encrypted for {', or '.join(needs)}" if needs else "its kind of key is not supported"
    return Stalled(Reason.DECRYPTION_FAILED, f"no key of source.decryption fits; {advice}")
