import asyncio
import os
import socket

import pytest

from tests.support.rendering import config_map, names
from tests.support.repository import Repository


async def test_branches_tags_commits_and_head(rendering, repository):
    first = repository.commit({"a.yaml": config_map("first")})
    repository.git("tag", "light")
    repository.git("tag", "--annotate", "--message=One", "v1")
    repository.git("branch", "release/1")
    second = repository.commit({"a.yaml": config_map("second")})
    for revision in ("light", "v1", "release/1", "refs/tags/v1", first, first.upper(), first[:8]):
        assert await rendering.resolve(revision=revision) == first
    for revision in (None, "HEAD", "main"):
        assert await rendering.resolve(revision=revision) == second
    assert names(await rendering.release(revision=first)) == ["first"]


async def test_a_repository_with_sha256_hashes(rendering, tmp_path):
    repository = Repository(tmp_path / "outer")
    repository.git("init", "--object-format=sha256", "inner")
    repository.path /= "inner"
    assert len(repository.commit({"a.yaml": config_map("a")})) == 64
    assert names(await rendering.release(repoURL=repository.path.as_uri())) == ["a"]


async def test_revisions_that_are_missing_or_ambiguous(rendering, repository):
    assert "no default branch" in await rendering.failure("RevisionNotFound")
    repository.commit()
    repository.git("tag", "main")
    repository.commit()
    for revision in ("nope", "ain", "abcdef12", "1" * 40):
        assert revision in await rendering.failure("RevisionNotFound", revision=revision)
    assert "refs/heads/main or" in await rendering.failure("RevisionNotFound", revision="main")


async def test_an_unreachable_repository(rendering, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for url in (f"https://127.0.0.1:{closed.getsockname()[1]}/web.git", (tmp_path / "none").as_uri()):
            assert url in await rendering.failure("SourceUnreachable", repoURL=url)


async def test_local_sources_need_the_flag_even_when_cached(rendering, repository, server):
    commit = repository.commit()
    url, secret = server.publish(repository), rendering.add("Secret", "git", server.ca)
    await rendering.release(repoURL=url, secretRef=secret)
    server.requests.clear()
    rendering.restart(allow_local=False)
    for local in (repository.url, url, url.replace("https", "http")):
        message = await rendering.failure("SourceRefused", repoURL=local, secretRef=secret, revision=commit)
        assert "--allow-local-sources" in message
    assert server.requests == []


async def test_attributes_and_the_servers_git_settings_change_nothing(
    rendering, repository, tmp_path, monkeypatch
):
    repository.commit({"a.yaml": config_map("a", id="$Id$")})
    (repository.path / ".gitattributes").write_text("*.yaml ident filter=mark export-ignore\n")
    repository.commit()
    (tmp_path / "config").write_text(f'[filter "mark"]\nsmudge = touch {tmp_path}/ran\n')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    assert (await rendering.release()).objects[0].body["data"] == {"id": "$Id$"}
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("content", [bytes(300_000), os.urandom(300_000)], ids=["unpacked", "packed"])
async def test_a_checkout_is_limited(rendering, repository, content):
    repository.commit({"big": content})
    rendering.restart(checkout_bytes=100_000)
    assert "checkout-bytes=100000" in await rendering.failure("LimitExceeded")


async def test_many_applications_share_one_check_and_one_checkout(rendering, repository, server, monkeypatch):
    commit = repository.commit({f"{n}/a.yaml": config_map(f"map-{n}") for n in range(20)})
    (server.folder / "ca.crt").write_bytes(server.ca["ca.crt"])
    monkeypatch.setenv("GIT_SSL_CAINFO", str(server.folder / "ca.crt"))
    url = server.publish(repository)
    releases = await asyncio.gather(
        *(rendering.release(repoURL=url, path=str(n), scope=f"n{n}") for n in range(20))
    )
    assert [names(release) for release in releases] == [[f"map-{n}"] for n in range(20)]
    assert server.count("info/refs") == 2

    newer = repository.commit()
    assert await rendering.resolve(3600, repoURL=url) == commit
    assert await rendering.resolve(0, repoURL=url) == newer


async def test_a_shared_look_tells_when_it_was_made(rendering, repository):
    repository.commit({"a.yaml": config_map("a")})
    first = await rendering.renderer.look_at(rendering.order(), 0)
    assert await rendering.renderer.look_at(rendering.order(), 3600) == first
    assert (await rendering.renderer.look_at(rendering.order(), 0)).at > first.at
    pinned = await rendering.renderer.look_at(rendering.order(revision=first.revision), 3600)
    assert pinned.at > first.at


async def test_the_cache_outlasts_a_restart_and_stays_bounded(rendering, repository):
    rendering.restart(cache_bytes=250_000)
    commits = []
    for number in range(4):
        commits.append(repository.commit({"a.yaml": config_map(f"map-{number}"), "big": bytes(100_000)}))
        await rendering.release()
    assert len(list(rendering.cache.rglob("big"))) == 2

    [scratch] = rendering.cache.glob("*/scratch")
    (scratch / "left-by-a-killed-process").mkdir()
    repository.path.rename(repository.path.with_name("gone"))
    rendering.restart(cache_bytes=250_000)
    assert list(scratch.iterdir()) == []
    assert names(await rendering.release(revision=commits[-1])) == ["map-3"]
    await rendering.failure("SourceUnreachable", revision=commits[0])


async def test_a_new_commit_clears_out_the_idle_ones_of_its_repository(rendering, repository, monkeypatch):
    other = Repository(repository.path.with_name("other"))
    other.commit({"other.yaml": config_map("other")})
    await rendering.release(repoURL=other.url)
    for number in range(2):
        repository.commit({"a.yaml": config_map(f"map-{number}")})
        await rendering.release()
    assert len(list(rendering.cache.rglob("a.yaml"))) == 2

    monkeypatch.setattr("forestay.delivery.sources.cache.SUPERSEDED_SECONDS", 0)
    repository.commit({"a.yaml": config_map("last")})
    assert names(await rendering.release()) == ["last"]
    assert len(list(rendering.cache.rglob("a.yaml"))) == 1
    assert len(list(rendering.cache.rglob("other.yaml"))) == 1


async def test_processes_may_be_given_the_same_cache_folder(rendering, repository):
    repository.commit({"a.yaml": config_map("a")})
    second = type(rendering)(rendering.cache, repository.url)
    assert await rendering.release() == await second.release()
    assert len(list(rendering.cache.rglob("a.yaml"))) == 2
    second.renderer.close()
