"""Resolve names, and sort addresses by what they are, however they are spelt."""

import asyncio
import ipaddress
import socket

# The metadata services that clouds keep outside the link-local ranges.
_METADATA = {ipaddress.ip_address(text) for text in ("fd00:ec2::254", "fd20:ce::254", "100.100.100.200")}
_HOLDS_IPV4 = [ipaddress.IPv6Network(text) for text in ("::ffff:0:0/96", "64:ff9b::/96", "::/96")]
_THIS_HOST = ipaddress.IPv4Network("0.0.0.0/8")


def plain_address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    """An IPv6 address that carries an IPv4 address is that one. Raises ValueError if it is no address."""
    address = ipaddress.ip_address(text.partition("%")[0])
    if isinstance(address, ipaddress.IPv6Address):
        if any(address in network for network in _HOLDS_IPV4):
            return ipaddress.IPv4Address(address.packed[-4:])
        return address.sixtofour or address
    return address


def is_local(text: str) -> bool:
    address = plain_address(text)
    return address.is_loopback or address in _THIS_HOST


def is_forbidden(text: str) -> bool:
    """Whether it is a link-local, multicast or metadata address. Raises ValueError if it is no address."""
    address = plain_address(text)
    return address.is_link_local or address.is_multicast or address in _METADATA


async def resolve(host: str) -> list[str]:
    """Empty if DNS does not know it."""
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return []
    return list(dict.fromkeys(str(info[4][0]) for info in found))
