import copy

import jsonpatch
import pytest
from hypothesis import given
from hypothesis import strategies as st

from forestay.api.errors import StatusError
from forestay.api.limits import Limits
from forestay.api.plain_json import merge_patch
from forestay.apiserver.objects.patches import check_json_patch, json_patch

KEYS = st.sampled_from(["a", "b", "c/d", "~1"])
VALUES = st.recursive(
    st.text("xy", max_size=1),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner),
    max_leaves=8,
)
OBJECTS = st.dictionaries(KEYS, VALUES)


def patched(*operations):
    return json_patch({"list": [1, 2], "flag": True}, list(operations), Limits())


@given(OBJECTS, OBJECTS)
def test_standard_patches_agree_with_another_implementation(before, after):
    operations = jsonpatch.make_patch(before, after).patch
    assert json_patch(copy.deepcopy(before), operations, Limits()) == after


def test_json_patches_are_as_lenient_as_in_kubernetes():
    assert patched({"op": "replace", "path": "/new", "value": 1})["new"] == 1
    assert patched({"op": "test", "path": "/new", "value": None}) == patched()
    assert patched({"op": "remove", "path": "/list/-1"})["list"] == [1]
    assert patched({"op": "add", "path": "/list/-1", "value": 3})["list"] == [1, 2, 3]


@pytest.mark.parametrize(
    "operation",
    [
        {"op": "test", "path": "/flag", "value": 1},
        {"op": "remove", "path": "/new"},
        {"op": "add", "path": "/new/deeper", "value": 1},
        {"op": "add", "path": "/list/3", "value": 1},
        {"op": "replace", "path": "/list/2", "value": 1},
        {"op": "move", "path": "/list/0", "from": "/list"},
        {"op": "copy", "path": "/new"},
        {"op": "merge", "path": "/flag"},
    ],
)
def test_an_operation_that_cannot_apply_is_a_422(operation):
    with pytest.raises(StatusError, match="operation 0") as refusal:
        patched(operation)
    assert refusal.value.code == 422


def test_a_small_patch_cannot_make_a_huge_object():
    with pytest.raises(StatusError, match="request-bytes"):
        patched(*[{"op": "copy", "from": "/list", "path": "/list/0"}] * 64)
    wrap = [
        {"op": "add", "path": "/outer", "value": {}},
        {"op": "move", "from": "/list", "path": "/outer/inner"},
        {"op": "move", "from": "/outer", "path": "/list"},
    ]
    with pytest.raises(StatusError, match="nesting"):
        patched(*wrap * 3000)
    with pytest.raises(StatusError, match="10000 operations"):
        check_json_patch(wrap * 4000)


def test_a_patch_is_the_same_when_it_is_tried_again():
    operations = [{"op": "add", "path": "/a", "value": []}, {"op": "add", "path": "/a/-", "value": 1}]
    assert patched(*operations)["a"] == patched(*operations)["a"] == [1]


def test_a_merge_patch_sets_and_removes_fields():
    target = {"keep": 1, "drop": 1, "list": [1], "scalar": 1, "map": {"a": 1}}
    patch = {"drop": None, "list": [{"a": None}], "scalar": {"a": 1, "b": None}, "map": {"b": 2}}
    assert merge_patch(target, patch) == {
        "keep": 1,
        "list": [{}],
        "scalar": {"a": 1},
        "map": {"a": 1, "b": 2},
    }
