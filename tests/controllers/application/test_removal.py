"""What becomes of its objects when an Application is deleted."""

import shutil

from tests.controllers.application.deleting import (
    BASE,
    CLAIMS,
    PROTECTED,
    claim,
    events,
    find,
    refusing_deletes,
    remove,
    uid,
)
from tests.support.applications import config_map, deployment
from tests.support.waiting import eventually


def test_deleting_an_application_leaves_its_objects_by_default(apps, repository, cluster):
    repository.commit(BASE)
    app = apps.create(automated=True, prune=True)
    app.synced()
    assert "finalizers" not in cluster.get(app.path)["metadata"]
    remove(app)
    assert uid(apps.live("configmaps", "base"))


def test_deletion_policy_delete_needs_no_source_and_says_what_stays(apps, repository):
    objects = [
        config_map("map"),
        deployment("web", replicas=0),
        config_map("marked", PROTECTED),
        claim("data"),
    ]
    repository.commit({"a/all.yaml": objects, "b/map.yaml": config_map("siblings")})
    app = apps.create(source={"path": "a"}, automated=True, deletionPolicy="delete")
    apps.create("sibling", source={"path": "b"}, automated=True).synced()
    app.synced()
    shutil.rmtree(repository.path)
    remove(app)
    assert (apps.live("configmaps", "map"), apps.live("deployments", "web")) == (None, None)
    assert all(uid(apps.live(*each)) for each in [("configmaps", "marked"), (CLAIMS, "data")])
    assert len(events(app, "Deleted")) == 2
    [stays] = events(app, "Orphaned")
    assert "forestay.dev/prune" in stays
    assert "pruneVolumes" in stays


def test_a_removal_that_is_refused_waits_and_can_be_given_up(apps, repository, cluster, namespace):
    repository.commit(BASE)
    app = apps.create(automated=True, deletionPolicy="delete")
    app.synced()
    with refusing_deletes(cluster, namespace, "base"):
        app.delete()
        assert "set spec.syncPolicy.deletionPolicy to orphan" in app.reports("PruneFailed")
        app.patch(syncPolicy={"deletionPolicy": "orphan"})
        eventually(lambda: find(cluster, app.path) is None)
    assert apps.live("configmaps", "base")


def test_an_application_in_a_terminating_namespace_cleans_up_elsewhere(
    apps, repository, cluster, namespace, wide
):
    elsewhere = f"{namespace}-x"
    repository.commit({**BASE, "far.yaml": config_map("far", {"namespace": elsewhere})})
    app = apps.create(spec={"allow": {"namespaces": [elsewhere]}}, automated=True, deletionPolicy="delete")
    app.synced()
    cluster.request("DELETE", f"/api/v1/namespaces/{namespace}")
    app.delete()  # as the namespace controller would, some seconds later
    eventually(lambda: find(cluster, app.path) is None)
    assert apps.live("configmaps", "far", elsewhere) is None
