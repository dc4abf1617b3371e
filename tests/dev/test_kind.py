"""What can be shown of the kind driver without Docker."""

import subprocess

import pytest

from forestay.dev.choices import Behaviour, DriverName
from forestay.dev.cluster import LocalCluster
from forestay.dev.node.images import standalone_image
from forestay.install.errors import InstallError


def test_without_docker_it_says_so_and_leaves_nothing(tools, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tools))
    local = LocalCluster(tmp_path / "cluster")
    with pytest.raises(InstallError, match="The kind driver did not start: it needs Docker"):
        local.up(DriverName.KIND)
    assert not local.directory.state.exists()


def test_in_cluster_is_refused_without_pods(tmp_path):
    with pytest.raises(InstallError, match="--in-cluster needs pods"):
        LocalCluster(tmp_path / "cluster").up(DriverName.CONTROL_PLANE, in_cluster=True)


def test_a_test_image_is_a_whole_archive(tools, tmp_path):
    busybox = tmp_path / "busybox"
    busybox.write_text("#!/bin/sh\necho sh httpd busybox\n")
    busybox.chmod(0o755)
    image = standalone_image("web:1", Behaviour.GOOD, busybox, tmp_path)
    image.write_archive(tmp_path / "image", "localhost:5000/web:1")
    subprocess.run([tools / "crane", "validate", "--tarball", tmp_path / "image"], check=True)
    listed = subprocess.run(
        ["tar", "tf", image.layers[0].file], capture_output=True, text=True
    ).stdout.split()
    assert {"serve", "bin/sh", "bin/busybox", "www/healthz"} < set(listed)
