"""The gates, in the order in which they are asked."""

from typing import Protocol

from forestay.delivery.apply.workers import Workers
from forestay.delivery.failures import Failure
from forestay.delivery.gates import dependencies, dry_run, kube_version, mass_removal, policies
from forestay.delivery.model.proposal import Proposal


class Gate(Protocol):
    async def check(self, proposal: Proposal, workers: Workers) -> Failure | None:
        """None lets the operation start. Return a Failure to have it wait, or raise one to refuse it.

        A call of `sync` stays queued while a gate waits, and is answered with a refusal. Every cause comes
        here, rollbacks too, so a gate that is not meant for some must let them pass.
        """


# The cheap ones come first, and the dry run only once the Policies have allowed the content.
GATES: tuple[Gate, ...] = (dependencies, policies, kube_version, mass_removal, dry_run)


async def pass_gates(proposal: Proposal, workers: Workers) -> Failure | None:
    for gate in GATES:
        if delay := await gate.check(proposal, workers):
            return delay
    return None
