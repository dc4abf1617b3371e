"""Signatures and digests from end to end: Applications, Syncs, Platforms and the webhooks."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from forestay.dev import server as processes
from tests.admission.policy.builders import workload
from tests.controllers.platform.conftest import product
from tests.controllers.platform.watching import idle_workload
from tests.support.applications import config_map, deployment
from tests.support.commands import forestay
from tests.support.policies import try_create, warnings_of
from tests.support.remotes import Relay, clusters
from tests.support.source_servers import BASIC, LOGIN
from tests.support.syncs import own_kind
from tests.support.waiting import eventually

__all__ = ["clusters", "forestay", "product"]
pytestmark = pytest.mark.long


def image_in(body):
    return (body["spec"].get("template") or body)["spec"]["containers"][0]["image"]


def of_images(images, *keys, registry=None):
    return [{"images": [f"{registry or images.registry}/**"], "keys": [*map(images.key, keys)]}]


def test_an_application_runs_only_signed_commits(apps, repository, policies, git_keys, forestay):
    alice, bob = git_keys.ssh("alice@example.com"), git_keys.openpgp("Bob B <b@example.com>")

    def trust(*keys, **spec):
        rule = {"sources": [repository.url], "keys": [key.public for key in keys]}
        policies.condition(policies.write(signatures=[rule], **spec), "Ready", "True")

    trust(alice, bob)
    first = alice.commit(repository, {"a.yaml": config_map("a", by="alice")})
    app = apps.create(automated=True, stabilityWindow="0s")
    app.synced(first)
    repository.commit({"a.yaml": config_map("a", by="nobody")})
    assert "the commit has no signature" in app.call("diff", revision="main").text
    app.refresh()
    assert "the commit has no signature" in app.reports("NotAllowed")
    assert apps.live("configmaps", "a")["data"] == {"by": "alice"}

    second = bob.commit(repository, {"a.yaml": config_map("a", by="bob")})
    app.refresh()
    app.synced(second)
    assert [each["signers"][0]["key"] for each in app.read("history")["revisions"]] == [
        bob.fingerprint,
        alice.fingerprint,
    ]
    assert "alice@example.com" in forestay("history", "web").stdout

    trust(bob)
    assert "which the rule does not list" in app.ask("rollback", to=1)["lastRequest"]["refusal"]
    trust(alice)
    assert bob.fingerprint in app.reports("NotAllowed")
    trust(alice, action="warn")
    app.until(lambda status: "only warns" in str(status["warnings"]))
    app.synced(second)


def test_a_rollback_restores_what_was_signed_before_there_was_a_rule(
    apps, repository, policies, git_keys, images
):
    alice = git_keys.ssh("alice@example.com")
    for tag in ("v1", "v2"):
        images.signed(f"earlier:{tag}", "a")

    def files(tag, **data):
        web = deployment("web", f"{images.registry}/earlier:{tag}", replicas=0)
        return {"all.yaml": [web, config_map("a", **data)]}

    def follows(commit):
        app.refresh()
        app.synced(commit)

    repository.commit(files("v2", by="nobody"))
    app = apps.create(automated=True, stabilityWindow="0s")
    app.synced()
    follows(alice.commit(repository, files("v1", by="alice")))
    follows(repository.commit(files("v2", by="nobody again")))
    signatures = [{"sources": [repository.url], "keys": [alice.public]}, *of_images(images, "a")]
    policies.enforce(signatures=signatures)
    app.reports("NotAllowed")
    follows(alice.commit(repository, files("v2", by="alice again")))

    assert "stored before the rule" in app.ask("rollback", to=1)["lastRequest"]["refusal"]
    assert not app.ask("rollback", to=2)["lastRequest"].get("refusal")
    eventually(lambda: apps.live("configmaps", "a")["data"] == {"by": "alice"})
    signers = app.read("history")["revisions"][0]["signers"]
    assert signers[0]["key"] == alice.fingerprint and "earlier:v1" in signers[1]["subject"]


def test_a_moved_tag_changes_nothing_until_a_new_revision(apps, repository, policies, images):
    image, first = f"{images.registry}/moving:v1", images.push("moving:v1")
    policies.condition(policies.write(resolveDigests=True), "Ready", "True")
    commit = repository.commit({"web.yaml": deployment("web", image, replicas=0)})
    app = apps.create(automated=True, stabilityWindow="0s")
    app.synced(commit)
    assert image_in(apps.live("deployments", "web")) == f"{image}@{first}"

    second = images.push("moving:v1")
    app.patch(allow={"secrets": ["renders-again"]})
    app.refresh()
    assert second in app.call("diff", revision="main").text
    app.synced(commit)
    assert (len(app.history()), image_in(apps.live("deployments", "web"))) == (1, f"{image}@{first}")

    commit = repository.commit({"more.yaml": config_map("more")})
    app.refresh()
    app.synced(commit)
    assert image_in(apps.live("deployments", "web")) == f"{image}@{second}"
    app.ask("rollback", to=1)
    eventually(lambda: image_in(apps.live("deployments", "web")) == f"{image}@{first}")


def test_a_root_sync_meets_the_rule_that_it_declares(cluster, syncs, apps, repository, namespace, images):
    image, digest = f"{images.registry}/rooted:v1", images.push("rooted:v1")
    policy = own_kind("Policy", namespace, namespaces=[namespace], signatures=of_images(images, "a"))
    web = deployment("web", image, replicas=0, metadata={"namespace": namespace})
    commit = repository.commit({"all.yaml": [policy, web]})
    try:
        sync = syncs.root()
        assert f"{digest} has no signature" in sync.reports("NotAllowed")
        images.sign("rooted", digest, "a")
        sync.follows(commit)
        assert image_in(apps.live("deployments", "web")) == f"{image}@{digest}"
        assert [each["subject"] for each in sync.read("history")["revisions"][0]["signers"]] == [image]
    finally:
        syncs.delete_all()
        cluster.request("DELETE", f"/apis/forestay.dev/v1alpha1/policies/{namespace}")


def test_a_fleet_delivers_the_verified_digest_where_no_webhook_runs(
    syncs, clusters, repository, namespace, policies, images
):
    image, digest = f"{images.registry}/far:v1", images.signed("far:v1", "a")
    policies.enforce(signatures=of_images(images, "a"), grant={"clusters": [f"{namespace}-a"]})
    joined = clusters.join("a", {"fleet": namespace})
    repository.commit({"web.yaml": deployment("web", image, replicas=0)})
    sync = syncs.create(clusterSelector={"matchLabels": {"fleet": namespace}})
    path = f"/apis/apps/v1/namespaces/{namespace}/deployments/web"
    eventually(lambda: joined.remote.find(path))

    moved = images.push("far:v1")
    repository.commit({"more.yaml": config_map("more")})
    sync.refresh()
    assert f"{moved} has no signature" in str(sync.reports_in(joined.name, "NotAllowed"))
    assert image_in(joined.remote.find(path)) == f"{image}@{digest}"


def test_a_render_brings_its_own_pull_secret(cluster, apps, repository, policies, images):
    """The dry run reaches the webhook before the Secret exists."""
    digest = images.signed("private:v1", "a")

    class Front(BaseHTTPRequestHandler):
        def do_GET(self):
            is_known = self.headers["Authorization"] == BASIC
            self.send_response(307 if is_known else 401)
            self.send_header("Location", f"http://{images.registry}{self.path}")
            self.send_header("WWW-Authenticate", 'Basic realm="test"')
            self.end_headers()

        do_HEAD = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Front) as front:
        threading.Thread(target=front.serve_forever, args=[0.05], daemon=True).start()
        try:
            host = f"127.0.0.1:{front.server_port}"
            policies.enforce(signatures=of_images(images, "a", registry=host))
            data = {".dockerconfigjson": json.dumps({"auths": {host: LOGIN}})}
            secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "pull"}, "stringData": data}
            web = deployment("web", f"{host}/private:v1", replicas=0)
            web["spec"]["template"]["spec"]["imagePullSecrets"] = [{"name": "pull"}]
            commit = repository.commit({"all.yaml": [secret, web]})
            app = apps.create(automated=True, stabilityWindow="0s")
            app.synced(commit)
            assert image_in(apps.live("deployments", "web")) == f"{host}/private:v1@{digest}"

            other = images.signed("private:v2", "a")
            pod = workload("Pod", f"{host}/private:v2", namespace=app.namespace)
            assert "a pull Secret" in try_create(cluster, pod).text
            pod["spec"]["imagePullSecrets"] = [{"name": "pull"}]
            eventually(lambda: other in str(try_create(cluster, pod).json.get("spec")))
        finally:
            front.shutdown()


def test_the_webhooks_give_pods_the_digest_that_they_verified(cluster, namespace, policies, images):
    host, port = images.registry.split(":")
    relay = Relay(int(port))
    name = f"{host}:{relay.port}/hooked"

    def create(image, kind="Pod"):
        return try_create(cluster, workload(kind, image, namespace=namespace))

    def trust(*keys, **spec):
        return policies.enforce(signatures=of_images(images, *keys, registry=name.partition("/")[0]), **spec)

    try:
        signed, unsigned = images.signed("hooked:v1", "a"), images.push("hooked:v2")
        old = deployment("old", f"{name}:v2", replicas=0, metadata={"namespace": namespace})
        cluster.apply(old)
        policy = trust("a", "b")
        assert image_in(create(f"{name}:v1").json) == f"{name}:v1@{signed}"
        for image in (f"{name}:v2", f"{name}:v1@{unsigned}"):
            for kind in ("Pod", "Deployment"):
                response = create(image, kind)
                assert response.status == 403 and f"{unsigned} has no signature" in response.text

        eventually(lambda: "has no signature" in policies.status(policy)["violations"][0]["message"])
        old["spec"]["replicas"], old["spec"]["template"]["spec"]["nodeSelector"] = 1, {"no": "node"}
        cluster.apply(old)
        pods = f"/api/v1/namespaces/{namespace}/pods"
        pod = eventually(lambda: cluster.get(pods)["items"])[0]["metadata"]["name"]

        def debug(image):
            patch = {"spec": {"ephemeralContainers": [{"name": "debug", "image": image}]}}
            return cluster.request(
                "PATCH", f"{pods}/{pod}/ephemeralcontainers", patch, params={"dryRun": "All"}
            )

        assert debug(f"{name}:v2").status == 403
        assert debug(f"{name}:v1").json["spec"]["ephemeralContainers"][0]["image"] == f"{name}:v1@{signed}"

        relay.cut()
        assert image_in(create(f"{name}:v1").json) == f"{name}:v1@{signed}"
        assert "could not be reached" in create(f"{name}:v3").text
        trust("b")
        eventually(lambda: "which the rule does not list" in create(f"{name}:v1").text)
        trust("b", action="warn")
        eventually(lambda: "only warns" in warnings_of(create(f"{name}:v1")))
        assert image_in(create(f"{name}:v1").json) == f"{name}:v1"
    finally:
        relay.close()


@pytest.mark.exclusive
def test_a_verdict_outlasts_a_restart_with_neither_the_registry_nor_etcd(
    cluster, namespace, policies, images
):
    host, port = images.registry.split(":")
    relay = Relay(int(port))
    image, digest = f"{host}:{relay.port}/lasting:v1", images.signed("lasting:v1", "a")
    pod = workload("Pod", image, namespace=namespace)
    try:
        policies.enforce(signatures=of_images(images, "a", registry=image.partition("/")[0]))
        assert try_create(cluster, pod).status == 201
    finally:
        relay.close()
    cluster.kill_forestay()
    cluster.stop_etcd()
    processes.start_replica(cluster.site, processes.FORESTAY, cluster.forestay.port, "all")

    def runs_the_digest():
        response = try_create(cluster, pod)
        assert response.status == 201 and image_in(response.json) == f"{image}@{digest}", response

    eventually(runs_the_digest)


def test_a_platform_updates_only_to_signed_images_and_charts(product, policies, images, git_keys):
    name, vendor = f"{images.registry}/acme-core-hub", git_keys.ssh("vendor")
    images.signed("acme-core-hub:1", "a")
    digest = images.push("acme-core-hub:2")
    module = product.chart("part", "1.0.0")
    policies.enforce(signatures=[*of_images(images, "a"), {"sources": ["*"], "keys": [vendor.public]}])
    platform = product.start(idle_workload(product.namespace, "acme-core-hub", f"{name}:1"))

    platform.patch(version="2", enable=[module.name])
    message = platform.ended(1, "Refused")["lastAttempt"]["message"]
    assert f"{digest} has no signature" in message and "the commit has no signature" in message

    images.sign("acme-core-hub", digest, "a")
    vendor.tag(module.repository, "1.0.0")
    platform.patch(requestID="again")
    platform.ended(2, "Unproved")
    assert image_in(product.cluster.get(product.deployment_path("acme-core-hub"))) == f"{name}:2@{digest}"
    assert module.child.read("history")["revisions"][0]["signers"][0]["name"] == "vendor"
