"""What can be shown of the kind driver without a container. tests/containers has the rest."""

import json
import tarfile

import pytest

from forestay.dev.choices import DriverName, Shape
from forestay.dev.cluster import LocalCluster
from forestay.dev.directory import Directory
from forestay.dev.kind.configuration import configuration
from forestay.dev.kind.engine import find_engine
from forestay.dev.settings import Settings
from forestay.install.errors import InstallError
from forestay.install.image.oci import Image, write_archive, write_layer
from forestay.install.tools import KUBERNETES_BUILDS

DOCKER, PODMAN = "echo Docker version 28.2.2", "echo podman version 5.8.2"
STOPPED_DOCKER = f'[ "$1" = --version ] && {DOCKER} && exit; echo Cannot connect >&2; exit 1'


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Make these scripts the only programs on the PATH."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("KIND_EXPERIMENTAL_PROVIDER", raising=False)

    def install(**scripts):
        for name, script in scripts.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / name).chmod(0o755)

    return install


@pytest.mark.parametrize(
    ("docker", "chosen"), [(DOCKER, "docker"), (STOPPED_DOCKER, "podman"), (PODMAN, "podman")]
)
def test_docker_is_taken_if_it_runs_and_is_docker(install, docker, chosen):
    install(docker=docker, podman=PODMAN)
    assert find_engine().name == chosen


def test_kinds_own_variable_chooses_the_engine(install, monkeypatch):
    install(docker=DOCKER, podman=PODMAN)
    monkeypatch.setenv("KIND_EXPERIMENTAL_PROVIDER", "podman")
    assert find_engine().name == "podman"
    monkeypatch.setenv("KIND_EXPERIMENTAL_PROVIDER", "nerdctl")
    with pytest.raises(InstallError, match="must be docker or podman"):
        find_engine()


def test_without_an_engine_it_says_what_is_wrong_with_each_and_leaves_nothing(tools, install, tmp_path):
    install(docker=STOPPED_DOCKER)
    local = LocalCluster(tmp_path / "cluster")
    with pytest.raises(
        InstallError, match=r"needs Docker or Podman, but .*Cannot connect; and there is no `podman`"
    ):
        local.up(DriverName.KIND)
    assert not local.directory.state.exists()


def test_on_a_mac_auto_comes_to_kind(tools, install, tmp_path, monkeypatch):
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    reports = []
    with pytest.raises(InstallError, match="The kind driver did not start"):
        LocalCluster(tmp_path / "cluster", reports.append).up(shape=Shape(nodes=2))
    assert reports == ["The node driver did not start: it needs Linux."]


def test_down_keeps_the_record_of_containers_that_it_cannot_reach(install, tmp_path):
    install(docker=STOPPED_DOCKER)
    directory = Directory(tmp_path / "cluster")
    directory.claim()
    directory.state.mkdir()
    (directory.state / "kind.yaml").touch()
    with pytest.raises(InstallError, match="containers of docker, but docker is not running"):
        LocalCluster(directory.path).down()
    assert (directory.state / "kind.yaml").exists()


def test_in_cluster_is_refused_without_pods(tmp_path):
    with pytest.raises(InstallError, match="--in-cluster needs pods"):
        LocalCluster(tmp_path / "cluster").up(DriverName.CONTROL_PLANE, in_cluster=True)


@pytest.mark.parametrize("version", KUBERNETES_BUILDS)
def test_kind_is_asked_for_the_nodes_and_the_version(version):
    asked = configuration(Settings.choose(DriverName.KIND, shape=Shape(3, version)))
    assert [node["role"] for node in asked["nodes"]] == ["control-plane", "worker", "worker"]
    assert all(f":v{version}." in node["image"] for node in asked["nodes"])
    # An older kube-apiserver does not start with these.
    assert ("MutatingAdmissionPolicy" in json.dumps(asked)) == (version >= "1.34")
    assert ("uid-headers" in json.dumps(asked)) == (version >= "1.33")


def test_images_for_another_processor_share_their_layer_in_one_archive(tmp_path):
    layers = [write_layer(tmp_path / "layer", {"a": b"a"})]
    images = {f"localhost:5000/web:{tag}": Image(layers, {"Cmd": [tag]}, "arm64") for tag in "12"}
    write_archive(tmp_path / "images", images)
    with tarfile.open(tmp_path / "images") as archive:
        listed = json.load(archive.extractfile("manifest.json"))
        configs = [json.load(archive.extractfile(each["Config"])) for each in listed]
        assert len([name for name in archive.getnames() if name.startswith("blobs/")]) == 5
    assert [each["RepoTags"] for each in listed] == [[name] for name in images]
    assert [(each["architecture"], each["config"]["Cmd"]) for each in configs] == [
        ("arm64", ["1"]),
        ("arm64", ["2"]),
    ]
