"""Publish Acme's releases as its vendor would: images for the local cluster, and charts as tags in Git."""

import os
import shutil
from pathlib import Path

from forestay.dev.choices import DriverName
from forestay.dev.kind.driver import Kind
from forestay.dev.kind.images import PYTHON
from forestay.dev.node.driver import Node
from forestay.dev.node.images import NOBODY
from forestay.dev.node.python_layer import ENVIRONMENT, INTERPRETER, python_files
from forestay.dev.site import Site
from forestay.install.running import run

FOLDER = Path(__file__).parent
CHARTS_URL = "https://git.example.com/acme/charts.git"
FAULTS = {"1.0.0": "none", "1.1.0": "none", "1.2.0": "none", "1.3.0": "crash", "1.4.0": "never-ready"}

_PROGRAMS = {"acme-core-hub": "acme.core", "acme-chronos": "acme.service", "reports": "acme.service"}
_BASE = "acme/base:latest"
_AUTHOR = ("-c", "user.name=Acme", "-c", "user.email=acme@example.com")


def push_images(site: Site) -> None:
    releases = {
        f"acme/{name}:{version}": (program, {"VERSION": version, "FAULT": fault})
        for name, program in _PROGRAMS.items()
        for version, fault in FAULTS.items()
    }
    if site.settings.driver is DriverName.KIND:
        _load_into_kind(site, releases)
        return
    images = Node(site).images()
    images.push_files(_BASE, python_files(FOLDER, ["acme.core"]))
    for name, (program, settings) in releases.items():
        images.derive(name, _BASE, [INTERPRETER, "-S", "-m", program], ENVIRONMENT | settings)


def _load_into_kind(site: Site, releases: dict[str, tuple[str, dict[str, str]]]) -> None:
    """This machine's Python may be no Linux program, so these start from the public image."""
    files = {f"app/acme/{file.name}": file for file in FOLDER.glob("acme/*.py")}
    paths = {"PATH": "/usr/local/bin:/usr/bin:/bin", "PYTHONPATH": "/app"}
    configs = {
        name: {
            "Cmd": ["python", "-S", "-m", program],
            "Env": [f"{key}={value}" for key, value in (paths | settings).items()],
            "User": str(NOBODY),
        }
        for name, (program, settings) in releases.items()
    }
    Kind(site).images().derive(PYTHON, files, configs)


def tag_charts(repository: Path) -> str:
    """Make the repository anew, and return its URL."""
    shutil.rmtree(repository, ignore_errors=True)
    shutil.copytree(FOLDER / "charts", repository)
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}

    def git(*arguments: str) -> None:
        run(["git", *_AUTHOR, *arguments], environment=environment, cwd=repository)

    git("init", "--initial-branch=main")
    for version in FAULTS:
        for chart in repository.glob("*/Chart.yaml"):
            first = (FOLDER / "charts" / chart.relative_to(repository)).read_text()
            chart.write_text(first.replace("version: 1.0.0", f"version: {version}"))
        git("add", "--all")
        git("commit", "--message", f"Release {version}")
        git("tag", version)
    return repository.as_uri()


def publish(site: Site) -> Path:
    """Returns the catalog, which names the repository of charts. Both last as long as the cluster."""
    push_images(site)
    folder = site.directory.state / "acme"
    url = tag_charts(folder / "charts")
    catalog = folder / "modules.yaml"
    catalog.write_text((FOLDER / "modules.yaml").read_text().replace(CHARTS_URL, url))
    return catalog
