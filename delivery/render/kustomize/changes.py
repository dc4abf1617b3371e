"""Write `source.kustomize` into a kustomization, as Flux and Argo CD do before they build it."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from forestay.api.model import Json
from forestay.api.source_options import Kustomize
from forestay.kube.objects import dig
from forestay.kube.yaml_writer import write_json

_PROBE = "forestay.dev/matched-by-patch-"
_DELETES = re.compile(r"""\$patch["']?\s*:\s*["']?delete""")


def key_in(settings: Json, name: str) -> str:
    """How the kustomization spells a key, whose case Kustomize ignores."""
    return next((key for key in settings if key.casefold() == name.casefold()), name)


def with_changes(settings: Json, changes: Json) -> Json:
    """A field of the wrong type is left as it is, for Kustomize to report."""
    changed = dict(settings)
    for name, new in changes.items():
        key = key_in(settings, "commonAnnotations" if name == "annotations" else name)
        old = settings.get(key)
        if new in ([], {}):
            continue
        if old is None or isinstance(new, str):
            changed[key] = new
        elif isinstance(old, dict) and isinstance(new, dict):
            changed[key] = old | new
        elif isinstance(old, list) and isinstance(new, list):
            changed[key] = _merged_by_name(old, new) if name in ("images", "replicas") else old + new
    return changed


def _merged_by_name(old: list[Any], new: list[Json]) -> list[Any]:
    merged = list(old)
    for entry in new:
        index = next((at for at, each in enumerate(merged) if dig(each, "name") == entry["name"]), None)
        if index is None:
            merged.append(entry)
        else:  # an old digest would win over a new tag
            dropped = ("newTag", "digest") if entry.keys() & {"newTag", "digest"} else ()
            merged[index] = {key: v for key, v in merged[index].items() if key not in dropped} | entry
    return merged


def with_probes(changes: Json, read: Callable[[str], str]) -> Json:
    """Kustomize is silent about a target that matches nothing. In a build with these changes, each patch
    first annotates what it matches, and deletes nothing.
    """
    patches = []
    for index, patch in enumerate(changes["patches"]):
        if "target" in patch:
            metadata = {"name": "any", "annotations": {f"{_PROBE}{index}": "true"}}
            probe = write_json({"apiVersion": "v1", "kind": "Any", "metadata": metadata}).decode()
            patches.append({"target": patch["target"], "patch": probe})
        if not _DELETES.search(patch.get("patch") or read(patch["path"])):
            patches.append(patch)
    return changes | {"patches": patches}


def idle_patches(changes: Kustomize, probed: Iterable[bytes]) -> list[str]:
    """A warning for each patch that left no annotation in the output of a build `with_probes`."""
    matched = {int(n) for output in probed for n in re.findall(rf"{_PROBE}([0-9]{{1,9}})".encode(), output)}
    return [
        f"source.kustomize.patches[{index}] changes nothing: no object matches "
        + ", ".join(f"{key}: {value}" for key, value in patch.target.to_json().items())
        for index, patch in enumerate(changes.patches)
        if patch.target and index not in matched
    ]
