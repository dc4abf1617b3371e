"""Compile and run health checks, in a worker. The extensions are those that Flux gives its expressions."""

import re
from collections.abc import Sequence
from functools import lru_cache

from cel_expr_python import cel

from forestay.admission.cel.rewriting import rewrite
from forestay.admission.cel.scope import Failure
from forestay.admission.cel.syntax import load, walk
from forestay.api.model import Json

# Flux has no `bindings`, but the rewriting needs them.
_EXTENSIONS = ("bindings", "encoders", "optional", "sets", "strings")
_CONFIG = cel.NewEnvConfigFromYaml("extensions:\n" + "".join(f"  - name: {name}\n" for name in _EXTENSIONS))
_TYPES = {
    "bool",
    "bytes",
    "double",
    "int",
    "list",
    "map",
    "null_type",
    "optional_type",
    "string",
    "type",
    "uint",
}
_NOISE = re.compile(r"^[A-Z_]+: (ERROR: <input>:)?| \(in container ''\)| \[[A-Z_]+\]$")
# Flux lets an int be compared with a double, which this checker does not, though its runtime does.
_MIXED_NUMBERS = re.compile(r"overload for '_[<>]=?_' applied to '\((u?int|double), (u?int|double)\)'")

_environment = cel.NewEnv(config=_CONFIG)


def fault_of(source: str) -> str | None:
    """Why an expression can never give a boolean. Any name may be a field of the object, of any type."""
    try:
        names = {node.ident.name for node in walk(load(_parse(source)))} - _TYPES
        variables = dict.fromkeys(filter(str.isidentifier, names), cel.Type.DYN)
        result = cel.NewEnv(config=_CONFIG, variables=variables).compile(source).return_type()
    except RuntimeError as error:
        return None if _MIXED_NUMBERS.search(_brief(error)) else _brief(error)
    return None if result in (cel.Type.BOOL, cel.Type.DYN) else "it must give true or false"


def first_true(sources: Sequence[str], body: Json) -> tuple[int, bool | Failure]:
    """Stop at the first expression that is true or has no value. Gives its index and result."""
    for index, source in enumerate(sources):
        try:
            result = _compile(source).eval(data=body)
            if result.type() == cel.Type.ERROR:
                raise ValueError(result.value())
            if result.type() != cel.Type.BOOL:
                raise ValueError("it gives neither true nor false")
        except MemoryError:
            raise
        except Exception as error:  # the runtime raises several types, and none may become a pass
            return index, Failure(_brief(error))
        if result.value():
            return index, True
    return len(sources) - 1, False


def _brief(error: Exception) -> str:
    return _NOISE.sub("", str(error).partition("\n")[0])


@lru_cache(maxsize=512)
def _compile(source: str) -> cel.Expression:
    return _environment.deserialize(rewrite(source, (), _parse))


@lru_cache(maxsize=512)
def _parse(source: str) -> bytes:
    return bytes(_environment.compile(source, disable_check=True).serialize())
