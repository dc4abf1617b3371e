"""All of the image but Forestay's own code: Python, its libraries, and the programs that delivery runs.

The programs come from conda-forge, laid out for /usr. Only the C library is this machine's. There is no
package manager, and no shared library that nothing here needs.
"""

import os
import re
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from forestay.install import tools
from forestay.install.image.oci import USER, Files, Folder, Link
from forestay.install.running import run

# The running version, so that this process can compile code for the image.
PYTHON = f"python{sys.version_info.major}.{sys.version_info.minor}"
SITE_PACKAGES = f"usr/lib/{PYTHON}/site-packages"
PACKAGES = (
    PYTHON.replace("python", "python="),
    "pip",
    "git>=2.37",
    "openssh",
    "gnupg>=2.2",
    "bash",  # git starts ssh through a shell
    tools.pinned("kubernetes-helm"),
    tools.pinned("kustomize"),
    tools.pinned("go-sops"),
)

_KEPT = (
    *(f"bin/{name}" for name in (PYTHON, "python3", "python", "git", "ssh", "bash")),
    *(f"bin/{name}" for name in ("helm", "kustomize", "sops", "ssh-keygen", "gpgv")),
    *(f"libexec/git-core/git{name}" for name in ("", "-remote-http", "-remote-https", "-upload-pack")),
    "ssl/cacert.pem",
    "ssl/cert.pem",
    "ssl/openssl.cnf",
    "share/git-core/templates/**/*",
    "share/zoneinfo/**/*",
    f"lib/{PYTHON}/**/*",
)
_UNUSED = re.compile(rf"lib/{PYTHON}/(site-packages|test|idlelib|ensurepip|config-|.*tkinter|turtle|lib2to3)")
_NOT_FOR_A_SERVER = re.compile(r"extra *==|^py-rattler\b")
_NAME_SERVICES = ("libnss_files.so.2", "libnss_dns.so.2")  # loaded by name, so ldd does not list them
_SYSTEM: Files = {
    "bin": Link("usr/bin"),
    "lib": Link("usr/lib"),
    "lib64": Link("usr/lib"),
    "usr/lib64": Link("lib"),
    "usr/bin/sh": Link("bash"),
    "tmp": Folder(0o1777),
    "etc/nsswitch.conf": b"passwd: files\ngroup: files\nhosts: files dns\n",
    "etc/passwd": b"root:x:0:0::/:/bin/false\nforestay:x:%d:%d::/tmp:/bin/sh\n" % (USER, USER),
    "etc/group": b"root:x:0:\nforestay:x:%d:\n" % USER,
}


def requirements(package: str = "forestay") -> list[str]:
    return [each for each in metadata.requires(package) or () if not _NOT_FOR_A_SERVER.search(each)]


def installed_versions() -> list[str]:
    """The image gets the versions that run here, which are those that were tested."""
    versions: set[str] = set()
    pending = requirements()
    while pending:
        name = re.split(r"[^\w.-]", pending.pop())[0]
        with suppress(metadata.PackageNotFoundError):  # it is for another system
            if (pin := f"{name}=={metadata.version(name)}") not in versions:
                versions.add(pin)
                pending += requirements(name)
    return sorted(versions)


def base_files(scratch: Path) -> Files:
    """Install everything under `scratch`, and say which of it goes where."""
    prefix, libraries, versions = scratch / "usr", scratch / "libraries", scratch / "versions.txt"
    tools.install_packages(PACKAGES, prefix, final_prefix="/usr")
    versions.write_text("\n".join(installed_versions()))
    python = prefix / "bin" / PYTHON
    options = ["--quiet", "--no-compile", f"--target={libraries}", f"--constraint={versions}"]
    run([python, "-I", "-m", "pip", "install", *options, *requirements()])
    # The file system will be read-only, so what is not compiled now is compiled at each start.
    for folder, place in ((prefix / "lib" / PYTHON, f"usr/lib/{PYTHON}"), (libraries, SITE_PACKAGES)):
        options = ["-fq", "-j0", "--invalidation-mode=unchecked-hash", f"-d/{place}", f"-x{_UNUSED.pattern}"]
        run([python, "-I", "-m", "compileall", *options, folder])

    kept = (path for pattern in _KEPT for path in prefix.glob(pattern) if not _UNUSED.search(str(path)))
    files = _placed(kept, prefix, "usr") | _placed(libraries.rglob("*"), libraries, SITE_PACKAGES)
    contents = "".join(sorted(f"{each.stem}\n" for each in prefix.glob("conda-meta/*.json")))
    binaries = [source for source in files.values() if isinstance(source, Path) and _is_binary(source)]
    shared = _shared_libraries(binaries, prefix, libraries)
    return {**_SYSTEM, **files, **shared, "usr/share/forestay/packages.txt": contents.encode()}


def _placed(paths: Iterable[Path], root: Path, place: str) -> dict[str, Path | Link]:
    return {
        f"{place}/{path.relative_to(root)}": Link(str(path.readlink())) if path.is_symlink() else path
        for path in paths
        if path.is_symlink() or path.is_file()
    }


def _is_binary(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def _shared_libraries(binaries: list[Path], prefix: Path, libraries: Path) -> dict[str, Path]:
    environment = {"PATH": os.defpath, "LD_LIBRARY_PATH": str(prefix / "lib")}
    # It exits with 1 because some of the programs are static.
    listing = subprocess.run(["ldd", *binaries], env=environment, capture_output=True, text=True).stdout
    found = {Path(name) for name in re.findall(r"^\t(?:\S+ => )?(/.*) \(0x", listing, re.MULTILINE)}
    found |= {path.with_name(name) for path in found if path.name == "libc.so.6" for name in _NAME_SERVICES}
    # Wheels bring some of their own.
    needed = sorted(path for path in found if path.exists() and not path.is_relative_to(libraries))
    return {f"usr/lib/{path.name}": path for path in needed}
