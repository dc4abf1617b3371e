import json

import pytest

from forestay.api.errors import StatusError
from forestay.api.limits import Limits
from forestay.apiserver.objects.documents import parse_json
from forestay.apiserver.objects.yaml_documents import to_json


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (b"1.0", 1),
        (b"1e3", 1000),
        (b"0.5", 0.5),
        (b"9223372036854775807", 2**63 - 1),
        (b"9223372036854775808", float(2**63)),
        (rb'"\ud800\ud83d\ude00\udc00"', "\ufffd\U0001f600\ufffd"),
        (rb'"\\ud800"', r"\ud800"),
        (b'"\xff"', "\ufffd"),
    ],
)
def test_scalars_are_read_as_kubernetes_reads_them(text, expected):
    value = parse_json(text, Limits()).value
    assert (type(value), value) == (type(expected), expected)


@pytest.mark.parametrize("text", [b"NaN", b"-Infinity", b"1e999", b"9" * 5000, b"", b'{"hunter2'])
def test_what_is_not_json_is_refused_without_being_quoted(text):
    with pytest.raises(ValueError) as refusal:
        parse_json(text, Limits())
    assert "hunter2" not in str(refusal.value)


def test_repeated_keys_are_named_in_json_and_yaml():
    text = b'{"a": [{"b": 1, "b": 2}], "c": 1, "c": 2}'
    expected = {"a": [{"b": 2}], "c": 2}, ["a[0].b", "c"]
    assert parse_json(text, Limits()) == expected
    as_json, repeated = to_json(b"# YAML\n" + text, Limits())
    assert (json.loads(as_json), repeated) == expected
    assert to_json(b"a: &a {k: 1}\nb: {<<: *a, k: 2}", Limits())[1] == []


def test_yaml_aliases_cannot_outgrow_the_body_limit():
    text = b"a: &a " + b"x" * 600 + b"\nb: [*a, *a]"
    with pytest.raises(ValueError, match="aliases"):
        to_json(text, Limits(request_bytes=1000))


def test_an_object_at_the_nesting_limit_can_be_sent_back_with_its_managed_fields():
    def parse(spec, fields):
        obj = {"spec": spec, "metadata": {"managedFields": [{"fieldsV1": fields}]}}
        return parse_json(json.dumps(obj).encode(), Limits(nesting=3)).value == obj

    assert parse({"a": {"b": 1}}, {"f:spec": {"f:a": {"f:b": {}}}})
    for spec, fields in (({"a": {"b": {}}}, {}), ({}, {"f:spec": {"f:a": {"f:b": {"f:c": {}}}}})):
        with pytest.raises(StatusError, match="nesting=3"):
            parse(spec, fields)
