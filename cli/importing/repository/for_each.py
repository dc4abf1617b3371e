"""An ApplicationSet as an app set with `forEach`, where that says the same.

The template is converted once, with a stand-in word for each value. The server's own reader then expands the
result, and it counts only if that gives the very Applications that were compared one by one.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import orjson

from forestay.api.limits import Limits
from forestay.api.model import Json
from forestay.cli.client.input_files import Given
from forestay.cli.importing import argo
from forestay.cli.importing.conversion import Imported, finish
from forestay.cli.importing.original import Original, Unconvertible
from forestay.cli.importing.repository.entry import Entry
from forestay.cli.importing.repository.materials import Checkout, repository_key
from forestay.cli.importing.tools.templates import ACTION, with_texts
from forestay.delivery.failures import Failure
from forestay.delivery.render.app_set import read_app_set
from forestay.kube.objects import dig
from forestay.kube.yaml_writer import write_yaml

_WORD = re.compile(r"zqvalue([0-9]+)x")
_OF_FOLDERS = {"path": "path", "path.path": "path", "path.basename": "folder"}
_OF_FILES = {"path": "fileFolder", "path.path": "fileFolder"}


class NotTheSame(Exception):
    """The message says what `forEach` cannot express."""


def listings_of(entry: Entry, checkout: Checkout) -> tuple[Json, str]:
    """Its `forEach`, and the revision that is listed."""
    generators, for_each, revisions = entry.spec.get("generators") or [], dict[str, Any](), {""}
    if len(generators) != 1 or entry.spec.get("templatePatch"):
        raise NotTheSame("it has several generators or a templatePatch")
    is_matrix = generators[0].keys() == {"matrix"} and generators[0]["matrix"].keys() == {"generators"}
    for generator in generators[0]["matrix"]["generators"] if is_matrix else generators:
        kind, settings = next(iter(generator.items()))
        fields = {key for key, value in (settings or {}).items() if value} - {
            "requeueAfterSeconds",
            "revision",
        }
        if len(generator) == 1 and (kind, fields) == ("list", {"elements"}):
            name, listing = "list", settings["elements"]
        elif (
            len(generator) == 1
            and kind == "git"
            and fields in ({"repoURL", "directories"}, {"repoURL", "files"})
        ):
            revision = "" if settings.get("revision") in (None, "HEAD") else settings["revision"]
            if repository_key(settings["repoURL"]) != repository_key(checkout.url) or not checkout.is_at(
                revision
            ):
                raise NotTheSame("it lists another repository or revision")
            revisions.add(revision)
            name = "files" if "files" in fields else "folders"
            patterns = settings.get("files") or settings["directories"]
            listing = ["!" * bool(each.get("exclude")) + each["path"] for each in patterns]
        else:
            raise NotTheSame(f"forEach has nothing that lists as its {kind} generator does")
        if name in for_each or "{{" in str(listing):
            raise NotTheSame("its generators are of one kind, or depend on each other")
        for_each[name] = listing
    return for_each, max(revisions)


def _reference(action: str, for_each: Json) -> str:
    text = action.strip()
    if step := re.fullmatch(r"index \.path\.segments ([0-9]+)|path\[([0-9]+)\]", text):
        return f"{'path' if 'folders' in for_each else 'filePath'}.{step[1] or step[2]}"
    name = text.removeprefix(".")
    known = _OF_FOLDERS if "folders" in for_each else _OF_FILES if "files" in for_each else {}
    if not re.fullmatch(r"[\w-]+(\.[\w-]+)*", name) or (
        known and name not in known and name.startswith("path.")
    ):
        raise NotTheSame(f"forEach has no counterpart of {{{{{action}}}}}")
    return known.get(name, name)


def template_of(entry: Entry, for_each: Json, *, manual: bool) -> Json:
    """The entry of the app set, without `forEach` and `overrides`."""
    references: list[str] = []

    def word(action: re.Match[str]) -> str:
        references.append(_reference(action[1], for_each))
        return f"zqvalue{len(references) - 1}x"

    template = with_texts(entry.spec["template"], lambda text: ACTION.sub(word, text))
    first = entry.children[0]
    assert first.draft
    body = first.given.body | template | {"status": first.draft.original.given.body.get("status")}
    result = Imported(Original(Given("", body), entry.namespace))
    try:
        draft = argo.convert(result.original)
        finish(result, draft, (entry.namespace, result.original.given.name), (), manual=manual)
    except Unconvertible:
        raise NotTheSame("its template is no Application until its values are filled in") from None
    if draft.cluster:
        raise NotTheSame("it delivers to other clusters, for which an app set needs a root Sync")
    assert result.application
    written = {"name": result.application["metadata"]["name"]} | result.application["spec"]

    def restored(text: str) -> str:
        return _WORD.sub(lambda found: f"${{{references[int(found[1])]}}}", text.replace("$", "$$"))

    restored_entry: Json = with_texts(written, restored)
    return restored_entry


def app_set_of(template: Json, for_each: Json, members: Sequence[Entry], tree: Path, path: str) -> Json:
    """Leaves the file at `path` in `tree`. What sets a member apart, such as its `allow`, is an override."""
    wanted = {
        each.result["metadata"]["name"]: _as_read(each.result["spec"]) for each in members if each.result
    }
    entry = template | {"forEach": for_each}
    found = _expanded(entry, tree, path)
    if found.keys() != wanted.keys() or len(wanted) < len(members):
        raise NotTheSame("forEach would give other Applications")
    changes = {name: _patch(found[name], spec) for name, spec in sorted(wanted.items())}
    if all("source" in each for each in changes.values()):
        raise NotTheSame("forEach would give other sources")
    escaped = with_texts(changes, lambda text: text.replace("$", "$$"))
    if overrides := [{"name": name} | each for name, each in escaped.items() if each]:
        entry["overrides"] = overrides
    if _expanded(entry, tree, path) != wanted:
        raise NotTheSame("forEach would give other values")
    return {"applications": [entry]}


def _as_read(spec: Json) -> Json:
    return spec | {"syncPolicy": {"suspend": False, "deletionPolicy": "orphan"} | spec["syncPolicy"]}


def _expanded(entry: Json, tree: Path, path: str) -> dict[str, Json]:
    file = tree / path
    if not file.resolve().is_relative_to(tree):
        raise NotTheSame("its file would lie outside the repository")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(write_yaml({"applications": [entry]}))
    try:
        bodies = [
            orjson.loads(data) for _, data in read_app_set(tree, path, (), False, Limits()).applications
        ]
    except Failure as failure:
        raise NotTheSame(failure.message) from None
    return {dig(each, "metadata", "name"): each["spec"] for each in bodies}


def _patch(old: Json, new: Json) -> Json:
    changed = {key: value for key, value in new.items() if old.get(key) != value}
    return dict.fromkeys(old.keys() - new.keys()) | {
        key: _patch(old[key], value) if isinstance(value, dict) and isinstance(old.get(key), dict) else value
        for key, value in changed.items()
    }
