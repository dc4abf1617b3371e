"""The programs that every node runs: a registry, containerd, kubelet and kube-proxy."""

from functools import cached_property
from pathlib import Path

from forestay.dev import network
from forestay.dev.daemons import NotYet
from forestay.dev.node.configuration import Configuration, write_configuration
from forestay.dev.node.images import Images
from forestay.dev.node.machine import SYSTEM_PATH
from forestay.dev.node.sandbox import NODE_DAEMONS, Sandbox
from forestay.dev.site import Site, flags
from forestay.install.errors import InstallError
from forestay.install.running import Command, run

_UNUSABLE_TAINTS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


class NodePrograms:
    def __init__(self, site: Site, sandbox: Sandbox, runtime: Path) -> None:
        self._site = site
        self._sandbox = sandbox
        self._runtime = runtime
        self._node = sandbox.node
        self._path = f"/api/v1/nodes/{self._node.name}"
        self.images = Images([*sandbox.in_network(), site.tools / "crane"], sandbox.folder)

    def start_runtime(self) -> None:
        self._start("registry", ["docker-registry", "serve", self._files.registry])
        self._start("containerd", ["containerd", "--config", self._files.containerd])

    def start_kubelet(self) -> None:
        self._site.announce(f"the node {self._node.name}", *map(self._node.own, ("kubelet", "kube-proxy")))
        settings: dict[str, object] = {
            "config": self._files.kubelet,
            "node-ip": self._node.address,
            "kubeconfig": self._site.credentials.kubeconfig(self._node.own("kubelet")),
        }
        self._start("kubelet", [self._site.tools / "kubelet", *flags(settings)])

    def wait_for_registry(self) -> None:
        self._site.daemons.wait_for("the registry", self._check_registry, needs=[self._node.own("registry")])

    def start_proxy(self) -> None:
        site, needs = self._site, [self._node.own(name) for name in ("containerd", "kubelet")]
        site.daemons.wait_for("kubelet", lambda: site.api.probe(self._path), needs=needs)
        settings: dict[str, object] = {
            "proxy-mode": "iptables",
            "cluster-cidr": network.POD_RANGE,
            "conntrack-max-per-core": 0,  # the table's size is a setting of the whole machine
            "oom-score-adj": 0,
            "kubeconfig": site.credentials.kubeconfig("kube-proxy"),
        }
        self._start("kube-proxy", [site.tools / "kube-proxy", *flags(settings)])

    def wait_until_ready(self) -> None:
        daemons, needs = self._site.daemons, [*map(self._node.own, NODE_DAEMONS), "kube-scheduler"]
        daemons.wait_for(f"the node {self._node.name}", self._check_node, needs=needs)
        daemons.wait_for("Services to be routed", self._check_routing, needs=needs)

    @cached_property
    def _files(self) -> Configuration:
        return write_configuration(self._site, self._node, self._runtime)

    def _start(self, name: str, command: Command) -> None:
        environment = {"PATH": f"{self._runtime / 'bin'}:{SYSTEM_PATH}", "HOME": str(self._sandbox.folder)}
        self._site.daemons.ensure(self._node.own(name), [*self._sandbox.inside(), *command], environment)

    def _check_registry(self) -> None:
        try:
            self.images.check_registry()
        except InstallError as error:
            raise NotYet(error) from None

    def _check_node(self) -> None:
        node = self._site.api.probe(self._path).json
        for condition in node["status"]["conditions"]:
            if condition["type"] == "Ready" and condition["status"] != "True":
                raise NotYet(condition["message"])
        for taint in node["spec"].get("taints", ()):
            if taint["key"] in _UNUSABLE_TAINTS:
                raise NotYet(f"it has the taint {taint['key']}")

    def _check_routing(self) -> None:
        rules = run([*self._sandbox.in_network(), self._runtime / "bin/iptables-save", "-t", "nat"])
        if f"--to-destination {network.FIRST_NODE.address}:{self._site.settings.api_port}" not in rules:
            raise NotYet("kube-proxy has no rule for the Service `kubernetes`")
