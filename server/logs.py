"""The server's log, as text for people or as one JSON object a line."""

import logging
from datetime import UTC, datetime

import orjson

from forestay.api.text import escape_controls, escape_json, escape_line
from forestay.controllers.runner import reconciling

_AUDIT = "forestay.audit"


class TextFormatter(logging.Formatter):
    """Only the start of an entry begins a line, so that no text which it quotes can pass for another."""

    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s %(message)s")

    def formatMessage(self, record: logging.LogRecord) -> str:
        return escape_line(super().formatMessage(record))

    def format(self, record: logging.LogRecord) -> str:
        return escape_controls(super().format(record)).replace("\n", "\n  ")  # this indents a traceback


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        message = record.getMessage().encode(errors="replace").decode()
        line: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": message,
        }
        if record.name == _AUDIT:
            line = orjson.loads(message) | line | {"message": "request"}
        if work := reconciling.get():
            line |= {"queue": work[0], "object": _name(work[1])}
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info).encode(errors="replace").decode()
        return escape_json(orjson.dumps(line).decode())


def _name(key: object) -> str:
    return "/".join(filter(None, map(_name, key))) if isinstance(key, tuple) else str(key)


def start_logging(*, as_json: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if as_json else TextFormatter())
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    logging.captureWarnings(True)
