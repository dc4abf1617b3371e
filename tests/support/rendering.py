"""Ask a Renderer for what an Application would get."""

import os

import pytest

from forestay.admission.policy.endpoints import NO_ENDPOINTS
from forestay.api.limits import Limits
from forestay.api.reasons import Reason
from forestay.api.source import Source
from forestay.api.validation import field_errors
from forestay.delivery.failures import Failure, Stalled
from forestay.delivery.render.order import Capabilities, Order
from forestay.delivery.render.renderer import Renderer


def config_map(name, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


def chart_files(folder="chart", name="web", version="1.0.0", template="", **metadata):
    """A chart of one ConfigMap, whose `data` is `template`, or else all of its values."""
    data = template or "values: {{ toJson .Values | quote }}"
    head = (
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Release.Name }}-{{ .Chart.Name }}\ndata:\n"
    )
    return {
        f"{folder}/Chart.yaml": {"apiVersion": "v2", "name": name, "version": version, **metadata},
        f"{folder}/templates/map.yaml": head + "".join(f"  {line}\n" for line in data.splitlines()),
    }


def names(release):
    return [manifest.body["metadata"]["name"] for manifest in release.objects]


def refusing(part):
    """A `permit` like that of a Policy which leaves out the URLs that hold `part`."""

    def permit(url):
        if part in url:
            raise Stalled(Reason.NOT_ALLOWED, f"{url} is not among the sources")

    return permit


class Rendering:
    def __init__(self, cache, default_url):
        self.cache = cache
        self.objects = {}
        self.renderer = None
        self._default_url = default_url
        self.restart()

    def restart(self, allow_local=True, **limits):
        if self.renderer:
            self.renderer.close()
        self.renderer = Renderer(self.cache, Limits(**limits), allow_local)

    def add(self, kind, name, data):
        self.objects[kind, name] = {key: v.encode() if isinstance(v, str) else v for key, v in data.items()}
        return {"name": name}

    def order(
        self,
        *,
        scope="shop",
        namespace="shop",
        permit=lambda url: None,
        installed=(),
        lookup=None,
        endpoints=NO_ENDPOINTS,
        **source,
    ):
        async def read(kind, name):
            return self.objects.get((kind, name))

        source = {key: v for key, v in ({"repoURL": self._default_url} | source).items() if v is not None}
        assert field_errors(Source, source) == []
        capabilities = Capabilities("v1.34.3", ("example.com/v1", "example.com/v1/Thing"))
        source = Source.model_validate(source)
        return Order(
            source,
            "app",
            namespace,
            scope,
            permit,
            read,
            capabilities,
            frozenset(installed),
            lookup,
            endpoints=endpoints,
        )

    async def resolve(self, max_age=0, **options):
        return await self.renderer.resolve(self.order(**options), max_age)

    async def releases(self, known=(), **options):
        order = self.order(**options)
        return await self.renderer.render(order, await self.renderer.resolve(order, 0), known)

    async def release(self, **options):
        [release] = await self.releases(**options)
        return release

    async def failure(self, reason, **options):
        """The message of the failure that the render must end in."""
        with pytest.raises(Failure) as caught:
            await self.releases(**options)
        assert caught.value.reason == reason, caught.value
        assert str(self.cache) not in caught.value.message
        return caught.value.message


@pytest.fixture
def rendering(tmp_path, repository, tools, monkeypatch):
    monkeypatch.setenv("PATH", f"{tools}{os.pathsep}{os.environ['PATH']}")
    rendering = Rendering(tmp_path / "cache", repository.url)
    yield rendering
    rendering.renderer.close()
