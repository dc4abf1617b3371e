"""Signing in, with tokens from the real kube-apiserver and the rights that the controllers ship with."""

import asyncio
import base64
import shlex
import subprocess
import time

import pytest
import yaml
from aiohttp import web

from forestay.api.clouds import CloudIdentity
from forestay.api.limits import Limits
from forestay.api.reasons import Reason
from forestay.api.urls import parse_url
from forestay.delivery.clouds.logins import CloudLogins
from forestay.delivery.clusters.link import CloudCluster, Link
from forestay.delivery.failures import Failure
from forestay.kube.client import Cluster
from tests.support.clouds import ACR, ANNOTATIONS, CLUSTERS, CODECOMMIT, DEVOPS, ECR, GAR, KEYS, clouds
from tests.support.rendering import chart_files, config_map, names, rendering
from tests.support.sops import encrypt, secret
from tests.support.source_servers import authority, registry, server
from tests.support.waiting import eventually, eventually_async

__all__ = ["authority", "clouds", "encrypt", "registry", "rendering", "server"]

REGISTRIES = {"aws": ECR, "gcp": GAR, "azure": ACR}


class Tenant:
    def __init__(self, cluster, namespace, home):
        self.cluster, self.namespace = cluster, namespace
        self.ahead = 0
        self.logins = CloudLogins(home, lambda: time.time() + self.ahead)

    def account(self, name="reader", annotations=ANNOTATIONS):
        metadata = {"name": name, "namespace": self.namespace, "annotations": annotations}
        self.cluster.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})

    def lend(self, name="reader", annotations=ANNOTATIONS):
        """Outside a pod, the controllers are the user `forestay`."""
        self.account(name, annotations)
        right = ["--verb=create", "--resource=serviceaccounts/token", f"--resource-name={name}"]
        self.cluster.kubectl("-n", self.namespace, "create", "role", name, *right)
        self.cluster.kubectl(
            "-n", self.namespace, "create", "rolebinding", name, f"--role={name}", "--user=forestay"
        )
        eventually(lambda: self.may_ask("forestay", name))

    def may_ask(self, user, name="reader"):
        path = f"/api/v1/namespaces/{self.namespace}/serviceaccounts/{name}/token"
        return self.cluster.request("POST", path, {"spec": {}}, user=user).status == 201

    async def sign_in(self, provider="gcp", name="reader", namespace=None, host=None):
        location = parse_url(f"oci://{host or REGISTRIES[provider]}/web")
        return await self.logins.for_source(
            namespace or self.namespace, CloudIdentity(provider, name), location
        )

    async def failure(self, reason, *arguments, **options):
        with pytest.raises(Failure) as caught:
            await self.sign_in(*arguments, **options)
        assert caught.value.reason == reason, caught.value
        return caught.value.message


@pytest.fixture
async def tenant(cluster, namespace, clouds):
    home = await Cluster.connect(cluster.site.credentials.kubeconfig("forestay"))
    yield Tenant(cluster, namespace, home)
    await home.close()


@pytest.fixture
def published(clouds, registry, tools, tmp_path):
    clouds.registry = registry
    for name, content in chart_files().items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content if isinstance(content, str) else yaml.safe_dump(content))
    for command in (
        ["package", "chart"],
        ["push", "--plain-http", "web-1.0.0.tgz", f"oci://{registry}/charts"],
    ):
        subprocess.run([tools / "helm", *command], cwd=tmp_path, check=True, capture_output=True)


async def test_charts_come_from_each_clouds_registry(tenant, clouds, rendering, published):
    tenant.lend()
    rendering.renderer.clouds = tenant.logins
    for provider, host in REGISTRIES.items():
        identity = {"provider": provider, "serviceAccountName": "reader"}
        direct = {"ref": f"oci://{host}/charts/web", "version": "1.0.0"}
        listed = direct | {"ref": "own/web"}
        listed["repositories"] = [{"name": "own", "url": f"oci://{host}/charts", **identity}]
        for source in ({"chart": direct, **identity}, {"chart": listed}):
            assert names(await rendering.release(scope=tenant.namespace, repoURL=None, **source)) == [
                "app-web"
            ]
        await rendering.failure(
            Reason.AUTHENTICATION_FAILED, scope=tenant.namespace, repoURL=None, chart=direct
        )
    assert clouds.signed_in == [f"system:serviceaccount:{tenant.namespace}:reader"] * 3


@pytest.mark.parametrize(("provider", "host"), [("aws", CODECOMMIT), ("azure", DEVOPS)])
async def test_git_comes_from_the_clouds_host(tenant, clouds, rendering, repository, provider, host):
    tenant.lend()
    rendering.renderer.clouds = tenant.logins
    repository.commit({"a.yaml": config_map("one")})
    clouds.url = f"https://{host}"
    source = {"repoURL": clouds.publish(repository), "provider": provider, "serviceAccountName": "reader"}
    assert names(await rendering.release(scope=tenant.namespace, **source)) == ["one"]
    await rendering.failure(Reason.REFERENCE_NOT_FOUND, scope="default", **source)


async def test_a_files_key_comes_from_each_clouds_service(
    tenant, clouds, rendering, repository, encrypt, server, tmp_path
):
    async def tell_the_key(request):
        return web.json_response({"data": {"ciphertext": (await request.json())["plaintext"]}})

    server.intercept = tell_the_key
    (tmp_path / "ca.crt").write_bytes(server.ca["ca.crt"])
    environment = {"VAULT_TOKEN": "any", "VAULT_CACERT": str(tmp_path / "ca.crt")}
    options = {"keys": [f"--hc-vault-transit={server.url}/v1/a/keys/b"], "environment": environment}
    document = yaml.safe_load(await asyncio.to_thread(encrypt, secret(password="hunter2"), **options))
    [told] = document["sops"].pop("hc_vault")
    document["sops"] |= {kind: [entry | {"enc": told["enc"]}] for kind, entry in KEYS.values()}
    repository.commit({"db.yaml": yaml.safe_dump(document, sort_keys=False)})
    tenant.lend()
    rendering.renderer.clouds = tenant.logins
    for provider in KEYS:
        decryption = {"provider": provider, "serviceAccountName": "reader"}
        release = await rendering.release(scope=tenant.namespace, decryption=decryption)
        assert release.objects[0].body == secret(password="hunter2")
        await rendering.failure(Reason.REFERENCE_NOT_FOUND, scope="default", decryption=decryption)
    assert clouds.signed_in == [f"system:serviceaccount:{tenant.namespace}:reader"] * 3


async def test_a_google_service_account_is_impersonated(tenant, clouds):
    tenant.lend(
        annotations=ANNOTATIONS | {"iam.gke.io/gcp-service-account": "reader@shop.iam.gserviceaccount.com"}
    )
    assert clouds.issued[(await tenant.sign_in()).login[1]] == "google"
    assert "federated" in clouds.issued.values()


async def test_an_account_must_be_lent_and_the_message_says_how(tenant, clouds, cluster):
    tenant.lend("other")
    await tenant.failure(Reason.REFERENCE_NOT_FOUND)
    tenant.account()
    _, *commands = (await tenant.failure(Reason.AUTHENTICATION_FAILED)).splitlines()
    controllers = "system:serviceaccount:forestay-system:forestay-controllers"
    assert not tenant.may_ask(controllers)
    for command in commands:
        cluster.run(*shlex.split(command))
    eventually(lambda: tenant.may_ask(controllers))
    await tenant.failure(Reason.NOT_ALLOWED, name="forestay-controllers", namespace="forestay-system")
    await tenant.failure(Reason.SOURCE_REFUSED, name="other", host="localhost")
    assert clouds.signed_in == []


async def test_annotations_are_checked_before_anything_is_sent(tenant, clouds):
    tenant.lend(annotations={"azure.workload.identity/tenant-id": "../common"})
    for provider, key in [("aws", "role-arn"), ("gcp", "identity-provider"), ("azure", "tenant-id")]:
        assert f"{key}, with" in await tenant.failure(Reason.AUTHENTICATION_FAILED, provider)
    assert clouds.signed_in == []


async def test_a_token_is_kept_for_one_account_until_shortly_before_its_end(tenant, clouds):
    tenant.lend()
    tenant.lend("other")
    first, same = await asyncio.gather(tenant.sign_in(), tenant.sign_in())
    other = await tenant.sign_in(name="other")
    assert first.login == same.login != other.login and first.key != other.key
    tenant.ahead = 3200
    assert (await tenant.sign_in()).login == first.login
    tenant.ahead = 3400
    renewed = await tenant.sign_in()
    assert renewed.login != first.login and renewed.key == first.key
    tenant.account(annotations=ANNOTATIONS | {"changed": "yes"})
    assert (await tenant.sign_in()).login != renewed.login


@pytest.mark.parametrize("pause", ["60", "Mon, 01 Jan 2024 00:01:00 GMT"])
async def test_an_outage_is_bridged_while_the_token_lasts(tenant, clouds, pause):
    async def busy(request):
        return web.Response(
            status=503, headers={"Retry-After": pause, "Date": "Mon, 01 Jan 2024 00:00:00 GMT"}
        )

    tenant.lend()
    first = await tenant.sign_in()
    clouds.override = busy
    for tenant.ahead in (3400, 3430):
        assert (await tenant.sign_in()).login == first.login
    assert len(clouds.requests) == 1
    tenant.ahead = 3610
    assert "HTTP 503" in await tenant.failure(Reason.SOURCE_UNREACHABLE)


async def test_no_answer_shows_a_token_or_leads_it_elsewhere(tenant, clouds):
    async def quote(request):
        token = (await request.post())["subject_token"]
        return web.json_response({"error_description": f"{token} is not trusted"}, status=400)

    async def redirect(request):
        return web.Response(status=307, headers={"Location": f"https://{ACR}/"})

    async def page(request):
        return web.Response(text=f"<html>{await request.text()}")

    tenant.lend()
    for answer, reason, ending in [
        (quote, Reason.AUTHENTICATION_FAILED, ": *** is not trusted"),
        (redirect, Reason.SOURCE_UNREACHABLE, f"HTTP 307 to ServiceAccount {tenant.namespace}/reader"),
        (page, Reason.SOURCE_UNREACHABLE, "is not in its documented form"),
    ]:
        clouds.override, tenant.ahead = answer, tenant.ahead + 60
        assert (await tenant.failure(reason)).endswith(ending)
    assert [request.host for request in clouds.requests] == ["sts.googleapis.com"] * 3


async def test_eks_gets_a_signed_url_for_its_name_and_only_in_the_roles_account(tenant):
    tenant.lend()
    identity = CloudIdentity("aws", "reader")
    login = await tenant.logins.for_cluster(tenant.namespace, identity, CLUSTERS["aws"])
    url = base64.urlsafe_b64decode(login.token.removeprefix("k8s-aws-v1.") + "==").decode()
    assert url.startswith("https://sts.eu-west-1.amazonaws.com/?Action=GetCallerIdentity&")
    assert "X-Amz-SignedHeaders=host%3Bx-k8s-aws-id" in url
    with pytest.raises(Failure, match="must be in the cluster's account"):
        await tenant.logins.for_cluster(tenant.namespace, identity, CLUSTERS["aws"].replace("123", "999"))


@pytest.mark.parametrize("provider", ["gcp", "azure"])
async def test_a_cluster_is_reached_where_its_cloud_says_and_a_new_token_keeps_the_client(
    tenant, clouds, cluster, namespace, provider
):
    """The stand-in hands out tokens that the real API server accepts."""

    def token_of(name):
        tenant.account(name)
        binding = [f"{namespace}-{name}", "--clusterrole=view", f"--serviceaccount={namespace}:{name}"]
        cluster.kubectl("create", "clusterrolebinding", *binding)
        return cluster.kubectl("-n", namespace, "create", "token", name).stdout.strip()

    async def user_of(client):
        review = await client.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
        return review["status"]["userInfo"]["username"].rpartition(":")[2]

    tenant.lend()
    clouds.cluster_token, second = token_of("first"), token_of("second")
    link = Link(Limits(), lambda: None, lambda token: None)
    link.use(CloudCluster(tenant.logins, namespace, CloudIdentity(provider, "reader"), CLUSTERS[provider]))
    running = asyncio.create_task(link.run())
    try:
        client = await eventually_async(lambda: link.standing and link.standing.client)
        assert await user_of(client) == "first"
        assert (link.standing.server, link.standing.token) == (f"https://{clouds.cluster_address}", None)
        clouds.cluster_token, tenant.ahead = second, 3400
        link._look_now.set()

        async def renewed():
            return await user_of(client) == "second"

        await eventually_async(renewed)
        assert link.standing.client is client
    finally:
        running.cancel()
        await asyncio.wait([running])
