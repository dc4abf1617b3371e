"""What people do with kubectl, through the real kube-apiserver."""

import json

import yaml

from tests.apiserver.samples import application, policy


def test_the_life_of_an_object(api, namespace):
    def kubectl(*arguments, **options):
        return api.kubectl("-n", namespace, *arguments, **options).stdout

    manifest = yaml.safe_dump(application())
    assert "created" in kubectl("apply", "-f", "-", input=manifest)
    assert "unchanged" in kubectl("apply", "-f", "-", input=manifest)
    changed = application(spec={"syncPolicy": {"interval": "9m"}})
    difference = api.kubectl("-n", namespace, "diff", "-f", "-", input=changed, check=False)
    assert "+    interval: 9m" in difference.stdout
    assert "configured" in kubectl("apply", "-f", "-", input=changed)
    assert "serverside-applied" in kubectl("apply", "--server-side", "-f", "-", input=changed)
    kubectl("label", "fapp", "web", "team=shop")
    kubectl("patch", "fapp", "web", "--type=merge", "-p", '{"spec":{"syncPolicy":{"historyMax":3}}}')
    kubectl("wait", "fapp/web", "--for=jsonpath={.spec.syncPolicy.historyMax}=3")

    header, row = kubectl("get", "forestay", "-l", "team=shop", "-o", "wide").splitlines()
    assert header.split()[:3] == ["NAME", "SYNC", "HEALTH"]
    assert "web" in row and "file:///nonexistent/repository" in row
    assert json.loads(kubectl("get", "fapp", "web", "-o", "json"))["metadata"]["generation"] == 3
    assert "deleted" in kubectl("delete", "fapp", "web")
    assert kubectl("get", "fapp", "-o", "name") == ""


def test_a_cluster_scoped_kind(api, namespace):
    api.kubectl("apply", "-f", "-", input=policy(namespace, namespace="ignored"))
    stored = json.loads(api.kubectl("get", "fpol", namespace, "-o", "json").stdout)
    assert "namespace" not in stored["metadata"]
    api.kubectl("delete", "fpol", namespace)


def test_kubectl_reports_a_misspelt_field(api, namespace):
    body = application(spec={"syncPolicy": {"prnue": True}})
    result = api.kubectl("-n", namespace, "apply", "-f", "-", input=body, check=False)
    assert result.returncode and 'unknown field "spec.syncPolicy.prnue"' in result.stderr


def test_resources_are_listed(api):
    listed = api.kubectl("api-resources", "--api-group=forestay.dev", "--no-headers").stdout
    rows = [line.split() for line in listed.splitlines()]
    assert ["applications", "fapp", "forestay.dev/v1alpha1", "true", "Application"] in rows
    assert ["policies", "fpol", "forestay.dev/v1alpha1", "false", "Policy"] in rows
