"""What only the cluster can tell: whose a claim or a Secret is that a render's controllers would use."""

import pytest

from tests.controllers.application.deleting import CLAIMS, claim, remove
from tests.controllers.application.tenants import chart, manifest, printed_blocks
from tests.support.applications import config_map, deployment, secret
from tests.support.repository import Repository
from tests.support.waiting import eventually

pytestmark = pytest.mark.long
QUICK = {"automated": True, "stabilityWindow": "0s", "interval": "1h"}


def stateful_set(name="db", template="data"):
    body = deployment(name, kind="StatefulSet")
    body["spec"]["template"]["spec"]["nodeSelector"] = {"no": "node"}
    body["spec"]["volumeClaimTemplates"] = [claim(template)]
    return body


def ingress(name, tls):
    backend = {"service": {"name": "web", "port": {"number": 80}}}
    spec = {"defaultBackend": backend, "tls": [{"secretName": tls}]}
    body = manifest("networking.k8s.io/v1", "Ingress", name, spec=spec)
    body["metadata"]["annotations"] = {"cert-manager.io/cluster-issuer": "acme"}
    return body


def test_a_stateful_set_does_not_find_someone_elses_claim_by_name(apps, repository, cluster, namespace):
    cluster.apply(claim("data-db-3", {"namespace": namespace}))
    repository.commit({"db.yaml": stateful_set()})
    app = apps.create(**QUICK)
    allow = printed_blocks(app.reports("NotAllowed"))["allow"]
    assert allow == {"volumes": ["data-db-3"]}
    assert apps.live("statefulsets", "db") is None
    app.patch(allow=allow)
    app.synced()

    running = apps.live("statefulsets", "db")["metadata"]["uid"]
    app.patch(allow={"volumes": []})
    assert printed_blocks(app.reports("NotAllowed"))["allow"] == allow
    assert apps.live("statefulsets", "db")["metadata"]["uid"] == running


def test_the_claims_that_a_stateful_set_made_go_back_only_to_its_source(apps, repository, tmp_path):
    theirs = Repository(tmp_path / "theirs")
    theirs.commit({"db.yaml": stateful_set()})
    repository.commit({"ours/db.yaml": stateful_set()})
    app = apps.create(source={"path": "ours"}, deletionPolicy="delete", **QUICK)
    app.synced()
    eventually(lambda: apps.live(CLAIMS, "data-db-0"))
    commit = repository.commit({"ours/map.yaml": config_map("map")})
    app.refresh()
    app.synced(commit)
    remove(app)

    other = apps.create("other", source={"repoURL": theirs.url}, **QUICK)
    assert 'would mount the claim "data-db-0"' in other.reports("NotAllowed")
    remove(other)
    apps.create("renamed", source={"path": "ours"}, **QUICK).synced()


def test_a_secret_that_an_operator_makes_is_the_renders_own_but_not_one_that_was_there(
    apps, repository, cluster, namespace
):
    def issue(name, certificate):
        annotations = {"cert-manager.io/certificate-name": certificate}
        cluster.apply(secret(name, {"namespace": namespace, "annotations": annotations}))

    def push(files):
        commit = repository.commit(files)
        app.refresh()
        return commit

    user = deployment("web", replicas=0, envFrom=[{"secretRef": {"name": "tls"}}])
    repository.commit({"web.yaml": user, "ingress.yaml": ingress("web", "tls")})
    app = apps.create(**QUICK)
    app.synced()
    issue("tls", "tls")
    issue("theirs", "theirs")
    app.synced(push({"map.yaml": config_map("map")}))
    app.synced(push({"ingress.yaml": ingress("renamed", "tls")}))

    push({"second.yaml": ingress("second", "theirs")})
    assert 'would write the Secret "theirs", which is someone else\'s' in app.reports("NotAllowed")
    cluster.request("DELETE", f"/api/v1/namespaces/{namespace}/secrets/theirs")
    app.ask()
    app.synced()


def test_a_chart_looks_up_the_secret_that_was_made_for_it(apps, repository, cluster, namespace):
    found = '{{ (lookup "v1" "Secret" .Release.Namespace "tls").kind | default "none" }}'
    template = f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: seen}}\ndata:\n  kind: {found}\n"
    repository.commit(chart(template) | {"templates/ingress.yaml": ingress("web", "tls")})
    app = apps.create(source={"chart": {"path": "."}}, **QUICK)
    app.synced()
    cluster.apply(secret("tls", {"namespace": namespace}))
    commit = repository.commit(chart(template, "1.0.1"))
    app.refresh()
    app.synced(commit)
    assert apps.live("configmaps", "seen")["data"] == {"kind": "Secret"}


def test_a_chart_does_not_read_the_environment_of_another_workload(apps, repository, cluster, namespace):
    theirs = deployment("billing", replicas=0, env=[{"name": "KEY", "value": "hunter2"}])
    theirs["metadata"]["namespace"] = namespace
    cluster.apply(theirs)
    found = '(lookup "apps/v1" "Deployment" .Release.Namespace "billing")'
    template = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: copy}\ndata:\n  all: "
    repository.commit(chart(template + "{{ " + found + " | toJson | quote }}\n"))
    app = apps.create(source={"chart": {"path": "."}}, **QUICK)
    allow = printed_blocks(app.reports("NotAllowed"))["allow"]
    assert allow == {"objects": ["Deployment.apps/billing"]}
    assert "hunter2" not in str([app.status, app.read("diff")])
    app.patch(allow=allow)
    app.synced()
    assert "hunter2" in apps.live("configmaps", "copy")["data"]["all"]
