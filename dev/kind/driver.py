"""Make a kind cluster, and tie it to a Forestay that runs on this machine."""

import hashlib
import json
import os
import sys
from functools import cached_property
from pathlib import Path

from forestay.api.model import Json
from forestay.dev.choices import Behaviour
from forestay.dev.control_plane import check_controllers
from forestay.dev.daemons import NotYet
from forestay.dev.in_cluster import tagged
from forestay.dev.kind import near_end
from forestay.dev.kind.configuration import configuration, node_image
from forestay.dev.kind.engine import Engine, find_engine, install_kind
from forestay.dev.kind.images import BUSYBOX, PYTHON, Images, build_containerfile
from forestay.dev.network import REGISTRY
from forestay.dev.node.images import NOBODY, check_name, web_server_files
from forestay.dev.site import Site
from forestay.install.errors import InstallError
from forestay.install.image.build import cached_base, forestay_image
from forestay.install.image.oci import Files, Folder, Image
from forestay.install.pki import Authority

_CONFIGURATION = "kind.yaml"
_ENGINE = "kind-engine"
_CREATED = "kind-created"
_TUNNEL_LABEL = "forestay.dev/tunnel-of"
_ANY_REGISTRY = "/etc/containerd/certs.d/_default"
# containerd heeds the capabilities only of a server that is named. Its older versions insist on the table.
_NO_PULLS = 'server = "https://registry.invalid"\ncapabilities = ["push"]\n[host]'
_CONFINED = ("--read-only", "--cap-drop=ALL", f"--user={NOBODY}")


def cluster_name(folder: Path) -> str:
    return f"forestay-{hashlib.sha256(os.fsencode(folder)).hexdigest()[:8]}"


def delete_cluster(state: Path) -> None:
    """Do nothing unless kind was asked for a cluster."""
    if (state / _CONFIGURATION).exists():
        engine, name = _running_engine(state), cluster_name(state)
        engine.remove_containers(f"{_TUNNEL_LABEL}={name}")  # Podman keeps a node whose network they use
        engine.kind("delete", "cluster", f"--name={name}", _own_kubeconfig(state))


class Kind:
    runs_pods = True

    def __init__(self, site: Site) -> None:
        self._site = site
        self._state = site.directory.state
        self._name = cluster_name(self._state)
        self._control_plane = f"{self._name}-control-plane"

    def start(self) -> None:
        site = self._site
        if not (self._state / _CREATED).exists():
            self._create()
        elif nodes := self._nodes():
            self._engine.run("start", *nodes)  # they are stopped after a restart of the engine
        else:
            raise InstallError(
                f"{self._engine.name} no longer has the cluster {self._name}. "
                "Run `forestay dev down`, then `up` again."
            )
        site.daemons.wait_for("kube-apiserver", lambda: site.api.probe("/readyz"), needs=[])
        if port := site.settings.service_proxy_port:
            self._start_tunnel("service-proxy", near_end.PROXY, port)
        site.daemons.wait_for("the built-in controllers", lambda: check_controllers(site), needs=[])
        site.daemons.wait_for("the nodes", self._check_nodes, needs=[])

    def expose(self, port: int) -> None:
        """kube-apiserver is on its node's own network, so its loopback is the node's."""
        self._start_tunnel(f"relay-{port}", near_end.RELAY, port)

    def push_image(self, name: str, behaviour: Behaviour) -> str:
        check_name(name)
        files: Files = {path: text.encode() for path, text in web_server_files(name, behaviour).items()}
        config = {"Cmd": ["sh", "/serve"], "Env": ["PATH=/bin"], "User": str(NOBODY)}
        self.images().derive(BUSYBOX, {**files, "www": Folder()}, {name: config})
        return f"{REGISTRY}/{name}"

    def forestay_image(self, scratch: Path) -> Image:
        if sys.platform == "linux":
            return forestay_image(cached_base(self._site.report), scratch)
        return build_containerfile(self._engine, self._state / "images", self._site.report)

    def load_image(self, name: str, image: Image) -> str:
        self.images().load({tagged(name, image): image})
        return f"{REGISTRY}/{tagged(name, image)}"

    def prepare_for_etcd(self) -> Json:
        """kind has DNS, a volume provisioner and a route to registries."""
        return {}

    def images(self) -> Images:
        return Images(self._engine, self._name, self._state, self._site.report)

    @cached_property
    def _engine(self) -> Engine:
        return _running_engine(self._state)

    def _create(self) -> None:
        site, file = self._site, self._state / _CONFIGURATION
        delete_cluster(self._state)  # what an `up` that was killed has left
        (self._state / _ENGINE).write_text(find_engine().name)
        install_kind()  # before the file is written, from when on `down` and the next driver need the program
        self._engine.image(node_image(site.settings.kubernetes), site.report)
        site.report(f"Starting Kubernetes with kind and {self._engine.name}")
        file.write_text(json.dumps(configuration(site.settings)))
        self._engine.kind(
            "create", "cluster", f"--name={self._name}", f"--config={file}", _own_kubeconfig(self._state)
        )
        site.credentials.adopt(
            site.settings.api_port, self._authority("ca"), self._authority("front-proxy-ca")
        )
        if not site.settings.addons:
            self._strip()
        (self._state / _CREATED).touch()

    def _authority(self, name: str) -> Authority:
        certificate, key = (
            self._engine.run(
                "exec", self._control_plane, "cat", f"/etc/kubernetes/pki/{name}.{part}"
            ).encode()
            for part in ("crt", "key")
        )
        return Authority(certificate, key)

    def _strip(self) -> None:
        """Take away the default StorageClass, and pulling: a manifest may name any image in the world."""
        write = f'mkdir -p {_ANY_REGISTRY} && echo "$0" >{_ANY_REGISTRY}/hosts.toml'
        for node in self._nodes():
            self._engine.run("exec", node, "sh", "-c", write, _NO_PULLS)
        self._engine.run("exec", self._control_plane, "kubectl", "delete", "storageclass", "standard")

    def _nodes(self) -> list[str]:
        return self._engine.kind("get", "nodes", f"--name={self._name}").split()

    def _check_nodes(self) -> None:
        for node in self._site.api.probe("/api/v1/nodes").json["items"]:
            for taint in node["spec"].get("taints", ()):
                if taint["key"] in ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"):
                    raise NotYet(f"{node['metadata']['name']} has the taint {taint['key']}")

    def _start_tunnel(self, name: str, role: str, port: int) -> None:
        """Its far end is a container on the network of the first node, which has no Python of its own."""
        daemons, ready = self._site.daemons, self._state / f"{name}.ready"
        if not daemons.process(name):
            engine, own_label = self._engine, f"forestay.dev/tunnel={self._name}-{port}"
            engine.image(PYTHON, self._site.report)
            engine.remove_containers(own_label)
            ready.unlink(missing_ok=True)
            python = [
                *(engine.name, "run", "--rm", "--interactive", *_CONFINED),
                *(f"--label={_TUNNEL_LABEL}={self._name}", f"--label={own_label}"),
                "--log-driver=none",  # its output is the traffic
                "--stop-timeout=0",
                *(f"--network=container:{self._control_plane}", PYTHON, "python"),
            ]
            command = [sys.executable, "-m", near_end.__name__, role, str(port), str(ready), *python]
            daemons.ensure(name, command, os.environ)
        daemons.wait_for(name, ready.stat, needs=[name])


def _running_engine(state: Path) -> Engine:
    """A cluster keeps the engine that it was made with."""
    record = state / _ENGINE
    engine = Engine(record.read_text() if record.exists() else "docker")
    try:
        engine.check()
    except InstallError as error:
        raise InstallError(
            f"The cluster's nodes are containers of {engine.name}, but {str(error).rstrip('.')}.\n"
            f"If they are gone for good, delete {state}."
        ) from None
    return engine


def _own_kubeconfig(state: Path) -> str:
    """Without this flag, kind would edit the user's."""
    return f"--kubeconfig={state / 'kind.kubeconfig'}"
