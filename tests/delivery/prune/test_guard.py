import pytest

from forestay.admission.policy.rules import CompiledPolicy, Rules
from forestay.api.policy import PolicySpec
from forestay.delivery.prune.guard import is_last_root_grant
from forestay.kube.objects import ObjectRef


def ref(name):
    return ObjectRef("forestay.dev", "Policy", "", name)


@pytest.mark.parametrize(
    ("granting", "leaving", "expected"),
    [("a", "", True), ("a", "a", True), ("ab", "a", False), ("ab", "b", True), ("b", "b", False)],
)
def test_a_root_grant_may_go_only_while_another_stays(granting, leaving, expected):
    specs = {name: {"namespaces": ["shop"], "grant": {"root": name in granting}} for name in "abc"}
    rules = Rules(CompiledPolicy(name, PolicySpec.model_validate(spec)) for name, spec in specs.items())
    assert is_last_root_grant(rules, ref("a"), [*map(ref, leaving)]) is expected
