import asyncio
import socket

import pytest

from forestay.dev.node.service_proxy import carry, is_inside


@pytest.mark.parametrize("host", ["10.96.3.4", "10.244.0.7"])
def test_it_leads_to_services_and_pods(host):
    assert is_inside(host)


@pytest.mark.parametrize("host", ["127.0.0.1", "10.244.0.1", "192.0.2.1", "localhost", "::1", ""])
def test_it_leads_nowhere_else(host):
    assert not is_inside(host)


async def test_a_malformed_target_is_explained():
    near, far = socket.socketpair()
    with near:
        near.sendall(b"CONNECT localhost:99999 HTTP/1.1\r\n\r\n")
        await carry(*await asyncio.open_unix_connection(sock=far))
        assert near.recv(100).startswith(b"HTTP/1.1 400 The URL must have a port from 1 to 65535")
