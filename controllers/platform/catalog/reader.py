"""Read a vendor's catalog: a file of Modules, of which only `versions` and `channels` count.

One bad entry refuses the whole file. Half a catalog could offer a core without the modules that it needs.
"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from forestay.admission.policy.endpoints import NO_ENDPOINTS, Endpoints
from forestay.admission.policy.rules import NO_RULES, Rules
from forestay.api.limits import Limits
from forestay.api.module import MODULE, Releases
from forestay.api.names import API_VERSION
from forestay.api.reasons import Reason
from forestay.api.urls import without_query
from forestay.api.validation import field_errors
from forestay.delivery.failures import Retryable, listed
from forestay.delivery.sources.credentials import ANONYMOUS
from forestay.delivery.sources.disk import disk_failure
from forestay.delivery.sources.fetcher import Fetcher, Remote, Sources
from forestay.delivery.sources.programs import in_worker
from forestay.kube.objects import dig
from forestay.kube.yaml_reader import YamlError, read_documents

Catalog = dict[str, Releases]

MOST_BYTES = 2**20
_NAME = re.compile(r"[a-z0-9][-.a-z0-9]{0,252}")


async def fetch_catalog(
    sources: Sources,
    url: str,
    permit: Callable[[str], None],
    endpoints: Endpoints = NO_ENDPOINTS,
    rules: Rules = NO_RULES,
) -> Catalog:
    try:
        async with Fetcher(sources, permit, endpoints=endpoints, rules=rules) as fetcher:
            file = await Remote(fetcher, url, ANONYMOUS).download()
            return await in_worker(sources.limits, read_catalog, file, without_query(url), sources.limits)
    except OSError as error:
        raise Retryable(Reason.SOURCE_UNREACHABLE, disk_failure(error).message) from error


def read_catalog(file: Path, url: str, limits: Limits) -> Catalog:
    if file.stat().st_size > MOST_BYTES:
        raise Retryable(Reason.LIMIT_EXCEEDED, f"the catalog {url} is larger than 1 MiB")
    try:
        documents = read_documents(file.read_bytes(), limits)
    except YamlError as error:
        raise _malformed(url, [f"line {error.line}: {error.problem}"]) from None
    catalog: Catalog = {}
    problems = []
    for line, document in documents:
        for entry in _entries(document):
            name = dig(entry, "metadata", "name")
            if (dig(entry, "apiVersion"), dig(entry, "kind")) != (API_VERSION, MODULE.name):
                problems.append(f"line {line}: must be a {MODULE.name} of {API_VERSION}")
            elif not isinstance(name, str) or not _NAME.fullmatch(name):
                problems.append(f"line {line}: metadata.name: must be the module's name")
            elif name in catalog:
                problems.append(f"Module {name} appears twice")
            elif errors := field_errors(Releases, entry.get("spec")):
                for field, message, _ in errors:
                    problems.append(f"Module {name}: {f'spec.{field}'.rstrip('.')}: {message}")
            else:
                catalog[name] = Releases.model_validate(entry["spec"])
    if problems:
        raise _malformed(url, problems)
    if not any(releases.versions for releases in catalog.values()):
        message = f"the catalog {url} is empty: it has no Module with versions"
        raise Retryable(Reason.INVALID_MANIFEST, message)
    return catalog


def _entries(document: Any) -> list[Any]:
    items = dig(document, "items") if dig(document, "kind") in ("List", "ModuleList") else document
    return items if isinstance(items, list) else [document]


def _malformed(url: str, problems: list[str]) -> Retryable:
    return Retryable(Reason.INVALID_MANIFEST, f"the catalog {url} is malformed: {listed(problems)}")
