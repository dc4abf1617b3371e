import ssl

import pytest
from aiohttp import web

from forestay.api.errors import StatusError
from forestay.delivery.clusters.client import RemoteCluster
from forestay.install.pki import Authority
from forestay.kube.kubeconfig import Kubeconfig


async def test_an_error_page_that_quotes_the_token_is_masked(aiohttp_server, tmp_path):
    async def complain(request):
        return web.Response(status=400, text=f"bad header: {request.headers['Authorization']}")

    authority, tls = Authority.create("proxy"), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(*authority.issue("proxy", hosts=["127.0.0.1"]).write(tmp_path, "proxy"))
    proxy = web.Application()
    proxy.router.add_get("/version", complain)
    server = await aiohttp_server(proxy, ssl=tls)
    config = Kubeconfig(
        f"https://127.0.0.1:{server.port}", authority=authority.certificate, token="s3cret-token"
    )
    cluster = RemoteCluster(config, lambda: None)
    with pytest.raises(StatusError) as refusal:
        await cluster.request("GET", "/version")
    await cluster.close()
    assert str(refusal.value) == refusal.value.message == "bad header: Bearer ***"
