"""Bounds, and what the test cluster is too old to compare."""

import subprocess
import sys

import pytest

from forestay.admission.cel.evaluator import Evaluator
from forestay.admission.cel.scope import Failure, Scope
from forestay.api.limits import Limits

REQUEST = {"resource": {"group": "g", "resource": "r"}, "userInfo": {"username": "someone"}}


def scope(variables=(), **values):
    return Scope({"request": REQUEST, **values}, variables)


@pytest.fixture
def evaluator():
    return Evaluator(None, Limits(cel_seconds=1))  # only the authorizer needs a cluster


@pytest.mark.parametrize(
    "expression",
    ["object.missing", "unknown(1)", "1 +", "'true'", "1", "optional.of(true)", "+".join("1" * 40) + " > 0"],
)
async def test_only_a_boolean_is_a_verdict(evaluator, expression):
    failure, neighbour = await evaluator.test([expression, "true"], scope(object={}))
    assert isinstance(failure, Failure)
    assert neighbour is True
    with pytest.raises(TypeError):
        bool(failure)


@pytest.mark.parametrize(
    "expression",
    [
        "lists.range(9000).all(i, !object.matches('(a|b)*a(a|b){20}c' + string(i)))",
        "object.replace('a', object).size() > 0",
    ],
    ids=["time", "memory"],
)
async def test_a_costly_expression_is_stopped_and_the_next_one_runs(evaluator, expression):
    [failure] = await evaluator.test([expression], scope(object="ab" * 500_000))
    assert "cel-seconds=1 or the limit cel-memory-bytes" in failure.message
    assert await evaluator.test(["true"], scope()) == [True]


async def test_many_variables_may_build_on_each_other(evaluator):
    doubling = [(f"v{n + 1}", f"variables.v{n} + variables.v{n}") for n in range(60)]
    assert await evaluator.evaluate(["variables.v60"], scope((("v0", "1"), *doubling))) == [2**60]


async def test_the_list_functions_of_newer_clusters(evaluator):
    expected = {
        "[3, 1, 3].distinct().sort().reverse()": [3, 1],
        "[[1], [2, 3]].flatten().slice(1, 3)": [2, 3],
        "lists.range(3).sortBy(n, -n)": [2, 1, 0],
    }
    assert await evaluator.evaluate([*expected], scope()) == [*expected.values()]


def test_the_server_does_not_import_the_runtime():
    program = "import sys, forestay.admission.chain.chain; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-P", "-c", program], text=True).split()
    assert "forestay.admission.cel.evaluator" in modules
    assert not {"cel_expr_python", "re2"} & set(modules)
