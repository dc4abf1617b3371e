import pytest

from forestay.api.previewed_source import source_at
from forestay.api.source import Source

DIGEST, OTHER = (f"sha256:{digit * 64}" for digit in "01")
GIT, OCI = {"repoURL": "https://git.example.com/a.git"}, {"repoURL": "oci://registry.example.com/a"}
CHART = {"ref": "oci://registry.example.com/db", "version": "1.0.0", "digest": DIGEST}


@pytest.mark.parametrize("repository", [{}, GIT])
@pytest.mark.parametrize(
    ("revision", "version", "digest"),
    [
        (None, "1.0.0", DIGEST),
        ("1.0.0", "1.0.0", DIGEST),
        ("2.0.0", "2.0.0", None),
        ("2.0.0_build", "2.0.0+build", None),
        (OTHER, "1.0.0", OTHER),
    ],
)
def test_the_revision_of_a_published_chart_is_its_version(repository, revision, version, digest):
    source = source_at(Source.model_validate(repository | {"chart": CHART}), revision)
    assert (source.revision, source.chart.version, source.chart.digest) == (None, version, digest)


@pytest.mark.parametrize("source", [GIT, OCI, GIT | {"chart": CHART | {"values": ["a.yaml"]}}])
def test_where_files_come_from_a_repository_the_revision_is_one_of_that(source):
    expected = Source.model_validate(source | {"revision": "2.0.0"})
    assert source_at(Source.model_validate(source), "2.0.0") == expected


@pytest.mark.parametrize(
    ("source", "revision", "rule"),
    [
        ({"chart": CHART}, "main", "exact version of the chart"),
        (GIT, DIGEST, "a branch, tag or commit"),
        (OCI, "feature/x", "a tag or digest"),
    ],
)
def test_a_revision_without_a_meaning_is_refused(source, revision, rule):
    with pytest.raises(ValueError, match=rule):
        source_at(Source.model_validate(source), revision)
