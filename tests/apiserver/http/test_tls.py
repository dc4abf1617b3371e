"""The TLS layer, on both event loops, against Python's own TLS client."""

import asyncio
import random
import ssl
from contextlib import asynccontextmanager

import aiohttp
import pytest
import uvloop
from aiohttp import web

from forestay.apiserver.http.tls import ServingContext
from forestay.install.pki import Authority


async def echo(request):
    chain = request.get_extra_info("ssl_object").client_chain
    return web.Response(body=await request.read(), headers={"Client": b"".join(chain).hex()})


@asynccontextmanager
async def serving(context):
    app = web.Application(client_max_size=2**24)
    app.router.add_post("/", echo)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=context).start()
    try:
        yield f"https://127.0.0.1:{runner.addresses[0][1]}/"
    finally:
        await runner.cleanup()


def new_server(folder):
    authority = Authority.create("ca")
    files = authority.issue("server", hosts=["127.0.0.1"]).write(folder, "server")
    return files, ssl.create_default_context(cadata=authority.certificate.decode())


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
@pytest.mark.parametrize("has_certificate", [False, True])
def test_any_client_can_connect_and_send_any_size(tmp_path, run, version, has_certificate):
    files, client = new_server(tmp_path)
    client.maximum_version = version
    stranger = Authority.create("unknown").issue("stranger")
    if has_certificate:
        client.load_cert_chain(*stranger.write(tmp_path, "stranger"))
    expected = ssl.PEM_cert_to_DER_cert(stranger.certificate.decode()).hex() if has_certificate else ""

    async def exchange():
        async with serving(ServingContext(*files)) as url, aiohttp.ClientSession() as session:
            for size in (0, 1, 16_384, 16_385, 65_536, 1_000_000, 5):
                body = random.Random(size).randbytes(size)
                async with asyncio.timeout(30), session.post(url, data=body, ssl=client) as response:
                    assert (await response.read(), response.headers["Client"]) == (body, expected)

    run(exchange())


async def test_a_renewed_certificate_is_served_and_a_broken_one_is_not(tmp_path):
    files, _ = new_server(tmp_path)
    context = ServingContext(*files)
    _, trusting_the_new = new_server(tmp_path)
    async with serving(context) as url, aiohttp.ClientSession() as session:
        with pytest.raises(aiohttp.ClientConnectorCertificateError):
            await session.post(url, ssl=trusting_the_new)
        context.reload()
        files.key.write_bytes(Authority.create("other").key)
        with pytest.raises(ValueError, match="must hold a PEM certificate and its key"):
            context.reload()
        async with session.post(url, ssl=trusting_the_new) as response:
            assert response.status == 200
