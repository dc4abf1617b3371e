"""Namespace lifecycle and ResourceQuota."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from forestay.api.names import GROUP
from tests.admission.chain.twins import DRY_RUN, GROUPS
from tests.support.waiting import eventually

FORBIDDEN = (403, "Forbidden")
COUNT = f"count/applications.{GROUP}"


def limit(both, name, most):
    """Returns a function that reads the quota's count of Applications."""
    hard = {f"count/applications.{group}": most for group in GROUPS}
    metadata = {"namespace": both.namespace, "name": name}
    both.cluster.apply(
        {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": hard}}
    )
    path = f"/api/v1/namespaces/{both.namespace}/resourcequotas/{name}"
    eventually(lambda: both.cluster.get(path)["status"].get("hard"))
    # The controller manager looks for new kinds only every 30 s.
    both.cluster.request("PATCH", f"{path}/status", {"status": {"used": dict.fromkeys(hard, "0")}})
    return lambda: both.cluster.get(path)["status"]["used"][COUNT]


@pytest.mark.long
def test_nothing_is_created_in_a_missing_namespace(both):
    answer = both.create(namespace="no-such-namespace")
    assert (answer.outcome, answer.same_words) == ((404, "NotFound"), True)


def test_a_terminating_namespace_takes_updates_and_deletes_but_no_creates(both):
    both.create(metadata={"finalizers": ["example.com/hold"]})
    both.cluster.request("DELETE", f"/api/v1/namespaces/{both.namespace}")
    both.settle(lambda: both.try_create("other").outcome == FORBIDDEN)
    answer = both.create("other")
    assert (answer.cause_types, answer.same_words) == ({"NamespaceTerminating"}, True)
    assert both.delete("/shop").code == 200
    assert both.patch("/shop", {"metadata": {"finalizers": None}}).code == 200


def test_quota_counts_creates_and_refuses_those_beyond_it(both):
    roomy, tight = limit(both, "roomy", "1k"), limit(both, "tight", "2")
    both.settle(lambda: both.try_create().code == 201)
    assert (roomy(), tight()) == ("0", "0")
    assert [both.create(name).code for name in ("a", "b")] == [201, 201]
    assert (roomy(), tight()) == ("2", "2")

    for params in ({}, DRY_RUN):
        answer = both.create("c", params=params)
        assert (answer.outcome, answer.same_words) == (FORBIDDEN, True), answer.twin_message
    assert (roomy(), tight()) == ("2", "2")
    assert both.patch("/a", {"spec": {"source": {"path": "other"}}}).code == 200


def test_racing_replicas_fill_a_quota_exactly(both):
    used = limit(both, "race", "5")
    with both.cluster.replica() as replica, ThreadPoolExecutor(8) as pool:

        def create(number):
            client = replica if number % 2 else both.cluster
            return client.request("POST", both.path(GROUP), both.body(GROUP, f"app-{number}")).status

        codes = sorted(pool.map(create, range(16)))
    assert codes == [201] * 5 + [403] * 11
    assert used() == "5"
