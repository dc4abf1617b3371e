import pytest
import yaml
from aiohttp import web

from forestay.api.limits import Limits
from forestay.controllers.platform.catalog.reader import fetch_catalog
from forestay.delivery.failures import Failure
from forestay.delivery.sources.fetcher import Sources
from forestay.dev.settings import free_ports
from tests.support.platforms import example
from tests.support.rendering import refusing

HEAD = "apiVersion: forestay.dev/v1alpha1\nkind: Module\nmetadata: {name: a}\n"


@pytest.fixture
async def fetch(tmp_path, aiohttp_server):
    folder, app = tmp_path / "served", web.Application()
    folder.mkdir()
    app.router.add_static("/", folder)
    served = (await aiohttp_server(app)).make_url("/catalog.yaml?signature=private")
    sources = Sources(tmp_path / "cache", Limits(), allow_local=True)

    async def fetch(text=None, url=str(served), permit=lambda url: None):
        if text is not None:
            (folder / "catalog.yaml").write_text(text)
        return await fetch_catalog(sources, url, permit)

    yield fetch
    sources.cache.close()


async def test_only_versions_and_channels_are_read_and_each_read_is_fresh(fetch):
    modules = example("modules.yaml")
    catalog = await fetch(yaml.safe_dump_all(modules))
    assert list(catalog) == ["core-hub", "chronos", "reports", "reports-crds"]
    assert catalog["reports"].to_json().keys() == {"versions", "channels"}
    assert catalog["chronos"].find("1.1.0").min_core_version == "1.1.0"
    assert list(await fetch(yaml.safe_dump({"kind": "List", "items": modules[:1]}))) == ["core-hub"]


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (None, "does not exist"),
        ("", "is empty"),
        ("kind: List\nitems: []", "is empty"),
        (HEAD + "spec: {}", "is empty"),
        ("a: [", "malformed: line"),
        ("<html>Sign in</html>", "answered with a web page"),
        (HEAD, "Module a: spec: "),
        (HEAD + "spec: {versions: [{version: 1.10}]}", r"spec.versions\[0\].version: .* quote it"),
        (HEAD + "spec: {channels: {ga: '2'}}", "spec.channels.ga: .* one of versions"),
        ("---\n".join([HEAD + "spec: {versions: [{version: '1'}]}\n"] * 2), "appears twice"),
        ("#" * 2**21, "larger than 1 MiB"),
    ],
    ids=range(11),
)
async def test_a_bad_catalog_is_a_clear_failure(fetch, text, says):
    with pytest.raises(Failure, match=says) as failure:
        await fetch(text)
    assert "/catalog.yaml" in failure.value.message
    assert "private" not in failure.value.message


async def test_a_catalog_that_is_down_or_not_among_the_sources(fetch):
    with pytest.raises(Failure, match="could not be reached"):
        await fetch(url=f"http://127.0.0.1:{free_ports(1)[0]}/catalog.yaml")
    with pytest.raises(Failure, match="not among the sources"):
        await fetch(HEAD, permit=refusing("catalog.yaml"))
