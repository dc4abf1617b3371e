"""What is wrong is named, where the programs' own errors would mislead."""

import pytest

from forestay.api.limits import Limits
from forestay.delivery.failures import Stalled
from forestay.delivery.sources.archives import unpack_layers
from tests.delivery.sources.test_paths import archive
from tests.support.rendering import config_map

PAGES = [
    b"<!DOCTYPE html>\n<html><body>Sign in</body></html>\n",
    b"<html>\n\t<body>Sign in</body>\n</html>\n",
]


@pytest.mark.parametrize("page", PAGES, ids=["plain", "with tabs"])
@pytest.mark.parametrize("revision", [None, "main", "abcdef12", "1" * 40])
async def test_a_sign_in_page_is_not_a_repository_without_branches(rendering, server, page, revision):
    server.answers |= {"/web.git/info/refs": page, "/web.git/HEAD": page}
    source = {"repoURL": f"{server.url}/web.git", "secretRef": rendering.add("Secret", "ca", server.ca)}
    message = await rendering.failure("SourceUnreachable", **source, revision=revision)
    assert "not a Git repository; check the URL, and whether a proxy" in message


@pytest.mark.parametrize("old_protocol", [False, True])
async def test_an_empty_repository_is_no_sign_in_page(rendering, repository, server, old_protocol):
    server.old_protocol = old_protocol
    source = {"repoURL": server.publish(repository), "secretRef": rendering.add("Secret", "ca", server.ca)}
    assert "no default branch" in await rendering.failure("RevisionNotFound", **source)


async def test_a_sign_in_page_is_no_artifact_chart_or_remote_file(rendering, repository, server):
    secret = rendering.add("Secret", "ca", server.ca)
    server.answers = dict.fromkeys(["/v2/web/manifests/latest", "/web.tgz", "/a.yaml", "/a.html"], PAGES[0])
    server.answers["/index.yaml"] = b"entries: {web: [{version: 1.0.0, urls: [web.tgz]}]}"
    page = {"name": "page", "files": [f"{server.url}/a.html"]}
    repository.commit(
        {
            "manifest/kustomization.yaml": {"resources": [f"{server.url}/a.yaml"]},
            "page/kustomization.yaml": {"configMapGenerator": [page]},
        }
    )
    main = {"name": "main", "url": server.url, "secretRef": secret}
    git = {"repoURL": server.publish(repository), "secretRef": secret}
    for source in (
        {"repoURL": f"{server.url}/web".replace("https", "oci"), "secretRef": secret},
        {"repoURL": None, "chart": {"ref": "main/web", "version": "1.0.0", "repositories": [main]}},
        git | {"path": "manifest"},
    ):
        assert "asks for a sign-in" in await rendering.failure("SourceUnreachable", **source)
    assert (await rendering.release(**git, path="page")).objects[0].body["data"] == {
        "a.html": PAGES[0].decode()
    }


async def test_folders_too_deep_are_refused_before_any_is_written(rendering, repository):
    repository.commit({"d/" * 100 + "a.yaml": config_map("a")})
    assert len((await rendering.release()).objects) == 1
    blob = repository.git("rev-parse", "HEAD:" + "d/" * 100 + "a.yaml")
    repository.git("update-index", "--add", "--cacheinfo", f"100644,{blob},{'e/' * 1200}a.yaml")
    repository.git("commit", "--message=Go deep")
    message = await rendering.failure("LimitExceeded")
    assert "more than 100 folders deep" in message
    assert len(message) < 200
    assert not list(rendering.cache.rglob("e"))


def test_an_archive_may_be_no_deeper_than_a_commit(tmp_path):
    layers = archive(tmp_path / "tar", [("d/" * 1200 + "a.yaml", b"")])
    with pytest.raises(Stalled, match="more than 100 folders deep"):
        unpack_layers(layers, tmp_path, "test", Limits())


async def test_links_lead_no_deeper_than_folders(rendering, repository):
    for level in range(1200):
        (repository.path / str(level)).mkdir()
        (repository.path / f"{level}/next").symlink_to(f"../{level + 1}")
    repository.commit({"1200/a.yaml": config_map("a")})
    assert "more than 100 folders deep" in await rendering.failure("LimitExceeded", path="0")
