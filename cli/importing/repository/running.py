"""One import of a checkout, from its roots to the table."""

import posixpath
import sys
import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from forestay.cli.check.built_in import KUBERNETES_VERSION
from forestay.cli.check.stand_in import StandIn
from forestay.cli.client.failures import CommandError, Exit
from forestay.cli.client.input_files import Given
from forestay.cli.client.options import Format
from forestay.cli.client.terminal import one_line, say, warn
from forestay.cli.importing import argo, flux
from forestay.cli.importing.draft import as_name, repository_path
from forestay.cli.importing.repository import roots
from forestay.cli.importing.repository.entry import MADE_UP, Entry
from forestay.cli.importing.repository.files import APP_SETS, UNFINISHED, files_of, write_all
from forestay.cli.importing.repository.known import Known
from forestay.cli.importing.repository.materials import Checkout, Materials
from forestay.cli.importing.repository.results import Results
from forestay.cli.importing.repository.summary import summarise
from forestay.cli.importing.repository.trial import Remembering, Trials
from forestay.cli.importing.repository.walk import Walk
from forestay.cli.importing.tools.argo_server import RepoServer
from forestay.kube.objects import dig


@dataclass(frozen=True)
class Request:
    checkout: Checkout
    path: str | None
    live: Sequence[Given]
    """The objects of -f."""
    charts: Sequence[Path]
    to: Path
    write: bool
    overwrite: bool
    offline: bool
    allow_local: bool
    into: str | None
    manual: bool
    output: Format | None


async def import_checkout(request: Request) -> Exit:
    told = StandIn(request.live, "default", None, KUBERNETES_VERSION).capabilities
    with tempfile.TemporaryDirectory(prefix="forestay-import-") as folder:
        scratch = _real_path(folder)
        with closing(Remembering(scratch / "cache", told, allow_local=request.allow_local)) as renderer:
            materials = Materials(
                request.checkout, scratch, renderer, request.charts, may_fetch=not request.offline
            )
            renderer.permit = materials.permit
            async with RepoServer(scratch / "argo-cd", may_fetch=not request.offline) as server:
                return await _Import(request, materials, renderer, server).run()


def _real_path(folder: str) -> Path:
    return Path(folder).resolve()


class _Import:
    def __init__(
        self, request: Request, materials: Materials, renderer: Remembering, server: RepoServer
    ) -> None:
        self._request, self._materials, self._renderer, self._server = request, materials, renderer, server
        self._found = roots.survey(materials.working_copy)

    async def run(self) -> Exit:
        request, clusters, files = self._request, dict[str, list[Entry]](), dict[Path, str]()
        starts = self._starts()
        for start, is_cluster in starts.items():
            names = [posixpath.basename(each) for each in starts]
            name = posixpath.basename(start) if len(set(names)) == len(names) else as_name(start)
            name = name if len(starts) > 1 else ""
            results = await self._convert(start, request.to / name, is_cluster=is_cluster)
            clusters[name] = results.entries
            files |= files_of(results, request.to / name)
        under = repository_path(request.path or ".")
        unread = [
            f"{file}: {why}" for file, why in self._found.unreadable.items() if roots.is_under(file, under)
        ]
        for each in unread:
            warn(one_line(f"nothing is imported from {each}"))
        if not any(clusters.values()):
            raise CommandError(
                "the checkout has no Argo CD Application, Flux Kustomization or HelmRelease there."
            )
        if request.write:
            write_all(files, request.to, overwrite=request.overwrite)
        reached = {(each.given.kind, each.given.name) for entries in clusters.values() for each in entries}
        originals = (
            each for each in self._found.objects if each.kind in roots.ORIGINALS and not request.path
        )
        unreached = sorted(
            {one_line(each.place) for each in originals if (each.kind, each.name) not in reached}
        )
        code = summarise(clusters, unreached, request.output)
        done = "are in" if request.write else "would be written by --write, to"
        say(one_line(f"{len(files)} files {done} {request.to}"), err=True)
        if count := sum(path.parent.name == UNFINISHED for path in files):
            say(
                f"{count} of them, in {UNFINISHED}/, need a chart's version before they can be applied",
                err=True,
            )
        return Exit.NO if unread else code

    def _starts(self) -> dict[str, bool]:
        """Each folder or file to start from, and whether it is the folder of a cluster that Flux reads."""
        found, tree = self._found, self._materials.working_copy
        start = repository_path(self._request.path or ".")
        if start.partition("/")[0] == ".." or not (tree / start).exists():
            raise CommandError(one_line(f"--path: {start} is not in the checkout."))
        if clusters := [each for each in found.clusters if roots.is_under(each, start)]:
            if len(clusters) > 1 and self._request.live:
                raise CommandError(f"-f tells of one cluster; choose it with --path, such as {clusters[0]}.")
            return dict.fromkeys(clusters, True)
        inside = (each for each in found.objects if posixpath.dirname(each.place) == start)
        return {start: any(each.kind == flux.KUSTOMIZATION for each in inside) and start != "."}

    async def _convert(self, start: str, folder: Path, *, is_cluster: bool) -> Results:
        request, materials, checkout = self._request, self._materials, self._request.checkout
        known = Known(
            request.live,
            tracks_digests=self._found.tracks_digests,
            confines_tenants=self._found.confines_tenants,
        )
        if ("GitRepository", roots.FLUX_HOME, roots.FLUX_HOME) not in known.sources:
            known.add(roots.own_source(checkout.url, checkout.branch))
        for each in roots.settings(self._found, start):
            if not is_cluster or roots.is_under(each.place, start):
                known.add(each)
        walk = Walk(materials, known, self._server, self._renderer.told)
        _progress(f"Rendering the originals under {start}")
        if is_cluster:
            await walk.from_roots([roots.of_cluster(self._found, start)])
        else:
            await self._walk_loose(walk, start)
        keys = {each.key for each in walk.entries}
        live = [each for each in request.live if each.kind in roots.ORIGINALS and not request.path]
        await walk.from_roots([each for each in live if Entry(each).key not in keys])
        inside = (
            folder.relative_to(checkout.folder).as_posix() if folder.is_relative_to(checkout.folder) else None
        )
        if (
            inside
            and request.write
            and (read := [each for each in walk.plain_folders if roots.is_under(inside, each)])
        ):
            advice = "so it would apply the results; choose another folder with --to"
            raise CommandError(one_line(f"the old tool reads all that is under {read[0]}, {advice}."))
        _progress(f"Comparing {len(walk.entries)} results with them")
        trials, app_sets = (
            Trials(materials, known, self._renderer),
            inside and repository_path(inside, APP_SETS),
        )
        results = Results(walk.entries, materials, known, trials, app_sets, request.into, request.manual)
        await results.make()
        return results

    async def _walk_loose(self, walk: Walk, start: str) -> None:
        charts = [each for each in self._found.charts if roots.is_under(each, start)]
        live = (each for each in self._request.live if each.kind == argo.APPLICATION)
        # The cluster's own Application for a chart of Applications has the values that a made-up one lacks.
        await walk.from_roots([each for each in live if dig(each.body, "spec", "source", "path") in charts])
        url = self._request.checkout.url
        for given in roots.loose(self._found, start, url):
            trees = (each.given for each in walk.entries if each.given.kind == flux.KUSTOMIZATION)
            has_tree = any(MADE_UP not in each.body for each in trees)
            if walk.has_reached(given) or (given.kind == flux.HELM_RELEASE and has_tree):
                continue
            overlays = roots.overlays_of(self._found, given.place, start)
            is_flux = given.kind in (flux.KUSTOMIZATION, flux.HELM_RELEASE)
            await walk.from_roots([roots.reader_of(each, url, each, is_flux=is_flux) for each in overlays])
            failed = [each for each in walk.entries if each.given.place in overlays and each.theirs is None]
            if not overlays or (failed and not walk.has_reached(given)):
                first = len(walk.entries)
                await walk.from_roots([given])
                for entry in walk.entries[first:] if failed else ():
                    entry.doubts.append(f"{failed[0].given.place} could not be built, and may change it")


def _progress(text: str) -> None:
    if sys.stderr.isatty():
        say(one_line(text), err=True)
