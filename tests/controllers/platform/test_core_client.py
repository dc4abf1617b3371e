"""The client against the example's core, running as a pod."""

import pytest

from forestay.api.reasons import Reason
from forestay.controllers.platform.core.client import CoreClient
from forestay.controllers.platform.core.route import SecretKey
from forestay.delivery.failures import Failure
from forestay.kube.client import Cluster
from tests.support.platforms import FIRST_STATES
from tests.support.waiting import eventually_async


@pytest.fixture
async def core_at(cluster):
    client = await Cluster.connect(cluster.kubeconfig)
    yield lambda access: CoreClient(client, access, cluster.site.settings.service_proxy)
    await client.close()


async def listed(core):
    try:
        return await core.pipelines()
    except Failure as failure:
        raise AssertionError(failure) from None


def service(kit, name, **spec):
    metadata = {"name": name, "namespace": kit.namespace}
    spec = {"ports": [{"port": 1717}]} | spec
    kit.cluster.apply({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec})


@pytest.mark.long
async def test_the_protocol_and_its_refusals(kit, core_at):
    core = core_at(kit.access())
    assert await eventually_async(lambda: listed(core)) == FIRST_STATES
    assert await core.release_channel() == "ga"

    kit.set_pipelines({"orders": "running", "slow": "stuck", "archive": "stopped"})
    for pipeline in ("slow", "orders", "orders", "gone"):
        await core.pause(pipeline)
    paused = {"orders": "maintenance", "slow": "draining", "archive": "stopped"}
    await eventually_async(lambda: kit.pipelines() == paused)
    kit.cluster.kubectl("delete", "pods", "-n", kit.namespace, "-l", "app=acme-core-hub")
    assert await eventually_async(lambda: listed(core)) == paused
    for pipeline in ("slow", "orders", "gone"):
        await core.resume(pipeline)
    running = {"orders": "running", "slow": "running", "archive": "stopped"}
    assert kit.pipelines() == running

    service(kit, "headless", clusterIP="None", selector={"app": "acme-core-hub"})
    service(kit, "other", selector={"app": "acme-chronos"})
    service(kit, "by-hand")
    service(kit, "alias", type="ExternalName", externalName="localhost", selector={"app": "acme-core-hub"})
    for working in (
        kit.access(url="https://acme-core-hub:1717"),
        kit.access(url="https://headless:1717", insecure_skip_verify=True, ca_secret=None),
        kit.access(token_secret="acme-core-hub", license_secret=SecretKey("missing", "license")),
    ):
        assert await eventually_async(lambda: listed(core_at(working))) == running  # noqa: B023

    for fields, reason, says in (
        ({"url": "https://other:1717"}, Reason.NOT_ALLOWED, "does not select the core's pods"),
        ({"url": "https://by-hand:1717"}, Reason.NOT_ALLOWED, "does not select the core's pods"),
        ({"url": "https://alias:1717"}, Reason.NOT_ALLOWED, "does not select the core's pods"),
        ({"url": "https://acme-core-hub.elsewhere.svc:1717"}, Reason.NOT_ALLOWED, "not in the namespace"),
        ({"url": "https://core.example.com"}, Reason.INVALID_SPEC, "must name a Service"),
        ({"url": "https://missing:1717"}, Reason.REFERENCE_NOT_FOUND, "Service missing does not exist"),
        ({"url": "https://acme-core-hub"}, Reason.INVALID_SPEC, "has no port 443"),
        ({"url": "https://headless:1717"}, Reason.AUTHENTICATION_FAILED, "not trusted for headless"),
        ({"ca_secret": None}, Reason.AUTHENTICATION_FAILED, "not trusted"),
        ({"ca_secret": SecretKey("acme-core-hub", "token")}, Reason.AUTHENTICATION_FAILED, "PEM"),
        ({"license_secret": None}, Reason.AUTHENTICATION_FAILED, "denied GET /pipelines"),
        ({"license_secret": SecretKey("acme-core-hub", "token")}, Reason.AUTHENTICATION_FAILED, "/modules"),
        ({"license_secret": SecretKey("acme-core-hub", "x")}, Reason.REFERENCE_NOT_FOUND, "has no key x"),
    ):
        with pytest.raises(Failure, match=says) as refusal:
            await core_at(kit.access(**fields)).pipelines()
        assert refusal.value.reason == reason, fields

    kit.silence_core()
    with pytest.raises(Failure, match="did not answer GET /pipelines"):
        await core.pipelines()
    kit.wake_core()
    assert await core.pipelines() == running
