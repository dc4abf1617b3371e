"""Field management against a real CRD, on a kind with list and map types that Forestay's may come to have."""

import copy
import random
from collections import Counter
from dataclasses import replace

import pytest

from forestay.api.application import APPLICATION
from forestay.api.errors import StatusError, invalid
from forestay.apiserver.fields.defaulting import apply_defaults
from forestay.apiserver.fields.manager import FieldManager
from forestay.apiserver.fields.pruning import prune
from forestay.apiserver.fields.type_check import null_errors
from tests.apiserver.fields.sample import SCHEMA, Widget
from tests.apiserver.twin.crd import TWIN_GROUP, installed
from tests.apiserver.twin.differences import refuses_own_null
from tests.apiserver.twin.drawing import FREE_FORM, METADATA, STATUS, draw

WIDGET = replace(APPLICATION, name="Widget", plural="widgets", namespaced=False, model=Widget, columns=())
WIDGETS = f"/apis/{TWIN_GROUP}/v1alpha1/widgets"
FIELDS = FieldManager(SCHEMA)

PACE = {"automated": (True, False), "retries": (1, 3), "note": ("a", "b")}
SPEC = {
    "title": ("a", "b", "a", None),
    "pace": (PACE, PACE, PACE, None),
    "paces": {"slow": PACE, "fast": PACE},
    "files": ["a", "b"],
    "tags": ["a", "b", "c", "d", "<e>"],
    "ports": [{"number!": n, "protocol": ("TCP", "UDP"), "name": ("a", "b")} for n in (1, 2, 3)],
    "selector": {"a": ("x", "y"), "b": "x"},
    "values": FREE_FORM,
}


@pytest.fixture(scope="module")
def widgets(kubernetes):
    with installed(kubernetes, WIDGET):
        yield kubernetes


def settled(obj, keep_nulls=False):
    obj = copy.deepcopy(obj)
    prune(obj, SCHEMA, keep_nulls=keep_nulls)
    apply_defaults(obj, SCHEMA)
    return obj


def outcome(obj, subresource):
    metadata = obj["metadata"]
    owners = {
        (entry["manager"], entry["operation"], entry.get("subresource")): entry["fieldsV1"]
        for entry in metadata.get("managedFields", [])
    }
    if subresource:
        return owners, obj["status"]
    return owners, obj.get("spec"), metadata.get("labels"), metadata.get("annotations")


def refusal(status):
    wording_matters = status["code"] == 409
    causes = status["details"]["causes"]
    return {(each["field"], each["reason"], wording_matters and each["message"]) for each in causes}


def predict(live, body, applying, params, subresource):
    manager = params["fieldManager"]
    try:
        if applying:
            new = FIELDS.apply(live, body, manager, force="force" in params, subresource=subresource)
        else:
            new = FIELDS.update(live, settled(body), manager, subresource=subresource)
    except StatusError as error:
        return refusal(error.to_status())
    new = settled(new, keep_nulls=True)
    if not subresource and (nulls := list(null_errors(new, SCHEMA))):
        return refusal(invalid(TWIN_GROUP, "Widget", "", nulls).to_status())
    return outcome(new, subresource)


@pytest.mark.parametrize("seed", range(3))
def test_writes_by_several_managers_agree_with_a_crd(widgets, seed):
    rng, live, seen = random.Random(seed), None, Counter()
    for _ in range(100):
        applying = live is None or rng.random() < 0.75
        is_tracked = live and "managedFields" in live["metadata"]
        subresource = "status" if is_tracked and rng.random() < 0.25 else ""
        body = {"apiVersion": f"{TWIN_GROUP}/v1alpha1", "kind": "Widget"}
        body |= draw(rng, {"metadata!": METADATA | {"name!": f"w{seed}"}, "spec!": SPEC, "status": STATUS})
        if subresource:  # See differences.py.
            kept = {} if applying else {key: live["metadata"].get(key) for key in METADATA}
            body["metadata"] = kept | {"name": f"w{seed}"}
        params = {"fieldManager": rng.choice("abc")}
        if not applying:
            body["metadata"] |= {key: live["metadata"][key] for key in ("resourceVersion", "uid")}
            if rng.random() < 0.1:
                body["metadata"]["managedFields"] = [{}]
        elif rng.random() < 0.6:
            params["force"] = "true"

        predicted = predict(live, body, applying, params, subresource)
        path = f"{WIDGETS}/w{seed}/{subresource}".rstrip("/")
        headers = {"content-type": "application/apply-patch+yaml"} if applying else {}
        answer = widgets.request("PATCH" if applying else "PUT", path, body, params=params, headers=headers)
        seen[answer.status] += 1
        if refuses_own_null(answer.json, live):
            continue
        if answer.status in (409, 422):
            assert predicted == refusal(answer.json), (live, body)
        else:
            assert answer.status in (200, 201), answer.text
            assert predicted == outcome(answer.json, subresource), (params, subresource, applying, live, body)
            live = answer.json
    assert seen[200] and seen[409]
