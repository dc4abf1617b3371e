"""Write images in the OCI format. The same files always give the same bytes."""

import gzip
import hashlib
import io
import json
import platform
import tarfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from forestay.api.model import Json

USER = 65532

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_TYPE = "application/vnd.oci.image"


class Link(NamedTuple):
    target: str


class Folder(NamedTuple):
    mode: int = 0o755


Files = Mapping[str, Path | bytes | Link | Folder]
"""By path in the image, without a leading slash. Parent folders are implied."""


class Layer(NamedTuple):
    file: Path
    digest: str
    content_digest: str
    """Of the archive before compression."""


def write_layer(file: Path, files: Files) -> Layer:
    """Everything belongs to root, and only folders that ask for it are writable by others."""
    parents = {str(parent): Folder() for name in files for parent in PurePosixPath(name).parents[:-1]}
    with (
        file.open("wb") as raw,
        gzip.GzipFile("", "wb", 1, raw, mtime=0) as packed,
        tarfile.open(fileobj=packed, mode="w") as archive,
    ):
        for name, source in sorted({**parents, **files}.items()):
            _add(archive, name, source)
    return read_layer(file)


def read_layer(file: Path) -> Layer:
    with file.open("rb") as whole, gzip.open(file) as unpacked:
        digests = [f"sha256:{hashlib.file_digest(each, 'sha256').hexdigest()}" for each in (whole, unpacked)]
    return Layer(file, *digests)


def _add(archive: tarfile.TarFile, name: str, source: Path | bytes | Link | Folder) -> None:
    entry = tarfile.TarInfo(name)
    if isinstance(source, Link):
        entry.type, entry.linkname, entry.mode = tarfile.SYMTYPE, source.target, 0o777
        archive.addfile(entry)
    elif isinstance(source, Folder):
        entry.type, entry.mode = tarfile.DIRTYPE, source.mode
        archive.addfile(entry)
    else:
        data = source if isinstance(source, bytes) else source.read_bytes()
        entry.size, entry.mode = len(data), 0o755 if data.startswith((b"\x7fELF", b"#!")) else 0o644
        archive.addfile(entry, io.BytesIO(data))


@dataclass(frozen=True)
class Image:
    layers: Sequence[Layer]
    config: Json
    """How to run it, such as Entrypoint, Env and User."""
    architecture: str = field(default_factory=lambda: _ARCHITECTURES[platform.machine()])

    @property
    def digest(self) -> str:
        return _digest(self._manifest())

    def write_layout(self, folder: Path, name: str) -> None:
        """A folder that `crane push` takes. It links to the layers' files."""
        (folder / "blobs/sha256").mkdir(parents=True)
        for path, source in _layout({name: self}).items():
            if isinstance(source, Path):
                (folder / path).symlink_to(source)
            else:
                (folder / path).write_bytes(source)

    def write_archive(self, file: Path, name: str) -> None:
        write_archive(file, {name: self})

    def _config(self) -> bytes:
        system = {"os": "linux", "architecture": self.architecture}
        contents = {"type": "layers", "diff_ids": [layer.content_digest for layer in self.layers]}
        return _json({**system, "config": self.config, "rootfs": contents})

    def _manifest(self) -> bytes:
        config = self._config()
        layers = [
            _descriptor("layer.v1.tar+gzip", layer.digest, layer.file.stat().st_size) for layer in self.layers
        ]
        return _json(
            {
                "schemaVersion": 2,
                "mediaType": f"{_TYPE}.manifest.v1+json",
                "config": _descriptor("config.v1+json", _digest(config), len(config)),
                "layers": layers,
            }
        )


def write_archive(file: Path, images: Mapping[str, Image]) -> None:
    """A file that `docker load`, `podman load` and `kind load image-archive` take."""
    with tarfile.open(file, "w") as archive:
        for path, source in _layout(images).items():
            _add(archive, path, source)


def _layout(images: Mapping[str, Image]) -> dict[str, Path | bytes]:
    blobs: dict[str, Path | bytes] = {}
    entries, for_docker = [], []
    for name, image in images.items():
        config, manifest = image._config(), image._manifest()
        entry = _descriptor("manifest.v1+json", image.digest, len(manifest))
        entry["annotations"] = {"io.containerd.image.name": name, "org.opencontainers.image.ref.name": name}
        entries.append(entry)
        layers = {_blob(layer.digest): layer.file for layer in image.layers}
        for_docker.append({"Config": _blob(_digest(config)), "RepoTags": [name], "Layers": list(layers)})
        blobs |= {**layers, _blob(_digest(config)): config, _blob(image.digest): manifest}
    return blobs | {
        "oci-layout": _json({"imageLayoutVersion": "1.0.0"}),
        "index.json": _json({"schemaVersion": 2, "manifests": entries}),
        "manifest.json": _json(for_docker),
    }


def _descriptor(kind: str, digest: str, size: int) -> Json:
    return {"mediaType": f"{_TYPE}.{kind}", "digest": digest, "size": size}


def _blob(digest: str) -> str:
    return f"blobs/{digest.replace(':', '/')}"


def _digest(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def _json(value: object) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()
