"""Whose an address is. Only servers of the test's own, on loopback, are connected to."""

import pytest

from forestay.admission.policy.endpoints import THE_CLUSTER, Endpoints
from forestay.delivery.sources.cluster_addresses import AddressBook, of_node, of_pod, of_service
from forestay.delivery.sources.network import Network
from tests.support.rendering import config_map, names


def pod(namespace, *addresses, **spec):
    status = {"podIPs": [{"ip": each} for each in addresses]}
    return of_pod({"metadata": {"namespace": namespace}, "spec": spec, "status": status})


def service(namespace, name, *addresses, balancer=(), **spec):
    metadata, status = {"namespace": namespace, "name": name}, {"loadBalancer": {"ingress": balancer}}
    return of_service({"metadata": metadata, "spec": {"clusterIPs": addresses, **spec}, "status": status})


@pytest.fixture
def book():
    book = AddressBook()
    node = {"addresses": [{"address": "192.0.2.1"}, {"address": "Node-1"}]}
    for holding in (
        of_node({"spec": {"podCIDRs": ["10.1.0.0/24"]}, "status": node}),
        pod("shop", "10.1.0.5", "fd00::5"),
        pod("shop", "192.0.2.2", hostNetwork=True),
        service("bank", "git", "10.2.0.9", externalIPs=["198.51.100.1"]),
        service("bank", "headless", "None"),
        service("default", "kubernetes", "10.2.0.1"),
    ):
        book.replace(None, holding)
    return book


@pytest.mark.parametrize(
    ("holders", "hosts"),
    [
        ([THE_CLUSTER], ["192.0.2.1", "node-1", "192.0.2.2", "10.2.0.1", "10.1.0.1", "64:ff9b::a01:1"]),
        (["shop"], ["10.1.0.5", "fd00:0::5", "::ffff:10.1.0.5"]),
        (["bank"], ["10.2.0.9"]),
        ([], ["10.3.0.1", "198.51.100.1", "git.example.com", "none"]),
    ],
)
def test_an_address_is_found_in_any_spelling(book, holders, hosts):
    for host in hosts:
        assert [each.holder for each in book.find(host)] == holders, host


def test_an_address_follows_its_pod(book):
    book.replace(None, pod("bank", "10.1.0.5"))
    book.replace(pod("shop", "10.1.0.5", "fd00::5"), None)
    assert [each.holder for each in book.find("10.1.0.5")] == ["bank"]
    assert book.find("fd00::5") == []


@pytest.mark.parametrize(("callers", "by_name"), [([], []), (["0.0.0.0/0"], []), (["10.0.0.0/8"], ["bank"])])
def test_a_load_balancer_is_its_services_unless_a_name_leads_to_an_open_one(book, callers, by_name):
    balancer = [{"ip": "203.0.113.7"}, {"hostname": "LB.example.com"}]
    book.replace(None, service("bank", "edge", balancer=balancer, loadBalancerSourceRanges=callers))
    for host in ("203.0.113.7", "lb.example.com", "198.51.100.1"):
        assert [each.holder for each in book.find(host, is_spelt_out=True)] == ["bank"]
    assert [each.holder for each in book.find("203.0.113.7")] == by_name


def test_publishing_an_address_of_the_cluster_does_not_make_it_a_tenants(book):
    book.replace(None, service("shop", "grab", externalIPs=["10.1.0.1", "192.0.2.1"]))
    for host in ("10.1.0.1", "192.0.2.1"):
        assert THE_CLUSTER in [each.holder for each in book.find(host, is_spelt_out=True)]


class OnePort:
    """Says that one of the test's servers is a Service of the namespace bank."""

    def __init__(self, server):
        self._port = int(server.url.rpartition(":")[2])

    async def holders(self, host, port, addresses):
        return {"bank"} if port == self._port else set()


@pytest.mark.parametrize("route", ["itself", "remote base"])
async def test_what_a_granted_namespace_fetched_does_not_serve_another(rendering, repository, server, route):
    commit = repository.commit({"kustomization.yaml": "resources: [a.yaml]", "a.yaml": config_map("theirs")})
    url = server.publish(repository)
    source = {"repoURL": url, "revision": commit, "secretRef": rendering.add("Secret", "git", server.ca)}
    if route == "remote base":
        repository.commit({"kustomization.yaml": f"resources: ['{url}?ref={commit}']"})
        source |= {"repoURL": repository.url, "revision": None}

    def start():
        rendering.restart()
        rendering.renderer.sources.network = Network(True, OnePort(server))

    start()
    assert f'endpoints: ["{server.url}/**"]' in await rendering.failure("NotAllowed", **source)
    assert server.requests == []
    granted = Endpoints("shop", [f"{server.url}/**"])
    assert names(await rendering.release(**source, endpoints=granted)) == ["theirs"]
    await rendering.failure("NotAllowed", **source)
    start()
    await rendering.failure("NotAllowed", **source)
    assert names(await rendering.release(**source, endpoints=Endpoints("bank"))) == ["theirs"]
