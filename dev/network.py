"""Addresses inside a cluster. They exist only in the node's network namespace, so all clusters share them."""

NODE_NAME = "forestay-dev"
NODE_ADDRESS = "10.244.0.1"
BRIDGE = "cni0"
POD_RANGE = "10.244.0.0/24"
SERVICE_RANGE = "10.96.0.0/16"
API_SERVICE_ADDRESS = "10.96.0.1"
# From the low end of the range, which Kubernetes hands out last.
ETCD_ADDRESSES = ["10.96.0.20", "10.96.0.21", "10.96.0.22"]
REGISTRY_PORT = 5000
REGISTRY = f"localhost:{REGISTRY_PORT}"
