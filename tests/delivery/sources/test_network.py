"""The address guard, as a pure check: nothing here opens a connection."""

import asyncio

import pytest

from forestay.api.urls import parse_url
from forestay.delivery.failures import Stalled
from forestay.delivery.sources.network import Route, check_address, find_route


@pytest.mark.parametrize(
    "address",
    ["169.254.0.9", "fe80::9%1", "::ffff:169.254.0.9", "64:ff9b::a9fe:9", "2002:a9fe:9::", "fd00:ec2::254"],
)
def test_link_local_addresses_are_never_allowed(address):
    with pytest.raises(Stalled, match="never"):
        check_address("host", address, allow_local=True)


@pytest.mark.parametrize("address", ["127.0.0.1", "127.9.9.9", "::1", "::", "0.0.0.0", "::ffff:127.0.0.1"])
def test_loopback_needs_the_flag(address):
    check_address("host", address, allow_local=True)
    with pytest.raises(Stalled, match="--allow-local-sources"):
        check_address("host", address, allow_local=False)


@pytest.fixture
async def dns(monkeypatch):
    addresses = []

    async def answer(*_, **__):
        return [(0, 0, 0, "", (address, 0)) for address in addresses]

    monkeypatch.setattr(asyncio.get_running_loop(), "getaddrinfo", answer)
    monkeypatch.setenv("https_proxy", "proxy.example.com:3128")
    monkeypatch.setenv("no_proxy", "inside.example.com")
    return addresses


async def test_every_address_of_a_name_is_checked(dns):
    dns += ["192.0.2.1", "169.254.0.9"]
    with pytest.raises(Stalled, match="never"):
        await find_route(parse_url("https://git.example.com/web"), allow_local=True)


async def test_private_addresses_pass_and_proxy_settings_apply(dns):
    dns += ["10.0.0.1"]
    inside, outside = (parse_url(f"https://{name}.example.com/web") for name in ("inside", "git"))
    assert await find_route(inside, allow_local=False) == Route(["10.0.0.1"], None)
    assert (await find_route(outside, allow_local=False)).proxy == "http://proxy.example.com:3128"
