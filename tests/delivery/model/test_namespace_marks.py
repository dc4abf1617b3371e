"""What a tenant may do to a namespace, by `namespaceMetadata` or by declaring it."""

import pytest

from forestay.admission.policy.grants import check_claim
from forestay.admission.policy.rules import CompiledPolicy, Policies, Rules
from forestay.admission.policy.tenant_labels import Namespace
from forestay.api.application import ApplicationSpec
from forestay.api.policy import PolicySpec
from forestay.delivery.model import namespace_marks
from forestay.delivery.model.unit import Unit
from forestay.storage.layout import Key
from forestay.storage.records import Owner
from tests.delivery.building import MARK, desired, manifest, release

ENFORCE = "pod-security.kubernetes.io/enforce"
UNLABELLED = {"matchExpressions": [{"key": "free", "operator": "DoesNotExist"}]}
SPECS = {
    "gold": {
        "namespaceSelector": {"matchLabels": {"tier": "gold"}},
        "grant": {"allow": {"privileged": True}},
    },
    "strict": {"namespaceSelector": {"matchLabels": {"zone": "pci"}}, "images": []},
    "usual": {"namespaceSelector": UNLABELLED, "requirePinned": "tag"},
}
POLICIES = Policies(CompiledPolicy(name, PolicySpec.model_validate(spec)) for name, spec in SPECS.items())


def unit(labels=None, **spec):
    spec |= {"source": {"repoURL": "https://git.example.com/a.git"}}
    spec["destination"] = spec.get("destination", {}) | {"namespaceMetadata": {"labels": labels or {}}}
    return Unit(
        Owner(Key("applications", "shop", "web"), ""), MARK, 1, ApplicationSpec.model_validate(spec), None
    )


OURS = namespace_marks.manager_of(unit())


def live(labels_by_manager):
    entries = [
        {"manager": manager, "fieldsV1": {"f:metadata": {"f:labels": {f"f:{key}": {} for key in labels}}}}
        for manager, labels in labels_by_manager.items()
    ]
    labels = {key: value for each in labels_by_manager.values() for key, value in each.items()}
    return {"metadata": {"name": "shop", "labels": labels, "managedFields": entries}}


def by_metadata(tenant, present):
    metadata = tenant.spec.destination.namespace_metadata
    change = namespace_marks.relabelling(tenant, "shop", metadata, live(present))
    return " ".join(namespace_marks.against_relabelling(tenant.claim(), change, POLICIES, Rules()))


def by_declaring(tenant, present):
    labels = tenant.spec.destination.namespace_metadata.labels
    [target] = desired(release(manifest("Namespace", "shop", metadata={"labels": labels}))).targets
    body = live({"forestay" if manager == OURS else manager: each for manager, each in present.items()})
    return " ".join(namespace_marks.against_declared(tenant.claim(), target, body, POLICIES, Rules()))


@pytest.mark.parametrize("route", [by_metadata, by_declaring])
@pytest.mark.parametrize(
    ("labels", "present", "words"),
    [
        ({"team": "a", "zone": "pci", ENFORCE: "restricted"}, {}, ""),
        ({"tier": "gold"}, {}, 'gain the grant of Policy "gold"'),
        ({"tier": "gold"}, {"admin": {"tier": "gold"}}, ""),
        ({"free": "yes"}, {}, 'escape the rules of Policy "usual"'),
        ({}, {OURS: {"zone": "pci"}}, 'escape the rules of Policy "strict"'),
        ({}, {OURS: {"zone": "pci"}, "admin": {"zone": "pci"}}, ""),
        ({ENFORCE: "baseline"}, {"admin": {ENFORCE: "restricted"}}, "lower Pod Security from restricted"),
        ({ENFORCE: "baseline"}, {}, "lower Pod Security from the cluster's default"),
        ({f"{ENFORCE}-version": "v1.0"}, {"admin": {ENFORCE: "restricted"}}, "but latest"),
        ({"openshift.io/run-level": "0"}, {}, "needs spec.allow.privileged"),
    ],
)
def test_a_tenant_gains_nothing_by_a_label(route, labels, present, words):
    found = route(unit(labels), present)
    assert words in found if words else not found


@pytest.mark.parametrize("route", [by_metadata, by_declaring])
def test_what_lifts_the_limits(route):
    assert not route(unit({ENFORCE: "privileged"}, allow={"privileged": True}), {})
    assert route(unit({"tier": "gold"}, allow={"privileged": True, "clusterResources": ["Namespace"]}), {})
    assert not route(unit({"tier": "gold"}, allow={"clusterResources": ["*"]}), {})
    assert not route(unit({"tier": "gold"}, destination={"cluster": "edge"}), {})
    assert route(unit({ENFORCE: "privileged"}, destination={"cluster": "edge"}), {})


def test_adopting_a_declared_namespace_cannot_strip_what_kubectl_applied():
    assert f"removing {ENFORCE}" in by_declaring(
        unit(), {"kubectl-client-side-apply": {ENFORCE: "restricted"}}
    )


def test_only_a_predecessor_s_label_is_taken_over():
    adopting = unit({"team": "b"}, syncPolicy={"adopt": True})
    assert "someone else has set team" in by_metadata(adopting, {"kubectl-label": {"team": "a"}})
    assert "someone else has set team" in by_metadata(
        unit({"team": "b"}), {"argocd-controller": {"team": "a"}}
    )
    assert not by_metadata(adopting, {"argocd-controller": {"team": "a"}})


def test_its_own_entry_may_be_taken_back():
    assert not by_metadata(unit(), {OURS: {ENFORCE: "restricted"}})


def test_even_its_own_namespace_needs_a_grant():
    assert "grant.allow.namespaces" in check_claim(unit({"team": "a"}).claim(), Rules()).message


def relabelling(tenant, body):
    return namespace_marks.relabelling(tenant, "shop", tenant.spec.destination.namespace_metadata, body)


@pytest.mark.parametrize("manager", ["kustomize-controller", None])
def test_a_tenant_never_comes_to_own_the_pod_security_level_that_it_found(manager):
    """It could remove it next. A label that a mutating webhook has added has no manager."""
    body = live({manager: {ENFORCE: "baseline"}})
    if manager is None:
        body["metadata"]["managedFields"] = []
    same = relabelling(unit({ENFORCE: "baseline", "team": "a"}, syncPolicy={"adopt": True}), body)
    assert (same.wanted.labels, same.after.labels) == ({"team": "a"}, {ENFORCE: "baseline", "team": "a"})
    higher = unit({ENFORCE: "restricted"}, syncPolicy={"adopt": True})
    assert namespace_marks.against_relabelling(higher.claim(), relabelling(higher, body), POLICIES, Rules())


def test_an_entry_that_is_refused_holds_no_other_up():
    tenant = unit({"team": "a", "mesh": "on", "tier": "gold"})
    change = relabelling(tenant, live({OURS: {"zone": "pci", "old": "x"}, "admin": {"team": "b"}}))
    part = namespace_marks.permitted_part(tenant.claim(), change, POLICIES, Rules())
    assert part.after.labels == {"team": "b", "zone": "pci", "mesh": "on"}
    assert part.wanted.labels == {"zone": "pci", "mesh": "on"}


GOLD_AND_PCI = {"tier": "gold", "zone": "pci"}
ADMINISTRATOR = namespace_marks.manager_of(unit(allow={"clusterResources": ["*"]}))


@pytest.mark.parametrize(
    ("present", "at_home", "is_granted"),
    [
        ({OURS: GOLD_AND_PCI}, {}, False),
        ({OURS: GOLD_AND_PCI}, {OURS: {"tier": "gold"}}, False),
        ({OURS: GOLD_AND_PCI}, {"admin": {"tier": "gold"}}, True),
        ({OURS: GOLD_AND_PCI, "admin": {"tier": "gold"}}, {}, True),
        ({ADMINISTRATOR: GOLD_AND_PCI}, {}, True),
    ],
)
def test_a_tenant_s_label_brings_the_rules_of_a_later_policy_but_no_new_grant(present, at_home, is_granted):
    labelled = Namespace.of(live(present))._replace(name="staging")
    rules = labelled.rules(POLICIES, {"shop": Namespace.of(live(at_home))}.get)
    assert [each.name for each in rules.policies] == ["gold", "strict", "usual"]
    assert rules.grant.privileged == is_granted
