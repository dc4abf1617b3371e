from forestay.apiserver.fields.defaulting import apply_defaults
from forestay.apiserver.fields.pruning import prune
from forestay.apiserver.fields.type_check import null_errors
from tests.apiserver.fields.sample import SCHEMA, widget


def test_unknown_fields_are_removed_and_named():
    obj = widget({"titel": "a", "ports": [{"number": 1, "x": 1}], "paces": {"a": {"y": None}}}, lables={})
    obj["other"] = 1
    assert prune(obj, SCHEMA) == [
        "metadata.lables",
        "other",
        "spec.paces.a.y",
        "spec.ports[0].x",
        "spec.titel",
    ]
    assert obj == widget({"ports": [{"number": 1}], "paces": {"a": {}}})


def test_nulls_are_dropped_except_in_free_form_values_and_lists():
    obj = widget({"title": None, "paces": {"a": None}, "files": [None], "values": {"a": {"b": None}}})
    assert prune(obj, SCHEMA) == []
    assert obj == widget({"paces": {}, "files": [None], "values": {"a": {"b": None}}})


def test_a_kept_null_is_a_problem_unless_it_is_free_form_or_has_a_default():
    obj = widget({"title": None, "values": {"a": None}, "pace": {"retries": None}}, creationTimestamp=None)
    prune(obj, SCHEMA, keep_nulls=True)
    apply_defaults(obj, SCHEMA)
    assert obj["metadata"] == {"name": "w"}
    assert [problem.field for problem in null_errors(obj, SCHEMA)] == ["spec.title"]


def test_metadata_loses_what_is_empty():
    obj = widget(labels={"a": None}, annotations={}, finalizers=[], creationTimestamp=None, namespace="")
    assert prune(obj, SCHEMA) == []
    assert obj == widget(labels={"a": ""})


def test_wrong_types_are_left_for_validation():
    spec = {"title": {"a": 1}, "pace": [{"a": 1}], "files": {"a": 1}}
    obj = widget(dict(spec), labels=[], finalizers="")
    assert prune(obj, SCHEMA) == []
    assert obj == widget(spec, labels=[], finalizers="")
