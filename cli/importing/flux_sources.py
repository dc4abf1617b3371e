"""Flux's source objects."""

import posixpath
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from forestay.api.model import Json
from forestay.cli.client.input_files import Given
from forestay.cli.importing.draft import repository_path, without_empty
from forestay.cli.importing.original import Loss, Note, Original, Part, Unconvertible

GROUP = "source.toolkit.fluxcd.io"
KINDS = ("GitRepository", "OCIRepository", "HelmRepository", "HelmChart")
GENERATOR = ("source.extensions.fluxcd.io", "ArtifactGenerator")

SourceKey = tuple[str, str, str]
"""Kind, namespace and name."""

_FILTER = Loss("every file is read; list the wanted ones in a kustomization", is_risky=True)
_LOGIN = Loss("set secretRef, or provider and serviceAccountName for a cloud identity")
LOSSES = {
    "verify": Loss("an administrator must put its keys in a Policy's signatures", is_risky=True),
    "ignore": _FILTER,
    "sparseCheckout": _FILTER,
    "include": Loss("use a submodule, or a remote base in a kustomization", is_risky=True),
    "provider": _LOGIN,
    "serviceAccountName": _LOGIN,
    "certSecretRef": Loss("put ca.crt in the Secret of secretRef; there are no client certificates"),
    "proxySecretRef": Loss("the controllers use the proxy of their own environment"),
    "insecure": Loss("Forestay fetches only over TLS"),
    "passCredentials": Loss("credentials go only to their own server"),
    "accessFrom": Loss("a Policy's sources say who may use a repository"),
    "suspend": Loss("Forestay fetches the newest revision, which may not be what runs", is_risky=True),
    "timeout": Loss("the server's limits bound a fetch"),
    "semverFilter": Loss("nothing floats"),
    "ignoreMissingValuesFiles": Loss("every values file must exist; remove those that do not"),
}


def referred_to(given: Given, namespace: str) -> Iterator[SourceKey]:
    original = Original(given, namespace)
    for path in ("sourceRef", "chartRef", "chart.spec.sourceRef"):
        with suppress(Unconvertible):  # the conversion says what is wrong with it
            yield key_of(original.spec / path, original.namespace)
    for reference in original.spec.items("sources") if given.kind == GENERATOR else ():
        yield key_of(reference, original.namespace)


def is_source(given: Given) -> bool:
    return given.kind[0] == GROUP or given.kind == GENERATOR


def key_of(reference: Part, namespace: str) -> SourceKey:
    reference.text("apiVersion")
    return reference.required("kind"), reference.text("namespace") or namespace, reference.required("name")


class Copy(NamedTuple):
    """One folder that an ArtifactGenerator copies into an artifact."""

    source: Part
    origin: str
    to: str
    is_filtered: bool


def copies_into(known: Mapping[SourceKey, Given], namespace: str, artifact: str) -> list[Copy]:
    """Empty unless each copy is of a whole folder, since only that has a place in the repository."""
    generators = (
        Original(each, namespace) for key, each in known.items() if key[:2] == (GENERATOR[1], namespace)
    )
    copies = []
    for generator in generators:
        sources = {f"@{each.text('alias')}": each for each in generator.spec.items("sources")}
        named = (each for each in generator.spec.items("artifacts") if each.text("name") == artifact)
        for entry in (entry for each in named for entry in each.items("copy")):
            alias, _, origin = entry.required("from").partition("/")
            folder, to = origin.removesuffix("**"), entry.required("to").partition("/")[2]
            if alias not in sources or set(folder) & set("*?[{") or folder[-1:] not in ("", "/"):
                return []
            if folder == origin:  # as with `cp -r`, the folder itself goes inside
                to = posixpath.join(to, posixpath.basename(folder.rstrip("/")))
            is_filtered = bool(entry.items("exclude")) or entry.text("strategy") not in ("", "Overwrite")
            copies.append(Copy(sources[alias], repository_path(folder), repository_path(to), is_filtered))
    return copies


class Sources:
    """Those that one conversion uses."""

    def __init__(self, known: Mapping[SourceKey, Given]) -> None:
        self.needs: list[tuple[str, str]] = []
        self.interval = ""
        self._known = known
        self.used: list[Original] = []

    def follow(self, reference: Part, namespace: str, *kinds: str) -> Original:
        key = kind, namespace, name = key_of(reference, namespace)
        if kind not in kinds:
            raise Unconvertible(f"{reference}: {kind} has no counterpart here; use {' or '.join(kinds)}")
        if key not in self._known:
            raise Unconvertible(
                f"{reference}: {kind} {namespace}/{name} was not found; with -f, add its file"
            )
        source = Original(self._known[key], namespace, is_source=True)
        self.used.append(source)
        self.interval = source.spec.text("interval") or self.interval
        source.spec.take_if("provider", "generic", "github")  # the Secret's keys show a GitHub App
        source.spec.take_if("timeout", "60s", "1m", "1m0s")
        return source

    def folder(self, reference: Part, namespace: str, path: str) -> Json:
        """The `source` for a folder. That of a generated artifact is traced to its repository."""
        kind, there, name = key_of(reference, namespace)
        if kind == "ExternalArtifact":
            for copy in reversed(copies_into(self._known, there, name)):
                if path == copy.to or copy.to == "." or path.startswith(f"{copy.to}/"):
                    if copy.is_filtered:
                        advice = (
                            "the folder is read as it lies in the repository, with nothing excluded or merged"
                        )
                        reference.lose(advice, is_risky=True)
                    inside = posixpath.relpath(path, copy.to)
                    return self.folder(copy.source, there, repository_path(copy.origin, inside))
            advice = "with -f, add an ArtifactGenerator that copies it as a whole folder"
            raise Unconvertible(
                f"{reference}: {path} of ExternalArtifact {there}/{name} was not found; {advice}"
            )
        found = self.follow(reference, namespace, "GitRepository", "OCIRepository")
        return self.repository(found) | {"path": path}

    def secret(self, source: Original) -> str:
        if name := source.spec.text("secretRef.name"):
            self.needs.append((source.namespace, f"Secret {name}"))
        return name

    def repository(self, source: Original) -> Json:
        """`repoURL`, `revision` and `secretRef`, for a GitRepository or an OCIRepository."""
        source.spec.take_if("recurseSubmodules", True)
        secret = self.secret(source)
        fields = {"repoURL": source.spec.required("url"), "revision": revision_of(source)}
        return without_empty(fields | {"secretRef": secret and {"name": secret}})

    def losses(self) -> Iterator[Note]:
        return (note for source in self.used for note in source.losses(LOSSES))


def revision_of(source: Original) -> str:
    """Of several references, Flux follows the first in this order."""
    ref, is_git = source.spec / "ref", source.given.kind[1] == "GitRepository"
    order = ("commit", "name", "semver", "tag", "branch") if is_git else ("digest", "semver", "tag")
    written = {field: text for field in order if (text := ref.text(field))}
    field = next(iter(written), None)
    if field is None:
        return "master" if is_git else "latest"
    if field != "semver":
        return written[field]
    if not (tag := fetched_tag(source)):
        advice = "write the tag that runs in ref.tag, or import from the cluster, whose status has it"
        raise Unconvertible(f"{ref / field} is a range; {advice}")
    (ref / field).lose(f"nothing floats, so it is pinned to {tag}, which runs now")
    return tag


def fetched_tag(source: Original) -> str:
    return ((source.status / "artifact.revision").peek(str) or "").partition("@")[0]
