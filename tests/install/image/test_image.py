import json
import subprocess
import tarfile
import tomllib

import pytest
from typer.testing import CliRunner

from forestay.cli.main import app
from forestay.install.image import base
from forestay.install.image.build import CONFIG, forestay_image, unpack
from forestay.install.image.oci import Folder, Image, Link, write_layer

FILES = {"bin/tool": b"#!/bin/sh\n", "etc/a/note": b"x", "tmp": Folder(0o1777), "sbin": Link("bin")}


def test_an_archive_is_an_image_that_crane_accepts(tools, tmp_path):
    Image([write_layer(tmp_path / "layer", FILES)], CONFIG).write_archive(tmp_path / "image", "a.example/b:1")
    subprocess.run([tools / "crane", "validate", "--tarball", tmp_path / "image"], check=True)


def test_a_layer_depends_only_on_its_files_and_belongs_to_root(tmp_path):
    one, other = (
        write_layer(tmp_path / "a", FILES),
        write_layer(tmp_path / "b", dict(reversed(FILES.items()))),
    )
    assert one.digest == other.digest
    with tarfile.open(one.file) as archive:
        assert {(each.uid, each.mtime) for each in archive} == {(0, 0)}
        modes = {each.name: each.mode for each in archive if not each.issym()}
    assert modes == {
        "bin": 0o755,
        "bin/tool": 0o755,
        "etc": 0o755,
        "etc/a": 0o755,
        "etc/a/note": 0o644,
        "tmp": 0o1777,
    }


def test_the_code_layer_holds_the_packages_of_the_wheel_compiled(pytestconfig, tmp_path):
    unpack(forestay_image(write_layer(tmp_path / "base", FILES), tmp_path), tmp_path / "root")
    package = tmp_path / "root" / base.SITE_PACKAGES / "forestay"
    project = tomllib.loads((pytestconfig.rootpath / "pyproject.toml").read_text())
    assert {each.name for each in package.iterdir()} == set(
        project["tool"]["setuptools"]["package-dir"].values()
    )
    assert len(list(package.rglob("*.py"))) == len(list(package.rglob("*.pyc"))) > 100
    assert (tmp_path / "root/tmp").stat().st_mode & 0o7777 == 0o1777


def test_the_containerfile_runs_the_image_the_same_way(pytestconfig):
    last_stage = (pytestconfig.rootpath / "Containerfile").read_text().rpartition("FROM ")[2]
    given = dict(line.split(" ", 1) for line in last_stage.splitlines()[1:])
    assert {
        "Entrypoint": json.loads(given["ENTRYPOINT"]),
        "Env": given["ENV"].split(),
        "User": given["USER"],
    } == CONFIG


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["forestay:1", "--push"], "is not REGISTRY/NAME:TAG"),
        (["a.example/forestay", "--push"], "is not REGISTRY/NAME:TAG"),
        (["a.example/forestay:1"], "give --push, --output FILE, or both"),
        (["a.example/forestay:1", "--output=/absent/image.tar"], "no folder /absent"),
    ],
)
def test_a_mistake_is_refused_before_the_build(arguments, expected):
    result = CliRunner().invoke(app, ["image", *arguments])
    assert result.exit_code == 2 and expected in result.output
