"""Start the control plane and the node's programs in the sandbox, in the order that they need each other."""

import tempfile
from functools import cached_property
from pathlib import Path

from forestay.api.model import Json
from forestay.dev import network
from forestay.dev.choices import Behaviour
from forestay.dev.control_plane import CLIENT_FLAGS, start_api_server, start_controllers
from forestay.dev.daemons import NotYet
from forestay.dev.in_cluster import tagged
from forestay.dev.node import cgroups
from forestay.dev.node.configuration import write_configuration
from forestay.dev.node.images import Images
from forestay.dev.node.machine import SYSTEM_PATH, check_machine
from forestay.dev.node.packages import install_runtime
from forestay.dev.node.sandbox import Sandbox
from forestay.dev.node.volumes import STORAGE_CLASS, provide_volumes
from forestay.dev.site import Site, flags
from forestay.install.errors import InstallError
from forestay.install.image.build import etcd_image
from forestay.install.image.oci import Image
from forestay.install.running import Command, run

_NODE_PATH = f"/api/v1/nodes/{network.NODE_NAME}"
_NOT_READY_TAINT = "node.kubernetes.io/not-ready"
_DAEMONS = ("registry", "containerd", "kubelet", "kube-scheduler", "kube-proxy")


class Node:
    runs_pods = True

    def __init__(self, site: Site) -> None:
        self._site = site
        self._sandbox = Sandbox(site.directory, site.daemons)

    def start(self) -> None:
        site, sandbox = self._site, self._sandbox
        check_machine([site.directory.path, site.tools])
        if cgroups.is_v2():
            site.report("This machine uses cgroup v2, on which the node driver is untried")
        sandbox.start(self._runtime / "bin")
        sandbox.relay_inwards(site.settings.api_port)
        files = write_configuration(sandbox.folder, self._runtime, site.credentials)
        registry = self._runtime / "bin/docker-registry"
        site.daemons.ensure("registry", [*sandbox.in_network(), registry, "serve", files.registry])
        self._start_inside("containerd", ["containerd", "--config", files.containerd])
        start_api_server(site, sandbox.in_network(), self._api_server_flags())
        self._start_node(files.kubelet)
        start_controllers(site, sandbox.in_network())
        if site.settings.service_proxy_port:
            sandbox.proxy_services(site.settings.service_proxy_port)
        site.daemons.wait_for("the node", self._check_node, needs=_DAEMONS)
        site.daemons.wait_for("Services to be routed", self._check_routing, needs=_DAEMONS)

    def expose(self, port: int) -> None:
        self._sandbox.relay_outwards(port)

    def push_image(self, name: str, behaviour: Behaviour) -> str:
        return self.images().push(name, behaviour)

    def load_image(self, name: str, image: Image) -> str:
        return self.images().push_built(tagged(name, image), image)

    def prepare_for_etcd(self) -> Json:
        """The node has no DNS, no volume provisioner and no way to a registry."""
        site, folder = self._site, self._sandbox.folder
        provide_volumes(site.api, folder, len(network.ETCD_ADDRESSES))
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            image = self.load_image("forestay-dev/etcd", etcd_image(site.tools / "etcd", Path(scratch)))
        return {"image": image, "addresses": network.ETCD_ADDRESSES, "storageClassName": STORAGE_CLASS}

    @cached_property
    def _runtime(self) -> Path:
        return install_runtime(self._site.report)

    def images(self) -> Images:
        return Images([*self._sandbox.in_network(), self._site.tools / "crane"], self._sandbox.folder)

    def _api_server_flags(self) -> dict[str, object]:
        client = self._site.credentials.identity("admin")
        return {
            "advertise-address": network.NODE_ADDRESS,
            "kubelet-client-certificate": client.certificate,
            "kubelet-client-key": client.key,
            "kubelet-certificate-authority": self._site.credentials.authority("cluster"),
            "kubelet-preferred-address-types": "InternalIP",
        }

    def _start_node(self, kubelet_file: Path) -> None:
        site = self._site
        site.announce("the node", "kubelet", "kube-scheduler", "kube-proxy")
        kubelet: dict[str, object] = {"config": kubelet_file, "node-ip": network.NODE_ADDRESS}
        self._start_inside("kubelet", self._client("kubelet", kubelet))
        scheduler = self._client("kube-scheduler", CLIENT_FLAGS)
        site.daemons.ensure("kube-scheduler", [*self._sandbox.in_network(), *scheduler])
        site.daemons.wait_for("the registry", self._check_registry, needs=["registry"])
        self.images().push_base(self._runtime / "bin/busybox")
        site.daemons.wait_for("kubelet", lambda: site.api.probe(_NODE_PATH), needs=["containerd", "kubelet"])
        proxy: dict[str, object] = {
            "proxy-mode": "iptables",
            "cluster-cidr": network.POD_RANGE,
            "conntrack-max-per-core": 0,  # the table's size is a setting of the whole machine
            "oom-score-adj": 0,
        }
        self._start_inside("kube-proxy", self._client("kube-proxy", proxy))

    def _client(self, name: str, settings: dict[str, object]) -> Command:
        kubeconfig = self._site.credentials.kubeconfig(name)
        return [self._site.tools / name, *flags(settings | {"kubeconfig": kubeconfig})]

    def _start_inside(self, name: str, command: Command) -> None:
        environment = {"PATH": f"{self._runtime / 'bin'}:{SYSTEM_PATH}", "HOME": str(self._sandbox.folder)}
        self._site.daemons.ensure(name, [*self._sandbox.inside(), *command], environment)

    def _check_registry(self) -> None:
        try:
            self.images().check_registry()
        except InstallError as error:
            raise NotYet(error) from None

    def _check_node(self) -> None:
        node = self._site.api.probe(_NODE_PATH).json
        for condition in node["status"]["conditions"]:
            if condition["type"] == "Ready" and condition["status"] != "True":
                raise NotYet(condition["message"])
        if any(taint["key"] == _NOT_READY_TAINT for taint in node["spec"].get("taints", ())):
            raise NotYet(f"it has the taint {_NOT_READY_TAINT}")

    def _check_routing(self) -> None:
        rules = run([*self._sandbox.in_network(), self._runtime / "bin/iptables-save", "-t", "nat"])
        if f"--to-destination {network.NODE_ADDRESS}:{self._site.settings.api_port}" not in rules:
            raise NotYet("kube-proxy has no rule for the Service `kubernetes`")
