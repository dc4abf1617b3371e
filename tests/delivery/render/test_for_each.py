"""One entry of an app set that stands for many Applications."""

import json

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from forestay.api.limits import Limits
from forestay.delivery.failures import Failure
from forestay.delivery.model.cluster_facts import ClusterFacts
from forestay.delivery.render.app_set import read_app_set
from forestay.delivery.sources.paths import SUBMODULE_PLACEHOLDER, SubmodulesNeeded

URL = "https://git.example.com/shop.git"
CLUSTERS = (
    ClusterFacts("east", {"env": "prod", "topology.kubernetes.io/region": "us-1"}, {"size": "3"}),
    ClusterFacts("lab", {"env": "dev"}, {}),
)
APPS = {"apps/web/a.yaml": "", "apps/db/a.yaml": "", "apps/README.md": "", "apps/.git-keep/a": ""}


def entry(for_each, name="${folder}", more="", source=""):
    head = f"applications:\n- name: {name}\n  forEach: {for_each}\n"
    return f"{head}  source:\n    repoURL: {URL}\n{source}{more}"


def read(root, text, files=APPS, may_be_empty=False, limits=None):
    for path, content in (files | {"applications.yaml": text}).items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content if isinstance(content, bytes) else content.encode())
    file = read_app_set(root, "applications.yaml", CLUSTERS, may_be_empty, limits or Limits())
    bodies = [orjson.loads(body) for _, body in file.applications]
    return {body["metadata"]["name"]: body["spec"] for body in bodies}


def refusal(*args, **options):
    with pytest.raises(Failure) as raised:
        read(*args, **options)
    return raised.value


def test_listings_multiply(tmp_path):
    text = entry(
        "{folders: apps/*, list: [{env: a}, {env: b}], clusters: env=prod}",
        "${folder}-${env}-${cluster}",
        "  destination:\n    cluster: ${cluster}\n    namespace: ${labels.topology.kubernetes.io/region}\n",
        "    path: ${path}/${env}\n    revision: ${path.0}-${size}\n",
    )
    specs = read(tmp_path, text)
    assert list(specs) == ["db-a-east", "web-a-east", "db-b-east", "web-b-east"]
    assert specs["web-b-east"]["source"] == {"repoURL": URL, "path": "apps/web/b", "revision": "apps-3"}
    assert specs["web-b-east"]["destination"] == {"cluster": "east", "namespace": "us-1"}


@pytest.mark.parametrize(
    ("selector", "names"),
    [
        ("{}", ["east", "lab"]),
        ("{matchLabels: {env: dev}}", ["lab"]),
        ("{matchExpressions: [{key: env, operator: NotIn, values: [dev]}]}", ["east"]),
        ("env=none", []),
    ],
)
def test_clusters_are_selected_by_label(tmp_path, selector, names):
    assert list(read(tmp_path, entry(f"{{clusters: {selector}}}", "${cluster}"))) == names


@pytest.mark.parametrize(
    ("patterns", "paths"),
    [
        ('"*"', ["apps", "other"]),
        ('["apps/*", "!apps/d?"]', ["apps/web"]),
        ('["./apps/w*/", "apps/web"]', ["apps/web"]),
        ("apps/**", ["apps", "apps/db", "apps/web", "apps/web/prod"]),
        ('"**/prod"', ["apps/web/prod", "other/prod"]),
    ],
)
def test_patterns(tmp_path, patterns, paths):
    text = entry(f"{{folders: {patterns}}}", r"${path//\//-}", source="    path: ${path}\n")
    specs = read(tmp_path, text, APPS | {"apps/web/prod/a": "", "other/prod/a": ""})
    assert [spec["source"]["path"] for spec in specs.values()] == paths


def test_a_pattern_can_use_the_listings_before_it(tmp_path):
    text = entry(
        '{clusters: {}, folders: "at/${cluster}/*", files: "${path}/*.yml"}', "${cluster}-${folder}-${file}"
    )
    assert list(read(tmp_path, text, {"at/east/web/x.yml": "{}", "at/west/db/y.yml": "{}"})) == ["east-web-x"]


def test_a_field_keeps_its_type_and_quotes_decide_only_in_a_chart_s_values(tmp_path):
    values = "version: 1.10\ncode: '004'\nreplicas: 3\nauto: yes\ndb: {host: x, ports: [1, 2]}\nnone:\n"
    source = """\
    revision: ${version}
    chart:
      path: .
      inlineValues:
        ${db.host}-key: ${db.ports.1}
        bare: ${replicas}
        quoted: "${replicas}"
        code: ${code}
        whole: ${db}
        absent: ${size:-5}
        empty: ${none:-on}
        escaped: $${HOME} $HOME
        plain: 7
"""
    text = entry("{files: envs/*}", "${file}", '  syncPolicy: {automated: "${auto}"}\n', source)
    spec = read(tmp_path, text, {"envs/123.yaml": values})["123"]
    assert (spec["source"]["revision"], spec["syncPolicy"]["automated"]) == ("1.10", True)
    assert spec["source"]["chart"]["inlineValues"] == {
        "x-key": 2,
        "bare": 3,
        "quoted": "3",
        "code": "004",
        "whole": {"host": "x", "ports": [1, 2]},
        "absent": 5,
        "empty": True,
        "escaped": "${HOME} $HOME",
        "plain": 7,
    }


@given(st.text(st.characters(exclude_categories=["Cs"], max_codepoint=0xFFFD), min_size=1))
def test_a_value_stays_one_text_whatever_it_holds(tmp_path_factory, value):
    source = "    chart:\n      path: .\n      inlineValues:\n        a: ${v}\n        b: '<${v}>'\n"
    root = tmp_path_factory.getbasetemp() / "for-each"
    spec = read(root, entry("{files: v.json}", "web", source=source), {"v.json": json.dumps({"v": value})})
    assert spec["web"]["source"]["chart"]["inlineValues"] == {"a": value, "b": f"<{value}>"}


@pytest.mark.parametrize(
    "saved",
    [
        b"name: web\nnote: caf\xc3\xa9",
        b"\xef\xbb\xbf---\r\nname: web  \r\nnote: caf\xc3\xa9\r\n\r\n",
        "name: web\r\nnote: café\r\n".encode("utf-16"),
        b'[\n\t{"name": "web", "note": "caf\\u00e9"}\n]',
    ],
)
def test_a_file_gives_the_same_however_it_is_saved(tmp_path, saved):
    text = entry("{files: envs/*}", "${name}", source="    path: ${note}\n")
    assert read(tmp_path, text, {"envs/a": saved})["web"]["source"]["path"] == "café"


def test_overrides_change_single_results(tmp_path):
    more = """\
  syncPolicy: {automated: true, prune: true}
  overrides:
  - {name: db, source: {revision: null, path: "x/${folder}"}, syncPolicy: {automated: false}}
  - {name: web, source: {revision: stable}}
  - {name: old, skip: true}
"""
    text = entry("{folders: apps/*}", more=more, source="    revision: ${unset}\n")
    specs = read(tmp_path, text, APPS | {"apps/old/a": ""})
    assert list(specs) == ["db", "web"]
    assert specs["db"]["source"] == {"repoURL": URL, "path": "x/db"}
    assert [(each["syncPolicy"]["automated"], each["syncPolicy"]["prune"]) for each in specs.values()] == [
        (False, True),
        (True, True),
    ]


def test_an_entry_without_for_each_is_taken_as_written(tmp_path):
    text = (
        entry("{folders: apps/*}") + f"- name: x\n  source:\n    repoURL: {URL}\n    path: $${{a}}/${{b}}\n"
    )
    assert read(tmp_path, text)["x"]["source"]["path"] == "$${a}/${b}"


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (
            entry("{folders: apps/*}", "same"),
            "apps/web: name: Duplicate value: applications[0] for apps/db has",
        ),
        (entry("{folders: apps/*}") + f"- {{name: db, source: {{repoURL: '{URL}'}}}}", "[1].name: Duplicate"),
        (
            entry("{folders: apps/*}", "${foldr}"),
            "for apps/db: name: forEach gives no ${foldr}; did you mean",
        ),
        (entry("{clusters: {}}", "${labels.env-x}"), "gives no ${labels.env-x}"),
        (entry("{folders: apps/*}", "${folder"), "name: a `${` starts no expression"),
        (entry("{folders: apps/*, list: [{folder: x}]}"), "both list and folders give ${folder}"),
        (entry("{list: [{folder: [a]}]}"), "${folder} is a list or a mapping"),
        (entry("{list: [{folder: Web}]}"), "for list[0]: name: Invalid value"),
        (entry("{folders: aps/*}"), "applications[0].forEach.folders matches nothing"),
        (entry("{files: apps/*/a.yaml}"), "apps/db/a.yaml must hold a mapping"),
        (entry("{files: ../*}"), "leads out of the repository"),
        (entry("{folders: /etc/*}"), "leads out of the repository"),
        (entry("{folder: apps/*}"), "forEach.folder: unknown key; use clusters"),
        (entry("{}"), "forEach: Required value"),
        (entry("{folders: apps/*, clusters: }"), "{} selects every cluster"),
        (entry("{clusters: {env: prod}}"), "forEach.clusters: must be a selector"),
        (entry("{list: [a, b]}"), "must be a list of mappings"),
        (entry("{folders: []}"), "must be a pattern"),
        (entry("{folders: apps/*}", more="  overrides: [{name: wbe}]"), "no result is named wbe"),
        (entry("{folders: apps/*}", more="  overrides: [{name: db}, {name: db}]"), "[1].name: Duplicate"),
        (
            entry("{folders: apps/*}", more="  overrides: [{name: db, prune: 1}]"),
            "apps/db: prune: unknown key",
        ),
        (
            entry("{folders: apps/*}", more="  overrides: [{name: db, skip: true, allow: {}}]"),
            "takes no other",
        ),
        (entry("{folders: apps/*}").replace("forEach", "foreach"), "did you mean forEach?"),
        (entry("{folders: apps/*}").replace("forEach", "overrides"), "forEach: Required value"),
    ],
)
def test_a_set_that_cannot_be_listed_whole_is_refused(tmp_path, text, problem):
    assert problem in refusal(tmp_path, text).message


def test_allow_empty_lets_a_pattern_match_nothing(tmp_path):
    assert read(tmp_path, entry("{folders: gone/*}"), may_be_empty=True) == {}


def test_links_and_submodules_are_followed_or_refused_but_never_passed_over(tmp_path):
    text, link = entry("{folders: apps/*}"), tmp_path / "apps/linked"
    read(tmp_path, text)
    link.symlink_to("web")
    assert list(read(tmp_path, text)) == ["db", "linked", "web"]
    (tmp_path / "apps/web/loop").symlink_to("..")
    assert "loop" in read(tmp_path, entry("{folders: apps/**}"))
    link.unlink()
    link.symlink_to("renamed")
    assert "apps/linked is a link to apps/renamed" in refusal(tmp_path, text).message
    link.unlink()
    link.symlink_to(SUBMODULE_PLACEHOLDER)
    with pytest.raises(SubmodulesNeeded):
        read(tmp_path, text)


def test_too_many_results_are_refused_before_any_is_made(tmp_path):
    items = json.dumps([{"a": each} for each in range(5000)])
    text = entry(f"{{list: {items}, files: many.json}}", "${missing}")
    assert refusal(tmp_path, text, {"many.json": items}).reason == "LimitExceeded"


def test_a_cluster_whose_grant_is_withdrawn_refuses_the_set_while_it_matches(tmp_path):
    def listed(selector):
        (tmp_path / "set.yaml").write_text(entry(f"{{clusters: {selector}}}", "${cluster}"))
        clusters = [CLUSTERS[0], ClusterFacts("lab", {"env": "dev"}, {}, is_granted=False)]
        return read_app_set(tmp_path, "set.yaml", clusters, False, Limits()).clusters

    assert listed("env=prod") == ["east"]
    with pytest.raises(Failure, match="lab is no longer granted"):
        listed("env")


def test_a_folder_that_is_left_out_takes_its_files_along(tmp_path):
    text = entry("{files: ['envs/**/*.yaml', '!envs/old']}", "${file}")
    files = {"envs/old/a.yaml": "{}", "envs/older/b.yaml": "{}"}
    assert [*read(tmp_path, text, files)] == ["b"]


def test_an_override_that_removes_a_misspelt_field_is_refused(tmp_path):
    text = entry("{folders: apps/*}", more="  overrides: [{name: web, syncPolicy: {automatd: null}}]\n")
    assert "syncPolicy.automatd, which is an unknown key" in refusal(tmp_path, text).message
