"""`dependsOn`: no sync starts, or is tried again, until the units that it depends on are Ready."""

from forestay.api.reasons import Reason
from forestay.delivery.apply.workers import Workers
from forestay.delivery.failures import Failure, Retryable
from forestay.delivery.model.proposal import Cause, Proposal
from forestay.delivery.ownership.neighbours import describe


async def check(proposal: Proposal, workers: Workers) -> Failure | None:
    session = workers.session
    if proposal.restores or proposal.cause is Cause.REMOVAL:
        return None
    if session.unit.blocked:
        return session.unit.blocked
    # One commit may change a unit and what it depends on, and the dependency must get it first.
    session.shared.distant.learn_of_dependencies(session.unit)
    if lagging := session.shared.neighbours.lagging(session.unit, session.source_seen_at):
        names = ", ".join(map(describe, lagging))
        return Retryable(Reason.DEPENDENCY_NOT_READY, f"waiting for {names} to be Ready at the same commit")
    return None
