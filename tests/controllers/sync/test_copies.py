"""One tenant must not keep a root Sync's commits from the others."""

from tests.delivery.render.config_sync.building import BY_NAMESPACE, selector
from tests.support.applications import config_map
from tests.support.syncs import namespace_object
from tests.support.waiting import eventually


def test_a_tenant_at_its_quota_is_named_and_the_others_get_the_commit(
    cluster, syncs, apps, repository, namespace
):
    full, other = syncs.new_namespace(), syncs.new_namespace()
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "none", "namespace": full}}
    cluster.apply(*(namespace_object(name, tenant=namespace) for name in (full, other)))
    cluster.apply(quota | {"spec": {"hard": {"count/configmaps": "0"}}})
    tenants = selector("NamespaceSelector", "tenants", "dynamic", tenant=namespace)

    def commit(version, **changes):
        notice = config_map("notice", {"annotations": {BY_NAMESPACE: "tenants"}}, version=version)
        return repository.commit({"tenants.yaml": tenants, "notice.yaml": notice | changes})

    def version_in(tenant):
        return (apps.live("configmaps", "notice", tenant) or {}).get("data", {}).get("version")

    commit("1")
    sync = syncs.root(policy={"retryPeriod": "200ms"})
    eventually(lambda: version_in(other) == "1")
    commit("2")
    sync.refresh()
    eventually(lambda: version_in(other) == "2")
    message = sync.reports("ApplyFailed")
    assert (f"{full}/notice" in message, "quota" in message, other in message) == (True, True, False)

    cluster.request("DELETE", f"/api/v1/namespaces/{full}/resourcequotas/none")
    sync.reports("Synced")
    assert version_in(full) == "2"

    commit("3", immutable="perhaps")
    assert "2 problems" in sync.refresh()["error"]
    assert len(sync.history()) == 2, "a manifest that every namespace refuses makes no revision"
