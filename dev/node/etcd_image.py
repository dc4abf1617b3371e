"""An image of etcd 3.5, like the chart's default. It is Debian 13's build: conda-forge stops at 3.4."""

from collections.abc import Callable
from pathlib import Path

from forestay.dev.node.packages import unpack_from_debian
from forestay.install.image.oci import USER, Files, Image, Link, write_layer
from forestay.install.tools import installed_once

_SUITE = "trixie"
_PACKAGES = ("etcd-server", "libc6")


def etcd_image(scratch: Path, report: Callable[[str], None]) -> Image:
    def install(prefix: Path) -> None:
        report(f"Unpacking Debian 13's etcd into {prefix}")
        unpack_from_debian(_SUITE, _PACKAGES, prefix / "root")

    root = installed_once("etcd", [_SUITE, *_PACKAGES], install) / "root"
    needed = [root / "usr/bin/etcd", *root.glob("usr/lib*/**/ld-linux*"), *root.glob("usr/lib/*/lib*.so.*")]
    files: Files = {
        **{str(path.relative_to(root)): path for path in needed},
        "lib": Link("usr/lib"),
        "lib64": Link("usr/lib64"),
    }
    return Image(
        [write_layer(scratch / "etcd.tar.gz", files)], {"Env": ["PATH=/usr/bin"], "User": f"{USER}:{USER}"}
    )
