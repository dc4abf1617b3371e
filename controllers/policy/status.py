"""From what is known about a Policy to its status, and to the Events that a change of status makes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from forestay.admission.policy.verdict import listed
from forestay.api.errors import FieldError
from forestay.api.model import Json
from forestay.api.policy import PolicyStatus, Violation
from forestay.api.reasons import Reason, State
from forestay.controllers.conditions import conditions

_MOST_VIOLATIONS = 50


@dataclass(frozen=True)
class Assessment:
    failure: str
    """Why the webhook configurations could not be written, or empty."""
    invalid: list[FieldError]
    """What is wrong with a spec that another version stored."""
    contradictions: list[str]
    violations: list[Violation] | None
    """None until the workloads have been listed."""
    remarks: list[str]

    def status(self, policy: Json) -> Json:
        generation = policy["metadata"]["generation"]
        status = PolicyStatus.model_validate(policy.get("status", {}))
        status.observed_generation = generation
        status.conditions = conditions(*self._state(), generation, status.conditions)
        if self.violations is not None:
            status.violations = self.violations[:_MOST_VIOLATIONS]
            status.violation_count = len(self.violations)
            status.violations_omitted = len(self.violations) - len(status.violations)
        return status.to_json()

    def _state(self) -> tuple[State, Reason, str]:
        if self.failure:
            return "Reconciling", Reason.APPLY_FAILED, self.failure
        if self.invalid:
            problems = listed([f"spec.{each.field}: {each.message}" for each in self.invalid])
            return (
                "Stalled",
                Reason.INVALID_MANIFEST,
                f"permits and grants nothing until corrected: {problems}",
            )
        if self.contradictions:
            message = f"spec.pins: {listed(self.contradictions)}; change a pin, or add to its alsoAllow"
            return "Stalled", Reason.PIN_CONFLICT, message
        return "Ready", Reason.ENFORCED, "; ".join(["the Policy is in force", *self.remarks])


class News(NamedTuple):
    warning: bool
    reason: str
    message: str


def news(before: Json, after: Json) -> Iterator[News]:
    old, new = PolicyStatus.model_validate(before), PolicyStatus.model_validate(after)
    told = [(each.reason, each.observed_generation) for each in old.conditions]
    ready = new.conditions[0]
    if (ready.reason, ready.observed_generation) not in told:
        yield News(ready.status != "True", ready.reason, ready.message)
    if new.violations and not old.violations:
        names = listed([f"{each.kind} {each.namespace}/{each.name}" for each in new.violations], 3)
        yield News(True, Reason.VIOLATED.value, f"broken by {names}; see status.violations")
