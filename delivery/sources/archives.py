"""Read tar archives without trusting their names, links or sizes."""

import gzip
import posixpath
import shutil
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from forestay.api.limits import Limits
from forestay.api.reasons import Reason
from forestay.delivery.failures import Stalled
from forestay.delivery.sources.lfs import LONGEST_POINTER, refuse_pointer
from forestay.delivery.sources.paths import Budget, check_depth, printable, resolve

_WHITEOUT = ".wh."
_OPAQUE = ".wh..wh..opq"


def _members(archive: IO[bytes], label: str, budget: Budget) -> Iterator[tuple[tarfile.TarInfo, bytes]]:
    start = archive.read(LONGEST_POINTER)
    refuse_pointer(start, label)
    is_compressed = start.startswith(b"\x1f\x8b")
    archive.seek(0)
    stream = gzip.GzipFile(fileobj=archive) if is_compressed else archive
    try:
        with tarfile.open(fileobj=stream, mode="r:") as tar:
            for member in tar:
                budget.spend(max(member.size, 0))
                _check(member, label)
                content = tar.extractfile(member) if member.isreg() else None
                yield member, content.read() if content else b""
            # tarfile takes a damaged header for the end, and a missing file would prune objects.
            stream.seek(tar.offset)
            while rest := stream.read(2**20):
                budget.spend(len(rest))
                if rest.strip(b"\0"):
                    raise tarfile.ReadError
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError):
        raise Stalled(Reason.SOURCE_REFUSED, f"{printable(label)} is not a whole tar archive") from None


def _check(member: tarfile.TarInfo, label: str) -> None:
    if member.name.startswith("/") or ".." in member.name.replace("\\", "/").split("/"):
        raise _refused(label, member, "leads out of the archive")
    check_depth(member.name)
    if not (member.isreg() or member.isdir() or member.issym()):
        raise _refused(label, member, "is not a file, folder or symbolic link")


def _refused(label: str, member: tarfile.TarInfo, problem: str) -> Stalled:
    return Stalled(Reason.SOURCE_REFUSED, printable(f"the entry {member.name[:200]} in {label} {problem}"))


def read_archive(archive: IO[bytes], label: str, budget: Budget) -> Iterator[tuple[str, bytes]]:
    for member, data in _members(archive, label, budget):
        if member.issym():
            raise _refused(label, member, "is a link, which a chart's archive cannot hold")
        if member.isreg():
            yield member.name, data


def unpack_layers(layers: list[tuple[Path, str | None]], target: Path, label: str, limits: Limits) -> None:
    """Unpack an OCI artifact. A layer with a name is saved as that file, and any other is a tar archive."""
    budget = Budget(limits, label)
    for index, (file, name) in enumerate(layers):
        if name is None:
            with file.open("rb") as archive:
                # Whiteouts (OCI's deletion marks) go first, since they apply only to earlier layers.
                for member, _ in _members(archive, label, Budget(limits, label)) if index else ():
                    if _is_whiteout(member):
                        _white_out(member, target, label)
                archive.seek(0)
                for member, data in _members(archive, label, budget):
                    if not (index and _is_whiteout(member)):
                        _write(member, data, target, label)
        else:
            budget.spend(file.stat().st_size)
            _check(member := tarfile.TarInfo(name), label)
            _write(member, file.read_bytes(), target, label)


def _is_whiteout(member: tarfile.TarInfo) -> bool:
    return posixpath.basename(member.name).startswith(_WHITEOUT)


def _white_out(member: tarfile.TarInfo, target: Path, label: str) -> None:
    parent, name = posixpath.split(member.name)
    hidden = name.removeprefix(_WHITEOUT)
    if hidden in ("", ".", "..") or resolve(target, parent) != posixpath.normpath(parent):
        raise _refused(label, member, "is a whiteout that names no file, or is behind a link")
    folder = target / parent
    if folder.is_dir():
        for path in list(folder.iterdir()) if name == _OPAQUE else [folder / hidden]:
            if path.is_symlink() or not path.is_dir():
                path.unlink(missing_ok=True)
            else:
                shutil.rmtree(path)


def _write(member: tarfile.TarInfo, data: bytes, target: Path, label: str) -> None:
    name = posixpath.normpath(member.name)
    if resolve(target, name) != name:
        raise _refused(label, member, "would be written through a link")
    try:
        (target / name if member.isdir() else (target / name).parent).mkdir(parents=True, exist_ok=True)
        if member.issym():
            (target / name).symlink_to(member.linkname)
        elif member.isreg():
            (target / name).write_bytes(data)
    except (FileExistsError, NotADirectoryError, IsADirectoryError):
        raise _refused(label, member, "collides with another entry") from None
