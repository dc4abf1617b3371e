import pytest

from forestay.api.module_rules import unknown_keys
from forestay.api.schema import structural_schema
from forestay.api.validation import field_errors
from forestay.server.kinds import all_kinds
from tests.support.platforms import example


def fields_of(schema):
    return {name: fields_of(inner) for name, inner in schema.get("properties", {}).items()}


@pytest.mark.parametrize("name", ["modules.yaml", "patch.yaml", "platform.yaml", "policy.yaml"])
def test_the_examples_objects_are_valid_and_have_no_unknown_field(name):
    models = {kind.name: kind.model for kind in all_kinds()}
    for body in example(name):
        model = models[body["kind"]]
        assert field_errors(model, body) == []
        assert unknown_keys(body, fields_of(structural_schema(model))) == []
