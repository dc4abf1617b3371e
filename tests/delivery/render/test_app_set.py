import orjson
import pytest

from forestay.api.limits import Limits
from forestay.delivery.failures import Failure
from forestay.delivery.render.app_set import read_app_set

WEB = "{name: web, source: {repoURL: 'https://git.example.com/web.git'}}"


def read(folder, text):
    (folder / "applications.yaml").write_text(text)
    return [
        orjson.loads(body)
        for _, body in read_app_set(folder, "applications.yaml", (), False, Limits()).applications
    ]


def test_each_entry_is_an_application_that_says_what_leaving_the_set_would_change(tmp_path):
    text = """
applications:
- name: web
  allow:
  source: {repoURL: https://git.example.com/web.git, chart: {path: ., inlineValues: {any: {key: null}}}}
  syncPolicy: {automated: true, deletionPolicy: delete}
"""
    [body] = read(tmp_path, text)
    assert (body["kind"], body["metadata"]) == ("Application", {"name": "web"})
    assert body["spec"].keys() == {"source", "syncPolicy"}
    assert body["spec"]["source"]["chart"]["inlineValues"] == {"any": {"key": None}}
    assert body["spec"]["syncPolicy"] == {"automated": True, "deletionPolicy": "delete", "suspend": False}
    assert read(tmp_path, "applications: []") == []


@pytest.mark.parametrize(
    ("text", "problems"),
    [
        ("", ["applications: Required value"]),
        ("applications:", ["applications: Required value"]),
        ("[]", ["app set: Invalid value: must be an object"]),
        (f"aplications: [{WEB}]", ["aplications: unknown key; did you mean applications?"]),
        (f"applications: [{WEB}, {WEB}]", ["applications[1].name: Duplicate value"]),
        (f"applications: [{WEB}]\n---\napplications: []", ["a second document"]),
        (
            "applications: [{name: Web, source: {repo_url: a}, syncPolicy: {prun: 1, pruneCRDs: true}}, 3]",
            [
                "applications[0].name: Invalid value",
                "applications[0].source.repo_url: unknown key",
                "applications[0].source.repoURL: Required value",
                "applications[0].syncPolicy.prun: unknown key; did you mean prune?",
                "applications[0].syncPolicy.pruneCRDs: Forbidden",
                "applications[1]: Invalid value",
            ],
        ),
    ],
)
def test_a_bad_file_is_refused_whole_with_every_problem(tmp_path, text, problems):
    with pytest.raises(Failure) as refusal:
        read(tmp_path, text)
    assert refusal.value.message.startswith("applications.yaml")
    assert [each for each in problems if each not in refusal.value.message] == []
