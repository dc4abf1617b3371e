"""Tell from a status whether a request has ended, and how. Nothing here reads or writes."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from forestay.api.model import Json
from forestay.api.reasons import Reason
from forestay.cli.commands.wording import short, verdict
from forestay.kube.objects import dig

Asked = Literal["sync", "refresh", "rollback"]


class Outcome(NamedTuple):
    succeeded: bool
    message: str


def settled(body: Json) -> Outcome | None:
    condition, reason, message = verdict(body)
    if condition == "Reconciling" or dig(body, "status", "request"):
        return None
    return Outcome(condition == "Ready", f"{reason}: {message}")


def of_request(body: Json, request_id: str, asked: Asked, expected: str | None = None) -> Outcome | None:
    """`expected` is the commit or digest that a sync was asked for, perhaps shortened."""
    status = body.get("status", {})
    answer, waiting = status.get("lastRequest"), status.get("request")
    # A request that joins ours gives it a higher id, and one that waits for a dependency is answered twice.
    if not answer or int(answer["id"]) < int(request_id) or (waiting and waiting["id"] == answer["id"]):
        return None
    if answer.get("refusal"):
        return Outcome(False, f"refused: {answer['refusal']}")
    if asked == "sync" and not answer.get("revision"):
        return Outcome(False, "a rollback took this sync's place")
    if asked == "refresh":
        found = f"{dig(status, 'sync', 'state')} at {short(dig(status, 'sync', 'revision'))}"
        return Outcome(not status.get("error"), status.get("error") or found)
    if "fleet" in status:
        return settled(body)
    if status.get("operation"):
        return None
    last = dig(status, "sync", "lastSync") or {}
    if not last.get("succeeded"):
        restored = " It was rolled back, and is held." if status.get("held") and asked == "sync" else ""
        return Outcome(False, f"failed: {str(last.get('error')).rstrip('.')}.{restored}")
    condition, reason, message = verdict(body)
    if asked == "rollback":  # the source still gives what was rejected, so Ready is not to be had
        is_healthy = dig(status, "health", "state") == "Healthy"
        return (
            Outcome(True, f"rolled back to {short(last.get('revision'))}, and healthy")
            if is_healthy
            else None
        )
    if condition == "Ready":
        revision = dig(status, "sync", "revision")
        if expected and not any(
            (each or "").startswith(expected) for each in (revision, last.get("revision"))
        ):
            return Outcome(False, f"a later sync took it to {short(revision)}, in place of {short(expected)}")
        return Outcome(True, f"synced to {short(revision)}, and healthy")
    return Outcome(False, f"{reason}: {message}") if condition == "Stalled" else None


def against_history(outcome: Outcome, revisions: list[Json], to: int) -> Outcome:
    """Status tells only of the last sync, which may have followed the rollback. The newest comes first."""
    if not revisions or revisions[0].get("restores") == to:
        return outcome
    later = f"revision {revisions[0]['number']}, at {short(revisions[0]['sourceRevision'])},"
    return Outcome(False, f"{later} has taken the place of the rollback to revision {to}")


def of_update(body: Json, after: int, request_id: str, versions: Mapping[str, str]) -> Outcome | None:
    """For a Platform. `after` is the number of the last update that began before ours was asked for.

    `versions` is what was asked for, by module.
    """
    ours = [
        each
        for each in _ended_after(body, after)
        if each["type"] in ("update", "modules")
        and each.get("requestID") == request_id
        and each.get("reason") != Reason.SUPERSEDED
    ]
    # Without one, there was nothing to change, or a later request took over and may have kept our versions.
    outcome = _of_attempt(ours[0]) if ours else _at_rest(body)
    if not outcome or not outcome.succeeded:
        return outcome
    changes = ours[0].get("components", ()) if ours else ()
    reached = {each["name"]: each.get("version") for each in dig(body, "status", "components") or ()}
    reached |= {each["name"]: dig(each, "after", "version") for each in changes}
    missed = [
        f"{name} is at {found}, not {version}"
        for name, version in versions.items()
        if (found := reached.get(name)) and found != version
    ]
    return (
        Outcome(False, f"a later change took this update's place: {', '.join(missed)}") if missed else outcome
    )


def of_platform_rollback(body: Json, after: int) -> Outcome | None:
    """An update can follow a refused rollback at once, and its success is not the rollback's."""
    if dig(body, "status", "request"):
        return None
    ours = [each for each in _ended_after(body, after) if each["type"] == "rollback"]
    return _of_attempt(ours[0]) if ours else _at_rest(body)


def _ended_after(body: Json, after: int) -> list[Json]:
    """The oldest comes first."""
    ended = [dig(body, "status", "lastAttempt"), *(dig(body, "status", "history") or ())]
    return sorted(
        (each for each in ended if each and each["number"] > after), key=lambda each: each["number"]
    )


def _at_rest(body: Json) -> Outcome | None:
    return None if dig(body, "status", "update") else settled(body)


def _of_attempt(attempt: Json) -> Outcome:
    return Outcome(attempt["result"] == "Succeeded", f"{attempt['result']}: {attempt.get('message', '')}")
