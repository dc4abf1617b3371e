"""Other programs may do anything to --cache-dir, and a render must never show it."""

import asyncio
import json
import os
import shutil
import subprocess
import sys

import pytest

from forestay.delivery.failures import Failure, Retryable
from forestay.delivery.sources.credentials import ANONYMOUS
from forestay.delivery.sources.disk import CacheDamaged
from forestay.delivery.sources.drivers import files_driver
from forestay.delivery.sources.fetcher import Fetcher, Remote
from tests.delivery.sources.test_private_git import add_submodule
from tests.support.rendering import Rendering, chart_files, config_map, names
from tests.support.repository import Repository
from tests.support.waiting import eventually_async

FILES = {"app/a.yaml": config_map("a"), "app/more/b.yaml": config_map("b")}


def remove_keeping_the_folders_time(file):
    """As systemd-tmpfiles does."""
    before = file.parent.stat()
    file.unlink()
    os.utime(file.parent, ns=(before.st_atime_ns, before.st_mtime_ns))


DAMAGE = {
    "removed": remove_keeping_the_folders_time,
    "cut short": lambda file: file.write_text(""),
    "overwritten": lambda file: file.write_text(file.read_text().replace("name: b", "name: c")),
    "renamed": lambda file: file.rename(file.with_suffix(".old")),
    "its folder removed": lambda file: shutil.rmtree(file.parent),
    "the source's folder removed": lambda file: shutil.rmtree(file.parent.parent),
    "another added": lambda file: file.with_name("c.json").write_text(json.dumps(config_map("c"))),
}


def empty(folder):
    for each in folder.iterdir():
        shutil.rmtree(each) if each.is_dir() else each.unlink()


@pytest.mark.parametrize("damage", DAMAGE)
async def test_a_damaged_checkout_is_fetched_again(rendering, repository, damage):
    repository.commit(FILES)
    whole = await rendering.release(path="app")
    for restarts in (False, True):
        [file] = rendering.cache.rglob("b.yaml")
        DAMAGE[damage](file)
        if restarts:
            rendering.restart()
        assert await rendering.release(path="app") == whole


async def test_a_damaged_checkout_is_not_used_while_the_remote_is_down(rendering, repository):
    commit = repository.commit(FILES)
    await rendering.release()
    next(rendering.cache.rglob("b.yaml")).unlink()
    repository.path.rename(repository.path.with_name("gone"))
    await rendering.failure("SourceUnreachable", revision=commit)


async def test_damage_during_a_read_is_noticed(rendering, repository):
    commit = repository.commit(FILES)
    fetcher = Fetcher(rendering.renderer.sources, lambda url: None)
    root, _ = await files_driver(Remote(fetcher, repository.url, ANONYMOUS)).fetch(commit, 0)
    (root / "app/a.yaml").unlink()
    with pytest.raises(CacheDamaged):
        await fetcher.aclose()


async def test_a_crowd_shares_the_new_fetch(rendering, repository, server):
    commit = repository.commit(FILES)
    secret = rendering.add("Secret", "git", server.ca)
    source = {"repoURL": server.publish(repository), "secretRef": secret, "revision": commit}
    whole = await rendering.release(**source)
    next(rendering.cache.rglob("b.yaml")).unlink()
    assert await asyncio.gather(*(rendering.release(**source) for _ in range(20))) == [whole] * 20
    assert server.count("info/refs") == 2


async def test_a_template_that_leaves_a_cached_chart_is_fetched_again(rendering, repository):
    repository.commit(chart_files())
    await rendering.release(chart={"path": "chart"})
    next(rendering.cache.rglob("map.yaml")).unlink()
    assert names(await rendering.release(chart={"path": "chart"})) == ["app-web"]


async def test_a_damaged_archive_of_a_published_chart_is_fetched_again(rendering, repository, server, tools):
    repository.commit(chart_files())
    for command in (["package", repository.path / "chart"], ["repo", "index", "."]):
        subprocess.run([tools / "helm", *command], cwd=server.folder, env={"HOME": server.folder}, check=True)
    main = {"name": "main", "url": server.url, "secretRef": rendering.add("Secret", "ca", server.ca)}
    source = {"repoURL": None, "chart": {"ref": "main/web", "version": "1.0.0", "repositories": [main]}}
    whole = await rendering.release(**source)
    for name in ("chart.tgz", "digest"):
        for damage in ("removed", "cut short"):
            DAMAGE[damage](next(rendering.cache.rglob(name)))
            assert await rendering.release(**source) == whole


async def test_damage_to_a_submodule_is_not_carried_into_the_next_commit(rendering, repository, tmp_path):
    inner = Repository(tmp_path / "inner")
    add_submodule(repository, "vendor", inner.url, inner.commit(FILES))
    await rendering.release()
    for file in list(rendering.cache.rglob("b.yaml")):
        file.unlink()
    repository.commit()
    assert names(await rendering.release()) == ["a", "b"]


@pytest.mark.parametrize("clear", [empty, shutil.rmtree])
async def test_delivery_carries_on_when_the_cache_is_emptied(rendering, repository, clear):
    repository.commit(FILES)
    whole = await rendering.release()
    clear(rendering.cache)
    assert await rendering.release() == whole
    second = Rendering(rendering.cache, repository.url)
    assert await second.release() == whole
    second.renderer.close()
    assert len(list(rendering.cache.rglob("a.yaml"))) == 2, "each process has a part of its own again"


async def test_a_fetch_during_which_the_cache_is_emptied_starts_again(rendering, repository, server):
    commit = repository.commit(FILES)
    secret = rendering.add("Secret", "git", server.ca)
    server.gate.clear()
    render = asyncio.create_task(
        rendering.release(repoURL=server.publish(repository), secretRef=secret, revision=commit)
    )
    await eventually_async(lambda: server.requests)
    empty(rendering.cache)
    server.gate.set()
    assert names(await render) == ["a", "b"]


async def fill_the_disk_and_render(cache, url):
    """It runs where `cache` is a file system of 2 MiB, and leaves less room each time."""
    rendering, filler, told = Rendering(cache, url), cache / "filler", []
    for room in (1500_000, 300_000, 20_000, 0):
        filler.write_bytes(b"")
        disk = os.statvfs(cache)
        filler.write_bytes(bytes(disk.f_bavail * disk.f_frsize - room))
        try:
            await rendering.release()
        except Failure as failure:
            told.append([isinstance(failure, Retryable), failure.message])
    filler.unlink()
    print(json.dumps([told, names(await rendering.release())]))


def test_a_full_disk_is_named_at_whichever_step_it_strikes(repository, tmp_path):
    own_mounts = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*own_mounts, "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace for a small file system")
    repository.commit(
        FILES | {"large-when-packed": os.urandom(400_000), "large-when-unpacked": "a" * 900_000}
    )
    script = (
        f"from {__name__} import *; from pathlib import Path;"
        f"asyncio.run(fill_the_disk_and_render(Path({str(tmp_path)!r}), {repository.url!r}))"
    )
    mounted = ["sh", "-c", 'mount -t tmpfs -o size=2m none "$0" && exec "$@"', tmp_path]
    output = subprocess.check_output([*own_mounts, *mounted, sys.executable, "-c", script])
    told, afterwards = json.loads(output)
    message = "the disk that holds --cache-dir is full; give it more room, or lower the limit cache-bytes"
    assert told == [[True, message]] * 4
    assert afterwards == ["a", "b"]
