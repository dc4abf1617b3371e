"""Generate manifests/forestay.yaml from the chart: `python -m forestay.install.plain`."""

from pathlib import Path

from forestay.install.chart import PLAIN, render
from forestay.install.tools import install_tools

PLACEHOLDER_IMAGE = "registry.example.com/forestay:0.1.0"

_HEADER = f"""\
# Generated from manifests/chart, with its default values, by `make generate`. Do not edit.
# Replace {PLACEHOLDER_IMAGE} with your own image before you apply it.
"""


def plain_yaml(helm: Path) -> str:
    return _HEADER + render(helm, {"image": PLACEHOLDER_IMAGE})


if __name__ == "__main__":
    PLAIN.write_text(plain_yaml(install_tools() / "helm"))
