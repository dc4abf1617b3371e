"""Generate the plain YAML in manifests/ from the chart: `python -m forestay.install.plain`."""

import re
from pathlib import Path
from typing import NamedTuple

from forestay.install.chart import NAMESPACE_GUARD, PLAIN, PLAIN_NAMESPACES, parse, render
from forestay.install.tools import install_tools

PLACEHOLDER_IMAGE = "registry.example.com/forestay:0.1.0"

_GENERATED = "# Generated from manifests/chart, with its default values, by `make generate`. Do not edit.\n"
_HEADER = f"""\
# Replace {PLACEHOLDER_IMAGE} with your own image before you apply it.
# Apply {PLAIN_NAMESPACES.name} first. A GitOps tool needs both files.
"""
_NAMESPACES_HEADER = (
    "# Deleting these deletes the store, the record key, and the workloads in forestay-admin.\n"
)


class Parts(NamedTuple):
    """`kubectl delete` spares nothing in a file, so the Namespaces, which hold the data, are kept apart."""

    namespaces: str
    rest: str


def split(rendered: str) -> Parts:
    """The Namespaces' guards lead the rest, so that they are in force by the time that kubectl prunes."""
    namespaces, guards, rest = "", "", ""
    for document in re.split(r"(?m)^(?=---$)", rendered):
        bodies = parse(document)
        if any(body["kind"] == "Namespace" for body in bodies):
            namespaces += document
        elif any(body["metadata"]["name"] == NAMESPACE_GUARD for body in bodies):
            guards += document
        else:
            rest += document
    return Parts(namespaces, guards + rest)


def plain_files(helm: Path) -> dict[Path, str]:
    parts = split(render(helm, {"image": PLACEHOLDER_IMAGE}))
    return {
        PLAIN_NAMESPACES: _GENERATED + _NAMESPACES_HEADER + parts.namespaces,
        PLAIN: _GENERATED + _HEADER + parts.rest,
    }


if __name__ == "__main__":
    for file, text in plain_files(install_tools() / "helm").items():
        file.write_text(text)
