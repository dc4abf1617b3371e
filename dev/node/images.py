"""Test images, built from a static busybox and pushed to the node's own registry."""

import io
import platform
import re
import tarfile
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from forestay.dev.choices import Behaviour
from forestay.dev.network import REGISTRY
from forestay.dev.node.machine import ARCHITECTURES
from forestay.install.errors import InstallError
from forestay.install.image.oci import Image
from forestay.install.running import Command, run

# Also the sandbox image of every pod, because the usual one is out of reach.
BASE_IMAGE = f"{REGISTRY}/forestay-dev/busybox:base"

_NAME_AND_TAG = re.compile(r"[a-z0-9]+([._/-][a-z0-9]+)*:\w[\w.-]{0,127}", re.ASCII)
NOBODY = 65534


class Images:
    def __init__(self, crane: Command, scratch: Path) -> None:
        self._crane = crane
        self._scratch = scratch

    def push_base(self, busybox: Path) -> None:
        layer = io.BytesIO()
        with tarfile.open(fileobj=layer, mode="w") as archive:
            for folder, mode in (("bin", 0o755), ("etc", 0o755), ("tmp", 0o1777)):
                archive.addfile(_entry(folder, tarfile.DIRTYPE, mode))
            _add_file(archive, "bin/busybox", busybox.read_bytes())
            for applet in sorted(set(run([busybox, "--list"]).split()) - {"busybox"}):
                link = _entry(f"bin/{applet}", tarfile.SYMTYPE)
                link.linkname = "busybox"
                archive.addfile(link)
        self._with_layer(layer, "append", "--oci-empty-base", f"--new_tag={BASE_IMAGE}", "--new_layer")
        system = f"--set-platform=linux/{ARCHITECTURES[platform.machine()]}"
        self._run("mutate", BASE_IMAGE, system, "--env=PATH=/bin", "--cmd=sleep,infinity")

    def push(self, name: str, behaviour: Behaviour) -> str:
        image = f"{REGISTRY}/{name}"
        check_name(name)
        layer = io.BytesIO()
        with tarfile.open(fileobj=layer, mode="w") as archive:
            archive.addfile(_entry("www", tarfile.DIRTYPE))
            for path, text in web_server_files(name, behaviour).items():
                _add_file(archive, path, text.encode())
        options = ("--cmd=sh,/serve", f"--user={NOBODY}", f"--tag={image}")
        self._with_layer(layer, "mutate", BASE_IMAGE, *options, "--append")
        return image

    def push_files(self, name: str, files: Mapping[str, bytes]) -> None:
        """The base image with these files, for `derive` to start from."""
        layer = io.BytesIO()
        with tarfile.open(fileobj=layer, mode="w") as archive:
            for path, data in files.items():
                _add_file(archive, path, data)
        options = (f"--user={NOBODY}", f"--tag={REGISTRY}/{name}")
        self._with_layer(layer, "mutate", BASE_IMAGE, *options, "--append")

    def derive(self, name: str, base: str, command: Sequence[str], environment: Mapping[str, str]) -> None:
        """An image with the same files, which costs the registry and the node next to nothing."""
        settings = [f"--env={key}={value}" for key, value in environment.items()]
        self._run(
            "mutate",
            f"{REGISTRY}/{base}",
            f"--cmd={','.join(command)}",
            *settings,
            f"--tag={REGISTRY}/{name}",
        )

    def push_built(self, name: str, image: Image) -> str:
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            image.write_layout(Path(folder), name)
            self._run("push", folder, f"{REGISTRY}/{name}")
        return f"{REGISTRY}/{name}"

    def check_registry(self) -> None:
        self._run("catalog", REGISTRY)

    def _with_layer(self, layer: io.BytesIO, *arguments: str) -> None:
        with tempfile.NamedTemporaryFile(dir=self._scratch, suffix=".tar") as file:
            file.write(layer.getbuffer())
            file.flush()
            self._run(*arguments, Path(file.name).name)  # crane would split a whole path at its commas

    def _run(self, *arguments: str) -> None:
        run([*self._crane, *arguments], environment={"HOME": str(self._scratch)}, cwd=self._scratch)


def check_name(name: str) -> None:
    if not _NAME_AND_TAG.fullmatch(name):
        raise InstallError(f"{name!r} is not NAME:TAG. Give a lower-case name and a tag, such as web:1.")
    if f"{REGISTRY}/{name}" == BASE_IMAGE:
        raise InstallError(f"The node driver's pods need {BASE_IMAGE} as it is. Choose another name.")


def web_server_files(name: str, behaviour: Behaviour) -> Mapping[str, str]:
    script = [
        "trap 'exit 0' TERM",  # process 1 ignores the signal otherwise, and each deletion takes 30 s
        f"echo {name} {behaviour}",
        "httpd -f -p 8080 -h /www &",
        "sleep 5 & wait $!; echo crashing; exit 1" if behaviour is Behaviour.CRASH_AFTER_5S else "wait",
    ]
    pages = (
        {} if behaviour is Behaviour.NEVER_READY else {"www/index.html": f"{name}\n", "www/healthz": "ok\n"}
    )
    return {"serve": "\n".join(script) + "\n", **pages}


def _entry(name: str, kind: bytes, mode: int = 0o755) -> tarfile.TarInfo:
    entry = tarfile.TarInfo(name)
    entry.type, entry.mode = kind, mode
    return entry


def _add_file(archive: tarfile.TarFile, name: str, data: bytes) -> None:
    entry = _entry(name, tarfile.REGTYPE)
    entry.size = len(data)
    archive.addfile(entry, io.BytesIO(data))
