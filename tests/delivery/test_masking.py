import base64
import json
from urllib.parse import quote

from hypothesis import given, settings
from hypothesis import strategies as st

from forestay.admission.policy.verdict import quoted
from forestay.delivery.masking import Masker, mask

SECRET = 'p@ss "wörd"<1>'


def in_base64(text):
    return base64.b64encode(text.encode()).decode()


def test_each_form_of_a_secret_is_hidden():
    forms = [
        SECRET,
        json.dumps(SECRET)[1:-1],
        quote(SECRET, safe=""),
        in_base64(SECRET),
        in_base64(in_base64(SECRET)),
    ]
    assert [mask(f"a {form}.", [SECRET]) for form in forms] == ["a ***."] * len(forms)


@settings(derandomize=True, database=None)
@given(st.text(max_size=9), st.text(max_size=9))
def test_base64_that_holds_a_secret_anywhere_is_hidden_whole(before, after):
    assert mask(f"auth: {in_base64(before + SECRET + after)} end", [SECRET]) == "auth: *** end"


@settings(derandomize=True, database=None)
@given(st.lists(st.text("ab1 ", max_size=9), max_size=4), st.text("ab1 ", max_size=30))
def test_a_crowd_of_other_secrets_changes_nothing(secrets, text):
    text += " " + in_base64(text)
    others = [f"unrelated-{number}" for number in range(80)]
    assert mask(text, secrets + others) == mask(text, secrets)


def test_the_lines_of_a_secret_are_hidden_when_indented():
    assert (
        mask("key: |\n  first line\n  second line\n", ["first line\nsecond line\n"])
        == "key: |\n  ***\n  ***\n"
    )


def test_overlapping_secrets_leave_nothing_of_either():
    assert mask("<abcdefghij>", ["abcdefg", "defghij"]) == "<***>"


def test_a_long_secret_is_hidden_after_a_refusal_has_cut_it():
    token = "".join(f"{number:x}" for number in range(300))
    assert mask(f"uses the Secret {quoted(f'db-{token}')}", [token]) == 'uses the Secret "db-***..."'


def test_a_short_secret_is_hidden_only_as_a_word():
    assert mask("db://app:ab@host about MQ==", ["ab", "1", "", " "]) == "db://app:***@host about ***"


def test_values_are_masked_throughout():
    value = {"hunter2": [{"url": "db://hunter2@host"}, 123456, 7, True, None]}
    assert Masker(["hunter2", "123456"]).value(value) == {
        "***": [{"url": "db://***@host"}, "***", 7, True, None]
    }
