"""`grant.endpoints` and `grant.observe`, as pure rules."""

import pytest
import yaml

from forestay.admission.policy.endpoints import THE_CLUSTER, Contact, Endpoints, holders_by_name
from forestay.admission.policy.grants import Claim, check_claim
from forestay.api.allow import Allow
from tests.admission.policy.builders import policy, rules


def pasted(verdict):
    lines = [line for line in verdict.message.splitlines() if line.startswith("  ")]
    return rules(policy(**yaml.safe_load("\n".join(lines))))


@pytest.mark.parametrize(
    ("host", "holders"),
    [
        ("kubernetes", [THE_CLUSTER]),
        ("kubernetes.default.svc", [THE_CLUSTER]),
        ("gitea.git.svc", ["git"]),
        ("gitea-0.gitea.git.svc.cluster.local", ["git"]),
        ("10-1-2-3.git.pod.cluster.local", ["git"]),
        ("git.prod.svc.example.com", []),
        ("kubernetes.io", []),
    ],
)
def test_some_names_tell_whose_they_are(host, holders):
    assert holders_by_name(host) == holders


@pytest.mark.parametrize(
    "url", ["https://a.example.com/b.git", "git@a.example.com:b/c", "oci://[fd00::1]:5000/b", "http://a:81"]
)
@pytest.mark.parametrize("holders", [[THE_CLUSTER], ["bank"], ["bank", "shop"]])
def test_the_printed_grant_permits_what_was_refused(url, holders):
    contact = Contact(url, holders, is_plain=True)
    refused = Endpoints("shop").check(contact)
    assert "bank" not in refused.message
    granted = Endpoints.of("shop", pasted(refused))
    assert granted.check(contact).allowed
    assert granted.check_plain(contact).allowed
    assert not granted.check(Contact("https://other.example.com/b", holders)).allowed


def test_its_own_namespace_and_the_outside_need_a_grant_only_for_plain_http():
    for holders in ([], ["shop"]):
        assert Endpoints("shop").check(Contact("https://a/b", holders)).allowed
        assert not Endpoints("shop").check_plain(Contact("http://a/b", holders, is_plain=True)).allowed
    assert not Endpoints().check(Contact("https://a/b", [THE_CLUSTER])).allowed


def test_a_pattern_for_all_registries_does_not_give_up_tls_outside_the_cluster():
    assert not Endpoints("shop", ["oci://**"]).check_plain(Contact("oci://a/b", [], is_plain=True)).allowed


def test_depending_on_another_namespace_needs_the_grant_to_observe_it():
    claim = Claim("shop", "shop", Allow(), observes=("bank", "shop"))
    refused = check_claim(claim, rules(policy(grant={"allow": {"namespaces": ["bank"]}})))
    assert refused.grant_lists == {"observe": ["bank"]}
    assert check_claim(claim, pasted(refused)).allowed
