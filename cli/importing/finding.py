"""Find the originals and their sources, in files or in the cluster."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from forestay.cli.client.failures import CommandError
from forestay.cli.client.input_files import Given, read_objects
from forestay.cli.client.session import Session
from forestay.cli.importing import argo, flux_sources
from forestay.cli.importing.conversion import KINDS
from forestay.cli.importing.flux_sources import SourceKey
from forestay.kube.discovery import Discovery, Resource
from forestay.kube.objects import ObjectRef, dig
from forestay.kube.selectors import parse_label_selector

_WHAT = "Argo CD Application, Flux Kustomization or HelmRelease"


@dataclass(frozen=True)
class Found:
    originals: list[Given]
    sources: dict[SourceKey, Given]
    namespace: str


@dataclass(frozen=True)
class Wanted:
    names: Collection[str]
    selector: str | None

    def among(self, objects: Sequence[Given], where: str) -> list[Given]:
        try:
            selector = parse_label_selector(self.selector or "")
        except ValueError as error:
            raise CommandError(f"--selector: {error}") from None
        found = [each for each in objects if selector.matches(_labels(each))]
        if missing := [name for name in self.names if not any(each.name == name for each in found)]:
            raise CommandError(f'there is no {_WHAT} named "{missing[0]}" {where}.')
        if not found:
            raise CommandError(f"there is no {_WHAT}{' with those labels' if objects else ''} {where}.")
        return [each for each in found if not self.names or each.name in self.names]


def _labels(given: Given) -> dict[str, str]:
    labels = dig(given.body, "metadata", "labels")
    return {key: str(value) for key, value in labels.items()} if isinstance(labels, dict) else {}


def in_files(files: Sequence[Path], wanted: Wanted, namespace: str) -> Found:
    objects = read_objects(files)
    sources: dict[SourceKey, Given] = {}
    for each in objects:
        if flux_sources.is_source(each):
            first = sources.setdefault((each.kind[1], each.namespace(namespace), each.name), each)
            if first.body.get("spec") != each.body.get("spec"):
                raise CommandError(
                    f"{each.place}: {each.kind[1]} {each.name} differs from that in {first.place}."
                )
    originals = [each for each in objects if each.kind in (*KINDS, argo.APPLICATION_SET)]
    return Found(wanted.among(originals, "in the files"), sources, namespace)


async def in_cluster(session: Session, wanted: Wanted, *, everywhere: bool) -> Found:
    discovery, objects = Discovery(session.cluster), []

    async def served(group: str, kind: str) -> Resource | None:
        return await discovery.find_in_any_version(f"{group}/v1", kind)

    for group, kind in KINDS:
        if resource := await served(group, kind):
            async for page in session.cluster.pages(
                resource.collection("" if everywhere else session.namespace)
            ):
                objects += [Given("", item) for item in page["items"] or ()]
    where = "in the cluster" if everywhere else f"in the namespace {session.namespace}; -A looks in all"
    originals = wanted.among(objects, where)
    sources: dict[SourceKey, Given] = {}
    asked: set[SourceKey] = set()
    ahead = list(originals)
    if resource := await served(*flux_sources.GENERATOR):
        keys = (key for each in originals for key in flux_sources.referred_to(each, session.namespace))
        for namespace in sorted({key[1] for key in keys if key[0] == "ExternalArtifact"}):
            async for page in session.cluster.pages(resource.collection(namespace)):
                for generator in (Given("", item) for item in page["items"] or ()):
                    sources[generator.kind[1], namespace, generator.name] = generator
                    ahead.append(generator)
    while ahead:
        for key in flux_sources.referred_to(ahead.pop(), session.namespace):
            if key[0] in flux_sources.KINDS and key not in asked:
                asked.add(key)
                resource = await served(flux_sources.GROUP, key[0])
                if resource and (body := await session.cluster.find(resource.path(ObjectRef("", *key)))):
                    sources[key] = Given("", body)
                    ahead.append(sources[key])
    return Found(originals, sources, session.namespace)
