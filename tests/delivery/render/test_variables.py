"""Variables in plain folders, kustomizations and a chart's values."""

import json
from dataclasses import replace

import pytest

from forestay.delivery.failures import Stalled
from forestay.delivery.masking import Masker
from tests.support.rendering import chart_files, config_map, names

THING = """apiVersion: example.com/v1
kind: Thing
metadata:
  name: ${NAME}  # é 😀 ${NOT_READ}
spec:
  quoted: "${CODE}"
  single: '${N}'
  bare: ${N}
  flag: &flag ${ON:=true}
  again: *flag
  text: v${N}
  block: |-
    ${N}
  tagged: !!str ${N}
  requoted: ${Q}${N}${Q}
  escaped: $${N}
  value: ${TRICK}
  ${NAME}-key: x
"""
TRICK = "x\nextra: 1\n---\nkind: Other"
VARIABLES = {"NAME": "web", "CODE": "004", "N": "3", "Q": '"', "TRICK": TRICK}
SPEC = {
    "quoted": "004",
    "single": "3",
    "bare": 3,
    "flag": True,
    "again": True,
    "text": "v3",
    "block": "3",
    "tagged": "3",
    "requoted": "3",
    "escaped": "${N}",
    "value": TRICK,
    "web-key": "x",
}
LAYOUTS = {
    "plain": ({}, {}),
    "a kustomization": ({"kustomization.yaml": "resources: [thing.yaml]"}, {}),
    "plain with changes": ({}, {"kustomize": {"annotations": {"a": "b"}}}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "utf-16")]
)
async def test_quoting_counts_as_the_file_has_it(rendering, repository, layout, newline, encoding):
    files, source = LAYOUTS[layout]
    repository.commit({"thing.yaml": THING.replace("\n", newline).encode(encoding)} | files)
    [thing] = (await rendering.release(variables=VARIABLES, **source)).objects
    assert (thing.body["metadata"]["name"], thing.body["spec"]) == ("web", SPEC)


async def test_nothing_is_substituted_unless_asked_for(rendering, repository):
    repository.commit({"a.yaml": config_map("a", x="${X:=1}-$$")})
    order = replace(rendering.order(), cluster_variables={"X": "2"})
    [release] = await rendering.renderer.render(order, await rendering.resolve(), ())
    assert release.objects[0].body["data"] == {"x": "${X:=1}-$$"}
    assert (await rendering.release(variables={})).objects[0].body["data"] == {"x": "1-$"}


async def test_patches_keep_their_quoting_and_an_object_can_be_switched_off(rendering, repository):
    off = "kustomize.toolkit.fluxcd.io/substitute: disabled"
    repository.commit(
        {
            "a.yaml": "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: a}\nspec: {}\n---\n"
            f"apiVersion: example.com/v1\nkind: Thing\nmetadata: {{name: b, labels: {{{off}}}}}\n"
            "spec:\n  n1: ${N}\n  unset: ${UNSET}\n",
            "patch.yaml": "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: a}\n"
            "spec:\n  file: ${N}\n",
            "kustomization.yaml": """resources: [a.yaml]
configMapGenerator: [{name: made, literals: ["N=${N}"], options: {disableNameSuffixHash: true}}]
patches:
- path: patch.yaml
- target: {name: a}
  patch: |
    - op: add
      path: /spec/bare
      value: ${N}
    - {op: add, path: /spec/quoted, value: "${N}"}
""",
        }
    )
    objects = (await rendering.release(variables={"N": "3"})).objects
    assert {
        each.body["metadata"]["name"]: each.body.get("spec") or each.body["data"] for each in objects
    } == {
        "a": {"file": 3, "bare": 3, "quoted": "3"},
        "b": {"n1": "${N}", "unset": "${UNSET}"},
        "made": {"N": "3"},
    }


async def test_an_unset_variable_names_each_file(rendering, repository):
    files = {"a.yaml": config_map("a", x="${X}"), "b.yaml": config_map("b", z="${Z}")}
    repository.commit(files | {"kustomization.yaml": "resources: [a.yaml, b.yaml]"})
    message = await rendering.failure("InvalidManifest", variables={})
    assert "a.yaml: data.x: the variable X is not set" in message
    assert "b.yaml: data.z: the variable Z is not set" in message


async def test_later_variables_win_and_those_of_secrets_are_masked(rendering, repository):
    repository.commit({"a.yaml": config_map("a", x="${A} ${B} ${C} ${D}", part="${B:2:7}")})
    rendering.add("ConfigMap", "first", dict.fromkeys("ABCD", "map"))
    rendering.add("Secret", "second", dict.fromkeys("CD", "unused") | {"B": "hunter2-hunter3\n"})
    listed = [{"kind": "ConfigMap", "name": "first"}, {"kind": "Secret", "name": "second"}]
    listed.append({"kind": "Secret", "name": "absent", "optional": True})
    order = rendering.order(variablesFrom=listed, variables={"C": "spec", "D": "spec"})
    assert order.source.references() == {(each["kind"], each["name"]) for each in listed}
    order = replace(order, cluster_variables={"D": "cluster"})
    [release] = await rendering.renderer.render(order, await rendering.resolve(), ())
    assert release.objects[0].body["data"]["x"] == "map hunter2-hunter3 spec cluster"
    assert release.secret_strings == ["hunter2-hunter3", "nter2-h"]
    missing = [{"kind": "Secret", "name": "absent"}]
    assert "Secret shop/absent does not" in await rendering.failure(
        "ReferenceNotFound", variablesFrom=missing
    )


async def test_a_short_secret_is_masked_where_it_becomes_part_of_a_word(rendering, repository):
    repository.commit(
        {"a.yaml": config_map("a", glued="a pin${PIN}z", apart="pin ${PIN}", cut="x${KEY:0:4}")}
    )
    listed = [{"kind": "Secret"} | rendering.add("Secret", "s", {"PIN": "4711", "KEY": "hunter2"})]
    release = await rendering.release(variablesFrom=listed)
    shown = Masker(release.secret_strings).value(release.objects[0].body["data"])
    assert shown == {"glued": "a ***", "apart": "pin ***", "cut": "***"}


@pytest.mark.parametrize("source", [{}, {"kustomize": {"annotations": {"n": "${N}"}}}])
async def test_a_chart_gets_them_in_its_values_and_keeps_its_own_dollars(rendering, repository, source):
    template = "values: {{ toJson .Values | quote }}\nscript: echo ${HOME} $$"
    repository.commit(chart_files(template=template) | {"v.yaml": 'bare: ${N}\nquoted: "${N}"\n'})
    chart = {"path": "chart", "values": ["v.yaml"], "inlineValues": {"count": "${N}", "code": "${CODE}"}}
    [made] = (await rendering.release(chart=chart, variables=VARIABLES, **source)).objects
    assert json.loads(made.body["data"]["values"]) == {"bare": 3, "quoted": "3", "count": 3, "code": "004"}
    assert made.body["data"]["script"] == "echo ${HOME} $$"
    assert made.body["metadata"].get("annotations") == ({"n": "3"} if source else None)


async def test_a_charts_error_does_not_show_a_secret_variable(rendering, repository):
    repository.commit(chart_files(template="a: {{ fail (fromJson .Values.password).KEY }}"))
    listed = [{"kind": "Secret"} | rendering.add("Secret", "s", {"P": '{"key": "hunter2"}'})]
    chart = {"path": "chart", "inlineValues": {"password": "${P^^}"}}
    message = await rendering.failure("RenderFailed", chart=chart, variablesFrom=listed)
    assert "***" in message and "HUNTER2" not in message


async def test_a_value_that_looks_like_a_mark_is_left_alone(rendering, repository):
    value = "1__forestay_dollar____forestay_bare__"
    repository.commit({"a.yaml": config_map("a", x="${X}")})
    assert (await rendering.release(variables={"X": value})).objects[0].body["data"] == {"x": value}


async def test_an_app_set_takes_the_variables_of_its_sync(rendering, repository):
    repository.commit(
        {
            "applications.yaml": """applications:
- name: one-${ENV}
  source: {repoURL: "${URL}", revision: "${TAG}", variables: {OWN: "$${KEPT}"}}
- name: many-${ENV}
  forEach: {list: [{ENV: listed}, {}]}
  source: {repoURL: "${URL}"}
"""
        }
    )
    url = "https://git.example.com/a.git"
    listed = [{"kind": "ConfigMap"} | rendering.add("ConfigMap", "settings", {"URL": url, "TAG": "1.10"})]

    async def render(**variables):
        order = replace(rendering.order(variables=variables, variablesFrom=listed), is_app_set=True)
        [release] = await rendering.renderer.render(order, await rendering.resolve(), ())
        return release

    release = await render(ENV="prod")
    assert names(release) == ["one-prod", "many-listed", "many-prod"]
    source = {"repoURL": url, "revision": "1.10", "variables": {"OWN": "${KEPT}"}}
    assert release.objects[0].body["spec"]["source"] == source
    with pytest.raises(Stalled, match=r"applications\[0\].name: source.variables gives no \$\{ENV\}"):
        await render()
