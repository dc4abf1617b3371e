"""Run sops on one file. Its text goes in and out through sockets, and nothing that sops says is shown."""

import asyncio
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from forestay.api.model import Json
from forestay.api.reasons import Reason
from forestay.api.source import Decryption
from forestay.delivery.failures import Failure, Retryable, Stalled
from forestay.delivery.render.inputs import Sealed
from forestay.delivery.render.job import Job
from forestay.delivery.render.sops import vault
from forestay.delivery.render.sops.envelopes import Part, secrets_in, split
from forestay.delivery.render.sops.keys import Keys
from forestay.delivery.render.sops.relay import KeyRelay, Unwrap
from forestay.delivery.sources.paths import printable
from forestay.delivery.sources.programs import run_offline

_NO_KEY_FITS = 128
_MOST_REMOTE_KEYS = 20
_NOBODY = "age1qqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqq5cu47z"
_SETTINGS = (
    *("lastmodified", "mac", "mac_only_encrypted", "shamir_threshold", "version"),
    *(f"{un}encrypted_{rule}" for un in ("", "un") for rule in ("suffix", "regex", "comment_regex")),
)
_LOCAL_FIELDS = {"age": ("recipient", "enc"), "pgp": ("fp", "created_at", "enc")}
_CLOUDS = {"kms": "aws", "gcp_kms": "gcp", "azure_kv": "azure"}
_NEEDS = {
    "age": "an age key in *.agekey",
    "pgp": "an OpenPGP key without a passphrase in *.asc",
    "hc_vault": "sops.vault-token with decryption.vaultAddress",
} | {kind: f"provider: {provider}" for kind, provider in _CLOUDS.items()}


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
        assert part.metadata
        job, relay = self.job, KeyRelay()
        home = self._home = self._home or await self._make_home()
        types = (f"--input-type={part.format}", f"--output-type={part.format}")
        environment = {"SOPS_AGE_KEY": self.keys.age, "GNUPGHOME": str(home), "VAULT_TOKEN": relay.token}
        async with relay.serving(), job.working():
            outcome = await run_offline(
                ["sops", "decrypt", *types],
                home,
                job.limits,
                stdin=part.with_metadata(self._safe(part.metadata, relay)),
                port=relay.port,
                settings=environment,
            )
        if outcome.code == _NO_KEY_FITS:
            raise relay.failures[0] if relay.failures else _no_key(part.metadata)
        if outcome.code:
            message = "it was changed after it was encrypted; restore it, and edit it only with sops"
            raise Stalled(Reason.DECRYPTION_FAILED, message)
        job.secret_strings |= await job.run(secrets_in, part, outcome.output)
        return outcome.output

    async def _make_home(self) -> Path:
        home = await self.job.memory_folder()
        await asyncio.to_thread((home / "secring.gpg").write_bytes, self.keys.pgp)
        return home

    def _safe(self, metadata: Json, relay: KeyRelay) -> Json:
        """New metadata, made only of fields that are known to lead nowhere."""
        safe = {key: metadata[key] for key in _SETTINGS if type(metadata.get(key)) in (str, int, bool)}
        groups = [self._safe_group(group, relay) for group in _groups(metadata)]
        if not any(groups):
            raise _no_key(metadata)
        if len(groups) == 1:
            return safe | groups[0]
        # sops would take the one group that is left for the whole key, and not for a share of it.
        nothing = {"age": [{"recipient": _NOBODY, "enc": "none"}]}
        return safe | {"key_groups": [group or nothing for group in groups]}

    def _safe_group(self, group: Json, relay: KeyRelay) -> Json:
        safe = {
            kind: [{key: str(entry.get(key)) for key in fields} for entry in _mappings(group.get(kind))]
            for kind, fields in _LOCAL_FIELDS.items()
        }
        remote = [
            unwrap
            for kind in ("hc_vault", *_CLOUDS)
            for entry in _mappings(group.get(kind))
            if (unwrap := self._way_to(kind, entry))
        ]
        safe["hc_vault"] = [relay.offer(unwrap) for unwrap in remote[:_MOST_REMOTE_KEYS]]
        return {kind: entries for kind, entries in safe.items() if entries}

    def _way_to(self, kind: str, entry: Json) -> Unwrap | None:
        address, secret = self.settings.vault_address, self.settings.secret_ref
        if kind == "hc_vault" and address and secret:
            return partial(vault.unwrap, self.job, address, secret.name, self.keys, entry)
        if self.settings.provider and self.settings.provider == _CLOUDS.get(kind):
            return partial(self._ask_cloud, entry)
        return None

    async def _ask_cloud(self, entry: Json) -> bytes:
        identity = self.settings.identity
        assert identity
        if self.job.clouds is None:
            message = f"it needs provider {identity.provider}, with which only the controllers can sign in"
            raise Retryable(Reason.AUTHENTICATION_FAILED, message)
        return await self.job.clouds.unwrap_key(self.job.order.scope, identity, entry)


def _mappings(value: Any) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _groups(metadata: Json) -> list[Json]:
    return _mappings(metadata.get("key_groups")) or [metadata]


def _no_key(metadata: Json) -> Stalled:
    needs = [need for kind, need in _NEEDS.items() if any(each.get(kind) for each in _groups(metadata))]
    advice = f"it is encrypted for {', or '.join(needs)}" if needs else "its kind of key is not supported"
    return Stalled(Reason.DECRYPTION_FAILED, f"no key of source.decryption fits; {advice}")
