import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forestay.api.source import Source
from forestay.api.urls import normalise_url, parse_url
from forestay.api.validation import field_errors

GIT = {"repoURL": "https://git.example.com/web.git"}
REPOSITORY = {"name": "main", "url": "https://charts.example.com"}
PUBLISHED = {"ref": "main/web", "version": "1.2.3", "repositories": [REPOSITORY]}


def problems(source):
    return {problem.field: problem.message for problem in field_errors(Source, source)}


@pytest.mark.parametrize(
    "source",
    [
        GIT | {"revision": "release/1.2", "path": "./deploy/../prod/"},
        {"repoURL": "git@git.example.com:shop/web.git", "secretRef": {"name": "key"}},
        {"repoURL": "ssh://git@[2001:db8::1]:2222/~shop/web"},
        {"repoURL": "https://dev.example.com/org/My%20Project/_git/web"},
        {"repoURL": "oci://registry.example.com:5000/shop/web", "revision": "sha256:" + "0" * 64},
        GIT | {"releaseFile": "releases.yaml"},
        {"chart": PUBLISHED},
        {"chart": {"ref": "oci://registry.example.com/web", "version": "v1.0.0-rc.1+build"}},
    ],
)
def test_valid_sources(source):
    assert problems(source) == {}


@pytest.mark.parametrize(
    "url",
    [
        "--upload-pack=hunter2",
        "ext::hunter2",
        "/srv/hunter2",
        "git://example.com/hunter2",
        "ssh://-hunter2/web",
        "ssh://-hunter2@example.com/web",
        "git@example.com:-hunter2",
        "https://robot:hunter2@example.com/web",
        "https://hunter2@example.com/web",
        "ssh://git:hunter2@example.com/web",
        "https://example.com/web?token=hunter2",
        "https://example.com/shop/../hunter2",
        "https://example.com/shop/%2e%2e/hunter2",
        "https://example.com/shop%2f..%2fhunter2",
        "https://example.com\\@hunter2/web",
        "https://example.com/hunter2\n",
        "https://0x7f.1/hunter2",
        "https://example.com:99999/hunter2",
        "oci://example.com/web:hunter2",
        "file://hunter2/web",
    ],
)
def test_a_url_that_could_mean_something_else_is_refused_and_not_quoted(url):
    found = problems({"repoURL": url})
    assert list(found) == ["repoURL"]
    assert "hunter2" not in found["repoURL"]


@pytest.mark.parametrize(
    ("source", "fields"),
    [
        ({}, ["repoURL"]),
        (GIT | {"revision": "--all"}, ["revision"]),
        (GIT | {"revision": "main~1"}, ["revision"]),
        (GIT | {"revision": "sha256:" + "0" * 64}, ["revision"]),
        ({"repoURL": "oci://example.com/web", "revision": "a/b"}, ["revision"]),
        (GIT | {"path": "a/../../b"}, ["path"]),
        (GIT | {"releaseFile": "/etc/releases.yaml"}, ["releaseFile"]),
        (GIT | {"path": ".", "chart": {"path": "c"}, "releaseFile": "r"}, ["chart", "releaseFile"]),
        (GIT | {"chart": {}}, ["chart.path"]),
        (
            GIT | {"chart": {"path": "c", "values": ["../v"], "release": "-x"}},
            ["chart.release", "chart.values[0]"],
        ),
        (GIT | {"chart": {"path": "c", "version": "1.0.0"}}, ["chart.version"]),
        (GIT | {"chart": PUBLISHED | {"path": "c"}}, ["chart.ref"]),
        ({"chart": {"ref": "oci://example.com/web"}}, ["chart.version"]),
        ({"chart": PUBLISHED | {"version": "^1.2"}}, ["chart.version"]),
        ({"chart": PUBLISHED | {"ref": "other/web"}}, ["chart.ref"]),
        ({"chart": PUBLISHED | {"values": ["v.yaml"]}}, ["repoURL"]),
        ({"chart": PUBLISHED, "revision": "main"}, ["revision"]),
        ({"chart": PUBLISHED | {"repositories": [REPOSITORY] * 2}}, ["chart.repositories[1].name"]),
        (
            {"chart": PUBLISHED | {"repositories": [REPOSITORY, REPOSITORY | {"name": "-x"}]}},
            ["chart.repositories[1].name"],
        ),
    ],
)
def test_a_refusal_names_each_field(source, fields):
    assert sorted(problems(source)) == fields


def test_references_name_every_object_that_a_render_reads():
    chart = PUBLISHED | {
        "repositories": [REPOSITORY | {"secretRef": {"name": "charts"}}],
        "valuesFrom": [{"kind": "ConfigMap", "name": "values"}],
    }
    source = Source.model_validate(GIT | {"secretRef": {"name": "git"}, "chart": chart})
    assert source.references() == {("Secret", "git"), ("Secret", "charts"), ("ConfigMap", "values")}


@settings(derandomize=True, database=None, max_examples=500)
@given(
    st.sampled_from(["https://", "ssh://", "ssh://git@", "git@"]),
    st.lists(st.sampled_from([*"abB/:@.#?\\[]-", "..", "%2e", "%40", ":22", ":8443"]), max_size=8),
)
def test_a_url_that_passes_is_fetched_from_the_server_that_policies_judged(start, parts):
    url = start + "a" + "".join(parts)
    if not problems({"repoURL": url}):
        location = parse_url(url)
        assert normalise_url(url).split("/")[:3] == [f"{location.scheme}:", "", location.authority]
