"""Tell whose an address is: kube-apiserver's, a node's, or that of a namespace's Service or pod.

A private address proves nothing, since a company's Git host has one too. So the cluster is asked. Its watches
start with the first question about an address other than loopback.

A load balancer's address is its Service's. But a company's Git host is often behind the cluster's own
ingress, so a DNS name that leads there counts as outside, unless the Service limits who may call it.
`externalIPs` never count for a name, or a tenant could list a public host's and keep everyone from it.
"""

import asyncio
import ipaddress
import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from forestay.admission.policy.endpoints import THE_CLUSTER
from forestay.api.errors import StatusError
from forestay.api.model import Json
from forestay.api.reasons import Reason
from forestay.api.urls import parse_endpoint
from forestay.delivery.failures import Retryable
from forestay.delivery.sources.addresses import is_local, plain_address, resolve
from forestay.kube.client import Cluster
from forestay.kube.informer import Informer
from forestay.kube.objects import annotation, dig

Range = ipaddress.IPv4Network | ipaddress.IPv6Network

_API_SERVICE = ("default", "kubernetes")
_SERVICE_RANGES = "/apis/networking.k8s.io/v1/servicecidrs"
_RUNNING = {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"}
_SOURCE_RANGES = "service.beta.kubernetes.io/load-balancer-source-ranges"
_EVERYONE = {"", "0.0.0.0/0", "::/0"}
_FRESH_SECONDS = 60
_FIRST_LIST_SECONDS = 30


class Holding(NamedTuple):
    """What one node, Service or pod has."""

    holder: str
    addresses: tuple[str, ...]
    service: str = ""
    """The name of a Service. Its endpoints count too, since they may be written by hand to lead anywhere."""
    ranges: tuple[Range, ...] = ()
    published: tuple[str, ...] = ()
    """Those of `addresses` that are open to all, and count only where a URL spells them out."""


def of_node(node: Json) -> Holding:
    """Its pod ranges hold its bridge's address, and those of pods too new to have reported theirs."""
    addresses = _normal(each["address"] for each in dig(node, "status", "addresses") or ())
    return Holding(THE_CLUSTER, addresses, ranges=_ranges(dig(node, "spec", "podCIDRs") or ()))


def of_service(service: Json) -> Holding:
    namespace, name = service["metadata"]["namespace"], service["metadata"]["name"]
    spec, balancers = service.get("spec") or {}, dig(service, "status", "loadBalancer", "ingress") or ()
    inner = [each for each in spec.get("clusterIPs") or () if each != "None"]
    balanced = [each[key] for each in balancers for key in ("ip", "hostname") if each.get(key)]
    callers = spec.get("loadBalancerSourceRanges") or (annotation(service, _SOURCE_RANGES) or "").split(",")
    if not _EVERYONE.issuperset(each.strip() for each in callers):
        inner += balanced
    addresses = _normal([*inner, *balanced, *(spec.get("externalIPs") or ())])
    holder = THE_CLUSTER if (namespace, name) == _API_SERVICE else namespace
    return Holding(holder, addresses, name, published=tuple(sorted({*addresses} - {*_normal(inner)})))


def of_pod(pod: Json) -> Holding:
    addresses = _normal(each["ip"] for each in dig(pod, "status", "podIPs") or ())
    return Holding(
        THE_CLUSTER if dig(pod, "spec", "hostNetwork") else pod["metadata"]["namespace"], addresses
    )


class AddressBook:
    def __init__(self) -> None:
        self._by_address = defaultdict[str, Counter[Holding]](Counter)
        self._ranges = Counter[Range]()

    def replace(self, old: Holding | None, new: Holding | None) -> None:
        if old:
            self._ranges -= Counter(old.ranges)
            for address in old.addresses:
                self._by_address[address] -= Counter([old])
                if not self._by_address[address]:
                    del self._by_address[address]
        if new:
            self._ranges.update(new.ranges)
            for address in new.addresses:
                self._by_address[address][new] += 1

    def find(self, host: str, *, is_spelt_out: bool = False) -> list[Holding]:
        """By an address, or a node's name. An unknown address in the cluster's ranges is the cluster's."""
        (key,) = _normal([host])
        listed = self._by_address.get(key, ())
        found = [each for each in listed if key not in each.published]
        with suppress(ValueError):
            address = plain_address(key)
            # Publishing an address must not make it a tenant's alone.
            if not found and any(address in each for each in self._ranges):
                found = [Holding(THE_CLUSTER, (key,))]
        return found + [each for each in listed if is_spelt_out and key in each.published]


class ClusterAddresses:
    """One for each process. The caller keeps `run` going."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._server = parse_endpoint(cluster.server)
        self._book = book = AddressBook()
        self._informers = [
            Informer(cluster, "/api/v1/nodes", of_node, on_change=book.replace),
            Informer(cluster, "/api/v1/services", of_service, on_change=book.replace),
            Informer(cluster, "/api/v1/pods", of_pod, params=_RUNNING, on_change=book.replace),
        ]
        self._wanted = asyncio.Event()
        self._control_plane: Holding | None = None
        self._read_at = -math.inf
        self._reading = asyncio.Lock()

    async def run(self) -> None:
        await self._wanted.wait()
        async with asyncio.TaskGroup() as tasks:
            for informer in self._informers:
                tasks.create_task(informer.run())

    async def holders(self, host: str, port: int, addresses: Sequence[str]) -> set[str]:
        """Of a host that resolves to `addresses`. Raises Retryable rather than guess."""
        if await self._is_our_way_in(host, port, addresses):
            return {THE_CLUSTER}
        if addresses and all(map(is_local, addresses)):
            return set()
        try:
            await self._load()
            found = self._book.find(host, is_spelt_out=True)
            found += [holding for each in addresses for holding in self._book.find(each)]
            for service in {each for each in found if each.service and each.holder != THE_CLUSTER}:
                behind = await self._endpoints(service.holder, service.service)
                found += [holding for each in behind for holding in self._book.find(each)]
        except (StatusError, TimeoutError) as error:
            cause = str(error) or "it did not answer"
            message = f"the cluster cannot tell whether {host} is one of its own addresses: {cause}"
            raise Retryable(Reason.SOURCE_UNREACHABLE, message) from None
        return {each.holder for each in found}

    async def _is_our_way_in(self, host: str, port: int, addresses: Sequence[str]) -> bool:
        """Only that port counts, since a load balancer before kube-apiserver may serve others too."""
        server = self._server
        if port != (server.port or 443):
            return False
        return host == server.host or not {*_normal(addresses)}.isdisjoint(
            _normal(await resolve(server.host))
        )

    async def _load(self) -> None:
        self._wanted.set()
        async with asyncio.timeout(_FIRST_LIST_SECONDS), self._reading:
            if time.monotonic() - self._read_at > _FRESH_SECONDS:
                served = await self._cluster.find(_SERVICE_RANGES) or {}  # since Kubernetes 1.33
                ranges = _ranges(text for each in served.get("items") or () for text in each["spec"]["cidrs"])
                found = Holding(THE_CLUSTER, await self._endpoints(*_API_SERVICE), ranges=ranges)
                self._book.replace(self._control_plane, found)
                self._control_plane, self._read_at = found, time.monotonic()
            for informer in self._informers:
                await informer.synced.wait()

    async def _endpoints(self, namespace: str, service: str) -> tuple[str, ...]:
        path = f"/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices"
        slices = self._cluster.items(path, {"labelSelector": f"kubernetes.io/service-name={service}"})
        endpoints = [endpoint async for each in slices for endpoint in each.get("endpoints") or ()]
        return _normal(address for each in endpoints for address in each["addresses"])


def _normal(hosts: Iterable[str]) -> tuple[str, ...]:
    def spelling(host: str) -> str:
        try:
            return str(plain_address(host))
        except ValueError:
            return host.lower()

    return tuple(dict.fromkeys(map(spelling, hosts)))


def _ranges(texts: Iterable[str]) -> tuple[Range, ...]:
    return tuple(ipaddress.ip_network(text, strict=False) for text in texts)
