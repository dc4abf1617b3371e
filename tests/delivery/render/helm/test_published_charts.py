"""Chart repositories, OCI charts, dependencies and release files."""

import asyncio
import hashlib
import io
import tarfile

import pytest

from tests.support.rendering import chart_files, names, refusing
from tests.support.repository import Repository
from tests.support.source_servers import LOGIN


@pytest.fixture
def charts(server, helm, tmp_path):
    """The URL of a repository with two versions of the chart db."""
    work = Repository(tmp_path / "work")
    work.commit(chart_files("1", "db", "1.0.0") | chart_files("2", "db", "1.1.0+b"))
    helm("package", work.path / "1", work.path / "2", "--destination", server.folder / "charts")
    helm("repo", "index", server.folder / "charts")
    return f"{server.url}/charts"


def versions(release):
    return [f"{chart.name} {chart.version}" for chart in release.charts]


async def test_a_chart_from_a_private_repository(rendering, server, charts):
    server.private = True
    repository = {"name": "main", "url": charts, "secretRef": rendering.add("Secret", "s", LOGIN | server.ca)}
    chart = {"ref": "main/db", "version": "1.0.0", "repositories": [repository]}
    archive = server.folder / "charts/db-1.0.0.tgz"
    digest = f"sha256:{hashlib.sha256(archive.read_bytes()).hexdigest()}"
    assert await rendering.resolve(repoURL=None, chart=chart) == digest
    release = await rendering.release(repoURL=None, chart=chart)
    assert (names(release), versions(release)) == (["app-db"], ["db 1.0.0"])
    assert release.urls == [f"{charts}/index.yaml", f"{charts}/db-1.0.0.tgz"]
    assert rendering.order(repoURL=None, chart=chart).source.urls() == release.urls[:1]
    assert server.count(".tgz") == 1

    assert await rendering.resolve(repoURL=None, chart=chart | {"digest": digest}) == digest
    other = chart | {"version": "1.1.0+b", "digest": digest}
    assert f"must be {digest}" in await rendering.failure("RevisionNotFound", repoURL=None, chart=other)

    await rendering.failure("NotAllowed", repoURL=None, chart=chart, permit=refusing(".tgz"))
    assert "9.0.0" in await rendering.failure(
        "RevisionNotFound", repoURL=None, chart=chart | {"version": "9.0.0"}
    )
    archive.write_bytes(b"something else")
    assert "digest" in await rendering.failure("SourceUnreachable", repoURL=None, chart=chart, scope="other")
    server.answers["/charts/index.yaml"] = b"<html>Welcome</html>"
    assert "not a chart index" in await rendering.failure("SourceUnreachable", repoURL=None, chart=chart)
    server.answers.clear()
    rendering.add("Secret", "s", server.ca)
    await rendering.failure("AuthenticationFailed", repoURL=None, chart=chart)


async def test_of_two_repositories_with_one_url_the_named_one_gives_the_secret(
    rendering, repository, server, charts
):
    server.private = True
    right = {"name": "main", "url": charts, "secretRef": rendering.add("Secret", "s", LOGIN | server.ca)}
    wrong = {"name": "other", "url": f"{charts}/", "secretRef": rendering.add("Secret", "t", server.ca)}
    repository.commit(chart_files(dependencies=[{"name": "db", "version": "1.0.0", "repository": "@main"}]))
    for chart, repositories in [
        ({"ref": "main/db", "version": "1.0.0"}, [right, wrong]),
        ({"path": "chart"}, [wrong, right]),
    ]:
        assert "db 1.0.0" in versions(await rendering.release(chart=chart | {"repositories": repositories}))


@pytest.mark.parametrize("file", ["index.yaml", "db-1.0.0.tgz"])
async def test_an_index_or_archive_may_be_redirected(rendering, server, other_server, charts, file):
    other_server.answers[f"/{file}"] = (server.folder / "charts" / file).read_bytes()
    server.redirects[f"/charts/{file}"] = moved = f"{other_server.url}/{file}"
    repository = {"name": "main", "url": charts, "secretRef": rendering.add("Secret", "s", LOGIN | server.ca)}
    source = {"repoURL": None, "chart": {"ref": "main/db", "version": "1.0.0", "repositories": [repository]}}
    await rendering.failure("NotAllowed", **source, permit=refusing(moved))
    assert other_server.requests == []
    assert moved in (await rendering.release(**source)).urls
    assert not any("Authorization" in request.headers for request in other_server.requests)
    await rendering.failure("NotAllowed", **source, permit=refusing(moved))  # now from the cache


async def test_a_chart_from_a_registry_with_values_from_git(
    rendering, repository, server, registry, charts, helm
):
    helm("push", "--plain-http", server.folder / "charts/db-1.1.0+b.tgz", f"oci://{registry}/charts")
    repository.commit({"values.yaml": "size: large"})
    direct = {"ref": f"oci://{registry}/charts/db", "version": "1.1.0+b", "values": ["values.yaml"]}
    release = await rendering.release(chart=direct)
    assert release.objects[0].body["data"] == {"values": '{"size":"large"}'}
    assert release.urls == [repository.url, direct["ref"]]

    server.registry, server.private = registry, True
    url = f"{server.url}/charts".replace("https", "oci")
    secret = rendering.add("Secret", "s", LOGIN | server.ca)
    named = direct | {"ref": "main/db", "repositories": [{"name": "main", "url": url, "secretRef": secret}]}
    by_name = await rendering.release(chart=named)
    assert (by_name.inputs, by_name.urls) == (release.inputs, rendering.order(chart=named).source.urls())
    alone = {"ref": f"{url}/db", "version": "1.1.0+b"}
    assert versions(await rendering.release(repoURL=None, secretRef=secret, chart=alone)) == ["db 1.1.0+b"]


async def test_dependencies_are_fetched_first(rendering, repository, server, charts):
    needs = [
        {"name": "db", "version": "1.0.0", "repository": charts, "alias": "old"},
        {"name": "db", "version": "1.1.0+b", "repository": "@main", "alias": "new"},
        {"name": "cache", "version": "*", "repository": "file://../cache"},
        {"name": "kept", "version": "1.0.0", "repository": f"{server.url}/never"},
    ]
    repository.commit(
        chart_files(dependencies=needs)
        | chart_files("cache", "cache", dependencies=[needs[0] | {"alias": "inner"}])
        | chart_files("chart/charts/kept", "kept")
    )
    secret = rendering.add("Secret", "s", server.ca)
    chart = {"path": "chart", "repositories": [{"name": "main", "url": charts, "secretRef": secret}]}
    await rendering.failure("NotAllowed", chart=chart, permit=refusing(charts))
    assert server.requests == []
    release = await rendering.release(chart=chart)
    assert sorted(names(release)) == [
        f"app-{name}" for name in ("cache", "inner", "kept", "new", "old", "web")
    ]
    assert sorted(versions(release)) == ["cache 1.0.0", "db 1.0.0", "db 1.1.0+b", "kept 1.0.0", "web 1.0.0"]
    assert await rendering.release(chart=chart, known=[release]) is release


@pytest.mark.parametrize("by_name", [False, True])
async def test_a_range_of_versions_needs_a_current_lock(rendering, repository, server, charts, helm, by_name):
    need = {
        "name": "db",
        "version": ">=1.0.0 <1.1.0",
        "repository": "@main" if by_name else charts,
        "condition": "db.on",
        "tags": ["a"],
    }
    repository.commit(chart_files(dependencies=[need]))
    chart = {"path": "chart", "repositories": [{"name": "main", "url": charts}]}
    source = {"chart": chart, "secretRef": rendering.add("Secret", "s", server.ca)}
    assert "helm dependency update" in await rendering.failure("RenderFailed", **source)

    (server.folder / "ca.crt").write_bytes(server.ca["ca.crt"])
    await asyncio.to_thread(helm, "repo", "add", "main", charts, "--ca-file", server.folder / "ca.crt")
    await asyncio.to_thread(helm, "dependency", "update", repository.path / "chart")
    repository.commit()
    vendored = await rendering.release(**source)
    repository.commit({"chart/charts": None})
    assert versions(await rendering.release(**source)) == versions(vendored) == ["web 1.0.0", "db 1.0.0"]

    repository.commit(chart_files(dependencies=[need | {"version": "^1.1.0"}]))
    assert "no current Chart.lock" in await rendering.failure("RenderFailed", **source)


@pytest.mark.parametrize(
    ("place", "reason"),
    [
        ("file://../..", "SourceRefused"),
        ("file:///tmp", "SourceRefused"),
        ("file://.", "RenderFailed"),
        ("", "RenderFailed"),
        ("@nope", "ReferenceNotFound"),
    ],
)
async def test_dependencies_that_cannot_be_had(rendering, repository, place, reason):
    repository.commit(chart_files(dependencies=[{"name": "db", "version": "1.0.0", "repository": place}]))
    await rendering.failure(reason, chart={"path": "chart"})


async def test_a_release_file(rendering, repository, server, charts):
    file = {
        "apiVersion": "v1",
        "repositories": [{"name": "main", "url": charts}],
        "releases": [
            {"name": "data", "chart": "main/db", "version": "1.0.0", "wave": -1},
            {"name": "front", "chart": "./web", "values": ["../shared.yaml"]},
        ],
    }
    repository.commit(chart_files("prod/web") | {"prod/releases.yaml": file, "shared.yaml": "a: 1"})
    source = {"releaseFile": "prod/releases.yaml", "secretRef": rendering.add("Secret", "s", server.ca)}
    data, front = await rendering.releases(**source)
    assert [(each.name, each.wave, len(each.urls)) for each in (data, front)] == [
        ("data", -1, 3),
        ("front", 0, 1),
    ]
    assert front.objects[0].body["data"] == {"values": '{"a":1}'}

    file["releases"][1]["wave"] = 5
    repository.commit({"prod/releases.yaml": file})
    again = await rendering.releases(**source, known=[data, front])
    assert again[0] is data
    assert (again[1].wave, again[1].inputs) == (5, front.inputs)

    file["releases"][1]["values"] = ["../../outside.yaml"]
    repository.commit({"prod/releases.yaml": file})
    assert "release front: " in await rendering.failure("SourceRefused", **source)


async def test_one_refusal_lists_all_that_is_wrong_with_a_release_file(rendering, repository, server):
    releases = [
        {"name": "a", "chart": "./a", "version": "1.0.0", "valuez": []},
        {"name": "a", "chart": "nope/b"},
        {"name": "c", "chart": "main/c", "version": 1.2},
    ]
    repositories = [{"name": "main", "url": server.url, "secretRef": {"name": "s"}}]
    file = {"apiVersion": "v1", "repositories": repositories, "releases": releases}
    repository.commit({"bad.yaml": file, "empty.yaml": {"apiVersion": "v1", "releases": []}})
    message = await rendering.failure("InvalidManifest", releaseFile="bad.yaml")
    for field in ("[0].version", "[0].valuez", "[1].name", "[1].chart", "[1].version", "[2].version"):
        assert f"releases{field}: " in message
    assert "repositories[0].secretRef" in message
    assert "at least 1" in await rendering.failure("InvalidManifest", releaseFile="empty.yaml")


async def test_equal_copies_of_a_file_in_an_archive_count_once(rendering, server, helm, tmp_path):
    work = Repository(tmp_path / "work")
    needs = [{"name": "sub", "version": "1.0.0", "repository": "file://charts/sub"}]
    work.commit(chart_files(dependencies=needs) | chart_files("chart/charts/sub", "sub"))
    helm("package", "--dependency-update", work.path / "chart", "--destination", server.folder)
    with tarfile.open(server.folder / "web-1.0.0.tgz") as archive:
        members = [(each, archive.extractfile(each).read()) for each in archive]
    assert [each.name for each, _ in members].count("web/charts/sub/Chart.yaml") == 2
    helm("repo", "index", server.folder)
    repository = {"name": "main", "url": server.url, "secretRef": rendering.add("Secret", "s", server.ca)}
    chart = {"ref": "main/web", "version": "1.0.0", "repositories": [repository]}
    assert sorted(names(await rendering.release(repoURL=None, chart=chart))) == ["app-sub", "app-web"]

    last, text = members[-1]
    with tarfile.open(server.folder / "web-1.0.0.tgz", "w:gz") as archive:
        for member, data in [*members, (last, text.replace(b"name", b"Name"))]:
            archive.addfile(member, io.BytesIO(data))
    helm("repo", "index", server.folder)
    message = await rendering.failure("SourceRefused", repoURL=None, chart=chart)
    assert "twice, with different contents" in message
