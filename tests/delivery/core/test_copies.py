import pytest

from forestay.api.errors import StatusError, forbidden
from forestay.delivery.core.applying import refused_copies
from forestay.delivery.model.changes import Action, Change
from tests.delivery.building import desired, manifest, release

FULL, MISSPELT = forbidden("exceeded quota"), StatusError(422, "Invalid", "unknown field")


def refused(rejections, **prod):
    bodies = (
        manifest("ConfigMap", "web", metadata={"namespace": name}, **fields)
        for name, fields in (("staging", {}), ("prod", prod))
    )
    targets = desired(release(*bodies)).objects
    changes = {
        ref: Change(target, Action.CREATE, rejection=rejections.get(ref.namespace))
        for ref, target in targets.items()
    }
    return [ref.namespace for ref in refused_copies(changes)]


def test_a_copy_is_left_out_if_another_namespace_takes_the_same():
    assert refused({"prod": FULL}) == ["prod"]


@pytest.mark.parametrize(
    ("rejections", "prod"),
    [({"prod": FULL, "staging": FULL}, {}), ({"prod": MISSPELT}, {}), ({"prod": FULL}, {"data": {"a": "b"}})],
    ids=["all refuse it", "it is malformed", "it is an overlay's namesake"],
)
def test_any_other_refusal_stops_the_commit(rejections, prod):
    assert refused(rejections, **prod) == []
