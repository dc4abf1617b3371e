"""The failures that clients tell apart by code, reason and details."""

from collections.abc import Iterable, Sequence

from forestay.api.errors import FieldError, StatusError, conflict, invalid, unavailable
from forestay.api.model import Json, Kind
from forestay.api.names import GROUP
from forestay.storage.errors import Compacted, FutureRevision, OverBudget, StorageError, TooLarge

_MOST_CAUSES = 100


def details(resource: str, name: str) -> Json:
    """Outside a 422, Kubernetes puts the resource where `kind` is."""
    return ({"name": name} if name else {}) | {"group": GROUP, "kind": resource}


def not_found(kind: Kind, name: str) -> StatusError:
    return StatusError(
        404, "NotFound", f'{kind.plural}.{GROUP} "{name}" not found', details(kind.plural, name)
    )


def already_exists(kind: Kind, name: str, prefix: str = "") -> StatusError:
    message = f'{prefix}{kind.plural}.{GROUP} "{name}" already exists'
    return StatusError(409, "AlreadyExists", message, details(kind.plural, name))


def cannot_fulfil(resource: str, name: str, why: str) -> StatusError:
    message = f'Operation cannot be fulfilled on {resource}.{GROUP} "{name}": {why}'
    return conflict(message, details(resource, name))


def too_large(message: str) -> StatusError:
    return StatusError(413, "RequestEntityTooLarge", f"Request entity too large: {message}")


def no_such_path() -> StatusError:
    return StatusError(404, "NotFound", "the server could not find the requested resource")


def not_allowed(verb: str, what: str, supported: Iterable[str], resource: str = "") -> StatusError:
    message = f"{what} does not support {verb}; use {' or '.join(supported)}"
    return StatusError(405, "MethodNotAllowed", message, details(resource, "") if resource else None)


def from_storage(error: StorageError) -> StatusError:
    """Never 404: the garbage collector deletes the children of an owner that seems to be gone."""
    match error:
        case Compacted():
            return StatusError(410, "Expired", f"too old resource version: {error}")
        case FutureRevision():
            causes = [{"reason": "ResourceVersionTooLarge", "message": "Too large resource version"}]
            message = f"Timeout: Too large resource version: {error}"
            return StatusError(504, "Timeout", message, {"causes": causes, "retryAfterSeconds": 1})
        case TooLarge() | OverBudget():
            return too_large(str(error))
    return unavailable(f"Forestay's storage is unavailable: {error}")


def invalid_object(kind: str, name: str, problems: Sequence[FieldError]) -> StatusError:
    return _invalid(GROUP, kind, name, problems)


def invalid_options(kind: str, problems: Sequence[FieldError]) -> StatusError:
    return _invalid("meta.k8s.io", kind, "", problems)


def invalid_patch(why: str) -> StatusError:
    cause = FieldError("patch", f"Invalid value: {why}")
    return StatusError(
        422, "Invalid", f"the patched object is invalid: {why}", {"causes": [cause.to_cause()]}
    )


def _invalid(group: str, kind: str, name: str, problems: Sequence[FieldError]) -> StatusError:
    error = invalid(group, kind, name, problems[:_MOST_CAUSES])
    left_out = len(problems) - _MOST_CAUSES
    message = error.message + (f", and {left_out} more" if left_out > 0 else "")
    return StatusError(422, "Invalid", message, {key: value for key, value in error.details.items() if value})


def invalid_value(field: str, value: str, rule: str) -> FieldError:
    return FieldError(field, f"Invalid value: {quoted(value)}: {rule}")


def unsupported_value(field: str, value: str, supported: Sequence[str]) -> FieldError:
    message = f"Unsupported value: {quoted(value)}: supported values: {', '.join(map(quoted, supported))}"
    return FieldError(field, message, "FieldValueNotSupported")


def forbidden_value(field: str, why: str) -> FieldError:
    return FieldError(field, f"Forbidden: {why}", "FieldValueForbidden")


def quoted(text: str) -> str:
    return f'"{text}"' if len(text) <= 300 else f'"{text[:300]}..."'
