"""Read what Kustomize wrote, or explain why it failed, in a worker."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from forestay.api.limits import Limits
from forestay.api.text import decode_text
from forestay.delivery.masking import mask, strings_in
from forestay.delivery.render.documents import Collector, Encoded
from forestay.delivery.render.kustomize.recipe import Staged
from forestay.delivery.render.sops_and_lfs import encrypted
from forestay.kube.objects import dig
from forestay.kube.yaml_reader import YamlError, read_documents, read_settings

_ORIGIN = "config.kubernetes.io/origin"
_TRANSFORMATIONS = "alpha.config.kubernetes.io/transformations"


class Built(NamedTuple):
    encoded: Encoded
    given: int | None
    """Its key in `Recipe.given`, if it came from there."""


def read_output(output: bytes, staged: Staged, limits: Limits) -> list[Built]:
    collector = Collector(limits)
    top = staged.names[f"{staged.folder}/kustomization.yaml"]
    built = []
    for document in collector.parse(output, f"the output of {top}"):
        annotations = dig(document.value, "metadata", "annotations") or {}
        path = _origin(annotations, staged, limits) or ""
        if not staged.keeps_origins:
            added = [_ORIGIN] if _TRANSFORMATIONS in annotations else [_ORIGIN, _TRANSFORMATIONS]
            if annotations.pop(_ORIGIN, None) is not None and not annotations:
                del document.value["metadata"]["annotations"]
            _drop_copies(document.value, added, staged, limits)
        encoded = collector.encode(document, staged.names.get(path, top))
        built += [Built(each, staged.given.get(path)) for each in encoded]
    collector.finish()
    return built


def _origin(annotations: dict[str, Any], staged: Staged, limits: Limits) -> str | None:
    """The staged file that Kustomize's origin annotation names."""
    if isinstance(text := annotations.get(_ORIGIN), str):
        with suppress(YamlError):
            origin = read_settings(text.encode(), limits)
            path = dig(origin, "path") or dig(origin, "configuredIn")
            if (path := posixpath.normpath(f"{staged.folder}/{path}")) in staged.names:
                return path
    return None


def _drop_copies(value: Any, added: list[str], staged: Staged, limits: Limits) -> None:
    """Remove our origin annotations from where a `replacement` copied them, such as a pod template."""
    if isinstance(value, dict) and _origin(value, staged, limits):
        for key in added:
            value.pop(key, None)
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _drop_copies(item, added, staged, limits)


def explain_failure(errors: str, staged: Staged, target: Path, known: set[str], limits: Limits) -> str:
    """Raise for a broken resource, naming its line. Else return Kustomize's words, which quote its input."""
    collector = Collector(limits)
    for path in staged.resources:
        for document in collector.parse((target / path).read_bytes(), staged.names[path]):
            if collector.check_content(document.value, place := f"{staged.names[path]}:{document.line}"):
                collector.encode(document, place)
    collector.finish()
    if staged.encrypted and "ENC[AES256_GCM," in errors:  # as when a patch's own name is encrypted
        raise encrypted(staged.encrypted_files)
    contents = ((target / path).read_bytes() for path in staged.names)
    secrets = [*known, *(secret for content in contents for secret in _secrets_in(content, limits))]
    if known:  # Go quotes the start of a value, which masking would not recognise
        errors = re.sub(r"`[^`]*\.\.\.`", "`...`", errors)
    errors = re.sub(r"\[[0-9 ]{30,}\]", "[...]", mask(errors, secrets))  # Go prints a file's bytes as numbers
    errors = re.sub(r"(?m)^# Warning: .*$", "", errors).replace(f"{target}/", "")
    for path in sorted(staged.names, key=len, reverse=True):
        errors = errors.replace(path, staged.names[path])
    return re.sub(r"(?<![\w/.-])(repository|copy-[0-9]+)/", "", errors)


def _secrets_in(data: bytes, limits: Limits) -> Iterator[str]:
    try:
        values = [document.value for document in read_documents(data, limits)]
    except YamlError:
        values = [""]
    for value in values:
        if isinstance(value, str):  # an env file, perhaps
            yield from (line.partition("=")[2] or line for line in decode_text(data).splitlines())
        yield from _secrets_under(value, limits)


def _secrets_under(value: Any, limits: Limits) -> Iterator[str]:
    if isinstance(value, str) and "\n" in value.strip() and ("Secret" in value or "value" in value):
        try:
            value = [document.value for document in read_documents(value.encode(), limits)]  # an inline patch
        except YamlError:
            yield value
        if value and isinstance(value[0], str):
            return
    if isinstance(value, list):
        for item in value:
            yield from _secrets_under(item, limits)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key == "literals":
                yield from (text.partition("=")[2] or text for text in strings_in(item))
            elif key in ("stringData", "value") or (key == "data" and value.get("kind") != "ConfigMap"):
                yield from strings_in(item)
            else:
                yield from _secrets_under(item, limits)
