"""POST of `sync` and `rollback`. One request runs and at most one waits, in `status.request`."""

from typing import Literal

from forestay.api.calls import RequestResult, RollbackBody, SyncBody
from forestay.api.delivery_status import DeliveryStatus, PendingRequest, RequestAnswer, next_request_id
from forestay.api.errors import bad_request, conflict
from forestay.api.ledger import Ledger, Revision
from forestay.api.model import Json, timestamp
from forestay.apiserver.strategy import Call
from forestay.apiserver.subresources.stored import (
    await_answer,
    calls_on,
    change_status,
    read_ledger,
    status_of,
)


async def post_sync(call: Call) -> Json:
    body = SyncBody.model_validate(call.body)
    status = status_of(call.object)
    if body.confirm_removal and call.object["spec"].get("sourceFormat") != "appSet":
        raise bad_request("confirmRemoval: only a Sync with sourceFormat: appSet has removals to confirm")
    if not body.refresh_only:
        _refuse_if_suspended(call, status)
        if status.held and not body.override_hold:
            call.warnings.append(
                f"revision {status.held.number} is held: the sync applies the source only if its content "
                "has changed since; set overrideHold (--override-hold) to apply it as it is"
            )
    request = _request(call, "sync").model_copy(update=dict(body))
    answer = await _store(call, request)
    if (
        body.expect_revision
        and not call.dry_run
        and (refusal := await _refusal(call, answer.id, body.expect_revision))
    ):
        raise conflict(refusal)
    return answer.to_json()


async def post_rollback(call: Call) -> Json:
    body = RollbackBody.model_validate(call.body)
    target = _rollback_target(await read_ledger(call), body.to)
    request = _request(call, "rollback")
    request.to, request.keep_secrets = target.number, body.keep_secrets
    return (await _store(call, request)).to_json()


def _request(call: Call, type: Literal["sync", "rollback"]) -> PendingRequest:
    if "deletionTimestamp" in call.object["metadata"]:
        raise conflict(f"{call.object['metadata']['name']} is being deleted")
    return PendingRequest(id="0", type=type, requested_by=call.user.name, requested_at=timestamp())


def _refuse_if_suspended(call: Call, status: DeliveryStatus) -> None:
    name = call.object["metadata"]["name"]
    if call.object["spec"].get("syncPolicy", {}).get("suspend"):
        raise conflict(f"{name} is suspended; set spec.syncPolicy.suspend to false first")
    if status.suspended and status.suspended.seconds_left() > 0:
        raise conflict(f"{name} was suspended by {status.suspended.requested_by}; call resume first")


def _rollback_target(ledger: Ledger | None, number: int | None) -> Revision:
    if ledger is None or ledger.current is None:
        raise conflict("there is nothing to roll back to: no revision has been applied")
    kept = ", ".join(str(revision.number) for revision in ledger.revisions)
    if number is None:
        if target := ledger.previous_good():
            return target
        raise conflict(f'no earlier revision is good; name one with {{"to": N}}, from {kept}')
    if target := ledger.revision(number):
        return target
    raise conflict(f"to: revision {number} is not in the history, which has {kept}")


async def _store(call: Call, request: PendingRequest) -> RequestResult:
    answer = RequestResult(result="Started", id="0", to=request.to)
    # Status shows a request until the end of the pass that starts it.
    ledger = await read_ledger(call) if status_of(call.object).request else None
    started = ledger.answered.id if ledger and ledger.answered else None

    def queue(status: DeliveryStatus) -> None:
        earlier = [each.id for each in (status.request, status.last_request) if each]
        answer.id = request.id = next_request_id(*earlier)
        waiting = status.request if status.request and status.request.id != started else None
        if waiting and waiting.type == request.type:
            answer.result = "AlreadyQueued"
        else:
            answer.result = "Queued" if status.operation else "Started"
        status.request = joined(waiting, request) if waiting else request

    await change_status(call, queue)
    return answer


def joined(waiting: PendingRequest, new: PendingRequest) -> PendingRequest:
    """One request that does what both ask. It has the new id, so the source is checked again for it."""
    if new.type == "rollback":
        return new
    if waiting.type == "rollback":
        raise conflict(f"a rollback by {waiting.requested_by} is about to start; try again when it has")
    if waiting.refresh_only:
        return new
    if new.refresh_only:
        return waiting.model_copy(update={"id": new.id})
    flags = {
        "force": waiting.force or new.force,
        "override_hold": waiting.override_hold or new.override_hold,
        "confirm_removal": new.confirm_removal or waiting.confirm_removal,
    }
    if waiting.expect_revision == new.expect_revision:
        return new.model_copy(update=flags)
    if any(flags.values()) or (waiting.expect_revision and new.expect_revision):
        # Consent that was given for one revision is not lent to another.
        raise conflict(
            f"a sync by {waiting.requested_by} waits on other terms; try again when it has started"
        )
    return new.model_copy(update={"expect_revision": None})


async def _refusal(call: Call, request_id: str, expected: str) -> str | None:
    """Only a controller can tell whether the source has moved. It checks whether or not we wait for it."""

    def answer_in(obj: Json) -> RequestAnswer | None:
        last = DeliveryStatus.model_validate(calls_on(obj, call.cluster)).last_request
        return last if last and int(last.id) >= int(request_id) else None  # or one that ours has joined

    if (answer := await await_answer(call, answer_in)) is None:
        call.warnings.append("no controller has checked expectRevision yet; see status.lastRequest")
        return None
    if answer.refusal or (answer.revision or "").startswith(expected):
        return answer.refusal
    moved = f"the source is at {answer.revision}, not at {expected}"
    return moved if answer.revision else "a rollback has taken this sync's place"
