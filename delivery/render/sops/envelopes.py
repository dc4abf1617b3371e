"""Take the metadata out of an encrypted file and put other metadata in, in a worker.

The metadata names the servers that hold the file's key, and sops would call any of them. The rest of the text
is passed on as it is, since its order and comments count for the check that nothing was changed.
"""

import base64
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from typing import Any, Literal, NamedTuple

import yaml

from forestay.api.limits import Limits
from forestay.api.model import Json
from forestay.api.reasons import Reason
from forestay.api.text import decode_text
from forestay.delivery.failures import Stalled
from forestay.delivery.masking import strings_in
from forestay.delivery.render.documents import parsing
from forestay.delivery.render.inputs import Sealed
from forestay.delivery.render.secret_leaves import with_leaves
from forestay.delivery.render.sops_and_lfs import is_sops_document, stays_encrypted
from forestay.delivery.sources.paths import printable
from forestay.kube.objects import dig
from forestay.kube.yaml_reader import YamlError, read_documents
from forestay.kube.yaml_writer import write_json

Format = Literal["yaml", "json", "binary", "dotenv", "ini"]

_DOCUMENT_START = re.compile(r"^(?=---(?:\s|$))", re.MULTILINE)
_DOTENV = re.compile(r"^sops_mac=ENC\[", re.MULTILINE)
_INI = re.compile(r"^\[sops\]\s*$", re.MULTILINE)
_INI_BLOCK = re.compile('"""(.*?)"""', re.DOTALL)
_FLAT_STEP = re.compile("__(list|map)_")


class Part(NamedTuple):
    """What sops encrypted in one go. A YAML file may join several, and documents that are plain."""

    format: Format
    pieces: list[str]
    """The text before, between and after the copies of the metadata."""
    metadata: Json | None

    def with_metadata(self, metadata: Json) -> bytes:
        if self.format == "dotenv":
            lines = (f"sops_{key}={value}".replace("\n", "\\n") for key, value in _flattened(metadata, ""))
            text = "\n".join(lines) + "\n"
        elif self.format == "ini":
            text = "".join(f"{key} = {_ini_value(value)}\n" for key, value in _flattened(metadata, ""))
        else:
            text = f'"sops": {write_json(metadata).decode()}\n'
        return text.join(self.pieces).encode()


def split(file: Sealed, limits: Limits) -> list[Part]:
    text = decode_text(file.data).replace("\r\n", "\n")
    with suppress(ValueError):
        if is_sops_document(document := json.loads(text)) and not stays_encrypted(document):
            metadata = document.pop("sops")
            is_binary = list(document) == ["data"] and not file.name.lower().endswith(".json")
            start = json.dumps(document, ensure_ascii=False)[:-1] + ("," if document else "")
            return [Part("binary" if is_binary else "json", [start, "}"], metadata)]
    if _DOTENV.search(text):
        lines = text.split("\n")
        rest = "".join(f"{line}\n" for line in lines if line and not line.startswith("sops_"))
        own = [line.removeprefix("sops_") for line in lines if line.startswith("sops_")]
        return [Part("dotenv", [rest, ""], _unflattened(own))]
    if _INI.search(text):
        sections = re.split(r"(?m)^(?=[^\S\n]*\[)", text)
        is_own = re.compile(r"\s*\[\s*sops\s*\]", re.IGNORECASE).match
        joined = _INI_BLOCK.sub(_on_one_line, "".join(filter(is_own, sections)))
        own = joined.split("\n")
        rest = "".join(each for each in sections if not is_own(each))
        return [Part("ini", [f"{rest}\n[sops]\n", ""], _unflattened(own))]
    try:
        documents = [part for each in _DOCUMENT_START.split(text) for part in _yaml_part(each, file, limits)]
    except YamlError:
        with parsing(file.name):
            read_documents(file.data, limits)  # this gives the line in the whole file
        raise _unreadable(file) from None
    return [_joined(list(group)) for _, group in groupby(documents, lambda part: part.metadata)]


def _yaml_part(text: str, file: Sealed, limits: Limits) -> Iterator[Part]:
    for _, value in read_documents(text.encode(), limits)[:1]:
        if not is_sops_document(value) or stays_encrypted(value):
            yield Part("yaml", [text], None)
            return
        top: Any = yaml.compose(text, yaml.CSafeLoader)
        spans = [(key.start_mark, item.end_mark) for key, item in top.value if key.value == "sops"]
        if len(spans) != 1 or not text.startswith(("sops", '"sops', "'sops"), spans[0][0].index):
            raise _unreadable(file)
        start, end = spans[0]
        if end.index <= start.index:  # an alias
            raise _unreadable(file)
        yield Part("yaml", [text[: start.index], " " * end.column + text[end.index :]], value["sops"])


def _joined(documents: list[Part]) -> Part:
    pieces = [""]
    for first, *rest in (each.pieces for each in documents):
        pieces[-1:] = [pieces[-1].rstrip(" ") + first, *rest]
    return documents[0]._replace(pieces=pieces)


def _unreadable(file: Sealed) -> Stalled:
    message = f"{printable(file.name)} is not as sops wrote it; restore it, or encrypt it again"
    return Stalled(Reason.DECRYPTION_FAILED, message)


def _ini_value(value: str) -> str:
    """Only an armored key has several lines. Without these characters, none can start a key or section."""
    return '"""' + (re.sub(r'["`\[]', "", value) if "\n" in value else value) + '"""'


def _on_one_line(block: re.Match[str]) -> str:
    return block[1].replace("\n", "\\n")


def _unflattened(lines: list[str]) -> Json:
    """Read lines such as `age__list_0__map_enc=...`."""
    tree: Json = {}
    for key, _, value in (line.partition("=") for line in lines if "=" in line):
        first, *rest = _FLAT_STEP.split(key.strip())
        holder, name = tree, first
        for kind, step in zip(rest[::2], rest[1::2], strict=True):
            if not isinstance(holder.get(name), dict):
                holder[name] = {}
            holder, name = holder[name], f"[{step}" if kind == "list" else step
        holder[name] = value.strip().strip("`").replace("\\n", "\n")
    return {key: _with_lists(item) for key, item in tree.items()}


def _with_lists(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if all(key.startswith("[") for key in value):
        return [_with_lists(value[key]) for key in sorted(value, key=lambda key: (len(key), key))]
    return {key: _with_lists(item) for key, item in value.items()}


def _flattened(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flattened(item, f"{path}__map_{key}" if path else key)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _flattened(item, f"{path}__list_{index}")
    else:
        yield path, value if isinstance(value, str) else json.dumps(value)


def secrets_in(part: Part, plain: bytes, limits: Limits) -> set[str]:
    """The strings that were encrypted, but for those by which status must name an object."""
    if part.format == "binary":
        found = {text := plain.decode(errors="replace"), *_line_values(text)}
    elif part.format in ("dotenv", "ini"):
        found = _line_values(plain.decode(errors="replace")) - _line_values(part.pieces[0])
    else:
        found = set()
        public = set(strings_in([each.value for each in read_documents(part.with_metadata({}), limits)]))
        with suppress(YamlError):  # its reader reports that, and quotes nothing
            for _, value in read_documents(plain, limits):
                found |= set(_strings_of(value)) - public
    return with_leaves(found, limits) - {""}


def _line_values(text: str) -> set[str]:
    values = {line.partition("=")[2].strip() for line in text.splitlines()}
    return values | {value.strip("\"'") for value in values}


def _strings_of(document: Any) -> Iterator[str]:
    if dig(document, "apiVersion") and dig(document, "kind") and isinstance(document.get("metadata"), dict):
        metadata = document["metadata"] | {"name": None, "namespace": None}
        data = document.get("data") if document["kind"] == "Secret" else None
        document = document | {"apiVersion": None, "kind": None, "metadata": metadata}
        for text in strings_in(data):
            with suppress(ValueError):
                yield base64.b64decode(text).decode()
    yield from strings_in(document)
