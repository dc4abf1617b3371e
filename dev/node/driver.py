"""Start the control plane and the nodes in their sandboxes, in the order that they need each other."""

import tempfile
from functools import cached_property
from pathlib import Path

from forestay.api.model import Json
from forestay.dev.choices import Behaviour
from forestay.dev.control_plane import CLIENT_FLAGS, start_api_server, start_controllers
from forestay.dev.in_cluster import tagged
from forestay.dev.network import FIRST_NODE, node_ids
from forestay.dev.node import cgroups
from forestay.dev.node.addons import start_dns, start_provisioner
from forestay.dev.node.etcd_image import etcd_image
from forestay.dev.node.images import Images
from forestay.dev.node.links import Links
from forestay.dev.node.machine import check_machine
from forestay.dev.node.packages import install_runtime
from forestay.dev.node.programs import NodePrograms
from forestay.dev.node.sandbox import Sandbox
from forestay.dev.site import Site, flags
from forestay.install.errors import InstallError
from forestay.install.image.build import cached_base, forestay_image
from forestay.install.image.oci import Image


class Node:
    runs_pods = True

    def __init__(self, site: Site) -> None:
        self._site = site
        self._sandboxes = [
            Sandbox(site.directory, site.daemons, each) for each in node_ids(site.settings.nodes)
        ]
        self._first = self._sandboxes[0]

    def start(self) -> None:
        site, first = self._site, self._first
        check_machine([site.directory.path, site.tools])
        if cgroups.is_v2():
            site.report("This machine uses cgroup v2, on which the node driver is untried")
        for sandbox in self._sandboxes:
            sandbox.start(self._runtime / "bin")
        self._links.connect()
        first.relay_inwards(site.settings.api_port)
        nodes = [NodePrograms(site, sandbox, self._runtime) for sandbox in self._sandboxes]
        for node in nodes:
            node.start_runtime()
        start_api_server(site, first.in_network(), self._api_server_flags())
        for node in nodes:
            node.start_kubelet()
        self._start_scheduler()
        for node in nodes:
            node.wait_for_registry()
        self.images().push_base(self._runtime / "bin/busybox")
        for node in nodes:
            node.start_proxy()
        start_controllers(site, first.in_network())
        if site.settings.service_proxy_port:
            first.proxy_services(site.settings.service_proxy_port)
        if site.settings.addons:
            start_provisioner(site)
            start_dns(site, first, self._runtime / "bin/busybox")
        for node in nodes:
            node.wait_until_ready()

    def cut_power(self, name: str) -> None:
        """End a node and its pods without a word to their peers. `start` brings it back, with its disk."""
        for sandbox in self._sandboxes[1:]:
            if sandbox.node.name == name:
                self._links.unplug(sandbox)  # first, or the kernel would close each connection in good order
                sandbox.destroy()
                return
        raise InstallError(f"{name} is not one of the nodes that the cluster can do without.")

    def expose(self, port: int) -> None:
        self._first.relay_outwards(port)

    def push_image(self, name: str, behaviour: Behaviour) -> str:
        return self.images().push(name, behaviour)

    def forestay_image(self, scratch: Path) -> Image:
        return forestay_image(cached_base(self._site.report), scratch)

    def load_image(self, name: str, image: Image) -> str:
        return self.images().push_built(tagged(name, image), image)

    def prepare_for_etcd(self) -> Json:
        """The nodes have no way to the registry of the chart's own image."""
        with tempfile.TemporaryDirectory(dir=self._first.folder) as scratch:
            return {
                "image": self.load_image("forestay-dev/etcd", etcd_image(Path(scratch), self._site.report))
            }

    def images(self) -> Images:
        """Every node's registry serves what is pushed to the first's."""
        return Images([*self._first.in_network(), self._site.tools / "crane"], self._first.folder)

    @cached_property
    def _runtime(self) -> Path:
        return install_runtime(self._site.report)

    @property
    def _links(self) -> Links:
        return Links(self._sandboxes, self._runtime / "bin/busybox")

    def _api_server_flags(self) -> dict[str, object]:
        client = self._site.credentials.identity("admin")
        return {
            "advertise-address": FIRST_NODE.address,
            "kubelet-client-certificate": client.certificate,
            "kubelet-client-key": client.key,
            "kubelet-certificate-authority": self._site.credentials.authority("cluster"),
            "kubelet-preferred-address-types": "InternalIP",
        }

    def _start_scheduler(self) -> None:
        site, name = self._site, "kube-scheduler"
        settings = CLIENT_FLAGS | {"kubeconfig": site.credentials.kubeconfig(name)}
        site.daemons.ensure(name, [*self._first.in_network(), site.tools / name, *flags(settings)])
