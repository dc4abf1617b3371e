import pytest

from forestay.api.limits import Limits
from forestay.delivery.render.secret_leaves import with_leaves


@pytest.mark.parametrize(
    "text",
    [
        r'[{"password": "hunter2", "note": "\ud83d\ude00"}]',
        "%YAML 1.1\n---\npassword: hunter2\n",
        "password: hunter2\n---\nnote: a: b\n",
        '{"kind": "hunter2"}',
        "--- !vault\npassword: hunter2\n",
        'inner: \'{"password": "hunter2"}\'',
    ],
)
def test_whatever_helm_can_parse_gives_up_its_strings(text):
    assert "hunter2" in with_leaves([text], Limits())


def test_the_type_of_a_kubeconfig_is_no_secret():
    text = "apiVersion: v1\nkind: Config\ntoken: hunter2\n"
    assert with_leaves([text], Limits()) == {text, "hunter2"}
