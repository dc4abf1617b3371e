"""Forestay's image: a large base that seldom changes, and a small layer of its own code.

`python -m forestay.install.image.build FOLDER` unpacks the same layers into a folder, for the Containerfile.
"""

import json
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from importlib import metadata, util
from pathlib import Path

from forestay.install.image import base, oci
from forestay.install.image.oci import USER, Files, Image, Layer, write_layer
from forestay.install.running import run
from forestay.install.tools import installed_once

CONFIG = {
    "Entrypoint": ["/usr/bin/forestay"],
    "Env": ["PATH=/usr/bin", "HOME=/tmp", "PYTHONUNBUFFERED=1"],
    "User": f"{USER}:{USER}",
}

_KEPT_SECONDS = 24 * 3600  # for a base that is not used: another checkout may still want it
_COMMAND = b"#!/usr/bin/python -P\nfrom forestay.cli.entrypoint import main\n\nmain()\n"


def forestay_image(base_layer: Layer, scratch: Path) -> Image:
    """Its code layer is a file in `scratch`."""
    return Image([base_layer, write_layer(scratch / "code.tar.gz", _code(scratch))], CONFIG)


def new_base(folder: Path) -> Layer:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        return write_layer(folder / "base.tar.gz", base.base_files(Path(scratch)))


def cached_base(report: Callable[[str], None]) -> Layer:
    """Built again only when its recipe changes, or a library of this environment does."""

    def build(folder: Path) -> None:
        report(f"Building the base of Forestay's image in {folder}. This is done once")
        for other in folder.parent.glob("image-*"):
            if time.time() - other.stat().st_mtime > _KEPT_SECONDS:
                shutil.rmtree(other)
        folder.mkdir()
        (folder / "digests.json").write_text(json.dumps(new_base(folder)[1:]))

    recipe = [Path(str(module.__file__)).read_text() for module in (base, oci)]
    inputs = [*recipe, *base.PACKAGES, *base.requirements(), *base.installed_versions()]
    folder = installed_once("image", inputs, build)
    folder.touch()
    return Layer(folder / "base.tar.gz", *json.loads((folder / "digests.json").read_text()))


def _code(scratch: Path) -> Files:
    version = metadata.version("forestay")
    description = f"Metadata-Version: 2.1\nName: forestay\nVersion: {version}\n"
    files = {
        "usr/bin/forestay": _COMMAND,
        f"{base.SITE_PACKAGES}/forestay-{version}.dist-info/METADATA": description.encode(),
    }
    root = Path(__file__).parents[2]  # a checkout, which has other folders too, or the installed package
    for marker in root.glob("*/__init__.py"):
        if util.find_spec(f"forestay.{marker.parent.name}"):
            for path in marker.parent.rglob("*"):
                if path.is_file() and "__pycache__" not in path.parts:
                    place = f"{base.SITE_PACKAGES}/forestay/{path.relative_to(root)}"
                    files[place] = path.read_bytes()
    return files | _compiled(files, scratch / "compiled")


def _compiled(files: dict[str, bytes], folder: Path) -> dict[str, bytes]:
    """In a new process: the bytes depend on which strings the compiling process has met before."""
    for place in (each for each in files if each.endswith(".py")):
        (folder / place).parent.mkdir(parents=True, exist_ok=True)
        (folder / place).write_bytes(files[place])
    compile_all = [sys.executable, "-SP", "-m", "compileall", "-qf", "--invalidation-mode=unchecked-hash"]
    run([*compile_all, "-d", "/usr", "usr"], environment={"PYTHONHASHSEED": "0"}, cwd=folder)
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*.pyc")}


def unpack(image: Image, folder: Path) -> None:
    folder.mkdir()
    for layer in image.layers:
        run(["tar", "--extract", "--preserve-permissions", "--file", layer.file, "--directory", folder])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        unpack(forestay_image(new_base(Path(name)), Path(name)), Path(sys.argv[1]))
