"""Ask a registry for an image's digest and its signers, with the logins that the kubelet would use."""

import base64
import hashlib
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from forestay.admission.policy.endpoints import Endpoints
from forestay.admission.policy.rules import Rules
from forestay.admission.policy.signers import keys_of
from forestay.api.images import Image
from forestay.api.keys.public_key import PublicKey
from forestay.api.model import Json
from forestay.api.signatures import Examined, ImageCheck
from forestay.api.urls import Location
from forestay.delivery.failures import Failure
from forestay.delivery.sources import pull_secrets
from forestay.delivery.sources.credentials import Credentials
from forestay.delivery.sources.fetcher import Fetcher, Remote, Sources
from forestay.delivery.sources.oci.cosign import find_signers
from forestay.delivery.sources.oci.registry import Registry
from forestay.delivery.sources.web import Web
from forestay.kube.client import Cluster
from forestay.kube.objects import dig

Secrets = Mapping[str, Mapping[str, bytes]]
"""The data of Secrets, by name."""
Read = Callable[[str, str, str], Awaitable[Json | None]]
"""Gives an object of the core group by its namespace, kind and name."""

_MOST_SECRETS = 20
_NAME = re.compile(r"[a-z0-9][a-z0-9.-]{0,252}")


async def find_in(cluster: Cluster, namespace: str, kind: str, name: str) -> Json | None:
    """A `Read`. The names have not been validated yet, and become part of a path."""
    if not all(_NAME.fullmatch(each) for each in (namespace, name)):
        return None
    return await cluster.find(f"/api/v1/namespaces/{namespace}/{kind.lower()}s/{name}")


async def read_pull_secrets(read: Read, namespace: str, names: Iterable[str], account: str) -> Secrets:
    """Those that a Pod names, and those of its ServiceAccount."""
    inherited = dig(await read(namespace, "ServiceAccount", account or "default"), "imagePullSecrets")
    of_account = [str(dig(each, "name")) for each in inherited] if isinstance(inherited, list) else []
    found = {}
    for name in [*dict.fromkeys([*names, *of_account])][:_MOST_SECRETS]:
        body = await read(namespace, "Secret", name)
        with suppress(ValueError, TypeError, AttributeError):  # a render's own has not been validated yet
            data = {key: base64.b64decode(text) for key, text in (dig(body, "data") or {}).items()}
            found[name] = data | {key: text.encode() for key, text in (dig(body, "stringData") or {}).items()}
    return found


@dataclass(frozen=True)
class ImageExaminer:
    sources: Sources
    endpoints: Endpoints
    namespace: str
    secrets: Secrets

    async def examine(self, image: Image, *bound_by: Rules) -> ImageCheck:
        """`image` is named as the node would pull it. A failure is part of the answer."""
        demands = [each for rules in bound_by if (each := rules.image_demands(str(image)))]
        keys = keys_of(required for each in demands for _, required in each.rules)
        check = ImageCheck(image=str(image))
        try:
            check.digest, found = await self._look(image, keys)
        except Failure as failure:
            check.failure, check.cause = failure.reason.value, failure.message[:1000]
            return check
        # A mirror often has the image without its signature, and a digest is the same everywhere.
        for name in bound_by[0].mirrors.originals(image.name):
            if keys and not found.signers and name != image.name:
                with suppress(Failure):
                    _, at_origin = await self._look(Image(name, "", check.digest), keys)
                    found = at_origin if at_origin.signers else found
        check.signers, check.cause = found.signers, found.cause
        return check

    async def _look(self, image: Image, keys: list[PublicKey]) -> tuple[str, Examined]:
        url = f"oci://{image.name}"
        # A Policy's `sources` is about manifests. Addresses are checked as for any fetch.
        async with Fetcher(self.sources, lambda _: None, endpoints=self.endpoints) as fetcher:
            remote = Remote(fetcher, url, self._credentials(fetcher.admit(url, "the image's registry")))
            asked = ("image", image.version, *sorted(each for key in keys for each in key.fingerprints))
            return await remote.ask(asked, 0, partial(_ask, url, image, keys))

    def _credentials(self, registry: Location) -> Credentials:
        """Only Docker configurations count. They name their registries, so no other gets their passwords."""
        usable = []
        for name, data in self.secrets.items():
            if logins := {key: data[key] for key in pull_secrets.KEYS if data.get(key)}:
                with suppress(Failure):  # it is for other registries
                    logins["ca.crt"] = data.get("ca.crt", b"")
                    usable.append(Credentials.from_secret(self.namespace, name, logins, registry))
        if not usable:
            return Credentials(f"that a pull Secret in {self.namespace} has a login for it")
        return replace(
            usable[0],
            name=" and ".join(each.name for each in usable),
            key=hashlib.sha256("".join(each.key for each in usable).encode()).hexdigest(),
            pull_logins=tuple(login for each in usable for login in each.pull_logins),
            ca="\n".join(each.ca for each in usable if each.ca),
        )


async def _ask(url: str, image: Image, keys: list[PublicKey], web: Web) -> tuple[str, Examined]:
    """The digest of a multi-platform image is that of its index, which fixes the image of each platform."""
    registry = Registry(url, web)
    digest = await registry.resolve(image.digest or image.tag or "latest")
    digest = image.digest or digest
    return digest, await find_signers(registry, str(image), digest, keys) if keys else Examined()
