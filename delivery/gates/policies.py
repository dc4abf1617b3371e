"""`allow`, the grants and the Policies of today must permit all that would be written, in a rollback too."""

from forestay.delivery.apply.workers import Workers
from forestay.delivery.model.proposal import Cause, Proposal


async def check(proposal: Proposal, workers: Workers) -> None:
    await workers.checks.require(None if proposal.cause is Cause.REMOVAL else proposal.desired)
