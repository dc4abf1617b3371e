import base64
import json
import subprocess

import pytest

from tests.support.rendering import config_map, names, refusing
from tests.support.source_servers import LOGIN


@pytest.fixture
def push(tools, registry, repository, tmp_path):
    def push(name, tag, files):
        repository.commit(files)
        command = [tools / "flux", "push", "artifact", f"oci://{registry}/{name}:{tag}", "--output=json"]
        options = [f"--path={repository.path}", "--source=test", "--revision=test"]
        result = subprocess.run([*command, *options], capture_output=True, check=True, env={"HOME": tmp_path})
        return json.loads(result.stdout)["digest"]

    return push


async def test_an_artifact_from_flux_by_tag_and_by_digest(rendering, registry, push):
    url = f"oci://{registry}/shop/web"
    old = push("shop/web", "v1", {"deploy/a.yaml": config_map("old")})
    new = push("shop/web", "latest", {"deploy/a.yaml": config_map("new")})
    assert [await rendering.resolve(repoURL=url, revision=tag) for tag in ("v1", None)] == [old, new]
    release = await rendering.release(repoURL=url, revision=old, path="deploy")
    assert (names(release), release.urls) == (["old"], [url])
    for revision in ("v2", "sha256:" + "0" * 64):
        assert revision in await rendering.failure("RevisionNotFound", repoURL=url, revision=revision)
    await rendering.failure("NotAllowed", repoURL=url, revision=old, permit=refusing("shop/web"))


async def test_files_and_folders_from_oras(rendering, registry, repository, source_tools, tmp_path):
    repository.commit({"a.yaml": config_map("a"), "more/b.yaml": config_map("b")})
    command = [source_tools / "oras", "push", "--plain-http", f"{registry}/oras:latest", "a.yaml", "more"]
    subprocess.run(command, cwd=repository.path, capture_output=True, check=True, env={"HOME": tmp_path})
    release = await rendering.release(repoURL=f"oci://{registry}/oras")
    assert [manifest.file for manifest in release.objects] == ["a.yaml:1", "more/b.yaml:1"]


async def test_a_file_that_leaves_a_cached_artifact_is_fetched_again(rendering, registry, push):
    push("cleaned", "latest", {"a.yaml": config_map("a"), "b.yaml": config_map("b")})
    whole = await rendering.release(repoURL=f"oci://{registry}/cleaned")
    [file] = rendering.cache.rglob("b.yaml")
    file.unlink()
    assert await rendering.release(repoURL=f"oci://{registry}/cleaned") == whole


@pytest.fixture
def private(rendering, registry, server, push):
    push("private", "latest", {"a.yaml": config_map("a")})
    server.registry, server.private = registry, True
    secret = rendering.add("Secret", "pull", LOGIN | server.ca)
    return {"repoURL": f"{server.url}/private".replace("https", "oci"), "secretRef": secret}


async def test_a_registry_that_hands_out_tokens(rendering, server, private):
    assert (await rendering.release(**private)).urls == [private["repoURL"]]

    auth = base64.b64encode(":".join(LOGIN.values()).encode()).decode()
    for host, works in ((server.url, True), ("registry.example.com", False)):
        rendering.add(
            "Secret", "pull", server.ca | {".dockerconfigjson": json.dumps({"auths": {host: {"auth": auth}}})}
        )
        if works:
            assert names(await rendering.release(**private)) == ["a"]
        else:
            assert "no login for localhost" in await rendering.failure("AuthenticationFailed", **private)

    rendering.add("Secret", "pull", server.ca)
    assert "check Secret shop/pull" in await rendering.failure("AuthenticationFailed", **private)
    rendering.add("Secret", "pull", LOGIN)
    assert "not trusted" in await rendering.failure("SourceUnreachable", **private)


async def test_layers_elsewhere_are_permitted_first_get_no_token_and_are_verified(
    rendering, registry, server, other_server, private
):
    other_server.registry = registry
    server.redirects["/v2/private/blobs"] = f"{other_server.url}/v2/private/blobs"
    await rendering.failure("NotAllowed", **private, permit=refusing(other_server.url))
    assert other_server.requests == []

    assert names(await rendering.release(**private)) == ["a"]
    [request] = other_server.requests
    assert "Authorization" not in request.headers

    other_server.answers[request.path] = b"something else"
    assert "does not match its digest" in await rendering.failure(
        "SourceUnreachable", **private, scope="other"
    )
