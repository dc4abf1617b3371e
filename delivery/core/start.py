"""The one function through which every operation starts, so that no route can pass a gate by."""

from dataclasses import replace

from forestay.api.ledger import Revision
from forestay.delivery.core import actions, history, suspects
from forestay.delivery.core.turn import Turn
from forestay.delivery.failures import Failure
from forestay.delivery.model.proposal import Cause, Proposal
from forestay.delivery.model.steps import steps


def start(turn: Turn, proposal: Proposal) -> Failure | None:
    """Stores the operation, or returns why it has to wait. Raises a gate's refusal."""
    if delay := turn.ask(actions.PassGates(proposal)):
        return delay
    if proposal.cause is Cause.REMOVAL:
        history.begin_removal(turn.edit(), turn.now.timestamp)
    elif proposal.cause is Cause.AGAIN:
        history.begin_again(turn.edit(), proposal.requested_by, turn.now.timestamp)
    else:
        _begin_revision(turn, proposal)
    turn.memory.waiting_since = None
    turn.then(actions.Save())
    return None


def _begin_revision(turn: Turn, proposal: Proposal) -> None:
    desired, (events, release_digests) = proposal.desired, turn.ask(actions.PlanHooks(proposal))
    ledger = turn.edit()
    revision = Revision(
        number=history.next_number(ledger),
        source_revision=proposal.source_revision,
        releases=[history.version_of(release) for release in desired.content.releases],
        signers=history.signers_of(ledger, proposal),
        status="Progressing",
        created=turn.now.timestamp,
        requested_by=proposal.requested_by,
        owner=turn.unit.mark,
        content=desired.digest,
        namespace=desired.content.namespace,
        release_digests=release_digests,
        restores=proposal.restores,
        keep_secrets=proposal.keep_secrets,
    )
    order = steps(desired, events, wait=turn.unit.policy.waits, prune_first=turn.unit.policy.prune_first)
    down_since = suspects.down_since(turn) if any(each.key.action == "verify" for each in order) else None
    if revision.restores is not None:
        history.reject(ledger, revision, proposal.hold_reason)
    elif order[0].key.action == "apply":
        turn.then(actions.EnterNewObjects(desired, order[0].targets))
    operation = history.begin(ledger, revision, events)
    operation.force, operation.down_since = proposal.force, down_since
    if desired.unserved:
        history.note_left_out(ledger, (), desired.unserved)
    if (known := turn.facts.declaration).is_held != history.is_source_held(ledger):
        # A Sync's Applications must know this before the rollback deletes one of them.
        turn.then(actions.Declare(replace(known, is_held=not known.is_held)))
