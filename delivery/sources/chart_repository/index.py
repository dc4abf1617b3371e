"""Read a chart repository's `index.yaml`, in a worker."""

from pathlib import Path
from typing import NamedTuple

from forestay.api.limits import Limits
from forestay.api.reasons import Reason
from forestay.delivery.failures import Retryable
from forestay.kube.objects import dig
from forestay.kube.yaml_reader import YamlError, read_documents


class IndexEntry(NamedTuple):
    url: str
    digest: str
    """Empty if the index gives none."""


Index = dict[str, IndexEntry]


def index_key(name: str, version: str) -> str:
    return f"{name} {version.removeprefix('v')}"


def read_index(file: Path, url: str, limits: Limits) -> Index:
    try:
        documents = read_documents(file.read_bytes(), limits)
    except YamlError as error:
        raise Retryable(Reason.SOURCE_UNREACHABLE, f"{url} is not a chart index: {error}") from None
    charts = dig(documents[0].value, "entries") if documents else None
    if not isinstance(charts, dict):
        raise Retryable(Reason.SOURCE_UNREACHABLE, f"{url} is not a chart index: it has no `entries`")
    index: Index = {}
    for name, entries in charts.items():
        for entry in entries if isinstance(entries, list) else []:
            urls, digest = dig(entry, "urls"), dig(entry, "digest")
            if isinstance(urls, list) and urls:
                digest = f"sha256:{str(digest).lower().removeprefix('sha256:')}" if digest else ""
                index.setdefault(index_key(name, str(entry.get("version"))), IndexEntry(str(urls[0]), digest))
    return index
