"""Images that stand in for the public ones, under their names, so that no registry is needed.

They are made from Debian's and conda-forge's programs, once, and kept in the cache.
"""

import os
import shutil
import ssl
import tempfile
from pathlib import Path

from forestay.dev.kind.configuration import node_image
from forestay.dev.kind.engine import install_kind
from forestay.dev.kind.images import BUSYBOX, PYTHON
from forestay.dev.node.packages import unpack
from forestay.install.running import run
from forestay.install.tools import DEFAULT_KUBERNETES, install_packages, install_tools, installed_once
from tests.containers.podman import private_podman

_RECIPES = Path(__file__).with_name("images")
_DEBIAN = "localhost/debian"
_CONTROL_PLANE = ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy")


def podman_for_kind():
    install_kind()
    return private_podman(more_images=_node_images())


def base_images():
    """The storage that holds Debian, Python and busybox."""

    def build(podman, scratch):
        unpack(["debootstrap"], scratch / "debootstrap")
        environment = os.environ | {"DEBOOTSTRAP_DIR": str(scratch / "debootstrap/usr/share/debootstrap")}
        debootstrap = [
            "unshare",
            "--mount",
            scratch / "debootstrap/usr/sbin/debootstrap",
            "--variant=minbase",
        ]
        run([*debootstrap, "bookworm", scratch / "root"], environment=environment)
        # The machine may reach its package mirrors through a proxy with an authority of its own.
        shutil.copy(ssl.get_default_verify_paths().cafile, scratch / "root/etc/machine-authorities.crt")
        for name, recipe in ((_DEBIAN, "debian"), (PYTHON, "python"), (BUSYBOX, "busybox")):
            podman.build(name, scratch, f"--file={_RECIPES / recipe}.Containerfile")

    return _stored("base-images", _RECIPES.glob("*.Containerfile"), build, [])


def _node_images():
    """The storages that hold a node image for kind: its programs, which are slow to pack, and the rest."""

    def build_programs(podman, scratch):
        shutil.copytree(_RECIPES / "node-programs", scratch, dirs_exist_ok=True)
        install_packages(["coredns==1.8.4"], scratch / "coredns")
        for name in (*_CONTROL_PLANE, "kubeadm", "kubelet", "kubectl"):
            shutil.copy(install_tools() / name, scratch)
        for name in ("control-plane", "pause"):
            podman.build(f"localhost/{name}", scratch, f"--target={name}")
            podman("save", f"--output={scratch / name}.tar", f"localhost/{name}")
        podman.build("localhost/node-programs", scratch)

    def build_node(podman, _):
        podman.build(node_image(DEFAULT_KUBERNETES), _RECIPES / "node")

    stores = [base_images()]
    for name, build in (("node-programs", build_programs), ("node", build_node)):
        stores.append(_stored(name, _RECIPES.glob(f"{name}/*"), build, list(stores)))
    return stores


def _stored(name, recipes, build, more_images):
    def install(storage):
        with private_podman(storage, more_images) as podman, tempfile.TemporaryDirectory() as scratch:
            build(podman, Path(scratch))

    inputs = [*(file.read_text() for file in sorted(recipes)), *map(str, more_images)]
    return installed_once(name, inputs, install)
