"""Watches, through the real kube-apiserver unless a test needs a replica of its own."""

import json
from contextlib import ExitStack
from http.client import IncompleteRead
from itertools import islice

import pytest

from forestay.apiserver.http import watches
from tests.apiserver.samples import GROUP_PATH, TABLE, Apps, invalid_fields, version
from tests.support.waiting import eventually

INITIAL = {"sendInitialEvents": "true", "resourceVersionMatch": "NotOlderThan", "allowWatchBookmarks": "true"}
ADMIN = [("X-Remote-User", "admin"), ("X-Remote-Group", "system:masters")]
METADATA = {"Accept": "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"}


def summary(event):
    return event["type"], event["object"]["metadata"].get("name"), version(event["object"])


def test_every_later_change_once_and_in_order(apps):
    before = apps.create("before")
    missed = apps.create()
    with apps.watch(resourceVersion=version(before)) as events, apps.watch() as from_the_start:
        changed = apps.label("web", a="b")
        apps.delete()
        assert next(events) == {"type": "ADDED", "object": missed}
        assert next(events) == {"type": "MODIFIED", "object": changed}
        deleted = next(events)
        assert deleted["type"] == "DELETED" and int(version(deleted["object"])) > int(version(changed))
        assert [next(from_the_start)["object"] for _ in range(4)] == [
            before,
            missed,
            changed,
            deleted["object"],
        ]


@pytest.mark.parametrize("existing", [[], ["a", "b"]])
def test_initial_events_end_with_a_bookmark(apps, existing):
    """Seen in Kubernetes: without it, the quota controller never started."""
    for name in existing:
        apps.create(name)
    with apps.watch(METADATA, **INITIAL) as events:
        assert [summary(next(events))[:2] for _ in existing] == [("ADDED", name) for name in existing]
        bookmark = next(events)
        assert (bookmark["type"], bookmark["object"]["kind"]) == ("BOOKMARK", "PartialObjectMetadata")
        assert bookmark["object"]["metadata"]["annotations"] == {"k8s.io/initial-events-end": "true"}
        later = apps.create("later")
        assert summary(next(events)) == ("ADDED", "later", version(later))
        assert int(version(bookmark["object"])) < int(version(later))


def test_initial_events_can_be_declined(apps):
    apps.create("before")
    with apps.watch(**INITIAL | {"sendInitialEvents": "false"}) as events:
        later = apps.create("later")
        assert next(events)["object"] == later
    alone = apps.send("GET", params={"watch": "true", "sendInitialEvents": "true"})
    assert invalid_fields(alone) == ["resourceVersionMatch"]


def test_a_watch_ends_on_expiry_and_on_shutdown(apps):
    old = apps.create()
    apps.label("web", a="b")
    with apps.client.replica() as replica:
        eventually(lambda: replica.request("GET", "/apis").status == 200)
        late = Apps(replica, apps.namespace)
        with late.watch(resourceVersion=version(old)) as events:
            [error] = events
        assert (events.status, error["type"]) == (200, "ERROR")
        assert (error["object"]["code"], error["object"]["reason"]) == (410, "Expired")

        path = f"{apps.path}?watch=true&resourceVersion={version(late.list())}"
        with replica.endpoint.open("GET", path, None, ADMIN, 30) as response:
            replica.stop()
            assert response.read() == b""  # raises if the stream has no proper end


def test_entering_and_leaving_a_selector(apps):
    created = apps.create()
    with apps.watch(resourceVersion=version(created), labelSelector="team=shop") as events:
        entered = apps.label("web", team="shop")
        left = apps.label("web", team="bank")
        assert next(events) == {"type": "ADDED", "object": entered}
        entered["metadata"]["resourceVersion"] = version(left)
        assert next(events) == {"type": "DELETED", "object": entered}


def test_a_quiet_watch_ends_on_time_with_a_bookmark(apps):
    start = version(apps.list())
    unseen = apps.create()
    quiet = {"resourceVersion": start, "labelSelector": "none", "timeoutSeconds": 1}
    with apps.watch(**quiet, allowWatchBookmarks="true") as with_bookmarks, apps.watch(**quiet) as without:
        [bookmark] = with_bookmarks
        assert list(without) == []
    assert bookmark["type"] == "BOOKMARK" and int(version(bookmark["object"])) >= int(version(unseen))


def test_bookmarks_keep_coming_and_move_past_what_is_not_selected(direct, embedded, monkeypatch):
    monkeypatch.setattr(watches, "_BOOKMARK_SECONDS", 0.05)
    with Apps(embedded, direct.namespace).watch(labelSelector="none", allowWatchBookmarks="true") as events:
        for name in "ab":
            unseen = int(version(direct.create(name)))
            reached = next(event for event in islice(events, 200) if int(version(event["object"])) >= unseen)
            assert reached["type"] == "BOOKMARK"


def test_only_the_first_table_has_columns(apps):
    apps.create("a")
    with apps.watch(TABLE) as events:
        apps.create("b")
        tables = [next(events)["object"] for _ in "ab"]
    assert [table["rows"][0]["cells"][0] for table in tables] == ["a", "b"]
    assert [bool(table["columnDefinitions"]) for table in tables] == [True, False]


def test_the_old_form_of_a_watch_on_one_object(apps):
    apps.create("other")
    wanted = apps.create()
    with apps.client.watch(f"{GROUP_PATH}/watch/namespaces/{apps.namespace}/applications/web") as events:
        assert next(events)["object"] == wanted


@pytest.mark.usefixtures(
    "embedded"
)  # a server raises the limit on open files, and this process needs that too
def test_requests_pass_beside_many_open_watches(apps):
    """Seen in Kubernetes: a limit of 250 streams made the next request time out."""
    start = version(apps.list())
    clients = [apps] * 300 + [Apps(apps.client.forestay, apps.namespace)] * 700
    with ExitStack() as stack:
        held = [stack.enter_context(client.watch(resourceVersion=start)) for client in clients]
        created = apps.create()
        assert apps.get() == created
        assert all(next(events)["object"] == created for events in held)


def test_a_stalled_reader_is_cut_off_and_misses_nothing_before_that(direct, embedded, caplog):
    created = direct.create()
    path = f"{direct.path}?watch=true&resourceVersion={version(created)}"
    written, received = [], b""
    with embedded.endpoint.open("GET", path, None, ADMIN, 30) as response:
        for index in range(48):  # more than the sockets' buffers hold
            written.append(
                version(direct.merge("web", {"metadata": {"annotations": {"a": f"{index:250000}"}}}))
            )
        eventually(lambda: "stalled-reader-seconds" in caplog.text)
        with pytest.raises((IncompleteRead, OSError)):
            while chunk := response.read1():
                received += chunk
    seen = [version(json.loads(line)["object"]) for line in received.split(b"\n")[:-1]]
    assert 0 < len(seen) < len(written) and seen == written[: len(seen)]
