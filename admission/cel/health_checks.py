"""Vet and evaluate `healthChecks` in a worker process, under the limits that admission's CEL has."""

from collections.abc import Sequence

from forestay.admission.cel.evaluator import TooCostly, within_limits
from forestay.admission.cel.scope import Failure
from forestay.api.health_checks import HealthCheck
from forestay.api.limits import Limits
from forestay.api.model import Json


async def faults(checks: Sequence[HealthCheck], limits: Limits) -> list[str]:
    """What is wrong with the expressions, each with its field."""
    sources = {
        f"spec.healthChecks[{index}].{field}": source
        for index, check in enumerate(checks)
        for field, source in check.expressions.items()
    }
    try:
        found = await within_limits(limits, _faults, [*sources.values()]) if sources else []
    except TooCostly as error:
        return [f"spec.healthChecks: {error}"]
    return [f"{field}: {fault}" for field, fault in zip(sources, found, strict=True) if fault]


async def evaluate(check: HealthCheck, body: Json, limits: Limits) -> tuple[str, bool | Failure]:
    """The field whose expression decides, and its result. Raises TooCostly, or a 503."""
    index, result = await within_limits(limits, _first_true, [*check.expressions.values()], body)
    return [*check.expressions][index], result


def _faults(sources: Sequence[str]) -> list[str | None]:
    from forestay.admission.cel.health_runtime import fault_of

    return [*map(fault_of, sources)]


def _first_true(sources: Sequence[str], body: Json) -> tuple[int, bool | Failure]:
    from forestay.admission.cel.health_runtime import first_true

    return first_true(sources, body)
