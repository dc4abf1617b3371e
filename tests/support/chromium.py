"""A Chromium for the console's tests: the machine's own, or else Debian's, unpacked into the cache."""

import os
import shlex
import shutil
import tempfile
from pathlib import Path

import pytest

from forestay.install.running import run
from forestay.install.tools import installed_once

_ON_A_MAC = "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"
_PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome", _ON_A_MAC)
_PACKAGES = ("chromium-headless-shell", "fontconfig-config", "fonts-inter", "fonts-dejavu-core")
# Without these Chromium calls home.
ARGUMENTS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]


def find_chromium():
    if program := os.environ.get("FORESTAY_CHROMIUM") or next(
        filter(None, map(shutil.which, _PROGRAMS)), None
    ):
        return Path(program)
    if not shutil.which("apt-get"):
        pytest.skip("needs Chromium on the PATH, or named in FORESTAY_CHROMIUM")
    return installed_once("chromium", _PACKAGES, _unpack) / "chromium"


def _unpack(prefix):
    """With the libraries that this machine lacks. Nothing is installed, so it needs no root."""
    root = prefix / "root"
    root.mkdir(parents=True)
    with tempfile.TemporaryDirectory(dir=prefix) as downloads:
        for folder in ("lists", "archives"):
            Path(downloads, folder, "partial").mkdir(parents=True)
        options = (
            f"Dir::State::Lists={downloads}/lists",
            f"Dir::Cache={downloads}",
            "APT::Sandbox::User=root",
            "Debug::NoLocking=true",
        )
        apt = ["apt-get", "-qq", *(f"-o{option}" for option in options)]
        run([*apt, "update"])
        run([*apt, "install", "--download-only", "--reinstall", "--no-install-recommends", *_PACKAGES])
        for package in Path(downloads, "archives").glob("*.deb"):
            run(["dpkg-deb", "--extract", package, root])
    fonts = prefix / "fonts.conf"
    fonts.write_text(
        f"<fontconfig><dir>{root}/usr/share/fonts</dir><cachedir>{prefix}</cachedir></fontconfig>"
    )
    patterns = ("usr/lib/*-linux-gnu", "usr/lib/*-linux-gnu/pulseaudio", "lib/*-linux-gnu")
    libraries = ":".join(str(folder) for pattern in patterns for folder in root.glob(pattern))
    settings = f"LD_LIBRARY_PATH={shlex.quote(libraries)} FONTCONFIG_FILE={shlex.quote(str(fonts))}"
    program = shlex.quote(str(root / "usr/lib/chromium/chromium-headless-shell"))
    (prefix / "chromium").write_text(f'#!/bin/sh\n{settings} exec {program} "$@"\n')
    (prefix / "chromium").chmod(0o755)
