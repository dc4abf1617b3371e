"""Addresses inside a cluster. They exist only in its network namespaces, so all clusters share them."""

from typing import NamedTuple

BRIDGE = "cni0"
POD_RANGE = "10.244.0.0/16"
SERVICE_RANGE = "10.96.0.0/16"
API_SERVICE_ADDRESS = "10.96.0.1"
DOMAIN = "cluster.local"
REGISTRY_PORT = 5000
REGISTRY = f"localhost:{REGISTRY_PORT}"


class NodeId(NamedTuple):
    """One node, and the names and addresses that follow from its number, which starts at 1."""

    number: int

    def own(self, name: str) -> str:
        """This node's name for something that every node has, such as a daemon or a file."""
        return name if self.number == 1 else f"{name}-{self.number}"

    @property
    def name(self) -> str:
        return self.own("forestay-dev")

    @property
    def address(self) -> str:
        """Also the gateway of its pods."""
        return f"10.244.{self.number - 1}.1"

    @property
    def pod_range(self) -> str:
        return f"10.244.{self.number - 1}.0/24"

    @property
    def link_address(self) -> str:
        """On the network between the nodes."""
        return f"10.243.0.{self.number}"


def node_ids(count: int) -> list[NodeId]:
    return [NodeId(number) for number in range(1, count + 1)]


# It also carries the control plane and DNS.
FIRST_NODE = NodeId(1)
