"""The container runtime, from the machine's own apt sources.

The packages are unpacked into the cache, not installed: no service starts and apt's lists stay as they are.
"""

import platform
import shlex
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from forestay.install.errors import InstallError
from forestay.install.running import run
from forestay.install.tools import installed_once

_PACKAGES = (
    "busybox-static",
    "containerd",
    "containernetworking-plugins",
    "docker-registry",
    "iptables",
    "libip4tc2",
    "libip6tc2",
    "libmnl0",
    "libnetfilter-conntrack3",
    "libnfnetlink0",
    "libnftnl11",
    "libseccomp2",
    "libxtables12",
    "runc",
)
_PLAIN_PROGRAMS = ("busybox", "containerd", "containerd-shim-runc-v2", "docker-registry")
_IPTABLES = [
    f"{family}{action}" for family in ("iptables", "ip6tables") for action in ("", "-save", "-restore")
]


def install_runtime(report: Callable[[str], None]) -> Path:
    """Return a folder with the programs in `bin` and the network plugins in `cni`."""

    def install(prefix: Path) -> None:
        report(f"Unpacking containerd, runc, the CNI plugins and a registry into {prefix}")
        unpack(_PACKAGES, prefix / "root")
        _link(prefix / "root", prefix)

    system = platform.freedesktop_os_release()
    return installed_once("runtime", [system["ID"], system.get("VERSION_ID", ""), *_PACKAGES], install)


def unpack_from_debian(suite: str, packages: Sequence[str], root: Path) -> None:
    """From another release at this machine's Debian mirror. Any other distribution gives its own packages."""
    system = platform.freedesktop_os_release()
    if system["ID"] != "debian":
        unpack(packages, root)
        return
    keys, sources = root.with_name("keys"), root.with_name("sources.list")
    unpack(["debian-archive-keyring"], keys)
    keyring = keys / "usr/share/keyrings/debian-archive-keyring.gpg"
    own_release = f"Release: {system['VERSION_CODENAME']}", "Component: main"
    mirrors = run(["apt-get", "indextargets", "--no-release-info", "--format=$(REPO_URI)", *own_release])
    sources.write_text("".join(f"deb {mirror} {suite} main\n" for mirror in sorted(set(mirrors.split()))))
    only_these = {"SourceList": sources, "SourceParts": "-", "Trusted": keyring, "TrustedParts": "-"}
    unpack(packages, root, [f"Dir::Etc::{name}={value}" for name, value in only_these.items()])


def unpack(packages: Sequence[str], root: Path, apt_options: Sequence[str] = ()) -> None:
    root.mkdir(parents=True)
    with tempfile.TemporaryDirectory(dir=root.parent) as name:
        downloads = Path(name)
        (downloads / "lists/partial").mkdir(parents=True)
        options = (
            f"Dir::State::Lists={downloads}/lists",
            f"Dir::Cache={downloads}",
            "APT::Sandbox::User=root",
            *apt_options,
        )
        apt = ["apt-get", "-qq", *(f"-o{option}" for option in options)]
        update_failure = ""
        try:
            run([*apt, "update"])
        except InstallError as error:  # a broken source matters only if a package is then missing
            update_failure = f"\n{error}"
        try:
            run([*apt, "download", *packages], cwd=downloads)
        except InstallError as error:
            raise InstallError(f"{error}{update_failure}") from None
        for package in downloads.glob("*.deb"):
            run(["dpkg-deb", "--extract", package, root])


def _link(root: Path, prefix: Path) -> None:
    programs = prefix / "bin"
    programs.mkdir()
    (prefix / "cni").symlink_to(_find(root, "cni/bridge").parent)
    for name in _PLAIN_PROGRAMS:
        (programs / name).symlink_to(_find(root, f"*bin/{name}"))
    extensions = _find(root, "xtables/libxt_standard.so").parent
    variables = (
        f"LD_LIBRARY_PATH={shlex.quote(str(extensions.parent))} XTABLES_LIBDIR={shlex.quote(str(extensions))}"
    )
    xtables = str(_find(root, "*bin/xtables-nft-multi"))
    commands = {"runc": [str(_find(root, "*bin/runc"))]} | {name: [xtables, name] for name in _IPTABLES}
    for name, command in commands.items():
        (programs / name).write_text(f'#!/bin/sh\n{variables} exec {shlex.join(command)} "$@"\n')
        (programs / name).chmod(0o755)


def _find(root: Path, pattern: str) -> Path:
    for path in sorted(root.rglob(pattern)):
        if path.is_file() and not path.is_symlink():
            return path
    raise InstallError(f"this system's packages have no {pattern}; Debian 12's do.")
