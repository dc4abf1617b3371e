"""A file that is missing for any reason but a commit that removes it never costs an object."""

import shutil
import uuid

import pytest

from tests.support.applications import config_map


def uid(apps, name):
    return apps.live("configmaps", name)["metadata"]["uid"]


def test_a_file_that_leaves_the_cache_keeps_its_object_through_a_forced_sync(apps, repository, cluster):
    name = f"{uuid.uuid4().hex}.yaml"
    commit = repository.commit({"a.yaml": config_map("a"), name: config_map("b")})
    app = apps.create(automated=True, prune=True)
    app.synced(commit)
    before = uid(apps, "b")
    [cached] = cluster.site.directory.state.glob(f"*-cache/*/entries-*/*/files/tree/{name}")
    cached.unlink()
    app.ask(force=True)
    app.reports("Synced")
    assert cached.exists()
    assert uid(apps, "b") == before


@pytest.mark.exclusive
def test_commits_are_delivered_after_the_cache_is_emptied(apps, repository, cluster):
    first = repository.commit({"a.yaml": config_map("a")})
    app = apps.create(automated=True, prune=True)
    app.synced(first)
    [cache] = cluster.site.directory.state.glob("forestay-cache")
    shutil.rmtree(cache)
    commit = repository.commit({"b.yaml": config_map("b")})
    app.refresh()
    app.synced(commit)
    assert apps.live("configmaps", "b")


def test_a_link_whose_folder_was_renamed_keeps_its_objects(apps, repository):
    repository.commit({"app/a.yaml": config_map("a"), "shared/b.yaml": config_map("b")})
    (repository.path / "app/more").symlink_to("../shared")
    commit = repository.commit()
    app = apps.create(automated=True, prune=True, source={"path": "app"})
    app.synced(commit)
    before = uid(apps, "b")
    repository.git("mv", "shared", "common")
    repository.commit()
    app.refresh()
    assert "app/more" in app.reports("PathNotFound")
    assert uid(apps, "b") == before
