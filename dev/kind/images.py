"""Images for kind's nodes. Their Linux programs come from public images, since a Mac has none to give."""

import gzip
import shutil
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from forestay.api.model import Json
from forestay.dev.kind.engine import Engine
from forestay.dev.network import REGISTRY
from forestay.install.errors import InstallError
from forestay.install.image.build import CONFIG
from forestay.install.image.oci import Files, Image, Layer, read_layer, write_archive, write_layer
from forestay.install.tools import cache_directory

BUSYBOX = "docker.io/library/busybox:1.37.0-musl"
PYTHON = "docker.io/library/python:3.11-slim-bookworm"  # as in the Containerfile

_BUILT = "localhost/forestay:dev"
_CHECKOUT = Path(__file__).parents[2]


class Images:
    def __init__(self, engine: Engine, cluster: str, scratch: Path, report: Callable[[str], None]) -> None:
        self._engine = engine
        self._cluster = cluster
        self._scratch = scratch
        self._report = report

    def load(self, images: Mapping[str, Image]) -> None:
        """Put each on every node, as localhost:5000/NAME, where the node driver has its registry."""
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            archive = Path(folder, "images.tar")
            write_archive(archive, {f"{REGISTRY}/{name}": image for name, image in images.items()})
            self._engine.kind("load", "image-archive", archive, f"--name={self._cluster}")

    def derive(self, base: str, files: Files, configs: Mapping[str, Json]) -> None:
        """Load one image for each name in `configs`. All have the public image's files, and these."""
        below, architecture = _flattened(self._engine, base, cache_directory() / "exported", self._report)
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            layers = [below, write_layer(Path(folder, "layer.tar.gz"), files)]
            self.load({name: Image(layers, config, architecture) for name, config in configs.items()})


def build_containerfile(engine: Engine, folder: Path, report: Callable[[str], None]) -> Image:
    """Forestay's image. Its layer is a file in `folder`."""
    recipe = _CHECKOUT / "Containerfile"
    if not recipe.exists():
        raise InstallError(
            "On this system Forestay's image is built from the Containerfile. "
            "Run `make install` in a checkout, and use its .venv/bin/forestay."
        )
    report("Building the Containerfile. This takes a few minutes")
    engine.run("build", f"--file={recipe}", f"--tag={_BUILT}", _CHECKOUT)
    layer, architecture = _flattened(engine, _BUILT, folder, report)
    return Image([layer], CONFIG, architecture)


def _flattened(engine: Engine, image: str, folder: Path, report: Callable[[str], None]) -> tuple[Layer, str]:
    """The image's files as one layer, which is kept in `folder`, and the processor that they are for."""
    stored = engine.image(image, report)
    file = folder / f"{stored.id}.tar.gz"
    if not file.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            plain, packed = Path(scratch, "plain"), Path(scratch, "packed")
            engine.export(image, plain)
            with plain.open("rb") as source, gzip.open(packed, "wb", compresslevel=1) as target:
                shutil.copyfileobj(source, target)
            with suppress(FileExistsError):  # another process has made it meanwhile, and may be reading it
                file.hardlink_to(packed)
    return read_layer(file), stored.architecture
