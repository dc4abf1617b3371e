"""Checks of the source that nobody asked for."""

import asyncio

import pytest

from tests.support.applications import config_map, secret
from tests.support.source_servers import authority, server
from tests.support.waiting import eventually

__all__ = ["authority", "server"]


@pytest.mark.long
def test_a_shortened_interval_does_not_wait_for_the_long_one_to_end(apps, repository):
    repository.commit({"map.yaml": config_map("map", colour="red")})
    app = apps.create(automated=True, interval="1h")
    app.reports("Synced")
    app.patch(syncPolicy={"interval": "10s"})
    app.reports("Synced")
    app.synced(repository.commit({"map.yaml": config_map("map", colour="blue")}))
    assert apps.live("configmaps", "map")["data"] == {"colour": "blue"}


@pytest.mark.long
async def test_checks_go_on_after_one_without_news(apps, repository, cluster, namespace, server):
    repository.commit({"map.yaml": config_map("map", colour="red")})
    cluster.apply(secret("git", {"namespace": namespace}, **{"ca.crt": server.ca["ca.crt"].decode()}))
    source = {"repoURL": server.publish(repository), "secretRef": {"name": "git"}}

    def story():
        app = apps.create(source=source, automated=True, interval="10s")
        app.reports("Synced")
        uploads = server.count("git-upload-pack")
        eventually(lambda: server.count("git-upload-pack") > uploads)
        app.synced(repository.commit({"map.yaml": config_map("map", colour="blue")}))
        assert apps.live("configmaps", "map")["data"] == {"colour": "blue"}

    await asyncio.to_thread(story)  # the server answers on this loop
