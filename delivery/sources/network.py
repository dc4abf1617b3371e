"""Check the addresses that a request may reach. It connects only to those, which defeats DNS rebinding.

Whatever connects to a URL that a tenant wrote asks `Network.route` for each request, redirects included.
"""

import socket
import urllib.request
from collections.abc import Callable
from typing import NamedTuple

from forestay.admission.policy.endpoints import Contact, Endpoints, holders_by_name
from forestay.api.reasons import Reason
from forestay.api.urls import Location, parse_url
from forestay.delivery.failures import Retryable, Stalled
from forestay.delivery.sources.addresses import is_forbidden, is_local, resolve
from forestay.delivery.sources.cluster_addresses import ClusterAddresses

_NEEDS_FLAG = "which Forestay fetches only when it runs with --allow-local-sources"
_ANY_PORT = 9


class Route(NamedTuple):
    addresses: list[str]
    proxy: str | None


class PlainHttp(Stalled):
    """A host outside the cluster was to be asked without TLS."""


class Network(NamedTuple):
    allow_local: bool
    cluster: ClusterAddresses | None = None
    """Without it, only a name can show that a host is in the cluster."""

    async def route(self, location: Location, url: str, judge: Callable[[Contact], None]) -> Route:
        """Where to connect for `location`, which Policies know as `url`.

        `judge` raises to refuse. For one namespace, it is `partial(network.require, endpoints)`.
        """
        contact = Contact(url, holders_by_name(location.host), is_plain=location.scheme == "http")
        if contact.holders:
            judge(contact)
        route = await _look_up(location, self.allow_local)
        if self.cluster:
            found = await self.cluster.holders(location.host, location.port, route.addresses)
            contact = contact._replace(holders=sorted(found.union(contact.holders)))
        judge(contact)
        return _usable(route, location)

    def require(self, endpoints: Endpoints, contact: Contact) -> None:
        verdict = endpoints.check(contact)
        if verdict.allowed and not self.allow_local:
            verdict = endpoints.check_plain(contact)
        if verdict.allowed:
            return
        if contact.holders:
            raise Stalled(Reason.NOT_ALLOWED, verdict.message)
        advice = "use https://, or have a Policy name it in grant.endpoints"
        raise PlainHttp(Reason.SOURCE_REFUSED, f"{contact.url} uses http://, {_NEEDS_FLAG}; {advice}")


def check_address(host: str, text: str, allow_local: bool) -> None:
    if is_forbidden(text):
        message = f"{host} has a link-local, multicast or metadata address, which Forestay never fetches"
        raise Stalled(Reason.SOURCE_REFUSED, message)
    if is_local(text) and not allow_local:
        raise Stalled(Reason.SOURCE_REFUSED, f"{host} has a loopback address, {_NEEDS_FLAG}")


def admit(url: str, permit: Callable[[str], None], allow_local: bool, role: str = "a URL") -> Location:
    """Parse a URL, and raise if its scheme or the Policies forbid it. `role` names it in a message."""
    try:
        location = parse_url(url)
    except ValueError as error:
        raise Stalled(Reason.SOURCE_REFUSED, f"{role} {error}") from None
    if location.scheme == "file" and not allow_local:
        raise Stalled(Reason.SOURCE_REFUSED, f"{url} uses file://, {_NEEDS_FLAG}; use https://")
    permit(url)
    return location


async def find_route(location: Location, allow_local: bool) -> Route:
    """For a host that Forestay itself chose. A tenant's goes through `Network.route`."""
    return _usable(await _look_up(location, allow_local), location)


async def _look_up(location: Location, allow_local: bool) -> Route:
    addresses = await resolve(location.host)
    for address in addresses:
        check_address(location.host, address, allow_local)
    return Route(addresses, None if any(map(is_local, addresses)) else _proxy(location))


def _usable(route: Route, location: Location) -> Route:
    if not (route.addresses or route.proxy):  # behind a proxy, outside names often resolve only there
        message = f"the host {location.host} is not known to DNS; check the URL"
        raise Retryable(Reason.SOURCE_UNREACHABLE, message)
    return route


def one_address(addresses: list[str]) -> str:
    """For a program that takes only one. IPv4 goes first, unless this machine has no route to it."""
    return min(addresses, key=lambda text: (not _has_route(text), ":" in text))


def _has_route(address: str) -> bool:
    """Connecting a UDP socket only looks up the route. Nothing is sent."""
    try:
        with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM) as probe:
            probe.connect((address, _ANY_PORT))
    except OSError:
        return False
    return True


def _proxy(location: Location) -> str | None:
    proxy = urllib.request.getproxies().get(location.scheme)
    if not proxy or urllib.request.proxy_bypass(location.authority):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
