"""What Syncs may declare, and the ceiling that a namespace Sync sets for its Applications."""

import pytest

from forestay.admission.policy.grants import Claim, check_claim
from forestay.admission.policy.render import check_render
from forestay.admission.policy.rules import Policies
from forestay.api.allow import Allow
from forestay.api.content import Manifest
from forestay.api.sync import everything
from forestay.api.sync_policy import CONSENTS
from tests.admission.policy.builders import entries, policy, rules, thing, workload

OWN = "forestay.dev/v1alpha1"
SOURCE = {"repoURL": "https://git.example.com/shop/web.git"}
GRANT = {"namespaces": ["shop-*"], "hostPaths": ["/"], "networks": ["*"], "clusterResources": ["*"]}
OUTSIDE = {
    "persistentVolumes": ["disk"],
    "networkVolumes": ["nfs/nas/shop"],
    "externalIPs": ["203.0.113.7"],
    "priorityClasses": ["system-node-critical"],
}
GRANTS = policy(grant={"allow": GRANT | OUTSIDE | {"privileged": True}})
ROOT = Claim("shop", "default", everything(), scope="root")


def application(namespace="shop", **spec):
    return thing("Application", "web", namespace, OWN, spec={"source": SOURCE, **spec})


def judged(claim, *bodies, policies=(GRANTS,)):
    manifests = [Manifest.model_construct(file="apps.yaml", body=body) for body in bodies]
    return check_render(claim, manifests, (), (), lambda name: Policies(policies).selecting(name, {}), {})


def under(allow, *bodies, **claim):
    return judged(Claim("shop", "shop", Allow.model_validate(allow), scope="namespace", **claim), *bodies)


def chart(**fields):
    return SOURCE | {"chart": {"path": "chart", **fields}}


@pytest.mark.parametrize(
    ("spec", "needed"),
    [
        *(({"allow": {entry: ["a"]}}, {entry: ["a"]}) for entry in ("secrets", "configs", "volumes")),
        ({"allow": {"serviceAccounts": ["a"]}}, {"serviceAccounts": ["a"]}),
        ({"allow": {"objects": ["Deployment.apps/a"]}}, {"objects": ["Deployment.apps/a"]}),
        ({"allow": OUTSIDE}, OUTSIDE),
        ({"allow": {"rbac": True}}, {"rbac": True}),
        ({"allow": {"privileged": True}}, {"privileged": True}),
        ({"allow": {"hostPaths": ["/srv"]}}, {"hostPaths": ["/srv"]}),
        ({"allow": {"networks": ["host"]}}, {"networks": ["host"]}),
        ({"allow": {"namespaces": ["shop-a"]}}, {"namespaces": ["shop-a"]}),
        ({"allow": {"clusterResources": ["Namespace"]}}, {"clusterResources": ["Namespace"]}),
        ({"destination": {"namespace": "shop-a"}}, {"namespaces": ["shop-a"]}),
        ({"serviceAccountName": "admin"}, {"serviceAccounts": ["admin"]}),
        (
            {
                "source": {
                    "repoURL": "oci://gcr.io/shop/web",
                    "provider": "gcp",
                    "serviceAccountName": "reader",
                }
            },
            {"serviceAccounts": ["reader"]},
        ),
        ({"registryAuth": "pull"}, {"secrets": ["pull"]}),
        ({"source": SOURCE | {"secretRef": {"name": "git"}}}, {"secrets": ["git"]}),
        ({"source": chart(valuesFrom=[{"kind": "Secret", "name": "v"}])}, {"secrets": ["v"]}),
        ({"source": chart(valuesFrom=[{"kind": "ConfigMap", "name": "v"}])}, {"configs": ["v"]}),
        (
            {
                "source": chart(
                    repositories=[{"name": "r", "url": "https://r.example.com", "secretRef": {"name": "r"}}]
                )
            },
            {"secrets": ["r"]},
        ),
    ],
)
def test_whatever_an_application_asks_for_must_be_in_the_syncs_allow(spec, needed):
    refused = under({}, application(**spec))
    assert "Application shop/web (apps.yaml): spec." in refused.message.replace(".forestay.dev", "")
    assert entries(refused.allow) == needed
    assert under(needed, application(**spec)).allowed


def test_a_pattern_must_lie_within_the_syncs_and_never_gets_into_the_advice():
    assert under({"secrets": ["db-*"]}, application(allow={"secrets": ["db-eu-*", "db-us"]})).allowed
    assert under({"hostPaths": ["/srv"]}, application(allow={"hostPaths": ["/srv/app"]})).allowed
    refused = under({"secrets": ["db-*"]}, application(allow={"secrets": ["*"]}))
    assert '"*" is more than the Sync allows; narrow it' in refused.message
    assert refused.allow is None
    assert not under({"namespaces": ["shop-*"]}, application(allow={"namespaces": ["kube-system"]})).allowed


def test_what_the_sync_itself_brings_is_free_but_for_an_identity():
    brought = [thing("Secret", "git"), thing("ServiceAccount", "admin")]
    assert under({}, *brought, application(source=SOURCE | {"secretRef": {"name": "git"}})).allowed
    assert not under({}, *brought, application(serviceAccountName="admin")).allowed
    assert under({}, application(allow={"namespaces": ["shop"]}, destination={"namespace": "shop"})).allowed


@pytest.mark.parametrize("spec", [{}, {"service_account_name": "ci"}, {"serviceAccountName": None}])
def test_a_sync_with_an_account_does_not_hand_out_the_deployer(spec):
    assert "may not write as the deployer" in under({}, application(**spec), account="ci").message


def test_the_syncs_own_account_is_free_only_in_its_own_namespace():
    assert under({}, application(serviceAccountName="ci"), account="ci").allowed
    elsewhere = application("shop-a", serviceAccountName="ci")
    assert not under({"namespaces": ["shop-a"]}, elsewhere, account="ci").allowed


def test_adoption_and_other_clusters_are_not_had_through_an_application():
    adopting = application(syncPolicy={"adopt": True})
    assert "spec.syncPolicy.adopt" in under({}, adopting).message
    assert under({}, adopting, adopts=True).allowed
    assert "reaches no other cluster" in under({}, application(destination={"cluster": "edge"})).message


@pytest.mark.parametrize("consent", ["pruneVolumes", "pruneNamespaces", "pruneCRDs"])
def test_an_application_deletes_data_only_if_its_sync_may(consent):
    deleting = application(syncPolicy={"prune": True, consent: True})
    others = frozenset(CONSENTS) - {consent}
    assert under({}, deleting, consents=others).message.endswith(f"  syncPolicy:\n    {consent}: true")
    assert under({}, deleting, consents=frozenset([consent])).allowed


def test_an_application_that_cannot_be_read_is_refused():
    assert "spec.allow.secrets: Invalid value" in under({}, application(allow={"secrets": "*"})).message
    assert "spec.source: Required" in under({}, thing("Application", "web", api_version=OWN)).message
    assert "spec: Invalid" in under({}, thing("Application", "web", api_version=OWN, spec=[1])).message
    assert under({}, application(allow=None)).allowed


@pytest.mark.parametrize("kind", ["Sync", "Platform", "ModulePatch", "Policy", "Module", "Cluster"])
def test_only_a_root_sync_declares_the_other_kinds(kind):
    body = thing(kind, "a", "" if kind in ("Policy", "Module", "Cluster") else "shop", OWN)
    assert "use a root Sync" in under({"clusterResources": ["*"]}, body).message
    assert judged(ROOT, body, policies=[policy(grant={"root": True})]).allowed


def test_root_needs_its_own_grant_and_no_other():
    assert "grant.root: true" in check_claim(ROOT, rules(GRANTS)).message
    granted = [policy(grant={"root": True})]
    reaching = workload(namespace="kube-system", hostNetwork=True, serviceAccountName="any")
    assert judged(ROOT, reaching, application(allow={"privileged": True}), policies=granted).allowed
    assert not judged(ROOT, thing("Secret", "a", "forestay-system"), policies=granted).allowed
    assert not check_claim(Claim("shop", "shop", Allow(privileged=True)), rules(*granted)).allowed


def test_an_application_labels_the_sync_s_namespace_only_if_the_sync_allows_that():
    labelling = application(destination={"namespaceMetadata": {"labels": {"team": "a"}}})
    assert "spec.destination.namespaceMetadata" in under({}, labelling).message
    assert under({"namespaces": ["shop"]}, labelling).allowed
