from dataclasses import replace

import pytest

from forestay.api.keys.reading import read_keys
from forestay.api.limits import Limits
from forestay.delivery.failures import Failure
from forestay.delivery.sources.git.signatures import Signed, examine
from tests.support.applications import apps
from tests.support.policies import policies
from tests.support.rendering import rendering
from tests.support.signing import git_keys, images
from tests.support.source_servers import authority, registry, server, source_tools
from tests.support.syncs import syncs

__all__ = [
    "apps",
    "authority",
    "git_keys",
    "images",
    "policies",
    "registry",
    "rendering",
    "server",
    "source_tools",
    "syncs",
]


class Renders:
    """Renders as for a namespace with these rules."""

    def __init__(self, rendering):
        self._rendering = rendering

    async def release(self, rules, *, images=None, known=(), **source):
        order = replace(self._rendering.order(**source), rules=rules, images=images)
        renderer = self._rendering.renderer
        [release] = await renderer.render(order, await renderer.resolve(order, 0), known)
        return release

    async def signers(self, rules, **source):
        release = await self.release(rules, **source)
        return [signer for origin in release.origins for signer in origin.signers]

    async def refusal(self, rules, reason="NotAllowed", **source):
        with pytest.raises(Failure) as caught:
            await self.release(rules, **source)
        assert caught.value.reason == reason, caught.value
        return caught.value.message


@pytest.fixture
def examined(tmp_path_factory):
    async def examined(keys, message, signature):
        signed, folder = Signed("it", message, signature), tmp_path_factory.mktemp("examined")
        return await examine("url", signed, read_keys(keys), folder, Limits())

    return examined


@pytest.fixture
def renders(rendering):
    return Renders(rendering)
