"""Lists, paging, selectors and the forms of an answer."""

import gzip
import json

import pytest
import yaml

from forestay.storage.database import Database
from forestay.storage.etcd import Etcd
from forestay.storage.upkeep import compact
from tests.apiserver.embedded import embedded_server, etcd_of
from tests.apiserver.samples import GROUP_PATH, TABLE, Apps, answer, invalid_fields, names, refusal, version

PROTOBUF_FIRST = (
    "application/vnd.kubernetes.protobuf;as={0};g=meta.k8s.io;v=v1,application/json;as={0};g=meta.k8s.io;v=v1"
)


def test_an_empty_list_has_a_version(apps):
    listing = apps.list()
    assert (listing["kind"], listing["items"]) == ("ApplicationList", []) and int(version(listing)) > 0


def test_how_fresh_a_read_is(apps, embedded):
    first = apps.create()
    second = apps.label("web", a="b")
    assert Apps(embedded, apps.namespace).list()["items"] == [second]
    assert apps.list(resourceVersion=version(second), resourceVersionMatch="NotOlderThan")["items"] == [
        second
    ]
    assert answer(apps.send("GET", "web", params={"resourceVersion": version(second)})) == second
    for pinning in ({"resourceVersionMatch": "Exact"}, {"limit": 5}):
        pinned = apps.list(resourceVersion=version(first), **pinning)
        assert (pinned["items"], version(pinned)) == ([first], version(first))
    for name in ("", "web"):
        future = apps.send("GET", name, params={"resourceVersion": 10**15})
        assert refusal(future, 504, "Timeout")["details"]["causes"][0]["reason"] == "ResourceVersionTooLarge"
    assert invalid_fields(apps.send("GET", params={"resourceVersionMatch": "Exact"})) == [
        "resourceVersionMatch"
    ]


def test_pages_come_from_one_snapshot_on_any_replica(apps):
    everything = [apps.create(name, labels={"odd": str(index % 2)}) for index, name in enumerate("abcdefg")]
    first, odd = apps.list(limit=2), apps.list(limit=1, labelSelector="odd=1")
    assert first["metadata"]["remainingItemCount"] == 5
    apps.delete("c")
    apps.create("cc")
    apps.label("d", odd="0")
    apps.delete("g")
    apps.create("g")

    def rest(client, page, **params):
        items, snapshot = page["items"], version(page)
        while token := page["metadata"]["continue"]:
            page = client.list(limit=2, **params, **{"continue": token})
            assert version(page) == snapshot
            items = items + page["items"]
        return items

    # This one starts after the changes, so it has no memory of the snapshot.
    with embedded_server(apps.client.site) as late:
        for client in (apps, Apps(late, apps.namespace)):
            second = client.list(limit=2, **{"continue": first["metadata"]["continue"]})
            assert second["metadata"]["remainingItemCount"] == 3
            assert rest(client, first) == everything
            assert rest(client, odd, labelSelector="odd=1") == everything[1::2]


def test_a_compacted_token_expires_and_offers_one_that_goes_on_from_the_present(apps):
    for name in "abc":
        apps.create(name)
    first = apps.list(limit=1)
    apps.delete("b")
    now = int(version(apps.create("d")))

    async def compact_etcd():
        etcd = Etcd(etcd_of(apps.client.site))
        await compact(Database(etcd), now)
        await etcd.close()

    with embedded_server(apps.client.site) as late:
        late.call(compact_etcd())
        forgetful = Apps(late, apps.namespace)
        next_page = forgetful.send("GET", params={"limit": 1, "continue": first["metadata"]["continue"]})
        offered = refusal(next_page, 410, "Expired")["metadata"]["continue"]
        assert names(forgetful.list(**{"continue": offered})) == ["c", "d"]
        exact = {"resourceVersion": version(first), "resourceVersionMatch": "Exact"}
        refusal(forgetful.send("GET", params=exact), 410, "Expired")


def test_selectors_narrow_a_list(apps):
    apps.create("a", labels={"team": "shop"})
    apps.create("b", labels={"team": "bank"})
    apps.create("c")
    assert names(apps.list(labelSelector="team!=shop")) == ["b", "c"]
    assert names(apps.list(labelSelector="team in (shop,bank)", fieldSelector="metadata.name!=a")) == ["b"]
    everywhere = {"fieldSelector": f"metadata.namespace={apps.namespace}"}
    assert names(apps.client.get(f"{GROUP_PATH}/applications", params=everywhere)) == ["a", "b", "c"]
    for params in ({"fieldSelector": "spec.x=1"}, {"labelSelector": "a b"}, {"continue": "junk"}):
        refusal(apps.send("DELETE", params=params), 400, "BadRequest")
    assert names(answer(apps.send("DELETE", params={"labelSelector": "team"}))) == ["a", "b"]
    assert names(apps.list()) == ["c"]


def test_objects_can_be_read_as_metadata_only(apps):
    created = apps.create()
    partial = {
        "kind": "PartialObjectMetadata",
        "apiVersion": "meta.k8s.io/v1",
        "metadata": created["metadata"],
    }
    one, many = ({"Accept": PROTOBUF_FIRST.format(partial["kind"] + suffix)} for suffix in ("", "List"))
    assert (
        answer(apps.send("GET", "web", headers=one))
        == answer(apps.send("PATCH", "web", {}, headers=one))
        == partial
    )
    listing = answer(apps.send("GET", headers=many))
    assert (listing["kind"], listing["items"]) == ("PartialObjectMetadataList", [partial])
    refusal(apps.send("GET", headers=one), 406, "NotAcceptable")
    refusal(apps.send("GET", headers={"Accept": "application/cbor"}), 406, "NotAcceptable")
    assert yaml.safe_load(apps.send("GET", "web", headers={"Accept": "application/yaml"}).text) == created


@pytest.mark.parametrize(
    ("include", "kind"), [("", "PartialObjectMetadata"), ("Object", "Application"), ("None", None)]
)
def test_objects_can_be_read_as_a_table(apps, include, kind):
    apps.create("a")
    apps.create("b")
    apps.merge(
        "a/status", {"status": {"conditions": [{"type": "Ready", "status": "False", "reason": "Held"}]}}
    )
    table = answer(apps.send("GET", params={"limit": 1, "includeObject": include}, headers=TABLE))
    [row] = table["rows"]
    cells = dict(zip((column["name"] for column in table["columnDefinitions"]), row["cells"], strict=True))
    assert (cells["Name"], cells["Ready"], cells["Reason"], cells["Age"][-1]) == ("a", "False", "Held", "s")
    assert (row["object"] or {}).get("kind") == kind and table["metadata"]["continue"]


def test_pretty_indents_an_answer(apps):
    created = apps.create()
    pretty = apps.send("GET", "web", params={"pretty": "true"})
    assert answer(pretty) == created and '\n  "kind": "Application"' in pretty.text
    assert apps.send("GET", "web", params={"pretty": "false"}).text.count("\n") <= 1


def test_large_answers_are_compressed_for_clients_that_ask(apps):
    created = [apps.create(name, annotations={"large": name * 200_000}) for name in "abc"]
    packed = apps.send("GET", headers={"Accept-Encoding": "gzip"})
    assert packed.headers["Content-Encoding"] == "gzip" and len(packed.body) < 20_000
    assert json.loads(gzip.decompress(packed.body))["items"] == created
    assert answer(apps.client.forestay.request("GET", apps.path))["items"] == created
    small = apps.send("GET", params={"labelSelector": "none"}, headers={"Accept-Encoding": "gzip"})
    assert "Content-Encoding" not in small.headers
