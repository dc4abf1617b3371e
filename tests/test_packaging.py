"""What a wheel holds, and what `make` says on a machine that lacks something."""

import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib import metadata

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


@pytest.fixture(scope="module")
def checkout(pytestconfig, tmp_path_factory):
    """A copy, because building leaves files behind, and stale ones would end up in the wheel."""
    copy = tmp_path_factory.mktemp("packaging") / "checkout"
    leftovers = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist")
    return shutil.copytree(pytestconfig.rootpath, copy, ignore=leftovers)


@pytest.fixture(scope="module")
def wheel(checkout):
    """Built by way of a source archive, so that one is tested too."""
    command = [sys.executable, "-m", "build", "--no-isolation", "--outdir", checkout.parent, checkout]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    [path] = checkout.parent.glob("*.whl")
    with zipfile.ZipFile(path) as archive:
        yield archive


def test_the_wheel_holds_every_file_of_every_package_and_no_other(checkout, wheel):
    packages = {marker.parent for marker in checkout.glob("*/__init__.py")}
    packages -= {checkout / name for name in ("tests", "examples", "benchmarks")}
    files = [file for package in packages for file in package.rglob("*") if file.is_file()]
    shipped = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert shipped == {f"forestay/{file.relative_to(checkout)}" for file in files}
    assert {"forestay/manifests/forestay.yaml", "forestay/manifests/chart/templates/_helpers.tpl"} < shipped


def test_the_wheel_has_the_command_and_the_licence(checkout, wheel):
    version = tomllib.loads((checkout / "pyproject.toml").read_text())["project"]["version"]
    folder = f"forestay-{version}.dist-info"
    assert b"forestay = forestay.cli.main:main" in wheel.read(f"{folder}/entry_points.txt")
    assert b"Apache License" in wheel.read(f"{folder}/licenses/LICENSE")


def test_the_lock_pins_every_dependency_to_a_version_that_fits(pytestconfig):
    lines = (pytestconfig.rootpath / "constraints.txt").read_text().splitlines()
    pins = {}
    for pin in (Requirement(line) for line in lines if not line.startswith("#")):
        [version] = pin.specifier  # an option, an address or a path fails here or above
        assert version.operator == "=="
        if not pin.marker or pin.marker.evaluate():
            pins[pin.name] = version.version
    project = tomllib.loads((pytestconfig.rootpath / "pyproject.toml").read_text())["project"]
    pending, seen = [*project["dependencies"], *project["optional-dependencies"]["dev"]], set()
    while pending:
        wanted = Requirement(pending.pop())
        name = canonicalize_name(wanted.name)
        if not wanted.marker or wanted.marker.evaluate({"extra": ""}):
            assert name in pins, "run `make lock`"
            assert pins[name] in wanted.specifier, "run `make lock`"
            if name not in seen:
                seen.add(name)
                pending += metadata.requires(name) or ()


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
@pytest.mark.parametrize(
    ("defect", "advice"),
    [
        ("sys.version_info = (3, 10, 12)", "needs Python 3.11 or newer"),
        ("sys.modules['ensurepip'] = None", "apt-get install python3-venv"),
    ],
)
def test_make_says_what_python_lacks(checkout, tmp_path, defect, advice):
    (tmp_path / "sitecustomize.py").write_text(f"import sys\n{defect}\n")
    result = subprocess.run(
        ["make", "install", f"PYTHON={sys.executable}"],
        cwd=checkout,
        env={"PATH": os.environ["PATH"], "PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert result.returncode != 0
    assert advice in result.stderr
    assert not (checkout / ".venv").exists()
