from typing import Any, Literal

import pytest

from forestay.api.model import Model
from forestay.api.schema import structural_schema
from tests.apiserver.fields.sample import SCHEMA

SPEC = SCHEMA["properties"]["spec"]["properties"]


def test_a_resource_leaves_its_common_fields_to_the_server():
    assert SCHEMA["required"] == ["spec"]
    assert SCHEMA["properties"]["metadata"] == {"type": "object"}
    assert SCHEMA["properties"]["status"]["default"] == {"observedGeneration": -1}


def test_a_field_has_its_own_description_bounds_and_default():
    assert SPEC["pace"]["description"] == "The widget's pace."
    assert "default" not in SPEC["pace"]
    assert SPEC["title"] == {"type": "string", "description": "A title."}
    assert SPEC["pace"]["properties"]["retries"] == {
        "type": "integer",
        "format": "int64",
        "description": "How often to try, at most.",
        "default": 3,
        "minimum": 0,
        "maximum": 10,
        "exclusiveMaximum": True,
    }


def test_lists_and_maps_keep_their_types():
    assert SPEC["ports"]["x-kubernetes-list-map-keys"] == ["number", "protocol"]
    assert SPEC["ports"]["items"]["required"] == ["number"]
    assert SPEC["selector"]["additionalProperties"] == {"type": "string"}
    assert SPEC["values"]["x-kubernetes-preserve-unknown-fields"] is True


def test_keywords_that_swagger_lacks_are_translated():
    class Odd(Model):
        only: Literal["a"]
        port: int | str | None
        anything: Any

    assert structural_schema(Odd)["properties"] == {
        "only": {"type": "string", "enum": ["a"]},
        "port": {"x-kubernetes-int-or-string": True},
        "anything": {"x-kubernetes-preserve-unknown-fields": True},
    }


class Tree(Model):
    children: list["Tree"]


class Either(Model):
    value: bool | list[str]


class Pair(Model):
    value: tuple[int, str]


@pytest.mark.parametrize(("model", "field"), [(Tree, "Tree.children"), (Either, "value"), (Pair, "value")])
def test_a_type_with_no_structural_form_is_refused(model, field):
    with pytest.raises(TypeError, match=field):
        structural_schema(model)
