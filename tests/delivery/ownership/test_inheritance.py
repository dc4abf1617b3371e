from types import SimpleNamespace

import pytest

from forestay.api.legacy import Legacy, origin_of, with_declarer
from forestay.api.source import Source
from forestay.delivery.model.left_claims import LEFT_BY, is_left_to, left_by
from forestay.delivery.ownership.inheritance import is_handed_over, may_inherit
from forestay.delivery.ownership.neighbour import Neighbour
from forestay.kube.objects import ObjectRef

REF = ObjectRef("", "Secret", "shop", "db")
OURS, THEIRS = "https://git.example.com/shop/web.git", "https://git.example.com/other/web.git"


def source(url=None, **fields):
    return Source.model_validate(fields | ({"repoURL": url} if url else {}))


def unit(mark, url, deleting=False, declared_by="", scope=None):
    return SimpleNamespace(
        mark=mark,
        namespace="shop",
        declared_by=declared_by,
        scope=scope,
        platform="",
        deleting=deleting,
        spec=SimpleNamespace(source=source(url)),
    )


def test_a_source_is_its_repository_or_its_published_chart():
    def chart(name, version="1.0.0"):
        repositories = [{"name": "r", "url": "https://charts.example.com"}]
        return origin_of(source(chart={"ref": f"r/{name}", "version": version, "repositories": repositories}))

    elsewhere_in_it = source("git@git.example.com:shop/web", path="a", revision="b")
    assert origin_of(source(OURS)) == origin_of(elsewhere_in_it) != origin_of(source(THEIRS))
    assert chart("db") == chart("db", "2.0.0") != chart("web")


@pytest.mark.parametrize("name", ["old", "new"])
def test_the_noted_source_decides_whatever_the_name(name):
    origin = origin_of(source(OURS))
    assert may_inherit(unit(name, OURS), "old", None, origin)
    assert not may_inherit(unit(name, THEIRS), "old", None, origin)


def test_a_mark_with_no_note_behind_it_serves_only_that_name_or_its_source():
    assert may_inherit(unit("old", OURS), "old", None, None)
    assert may_inherit(unit("old@east", OURS), "old@renamed", None, None)
    assert not may_inherit(unit("new", OURS), "old", None, None)
    living = Neighbour("old", unit=unit("old", OURS))
    assert may_inherit(unit("new", OURS), "old", living, None)
    assert not may_inherit(unit("new", THEIRS), "old", living, None)


def test_only_a_living_owner_hands_over_and_only_what_it_owns():
    assert is_handed_over(Neighbour("old", unit=unit("old", OURS), owns=[REF]), REF)
    assert not is_handed_over(Neighbour("old", unit=unit("old", OURS)), REF)
    assert not is_handed_over(Neighbour("old", unit=unit("old", OURS, deleting=True), owns=[REF]), REF)


def test_a_later_namesake_changes_the_note_only_for_its_own_objects():
    other = REF._replace(name="other")
    legacy = Legacy(Legacy(Legacy().with_objects([REF, other], "first")).with_objects([other], "second"))
    assert (legacy.origin(REF), legacy.origin(other)) == ("first", "second")


@pytest.mark.parametrize(
    ("left_under", "declarer", "passes"),
    [
        ("", unit("set", THEIRS, scope="namespace"), False),
        ("another-set", unit("set", THEIRS, scope="namespace"), False),
        ("set", unit("set", THEIRS, scope="namespace"), True),
        ("", unit("set", OURS, scope="namespace"), True),
        ("", unit("set", THEIRS, scope="root"), True),
        ("set", None, True),
    ],
)
def test_a_namespace_sync_gains_nothing_by_naming_the_source_of_another(left_under, declarer, passes):
    heir = unit("new", OURS, declared_by=declarer.mark if declarer else "")
    assert (
        may_inherit(heir, "old", None, with_declarer(origin_of(source(OURS)), left_under), declarer) == passes
    )
    claim = {"metadata": {"annotations": {LEFT_BY: left_by(unit("old", OURS, declared_by=left_under))}}}
    assert is_left_to(claim, heir, declarer) == passes
