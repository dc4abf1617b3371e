from collections import Counter

from forestay.api.ledger import Declared, Entry, Ledger
from forestay.controllers.delivery.shards import SHARDS, Placement
from forestay.delivery.runtime.journal import declared_in
from forestay.kube.objects import ObjectRef


def placed(url, name="web", **status):
    body = {"metadata": {"namespace": "shop", "name": name}, "spec": {"source": {"repoURL": url}}}
    return Placement.of(body | {"status": status})


def test_every_spelling_of_a_repository_has_one_shard_in_every_release():
    urls = [
        "https://git.example.com/shop/web.git",
        "https://GIT.example.com/shop/web",
        "ssh://git@git.example.com/shop/web.git",
    ]
    assert {placed(url, name).wanted for url in urls for name in "ab"} == {0}
    assert SHARDS == 16


def test_repositories_spread_and_so_do_charts_without_one():
    for placements in (
        [placed(f"https://git.example.com/{number}") for number in range(1600)],
        [placed(None, f"web-{number}") for number in range(1600)],
    ):
        counts = Counter(each.wanted for each in placements)
        assert len(counts) == SHARDS
        assert max(counts.values()) < 140


def test_the_stored_shard_answers_until_it_names_another():
    url = "https://git.example.com/shop/web.git"
    other = (placed(url).wanted + 1) % SHARDS
    assert placed(url, shard=other).shard == other
    assert placed(url, shard=SHARDS).stored is None


def test_a_ledger_gives_back_what_was_declared():
    owned = [
        Entry(api_version="apps/v1", kind="Deployment", namespace="shop", name=name, release="")
        for name in "ab"
    ]
    a, b, c = (ObjectRef("apps", "Deployment", "shop", name) for name in "abc")
    ledger = Ledger(
        salt="", inventory=owned, declared=Declared(is_known=True, beyond=[(*c,)], dropped=[(*b,)])
    )
    assert declared_in(Ledger.model_validate_json(ledger.model_dump_json())) == {a, c}
    assert declared_in(Ledger(salt="", inventory=owned, declared=Declared())) is None
