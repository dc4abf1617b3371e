import json

import pytest

from forestay.api.module import Module, ModulePatch, ModuleVersion
from forestay.api.module_rules import patched, source_at, unknown_keys
from tests.support.rendering import chart_files
from tests.support.syncs import own_kind


async def test_a_charts_keys_include_those_of_its_schema_and_its_subcharts(rendering, repository):
    schema = {"properties": {"image": {"properties": {"digest": {"type": "string"}}}}}
    repository.commit(
        chart_files(dependencies=[{"name": "db", "version": "1.0.0", "alias": "store"}])
        | chart_files("chart/charts/db", "db")
        | {
            "chart/values.yaml": "image: {tag: '1'}\nstore: {user: web}\n",
            "chart/values.schema.json": json.dumps(schema),
            "chart/charts/db/values.yaml": "size: 1\n",
        }
    )
    defaults = await rendering.renderer.default_values(rendering.order(chart={"path": "chart"}))
    values = {
        "image": {"tag": "2", "digest": "d", "name": "n"},
        "store": {"user": "u", "size": 2, "enabled": True, "color": "c"},
        "db": {},
        "global": {"any": 1},
    }
    assert unknown_keys(values, defaults) == ["db", "image.name", "store.color"]


@pytest.mark.parametrize("drops", [True, False])
async def test_a_patchs_null_removes_a_key_wherever_it_came_from(rendering, repository, drops):
    repository.commit(
        chart_files(dependencies=[{"name": "db", "version": "1.0.0", "alias": "store"}])
        | chart_files("chart/charts/db", "db")
        | {
            "chart/values.yaml": "labels: {}\nenv: {default: a, stays: b}\n",
            "chart/charts/db/values.yaml": "size: 1\n",
        }
    )
    ours = {"labels": {"tier": "x"}, "env": {"default": "c", "added": "d"}, "store": {"size": 2, "user": "u"}}
    nulls = {key: dict.fromkeys(inner) for key, inner in ours.items()}
    source = {"repoURL": repository.url, "chart": {"path": "chart"}}
    module = Module.model_validate(own_kind("Module", "web", source=source, customValues=ours))
    patch = ModulePatch.model_validate(own_kind("ModulePatch", "a", module="web", customValues=nulls))
    chart = source_at(module, ModuleVersion(version="1"), patched("web", module, [patch]).values)["chart"]

    release = await rendering.release(chart=chart if drops else chart | {"dropNulls": False})
    seen = json.loads(release.objects[-1].body["data"]["values"])
    if drops:
        assert seen == {"labels": {}, "env": {"stays": "b"}, "store": {"global": {}}}
    else:
        assert (seen["labels"], seen["env"]) == ({"tier": None}, {"stays": "b", "added": None})
