from itertools import combinations, permutations

import pytest

from forestay.api.versions import is_lower, version_key

ASCENDING = [
    *("0.0.0", "0.3.3", "1.0.0-1", "1.0.0-alpha", "1.0.0-alpha.1", "1.0.0-beta", "1.0.0-rc.1", "1.0.0-rc2"),
    *("1.0.0-rc.10", "1.0.0", "v1.2", "1.10", "2.3.2", "2.3.2.9", "2.3.2.10", "10"),
]


def test_versions_compare_part_by_part():
    for lower, higher in combinations(ASCENDING, 2):
        assert is_lower(lower, higher), (lower, higher)
        assert not is_lower(higher, lower), (lower, higher)


@pytest.mark.parametrize("same", ["1.2", "v1.2.0", "1.2.0.0", "1.02.0", "1.2.0+build.7"])
def test_spelling_does_not_count(same):
    assert version_key(same) == version_key("1.2.0")


@pytest.mark.parametrize("tag", ["latest", "", "main-4f2a"])
def test_a_tag_without_numbers_is_neither_lower_nor_higher(tag):
    assert not is_lower(tag, "1.0")
    assert not is_lower("1.0", tag)
    assert version_key(tag) < version_key("0")


@pytest.mark.parametrize(
    "tags",
    [
        ("9f3c2a1", "1b2c3d4", "1234567", "76543210", "9F3C2A1", "1e10234", "9" * 40, "2.0.0"),
        ("9f3c2a1-dirty", "1b2c3d4-amd64", "1234567-amd64", "v3a2c3d4"),
        ("1.2.3-9f3c2a1", "1.2.3-1b2c3d4", "1.2.3-1234567", "1.2.3.5b2c3d4", "1.2.3-g7654321", "1.2.3-rc.1"),
        ("1.2.3-sha.9f3c2a1", "1.2.3-sha.1234567", "1.2.3-sha.7654321"),
        ("20240115-9f3c2a1", "20240115-1b2c3d4"),
    ],
)
def test_commit_hashes_have_no_order(tags):
    assert [pair for pair in permutations(tags, 2) if is_lower(*pair)] == []


@pytest.mark.parametrize(
    "ascending",
    [
        ("1.2.3-9f3c2a1", "1.2.3", "1.2.4-1b2c3d4", "1.10.0-0a2c3d4"),
        ("1.2.3-5-g9f3c2a1", "1.2.3-12-g1b2c3d4"),
        ("20231231", "20240115-9f3c2a1", "20240116-1b2c3d4"),
        ("202401151230", "202401151231"),
        ("1.0.0-1700000000", "1.0.0-1700000001"),
        ("99", "100", "123456"),
        ("1.0.1234567", "1.0.7654321"),
    ],
)
def test_numbers_and_dates_keep_their_order_beside_a_hash(ascending):
    for lower, higher in combinations(ascending, 2):
        assert is_lower(lower, higher), (lower, higher)
        assert not is_lower(higher, lower), (lower, higher)
