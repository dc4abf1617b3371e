import json
from collections import Counter
from dataclasses import replace

import pytest

from forestay.api.application import APPLICATION
from forestay.api.model import Model
from forestay.apiserver.kinds.application import delivery_subresources
from forestay.apiserver.openapi import V2_PATH, V3_INDEX_PATH, V3_PATH, openapi_documents
from forestay.apiserver.strategy import Strategy, Subresource
from forestay.server.kinds import all_kinds
from tests.apiserver.fields.sample import Widget

GVK = "x-kubernetes-group-version-kind"


class Poke(Model):
    """A poke."""

    hard: bool = False
    """Whether to poke hard."""


POKE = Subresource("poke", "Poke", {"GET": None, "POST": None}, body=Poke, answer=Poke)
KINDS = [*all_kinds(), replace(APPLICATION, name="Widget", plural="widgets", namespaced=False, model=Widget)]
SUBRESOURCES = [POKE, *delivery_subresources()]
DOCUMENTS = openapi_documents(Strategy(kind, SUBRESOURCES) for kind in KINDS)
V2, V3 = json.loads(DOCUMENTS[V2_PATH]), json.loads(DOCUMENTS[V3_PATH])


def schemas_in(schema, path):
    yield path, schema
    for name, field in schema.get("properties", {}).items():
        yield from schemas_in(field, f"{path}.{name}")
    for key in schema.keys() & {"items", "additionalProperties"}:
        yield from schemas_in(schema[key], f"{path}[]")


def all_schemas(definitions):
    return [found for name, schema in definitions.items() for found in schemas_in(schema, name)]


def inline_schemas():
    """The bodies and answers of subresources, which version 2 holds in its operations."""
    return {
        f"{operation['operationId']}.{index}": part["schema"]
        for path in V2["paths"].values()
        for operation in path.values()
        for index, part in enumerate([*operation.get("parameters", ()), *operation["responses"].values()])
        if "properties" in part.get("schema", {})
    }


def references(node):
    if isinstance(node, dict) and "$ref" in node:
        yield node["$ref"]
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from references(child)


@pytest.mark.parametrize("definitions", [V2["definitions"], V3["components"]["schemas"]], ids=["v2", "v3"])
def test_every_field_of_every_kind_has_a_description(definitions):
    fields = [(path, schema) for path, schema in all_schemas(definitions) if not path.endswith("[]")]
    assert "dev.forestay.v1alpha1.Application.spec.source.repoURL" in dict(fields)
    assert [path for path, schema in fields if not schema.get("description")] == []


def test_every_field_of_every_subresource_has_a_description():
    fields = [found for found in all_schemas(inline_schemas()) if found[0].count(".") > 1]
    assert any(path.endswith(".overrideHold") for path, _ in fields)
    assert [path for path, schema in fields if not (path.endswith("[]") or schema.get("description"))] == []


def test_every_reference_resolves():
    assert set(references(V2)) == {f"#/definitions/{name}" for name in V2["definitions"]}
    assert set(references(V3)) == {f"#/components/schemas/{name}" for name in V3["components"]["schemas"]}


def test_version_2_holds_only_what_its_parsers_accept():
    for path, schema in all_schemas(V2["definitions"] | inline_schemas()):
        assert "/" not in path
        assert not schema.keys() & {"anyOf", "oneOf", "allOf", "nullable", "const"}, path
        assert "$ref" not in schema or schema.keys() <= {"$ref", "description"}, path
        assert schema.get("type") in (None, "object", "array", "string", "integer", "number", "boolean"), path
        assert (schema.get("type") == "array") == isinstance(schema.get("items"), dict), path


def test_definitions_are_prefixed_and_each_kind_is_marked_once():
    assert all(name.startswith("dev.forestay.") for name in V2["definitions"])
    marked = Counter(
        gvk["kind"] for _, schema in all_schemas(V2["definitions"]) for gvk in schema.get(GVK, [])
    )
    assert marked == Counter(kind.name + suffix for kind in KINDS for suffix in ("", "List"))


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
def test_patch_tells_kubectl_that_the_server_validates(kind):
    scope = "namespaces/{namespace}/" if kind.namespaced else ""
    patch = V3["paths"][f"/apis/forestay.dev/v1alpha1/{scope}{kind.plural}/{{name}}"]["patch"]
    assert patch[GVK] == {"group": "forestay.dev", "version": "v1alpha1", "kind": kind.name}
    assert ("fieldValidation", "query") in [(each["name"], each["in"]) for each in patch["parameters"]]
    assert "application/apply-patch+yaml" in patch["requestBody"]["content"]
    assert not any(b"strategic-merge-patch" in document for document in DOCUMENTS.values())


def test_the_index_has_one_entry_whose_address_follows_the_document():
    index = json.loads(DOCUMENTS[V3_INDEX_PATH])["paths"]
    assert list(index) == ["apis/forestay.dev/v1alpha1"]
    assert index["apis/forestay.dev/v1alpha1"]["serverRelativeURL"].startswith(f"{V3_PATH}?hash=")
    assert openapi_documents([Strategy(APPLICATION)])[V3_INDEX_PATH] != DOCUMENTS[V3_INDEX_PATH]


def test_subresources_are_described_and_operation_ids_are_unique():
    call = V3["paths"]["/apis/forestay.dev/v1alpha1/widgets/{name}/poke"]
    assert call.keys() == {"get", "post"}
    assert "hard" in call["post"]["requestBody"]["content"]["application/json"]["schema"]["properties"]
    ids = [operation["operationId"] for path in V2["paths"].values() for operation in path.values()]
    assert len(ids) == len(set(ids))
