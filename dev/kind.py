"""The `kind` driver. It is written from kind's documentation, and has never been run."""

import base64
import hashlib
import json
import os
import shutil
import tempfile
from pathlib import Path

import yaml

from forestay.api.model import Json
from forestay.dev.choices import Behaviour
from forestay.dev.https import LOOPBACK
from forestay.dev.in_cluster import tagged
from forestay.dev.network import REGISTRY
from forestay.dev.node.images import standalone_image
from forestay.dev.node.packages import install_runtime
from forestay.dev.site import Site
from forestay.install.errors import InstallError
from forestay.install.image.oci import Image
from forestay.install.pki import write_private
from forestay.install.running import run
from forestay.install.tools import install_program

_PACKAGE = "kubernetes-kind==0.31.0"


def cluster_name(folder: Path) -> str:
    return f"forestay-{hashlib.sha256(os.fsencode(folder)).hexdigest()[:8]}"


def configuration(api_port: int) -> Json:
    networking = {"apiServerAddress": LOOPBACK, "apiServerPort": api_port}
    return {"kind": "Cluster", "apiVersion": "kind.x-k8s.io/v1alpha4", "networking": networking}


def delete_cluster(state: Path) -> None:
    """Do nothing unless kind was asked for a cluster."""
    if (state / "kind.yaml").exists():
        name = cluster_name(state)
        _kind("delete", "cluster", f"--name={name}", f"--kubeconfig={state / 'kind.kubeconfig'}")


class Kind:
    runs_pods = True

    def __init__(self, site: Site) -> None:
        self._site = site
        self._state = site.directory.state
        self._name = cluster_name(self._state)

    def start(self) -> None:
        site, config = self._site, self._state / "kind.yaml"
        if not shutil.which("docker"):
            raise InstallError("it needs Docker, and there is no `docker` on the PATH.")
        site.report("The kind driver is untried")
        if self._name not in _kind("get", "clusters").split():
            config.write_text(json.dumps(configuration(site.settings.api_port)))
            # Without --kubeconfig, kind would edit the user's own.
            files = (f"--config={config}", f"--kubeconfig={self._state / 'kind.kubeconfig'}")
            _kind("create", "cluster", f"--name={self._name}", "--wait=5m", *files)
        self._adopt(_kind("get", "kubeconfig", f"--name={self._name}"))
        site.daemons.wait_for("kube-apiserver", lambda: site.api.probe("/readyz"), needs=[])

    def expose(self, port: int) -> None:
        raise InstallError(
            "Under kind, kube-apiserver cannot reach this machine's loopback. Use --driver node."
        )

    def push_image(self, name: str, behaviour: Behaviour) -> str:
        busybox = install_runtime(self._site.report) / "bin/busybox"
        with tempfile.TemporaryDirectory(dir=self._state) as scratch:
            return self._load(name, standalone_image(name, behaviour, busybox, Path(scratch)))

    def load_image(self, name: str, image: Image) -> str:
        return self._load(tagged(name, image), image)

    def prepare_for_etcd(self) -> Json:
        """kind has DNS, a volume provisioner and a route to registries."""
        return {}

    def _load(self, name: str, image: Image) -> str:
        with tempfile.NamedTemporaryFile(dir=self._state, suffix=".tar") as archive:
            image.write_archive(Path(archive.name), f"{REGISTRY}/{name}")
            _kind("load", "image-archive", archive.name, f"--name={self._name}")
        return f"{REGISTRY}/{name}"

    def _adopt(self, kubeconfig: str) -> None:
        """Put kind's credentials where those of the other drivers are."""
        credentials, parsed = self._site.credentials, yaml.safe_load(kubeconfig)
        cluster, user = parsed["clusters"][0]["cluster"], parsed["users"][0]["user"]
        write_private(credentials.kubeconfig("admin"), kubeconfig.encode())
        for file, data in (
            (credentials.authority("cluster"), cluster["certificate-authority-data"]),
            (credentials.identity("admin").certificate, user["client-certificate-data"]),
            (credentials.identity("admin").key, user["client-key-data"]),
        ):
            write_private(file, base64.b64decode(data))


def _kind(*arguments: str) -> str:
    return run([install_program("kind", _PACKAGE), *arguments])
