"""Which of a chart's dependencies are refused. Those that are fetched are in test_published_charts."""

import pytest

from tests.support.rendering import chart_files, names

CHART = {"path": "chart"}


def need(name, repository, version="1.0.0"):
    return {"name": name, "version": version, "repository": repository}


@pytest.mark.parametrize(("version", "fits"), [("^1.0.0-0", True), ("1.2.0", False), ("^2", False)])
async def test_a_local_dependency_must_have_the_version_asked_for(rendering, repository, version, fits):
    repository.commit(
        chart_files(dependencies=[need("db", "file://../db", version) | {"alias": "db"}])
        | chart_files("db", "db", "1.2.0-rc.1")
    )
    if fits:
        assert names(await rendering.release(chart=CHART)) == ["app-db", "app-web"]
    else:
        message = await rendering.failure("RenderFailed", chart=CHART)
        assert f"chart depends on db {version}, and db/Chart.yaml has 1.2.0-rc.1" in message


async def test_another_version_matters_only_with_an_alias(rendering, repository):
    other = need("db", "file://../db", "2.0.0") | {"condition": "db.enabled"}
    repository.commit(chart_files(dependencies=[other]) | chart_files("db", "db"))
    assert names(await rendering.release(chart=CHART)) == ["app-db", "app-web"]

    cache = need("db", "file://../db") | {"alias": "cache"}
    for needs, problem in (([cache, other], "depends on db 2.0.0"), ([cache | {"version": ""}], "a version")):
        repository.commit(chart_files(dependencies=needs))
        assert problem in await rendering.failure("RenderFailed", chart=CHART)

    aliased = need("db", "file://../../../db", "2.0.0") | {"alias": "cache"}
    repository.commit(chart_files() | chart_files("chart/charts/shop", "shop", dependencies=[aliased]))
    assert "chart/charts/shop depends on db 2.0.0" in await rendering.failure("RenderFailed", chart=CHART)


async def test_a_vendored_chart_does_without_what_it_gives_no_way_to_get(rendering, repository, server):
    needs = [
        need("nowhere", ""),
        need("gone", "file://../gone"),
        need("outside", "file://../../../../outside"),
        need("unlocked", server.url, "1.x"),
        need("shared", "file://../../../shared", "2.0.0"),
    ]
    repository.commit(
        chart_files()
        | chart_files("chart/charts/db", "db", dependencies=needs)
        | chart_files("shared", "shared")
    )
    assert sorted(names(await rendering.release(chart=CHART))) == ["app-db", "app-shared", "app-web"]


@pytest.mark.parametrize(
    ("needs", "reason"),
    [
        ([need("one", ""), need("two", "file://../two"), need("three", "@main", "1.x")], "RenderFailed"),
        ([need("one", "@one"), need("two", "@two"), need("three", "@three")], "ReferenceNotFound"),
    ],
)
async def test_one_refusal_lists_every_dependency_at_fault(rendering, repository, needs, reason):
    repository.commit(chart_files(dependencies=needs))
    head, *problems = (await rendering.failure(reason, chart=CHART)).splitlines()
    assert head == "3 problems:"
    assert all(each["name"] in problem for each, problem in zip(needs, problems, strict=True))
