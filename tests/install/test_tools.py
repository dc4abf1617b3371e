"""Which builds a machine gets. No Mac is at hand, so only what is asked of conda-forge is checked."""

import pytest

from forestay.install import tools
from forestay.install.errors import InstallError


@pytest.fixture
def machine(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def machine(system, processor, etcd=b"#!/bin/sh\n"):
        def install(packages, prefix, subdir=None):
            asked[subdir] = [each.partition("=")[0] for each in packages]
            (prefix / "bin").mkdir(parents=True)
            if "etcd" in asked[subdir]:
                (prefix / "bin/etcd").write_bytes(etcd)
                (prefix / "bin/etcd").chmod(0o755)

        asked = {}
        monkeypatch.setattr("platform.system", lambda: system)
        monkeypatch.setattr("platform.machine", lambda: processor)
        monkeypatch.setattr(tools, "install_packages", install)
        return asked

    return machine


def test_apple_silicon_gets_only_etcd_for_intel(machine):
    asked = machine("Darwin", "arm64")
    assert (tools.install_tools() / "etcd").exists()
    assert asked["osx-64"] == ["etcd"]
    assert "kubernetes-client" in asked[None] and "etcd" not in asked[None]


def test_an_etcd_that_the_processor_cannot_run_names_rosetta(machine):
    machine("Darwin", "arm64", etcd=b"\0")
    with pytest.raises(InstallError, match="--install-rosetta"):
        tools.install_tools()


def test_a_machine_without_builds_is_told_so(machine):
    machine("Darwin", "x86_64")
    with pytest.raises(InstallError, match="this Python is for Darwin on x86_64"):
        tools.install_tools()
