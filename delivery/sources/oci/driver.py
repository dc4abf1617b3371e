"""Fetch artifacts and charts from an OCI registry."""

import math
import time
from dataclasses import dataclass
from functools import partial

from forestay.api.keys.public_key import PublicKey
from forestay.api.locations import DIGEST, OCI_TAG
from forestay.api.reasons import Reason
from forestay.api.signatures import Examined
from forestay.delivery.failures import Retryable
from forestay.delivery.sources.driver import Driver, Fetched
from forestay.delivery.sources.fetcher import IsEnough, Remote
from forestay.delivery.sources.oci.cosign import find_signers
from forestay.delivery.sources.oci.registry import Registry, pull_artifact, pull_chart
from forestay.delivery.sources.web import Web


@dataclass(frozen=True)
class OciArtifact(Driver):
    remote: Remote

    async def resolve(self, revision: str | None, max_age: float) -> str:
        url, tag = self.remote.url, revision or "latest"
        if DIGEST.fullmatch(tag):
            return tag
        if not OCI_TAG.fullmatch(tag):
            raise Retryable(Reason.REVISION_NOT_FOUND, f"a revision of {url} must be a tag or a digest")
        return await self.remote.ask(("tag", tag), max_age, lambda web: Registry(url, web).resolve(tag))

    async def fetch(self, revision: str | None, max_age: float) -> Fetched:
        digest = await self.resolve(revision, max_age)
        await self.remote.require_signed(digest, partial(self._signers, digest))
        pull = partial(pull_artifact, self.remote.url, digest)
        return Fetched((await self.remote.cached("layers", digest, fill=pull)).files, digest)

    async def _signers(self, digest: str, keys: list[PublicKey], is_enough: IsEnough) -> Examined:
        """A signature that was found stands. One that was missing may have been added since."""
        url = self.remote.url

        async def look(web: Web) -> Examined:
            registry = Registry(url, web)
            await registry.resolve(digest)  # this signs in, so that a 404 from now on means what it says
            return await find_signers(registry, url, digest, keys)

        asked = ("signers", digest, *sorted(each for key in keys for each in key.fingerprints))
        began = time.monotonic()
        if is_enough(found := await self.remote.ask(asked, math.inf, look)):
            return found
        return await self.remote.ask(asked, time.monotonic() - began, look)


class OciChart(OciArtifact):
    async def fetch(self, revision: str | None, max_age: float) -> Fetched:
        self.remote.fetcher.admit(self.remote.url, "a chart's URL")
        digest = await self.resolve(revision, max_age)
        await self.remote.require_signed(digest, partial(self._signers, digest))
        pull = partial(pull_chart, self.remote.url, digest)
        entry = await self.remote.cached("oci-chart", digest, fill=pull)
        return Fetched(entry.files / "chart.tgz", digest)

    async def resolve(self, revision: str | None, max_age: float) -> str:
        """A tag cannot hold the `+` of a version, so Helm pushes it as `_`."""
        return await super().resolve(revision and revision.replace("+", "_"), max_age)

    async def versions(self, max_age: float) -> list[str]:
        tags = await self.remote.ask(("tags",), max_age, lambda web: Registry(self.remote.url, web).tags())
        return [tag.replace("_", "+") for tag in tags]
