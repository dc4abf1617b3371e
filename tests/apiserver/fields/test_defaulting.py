from forestay.apiserver.fields.defaulting import apply_defaults
from tests.apiserver.fields.sample import SCHEMA, widget


def test_defaults_fill_only_objects_that_are_there():
    obj = widget({"ports": [{"number": 1}], "paces": {"a": {"retries": 0}}})
    apply_defaults(obj, SCHEMA)
    assert obj["spec"] == {
        "ports": [{"number": 1, "protocol": "TCP"}],
        "paces": {"a": {"retries": 0, "automated": False}},
    }


def test_each_object_gets_its_own_unobserved_status():
    first, second = widget({}), widget({})
    apply_defaults(first, SCHEMA)
    first["status"]["observedGeneration"] = 1
    apply_defaults(second, SCHEMA)
    assert second["status"] == {"observedGeneration": -1}
