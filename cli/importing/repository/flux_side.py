"""Render a Kustomization or a HelmRelease as Flux would, and find what a Kustomization hands down."""

import asyncio
import copy
import json
import re
import shutil
from functools import partial
from pathlib import Path
from typing import Any

from forestay.api.model import Json
from forestay.cli.importing import flux, flux_sources
from forestay.cli.importing.draft import Draft, repository_path
from forestay.cli.importing.flux_sources import Sources
from forestay.cli.importing.original import Original
from forestay.cli.importing.repository.entry import Entry
from forestay.cli.importing.repository.known import Known
from forestay.cli.importing.repository.materials import Materials
from forestay.cli.importing.repository.own_objects import target_for
from forestay.cli.importing.tools import flux_build
from forestay.cli.importing.tools.running import Unavailable
from forestay.delivery.render.order import Capabilities
from forestay.delivery.render.parameters import at_path
from forestay.delivery.render.variables.substitution import SWITCH
from forestay.kube.objects import dig, group_of

_REFERENCE = re.compile(r"\$\$|\$\{#?([A-Za-z_]\w*)(:?[-=])?")
_FOLLOWING = ("values", "postRenderers")
"""The fields of a HelmRelease in which an Application can go on substituting."""


def references_in(value: Any, *, with_defaults: bool = True) -> set[str]:
    found = _REFERENCE.findall(json.dumps(value))
    return {name for name, default in found if name and (with_defaults or not default)}


def awaits(entry: Entry, known: Known) -> bool:
    """Whether it reads something that another Kustomization may yet turn out to declare."""
    sources = known.sources
    keys = flux_sources.referred_to(entry.given, entry.namespace)
    holders = dig(entry.spec, "postBuild", "substituteFrom")
    return any(key not in sources and key[0] != "ExternalArtifact" for key in keys) or any(
        known.data(str(dig(each, "kind")), entry.namespace, str(dig(each, "name"))) is None
        for each in (holders if isinstance(holders, list) else ())
    )


class Built:
    """A Kustomization's objects, and the same before their variables were filled in."""

    def __init__(self, entry: Entry, draft: Draft, known: Known) -> None:
        self.objects: list[Json] = []
        self.written: list[Json] = []
        self._entry, self._draft, self._known = entry, draft, known
        self._outside: dict[str, str] = {}
        """For each variable that is not in the spec, the kind of object that gives it."""

    async def run(self, materials: Materials) -> None:
        entry, source = self._entry, self._draft.source
        assert entry.local
        tree = await _artifact(entry, self._known, materials) or entry.local.tree
        path = repository_path(entry.spec.get("path") or ".")
        build = partial(flux_build.build, tree, path, entry.spec, may_fetch=materials.may_fetch)
        self.objects = self.written = await build(None)
        if ("variables" in source or "variablesFrom" in source) and "$" in json.dumps(self.written):
            self.objects = await build(self._variables())
            if len(self.objects) != len(self.written):
                raise Unavailable("a variable changes which objects there are")

    def _variables(self) -> dict[str, str]:
        entry, source, values, missing = self._entry, self._draft.source, dict[str, str](), []
        for holder in source.get("variablesFrom", ()):
            texts = self._known.texts(holder["kind"], entry.namespace, holder["name"])
            missing += [f"{holder['kind']} {entry.namespace}/{holder['name']}"] if texts is None else []
            values |= texts or {}
            self._outside |= dict.fromkeys(texts or (), holder["kind"])
        own = source.get("variables", {})
        self._outside = {name: kind for name, kind in self._outside.items() if name not in own}
        values |= own
        active = [each for each in self.written if not _is_switched_off(each)]
        if missing:
            unknown = references_in(active) - own.keys() - self._outside.keys()
            self._outside |= dict.fromkeys(unknown, "Secret")
            needed = sorted(references_in(active, with_defaults=False) & unknown)
            entry.stand_ins = {name: f"stand-in-{index}" for index, name in enumerate(needed)}
            if references_in([each for each in active if not target_for(each)]) - own.keys():
                entry.doubts.append(
                    f"the variables of {' and '.join(missing)} are unknown; give that with -f"
                )
            return values | entry.stand_ins
        delivered = [each for each in active if not target_for(each)]
        _set_empty(entry, self._draft, references_in(delivered, with_defaults=False) - values.keys())
        return values

    def outside_variables(self, written: Any) -> dict[str, str]:
        return {name: self._outside[name] for name in sorted(references_in(written) & self._outside.keys())}

    def hand_down(self, child: Entry, index: int) -> None:
        """Keep what ConfigMaps and Secrets give out of a child's file: it must follow them, not copy them."""
        if _is_switched_off(written := self.written[index]):
            return
        spec = written["spec"] if isinstance(written.get("spec"), dict) else {}
        following = {
            key: spec[key] for key in _FOLLOWING if key in spec and child.given.kind == flux.HELM_RELEASE
        }
        if references_in(following) & self._outside.keys():
            child.inherited = copy.deepcopy(following)
        copied = [written["metadata"], {key: spec[key] for key in spec.keys() - following.keys()}]
        judge_copied(child, "it", self.outside_variables(copied))
        if child.inherited:
            child.stand_ins = self._entry.stand_ins
            given = self._outside.keys() | self._draft.source.get("variables", {}).keys()
            child.unset = references_in(child.inherited, with_defaults=False) - given


def judge_copied(entry: Entry, holder: str, variables: dict[str, str]) -> None:
    """These variables are in fields that the Application would get as fixed text."""
    for name, kind in variables.items():
        if kind == "Secret":
            advice = "which must not reach a file; write the value in its place"
            entry.refusal = f"{holder} holds ${{{name}}} from a Secret or an unknown place, {advice}"
        else:
            entry.note(f"${{{name}}}", f"{holder} holds this variable, which is fixed at today's value")


def inherit_variables(entry: Entry, draft: Draft) -> None:
    """A HelmRelease whose values hold its Kustomization's variables reads them from the same places."""
    assert entry.parent and entry.parent.draft
    above = entry.parent.draft.source
    used = references_in(entry.inherited)
    if own := {name: value for name, value in above.get("variables", {}).items() if name in used}:
        draft.source["variables"] = own
    draft.source["variablesFrom"] = above["variablesFrom"]
    draft.needs += [
        (entry.parent.namespace, f"{each['kind']} {each['name']}") for each in above["variablesFrom"]
    ]
    _set_empty(entry, draft, entry.unset)
    if used & entry.stand_ins.keys():
        entry.doubts.append(f"the variables of {entry.parent} are unknown; give their Secret with -f")


def _set_empty(entry: Entry, draft: Draft, unset: set[str]) -> None:
    if unset:
        draft.source["variables"] = draft.source.get("variables", {}) | dict.fromkeys(sorted(unset), "")
        advice = "Flux takes an unset variable for an empty one, so these are set to nothing"
        entry.note("variables", f"{advice}: {', '.join(sorted(unset))}")


def _is_switched_off(body: Json) -> bool:
    return any(dig(body, "metadata", part, SWITCH) == "disabled" for part in ("labels", "annotations"))


async def _artifact(entry: Entry, known: Known, materials: Materials) -> Path | None:
    """What an ArtifactGenerator would put together, if the source is one of its artifacts."""
    reference = Original(entry.given, entry.namespace).spec / "sourceRef"
    kind, namespace, name = flux_sources.key_of(reference, entry.namespace)
    if kind != "ExternalArtifact":
        return None
    artifact = materials.new_tree()
    for each in flux_sources.copies_into(known.sources, namespace, name):
        source = Sources(known.sources).folder(each.source, namespace, each.origin)
        tree = await materials.tree(source["repoURL"], source.get("revision", ""))
        if each.is_filtered or ".." in f"{each.to}/{source['path']}".split("/"):
            raise Unavailable(f"the ArtifactGenerator does more to {each.origin} than copy it")
        try:
            copy_folder = partial(shutil.copytree, symlinks=True, dirs_exist_ok=True)
            await asyncio.to_thread(copy_folder, tree / source["path"], artifact / each.to)
        except OSError:
            raise Unavailable(f"the ArtifactGenerator copies {each.origin}, which is no folder") from None
    return artifact


async def render_release(entry: Entry, known: Known, told: Capabilities) -> list[Json]:
    assert entry.draft and entry.local
    texts, spec = [], entry.spec | {"values": copy.deepcopy(entry.spec.get("values") or {})}
    for holder in spec.get("valuesFrom") or ():
        data = known.data(holder["kind"], entry.namespace, holder["name"])
        if data is None:
            what = f"{holder['kind']} {entry.namespace}/{holder['name']}"
            doubt = f"the values of {what} are unknown; give that with -f"
            entry.doubts += [] if doubt in entry.doubts else [doubt]
        elif (text := data.get(holder.get("valuesKey") or "values.yaml")) is None:
            continue
        elif path := holder.get("targetPath"):
            at_path(path, text.decode(errors="replace")).set_in(spec["values"])
        else:
            texts.append(text)
    tree, source = entry.local
    return await flux_build.release(tree, source["chart"], entry.draft.destination, texts, spec, told)


def is_setting(body: Json) -> bool:
    """Whether it tells Flux to do something for which no Application stands, such as an Alert."""
    return group_of(body["apiVersion"]) in ("notification.toolkit.fluxcd.io", "image.toolkit.fluxcd.io")
