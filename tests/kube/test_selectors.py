import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forestay.kube.selectors import from_label_selector, parse_field_selector, parse_label_selector

LABELS = {"app": "web", "example.com/tier": "2", "empty": "", "in": "in"}
FIELDS = ("metadata.name", "metadata.namespace")


@pytest.mark.parametrize(
    "text",
    [
        *("", " ", "app", "!other", "! other", "app=web", "app == web", "app!=db", "other!=x", "empty="),
        *("app in (db, web)", "app in(web)", "app notin (db)", "other notin (x)", "empty in ()"),
        *("empty in (a,)", "in in (in)", "example.com/tier>1", "example.com/tier<3", "empty=,app, !x"),
    ],
)
def test_selectors_that_match(text):
    assert parse_label_selector(text).matches(LABELS)


@pytest.mark.parametrize(
    "text",
    ["other", "!app", "app=db", "app!=web", "other=", "app notin (web)", "app>1", "other<1", "app,other"],
)
def test_selectors_that_do_not_match(text):
    assert not parse_label_selector(text).matches(LABELS)


@pytest.mark.parametrize(
    "text",
    [
        *(",", "app,", "a,,b", "=x", "a b", "a=b=c", "!a=b", "a in b", "a in (b", "a in (b c)", "ain(b)"),
        *("a>x", "a>", "a>99999999999999999999", "a/b/c", "/a", "UPPER.com/a", "a=-b", "a=b\0", "a" * 64),
    ],
)
def test_malformed_selectors_are_refused(text):
    with pytest.raises(ValueError, match=r"must be|cannot read"):
        parse_label_selector(text)


def test_objects_mean_the_same_as_text():
    selector = {
        "matchLabels": {"app": "web"},
        "matchExpressions": [
            {"key": "a", "operator": "NotIn", "values": ["x", "y"]},
            {"key": "b", "operator": "Exists"},
            {"key": "c", "operator": "DoesNotExist", "values": []},
        ],
    }
    assert from_label_selector(selector) == parse_label_selector("app=web,a notin (x,y),b,!c")
    assert from_label_selector({}).matches(None)


@pytest.mark.parametrize(
    "selector",
    [
        {"matchLabels": {"a": 1}},
        {"matchLabels": ["a"]},
        {"matchExpressions": ["a"]},
        {"matchExpressions": [{"key": "a", "operator": "In"}]},
        {"matchExpressions": [{"key": "a", "operator": "Exists", "values": ["x"]}]},
        {"matchExpressions": [{"key": "a", "operator": "Gt", "values": ["1"]}]},
        {"matchExpressions": [{"operator": "Exists"}]},
    ],
)
def test_malformed_objects_are_refused(selector):
    with pytest.raises(ValueError):
        from_label_selector(selector)


def test_field_selectors():
    selector = parse_field_selector(r"metadata.name==a\,b,,metadata.namespace!=x", FIELDS)
    assert selector.required_value("metadata.name") == "a,b"
    assert selector.required_value("metadata.namespace") is None
    assert selector.matches({"metadata.name": "a,b", "metadata.namespace": "y"})
    assert not selector.matches({"metadata.name": "a,b", "metadata.namespace": "x"})


@pytest.mark.parametrize(
    "text", ["spec.x=1", "metadata.name", "metadata.name=a=b", "metadata.name=a\\", "\\"]
)
def test_other_field_selectors_are_refused(text):
    with pytest.raises(ValueError):
        parse_field_selector(text, FIELDS)


PIECES = st.sampled_from([*"ab1 =!(),<>/\\\0é", "in", "notin", "metadata.name"])


@settings(derandomize=True, max_examples=300)
@given(st.lists(PIECES).map("".join))
def test_any_text_gives_a_selector_or_a_value_error(text):
    for parse in (parse_label_selector, lambda text: parse_field_selector(text, FIELDS)):
        with contextlib.suppress(ValueError):
            assert parse(text).matches({"a": "1", "b": "b"}) in (True, False)
