"""Field reports and diffs, and that no secret is in them."""

from hypothesis import given
from hypothesis import strategies as st

from forestay.delivery.masking import Masker
from forestay.delivery.model.changes import leaving_to_others
from forestay.delivery.model.differences import Pair, changed_fields, declared_part, unified_diffs
from forestay.kube.objects import ObjectRef

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def thing(kind="Thing", **rest):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": "a"}} | rest


def report(live, desired, secrets=()):
    return {each.path: (each.desired, each.live) for each in changed_fields(live, desired, Masker(secrets))}


def test_items_are_matched_by_name_and_dotted_keys_are_bracketed():
    desired = thing(items=[{"name": "a", "size": 1}, {"name": "b"}], args=["x"], data={"a.b": "1"})
    live = thing(items=[{"name": "b"}, {"name": "a", "size": 2}], args=["y"], status={"any": 1})
    assert report(live, desired) == {
        "args": ('["x"]', '["y"]'),
        "data[a.b]": ("1", "absent"),
        "items[a].size": ("1", "2"),
    }


def test_a_string_from_a_secret_is_masked_before_it_is_cut_short():
    found = report(thing(url="x" * 115 + "correct-horse"), thing(url=""), ["correct-horse"])
    assert found == {"url": ("", "x" * 115 + "***")}


VALUES = st.sampled_from(["hidden-1", "hidden-2"])
DATA = st.dictionaries(st.sampled_from("ab"), VALUES)
LISTED = st.lists(
    st.fixed_dictionaries({"name": st.sampled_from("AB")}, optional={"value": VALUES}), max_size=3
)
CONTAINERS = st.lists(
    st.fixed_dictionaries({"name": st.sampled_from(["env", "b"])}, optional={"env": LISTED})
)
SECRETIVE = st.fixed_dictionaries(
    {
        "apiVersion": st.just("v1"),
        "kind": st.just("Secret"),
        "metadata": st.fixed_dictionaries(
            {}, optional={"annotations": st.fixed_dictionaries({LAST_APPLIED: VALUES})}
        ),
    },
    optional={
        "data": DATA,
        "stringData": DATA | VALUES,
        "spec": st.fixed_dictionaries(
            {}, optional={"containers": CONTAINERS, "env": DATA, "extraEnvVars": LISTED}
        ),
    },
)


@given(SECRETIVE, SECRETIVE)
def test_no_secret_data_or_environment_value_shows(live, desired):
    ref = ObjectRef("", "Secret", "shop", "a")
    pairs = [Pair(ref, live, desired), Pair(ref, None, desired), Pair(ref, live, None)]
    assert "hidden" not in f"{report(live, desired)} {unified_diffs([pairs], [])}"


def test_what_only_sounds_like_an_environment_shows():
    live, desired = (thing(labels={"env": text}, items=[{"name": "env", "image": text}]) for text in "xy")
    assert report(live, desired) == {"labels.env": ("y", "x"), "items[env].image": ("y", "x")}


def test_the_declared_part_leaves_out_defaults_and_additions():
    declared = {"items": [{"name": "a", "size": 1}], "ports": [{"port": 1}], "lost": 1}
    live = {
        "items": [{"name": "b"}, {"name": "a", "size": 2, "more": 1}],
        "ports": [{"port": 1, "tcp": 1}],
        "new": 1,
    }
    assert declared_part(live, declared) == {"items": [{"name": "a", "size": 2}], "ports": [{"port": 1}]}


def test_an_ignored_field_follows_its_item_wherever_that_has_moved():
    declared = {
        "items": [{"name": "a", "size": 1}, {"name": "new", "size": 1}],
        "args": ["x", "y"],
        "gone": 1,
    }
    live = {"items": [{"name": "injected", "size": 9}, {"name": "a", "size": 2}], "args": ["p", "q"]}
    pointers = ["/items/0/size", "/items/1/size", "/args/1", "/gone", "/items/-", "/args/0/0", "/no/such"]
    assert leaving_to_others(declared, live, pointers) == {
        "items": [{"name": "a", "size": 2}, {"name": "new", "size": 1}],
        "args": ["x", "q"],
    }
