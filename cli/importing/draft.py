"""An Application in the making."""

import posixpath
import re
from dataclasses import dataclass, field

from forestay.api.model import Json
from forestay.api.names import EXACT_VERSION
from forestay.api.urls import is_oci
from forestay.cli.importing.original import Note, Original, Part, Unconvertible


class Floating(Unconvertible):
    """A chart's version is a range, and nothing tells which version runs."""

    def __init__(self, message: str, wanted: str) -> None:
        super().__init__(message)
        self.wanted = wanted or "*"


@dataclass
class Draft:
    original: Original
    source: Json
    destination: str
    cluster: str = ""
    namespace_metadata: Json = field(default_factory=dict)
    policy: Json = field(default_factory=dict)
    spec: Json = field(default_factory=dict)
    """The rest of the spec."""
    depends_on: list[tuple[str, str]] = field(default_factory=list)
    """The namespace and name of originals of the same kind."""
    needs: list[tuple[str, str]] = field(default_factory=list)
    """What it reads in its own namespace: where that is today, and what it is."""
    notes: list[Note] = field(default_factory=list)
    sources: list[Original] = field(default_factory=list)
    """The objects of Flux from which `source` was made."""


def without_empty(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value or type(value) is int}


def repository_path(*parts: str) -> str:
    """Both tools take a leading slash for the repository's root."""
    return posixpath.normpath(posixpath.join(*parts).lstrip("/") or ".")


def as_name(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:63].strip("-")


def published_chart(url: str, name: str, alias: str, secret: str = "") -> Json:
    alias = as_name(alias) or "charts"
    repository = without_empty(
        {"name": alias, "url": url.rstrip("/"), "secretRef": secret and {"name": secret}}
    )
    prefix, _, last = name.rpartition("/")
    if prefix and is_oci(url):
        repository["url"], name = f"{repository['url']}/{prefix}", last
    return {"ref": f"{alias}/{name}", "repositories": [repository]}


def pinned(wanted: Part, running: str | None) -> str:
    """Nothing floats in Forestay, so a range becomes the version that runs."""
    # In a registry's tag, '_' stands for '+'.
    version, running = ((text or "").replace("_", "+") for text in (wanted.take(str), running))
    if EXACT_VERSION.fullmatch(version):
        return version
    if not EXACT_VERSION.fullmatch(running):
        advice = "write the version that runs there, or import from the cluster, whose status has it"
        raise Floating(f"{wanted} is not one exact version; {advice}", version)
    wanted.lose(f"nothing floats, so it is pinned to {running}, which runs now")
    return running
