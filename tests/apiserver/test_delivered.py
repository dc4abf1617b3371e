import pytest

from forestay.api.application import APPLICATION
from forestay.api.names import DELIVERY_FINALIZER
from forestay.apiserver.kinds.delivered import DeliveredStrategy


@pytest.mark.parametrize(
    ("status", "finalizers"),
    [
        ({"observedGeneration": -1}, []),
        ({"observedGeneration": -1, "shard": 0}, [DELIVERY_FINALIZER]),
        ({"observedGeneration": 1}, [DELIVERY_FINALIZER]),
    ],
)
def test_a_delete_waits_for_the_controller_once_that_may_have_written_objects(status, finalizers):
    body = {"spec": {"syncPolicy": {"deletionPolicy": "delete"}}, "status": status}
    assert DeliveredStrategy(APPLICATION, (), None, None, None).finalizers_for(body) == finalizers
