from aiohttp import web

from forestay.kube.client import Cluster
from forestay.kube.kubeconfig import Kubeconfig


async def test_a_list_without_items_is_empty(aiohttp_raw_server):
    """Kubernetes 1.30 answers so when there is no admission policy."""

    async def answer(request):
        return web.json_response({"kind": "ValidatingAdmissionPolicyList", "metadata": {}})

    server = await aiohttp_raw_server(answer)
    cluster = await Cluster.log_in(Kubeconfig(f"http://127.0.0.1:{server.port}"))
    try:
        assert [item async for item in cluster.items("/policies")] == []
    finally:
        await cluster.close()
