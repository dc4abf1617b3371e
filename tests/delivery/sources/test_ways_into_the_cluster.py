"""Every indirect way to an address in the cluster. All the servers are the test's own, on loopback."""

import subprocess

import pytest
from aiohttp import web

from forestay.admission.policy.endpoints import Endpoints
from forestay.delivery.sources import network
from forestay.delivery.sources.network import Network
from tests.delivery.sources.test_cluster_addresses import OnePort
from tests.support.rendering import config_map, names
from tests.support.repository import Repository
from tests.support.source_servers import WebServer

FILES = {"kustomization.yaml": "resources: [a.yaml]", "a.yaml": config_map("theirs")}


@pytest.fixture
def inside(rendering, other_server):
    rendering.renderer.sources.network = Network(True, OnePort(other_server))
    return other_server


@pytest.fixture
def trust(rendering, server):
    return {"secretRef": rendering.add("Secret", "ca", server.ca)}


@pytest.fixture
async def plain(tmp_path_factory, authority):
    server = WebServer(tmp_path_factory.mktemp("plain"), authority)
    runner = web.ServerRunner(web.Server(server.handle), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    server.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    yield server
    await runner.cleanup()


async def assert_needs_the_grant(rendering, inside, **source):
    assert f'endpoints: ["{inside.url}/**"]' in await rendering.failure("NotAllowed", **source)
    assert inside.requests == []
    granted = Endpoints("shop", [f"{inside.url}/**"])
    assert names(await rendering.release(**source, endpoints=granted)) == ["theirs"]
    await rendering.failure("NotAllowed", **source)


async def test_a_redirect_of_git(rendering, repository, server, inside, trust):
    repository.commit(FILES)
    server.redirects["/git/web.git"] = inside.publish(repository)
    await assert_needs_the_grant(rendering, inside, repoURL=f"{server.url}/git/web.git", **trust)


async def test_a_redirect_of_a_file(rendering, repository, server, inside, trust):
    inside.answers["/a.yaml"] = b"{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs}}"
    server.redirects["/a.yaml"] = f"{inside.url}/a.yaml"
    repository.commit({"kustomization.yaml": f"resources: ['{server.url}/a.yaml']"})
    await assert_needs_the_grant(rendering, inside, repoURL=server.publish(repository), **trust)


async def test_a_submodule(rendering, repository, server, inside, trust, tmp_path):
    inner = Repository(tmp_path / "inner")
    commit = inner.commit(FILES)
    repository.commit({".gitmodules": f'[submodule "base"]\npath = base\nurl = {inside.publish(inner)}\n'})
    repository.git("update-index", "--add", "--cacheinfo", f"160000,{commit},base")
    repository.git("commit", "-m", "Add the submodule")
    source = {"repoURL": server.publish(repository), "path": "base"}
    await assert_needs_the_grant(rendering, inside, **source, **trust)


@pytest.fixture
def artifact(tools, registry, repository, tmp_path):
    repository.commit(FILES)
    command = [
        tools / "flux",
        "push",
        "artifact",
        f"oci://{registry}/web:latest",
        f"--path={repository.path}",
    ]
    options = {"capture_output": True, "check": True, "env": {"HOME": tmp_path}}
    subprocess.run([*command, "--source=test", "--revision=test"], **options)


@pytest.mark.usefixtures("artifact")
async def test_a_token_service(rendering, registry, server, inside, trust):
    async def challenge(request):
        if request.headers.get("Authorization") != "Bearer t0ken":
            realm = f'Bearer realm="{inside.url}/token"'
            return web.Response(status=401, headers={"WWW-Authenticate": realm})
        return None

    server.registry, server.intercept = registry, challenge
    url = f"{server.url}/web".replace("https", "oci")
    await assert_needs_the_grant(rendering, inside, repoURL=url, **trust)


@pytest.fixture
def without_the_flag(rendering, monkeypatch):
    """Runs as a default installation does, to which the test's loopback servers look like any others."""
    monkeypatch.setattr(network, "is_local", lambda address: False)
    for name in ("http_proxy", "https_proxy", "no_proxy", "all_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    rendering.restart(allow_local=False)


@pytest.mark.usefixtures("without_the_flag")
async def test_plain_http_inside_the_cluster(rendering, repository, plain):
    rendering.renderer.sources.network = Network(False, OnePort(plain))
    repository.commit(FILES)
    url = plain.publish(repository)
    for_tls = Endpoints("shop", [f"{plain.url}/**".replace("http", "https")])
    await rendering.failure("NotAllowed", repoURL=url, endpoints=for_tls)
    await assert_needs_the_grant(rendering, plain, repoURL=url)


@pytest.mark.usefixtures("without_the_flag")
async def test_plain_http_outside_the_cluster(rendering, repository, plain):
    repository.commit(FILES)
    url = plain.publish(repository)
    assert "grant.endpoints" in await rendering.failure("SourceRefused", repoURL=url)
    assert plain.requests == []
    granted = Endpoints("shop", [f"{plain.url}/git/**"])
    assert names(await rendering.release(repoURL=url, endpoints=granted)) == ["theirs"]


@pytest.mark.usefixtures("without_the_flag")
async def test_a_proxy_is_not_asked_for_an_address_in_the_cluster(
    rendering, repository, other_server, plain, trust, monkeypatch
):
    rendering.renderer.sources.network = Network(False, OnePort(other_server))
    monkeypatch.setenv("https_proxy", plain.url)
    source = {"repoURL": other_server.publish(repository), **trust}
    await rendering.failure("NotAllowed", **source)
    assert plain.requests == []
    granted = Endpoints("shop", [f"{other_server.url}/**"])
    await rendering.failure("SourceUnreachable", **source, endpoints=granted)  # this proxy opens no tunnel
    assert ({each.method for each in plain.requests}, other_server.requests) == ({"CONNECT"}, [])
