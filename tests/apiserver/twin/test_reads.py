"""Hand-picked gets, lists and watches, each compared with the twin."""

import pytest

from tests.apiserver.twin import differences
from tests.support.versions import skip_before

TABLE = "application/json;as=Table;v=v1;g=meta.k8s.io"
METADATA = "application/json;as=PartialObjectMetadata;v=v1;g=meta.k8s.io"
METADATA_LIST = "application/json;as=PartialObjectMetadataList;v=v1;g=meta.k8s.io"


def query_id(params):
    return "&".join(f"{name}={value}" for name, value in params.items())


def names(answer):
    return [item["metadata"]["name"].rpartition("-")[2] for item in answer["items"]]


def test_selectors_choose_as_on_a_crd(pair):
    pair.create("a", labels={"tier": "web", "size": "3"})
    pair.create("b", labels={"tier": "db"})
    pair.create("c")
    selected = {
        "tier=web": "a",
        "tier==web": "a",
        "tier!=web": "bc",
        "tier in (web, db)": "ab",
        "tier notin (web)": "bc",
        "tier": "ab",
        "!tier": "c",
        "size>2": "a",
        "tier=": "",
    }
    for selector, expected in selected.items():
        assert names(pair.list(labelSelector=f"{pair.selector},{selector}")) == list(expected)
    for selector in ("tier in web", "=", "tier=a b", "size>x", "tier,"):
        pair.list(labelSelector=f"{pair.selector},{selector}", expect=400)
    assert names(pair.list(fieldSelector=f"metadata.name!={pair.name('a')}")) == ["b", "c"]
    assert names(pair.list(fieldSelector=f"metadata.name={pair.name('a')}")) == ["a"]
    differs = None if pair.kind.namespaced else differences.NAMESPACE_SELECTOR_WITHOUT_NAMESPACES
    pair.list(fieldSelector=f"metadata.namespace={pair.namespace}", differs=differs)
    for selector in ("spec.action=warn", "metadata.name"):
        pair.list(fieldSelector=selector, expect=400)


def test_pages_without_a_selector_count_what_remains(applications, namespace):
    pair = applications
    pair.collection = pair.collection.replace("/twin/", f"/{namespace}/")
    for name in "abc":
        pair.create(name)
    first = pair.list(labelSelector="", limit=1)["metadata"]
    assert first["remainingItemCount"] == 2
    token = {"continue": first["continue"]}
    pair.send("DELETE", pair.path("c"))
    assert names(pair.list(labelSelector="", limit=2, **token)) == ["b", "c"]
    pair.list(resourceVersion=first["resourceVersion"], expect=400, **token)
    pair.list(resourceVersion="0", resourceVersionMatch="NotOlderThan", expect=422, **token)


def test_a_list_at_a_past_version(pair):
    pair.create("a")
    then = pair.list()["metadata"]["resourceVersion"]
    pair.create("b")
    assert names(pair.list(resourceVersion=then, resourceVersionMatch="Exact")) == ["a"]
    assert names(pair.list(resourceVersion=then, limit=500)) == ["a"]


@pytest.mark.parametrize(
    "params",
    [
        {"limit": "many"},
        {"limit": "-1"},
        {"continue": "nonsense"},
        {"resourceVersion": "soon"},
        {"resourceVersionMatch": "Exact"},
        {"resourceVersion": "0", "resourceVersionMatch": "Exact"},
        {"resourceVersion": "1", "resourceVersionMatch": "Other"},
        {"sendInitialEvents": "true"},
        {"timeoutSeconds": "soon"},
        {"watch": "false"},
    ],
    ids=query_id,
)
def test_odd_list_options_are_answered_as_by_a_crd(applications, params):
    if params == {"resourceVersion": "soon"}:
        skip_before("1.34", "a CRD that answers this with 400, where 1.30 gives 500")
    applications.create()
    applications.list(**params)


@pytest.mark.parametrize(
    "accept",
    [
        TABLE,
        METADATA,
        METADATA_LIST,
        f"application/vnd.kubernetes.protobuf,{TABLE},application/json",
        "application/json;as=Other;v=v1;g=meta.k8s.io",
        "text/html",
        "*/*",
    ],
)
@pytest.mark.parametrize("verb", ["create", "get", "list", "delete"])
def test_the_form_of_an_answer_is_chosen_as_by_a_crd(applications, accept, verb):
    pair = applications
    pair.create()
    request = {
        "create": ("POST", pair.collection, pair.object("b")),
        "get": ("GET", pair.path()),
        "list": ("GET", f"{pair.collection}?labelSelector={pair.selector}"),
        "delete": ("DELETE", pair.path()),
    }[verb]
    differs = {"list": None, "delete": differences.LIST_FORM_OF_A_DELETE}.get(
        verb, differences.LIST_FORM_OF_ONE_OBJECT
    )
    pair.send(*request, accept=accept, differs=differs if accept == METADATA_LIST else None)


@pytest.mark.parametrize("include", ["None", "Metadata", "Object", "Other"])
def test_tables_match_those_of_a_crd(pair, include):
    pair.list(accept=TABLE, includeObject=include)
    pair.create()
    ready = {"conditions": [{"type": "Ready", "status": "True", "reason": "Done"}]}
    pair.send("PATCH", pair.path(subresource="status"), {"status": ready}, expect=200)
    pair.list(accept=TABLE, includeObject=include)


@pytest.mark.parametrize(
    ("method", "suffix"), [("GET", "/status"), ("POST", ""), ("DELETE", "/status"), ("POST", "/status")]
)
def test_verbs_on_an_object_are_answered_as_by_a_crd(pair, method, suffix):
    pair.create()
    pair.send(method, pair.path() + suffix, pair.object() if method == "POST" else None)


@pytest.mark.parametrize("accept", [None, METADATA, TABLE], ids=["object", "metadata", "table"])
def test_an_object_enters_and_leaves_a_selector(pair, accept):
    start = pair.list()["metadata"]["resourceVersion"]
    pair.create()
    for labels in ({"tier": "web"}, {"team": "a"}, {"tier": None}, {"team": "b"}):
        pair.send("PATCH", pair.path(), {"metadata": {"labels": labels}}, expect=200)
    selector = f"{pair.selector},tier=web"
    events = pair.events(
        lambda event: event["type"] == "DELETED", accept, resourceVersion=start, labelSelector=selector
    )
    assert [event["type"] for event in events] == ["ADDED", "MODIFIED", "DELETED"]


def test_a_watch_from_a_malformed_version(applications):
    applications.list(watch="true", resourceVersion="soon", differs=differences.MALFORMED_REQUEST)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"resourceVersion": "0"},
        {"resourceVersionMatch": "NotOlderThan"},
        {"fieldSelector": "spec.a=b"},
    ],
    ids=query_id,
)
def test_a_watch_starts_as_on_a_crd(applications, twins, params):
    applications.create()
    # A write to another kind moves etcd's revision past what kube-apiserver has cached for the CRD.
    metadata = {"name": applications.name(), "namespace": applications.namespace}
    twins.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
    assert len(applications.events(lambda event: True, **params)) == 1
