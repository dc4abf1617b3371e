"""`forestay check --live` finds what this version would refuse among what a cluster has stored."""

import json

import pytest
import yaml

from tests.controllers.application.deleting import claim
from tests.controllers.application.tenants import chart
from tests.controllers.application.test_references import ingress, stateful_set
from tests.support.applications import config_map, deployment, secret
from tests.support.commands import error_of, invoke


@pytest.mark.parametrize(
    ("flags", "error"),
    [
        ((), "give the files"),
        (("-f", "x", "-A"), "need --live"),
        (("--live", "--kube-version=1.30"), "leave out"),
    ],
)
def test_flags_that_do_not_go_together_are_refused(flags, error, tmp_path):
    assert error in error_of(invoke("check", *flags, kubeconfig=tmp_path / "none", code=2))


@pytest.mark.long
@pytest.mark.usefixtures("checking")
def test_it_says_what_each_stored_application_must_add(apps, repository, cluster, namespace):
    here = {"namespace": namespace}
    cluster.apply(
        claim("data-db-0", here), secret("theirs", here), deployment("billing", replicas=0, metadata=here)
    )
    found = '{{ (lookup "apps/v1" "Deployment" .Release.Namespace "billing").kind | quote }}'
    reader = chart(f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: copy}}\ndata:\n  a: {found}\n")
    shedding = stateful_set("sheds")
    shedding["spec"] |= {"replicas": 2, "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}
    repository.commit({"shrinks/all.yaml": shedding})
    shrinks = apps.create("shrinks", source={"path": "shrinks"}, automated=True, stabilityWindow="0s")
    shrinks.synced()
    shedding["spec"]["replicas"] = 1
    repository.commit(
        {
            "shrinks/all.yaml": shedding,
            "fine/all.yaml": [config_map("map"), ingress("web", "tls"), stateful_set("own")],
            "takes/all.yaml": [stateful_set(), ingress("other", "theirs")],
            **{f"wide/{name}": text for name, text in chart('{{ lookup "v1" "Node" "" "" }}').items()},
            **{f"reads/{name}": text for name, text in reader.items()},
        }
    )
    apps.create("fine", source={"path": "fine"}, automated=True, stabilityWindow="0s").synced()
    apps.create("takes", source={"path": "takes"})
    apps.create("reads", source={"chart": {"path": "reads"}})
    apps.create("wide", source={"chart": {"path": "wide"}})
    apps.create("waits", source={"path": "fine"}, spec={"dependsOn": [{"namespace": "bank", "name": "db"}]})
    api_server = yaml.safe_load(cluster.kubeconfig.read_text())["clusters"][0]["cluster"]["server"]
    apps.create("inside", source={"repoURL": f"{api_server}/shop.git"})

    flags = ("--live", "-n", namespace, "--allow-local-sources", "-o", "json")
    result = invoke("check", *flags, kubeconfig=cluster.kubeconfig, code=1)
    items = {each["name"]: each for each in json.loads(result.stdout)["items"]}
    assert items["fine"]["result"] == "Passed", items["fine"]
    assert items["takes"].get("allow") == {"secrets": ["theirs"], "volumes": ["data-db-0"]}, items["takes"]
    assert items["reads"].get("allow") == {"objects": ["Deployment.apps/billing"]}, items["reads"]
    assert "would delete the claim data-sheds-1" in items["shrinks"]["message"]
    assert 'observe: ["bank"]' in items["waits"]["message"]
    assert "grant.endpoints" in items["inside"]["message"]
    assert items["wide"].get("grant") == {"clusterResources": ["Node"]}, items["wide"]
