import itertools

from hypothesis import given
from hypothesis import strategies as st

from forestay.admission.policy.rules import NAME_LABEL, Policies
from forestay.api.patterns import covers_name
from forestay.controllers.policy.configurations import mutating_webhooks, validating_webhooks
from forestay.controllers.policy.coverage import scopes
from forestay.controllers.webhooks.configuration import Endpoint
from forestay.kube.selectors import from_label_selector
from tests.admission.policy.builders import policy

ENDPOINT = Endpoint(443, b"authority")
keys = st.sampled_from(["team", "tier"])
expressions = st.one_of(
    st.fixed_dictionaries({"key": keys, "operator": st.sampled_from(["Exists", "DoesNotExist"])}),
    st.fixed_dictionaries(
        {
            "key": keys,
            "operator": st.sampled_from(["In", "In", "NotIn"]),
            "values": st.lists(st.sampled_from("abc"), min_size=1, max_size=2),
        }
    ),
)
selections = st.one_of(
    st.lists(expressions, max_size=3).map(lambda each: {"namespaceSelector": {"matchExpressions": each}}),
    st.lists(st.sampled_from(["shop", "bank", "sh*", "kube-system"]), max_size=2).map(
        lambda names: {"namespaces": names}
    ),
)


@given(st.lists(selections, max_size=5))
def test_the_webhooks_cover_exactly_the_selected_namespaces_that_are_not_exempt(chosen):
    policies = Policies((policy(f"p{i}", **each) for i, each in enumerate(chosen)), exempt=["dns"])
    covered = [
        (from_label_selector(scope.to_webhook_fields(policies.exempt)["namespaceSelector"]), scope.patterns)
        for scope in scopes(policies.all)
    ]
    names = ["shop", "ship", "bank", "dns", "kube-system", "forestay-system"]
    for name, team, tier in itertools.product(names, ["", *"abc"], ["", *"abc"]):
        labels = {
            key: value for key, value in {NAME_LABEL: name, "team": team, "tier": tier}.items() if value
        }
        called = any(
            selector.matches(labels) and (not patterns or covers_name(patterns, name))
            for selector, patterns in covered
        )
        assert called == (bool(policies.selecting(name, labels).policies) and name in names[:3])


def test_a_hundred_policies_need_few_webhooks():
    by_label = [policy(f"a{i}", namespaceSelector={"matchLabels": {"team": f"t{i}"}}) for i in range(50)]
    by_name = [policy(f"b{i}", namespaces=[f"n{i}"]) for i in range(50)]
    assert len(scopes(by_label + by_name)) == 2


def test_only_rules_about_workloads_need_webhooks_and_only_enforced_ones_fail_closed():
    def failure_policies(**spec):
        policies = Policies([policy(**spec)])
        return [
            [webhook["failurePolicy"] for webhook in build(policies, ENDPOINT)]
            for build in (mutating_webhooks, validating_webhooks)
        ]

    pins = [{"image": "redis", "version": "7"}]
    assert failure_policies(sources=[], pins=[{"chart": "db", "version": "1.0.0"}]) == [[], []]
    assert failure_policies(hostPaths=[]) == [[], ["Fail"]]
    assert failure_policies(mirrors=[{"from": "a.io", "to": "b.io"}]) == [["Fail"], []]
    assert failure_policies(pins=pins) == [["Fail"], ["Fail"]]
    assert failure_policies(pins=pins, action="warn") == [[], ["Ignore"]]
