"""Where a repository's trees start: a cluster's folder for Flux, or originals that nothing else declares."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from forestay.api.model import Json
from forestay.api.text import as_utf8
from forestay.cli.client.input_files import Given
from forestay.cli.importing import argo, flux
from forestay.cli.importing.draft import as_name, repository_path
from forestay.cli.importing.flux_sources import is_source
from forestay.cli.importing.repository.entry import MADE_UP
from forestay.cli.importing.repository.known import placed
from forestay.cli.importing.repository.remotes import named_in
from forestay.cli.importing.tools.running import Unavailable, objects_in
from forestay.delivery.render.documents import KUSTOMIZATION_FILES
from forestay.kube.objects import dig

ORIGINALS = (argo.APPLICATION, argo.APPLICATION_SET, flux.KUSTOMIZATION, flux.HELM_RELEASE)
FLUX_HOME = "flux-system"

_MENTION = re.compile(rb"fluxcd\.io/|argoproj\.io/|argocd-cm")
_SEEMS_ORIGINAL = re.compile(rb"kind\W+(Application|Kustomization|HelmRelease)")
_DECLARES = re.compile(rb"""^kind: *["']?Application(Set)?\b""", re.MULTILINE)


@dataclass
class Survey:
    objects: list[Given]
    """The objects in the files that mention either tool, as they are written. Each `place` is its file."""
    charts: list[str]
    """The charts whose templates make Applications."""
    clusters: list[str]
    """The folders that `flux bootstrap` has set up."""
    listers: dict[str, set[str]] = field(default_factory=dict)
    """For a file or folder, the folders whose kustomizations name it."""
    unreadable: dict[str, str] = field(default_factory=dict)
    """Files that seem to hold an original, with what is wrong with them."""
    tracks_digests: bool = True
    """Whether Flux adds an OCI chart's digest to its version, which a feature gate switches off."""
    confines_tenants: bool = False
    """Whether Flux gives a ServiceAccount to each original that names none."""


def survey(tree: Path) -> Survey:
    found = Survey([], [], [])
    charts = {file.parent for file in tree.rglob("Chart.yaml")}
    for file in _files(tree):
        name, data = file.relative_to(tree).as_posix(), as_utf8(file.read_bytes())
        for named in named_in(file) if file.name in KUSTOMIZATION_FILES else ():
            folder = repository_path(posixpath.dirname(name))
            found.listers.setdefault(repository_path(folder, named), set()).add(folder)
        if file.match("flux-system/gotk-sync.yaml"):
            found.clusters.append(repository_path(posixpath.dirname(name), ".."))
        if b"DisableChartDigestTracking=true" in data:
            found.tracks_digests = False
        if b"--default-service-account" in data:
            found.confines_tenants = True
        if not _MENTION.search(data):
            continue
        if chart := next((each for each in file.parents if each in charts), None):
            if _DECLARES.search(data) and (path := chart.relative_to(tree).as_posix()) not in found.charts:
                found.charts.append(path)
            continue
        try:
            bodies = objects_in(data)
        except Unavailable as error:
            if _SEEMS_ORIGINAL.search(data):
                found.unreadable[name] = str(error)
            continue
        for body in bodies:
            home = "argocd" if "argo" in body["apiVersion"] or body["apiVersion"] == "v1" else FLUX_HOME
            found.objects.append(placed(body, home, name))
    return found


def _files(tree: Path) -> Iterator[Path]:
    for file in sorted(tree.rglob("*")):
        is_hidden = any(part.startswith(".") for part in file.relative_to(tree).parts)
        is_manifest = file.suffix.lower() in (".yaml", ".yml", ".json") and not is_hidden
        if is_manifest and file.is_file() and not file.is_symlink():
            yield file


def is_under(path: str, folder: str) -> bool:
    return folder in (".", path) or path.startswith(f"{folder}/")


def of_cluster(found: Survey, folder: str) -> Given:
    """The Kustomization that reads a cluster's folder, or the one that `flux bootstrap` would write."""
    for each in found.objects:
        if (each.kind, each.name) == (flux.KUSTOMIZATION, FLUX_HOME) and is_under(each.place, folder):
            return each
    source = {"kind": "GitRepository", "name": FLUX_HOME}
    spec = {"interval": "10m", "path": folder, "prune": True, "sourceRef": source}
    return _made("kustomize.toolkit.fluxcd.io/v1", "Kustomization", FLUX_HOME, FLUX_HOME, folder, spec)


def own_source(url: str, branch: str) -> Given:
    """What `flux bootstrap` or the Flux Operator makes, which is often in no file."""
    spec = {"url": url, "ref": {"branch": branch}}
    return _made("source.toolkit.fluxcd.io/v1", "GitRepository", FLUX_HOME, FLUX_HOME, "", spec)


def reader_of(path: str, url: str, place: str, *, is_flux: bool = False) -> Given:
    """Roots are often applied by a command, so the repository has only their chart or kustomization."""
    name = as_name(f"folder-{path}"[-63:])
    if is_flux:
        spec: Json = {"path": path, "sourceRef": {"kind": "GitRepository", "name": FLUX_HOME}}
        made = _made("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, FLUX_HOME, place, spec)
    else:
        destination = {"name": "in-cluster", "namespace": "argocd"}
        spec = {"source": {"repoURL": url, "path": path}, "destination": destination}
        made = _made("argoproj.io/v1alpha1", "Application", name, "argocd", place, spec)
    made.body[MADE_UP] = True
    return made


def overlays_of(found: Survey, file: str, start: str) -> list[str]:
    """The outermost kustomizations under `start` that take in the file, and so may change what it says."""
    ahead, seen = list(found.listers.get(file, ())), set()
    while ahead:
        if (folder := ahead.pop()) not in seen:
            seen.add(folder)
            ahead += found.listers.get(folder, ())
    inside = {each for each in seen if is_under(each, start)}
    return sorted(each for each in inside if not inside & found.listers.get(each, set()))


def _made(api_version: str, kind: str, name: str, namespace: str, place: str, spec: Json) -> Given:
    metadata = {"name": name, "namespace": namespace}
    return Given(place, {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})


def loose(found: Survey, start: str, url: str) -> list[Given]:
    """The originals under `start`. Those come first that are least likely to be declared by another."""
    originals = [
        each
        for each in found.objects
        if each.kind in ORIGINALS and (is_under(each.place, start) or overlays_of(found, each.place, start))
    ]
    originals += [
        reader_of(path, url, f"{path}/Chart.yaml") for path in found.charts if is_under(path, start)
    ]
    read = [(each.place, folder) for each in originals for folder in _folders_of(each)]

    def rank(given: Given) -> tuple[bool, bool, int]:
        is_read = any(place != given.place and is_under(given.place, folder) for place, folder in read)
        return given.kind == flux.HELM_RELEASE, is_read, given.place.count("/")

    return sorted(originals, key=rank)


def _folders_of(given: Given) -> list[str]:
    paths = [dig(given.body, "spec", "path"), dig(given.body, "spec", "source", "path")]
    return [repository_path(path) for path in paths if isinstance(path, str)]


def settings(found: Survey, start: str) -> list[Given]:
    """What the originals under `start` may refer to without any render declaring it."""
    wanted = (
        each for each in found.objects if is_source(each) or each.kind[0] == "" or each.kind == argo.PROJECT
    )
    return sorted(wanted, key=lambda each: is_under(each.place, start))
