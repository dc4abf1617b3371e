"""Tell an Argo CD Application what its status would, from the repository, and render it as Argo CD does."""

import copy
from contextlib import suppress
from pathlib import Path

from forestay.api.model import Json
from forestay.cli.client.input_files import Given
from forestay.cli.importing.argo_source import only_lends_files
from forestay.cli.importing.draft import Draft, repository_path
from forestay.cli.importing.original import Original, Unconvertible
from forestay.cli.importing.repository.entry import Entry
from forestay.cli.importing.repository.known import Known
from forestay.cli.importing.repository.materials import Materials, repository_key
from forestay.cli.importing.tools.argo_server import RepoServer
from forestay.cli.importing.tools.running import Unavailable
from forestay.delivery.render.documents import KUSTOMIZATION_FILES
from forestay.delivery.render.order import Capabilities
from forestay.kube.objects import dig

_EXPLICIT = {"helm": "Helm", "kustomize": "Kustomize", "directory": "Directory", "plugin": "Plugin"}


def split(entry: Entry) -> list[Entry]:
    """An Application has one source, so each that Argo CD renders gets its own."""
    original = Original(entry.given, entry.namespace)
    listed = original.spec.items("sources")
    sources = [each.peek(dict) or {} for each in listed]
    rendered = [index for index, each in enumerate(listed) if not only_lends_files(each)]
    if len(rendered) < 2:
        return [entry]
    revisions, parts = (original.status / "sync.revisions").peek(list) or [], list[Entry]()
    for index in rendered:
        source = {key: value for key, value in sources[index].items() if key != "ref"}
        used = str(dig(source, "helm", "valueFiles"))
        lenders = [
            {key: each[key] for key in ("repoURL", "targetRevision", "ref") if key in each}
            for each in sources
            if f"${each.get('ref')}/" in used
        ]
        own = {
            "spec": entry.spec | {"sources": [source, *lenders]},
            "status": {"sync": {"revisions": revisions[index:]}},
        }
        parts.append(
            Entry(Given(entry.given.place, entry.given.body | own), entry.parent, part=len(parts) + 1)
        )
        parts[-1].note(
            "spec.sources", f"its {len(rendered)} sources are Applications that each sync by themselves"
        )
    return parts


def main_source(spec: Json) -> tuple[int | None, Json]:
    """Its position among `sources`, if there is such a list, and the source that is rendered."""
    if sources := spec.get("sources"):
        wanted = (each for each in enumerate(sources) if dig(each[1], "path") or dig(each[1], "chart"))
        return next(wanted, (0, sources[0] or {}))
    return None, spec.get("source") or {}


async def with_source_type(given: Given, materials: Materials) -> Given:
    """Argo CD tells a chart, a kustomization and a plain folder apart by their files."""
    original = Original(given, "default")
    for each in original.spec.items("sources") or [original.spec / "source"]:
        for field in ("repoURL", "path", "targetRevision"):
            each.text(field)  # a wrong type is refused here, before anything relies on it
    index, source = main_source(given.body.get("spec") or {})
    if source.get("chart") or not source.get("repoURL"):
        return given
    body, kind = copy.deepcopy(given.body), None
    with suppress(Unavailable):
        tree = await materials.tree(source["repoURL"], source.get("targetRevision") or "")
        kind = _type_of(source, tree / repository_path(source.get("path") or "."))
    if kind:
        told = {"sourceType": kind} if index is None else {"sourceTypes": [kind] * (index + 1)}
        body["status"] = (body.get("status") or {}) | told
    return Given(given.place, body)


def _type_of(source: Json, folder: Path) -> str:
    kind = next((kind for key, kind in _EXPLICIT.items() if source.get(key)), None)
    if not kind and (folder / "Chart.yaml").is_file():
        return "Helm"
    if not kind and any((folder / name).is_file() for name in KUSTOMIZATION_FILES):
        return "Kustomize"
    pattern = "**/*.jsonnet" if dig(source, "directory", "recurse") else "*.jsonnet"
    if kind in (None, "Directory") and (program := min(folder.glob(pattern), default=None)):
        raise Unconvertible(f"{program.name} is Jsonnet, which Forestay does not run; commit its output")
    return kind or "Directory"


def add_credentials(entry: Entry, draft: Draft, known: Known) -> None:
    """Argo CD finds a repository's Secret by its URL, where an Application names it."""
    chart = draft.source.get("chart", {})
    for holder, field in (
        (draft.source, "repoURL"),
        *((each, "url") for each in chart.get("repositories", ())),
    ):
        key = repository_key(url := holder.get(field, ""))
        secrets = [
            each for each in known.argo_secrets("repository") if repository_key(each[1].get("url", "")) == key
        ]
        secrets += [
            e
            for e in known.argo_secrets("repo-creds")
            if key.startswith(repository_key(e[1].get("url", "?")))
        ]
        secret, data = secrets[0] if url and secrets else (None, {})
        if secret and "password" in data:
            holder["secretRef"] = {"name": secret.name}
            draft.needs.append((secret.namespace("default"), f"Secret {secret.name}"))
        elif data.keys() & {"sshPrivateKey", "githubAppID"} and not url.startswith(("ssh://", "git@")):
            entry.steps.append(f"create a Secret for {url}, and name it in secretRef")


async def render(entry: Entry, server: RepoServer, told: Capabilities) -> list[Json]:
    assert entry.draft and entry.local
    source, chart = copy.deepcopy(main_source(entry.spec)[1]), entry.local.source.get("chart")
    source["path"] = chart["path"] if chart else entry.local.source["path"]
    if files := dig(source, "helm", "valueFiles"):  # the repository that lends them is the tree itself
        if any("://" in each for each in files):
            raise Unavailable("one of its values files is a URL")
        source["helm"]["valueFiles"] = [f"/{e.partition('/')[2]}" if e.startswith("$") else e for e in files]
    return await server.render(entry.local.tree, source, entry.given.name, entry.draft.destination, told)
