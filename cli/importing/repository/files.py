"""Write the results. Either every file is written, or none is."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from forestay.cli.client.failures import CommandError
from forestay.cli.client.terminal import one_line, warn
from forestay.cli.importing import argo
from forestay.cli.importing.repository.results import Results
from forestay.kube.yaml_writer import write_yaml

APP_SETS = "app-sets"
UNFINISHED = "unfinished"
"""For what the API would refuse, so that the other folders can be applied as they are."""


def files_of(results: Results, folder: Path) -> Iterator[tuple[Path, str]]:
    for name, policy in results.policies.items():
        yield folder / "policies" / f"{name}.yaml", write_yaml(policy)
    for entry in results.entries:
        if entry.result and entry.given.kind != argo.PROJECT and not (entry.parent and entry.parent.app_set):
            name = "{namespace}.{name}".format_map(entry.result["metadata"])
            ending = ".sync.yaml" if entry.app_set else ".yaml"
            kept_in = UNFINISHED if entry.open_range else "applications"
            yield folder / kept_in / f"{name}{ending}", write_yaml(entry.result)
            if entry.app_set:
                file = Path(entry.result["spec"]["source"]["path"]).name
                yield folder / APP_SETS / file, write_yaml(entry.app_set)


def write_all(files: Mapping[Path, str], top: Path, *, overwrite: bool) -> None:
    for path in files:
        _check_place(path, top)
    changed = {path: text for path, text in files.items() if not _holds(path, text)}
    if not overwrite and (existing := [path for path in changed if os.path.lexists(path)]):
        more = f" and {len(existing) - 1} more differ" if len(existing) > 1 else " differs"
        advice = "pass --overwrite, or choose another folder with --to"
        raise CommandError(
            one_line(f"{existing[0]}{more} from the result, so nothing was written; {advice}.")
        )
    for path, text in changed.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)  # a link is replaced, and what it points to is left alone
        path.write_text(text, encoding="utf-8")
    for folder in sorted({path.parent for path in files}):
        for path in sorted(set(folder.glob("*.yaml")) - files.keys()):
            warn(one_line(f"{path} is not from this import, and was left as it is"))


def _check_place(path: Path, top: Path) -> None:
    if not path.parent.resolve().is_relative_to(top):
        raise CommandError(one_line(f"{path.parent} leads out of {top}, so nothing was written."))
    blocking = [each for each in path.parents if os.path.lexists(each) and not each.is_dir()]
    if blocking or (path.is_dir() and not path.is_symlink()):
        raise CommandError(one_line(f"{[*blocking, path][0]} is in the way, so nothing was written."))


def _holds(path: Path, text: str) -> bool:
    return path.is_file() and path.read_bytes().replace(b"\r\n", b"\n") == text.encode()
