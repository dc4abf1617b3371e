"""Free-form values, on which Python's own habits would do harm, and what mutators leave behind."""

import json
from typing import Any

import pytest

from forestay.admission.request import User
from forestay.api.limits import Limits
from forestay.api.model import Kind, Model, Resource, Status
from forestay.api.plain_json import merge_patch
from forestay.apiserver.fields.manager import unchanged
from forestay.apiserver.objects.documents import clone, parse_json
from forestay.apiserver.objects.rules import Rules
from forestay.apiserver.writer import Writer
from forestay.storage.objects import Key


class Spec(Model):
    values: dict[str, Any]


class Thing(Resource):
    spec: Spec
    status: Status


RULES = Rules(Kind("Thing", "things", "th", False, Thing, ()), Limits())
KEY = Key("things", "", "one")
WRITER = Writer(User("ann"))


def sent(obj):
    return parse_json(json.dumps(obj).encode(), Limits()).value


def thing(values):
    return sent(
        {
            "apiVersion": "forestay.dev/v1alpha1",
            "kind": "Thing",
            "metadata": {"name": "one"},
            "spec": {"values": values},
        }
    )


def create(body):
    obj = RULES.prepare_create("", RULES.applied(KEY, None, body, WRITER, "", False), WRITER)
    obj["metadata"]["resourceVersion"] = "1"
    return obj


def nested(leaf):
    for _ in range(198):
        leaf = {"a": leaf}
    return leaf


@pytest.mark.parametrize(
    ("before", "after"), [({"a": True}, {"a": 1}), (nested(1), nested(2))], ids=["true-to-1", "deepest"]
)
def test_each_kind_of_write_sees_the_change(before, after):
    old, body = create(thing(before)), thing(after)
    for proposed in (
        RULES.applied(KEY, old, body, WRITER, "", False),
        RULES.patched(KEY, old, merge_patch(clone(old), body), WRITER, "", ()),
        RULES.replaced(KEY, old, RULES.from_body(sent(old | {"spec": body["spec"]}), WRITER, ()), WRITER, ""),
    ):
        new = RULES.prepare_update(KEY, proposed, old, WRITER, "")
        assert json.dumps(new["spec"]["values"]) == json.dumps(after)
        assert new["metadata"]["generation"] == 2 and not unchanged(old, new)
    assert old["spec"]["values"] == before


def test_owners_that_a_mutator_wrote_are_stored_in_a_form_that_later_writes_can_read():
    obj = RULES.fields.update(None, thing({"a": 1}), "ann")
    [before] = obj["metadata"]["managedFields"]
    obj["metadata"]["managedFields"] = [before | {"fieldsV1": {"f:spec": {"f:values": None, "x:new": 1}}}]
    RULES.keep_readable_owners(obj, [before], Writer(User("ann")))
    assert obj["metadata"]["managedFields"] == [before | {"fieldsV1": {"f:spec": {"f:values": {}}}}]
