"""The syntax of variables, beside Flux's own."""

import subprocess

import pytest

from forestay.delivery.render.variables.expressions import VariableError, expand

VALUES = {"A": "hello.big.World", "P": "a/b/c", "EMPTY": "", "N": "3", "NESTED": "${A}", "U": "héé"}
FORMS = [
    r"${A}",
    r"$A",
    r"$",
    r"$$",
    r"$$$",
    r"$${A}",
    r"$$${A}",
    r"$$$${A}",
    r"a$$b",
    r"${A}${N}",
    r"${NESTED}",
    r"${#A}",
    r"${#U}",
    r"${A^}",
    r"${A^^}",
    r"${A,}",
    r"${A,,}",
    r"${A:2}",
    r"${A:2:3}",
    r"${A:40}",
    r"${A:2:40}",
    r"${A:x}",
    r"${A:${N}}",
    r"${A#*.}",
    r"${A##*.}",
    r"${A%.*}",
    r"${A%%.*}",
    r"${A#x}",
    r"${A#h?l}",
    r"${P##*/}",
    r"${A#[a-h]}",
    r"${A#*}",
    r"${B=d}",
    r"${B:=d}",
    r"${B:-d}",
    r"${EMPTY:-d}",
    r"${EMPTY=d}",
    r"${A:=d}",
    r"${B:=}",
    r"${B:=x${N}y}",
    r"${B:=${C:=${N}}}",
    r"${B:=a:b/c}",
    r"${B:=$$}",
    r"${A:+d}",
    r"${B:?d}",
    r"${A/l/L}",
    r"${A//l/L}",
    r"${A//l/}",
    r"${A/#hello/x}",
    r"${A/%World/x}",
    r"${A/#hello/}",
    r"${A/*/x}",
    r"${P//\//-}",
    r"${A//./\\}",
    r"${A/big/${N}}",
    r"{${N}}",
    r"\${N}",
    r"${A}\\",
]


def test_every_form_gives_what_flux_gives(tools):
    command, text = [tools / "flux", "envsubst"], "\n".join(FORMS) + "\n"
    theirs = subprocess.run(
        command, input=text, env=VALUES, capture_output=True, text=True, check=True
    ).stdout
    assert {form: expand(form, VALUES) for form in FORMS} == dict(
        zip(FORMS, theirs.splitlines(), strict=True)
    )


@pytest.mark.parametrize("text", ["${", "${}", "${A", "${A.b}", "${ A }", "${A:-x", "${A/x}", "${B:-" * 500])
def test_a_malformed_expression_is_refused(text):
    with pytest.raises(VariableError, match="starts no expression"):
        expand(text, VALUES)


@pytest.mark.parametrize("text", ["${B}", "${B^^}", "${#B}", "${C:-${B}}"])
def test_an_unset_variable_is_named(text):
    with pytest.raises(VariableError, match="B is not set"):
        expand(text, VALUES)
