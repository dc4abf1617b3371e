"""Install programs from conda-forge, at pinned versions, into the user's cache."""

import asyncio
import fcntl
import hashlib
import os
import platform
import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from forestay.install.errors import InstallError
from forestay.install.running import run

KUBERNETES_BUILDS = {"1.30": "1.30.3", "1.31": "1.31.4", "1.32": "1.32.3", "1.33": "1.33.4", "1.34": "1.34.3"}
DEFAULT_KUBERNETES = "1.34"
_OTHER_PACKAGES = (
    "etcd==3.4.16",
    "kubernetes-helm==4.2.0",
    "kustomize==5.8.1",
    "go-sops==3.13.1",
    "flux==2.8.8",
    "crane==0.21.6",
)


def _packages(kubernetes: str) -> tuple[str, ...]:
    build = KUBERNETES_BUILDS[kubernetes]
    return (*(f"kubernetes-{part}=={build}" for part in ("server", "client", "node")), *_OTHER_PACKAGES)


PACKAGES = _packages(DEFAULT_KUBERNETES)


def cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "forestay"


def install_tools(
    report: Callable[[str], None] = lambda message: None, kubernetes: str = DEFAULT_KUBERNETES
) -> Path:
    """Return the folder that holds the programs, installing them on first use."""
    packages = _packages(kubernetes)

    def install(prefix: Path) -> None:
        report(
            f"Installing Kubernetes {kubernetes}, etcd, Helm, Kustomize, sops, Flux and crane into {prefix}"
        )
        _install_for_this_machine(packages, prefix)

    return installed_once("tools", packages, install) / "bin"


def _install_for_this_machine(packages: Sequence[str], prefix: Path) -> None:
    machine = (platform.system(), platform.machine())
    if machine == ("Linux", "x86_64"):
        install_packages(packages, prefix)
    elif machine == ("Darwin", "arm64"):
        etcd = pinned("etcd")  # conda-forge builds it only for Intel's Macs
        install_packages([each for each in packages if each != etcd], prefix)
        install_packages([etcd], prefix / "intel", subdir="osx-64")
        for program in (prefix / "intel/bin").glob("etcd*"):
            (prefix / "bin" / program.name).symlink_to(program)
        try:
            run([prefix / "bin/etcd", "--version"])
        except OSError:
            raise InstallError("etcd needs Rosetta. Run `softwareupdate --install-rosetta`.") from None
    else:
        raise InstallError(
            "conda-forge has Kubernetes only for Linux on x86_64 and for macOS on Apple silicon, "
            f"and this Python is for {' on '.join(machine)}."
        )


def pinned(package: str) -> str:
    return next((each for each in PACKAGES if each.startswith(f"{package}==")), package)


def install_program(name: str, package: str) -> Path:
    """One program by itself, for a command that needs no local cluster."""
    packages = [pinned(package)]
    return installed_once(name, packages, lambda prefix: install_packages(packages, prefix)) / "bin" / name


def install_packages(
    packages: Sequence[str], prefix: Path, final_prefix: str | None = None, subdir: str | None = None
) -> None:
    """`final_prefix` is where the files will be run from, if they are to be moved.

    `subdir` is conda's name for the kind of machine, if it is not this one.
    """
    with ThreadPoolExecutor(1) as thread:  # the caller may have an event loop of its own
        try:
            thread.submit(asyncio.run, _install(packages, prefix, final_prefix, subdir)).result()
        except Exception as error:  # rattler's errors share no other base
            raise InstallError(f"Could not install programs from conda-forge: {error}") from error


def installed_once(name: str, packages: Sequence[str], install: Callable[[Path], None]) -> Path:
    """The cache's folder for these packages. An installation that was cut short is done again."""
    cache = cache_directory()
    prefix = cache / f"{name}-{hashlib.sha256(' '.join(packages).encode()).hexdigest()[:12]}"
    try:
        cache.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InstallError(
            f"Cannot create {cache}: {error.strerror}. Set XDG_CACHE_HOME to another folder."
        ) from None
    with (cache / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "installed").exists():
            shutil.rmtree(prefix, ignore_errors=True)
            install(prefix)
            (prefix / "installed").touch()
    return prefix


async def _install(
    packages: Sequence[str], prefix: Path, final_prefix: str | None, subdir: str | None
) -> None:
    import rattler

    downloads = cache_directory() / "conda"
    records = await rattler.solve(
        ["conda-forge"],
        packages,
        platforms=[rattler.Subdir(subdir), rattler.Subdir("noarch")] if subdir else None,
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records,
        prefix,
        cache_dir=downloads / "packages",
        show_progress=False,
        alternative_target_prefix=final_prefix,
    )
