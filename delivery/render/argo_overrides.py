"""Refuse the files with which Argo CD overrides an application's settings, in a worker.

Its Image Updater commits new image tags to them, so ignoring one would put old images back. Argo CD reads
them only in the source's own folder, and one with a name only for the application of that name.
"""

import re
from pathlib import Path
from typing import Any

from forestay.api.limits import Limits
from forestay.api.reasons import Reason
from forestay.delivery.failures import Stalled
from forestay.delivery.render.documents import read_file, unreadable
from forestay.delivery.sources.paths import find_file, find_folder, printable
from forestay.kube.yaml_reader import YamlError, read_settings


def refuse_overrides(root: Path, path: str, field: str, application: str, limits: Limits) -> None:
    folder = find_folder(root, path, field)
    # The name may start with the namespace that the application had in Argo CD, which is not known here.
    is_for_it = re.compile(rf"\.argocd-source(-([a-z0-9-]+_)?{re.escape(application)})?\.yaml").fullmatch
    for name in sorted(entry.name for entry in (root / folder).iterdir() if is_for_it(entry.name)):
        file = name if folder == "." else f"{folder}/{name}"
        data = read_file(root / find_file(root, file, "where this link points"), file, limits)
        try:
            settings = read_settings(data, limits)
        except YamlError as error:
            raise unreadable(file, error) from None
        if _sets_anything(settings):
            raise Stalled(
                Reason.SOURCE_REFUSED,
                f"{printable(file)} holds overrides for Argo CD, which Forestay does not apply; "
                "move them into the kustomization or the chart's values, and delete the file",
            )


def _sets_anything(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_sets_anything, value.values()))
    return value not in (None, [])
