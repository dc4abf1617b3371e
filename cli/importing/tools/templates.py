"""Fill in the templates of an ApplicationSet. Go's are run by Helm, which has the same Sprig functions."""

import asyncio
import json
import re
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from forestay.api.model import Json
from forestay.cli.importing.original import Unconvertible
from forestay.cli.importing.tools.running import Unavailable, objects_in, output_of

ACTION = re.compile(r"\{\{(.*?)\}\}", re.DOTALL)
_ARGOS_OWN = re.compile(r'"(?:\\.|[^"\\])*"|`[^`]*`|(?<![\w.$])(normalize)\b')
_CHART = {
    "Chart.yaml": "{apiVersion: v2, name: template, version: 1.0.0}",
    "templates/_normalize.tpl": (
        '{{ define "normalize" }}'
        '{{ regexReplaceAll "[^-a-z0-9.]" (lower .) "-" | trunc 253 | trimAll "-." }}{{ end }}'
    ),
    "templates/filled.yaml": (
        '{{ $input := .Files.Get "input.json" | fromJson }}{{ $rows := list }}'
        "{{ range $values := $input.values }}{{ $row := list }}"
        "{{ range $input.texts }}{{ $row = append $row (tpl . $values) }}{{ end }}"
        "{{ $rows = append $rows $row }}{{ end }}"
        '{{ dict "apiVersion" "v1" "kind" "Filled" "rows" $rows | toJson }}'
    ),
}


def with_texts(value: Any, change: Callable[[str], str]) -> Any:
    """A copy in which every key and string has been changed."""
    if isinstance(value, dict):
        return {change(key): with_texts(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [with_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


async def filled(template: Any, values: Sequence[Json], scratch: Path, *, is_go: bool) -> list[Any]:
    """One copy of the template for each set of values."""
    texts: list[str] = []

    def collect(text: str) -> str:
        texts.extend([text] if "{{" in text else [])
        return text

    with_texts(template, collect)
    if is_go and texts and values:
        rows = await _by_helm(texts, values, scratch)
    else:
        rows = [[_plainly(text, each) for text in texts] for each in values]
    return [_replaced(template, dict(zip(texts, row, strict=True))) for row in rows]


def _replaced(template: Any, results: dict[str, str]) -> Any:
    return with_texts(template, lambda text: results.get(text, text))


def _plainly(text: str, values: Json) -> str:
    """A name that has no value stays as it is written."""
    return ACTION.sub(lambda found: str(values.get(found[1].strip(), found[0])), text)


async def _by_helm(texts: list[str], values: Sequence[Json], scratch: Path) -> Any:
    def for_helm(action: re.Match[str]) -> str:
        return _ARGOS_OWN.sub(lambda word: f'include "{word[1]}"' if word[1] else word[0], action[0])

    given = json.dumps({"texts": [ACTION.sub(for_helm, text) for text in texts], "values": values})
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        await asyncio.to_thread(_write_chart, Path(folder, "chart"), given)
        try:
            return objects_in(await output_of(["helm", "template", "./chart"], Path(folder)))[0]["rows"]
        except Unavailable as error:
            raise Unconvertible(f"its template cannot be filled in: {error}") from None


def _write_chart(folder: Path, given: str) -> None:
    (folder / "templates").mkdir(parents=True)
    for name, text in (_CHART | {"input.json": given}).items():
        (folder / name).write_text(text)
