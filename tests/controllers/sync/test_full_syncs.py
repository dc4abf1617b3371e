from tests.support.applications import config_map
from tests.support.repository import Repository
from tests.support.waiting import eventually


def test_a_full_sync_that_fails_is_not_covered_up_by_the_last_render(syncs, apps, repository, tmp_path):
    base = Repository(tmp_path / "base")
    base.commit({"base/kustomization.yaml": "resources: [a.yaml]", "base/a.yaml": config_map("based")})
    repository.commit({"kustomization.yaml": f"resources: ['{base.url}//base?ref=main']"})
    sync = syncs.create(policy={"fullSyncPeriod": "1s"})
    sync.synced()
    base.commit({"base/kustomization.yaml": "resources: [missing.yaml]"})
    sync.until(lambda status: "missing.yaml" in status["error"])
    sync.patch(syncPolicy={"fullSyncPeriod": "1h"})
    assert "missing.yaml" in sync.refresh()["error"]
    base.commit(
        {"base/kustomization.yaml": "resources: [a.yaml]", "base/a.yaml": config_map("based", colour="red")}
    )
    eventually(lambda: sync.refresh() and apps.live("configmaps", "based").get("data") == {"colour": "red"})
