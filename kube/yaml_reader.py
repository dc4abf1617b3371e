"""Read YAML and JSON as kubectl does, so that a file means the same whoever applies it.

Values are built from libyaml's events, without recursion, because PyYAML's own constructors differ from
kubectl on scalars, merges and anchors. Where kubectl would silently lose data (text after `...`, bytes that
are not UTF-8), this reader refuses. Parsing is slow: call it through `offload`.
"""

import base64
import copy
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import yaml

from forestay.api.limits import Limits
from forestay.api.text import decode_text
from forestay.kube.yaml_scalars import Scalar, Unquoted, as_json_key, as_json_number, resolve

_SEPARATOR = re.compile(r"^---(.*)\n?", re.MULTILINE)
_SPACE = re.compile(r"[ \t\r\n]*")
_SURROGATE = re.compile("[\ud800-\udfff]")
_TAG = "tag:yaml.org,2002:"
_TAGGED_TYPES = {f"{_TAG}bool": bool, f"{_TAG}int": int, f"{_TAG}float": float, f"{_TAG}null": type(None)}
_NO_KEY = object()
_MERGE = object()


class Document(NamedTuple):
    line: int
    value: Any


class YamlError(ValueError):
    """`problem` never quotes the input, which may be a Secret."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(line, problem)
        self.line = line
        self.problem = problem

    def __str__(self) -> str:
        return f"line {self.line}: {self.problem}"


class YamlLimitError(YamlError):
    """The input may be well formed, but it is past a limit."""


def read_documents(data: bytes, limits: Limits) -> list[Document]:
    """Every document that is not empty. Lists of objects stay whole; see `expand_lists`."""
    text, damaged = _decode(data)
    documents = _read_json(text, limits) if text.lstrip().startswith("{") else None
    if documents is None:
        builder = _Builder(limits, len(text))
        text = text if text.endswith("\n") else text + "\n"
        documents = [found for line, part in _split(text) for found in builder.read(part, line)]
    return _checked(documents, damaged)


def read_settings(data: bytes, limits: Limits, *, as_written: bool = False) -> Any:
    """The one document of a file that Helm or Kustomize reads whole, such as a kustomization.

    With `as_written`, each scalar that has no quotes comes as `Unquoted` text.
    """
    text, damaged = _decode(data)
    builder = _Builder(limits, len(text), Unquoted if as_written else resolve)
    documents = _checked(builder.read(text, 1, several=True), damaged)
    if len(documents) > 1:
        raise YamlError(documents[1].line, "a second document starts here, and the file may hold only one")
    return documents[0].value if documents else None


def expand_lists(documents: list[Document]) -> Iterator[Document]:
    """Replace whatever has `items` at its top by those items."""
    for line, value in documents:
        if not isinstance(value, dict) or "items" not in value or not isinstance(value.get("kind"), str):
            yield Document(line, value)
            continue
        items = [] if value["items"] is None else value["items"]
        if not isinstance(items, list):
            raise YamlError(line, "`items` at the top of an object must be a list of objects")
        implied = {"apiVersion": value.get("apiVersion"), "kind": value["kind"].removesuffix("List")}
        for item in items:
            untyped = isinstance(item, dict) and not item.get("kind") and not item.get("apiVersion")
            yield from expand_lists([Document(line, item | implied if untyped else item)])


def _decode(data: bytes) -> tuple[str, bool]:
    try:
        return decode_text(data, "strict"), False
    except UnicodeDecodeError:
        return decode_text(data), True


def _checked(documents: list[Document], damaged: bool) -> list[Document]:
    for line, value in documents:
        if damaged and "\ufffd" in json.dumps(value, ensure_ascii=False):  # harmless in a comment
            raise YamlError(line, "this document holds text that is not UTF-8; save the file as UTF-8")
    return [document for document in documents if document.value is not None]


def _split(text: str) -> Iterator[tuple[int, str]]:
    line, start = 1, 0
    for separator in _SEPARATOR.finditer(text):
        part = text[start : separator.start()]
        yield line, part
        line += part.count("\n")
        if separator[1].strip()[:1] not in ("", "#"):
            raise YamlError(line, "only a comment may follow `---`; move the rest to the next line")
        line, start = line + 1, separator.end()
    yield line, text[start:]


def _too_deep(line: int, limits: Limits) -> YamlLimitError:
    return YamlLimitError(line, f"nested deeper than {limits.describe('nesting')}")


def _read_json(text: str, limits: Limits) -> list[Document] | None:
    """A stream of JSON values, or None for YAML that merely starts with a brace."""
    decoder = json.JSONDecoder(parse_constant=str)
    documents: list[Document] = []
    line, start, end = 1, 0, 0
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        line += text.count("\n", start, space.end())
        start = space.end()
        try:
            value, end = decoder.raw_decode(text, start)
            documents.append(Document(line, _tidy_json(value, limits.nesting)))
        except json.JSONDecodeError as error:
            if len(documents) < 2:
                return None
            raise YamlError(error.lineno, "this is not valid JSON") from None
        except RecursionError:
            raise _too_deep(line, limits) from None
        except (ValueError, OverflowError):
            raise YamlError(line, "this document holds a number that is too large") from None
    return documents


def _tidy_json(value: Any, levels: int) -> Any:
    if isinstance(value, str):
        return value if value.isascii() else _SURROGATE.sub("\ufffd", value)
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int | float):
        return as_json_number(value)
    if levels == 0:
        raise RecursionError
    if isinstance(value, list):
        return [_tidy_json(item, levels - 1) for item in value]
    return {_tidy_json(key, 0): _tidy_json(item, levels - 1) for key, item in value.items()}


@dataclass(slots=True)
class _Node:
    value: Any
    anchor: str | None
    size: int
    """The node's size. While it is still open, the size of all that was built before it."""
    height: int = 0
    key: Any = _NO_KEY
    is_open: bool = False


class _Builder:
    def __init__(self, limits: Limits, input_size: int, unquoted: Callable[[str], Scalar] = resolve) -> None:
        self._limits = limits
        self._unquoted = unquoted
        self._largest = min(limits.alias_growth * input_size, max(limits.render_bytes, input_size))
        self._size = 0
        self._line = 0
        self._open: list[_Node] = []
        self._anchors: dict[str, _Node] = {}

    def read(self, text: str, first_line: int, several: bool = False) -> list[Document]:
        data = text.encode()
        try:
            return self._build(data, first_line, several)
        except yaml.MarkedYAMLError as error:
            if "nesting depth" in (error.problem or ""):  # libyaml reads ahead, and has a limit of its own
                raise _too_deep(self._line, self._limits) from None
            raise _syntax_error(error, first_line, text) from None
        except yaml.reader.ReaderError as error:
            line = first_line + data.count(b"\n", 0, error.position)
            raise YamlError(line, "control characters are not allowed; save the file as UTF-8") from None
        except YamlError:
            raise
        except UnicodeError:
            raise YamlError(self._line, "this is not UTF-8 text") from None
        except ValueError as error:
            raise YamlError(self._line, str(error)) from None

    def _build(self, data: bytes, first_line: int, several: bool) -> list[Document]:
        documents: list[Document] = []
        events: Iterator[Any] = iter(yaml.CSafeLoader(data).get_event, None)
        for event in events:
            kind = type(event)
            self._line = first_line + event.start_mark.line
            if kind is yaml.ScalarEvent:
                self._add_scalar(event)
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                self._start({} if kind is yaml.MappingStartEvent else [], event.anchor)
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                self._finish()
            elif kind is yaml.AliasEvent:
                self._add_alias(event.anchor)
            elif kind is yaml.DocumentStartEvent:
                if documents and not several:
                    raise ValueError("documents must be separated by a line of `---` that ends in LF or CRLF")
                documents.append(Document(self._line, None))
                self._open, self._anchors = [_Node([], None, 0)], {}
            elif kind is yaml.DocumentEndEvent:
                documents[-1] = documents[-1]._replace(value=self._open[0].value[0])
        return documents

    def _start(self, collection: Any, anchor: str | None) -> None:
        if len(self._open) > self._limits.nesting:
            raise _too_deep(self._line, self._limits)
        node = _Node(collection, anchor, self._size, is_open=True)
        self._open.append(node)
        self._size += 1
        if anchor:
            self._anchors[anchor] = node

    def _finish(self) -> None:
        node = self._open.pop()
        node.size, node.height, node.is_open = self._size - node.size, node.height + 1, False
        self._add(node.value, node.height)

    def _add_scalar(self, event: Any) -> None:
        text = event.value
        self._size += len(text) + 1
        plain = event.implicit[0]
        value = self._unquoted(text) if plain and event.tag is None else _tagged(text, event.tag)
        if event.anchor:
            self._anchors[event.anchor] = _Node(value, event.anchor, len(text) + 1)
        parent = self._open[-1]
        is_merge = text == "<<" and (plain or event.tag == f"{_TAG}merge")
        if is_merge and parent.key is _NO_KEY and isinstance(parent.value, dict):
            parent.key = _MERGE
        else:
            self._add(value, 0)

    def _add_alias(self, anchor: str) -> None:
        node = self._anchors.get(anchor)
        if node is None:
            raise ValueError("this alias has no anchor before it; quote a value that starts with `*`")
        if node.is_open:
            raise ValueError("this alias is inside its own anchor")
        if len(self._open) - 1 + node.height > self._limits.nesting:
            raise _too_deep(self._line, self._limits)
        self._size += node.size
        if self._size > self._largest:
            problem = f"aliases grow the file past {self._limits.describe('alias_growth')}"
            raise YamlLimitError(self._line, problem)
        self._add(copy.deepcopy(node.value), node.height)  # callers edit what they get

    def _add(self, value: Any, height: int) -> None:
        parent = self._open[-1]
        if height > parent.height:
            parent.height = height
        is_mapping = type(parent.value) is dict
        if is_mapping and parent.key is _NO_KEY:
            parent.key = as_json_key(value)
            return
        if type(value) is int or type(value) is float:
            value = as_json_number(value)
        if not is_mapping:
            parent.value.append(value)
        elif parent.key is _MERGE:
            _merge(parent.value, value)
        else:
            parent.value[parent.key] = value
        parent.key = _NO_KEY


def _merge(mapping: dict[str, Any], merged: Any) -> None:
    for other in reversed(merged) if isinstance(merged, list) else [merged]:
        if not isinstance(other, dict):
            raise ValueError("`<<` merges a mapping or a list of mappings")
        mapping.update(other)


def _tagged(text: str, tag: str | None) -> Scalar:
    if tag == f"{_TAG}binary":
        try:
            return base64.b64decode(text.replace("\n", ""), validate=True).decode()
        except ValueError:
            raise ValueError("a !!binary value must be UTF-8 text in base64") from None
    if tag not in _TAGGED_TYPES:
        return text
    value = resolve(text)
    if type(value) is int and _TAGGED_TYPES[tag] is float:
        return float(value)
    if type(value) is not _TAGGED_TYPES[tag]:
        raise ValueError("this value does not fit its tag")
    return value


def _syntax_error(error: yaml.MarkedYAMLError, first_line: int, text: str) -> YamlError:
    """libyaml's messages are fixed texts. Only its marks could quote the input."""
    last = text.rstrip("\n").count("\n")
    line = first_line + min(error.problem_mark.line if error.problem_mark else 0, last)
    problem = error.problem or "this is not valid YAML"
    if "cannot start any token" in problem:
        return YamlError(line, "YAML cannot indent with a tab, or start an unquoted value with @, % or `")
    if error.context and error.context_mark:
        problem += f" {error.context} that starts on line {first_line + min(error.context_mark.line, last)}"
    return YamlError(line, problem)
