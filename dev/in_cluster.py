"""The production installation, in a local cluster."""

import asyncio
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Protocol

from forestay.api.errors import StatusError
from forestay.api.model import Json
from forestay.dev.site import Site
from forestay.install.errors import InstallError
from forestay.install.image.oci import Image

_SECONDS = 300


class Host(Protocol):
    def forestay_image(self, scratch: Path) -> Image:
        """Build it. Its layers may be files in `scratch`."""

    def load_image(self, name: str, image: Image) -> str:
        """Make the image available to pods, under a tag of its own, and return its full name."""

    def prepare_for_etcd(self) -> Json:
        """Provide what the chart's etcd needs here, and return the values under `etcd` that say so."""


def tagged(name: str, image: Image) -> str:
    """A node caches images by tag."""
    return f"{name}:{image.digest.removeprefix('sha256:')[:12]}"


def local_values(site: Site, host: Host) -> Json:
    """Load the images, and return the values that name them. Every other value keeps its default."""
    with tempfile.TemporaryDirectory(dir=site.directory.state) as scratch:
        image = host.load_image("forestay", host.forestay_image(Path(scratch)))
    return {"image": image, "etcd": host.prepare_for_etcd()}


def install_forestay(site: Site, host: Host) -> None:
    """Returns once it answers. Values that `forestay install` was given since the last time stay."""
    from forestay.install import installing  # slow to import, and most clusters never need it
    from forestay.kube.client import Cluster

    site.report("Loading Forestay's image")
    values, helm = local_values(site, host), site.tools / "helm"

    async def install() -> None:
        cluster = await Cluster.connect(site.credentials.kubeconfig("admin"))
        try:
            earlier = await installing.earlier_values(cluster)
            wanted = (earlier if "etcd" in earlier else values) | {"image": values["image"]}
            workloads = await installing.install(cluster, helm, wanted, site.report)
            await installing.wait_for_installation(cluster, workloads, _SECONDS)
        finally:
            await cluster.close()

    site.report("Installing Forestay in the cluster")
    with ThreadPoolExecutor(1) as thread:  # the caller may have an event loop of its own
        try:
            thread.submit(asyncio.run, install()).result()
        except StatusError as error:
            raise InstallError(str(error)) from None
