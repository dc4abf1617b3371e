"""A change that would remove most of an app set waits until someone confirms it.

With `forEach`, one renamed folder or one changed label can do that, and no line of the set shows it.
"""

from forestay.admission.policy.verdict import listed
from forestay.api.reasons import Reason
from forestay.delivery.apply.workers import Workers
from forestay.delivery.failures import Failure, Stalled
from forestay.delivery.model.proposal import Cause, Proposal


async def check(proposal: Proposal, workers: Workers) -> Failure | None:
    unit = workers.session.unit
    if proposal.cause is not Cause.SYNC or not (
        removal := await workers.app_set.mass_removal(proposal.desired)
    ):
        return None
    request = unit.request if unit.request and not proposal.is_automatic else None
    if request and request.confirm_removal == removal.id:
        return None
    problem = f"{removal.count} of the set's {removal.of} Applications would leave it"
    command = f"forestay sync sync/{unit.name} -n {unit.namespace} --confirm-removal {removal.id}"
    message = f"{problem}: {listed(removal.applications)}. If that is meant, run: {command}"
    failure = Stalled(Reason.AWAITING_CONFIRMATION, message)
    if request:
        raise failure
    return failure
