"""Follow the old tool's trees from their roots, and render each original with that tool."""

import copy
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from forestay.api.limits import Limits
from forestay.api.model import Json
from forestay.api.plain_json import merged_over
from forestay.cli.client.input_files import Given
from forestay.cli.importing import argo, flux
from forestay.cli.importing.conversion import Imported, draft_of, finish
from forestay.cli.importing.draft import Draft, Floating
from forestay.cli.importing.flux_sources import Sources, is_source
from forestay.cli.importing.original import Original, Unconvertible
from forestay.cli.importing.repository import application_sets, argo_side, flux_side, own_objects, roots
from forestay.cli.importing.repository.entry import MADE_UP, Entry
from forestay.cli.importing.repository.known import Known, placed
from forestay.cli.importing.repository.materials import Materials
from forestay.cli.importing.repository.remotes import remotes_in
from forestay.cli.importing.tools.argo_server import RepoServer
from forestay.cli.importing.tools.running import Unavailable
from forestay.delivery.masking import mask
from forestay.delivery.render.documents import KUSTOMIZATION_FILES
from forestay.delivery.render.order import Capabilities
from forestay.delivery.render.secret_leaves import with_leaves
from forestay.kube.objects import dig

_ANY_VERSION = "0.0.0"


class Walk:
    def __init__(self, materials: Materials, known: Known, server: RepoServer, told: Capabilities) -> None:
        self.entries: list[Entry] = []
        self.plain_folders: set[str] = set()
        """The folders of the working copy of which an original reads every file, at any depth."""
        self._folders: set[str] = set()
        self._materials, self._known, self._server, self._told = materials, known, server, told
        self._ahead: list[Entry] = []
        self._variables_in: dict[str, dict[str, str]] = {}
        """For each of Flux's sources, the variables that a ConfigMap or Secret has filled in."""

    async def from_roots(self, given: Sequence[Given]) -> None:
        """Roots wait for each other too, since one may declare another's source."""
        for each in given:
            self._add(each, None)
        while self._ahead:
            ready = (each for each in self._ahead if not flux_side.awaits(each, self._known))
            builds = (each for each in self._ahead if each.given.kind != flux.HELM_RELEASE)
            entry = next(
                (e for e in ready if e.given.kind != flux.HELM_RELEASE), next(builds, self._ahead[0])
            )
            self._ahead.remove(entry)
            try:
                await self._visit(entry)
            except Unconvertible as error:
                entry.refusal = str(error)
            except Unavailable as error:
                entry.doubts.append(mask(str(error), self._secrets_of(entry)))

    def _secrets_of(self, entry: Entry) -> set[str]:
        """A program's error may quote a value that it was given."""
        needs = [(there, what.partition(" ")) for there, what in (entry.draft.needs if entry.draft else ())]
        read = [self._known.texts(kind, there, name) for there, (kind, _, name) in needs if kind == "Secret"]
        return with_leaves({text for each in read for text in (each or {}).values()}, Limits())

    def has_reached(self, given: Given) -> bool:
        """Whether a render declared this file's original, perhaps patched or in another namespace."""
        declared = (each for each in self.entries if each.parent or each.given.place == given.place)
        is_read = any(roots.is_under(given.place, folder) for folder in self._folders)
        return is_read or any(
            (each.given.kind, each.given.name) == (given.kind, given.name) for each in declared
        )

    def _add(self, given: Given, parent: Entry | None) -> list[Entry]:
        entry = Entry(self._known.with_status(given), parent)
        if earlier := next((each for each in self.entries if each.key == entry.key), None):
            if (parent and not earlier.parent) or earlier.part or earlier.spec == entry.spec:
                return []  # a root often declares itself
            entry.refusal = f"{earlier.given.place} has another of that name; choose one cluster with --path"
        if not parent and (
            owner := dig(given.body, "metadata", "labels", "kustomize.toolkit.fluxcd.io/name")
        ):
            advice = "its values may hold a Secret's; import the repository that declares it"
            entry.refusal = f"it comes from the Kustomization {owner}, which was not rendered, and {advice}"
        added = [entry]
        try:
            added = argo_side.split(entry) if given.kind == argo.APPLICATION and not entry.refusal else added
        except Unconvertible as error:
            entry.refusal = str(error)
        self.entries += added
        self._ahead += added
        if parent:
            parent.children += added
        return added

    async def _visit(self, entry: Entry) -> None:
        if entry.refusal:
            return
        if entry.given.kind == argo.APPLICATION_SET:
            for each in await application_sets.generated(entry, self._materials, self._known):
                self._add(each, entry)
            return
        draft = entry.draft = await self._draft(entry)
        for source in map(str, draft.sources):
            flux_side.judge_copied(entry, source, self._variables_in.get(source, {}))
        if entry.refusal:
            return
        finish(
            Imported(draft.original), draft, (entry.namespace, entry.given.name), (), manual=True
        )  # validates
        if entry.open_range:
            advice = "give the original's status with -f, or write the version that runs in its file"
            raise Unavailable(
                f"its chart's version is the range {entry.open_range}, so it goes to unfinished/; {advice}"
            )
        entry.local = await self._materials.localised(draft.source)
        if entry.local.tree == self._materials.working_copy:
            self._record(draft.source, entry.local.tree, is_made_up=MADE_UP in entry.given.body)
        _drop_missing(entry, draft)
        if not self._materials.may_fetch and (url := next(remotes_in(*entry.local), None)):
            raise Unavailable(f"it needs {url}, and --offline is set")
        built = None
        if entry.given.kind == flux.KUSTOMIZATION:
            await (built := flux_side.Built(entry, draft, self._known)).run(self._materials)
            rendered = built.objects
        else:
            if entry.given.kind == flux.HELM_RELEASE:
                render = partial(flux_side.render_release, entry, self._known, self._told)
            else:
                settings = self._known.texts("ConfigMap", entry.namespace, "argocd-cm") or {}
                self._server.build_options = settings.get("kustomize.buildOptions", "")
                render = partial(argo_side.render, entry, self._server, self._told)
            rendered, entry.render_again = await render(), render if "chart" in draft.source else None
        self._take_in(entry, draft, rendered, built)

    def _record(self, source: Json, tree: Path, *, is_made_up: bool) -> None:
        folder = dig(source, "chart", "path") or source["path"]
        if dig(source, "directory", "recurse") is False or (is_made_up and "chart" not in source):
            return
        self._folders.add(folder)
        if "chart" not in source and not any((tree / folder / name).exists() for name in KUSTOMIZATION_FILES):
            self.plain_folders.add(folder)

    def _take_in(
        self, entry: Entry, draft: Draft, rendered: list[Json], built: flux_side.Built | None
    ) -> None:
        entry.theirs = own_objects.leave_out(rendered, draft)
        if entry.theirs and MADE_UP in entry.given.body:
            entry.note("other objects", "no original delivers them; if one does, give it with -f")
        if not rendered:
            entry.note(
                "source", "it renders nothing today, so what is added to it later needs an Application"
            )
        if settings := sorted({each["kind"] for each in rendered if flux_side.is_setting(each)}):
            entry.note(", ".join(settings), "these stay with Flux, and end when it is removed")
        for index, body in enumerate(rendered):
            given = placed(body, draft.destination, str(entry))
            if given.kind not in roots.ORIGINALS:
                self._known.add(given)
                if built and is_source(given):
                    self._variables_in[str(Entry(given))] = built.outside_variables(built.written[index])
                continue
            for child in self._add(given, entry):
                if draft.cluster:
                    child.refusal = f"it runs in the cluster {draft.cluster}; import it there, with --path"
                elif built:
                    built.hand_down(child, index)

    async def _draft(self, entry: Entry) -> Draft:
        given = Given(entry.given.place, copy.deepcopy(entry.given.body))
        if entry.inherited:
            given.body["spec"] |= entry.inherited
        if given.kind == argo.APPLICATION:
            given = await argo_side.with_source_type(given, self._materials)
        try:
            draft = draft_of(Original(given, entry.namespace), Sources(self._known.sources))
        except Floating as floating:
            draft = await self._pinned(entry, given, floating.wanted)
        if entry.inherited:
            flux_side.inherit_variables(entry, draft)
        if given.kind == argo.APPLICATION:
            argo_side.add_credentials(entry, draft, self._known)
        return draft

    async def _pinned(self, entry: Entry, given: Given, wanted: str) -> Draft:
        """No status tells what runs, so convert it as if some version did, and then look for one."""
        status = {
            "lastAppliedRevision": _ANY_VERSION,
            "artifact": {"revision": _ANY_VERSION},
            "sync": {
                "revision": _ANY_VERSION,
                "revisions": [_ANY_VERSION] * len(entry.spec.get("sources") or ()),
            },
        }

        def running(each: Given) -> Given:
            return Given(each.place, merged_over(each.body, {"status": status}))

        sources = {
            key: running(each) if key[0] == "OCIRepository" else each
            for key, each in self._known.sources.items()
        }
        draft = draft_of(Original(running(given), entry.namespace), Sources(sources))
        draft.notes = [note for note in draft.notes if _ANY_VERSION not in note.loss.advice]
        if version := await self._materials.newest(draft.source["chart"], wanted):
            draft.source["chart"]["version"] = version
            advice = f"{wanted} is pinned to {version}, the newest found, which may not be what runs"
            entry.note("version", advice, is_risky=True)
        else:
            entry.open_range = wanted
        return draft


def _drop_missing(entry: Entry, draft: Draft) -> None:
    """Both tools can be told to pass over values files and components that are missing. Forestay cannot."""
    assert entry.local
    tree, local = entry.local
    for note in (each for each in list(draft.notes) if ".ignoreMissing" in each.field):
        part, key = ("kustomize", "components") if note.field.endswith("Components") else ("chart", "values")
        named = dig(draft.source, part, key) or []
        folder = tree / draft.source.get("path", ".")
        if missing := [each for each in named if not (folder / each).exists()]:
            draft.source[part][key] = local[part][key] = [each for each in named if each not in missing]
            draft.notes.remove(note)
            entry.note(note.field, f"left out, also once they exist: {', '.join(missing)}")
