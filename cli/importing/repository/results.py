"""Turn the originals that a walk found into Applications, Syncs and Policies."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from forestay.api.model import Json
from forestay.api.names import API_VERSION
from forestay.cli.check.report import Result
from forestay.cli.importing import argo, flux
from forestay.cli.importing.conversion import Imported, Place, finish, free_place
from forestay.cli.importing.draft import without_empty
from forestay.cli.importing.original import Unconvertible
from forestay.cli.importing.repository import for_each, policies
from forestay.cli.importing.repository.behaviour import note_shared_objects, note_source
from forestay.cli.importing.repository.entry import Entry, Verdict
from forestay.cli.importing.repository.for_each import NotTheSame
from forestay.cli.importing.repository.known import Known
from forestay.cli.importing.repository.materials import Materials
from forestay.cli.importing.repository.ordering import Dependencies
from forestay.cli.importing.repository.surroundings import note_surroundings
from forestay.cli.importing.repository.trial import Trials


@dataclass
class Results:
    """Those of one cluster."""

    entries: list[Entry]
    materials: Materials
    known: Known
    trials: Trials
    app_sets: str | None
    """The folder for the files of app sets, from the repository's root. None if it lies outside."""
    into: str | None
    manual: bool
    policies: dict[str, Json] = field(default_factory=dict)

    async def make(self) -> None:
        delivered, dependencies = (
            [each for each in self.entries if each.is_delivered],
            Dependencies(self.entries),
        )
        sets = [each for each in self.entries if each.given.kind == argo.APPLICATION_SET and not each.refusal]
        templates = {each: found for each in sets if (found := self._template(each))}
        releases = {each.given.name for each in delivered if each.given.kind == flux.HELM_RELEASE}
        taken: set[Place] = set()
        for entry in delivered:
            # The name must not depend on the order of the walk, or a second import could swap two.
            is_beside_release = entry.given.kind == flux.KUSTOMIZATION and entry.given.name in releases
            name = entry.given.name + ("-manifests" if is_beside_release else "")
            with _refusing(entry):
                entry.place = await self._place(entry, name, taken, is_in_set=entry.parent in templates)
                taken.add(entry.place)
        for entry in (each for each in delivered if each.place):
            with _refusing(entry):
                self._application(entry, [each.place for each in dependencies.of(entry) if each.place])
        note_shared_objects(delivered)
        for entry in delivered:
            _hold_back(entry)
        for entry, template in templates.items():
            try:
                await self._sync(entry, *template)
            except NotTheSame as reason:
                _note_expanded(entry, reason)
        projects = policies.of_projects(self.entries, self.known)
        for entry in sets:
            _sum_up(entry)
        granted = policies.grants([each for each in self.entries if each.result], self.known)
        self._keep([*granted, *(each.result for each in projects if each.result)])
        self.entries += projects

    def _keep(self, found: list[Json]) -> None:
        self.policies |= {each["metadata"]["name"]: each for each in found}

    async def _place(self, entry: Entry, name: str, taken: set[Place], *, is_in_set: bool) -> Place:
        """Try it out, since where it belongs depends on the `allow` block that it needs.

        A grant reaches every administrator of its namespace. So one that needs a grant stays beside its
        original, where they had that power before.
        """
        assert entry.draft
        homes = {namespace for namespace, _ in entry.draft.needs}
        home = self.into or (entry.namespace if is_in_set else homes.pop() if len(homes) == 1 else None)
        result = Imported(entry.draft.original)
        finish(result, entry.draft, free_place(entry.draft, home, set(), name), (), manual=True)
        assert result.application
        entry.result = result.application
        if entry.theirs is None:
            entry.steps.append("its allow block is unknown; forestay check gives it")
        else:
            await self.trials.run(entry)
        if entry.theirs is None or policies.needed_by(entry.result):
            home = home or entry.namespace
        return free_place(entry.draft, home, taken, name)

    def _application(self, entry: Entry, needed: list[Place]) -> None:
        assert entry.draft and entry.place and entry.result
        self._keep(list(policies.carry_verification(entry, self.known)))
        policies.claim_project(entry, self.known)
        result = Imported(entry.draft.original)
        finish(result, entry.draft, entry.place, needed, manual=self.manual)
        assert result.application
        result.application["spec"] |= without_empty({"allow": entry.result["spec"].get("allow")})
        entry.result = result.application
        entry.notes += [each for each in result.notes if not each.loss.is_general]
        entry.steps += [each for each in result.steps if not each.startswith("automated")]
        note_source(entry, self.known)
        note_surroundings(entry, self.known)
        if entry.open_range:  # the API refuses it, so no version that was never chosen can be installed
            entry.result["spec"]["source"]["chart"]["version"] = entry.open_range
        policies.note_excess(entry, self.known)

    def _template(self, entry: Entry) -> tuple[Json, Json, str] | None:
        try:
            if not self.app_sets:
                raise NotTheSame("--to is outside the repository, where a Sync cannot read")
            if not entry.children or not all(each.is_delivered and not each.part for each in entry.children):
                raise NotTheSame("not each of its results is one Application")
            if any(each.children or (each.draft and each.draft.needs) for each in entry.children):
                raise NotTheSame("its results declare other Applications, or need a Secret")
            if any(each.open_range for each in entry.children):
                raise NotTheSame("a chart's version is a range")
            listings, revision = for_each.listings_of(entry, self.materials.checkout)
            return for_each.template_of(entry, listings, manual=self.manual), listings, revision
        except NotTheSame as reason:
            _note_expanded(entry, reason)
            return None

    async def _sync(self, entry: Entry, template: Json, listings: Json, revision: str) -> None:
        namespace, tree = self.into or entry.namespace, self.materials.working_copy
        path = f"{self.app_sets}/{entry.namespace}.{entry.given.name}.yaml"
        source = without_empty({"repoURL": self.materials.checkout.url, "revision": revision, "path": path})
        policy = {"adopt": True, "prune": not (self.manual or entry.spec.get("syncPolicy"))}
        sync: Json = {
            "apiVersion": API_VERSION,
            "kind": "Sync",
            "metadata": {"name": entry.given.name, "namespace": namespace},
            "spec": {"source": source, "sourceFormat": "appSet", "syncPolicy": policy},
        }
        app_set = for_each.app_set_of(template, listings, entry.children, tree, path)
        if (finding := await self.trials.settle(sync, tree)).result is not Result.PASSED:
            raise NotTheSame(finding.message)
        entry.result, entry.app_set, entry.listed = sync, app_set, source["repoURL"]
        if entry.follows:
            entry.note(
                "forEach", "a new result that needs more than today's waits for its allow and its grant"
            )
        if any(each.result and "labels" in each.result["metadata"] for each in entry.children):
            entry.note("spec.template.metadata.labels", "the Applications of an app set have no labels")


@contextmanager
def _refusing(entry: Entry) -> Iterator[None]:
    try:
        yield
    except Unconvertible as error:
        entry.refusal, entry.result = str(error), None


def _note_expanded(entry: Entry, reason: NotTheSame) -> None:
    loss = f"new {' or '.join(entry.follows)} add none" if entry.follows else "they are edited one by one"
    entry.note("spec.generators", f"it is written out as today's Applications, so {loss}: {reason}")


def _hold_back(entry: Entry) -> None:
    """Nothing is applied unasked that may differ from what runs."""
    is_doubtful = entry.differences or entry.doubts or any(note.loss.is_risky for note in entry.notes)
    if entry.result and is_doubtful:
        entry.result["spec"]["syncPolicy"].pop("automated", None)
        entry.is_held_back = bool(entry.draft and entry.draft.policy["automated"])


def _sum_up(entry: Entry) -> None:
    """A set has moved no better than its results."""
    verdicts = [each.verdict for each in entry.children]
    if count := sum(each in (Verdict.DIFFERS, Verdict.REFUSED) for each in verdicts):
        entry.differences.append(f"{count} of its results differ or are refused")
    if count := verdicts.count(Verdict.NOT_COMPARED):
        entry.doubts.append(f"{count} of its results were not compared")
    if count := verdicts.count(Verdict.SAME_OBJECTS):
        entry.note("results", f"{count} of them behave differently")
