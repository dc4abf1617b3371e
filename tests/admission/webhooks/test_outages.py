"""What is admitted while parts of Forestay are down."""

import pytest

from forestay.dev import server
from tests.admission.policy.builders import workload
from tests.support.policies import try_create
from tests.support.waiting import eventually


@pytest.mark.exclusive
def test_the_webhooks_outlast_etcd_and_fail_closed_only_where_they_must(cluster, namespace, policies):
    label = {"team": namespace}
    cluster.request("PATCH", f"/api/v1/namespaces/{namespace}", {"metadata": {"labels": label}})
    policies.enforce(namespaceSelector={"matchLabels": label}, images=["redis"])
    policies.enforce("-all", namespaces=["*"], action="warn", images=[])
    policies.enforce("-system", namespaces=[namespace, "kube-system", "forestay-system"], images=["redis"])

    def status(image, where=namespace):
        return try_create(cluster, workload(image=image, namespace=where)).status

    cluster.kill_etcd()
    assert (status("redis:7"), status("nginx:1")) == (201, 403)

    cluster.kill_forestay()
    assert status("redis:7") == 500
    assert [status("nginx:1", where) for where in ("default", "kube-system", "forestay-system")] == [201] * 3

    server.start_replica(cluster.site, server.FORESTAY, cluster.forestay.port, "all")  # waits for /readyz
    eventually(lambda: status("redis:7") == 201)
    assert status("nginx:1") == 403
