"""Admission policies treat Forestay's kinds as they treat a CRD."""

import pytest

from tests.admission.chain.twins import DRY_RUN, SPEC, rule
from tests.support.versions import is_at_least, skip_before
from tests.support.waiting import eventually

CREATED = (201, None)
INVALID = (422, "Invalid")
BROKEN = "object.spec.missing == 1"
CONFIG_MAP = {"apiVersion": "v1", "kind": "ConfigMap"}


class Policies:
    """Each policy covers the objects of this test's namespace that have the label `case: NAME`."""

    def __init__(self, both):
        self._both = both

    def validating(self, case, *validations, actions=("Deny",), binding=None, **spec):
        listed = [each if isinstance(each, dict) else {"expression": each} for each in validations]
        binding = {"validationActions": actions} | (binding or {})
        self._install("v1", "Validating", case, {"validations": listed} | spec, binding)

    def mutating(self, case, *expressions, name=None, binding=None, **spec):
        skip_before("1.34", "MutatingAdmissionPolicy")
        mutations = [
            {"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": text}}
            if text.startswith("Object")
            else {"patchType": "JSONPatch", "jsonPatch": {"expression": text}}
            for text in expressions
        ]
        spec = {"mutations": mutations, "reinvocationPolicy": "Never"} | spec
        self._install("v1beta1", "Mutating", case, spec, binding or {}, name)

    def settle(self):
        """Watches keep their order, so once the last policy of each type works, all do."""
        if is_at_least("1.34"):
            self.mutating("last", "Object{metadata: Object.metadata{annotations: {'seen': 'yes'}}}")
            self.validating("last", "!has(object.metadata.annotations)")
        else:
            self.validating("last", "false")
        self._both.settle(lambda: self.run("last").outcome == INVALID)

    def run(self, case, **options):
        return self._both.try_create(labels={"case": case}, **options)

    def _install(self, version, kind, case, spec, binding, name=None):
        name = f"{self._both.namespace}-{name or case}"
        match = {
            "namespaceSelector": self._both.here,
            "objectSelector": {"matchLabels": {"case": case}},
            "resourceRules": spec.pop("rules", [rule()]),
        }
        common = {"apiVersion": f"admissionregistration.k8s.io/{version}", "metadata": {"name": name}}
        self._both.install(
            common | {"kind": f"{kind}AdmissionPolicy", "spec": spec | {"matchConstraints": match}},
            common | {"kind": f"{kind}AdmissionPolicyBinding", "spec": binding | {"policyName": name}},
        )


@pytest.fixture
def policies(both):
    return Policies(both)


def conditions(*expressions):
    return [{"name": f"c{index}", "expression": text} for index, text in enumerate(expressions)]


def test_reasons_messages_and_actions(policies):
    says = {"expression": "false", "message": "fixed"}
    cases = {
        "plain": ({"expression": " 1 > 2 "}, INVALID, "failed expression: 1 > 2"),
        "forbidden": (says | {"reason": "Forbidden"}, (403, "Forbidden"), "fixed"),
        "large": (says | {"reason": "RequestEntityTooLarge"}, (413, "RequestEntityTooLarge"), "fixed"),
        "computed": (
            says | {"messageExpression": "' not ' + string(object.metadata.name)"},
            INVALID,
            "not shop",
        ),
        "broken": (says | {"messageExpression": "string(object.spec.missing)"}, INVALID, "fixed"),
        "two-lines": (says | {"messageExpression": r"'a\nb'"}, INVALID, "fixed"),
    }
    for case, (validation, _, _) in cases.items():
        policies.validating(case, "true", validation, "false")
    policies.validating("warn", says, "true", "1 > 2", actions=["Warn"])
    policies.validating("pass", "true", "namespaceObject.metadata.name == request.namespace")
    policies.settle()

    for case, (_, outcome, message) in cases.items():
        answer = policies.run(case)
        assert (answer.outcome, answer.same_words) == (outcome, True), answer.twin_message
        assert answer.message.endswith(f"denied request: {message}")
    warned = policies.run("warn")
    assert (warned.outcome, len(warned.warnings)) == (CREATED, 2)
    assert policies.run("pass").outcome == CREATED


def test_what_cannot_be_evaluated_follows_the_failure_policy(policies):
    numbers = str([*range(100)])
    costly = f"{numbers}.all(a, {numbers}.all(b, {numbers}.all(c, a + b + c >= 0)))"
    troubles = {
        "validation": ([BROKEN], {}),
        "costly": ([costly], {}),
        "condition": (["true"], {"matchConditions": conditions(BROKEN)}),
        "variable": (["variables.bad"], {"variables": [{"name": "bad", "expression": BROKEN}]}),
        "audit": (
            ["true"],
            {"auditAnnotations": [{"key": "a", "valueExpression": "string(object.missing)"}]},
        ),
    }
    for case, (validations, spec) in troubles.items():
        policies.validating(case, *validations, **spec)
        policies.validating(f"{case}-open", *validations, failurePolicy="Ignore", **spec)
    policies.validating("others-count", BROKEN, "false", failurePolicy="Ignore")
    policies.validating("unmatched", "false", matchConditions=conditions(BROKEN, "false"))
    policies.validating("lazy", "true || variables.bad", **troubles["variable"][1])
    policies.settle()

    for case in troubles:
        assert policies.run(case).outcome == INVALID, case
        assert policies.run(f"{case}-open").outcome == CREATED, case
    assert policies.run("others-count").outcome == INVALID
    assert policies.run("unmatched").outcome == CREATED
    assert policies.run("lazy").outcome == CREATED


def test_bindings_narrow_a_policy(both, policies):
    named = [rule(resourceNames=["shop"])]
    policies.validating("named", "false", binding={"matchResources": {"resourceRules": named}})
    policies.validating("excluded", "false", binding={"matchResources": {"excludeResourceRules": named}})
    elsewhere = {"namespaceSelector": {"matchLabels": {"no": "such-label"}}}
    policies.validating("elsewhere", "false", binding={"matchResources": elsewhere})
    kept = "object != null && object.spec.source == oldObject.spec.source"
    policies.validating("frozen", kept, rules=[rule("UPDATE", "DELETE")])
    policies.settle()

    assert [policies.run("named", name=name).code for name in ("shop", "other")] == [422, 201]
    assert [policies.run("excluded", name=name).code for name in ("shop", "other")] == [201, 422]
    assert policies.run("elsewhere").outcome == CREATED
    assert both.create(metadata={"labels": {"case": "frozen"}}).outcome == CREATED
    assert both.patch("/shop", {"spec": {"syncPolicy": {"prune": True}}}).code == 200
    assert both.patch("/shop", {"spec": {"source": {"path": "other"}}}).outcome == INVALID
    assert both.delete("/shop", params=DRY_RUN).outcome == INVALID


def test_parameters(both, policies):
    for name, banned, labels in (("one", "a", {"set": "x"}), ("two", "b", {"set": "x"}), ("three", "c", {})):
        metadata = {"namespace": both.namespace, "name": name, "labels": labels}
        both.cluster.apply(CONFIG_MAP | {"metadata": metadata, "data": {"banned": banned}})

    def bound(
        case, action="Deny", kind=CONFIG_MAP, check="object.metadata.name != params.data.banned", **ref
    ):
        reference = {"paramRef": {"parameterNotFoundAction": action, **ref}} if ref else {}
        policies.validating(
            case,
            f"params == null || params.kind == '{kind['kind']}'",
            check,
            paramKind=kind,
            binding=reference,
        )

    in_set = {"matchExpressions": [{"key": "set", "operator": "In", "values": ["x", "y"]}]}
    namespaces = {"apiVersion": "v1", "kind": "Namespace"}
    bound("name", name="one")
    bound("selector", selector=in_set, namespace=both.namespace)
    bound("missing", name="none")
    bound("missing-allowed", "Allow", name="none")
    bound("other-namespace", name="one", namespace="default")
    bound("none-selected", selector={"matchLabels": {"set": "z"}})
    bound("unbound", check="params == null")
    bound("cluster", kind=namespaces, check="params.metadata.name == object.metadata.name", name="default")
    bound("cluster-misused", kind=namespaces, check="true", name="default", namespace="default")
    bound("unknown-kind", "Allow", {"apiVersion": "none.example.com/v1", "kind": "None"}, name="one")
    policies.settle()

    both.settle(lambda: policies.run("name").outcome == CREATED)
    assert [policies.run("name", name=name).code for name in "abc"] == [422, 201, 201]
    assert [policies.run("selector", name=name).code for name in "abc"] == [422, 422, 201]
    assert [policies.run("cluster", name=name).code for name in ("default", "other")] == [201, 422]
    for case in ("missing", "other-namespace", "none-selected", "cluster-misused", "unknown-kind"):
        assert policies.run(case).outcome == INVALID, case
    for case in ("missing-allowed", "unbound"):
        assert policies.run(case).outcome == CREATED, case


def test_audit_actions_and_annotations_are_logged(both, policies):
    annotation = {"key": "owner", "valueExpression": "'owned by ' + request.namespace"}
    failing = {"expression": "false", "message": "worth a note"}
    policies.validating("audit", failing, actions=["Audit"], auditAnnotations=[annotation])
    policies.settle()
    answer = policies.run("audit")
    assert (answer.outcome, answer.warnings) == (CREATED, [])
    for expected in (f"'{both.namespace}-audit': worth a note", f"owned by {both.namespace}"):
        eventually(lambda expected=expected: expected in both.cluster.forestay.log)


def test_apply_configurations_merge_by_the_schema(both, policies):
    policies.mutating(
        "merge",
        """Object{
            metadata: Object.metadata{labels: {'team': variables.team}, finalizers: ['example.com/b']},
            spec: Object.spec{syncPolicy: Object.spec.syncPolicy{prune: true, historyMax: 2 + 1}}
        }""",
        "Object{spec: Object.spec{source: Object.spec.source{revision: object.metadata.labels.team}}}",
        variables=[{"name": "team", "expression": "namespaceObject.metadata.name"}],
    )
    chart = "Object{spec: Object.spec{source: Object.spec.source{chart: Object.spec.source.chart{%s}}}}"
    policies.mutating("atomic", chart % "values: ['a.yaml']")
    policies.mutating("unknown", chart % "unknown: 1")
    policies.mutating("mistyped", chart % "path: 1")
    policies.mutating("mistyped-open", chart % "path: 1", failurePolicy="Ignore")
    policies.settle()

    metadata = {"labels": {"case": "merge"}, "finalizers": ["example.com/a"]}
    merged = both.create(metadata=metadata, params=DRY_RUN).body
    assert merged["labels"] == {"case": "merge", "team": both.namespace}
    assert merged["finalizers"] == ["example.com/a", "example.com/b"]
    assert merged["spec"]["source"] == SPEC["source"] | {"revision": both.namespace}
    assert merged["spec"]["syncPolicy"]["historyMax"] == 3
    for case in ("atomic", "unknown", "mistyped"):
        assert policies.run(case).outcome == (403, "Invalid"), case
    assert policies.run("mistyped-open").body["spec"]["source"] == SPEC["source"]


def test_json_patches(both, policies):
    add = "JSONPatch{op: 'add', path: '/metadata/labels/' + jsonpatch.escapeKey('example.com/a'), value: 'b'}"
    policy = "JSONPatch{op: 'replace', path: '/spec/syncPolicy', value: Object.spec.syncPolicy{prune: true}}"
    move = "JSONPatch{op: 'move', from: '/metadata/labels/case', path: '/spec/source/path'}"
    policies.mutating("patch", f"[{add}, {policy}]", f"[{move}]")
    policies.mutating("tested", f"[{add}, JSONPatch{{op: 'test', path: '/spec/source/path', value: 'x'}}]")
    policies.mutating("no-path", "[JSONPatch{op: 'test', path: '/spec/missing/deeper', value: 'x'}]")
    policies.mutating(
        "open", "[JSONPatch{op: 'remove', path: '/missing'}]", f"[{add}]", failurePolicy="Ignore"
    )
    policies.mutating("unmatched", f"[{add}]", matchConditions=conditions("oldObject != null"))
    policies.mutating("condition", f"[{add}]", matchConditions=conditions(BROKEN))
    reference = {"paramRef": {"name": "none", "parameterNotFoundAction": "Deny"}}
    policies.mutating("no-params", f"[{add}]", paramKind=CONFIG_MAP, binding=reference)
    policies.settle()

    patched = policies.run("patch").body
    assert patched["labels"] == {"example.com/a": "b"}
    assert (patched["spec"]["source"]["path"], patched["spec"]["syncPolicy"]["prune"]) == ("patch", True)
    for case in ("tested", "unmatched"):
        assert policies.run(case).body["labels"] == {"case": case}
    assert policies.run("open").body["labels"] == {"case": "open", "example.com/a": "b"}
    for case in ("no-path", "condition"):
        assert policies.run(case).outcome == (403, "Invalid"), case
    assert policies.run("no-params").outcome == (403, "Forbidden")


def test_an_if_needed_policy_runs_twice(policies):
    """kube-apiserver takes policies in no fixed order, so these commute."""

    def add(amount):
        total = f"object.?spec.syncPolicy.historyMax.orValue(0) + {amount}"
        return f"Object{{spec: Object.spec{{syncPolicy: Object.spec.syncPolicy{{historyMax: {total}}}}}}}"

    policies.mutating("pair", add(100), name="once")
    policies.mutating("pair", add(1), name="twice", reinvocationPolicy="IfNeeded")
    policies.mutating("alone", add(1), reinvocationPolicy="IfNeeded")
    policies.settle()
    for case, total in (("pair", 102), ("alone", 2)):
        assert policies.run(case).body["spec"]["syncPolicy"]["historyMax"] == total
