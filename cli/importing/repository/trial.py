"""Render and judge a result as `forestay check` does, to find its `allow` block and compare its objects."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from forestay.api.content import Release
from forestay.api.limits import Limits
from forestay.api.model import Json
from forestay.cli.check.judging import judge
from forestay.cli.check.report import Finding, Result
from forestay.cli.check.stand_in import StandIn
from forestay.cli.client.input_files import Given
from forestay.cli.importing import flux
from forestay.cli.importing.draft import without_empty
from forestay.cli.importing.repository import comparison, own_objects
from forestay.cli.importing.repository.behaviour import note_behaviour
from forestay.cli.importing.repository.comparison import Keyed
from forestay.cli.importing.repository.entry import Entry
from forestay.cli.importing.repository.known import Known, data_in, is_sealed, placed
from forestay.cli.importing.repository.materials import Materials
from forestay.cli.importing.tools.running import Unavailable, provide
from forestay.delivery.failures import MissingProgram
from forestay.delivery.masking import mask
from forestay.delivery.render.order import Capabilities, Order
from forestay.delivery.render.renderer import Renderer
from forestay.kube.objects import ObjectRef, dig, group_of

DEFINITION = ("apiextensions.k8s.io", "CustomResourceDefinition")
_MOST_ROUNDS = 4


class Remembering(Renderer):
    """Each round of judging asks for the same render again, so the last is kept."""

    def __init__(self, cache: Path, told: Capabilities, *, allow_local: bool) -> None:
        super().__init__(cache, Limits(), allow_local)
        self.told = told
        self.permit: Callable[[str], None] = lambda url: None
        self.last: list[Release] | None = None

    async def render(self, order: Order, revision: str, known: Sequence[Release]) -> list[Release]:
        if self.last is None:
            self.last = await super().render(
                replace(order, permit=self.permit, capabilities=self.told), revision, ()
            )
        return self.last


class Trials:
    def __init__(self, materials: Materials, known: Known, renderer: Remembering) -> None:
        self._materials, self._known, self._renderer = materials, known, renderer
        self._definitions = known.of_kind(DEFINITION)
        self._kinds = StandIn(self._definitions, "", None, renderer.told.kube_version).kinds

    async def settle(self, body: Json, tree: Path, objects: Sequence[Given] = ()) -> Finding:
        """Give `body` the `allow` block that it needs."""
        renderer, namespace = self._renderer, body["metadata"]["namespace"]
        served = sorted(
            {f"{dig(e.body, 'spec', 'group')}/{v['name']}" for e in objects for v in _versions(e)}
        )
        stand_in = StandIn(
            [*self._definitions, *objects], namespace, None, renderer.told.kube_version, served
        )
        renderer.last = None
        for _ in range(_MOST_ROUNDS):
            try:
                finding = await judge(Given("the result", body), stand_in, renderer, tree)
            except MissingProgram as missing:
                provide(missing.program)
                continue
            if not finding.allow or (allow := without_empty(finding.allow.to_json())) == body["spec"].get(
                "allow"
            ):
                break
            body["spec"]["allow"] = allow
        return finding

    async def run(self, entry: Entry) -> None:
        assert entry.result and entry.draft and entry.local and entry.theirs is not None
        body, theirs = copy.deepcopy(entry.result), entry.theirs
        source = body["spec"]["source"] = copy.deepcopy(entry.local.source)
        source |= without_empty({"kustomize": entry.draft.source.get("kustomize")})
        if "variables" in entry.draft.source or entry.stand_ins:
            source["variables"] = entry.stand_ins | entry.draft.source.get("variables", {})
        objects = [*self._read_by(entry, source), *self._assumed_kinds(entry)]
        sealed = [each for each in theirs if is_sealed(each)]
        if sealed and "decryption" in entry.draft.source and "decryption" not in source:
            targets = ({"kind": each["kind"], "name": each["metadata"]["name"]} for each in sealed)
            body["spec"]["source"] = own_objects.with_patches(source, own_objects.dropping(targets))
        if any(each["kind"] == "Namespace" for each in theirs):  # or its labels would not be written
            body["spec"]["allow"] = {"clusterResources": ["Namespace"]}
        is_own = entry.local.tree == self._materials.working_copy
        finding = await self.settle(
            body, self._materials.checkout.folder if is_own else entry.local.tree, objects
        )
        entry.result["spec"] |= without_empty({"allow": body["spec"].get("allow")})
        entry.refs = {tuple(each[key] for key in ObjectRef._fields) for each in finding.objects}
        message = mask(finding.message or "", finding.secrets)
        if finding.result is Result.REFUSED:
            entry.differences.append(f"Forestay refuses it: {message}")
        elif finding.result is Result.UNKNOWN:
            entry.doubts.append(message)
        if (releases := self._renderer.last) is not None:
            entry.fetched = [url for each in releases for url in each.urls]
            await self._compare(entry, releases, sealed, finding.secrets)
            note_behaviour(entry, releases, self._known)

    def _read_by(self, entry: Entry, source: Json) -> Iterator[Given]:
        """The Secrets and ConfigMaps that it reads. The render is made to do without the unknown ones."""
        assert entry.draft
        homes = {what: namespace for namespace, what in entry.draft.needs}
        keys = {"kind": "Secret", **(dig(source, "decryption", "secretRef") or {"name": ""})}
        for holder in [*source.get("variablesFrom", ()), *(dig(source, "chart", "valuesFrom") or ()), keys]:
            kind, name = holder["kind"], holder["name"]
            texts = self._known.texts(kind, homes.get(f"{kind} {name}", ""), name)
            if texts is not None:
                content = {"stringData" if kind == "Secret" else "data": texts}
                yield Given("-f", {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}} | content)
            elif holder is keys:
                source.pop("decryption", None)
            else:
                holder["optional"] = True

    def _assumed_kinds(self, entry: Entry) -> Iterator[Given]:
        """Only its CRD tells whether a kind is cluster-scoped, and so needs `allow`."""
        bodies = {(each["apiVersion"], each["kind"]): each for each in entry.theirs or ()}
        scopes = {(group_of(version), kind): each.namespaced for (version, kind), each in self._kinds.items()}
        guessed = []
        for (api_version, kind), body in bodies.items():
            if (api_version, kind) in self._kinds:
                continue
            # Flux cannot apply a namespaced object that names no namespace.
            is_sure = entry.given.kind == flux.KUSTOMIZATION and not dig(body, "metadata", "namespace")
            is_wide = is_sure or kind.startswith("Cluster") or kind.endswith("Class")
            is_wide = not scopes.get((group_of(api_version), kind), not is_wide)
            guessed += [] if is_sure else [kind]
            spec = {
                "group": group_of(api_version),
                "scope": "Cluster" if is_wide else "Namespaced",
                "names": {"kind": kind, "plural": f"{kind.lower()}s"},
                "versions": [{"name": api_version.rpartition("/")[2], "served": True}],
            }
            definition = {
                "apiVersion": f"{DEFINITION[0]}/v1",
                "kind": DEFINITION[1],
                "metadata": {"name": kind},
            }
            yield Given("", definition | {"spec": spec})
        if guessed:
            entry.steps.append(
                f"allow rests on a guess at the scope of {', '.join(guessed)}; give the CRDs with -f"
            )

    def _compare_sealed(self, entry: Entry, sealed: Keyed, ours: Keyed) -> None:
        """`flux build` does not decrypt, but the cluster has what Flux has made of each Secret."""
        for key in sealed:
            _, kind, namespace, name, _ = key
            live = self._known.data(kind, namespace, name) if kind == "Secret" else None
            if live is None or key not in ours:
                advice = "give it and its key with -f" if kind == "Secret" else "read its diff"
                entry.doubts.append(f"flux build does not decrypt {kind} {namespace}/{name}; {advice}")
            elif data_in(placed(ours[key], namespace, "")) != live:
                entry.differences.append(f"Secret {namespace}/{name} would have other data than it has")

    async def _compare(
        self, entry: Entry, releases: list[Release], sealed: list[Json], secrets: list[str]
    ) -> None:
        assert entry.draft and entry.theirs is not None
        namespace = entry.draft.destination
        theirs = comparison.by_key(entry.theirs, namespace)
        ours = comparison.by_key(
            (m.body for each in releases for m in (*each.objects, *each.hooks)), namespace
        )
        hidden = comparison.by_key(sealed, namespace)
        found = [
            each
            for each in comparison.differences(theirs, ours)
            if each.key not in hidden
            or (each.field.startswith("metadata") and "ENC[" not in str(hidden[each.key]))
        ]
        self._compare_sealed(entry, hidden, ours)
        entry.objects = len(theirs.keys() - hidden.keys() - {each.key for each in found})
        if found and entry.render_again:
            try:
                again = comparison.by_key(await entry.render_again(), namespace)
            except Unavailable:
                again = theirs
            varying = {each[:2] for each in comparison.differences(theirs, again)}
            if generated := [each for each in found if each[:2] in varying]:
                names = ", ".join(dict.fromkeys(f"{each.key[1]} {each.key[3]}" for each in generated))
                entry.doubts.append(f"the chart generates new values at each render, in {names}")
            found = [each for each in found if each not in generated]
        entry.differences += [mask(str(each), secrets) for each in found]
        if found and entry.draft.source.keys() & {"variables", "variablesFrom"}:
            advice = "Forestay keeps a quoted one a string and never parses one as YAML; quote as it is meant"
            entry.note("variables", advice)


def _versions(given: Given) -> list[Json]:
    return given.body["spec"]["versions"] if given.kind == DEFINITION else []
