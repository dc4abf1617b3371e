"""The health of an object by a user's check, in Flux's order."""

from forestay.admission.cel.health_checks import evaluate
from forestay.admission.cel.scope import Failure
from forestay.api.health_checks import HealthCheck
from forestay.api.limits import Limits
from forestay.api.model import Json
from forestay.delivery.health.verdict import HEALTHY, UNSEEN, Health, failed, failing, progressing
from forestay.kube.objects import dig

_OVER_BUDGET = "Iteration budget exceeded"


async def health_by(check: HealthCheck, body: Json, limits: Limits) -> Health:
    """Raises TooCostly, or a 503 if no worker can be had."""
    if dig(body, "metadata", "deletionTimestamp"):
        return progressing("it is being deleted")
    observed, generation = dig(body, "status", "observedGeneration"), dig(body, "metadata", "generation")
    if type(observed) is int and generation is not None and observed != generation:
        return UNSEEN
    field, result = await evaluate(check, body, limits)
    if isinstance(result, Failure) and result.message == _OVER_BUDGET:
        return failing(f"its health check's {field} was stopped: it loops more than 10,000 times")
    if isinstance(result, Failure):  # usually a field that the operator has yet to write
        detail = "" if body["kind"] == "Secret" else f": {result.message}"  # it may quote a value
        return progressing(f"its health check's {field} has no value yet{detail}")
    if field == "current" and result:
        return HEALTHY
    message = f"its health check's {field} is {str(result).lower()}: {check.expressions[field]}"
    return failed(message) if field == "failed" else progressing(message)
