import pytest

from forestay.apiserver.http.forms import Form, accepted
from forestay.apiserver.http.tables import age


def test_entries_are_ranked_by_quality_and_then_by_precision():
    header = "*/*;as=A, application/cbor, application/json;q=0.5;as=B, application/yaml; as=C"
    assert [entry.kind for entry in accepted(header)] == ["C", "A", "B"]


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [
        *((-5, "<invalid>"), (-1, "0s"), (119, "119s"), (120, "2m"), (330, "5m30s"), (630, "10m")),
        *(
            (10_860, "3h1m"),
            (30_000, "8h"),
            (176_400, "2d1h"),
            (10**6, "11d"),
            (10**8, "3y62d"),
            (10**9, "31y"),
        ),
    ],
)
def test_ages_read_as_kubectl_prints_them(seconds, expected):
    assert age(seconds) == expected


def test_an_entry_that_does_not_fit_the_request_is_passed_over():
    many = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
    assert Form.choose(f"application/yaml,{many},application/json", {}, "watch") == Form()
    assert Form.choose(f"{many},application/json", {}, "list").conversion == "PartialObjectMetadataList"
