"""Check a document against its model, and name every field that is wrong."""

from collections.abc import Iterator
from functools import cache
from typing import Any, TypeVar, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from forestay.api.errors import FieldError
from forestay.api.model import Model

M = TypeVar("M", bound=Model)

_EXPECTED_TYPE = {
    "string_type": "a string",
    "bool_type": "true or false",
    "int_type": "a whole number",
    "list_type": "a list",
    "dict_type": "an object",
    "model_type": "an object",
}


def field_errors(model: type[Model], document: Any) -> list[FieldError]:
    """Values are never quoted: a misplaced password would end up in a log."""
    problems = []
    try:
        model.model_validate(document, by_name=False)
    except ValidationError as error:
        problems = [_explain(details) for details in error.errors()]
    return problems + list(_conflicts(model, document, ""))


def readable(model: type[M], document: Any) -> M | None:
    """The document as a model, or None if `field_errors` has anything against it."""
    try:
        read = model.model_validate(document, by_name=False)
    except ValidationError:
        return None
    return None if any(_conflicts(model, document, "")) else read


def _explain(details: ErrorDetails) -> FieldError:
    field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in details["loc"])[1:]
    kind = details["type"]
    if kind == "missing":
        return FieldError(field, "Required value", "FieldValueRequired")
    if kind == "literal_error":
        message = f"Unsupported value: must be {details['ctx']['expected']}"
        return FieldError(field, message, "FieldValueNotSupported")
    if kind in _EXPECTED_TYPE:
        advice = "; quote it" if kind == "string_type" and isinstance(details["input"], int | float) else ""
        message = f"Invalid value: must be {_EXPECTED_TYPE[kind]}{advice}"
        return FieldError(field, message, "FieldValueTypeInvalid")
    message = details["msg"].removeprefix("Value error, ").replace("Input should", "must")
    return FieldError(field, f"Invalid value: {message}")


def _conflicts(model: type[Model], value: Any, path: str) -> Iterator[FieldError]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _conflicts(model, item, f"{path}[{index}]")
    elif isinstance(value, dict):
        prefix = f"{path}." if path else ""
        for problem in model.conflicts(value):
            yield problem._replace(field=prefix + problem.field)
        for name, nested in _nested_models(model):
            if name in value:
                yield from _conflicts(nested, value[name], prefix + name)


@cache
def _nested_models(model: type[Model]) -> list[tuple[str, type[Model]]]:
    return [
        (field.alias or name, nested)
        for name, field in model.model_fields.items()
        for nested in _models_in(field.annotation)
    ]


def _models_in(annotation: Any) -> Iterator[type[Model]]:
    if arguments := get_args(annotation):
        for argument in arguments:
            yield from _models_in(argument)
    elif isinstance(annotation, type) and issubclass(annotation, Model):
        yield annotation
